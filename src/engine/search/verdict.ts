import { isMeasured } from "../config/numbers.ts";
import { type Check, isFailure, type Measurement, mayBeBadLuck, validMetric } from "../records/measurement.ts";
import { describeReasons, type Reason, type Verdict } from "../records/reasons.ts";
import { briefId, type RecordOf, type RoundSummary } from "../records/records.ts";
import type { Stop } from "../records/stop.ts";
import { bestOf, type LaneState, oriented, roundOf, standingOf, type TaskState } from "../state/state.ts";
import { type Belief, noiseOf } from "../stats/belief.ts";
import { type Candidate, weigh, weighCrash } from "../stats/weigh.ts";
import { cautionAfter } from "./stopping/rule.ts";

// Every verdict is made here, from reasons.

/** `belief` is what the search believes after the verdict. */
export type Judgement = Pick<RecordOf<"round">, "verdict" | "why" | "reason" | "belief" | "noEffect">;

const CRASHES: Check["kind"][] = ["setup", "run", "score", "metric"];
const BROKEN_NAMED = 3;

const UNMEASURED = {
  unchanged: "unchanged",
  "out-of-scope": "rejected",
  secret: "rejected",
  policy: "rejected",
  unverified: "discarded",
  "over-cap": "crashed",
  "bad-line": "crashed",
  "no-better-values": "discarded",
  conflict: "discarded",
  "already-held": "discarded",
} as const;

/** A reason not to run a candidate at all. */
export type Refusal = Reason & { code: keyof typeof UNMEASURED };

const judgement = (verdict: Verdict, ...why: Reason[]): Judgement => ({ verdict, why, reason: describeReasons(why) });

const failureOf = ({ kind, name, detail }: Check) => ({ kind, name, detail });

const failed = (verdict: Verdict, check: Check): Judgement =>
  judgement(verdict, { code: "check-failed", check: failureOf(check) });

/** Any other failed check is of a run that worked. */
export const isCrash = ({ kind, status }: Check): boolean =>
  CRASHES.includes(kind) || status === "timed-out" || status === "over-cap";

export const judgeRefusal = (refusal: Refusal): Judgement => judgement(UNMEASURED[refusal.code], refusal);

export function judge(task: LaneState, run: Measurement, lessCode: boolean): Judgement {
  const standing = standingOf(task);
  if (!standing) throw new Error("A round needs a baseline.");
  const tampered = run.checks.find(({ status }) => status === "tampered");
  if (tampered) return failed("rejected", tampered);
  const filled = run.checks.find(({ status }) => status === "over-cap");
  if (filled) return failed("crashed", filled);
  const { metric } = task.settings.evaluation;
  return metric && task.branch.incumbent ? byMetric(task, metric, run, lessCode) : byChecks(standing, run);
}

/** The verdict on a tree that has been measured already: on this incumbent, or in a keep that was taken out for a fault. */
export function judgeRepeat({ search, branch }: TaskState, history: RoundSummary[], tree: string): Judgement | null {
  const earlier = history.findLast(
    ({ number, tried }) =>
      tried?.trees.includes(briefId(tree)) &&
      !search.reopened.includes(number) &&
      (tried.on === briefId(branch.head) ||
        search.undone.some(({ round, why }) => round === number && why.code !== "idle")),
  );
  if (!earlier) return null;
  const wasRepaired = earlier.tried?.trees.at(-1) !== briefId(tree);
  const fate = wasRepaired ? "crashed" : earlier.verdict === "kept" ? "reverted" : earlier.verdict;
  return judgement(fate === "reverted" ? "discarded" : fate, { code: "repeat", round: earlier.number, fate });
}

/** A score that the reviewer refuses says nothing about the incumbent, so the belief stays as it was. */
export const judgeReview = (won: Judgement, review: Check): Judgement =>
  review.status === "passed" ? asReviewed(won) : failed("discarded", review);

export const isJump = ({ why }: Judgement): boolean => why.some(({ code }) => code === "jump");

export const asReviewed = (won: Judgement): Judgement => ({
  ...won,
  ...judgement(
    won.verdict,
    ...won.why.map((reason) => (reason.code === "jump" ? { ...reason, isReviewed: true } : reason)),
  ),
});

/** How the statistics know the lane's run. */
const candidateOf = (task: LaneState, { seed }: Measurement): Candidate => ({
  id: String(roundOf(task)),
  seed,
  isRetry: task.lease?.holder?.purpose === "revisit",
});

/** The same verdict, with more to say of how it came about. */
export const adding = (given: Judgement, ...why: Reason[]): Judgement => ({
  ...given,
  ...judgement(given.verdict, ...given.why, ...why),
});

