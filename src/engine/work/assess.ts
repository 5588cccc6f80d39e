import { oneLine } from "../base/text/text.ts";
import { responsesIn } from "../brief/pure/note.ts";
import { fateAfter } from "../brief/pure/queued-idea.ts";
import { filesOf } from "../evaluation/executor.ts";
import { type Candidate, type Idea, messageFor, type Ready } from "../job/candidate.ts";
import { ownHardware } from "../job/hardware.ts";
import { type Job, type Result, stampOf } from "../job/job.ts";
import { commitWinner } from "../job/keep.ts";
import type { Diff, Trace } from "../records/change.ts";
import { CURVES_FILE, FIRST_CURVES_FILE } from "../records/curves.ts";
import { type Denied, merged } from "../records/denied.ts";
import type { Announcement } from "../records/lease.ts";
import { allPassed, type Measurement, type Review, sameTestbed } from "../records/measurement.ts";
import type { RecordOf } from "../records/records.ts";
import { INTERRUPTED, SetbackError } from "../records/setback.ts";
import type { Guidance } from "../records/steering.ts";
import { mayRunAnywhere } from "../search/hardware.ts";
import { gainOver } from "../search/settle.ts";
import { asReviewed, type Judgement, judgeRefusal, judgeRepeat } from "../search/verdict.ts";
import { hasOtherLanes, type LaneState, roundOf } from "../state/state.ts";
import { runCandidate } from "./candidate-run.ts";
import { reviewKeep } from "./reviews.ts";

// From a candidate to its verdict and its record, whoever made it.

/** A candidate with its verdict. */
export interface Assessed {
  candidate: Candidate;
  /** The task that it was judged by, which with lanes may be newer than the job's. */
  on: LaneState;
  judgement: Judgement;
  measurement: Measurement | null;
  firstRun?: Measurement | undefined;
  diff?: Diff;
  review?: Review;
  trace?: Trace;
  /** The trees that were measured, in order, and the repairs between them. */
  trees: string[];
  repairs: { crash: string; note: string }[];
  denied: Denied[];
  logs: Record<string, string>;
}

/** `again`: it is to be run whether or not it was tried before. */
export type Attempt = Announcement & Pick<Idea, "hypothesis"> & { again?: boolean };

/** Runs a candidate and judges it. Beside other lanes it first waits for a device, and is then moved onto the newest incumbent. */
export async function assess(job: Job, candidate: Candidate, attempt: Attempt): Promise<Assessed> {
  const { task, lane, checkout } = job;
  if (candidate.kind !== "ready") return unmeasured(task, candidate, judgeRefusal(candidate.refusal));
  const { parameters, sweepSeconds } = attempt;
  // The optimiser would take a change of hardware for an effect of the values.
  const isTuned = parameters !== undefined || sweepSeconds !== undefined;
  // A runner's job has allowed for one run, and other hardware may call for more.
  const anywhere = !isTuned && job.hasTime("runs") && mayRunAnywhere(task, job.meter.spend.seconds);
  if (!hasOtherLanes(task)) return onIncumbent(job, candidate, attempt, anywhere);
  if (!(await lane.announce({ idea: oneLine(attempt.idea, 200), parameters, sweepSeconds }))) {
    // Another lane chose the same tuned values. Choosing costs nothing, so the round starts again.
    job.checkpoint.clear();
    throw new SetbackError(INTERRUPTED);
  }
  // Setup runs first, so that no device stands idle through it.
  if (task.settings.setup !== undefined) await checkout.prepare(candidate.commit);
  // A run that outlived an earlier attempt has its devices, and moving the candidate would pay for it again.
  const isOut = job.outstanding.isFor(task);
  if (!isOut) await lane.reserve(job.executor, anywhere ? undefined : await ownHardware(job));
  const assessed = await onIncumbent(isOut ? job : await catchUp(job), candidate, attempt, anywhere);
  if (assessed.judgement.verdict !== "kept") await lane.release();
  return assessed;
}

/** The job on the newest incumbent, if a run of its executor can be compared with that. */
export async function catchUp(job: Job): Promise<Job> {
  const { lease, ...task } = await job.lane.latest();
  const { incumbent, head } = task.branch;
  const { metric } = task.settings.evaluation;
  if (!lease || !incumbent || (head === job.task.branch.head && !metric)) return job;
  if (metric && !sameTestbed(incumbent.testbed, await job.executor.testbedFor(head, incumbent.testbed))) return job;
  const history = task.progress.rounds === job.task.progress.rounds ? job.history : await job.lane.history();
  return { ...job, task: { ...task, lease }, history };
}

