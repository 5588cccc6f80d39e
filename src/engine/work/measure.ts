import { LIMITS } from "../base/limits.ts";
import { editableBy } from "../config/globs.ts";
import { filesOf, OUTPUT_FILE, type RunSpec } from "../evaluation/executor.ts";
import { ownHardware } from "../job/hardware.ts";
import { grantOf, type Job, type Result, runOnce, runOnFairSeed, specAgain, specOf, stampOf } from "../job/job.ts";
import { resultFiles, survey } from "../job/survey.ts";
import { allPassed } from "../records/measurement.ts";
import { baselineFolder } from "../records/refs.ts";
import { failedWith, SetbackError } from "../records/setback.ts";
import { lostSince } from "../search/keeps.ts";
import type { WorkOf } from "../search/next.ts";
import { beliefAfresh, repeated } from "../search/settle.ts";
import { nextSeed } from "../state/seeds.ts";
import { buildsFirst, isUsableBaseline, type TaskState } from "../state/state.ts";
import { claim } from "./claim.ts";
import { IncumbentMovedError } from "./deliver.ts";
import { keepsGoneFrom } from "./undo.ts";

// Work that runs commits which exist: the baseline, a repeat of the incumbent, and in `claim.ts` the claim's runs.

type Why = Extract<WorkOf<"measure">, { purpose: "baseline" }>["why"];

const MEASURED_AGAIN: Partial<Record<Why, string>> = {
  pushed: "Somebody pushed to the experiment branch. Measuring it before going on.",
  testbed: "This machine differs from the one that measured the incumbent. Measuring it again here.",
  gone: "The hardware that measured the incumbent is not there now. Measuring it again on other hardware.",
  unread: "The ledger does not say where the metric was read. Measuring the incumbent again to settle that.",
  unlisted:
    "The task began with an open network. Measuring the incumbent again, to see that it runs behind the gateway.",
};

/** `tip` is where the experiment branch is on the remote. */
export function measure(job: Job, work: WorkOf<"measure">, tip: string): Promise<Result> {
  switch (work.purpose) {
    case "baseline":
      return baseline(job, tip, work.why);
    case "repeat":
      return repeat(job, work.seed);
    case "claim":
      return claim(job, work.commits);
  }
}

/** Hardware that comes and goes must not have the incumbent measured for ever, with no work done in between. */
const MOST_IN_A_ROW = 4;

/** Measures the incumbent on any hardware, in place of work that needed the task's own. Of several lanes, one does so. */
export async function measureElsewhere(job: Job, tip: string): Promise<Result> {
  const { task, lane, checkout } = job;
  const { head, baselines, movedTo } = task.branch;
  await lane.release();
  if (task.hardware.measuredInARow >= MOST_IN_A_ROW)
    throw new SetbackError(
      failedWith({
        reason: `The incumbent was measured ${MOST_IN_A_ROW} times in a row, and each time its hardware was gone before the next run.`,
        fix: "Give the executor only machines that stay up, in its args or its hosts.",
      }),
    );
  // A person's push waits, so that it is compared with the incumbent on one hardware.
  const commit = movedTo ? tip : head;
  const hasMoved = ({ branch }: TaskState) => (branch.head !== head || branch.baselines > baselines ? null : undefined);
  const result = await lane.once(checkout.context, `baseline ${baselines}`, hasMoved, () =>
    baseline(job, commit, "gone"),
  );
  if (!result) throw new IncumbentMovedError();
  return result;
}

async function baseline(job: Job, commit: string, why: Why): Promise<Result> {
  const { task, checkout } = job;
  const { observer } = checkout.context;
  const { branch } = task;
  const { metric } = task.settings.evaluation;
  // The agents are chosen now, so that a missing key shows before hours go into the baseline.
  if (!branch.incumbent) job.agents();
  const notice = MEASURED_AGAIN[why];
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
    // Otherwise a change of hardware would pass for the effect of a person's commit.
    on: why === "gone" ? undefined : await ownHardware(job),
    footprint: known,
    // After a keep, a person's commit is read like the baseline, so that scores stay comparable.
    settled: hasKeeps ? branch.footprint : undefined,
    // The incumbent has met its limits. Its numbers on other hardware are what the limits are then scaled by.
    baseline: hasKeeps && !known ? branch.baseline : null,
    reread: isFirst ? { output: branch.baselines > 0 ? await job.stored.file(earlier) : null } : undefined,
  };
  const step = `baseline ${branch.baselines} of ${commit}${why === "gone" ? ", anywhere" : ""}`;
  const { run, runs } = await runOnFairSeed(job, step, spec, surveyed);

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
  const reopened = gone?.[0] === undefined ? undefined : lostSince(job.history, gone[0]).map(({ number }) => number);
  return {
    record: { type: "baseline", ...stampOf(job), commit, measurement, footprint, belief, gone, reopened },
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
  const spec = { ...specAgain(task, commit), seed, on: await ownHardware(job) };
  const run = await runOnce(job, `repeat ${task.search.belief.repeats}`, spec);
  const { measurement } = run;
  return {
    record: { type: "repeated", ...stampOf(job), commit, measurement, belief: repeated(task, measurement) },
    logs: filesOf(run),
  };
}
