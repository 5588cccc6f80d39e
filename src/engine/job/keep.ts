import { formatMetric } from "../base/text/numbers.ts";
import type { Trace } from "../records/change.ts";
import { type Measurement, passedOf } from "../records/measurement.ts";
import { describeReasons } from "../records/reasons.ts";
import { traceOf } from "../search/overwrite.ts";
import type { Judgement } from "../search/verdict.ts";
import { standingOf, type TaskState } from "../state/state.ts";
import { editsBetween, type Idea, messageFor, type Ready } from "./candidate.ts";
import type { Job } from "./job.ts";

/**
 * Makes the commit that a winner goes onto the branch as. Its numbers are known only after the run, so it is a new
 * commit with the tree and the parent of the one that was measured, which it names.
 */
export async function commitWinner(
  { task, history, checkout: { project } }: Job,
  measured: Ready,
  ideas: Idea[],
  won: { judgement: Judgement; measurement: Measurement },
): Promise<{ candidate: Ready; trace: Trace }> {
  const { parent, tree } = measured;
  const edits = await editsBetween(project.git, parent, measured.commit);
  const sinceBaseline = async () => {
    const { commit } = await project.snapshot(task.search.origin?.commit ?? task.base.sha);
    const texts = await project.git.read(edits.map(({ path }) => `${commit}:${path}`));
    return edits.map((edit, index) => ({ ...edit, before: texts[index]?.toString() ?? null }));
  };
  const rounds = ideas.map(({ round }) => round);
  const trace = await traceOf(task, history, rounds, edits, sinceBaseline);
  const result = { commit: measured.commit, lines: numbersOf(task, won.judgement, won.measurement) };
  return {
    candidate: { ...measured, commit: await project.keep(tree, parent, messageFor(task, ideas, result)) },
    trace,
  };
}

function numbersOf(task: TaskState, { why }: Judgement, run: Measurement): string[] {
  const { metric, limits } = task.settings.evaluation;
  const standing = standingOf(task);
  const limited = Object.keys(limits).flatMap((name) => {
    const [value, before] = [run.metrics[name], standing?.metrics[name]];
    if (value === undefined || name === metric) return [];
    return `${name}: ${formatMetric(value)}${before === undefined ? "" : `, was ${formatMetric(before)}`}`;
  });
  const isScored = metric && task.branch.incumbent;
  return [
    // Whether a jump was reviewed can change later, and a commit cannot.
    `Result: ${describeReasons(why.filter(({ code }) => code !== "jump"))}`,
    ...(isScored || !standing ? [] : [`Before: ${passedOf(standing)}.`]),
    ...limited,
    ...(isScored ? [`Seed: ${run.seed}`] : []),
  ];
}