/** A winner that is not kept after all, for the reasons that follow its own. */
export const overrule = (won: Judgement, ...why: Reason[]): Judgement => ({
  ...judgement("discarded", ...won.why, ...why),
  belief: undefined,
});

/** A winner's verdict is that of its run on the newer incumbent, which it shared with the `others`. */
export const judgeAgain = ({ verdict, why }: Judgement, others: number[]): Judgement =>
  judgement(verdict, { code: "measured-again", with: others }, ...why);

function byMetric(task: LaneState, metric: string, run: Measurement, lessCode: boolean): Judgement {
  const failure = run.checks.find(isFailure);
  const stop = failure && (run.stopped ?? run.foreseen);
  if (stop) return byStop(task, run, stop);
  if (failure) {
    const verdict = isCrash(failure) ? "crashed" : "discarded";
    const belief = mayBeBadLuck(run) && weighCrash(task.search.belief, candidateOf(task, run));
    return { ...failed(verdict, failure), ...(belief && belief !== task.search.belief && { belief }) };
  }
  const { evaluation } = task.settings;
  const level = bestOf(task);
  if (run.metric === null || level === null) throw new Error("A measurement passed without its metric.");
  const value = oriented(evaluation, run.metric);
  const weighing = weigh(task.search.belief, value, { ...candidateOf(task, run), lessCode });
  const { keep, belief, estimatedGain } = weighing;
  const ahead = value - oriented(evaluation, level);
  const why: Reason[] = [
    {
      code: "score",
      metric,
      value: run.metric,
      level,
      relation: ahead > 0 ? "better" : ahead < 0 ? "worse" : "equal",
      noise: noiseOf(task.search.belief),
      expectedGain: estimatedGain,
      kept: keep,
    },
  ];
  if (weighing.isJump && evaluation.review !== false) why.push({ code: "jump", isReviewed: false });
  if (keep && run.foreseen)
    why.push({
      code: "late-win",
      stop: run.foreseen,
      next: cautionAfter(task.stops.won.length + 1) ? "careful" : "off",
    });
  // A simplification is meant to tie, and is believed once edits have been seen to reach the run.
  const isSimpler = keep && task.ladder.hasMoved;
  const noEffect = !isSimpler && !isMeasured(metric) && run.metric === task.branch.incumbent?.metric;
  if (noEffect) why.push({ code: "no-effect" });
  return { ...judgement(keep ? "kept" : "discarded", ...why), belief, ...(noEffect && { noEffect }) };
}

/** A run that diverged or fell far behind may have met a bad seed, an unstable keep or a shift, so the belief hears of it. */
function byStop(task: LaneState, run: Measurement, stop: Stop): Judgement {
  const stopped = judgement("discarded", { code: "stopped", stop, isEarly: run.stopped !== undefined });
  if (stop.code === "too-slow") return stopped;
  const belief = weighRun(task, run, { ...candidateOf(task, run), keep: false });
  return { ...stopped, ...(belief !== task.search.belief && { belief }) };
}

/** The belief after a candidate's run whose verdict is given. A hopeless run counts with the value that it had come to. */
export function weighRun({ search, settings }: TaskState, run: Measurement, candidate: Candidate): Belief {
  const value = run.stopped?.code === "hopeless" ? run.stopped.value : validMetric(run);
  return value === null
    ? weighCrash(search.belief, candidate)
    : weigh(search.belief, oriented(settings.evaluation, value), candidate).belief;
}

function byChecks(standing: Measurement, run: Measurement): Judgement {
  const idOf = ({ kind, name }: Check) => `${kind} ${name}`;
  const statuses = new Map(standing.checks.map((check) => [idOf(check), check.status]));
  const before = (check: Check) => statuses.get(idOf(check));
  const failures = run.checks.filter(isFailure);
  const crash = failures.find(
    (check) =>
      (check.kind === "setup" && before(check) === undefined) ||
      (check.status === "timed-out" && before(check) !== "timed-out"),
  );
  if (crash) return failed("crashed", crash);
  const ran = new Set(run.checks.map(idOf));
  const gone = standing.checks.flatMap((check) => (ran.has(idOf(check)) ? [] : { ...check, detail: "did not run" }));
  const broken = [...failures, ...gone.filter(({ kind }) => kind === "test")].filter(
    (check) => before(check) === "passed",
  );
  if (broken.length > 0) {
    const checks = broken.slice(0, BROKEN_NAMED).map(failureOf);
    return judgement("discarded", { code: "broke", checks, more: broken.length - checks.length });
  }
  const passed = run.checks.filter(({ status }) => status === "passed").length;
  return judgement("kept", { code: "nothing-broke", passed, checks: run.checks.length });
}
