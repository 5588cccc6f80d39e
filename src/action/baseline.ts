import { adviceOn } from "../core/advice.ts";
import { buildsFirst, isUsableBaseline } from "../core/bootstrap/build.ts";
import { type Footprint, protectionOf } from "../core/footprint.ts";
import { allPassed } from "../core/measurement.ts";
import { editableBy, namedOutright } from "../core/scope.ts";
import { nextSeed, oriented } from "../core/search/values.ts";
import type { TaskState } from "../core/state.ts";
import { moveIncumbent, observeIncumbent } from "../core/stats/belief.ts";
import { listSome } from "../core/text/cut.ts";
import { filesLoadedBy, seedReadersIn } from "./evaluation/code-survey.ts";
import { evaluate } from "./evaluation/evaluate.ts";
import { checkHoldout } from "./evaluation/holdout.ts";
import type { Meter } from "./meter.ts";
import type { Outcome } from "./result.ts";
import type { Workbench } from "./workbench.ts";

/** Measures the branch's tip afresh: at the start, after a person has pushed to it, or on another testbed. */
export async function runBaseline(bench: Workbench, task: TaskState, commit: string, meter: Meter): Promise<Outcome> {
  const { evaluation } = task.settings;
  // An agent's commit gets no say in what counts as an output or as protected.
  const known = task.incumbent && commit === task.head ? task.footprint : null;
  const surveyed = known ?? (await survey(bench, commit, await builtFiles(bench, task, commit)));
  const limitsFrom = task.tally.kept > 0 ? task.baseline : null;
  const { measurement, log, outputs } = await evaluate(bench, commit, {
    seed: nextSeed(task),
    footprint: known,
    baseline: limitsFrom,
    keeping: { task: task.id, label: "baseline", ledger: true },
  });
  if (
    !evaluation.metric &&
    !buildsFirst(task) &&
    measurement.checks.length > 0 &&
    !measurement.checks.some(({ status }) => status === "passed")
  ) {
    bench.around.observer.notice(
      "No check passes yet, so every change is kept until one does. Split the tests into guards, or add a precondition.",
    );
  }

  const value = isUsableBaseline(task, measurement) ? measurement.metric : null;
  const belief =
    value === null ? undefined : observeIncumbent(moveIncumbent(task.search.belief), oriented(evaluation, value));
  const record = {
    type: "baseline",
    ...meter.stamp(),
    commit,
    measurement,
    // The scorer may import what is still to be written.
    footprint: { ...surveyed, outputs, ...(buildsFirst(task) && !allPassed(measurement) && { sealed: [] }) },
    belief,
  } as const;
  return { kind: "result", result: { record, logs: { "evaluation.log": log } } };
}

/** What an agent wrote in build mode. It stays the agent's, so a scorer that loads any of it counts as self-reported. */
async function builtFiles({ project }: Workbench, task: TaskState, commit: string): Promise<string[]> {
  if (!task.build) return [];
  const [{ files: before }, { files: after }] = [await project.snapshot(task.base.sha), await project.snapshot(commit)];
  return [...after.keys()].filter((path) => !before.has(path) && editableBy(task.settings.evaluation.edit)(path));
}

export async function survey(
  bench: Workbench,
  commit: string,
  opened: string[] = [],
): Promise<Omit<Footprint, "outputs">> {
  const { settings, project, around } = bench;
  const evaluation = { ...settings.evaluation, edit: [...settings.evaluation.edit, ...opened] };
  const snapshot = await project.snapshot(commit);
  await checkHoldout(bench, commit);
  const outright = (path: string) => namedOutright(evaluation.edit, path);
  const loaded = {
    scorer: await filesLoadedBy(
      project.git,
      snapshot,
      [evaluation.score, evaluation.holdout?.score].join("\n"),
      outright,
    ),
    run: evaluation.score ? [] : await filesLoadedBy(project.git, snapshot, evaluation.run),
  };
  const protection = protectionOf(evaluation, loaded, (path) => snapshot.files.has(path));
  for (const advice of adviceOn(settings, [...snapshot.files.keys()])) around.observer.notice(advice);
  if (protection.shielded.length > 0) {
    around.observer.notice(
      `${listSome(protection.shielded)} judge the work, so they stay protected. To open one, name it outright in edit.`,
    );
  }
  return { commit, ...protection, seedReaders: await seedReadersIn(project.git, snapshot, evaluation) };
}
