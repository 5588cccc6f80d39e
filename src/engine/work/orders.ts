import type { Agents } from "../agents/choose.ts";
import type { Git } from "../base/git/git.ts";
import { replay } from "../checkout/revert.ts";
import { evaluate, filesOf } from "../evaluation/local/evaluate.ts";
import type { FileEdit } from "../policy/classify.ts";
import { describeFailure, isFailure, validMetric } from "../records/measurement.ts";
import type { RecordOf } from "../records/records.ts";
import { runSetFolder } from "../records/refs.ts";
import type { Order, OrderOf } from "../records/steering.ts";
import { changeOf } from "../search/winners.ts";
import { nextSeed, oriented } from "../state/values.ts";
import { moveIncumbent, observeIncumbent } from "../stats/belief.ts";
import { messageFor, underPolicy } from "./candidate.ts";
import type { LaneRound } from "./lane.ts";
import type { Outcome } from "./result.ts";
import { roundResult } from "./round.ts";
import { tryCandidate } from "./trial.ts";

// What a person asks of an earlier round: to undo it, or to try it again.

async function earlierRound(
  { stored }: LaneRound,
  number: number,
): Promise<RecordOf<"round"> & { from: string; to: string }> {
  const record = await stored.recordIn(runSetFolder(number));
  const change = record?.type === "round" && changeOf(record);
  if (!change) throw new Error(`The ledger has no candidate for round ${number}.`);
  return { ...record, ...change };
}

function failed({ meter }: LaneRound, order: Order, reason: string, log = ""): Outcome {
  return {
    kind: "result",
    result: {
      record: { type: "order-failed", ...meter.stamp(), order: order.id, reason },
      logs: { "evaluation.log": log },
    },
  };
}

/** The branch moves only to a commit that was measured. With a metric it must pass every check, or nothing could be compared with it. */
export async function runRevert(round: LaneRound, order: OrderOf<"revert">): Promise<Outcome> {
  const { bench, task, meter } = round;
  const { evaluation } = task.settings;
  const number = order.round;
  if (task.search.prunedRounds.includes(number))
    return failed(round, order, `Pruning has undone round ${number} already.`);
  const { to: from, from: to } = await earlierRound(round, number);
  const replayed = await replay(bench.project, task.head, [{ from, to }]);
  if (replayed.kind === "conflict")
    return failed(
      round,
      order,
      `Round ${number} cannot be undone on its own, since later commits changed the same lines. Revert those first, newest first, or push your own commit to the branch.`,
    );

  const message = `Revert round ${number}\n\nLoopwright-Task: ${task.id}\n`;
  const commit = await bench.project.keep(replayed.tree, task.head, message);
  const { measurement, log, curves } = await evaluate(bench, commit, {
    seed: nextSeed(task),
    footprint: task.footprint,
    baseline: task.baseline,
    keeping: { task: task.id, label: `revert-${number}`, ledger: true },
  });
  const failure = measurement.checks.find((check) => isFailure(check) && (evaluation.metric || check.kind === "setup"));
  if (failure)
    return failed(
      round,
      order,
      `Round ${number} stays: without it, the ${describeFailure(failure)}. A later round may depend on it.`,
      log,
    );

  const value = validMetric(measurement);
  const belief =
    value === null ? undefined : observeIncumbent(moveIncumbent(task.search.belief), oriented(evaluation, value));
  const record = {
    type: "reverted",
    ...meter.stamp(),
    order: order.id,
    round: number,
    commit,
    measurement,
    belief,
  } as const;
  return { kind: "result", result: { record, logs: filesOf({ log, curves }) } };
}

/** A round whose change is an earlier candidate's, moved onto the incumbent. No agent proposes. */
export async function runRevisit(round: LaneRound, { reviewer }: Agents, order: OrderOf<"revisit">): Promise<Outcome> {
  const { bench, task } = round;
  const earlier = await earlierRound(round, order.round);
  const replayed = await replay(bench.project, task.head, [earlier]);
  if (replayed.kind === "conflict")
    return failed(
      round,
      order,
      `The change of round ${order.round} conflicts with the branch as it is now, so no round was spent. To have the agent redo it, say so in guidance.`,
    );
  if (replayed.tree === (await bench.project.treeOf(task.head)))
    return failed(round, order, `The branch holds the change of round ${order.round} already, so no round was spent.`);

  const idea = `Round ${order.round} again: ${earlier.idea.replace(/^Round \d+ again: /, "")}`;
  const commit = await bench.project.keep(replayed.tree, task.head, messageFor(task, idea));
  const built = { commit, tree: replayed.tree, files: earlier.files, leftOut: [] };
  // The policy may have changed since, so it rules again.
  const candidate = underPolicy(task, built, await editsBetween(bench.project.git, task.head, commit), (action) => {
    const then = earlier.rulings.find((ruling) => ruling.action === action);
    if (then?.approved) return then.why;
    return order.approved && then?.decision === "needs-approval" ? `${order.by} approved it` : undefined;
  });
  if (candidate.kind === "refused" && !candidate.commit)
    return failed(round, order, `${candidate.judgement.reason} No round was spent.`);
  const tried = await tryCandidate(round, reviewer, candidate, { idea, again: true });
  if (tried.kind !== "tried") return tried;
  // Tuned values describe a whole tree, so they hold only on the same incumbent.
  const parameters = earlier.parent === task.head ? earlier.parameters : undefined;
  return roundResult(
    round,
    { ...tried, trees: tried.measurement ? [replayed.tree] : [], repairs: [] },
    { idea, hypothesis: earlier.hypothesis, driver: "revisit", order: order.id, parameters },
  );
}

async function editsBetween(git: Git, from: string, to: string): Promise<FileEdit[]> {
  const fields = await git.list(["diff-tree", "-r", "-z", "--no-renames", from, to]);
  const files = fields.flatMap((field, index) =>
    index % 2 === 0 ? [{ ids: field.split(" ").slice(2, 4), path: fields[index + 1] ?? "" }] : [],
  );
  const texts = (await git.read(files.flatMap(({ ids }) => ids))).map((bytes) => bytes?.toString() ?? null);
  return files.map(({ path }, index) => ({
    path,
    before: texts[2 * index] ?? null,
    after: texts[2 * index + 1] ?? null,
  }));
}
