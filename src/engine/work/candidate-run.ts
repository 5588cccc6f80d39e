import { filesOf, HardwareGoneError, type Run } from "../evaluation/executor.ts";
import type { Ready } from "../job/candidate.ts";
import { ownHardware } from "../job/hardware.ts";
import { type Job, runOnce, specOf } from "../job/job.ts";
import { watchFor } from "../job/watch.ts";
import { type Diff, diffOf, isLessCode } from "../records/change.ts";
import { hardwareOf, type Measurement, machineName, type Testbed } from "../records/measurement.ts";
import { incumbentOn, isOwnHardware, limitedBy, needsReference, screen } from "../search/hardware.ts";
import { adding, type Judgement } from "../search/verdict.ts";
import { referenceIn } from "../state/parts/hardware.ts";
import { hasOtherLanes, type LaneState, type TaskState } from "../state/state.ts";

/** A candidate's run with its verdict. */
export interface Judged {
  run: Run;
  diff: Diff;
  judgement: Judgement;
  /** The task that it was judged by. */
  on: LaneState;
  /** Its run on other hardware, if that could not decide. */
  first?: Run;
}

/** Runs a candidate and judges it, like with like. Unless it may run `anywhere`, it runs on the task's own hardware. */
export async function runCandidate(job: Job, built: Ready, round: number, anywhere: boolean): Promise<Judged> {
  const { task, checkout, lane } = job;
  const step = `run of ${built.tree} on ${built.parent}`;
  const spec = { ...specOf(task, built.commit, `round-${round}`), lineage: { task: task.id, round } };
  const on = anywhere ? undefined : await ownHardware(job);
  const first = await runOnce(job, step, { ...spec, on }, watchFor(job, spec.seed));
  const numstat = await checkout.project.git.list(["diff-tree", "-r", "-z", "--numstat", built.parent, first.commit]);
  const diff = diffOf(numstat, (path) => checkout.secrets.mask(path));
  const judge = ({ measurement }: Run) => job.search.judge(task, measurement, isLessCode(diff));
  const { testbed, seed, metric } = first.measurement;
  if (!task.settings.evaluation.metric) return { run: first, diff, judgement: judge(first), on: task };
  if (isOwnHardware(task, testbed)) {
    // A run from before a kill may be older than the task's move to this hardware.
    const hasMoved = task.hardware.moves.length > 0;
    const run = hasMoved ? { ...first, measurement: limitedBy(task, first.measurement) } : first;
    return { run, diff, judgement: judge(run), on: task };
  }

  const known = needsReference(first.measurement) ? await withReference(job, testbed) : task;
  const screened = screen(known, first.measurement, first.curves, isLessCode(diff));
  const elsewhere = { ...first, measurement: screened.measurement };
  if (screened.judgement) return { run: elsewhere, diff, judgement: screened.judgement, on: screened.on };

  checkout.context.observer.notice("It ran on other hardware than the task's own, and is run again on that.");
  const own = await ownHardware(job);
  await lane.release();
  if (hasOtherLanes(task)) await lane.reserve(job.executor, own);
  // With the same seed, it gets the verdict that it would have had if it had landed there at once.
  const again = { ...spec, commit: first.commit, seed, on: own };
  const run = await runOnce(job, `${step}, on ${own}`, again, watchFor(job, seed, ["hopeless"]));
  const judgement = adding(judge(run), { code: "ran-twice", machine: machineName(testbed), value: metric });
  return { run, diff, judgement, on: task, first: elsewhere };
}

/** The job's task, with the incumbent's run on this hardware unless that has gone. Only one lane ever pays for it. */
async function withReference(job: Job, testbed: Testbed): Promise<LaneState> {
  const { task, lane, checkout } = job;
  const { head: commit, incumbent } = task.branch;
  if (!incumbent || incumbentOn(task, testbed)) return task;
  const on = hardwareOf(testbed);
  const subject = `${commit} on ${on}`;
  const storedIn = ({ hardware }: TaskState) => referenceIn(hardware, commit, testbed);

  const measure = async (): Promise<Measurement> => {
    checkout.context.observer.notice(`Running the incumbent on ${machineName(testbed)}, to compare like with like.`);
    // On the incumbent's own seed, all that differs is the hardware.
    const run = await runOnce(job, subject, { ...specOf(task, commit), seed: incumbent.seed, baseline: null, on });
    await lane.storeReference(commit, run.measurement, filesOf(run));
    return run.measurement;
  };
  try {
    const measurement = await lane.once(checkout.context, subject, storedIn, measure);
    return { ...task, hardware: { ...task.hardware, references: [{ commit, measurement }] } };
  } catch (error) {
    if (error instanceof HardwareGoneError) return task;
    throw error;
  }
}
