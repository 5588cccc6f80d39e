import { LIMITS } from "../base/limits.ts";
import { seedReadersIn } from "../checkout/tree.ts";
import { editableBy } from "../config/globs.ts";
import { filesOf, OUTPUT_FILE, type Run, type RunSpec } from "../evaluation/executor.ts";
import { grantOf, type Job, type Result, runOnce, runOnFairSeed, specOf, stampOf } from "../job/job.ts";
import { resultFiles, survey } from "../job/survey.ts";
import { allPassed, validMetric } from "../records/measurement.ts";
import type { RecordOf } from "../records/records.ts";
import { baselineFolder, shortSha } from "../records/refs.ts";
import type { WorkOf } from "../search/next.ts";
import { beliefAfresh, repeated } from "../search/settle.ts";
import { buildsFirst, holdsKeep, isUsableBaseline, type LaneState, nextClaimSeed, nextSeed } from "../state/state.ts";
import { keepsGoneFrom } from "./undo.ts";

// Work that runs commits which exist: the baseline, a repeat of the incumbent, and the claim's runs.

const MEASURED_AGAIN: Record<string, string> = {
  pushed: "Somebody pushed to the experiment branch. Measuring it before going on.",
  testbed: "This machine differs from the one that measured the incumbent. Measuring it again here.",
  unread: "The ledger does not say where the metric was read. Measuring the incumbent again to settle that.",
  unlisted:
    "The task began with an open network. Measuring the incumbent again, to see that it runs behind the gateway.",
};

/** `tip` is where the experiment branch is on the remote. */
export function measure(job: Job, work: WorkOf<"measure">, tip: string): Promise<Result> {
  switch (work.purpose) {
    case "baseline":
      return baseline(job, tip, MEASURED_AGAIN[work.why]);
    case "repeat":
      return repeat(job, work.seed);
    case "claim":
      return claim(job, work.commits);
  }
}

async function baseline(job: Job, commit: string, notice: string | undefined): Promise<Result> {
  const { task, checkout } = job;
  const { observer } = checkout.context;
  const { branch } = task;
  const { metric } = task.settings.evaluation;
  // The agents are chosen now, so that a missing key shows before hours go into the baseline.
  if (!branch.incumbent) job.agents();
  if (notice) observer.notice(notice);

  // An agent's commit gets no say in what counts as an output or as protected.
  const known = branch.incumbent && commit === branch.head ? branch.footprint : null;
  const surveyed = known ?? (await survey(checkout, commit, await builtFiles(job, commit)));
  const hasKeeps = task.progress.tally.kept > 0;
  const isFirst = !branch.incumbent && !buildsFirst(task) && metric !== undefined;
  const earlier = `${baselineFolder({ baselines: branch.baselines - 1 })}/${OUTPUT_FILE}`;
  const spec: RunSpec = {
    ...specOf(task, commit, "baseline"),
    // What an agent wrote stays in the branch when a person pushes on top of it.
    grant: { ...grantOf(task), own: hasKeeps || task.build ? undefined : commit },
    isBaseline: true,
    footprint: known,
    // After a keep, a person's commit is read like the baseline, so that scores stay comparable.
    settled: hasKeeps ? branch.footprint : undefined,
    baseline: hasKeeps ? branch.baseline : null,
    reread: isFirst ? { output: branch.baselines > 0 ? await job.stored.file(earlier) : null } : undefined,
  };
  const { run, runs } = await runOnFairSeed(job, `baseline ${branch.baselines} of ${commit}`, spec, surveyed);

  const { measurement, outputs } = run;
  const { checks } = measurement;
  if (!metric && !buildsFirst(task) && checks.length > 0 && !checks.some(({ status }) => status === "passed")) {
    observer.notice(
      "No check passes yet, so every change is kept until one does. Have the tests report as JUnit XML or TAP, or split them into guards.",
    );
  }
  const hosts = [...new Set([branch.footprint, ...runs].flatMap((it) => it.hosts ?? []))].sort();
  const footprint = {
    ...surveyed,
    outputs,
    shapes: known?.shapes ?? run.shapes,
    results: known?.results ?? (await resultFiles(checkout, commit, outputs)),
    ...(checkout.sandbox.hasOwnNetwork && { hosts: hosts.slice(0, LIMITS.hosts) }),
    // The scorer may import what is still to be written.
    ...(buildsFirst(task) && !allPassed(measurement) && { sealed: [] }),
  };
  const isUsable = isUsableBaseline(task, measurement);
  const belief = isUsable ? beliefAfresh(task, commit, runs) : undefined;
  const gone = isUsable && hasKeeps && commit !== branch.head ? await keepsGoneFrom(job, commit) : undefined;
  return {
    record: { type: "baseline", ...stampOf(job), commit, measurement, footprint, belief, gone },
    logs: { ...filesOf(run), [OUTPUT_FILE]: run.output },
  };
}

/** What an agent wrote in build mode. It stays the agent's, so a scorer that loads any of it counts as self-reported. */
async function builtFiles({ checkout: { project }, task }: Job, commit: string): Promise<string[]> {
  if (!task.build) return [];
  const [{ files: before }, { files: after }] = [await project.snapshot(task.base.sha), await project.snapshot(commit)];
  return [...after.keys()].filter((path) => !before.has(path) && editableBy(task.settings.evaluation.edit)(path));
}

async function repeat(job: Job, seed = nextSeed(job.task)): Promise<Result> {
  const { task } = job;
  const commit = task.branch.head;
  const run = await runOnce(job, `repeat ${task.search.belief.repeats}`, { ...specAgain(task, commit), seed });
  const { measurement } = run;
  return {
    record: { type: "repeated", ...stampOf(job), commit, measurement, belief: repeated(task, measurement) },
    logs: filesOf(run),
  };
}

/** Limits in per cent of the baseline bind only what the agent has made of it. */
function specAgain(task: LaneState, commit: string): RunSpec {
  const isResult = commit === task.branch.head && holdsKeep(task);
  return { ...specOf(task, commit), baseline: isResult ? task.branch.baseline : null };
}

/** All sides run in one job, so on one testbed. Their order alternates, in case the later ones find a warmer machine. */
async function claim(job: Job, commits: string[]): Promise<Result> {
  const { task } = job;
  const { project } = job.checkout;
  const seed = nextClaimSeed(task);
  const runs: Run[] = [];
  for (const commit of task.search.claimRuns % 2 === 0 ? commits : commits.toReversed())
    runs.push(
      await runOnce(job, `claim ${seed} of ${commit}`, {
        ...specAgain(task, commit),
        seed,
        holdout: true,
        notesMemory: true,
      }),
    );
  const snapshot = await project.snapshot(task.branch.head);
  const record: RecordOf<"claim-run"> = {
    type: "claim-run",
    runs: runs.map(({ commit, measurement, holdout }) => ({ commit, value: validMetric(measurement), holdout })),
    measurements: runs.map(({ measurement }) => measurement),
    seedReaders: await seedReadersIn(project.git, snapshot, task.settings.evaluation),
    unchanged: (await project.treeOf(task.branch.head)) === (await project.treeOf(commits[0] ?? task.branch.head)),
    ...stampOf(job),
  };
  const curves = runs.flatMap(({ commit, curves }) =>
    Object.entries(curves).map(([name, points]) => [`${name} at ${shortSha(commit)}`, points]),
  );
  const log = runs.map(({ commit, log }) => `[commit] ${commit}\n${log}`).join("\n");
  return { record, logs: filesOf({ log, curves: Object.fromEntries(curves) }) };
}
