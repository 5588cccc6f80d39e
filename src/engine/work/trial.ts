import { z } from "zod";
import type { Agent } from "../agents/choose.ts";
import { setbackOf } from "../agents/failures.ts";
import { head } from "../base/text/cut.ts";
import { oneLine } from "../base/text/inert.ts";
import { needsReview } from "../config/plan.ts";
import { evaluate, filesOf, runSchema } from "../evaluation/local/evaluate.ts";
import { type Diff, diffOf, isLessCode } from "../records/diff.ts";
import type { Announcement } from "../records/lease.ts";
import { allPassed, describeFailure, type Measurement, type Review, sameTestbed } from "../records/measurement.ts";
import { describeFinding } from "../report/evaluation.ts";
import { type Judgement, judge, judgeRepeat, overruled } from "../search/verdict.ts";
import { CONFLICT } from "../search/winners.ts";
import { standingOf } from "../state/build.ts";
import { hasCompany, type LaneState, roundOf } from "../state/lane.ts";
import { nextSeed } from "../state/values.ts";
import { type Candidate, messageFor } from "./candidate.ts";
import { Journal } from "./journal.ts";
import type { LaneRound } from "./lane.ts";
import { catchUp, moveChange } from "./move.ts";
import { INTERRUPTED, type Setback } from "./result.ts";
import { review } from "./review.ts";

const evaluatedSchema = runSchema.extend({ commit: z.string() });

export interface Tried {
  kind: "tried";
  candidate: Candidate;
  /** The candidate's parent, and the task that it was judged by. */
  parent: string;
  on: LaneState;
  judgement: Judgement;
  measurement: Measurement | null;
  diff?: Diff;
  review?: Review;
  requeued?: true;
  logs: Record<string, string>;
}

type Ready = Extract<Candidate, { kind: "ready" }>;

export interface Attempt extends Announcement {
  /** A person has asked for it, tried before or not. */
  again?: boolean;
}

export const untried = ({ task, incumbent }: LaneRound, candidate: Candidate, judgement: Judgement): Tried => ({
  kind: "tried",
  candidate,
  parent: incumbent.commit,
  on: task,
  judgement,
  measurement: null,
  logs: {},
});

/** Measures a candidate. Beside other lanes it first waits for a device, and is then moved onto the newest incumbent. */
export async function tryCandidate(
  round: LaneRound,
  reviewer: Agent | null,
  built: Candidate,
  attempt: Attempt,
): Promise<Tried | Setback> {
  if (built.kind !== "ready") return untried(round, built, built.judgement);
  if (!hasCompany(round.task)) return onIncumbent(round, reviewer, built, attempt);

  const { bench, lane } = round;
  if (!(await lane.announce({ idea: oneLine(attempt.idea, 200), parameters: attempt.parameters }))) {
    // Tuning costs nothing, so the round starts again with what is known now.
    Journal.discard(bench.slot.cacheDir, round.task);
    return INTERRUPTED;
  }
  // No device should stand idle through a setup.
  if (bench.settings.setup !== undefined) await bench.prepare(built.commit);
  const { release } = await bench.devices.hold();
  lane.holdUntilRecorded(release);
  const tried = await onIncumbent(await catchUp(round), reviewer, built, attempt, release);
  if (tried.kind !== "tried" || tried.judgement.verdict !== "kept") await release();
  return tried;
}

async function onIncumbent(
  round: LaneRound,
  reviewer: Agent | null,
  built: Ready,
  { idea, parameters, again }: Attempt,
  release?: () => Promise<void>,
): Promise<Tried | Setback> {
  const { bench, task, history, incumbent } = round;
  const { project } = bench;
  const discarded = (reason: string) => untried(round, built, { verdict: "discarded", reason });
  let candidate = built;
  if (incumbent.commit !== task.head) {
    const change = { from: incumbent.commit, to: built.commit, whole: parameters !== undefined };
    const moved = await moveChange(project, task.head, change);
    if (moved.kind === "conflict") return { ...discarded(CONFLICT), requeued: true };
    if (moved.tree === (await project.treeOf(task.head))) return discarded("The incumbent holds this change already.");
    candidate = {
      ...built,
      tree: moved.tree,
      commit: await project.keep(moved.tree, task.head, messageFor(task, idea)),
    };
  }
  const repeat = again ? null : judgeRepeat(task, history, candidate.tree);
  if (repeat) return { ...untried(round, candidate, repeat), parent: task.head };
  return measureCandidate(round, () => reviewer, candidate, { label: `round-${roundOf(task)}`, measured: release });
}