async function onIncumbent(
  job: Job,
  built: Ready,
  { idea, hypothesis, parameters, sweepSeconds, again }: Attempt,
  anywhere: boolean,
): Promise<Assessed> {
  const { task, history } = job;
  const { project } = job.checkout;
  const { head } = task.branch;
  const ideas = [{ round: roundOf(task), idea, hypothesis }];
  let candidate = built;
  if (built.parent !== head) {
    const moved = await project.replay(head, [
      {
        from: built.parent,
        to: built.commit,
        whole: parameters !== undefined,
        byLine: sweepSeconds === undefined ? undefined : "apart",
      },
    ]);
    if (moved.kind === "conflict") return unmeasured(task, built, judgeRefusal({ code: "conflict" }));
    const { tree } = moved;
    if (tree === (await project.treeOf(head))) return unmeasured(task, built, judgeRefusal({ code: "already-held" }));
    candidate = { ...built, parent: head, tree, commit: await project.keep(tree, head, messageFor(task, ideas)) };
  }
  const repeat = again ? null : judgeRepeat(task, history, candidate.tree);
  return repeat ? unmeasured(task, candidate, repeat) : runAndJudge(job, candidate, ideas, { anywhere });
}

/** Measures a commit on the incumbent, gives the verdict, and has what would be kept reviewed, unless it `isReviewed`. */
export async function runAndJudge(
  job: Job,
  built: Ready,
  ideas: Idea[],
  { anywhere = false, isReviewed = false },
): Promise<Assessed> {
  const { run, first, diff, judgement, on } = await runCandidate(
    job,
    built,
    ideas[0]?.round ?? roundOf(job.task),
    anywhere,
  );
  const { commit, measurement } = run;
  const denied = merged(measurement.checks.map((check) => check.denied));
  const { "evaluation.log": firstLog = "", [CURVES_FILE]: firstCurves = "" } = first ? filesOf(first) : {};
  const logs = { ...filesOf(run), "first-run.log": firstLog, [FIRST_CURVES_FILE]: firstCurves };
  const measured = { measurement, firstRun: first?.measurement, diff, denied, trees: [built.tree], logs };
  const assessed = { ...unmeasured(on, { ...built, commit }, judgement), ...measured };

  if (judgement.verdict !== "kept") return assessed;
  const review = () =>
    isReviewed ? { judgement: asReviewed(judgement) } : reviewKeep(job, judgement, run, assessed.logs);
  const final = { ...assessed, ...(allPassed(measurement) && (await review())) };
  if (final.judgement.verdict !== "kept") return final;
  return { ...final, ...(await commitWinner(job, { ...built, commit }, ideas, final)) };
}

export const unmeasured = (on: LaneState, candidate: Candidate, judgement: Judgement): Assessed => ({
  candidate,
  on,
  judgement,
  measurement: null,
  trees: [],
  repairs: [],
  denied: [],
  logs: {},
});

/** The guidance that a round has used up, and what its note says of each piece. */
export function answersTo(guidance: Guidance[], note: string): Pick<RecordOf<"round">, "guidance" | "responses"> {
  const answers = responsesIn(note, guidance.length);
  return {
    guidance: guidance.map(({ id }) => id),
    responses: guidance.map(({ author, text }, index) => ({
      author,
      text: oneLine(text, 200),
      response: answers[index] ?? null,
    })),
  };
}

/** Where a round's candidate came from. */
type Origin = Partial<RecordOf<"round">> & Pick<RecordOf<"round">, "idea" | "driver" | "hypothesis">;

export function resultOf(
  job: Job,
  { candidate, on, judgement, logs, denied, ...found }: Assessed,
  origin: Origin,
): Result {
  const { parent, commit, files, leftOut, rulings } = candidate;
  const record: RecordOf<"round"> = {
    type: "round",
    note: "",
    todo: null,
    followUps: [],
    trials: [],
    guidance: [],
    responses: [],
    briefBytes: 0,
    ...origin,
    ...stampOf(job),
    ...judgement,
    ...found,
    denied: denied.length > 0 ? merged(denied) : undefined,
    number: roundOf(job.task),
    phases: job.meter.phases,
    requeued: judgement.why.some(({ code }) => code === "conflict") || undefined,
    parent,
    commit,
    files,
    leftOut,
    rulings,
  };
  return { record: { ...record, ...fateAfter(record) }, logs, gain: gainOver(on, found.measurement) };
}
