import { basename } from "node:path";
import type { Meter } from "../agents/meter.ts";
import { listSome } from "../base/text/cut.ts";
import { filesLoadedBy, seedReadersIn, textOf } from "../checkout/code-survey.ts";
import { editableBy, namedOutright } from "../config/globs.ts";
import { isMeasured } from "../config/measured.ts";
import { type Evaluated, evaluate, filesOf } from "../evaluation/local/evaluate.ts";
import { checkHoldout } from "../evaluation/local/holdout.ts";
import { type Recorded, Recording } from "../evaluation/local/recording.ts";
import { OUTPUT_FILE, outputToStore, reread } from "../evaluation/local/reread.ts";
import { withUnsetVariables } from "../evaluation/local/unset-variables.ts";
import type { Workbench } from "../evaluation/workbench.ts";
import type { LedgerCommit } from "../ledger/layout.ts";
import { protectionOf } from "../policy/footprint.ts";
import { allPassed, type Footprint } from "../records/measurement.ts";
import { baselineFolder } from "../records/refs.ts";
import { adviceOn } from "../report/advice.ts";
import { buildsFirst, isUsableBaseline } from "../state/build.ts";
import type { TaskState } from "../state/state.ts";
import { nextSeed, oriented } from "../state/values.ts";
import { moveIncumbent, observeIncumbent } from "../stats/belief.ts";
import type { Outcome } from "./result.ts";

/** A committed program that the run builds again is no result, and make leaves it alone while it is up to date. */
const BUILT = /\.(o|a|so|exe|out|jar|class|wasm|[cm]?js|pyc?)$/;

/** Measures the branch's tip afresh: at the start, after a person has pushed to it, or on another testbed. */
export async function runBaseline(
  bench: Workbench,
  task: TaskState,
  commit: string,
  meter: Meter,
  stored: LedgerCommit,
): Promise<Outcome> {
  const { evaluation } = task.settings;
  // An agent's commit gets no say in what counts as an output or as protected.
  const known = task.incumbent && commit === task.head ? task.footprint : null;
  const surveyed = known ?? (await survey(bench, commit, await builtFiles(bench, task, commit)));
  const { evaluated, recorded } = await measure(bench, task, commit, known, stored);
  const { outputs } = evaluated;
  const shapes = known?.shapes ?? evaluated.shapes;
  const measurement = await withUnsetVariables(bench, commit, evaluated.measurement);
  const results = known?.results ?? (await resultFiles(bench, commit, outputs));
  if (
    !evaluation.metric &&
    !buildsFirst(task) &&
    measurement.checks.length > 0 &&
    !measurement.checks.some(({ status }) => status === "passed")
  ) {
    bench.around.observer.notice(
      "No check passes yet, so every change is kept until one does. Have the tests report as JUnit XML or TAP, or split them into guards.",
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
    footprint: {
      ...surveyed,
      outputs,
      shapes,
      results,
      ...(buildsFirst(task) && !allPassed(measurement) && { sealed: [] }),
    },
    belief,
  } as const;
  const output = recorded ? await outputToStore(bench, commit, evaluated, recorded) : "";
  return { kind: "result", result: { record, logs: { ...filesOf(evaluated), [OUTPUT_FILE]: output } } };
}

/** `recorded` is the output of a first baseline, whose reading a person may still have to correct. */
async function measure(
  bench: Workbench,
  task: TaskState,
  commit: string,
  footprint: Footprint | null,
  stored: LedgerCommit,
): Promise<{ evaluated: Evaluated; recorded: Recorded | null }> {
  const isFirst = !task.incumbent && !buildsFirst(task) && task.settings.evaluation.metric !== undefined;
  const earlier = `${baselineFolder({ baselines: task.baselines - 1 })}/${OUTPUT_FILE}`;
  const again = isFirst && task.baselines > 0 ? await reread(bench, commit, await stored.file(earlier)) : null;
  if (again) {
    bench.around.observer.notice("Only the reading has changed, so the baseline's stored output is read again.");
    return again;
  }
  const recording = isFirst ? new Recording() : undefined;
  const hasKeeps = task.tally.kept > 0;
  const evaluated = await evaluate(bench, commit, {
    seed: nextSeed(task),
    footprint,
    // What was kept is compared with what comes, so a person's commit has to report as the baseline did.
    settled: hasKeeps ? task.footprint : undefined,
    baseline: hasKeeps ? task.baseline : null,
    keeping: { task: task.id, label: "baseline", ledger: true },
    recording,
  });
  return { evaluated, recorded: recording?.masked((text) => bench.secrets.mask(text)) ?? null };
}

/** The committed files that the baseline wrote again, and that its metric seems to be taken from. */
async function resultFiles({ project, settings }: Workbench, commit: string, outputs: string[]): Promise<string[]> {
  const { run = "", score, metric } = settings.evaluation;
  const snapshot = await project.snapshot(commit);
  const rewritten = outputs.filter((path) => snapshot.files.has(path) && /\.\w+$/.test(path) && !BUILT.test(path));
  if (rewritten.length === 0 || metric === undefined || isMeasured(metric)) return [];
  // Training code names every file that it saves. Only a shell script or a scorer names one to report from it.
  const loaded = await filesLoadedBy(project.git, snapshot, score ?? run);
  const code = await textOf(project.git, snapshot, score ? loaded : loaded.filter((path) => path.endsWith("sh")));
  const named = rewritten.filter((path) => `${score ?? run}\n${code}`.includes(basename(path)));
  return named.length > 0 || !score ? named : rewritten.filter((path) => !/\.(png|svg|pdf|md|lock|log)$/.test(path));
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
  return { commit, ...protection, shapes: {}, seedReaders: await seedReadersIn(project.git, snapshot, evaluation) };
}