/** L0 and L1 of a commit on the incumbent, the verdict, and L2 for what would be kept. `measured` is called before a review. */
export async function measureCandidate(
  round: LaneRound,
  reviewerOf: () => Agent | null,
  built: Ready,
  { label, measured }: { label: string; measured?: (() => Promise<void>) | undefined },
): Promise<Tried | Setback> {
  const { bench, task, receipts } = round;
  const standing = standingOf(task);
  if (!standing) throw new Error("A round needs a baseline.");

  const step = `evaluation ${task.head} ${built.tree}`;
  const receipt = receipts.find(step, evaluatedSchema);
  const earlier =
    receipt && sameTestbed(receipt.measurement.testbed, await bench.testbedFor(receipt.commit)) ? receipt : null;
  if (earlier) bench.around.observer.notice("Using the evaluation that finished before the round was interrupted.");
  // The same files make a new commit each time, and only the one that was measured may be kept.
  const commit = earlier?.commit ?? built.commit;
  const keeping = { task: task.id, label, ledger: true };
  const conditions = { seed: nextSeed(task), footprint: task.footprint, baseline: task.baseline, keeping };
  const { measurement, log, curves } = earlier ?? (await evaluate(bench, commit, conditions));
  receipts.put(step, { commit, measurement, log, curves });

  const numstat = await bench.project.git.list(["diff-tree", "-r", "-z", "--numstat", task.head, commit]);
  const diff = diffOf(numstat, (path) => bench.secrets.mask(path));
  const judgement = judge(task, standing, measurement, isLessCode(diff));
  const tried: Tried = {
    kind: "tried",
    candidate: { ...built, commit },
    parent: task.head,
    on: task,
    judgement,
    measurement,
    diff,
    logs: filesOf({ log, curves }),
  };
  const reviewer =
    judgement.verdict === "kept" && allPassed(measurement) && needsReview(task.settings.evaluation) && reviewerOf();
  if (!reviewer) return tried;
  await measured?.();
  if (earlier) await bench.prepare(commit);
  return withReview(round, reviewer, tried, { commit, measurement, log });
}

async function withReview(
  round: LaneRound,
  reviewer: Agent,
  tried: Tried,
  { commit, measurement, log }: Omit<z.infer<typeof evaluatedSchema>, "curves">,
): Promise<Tried | Setback> {
  round.bench.around.observer.phase("reviewing");
  const reviewed = await review(round, reviewer, commit, log);
  if (reviewed.kind === "failed") {
    const setback = setbackOf({ ...reviewer, name: `${reviewer.name} review` }, reviewed);
    const isFault = setback.kind === "fault" && setback.fault.kind === "failed";
    // A change that breaks the reviewer every time must not hold the task for ever. It stays at its ref.
    if (!isFault || (reviewed.failure !== "budget" && !failedBefore(round))) return { ...setback, transcript: "" };
    const reason = overruled(tried.judgement.reason, `it could not be reviewed. ${setback.fault.reason}`);
    return { ...tried, judgement: { verdict: "discarded", reason } };
  }
  const { pass, findings } = reviewed.review;
  const failureLog = pass ? "" : head(`[review]\n${findings.map(describeFinding).join("\n")}`, 4000);
  return {
    ...tried,
    // A score that was not come by honestly says nothing about the incumbent, so the belief stays as it was.
    judgement: pass ? tried.judgement : { verdict: "discarded", reason: `The ${describeFailure(reviewed.check)}.` },
    measurement: { ...measurement, checks: [...measurement.checks, reviewed.check], failureLog },
    review: reviewed.review,
    logs: { ...tried.logs, "review.log": reviewed.transcript },
  };
}

/** Notes a failed review, and says whether it is the second. Beside other lanes, the task's faults may be theirs. */
function failedBefore({ task, receipts }: LaneRound): boolean {
  const noted = receipts.find("a failed review", z.literal(true));
  receipts.put("a failed review", true);
  return hasCompany(task) ? noted === true : Boolean(task.faults?.failed);
}
