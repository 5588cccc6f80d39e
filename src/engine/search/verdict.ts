import { listSome } from "../base/text/cut.ts";
import { formatEstimate, formatMetric } from "../base/text/number.ts";
import { isMeasured } from "../config/measured.ts";
import { type Check, describeFailure, isFailure, type Measurement, passedOf } from "../records/measurement.ts";
import { briefId, type RoundSummary, type Verdict } from "../records/records.ts";
import { type LaneState, roundOf } from "../state/lane.ts";
import type { TaskState } from "../state/state.ts";
import { bestOf, oriented } from "../state/values.ts";
import { type Belief, noiseOf } from "../stats/belief.ts";
import { weigh } from "../stats/weigh.ts";

export interface Judgement {
  verdict: Verdict;
  reason: string;
  /** What the search believes after this verdict. */
  belief?: Belief;
  /** It scored what the incumbent did, to the digit. */
  noEffect?: true;
}

const CRASHES: Check["kind"][] = ["setup", "run", "score", "metric"];

const NO_EFFECT =
  "The edit had no effect on it: perhaps a config file or a flag overrides it, or the run loads another copy of the code.";

export function judge(task: LaneState, incumbent: Measurement, candidate: Measurement, lessCode: boolean): Judgement {
  const tampered = candidate.checks.find(({ status }) => status === "tampered");
  if (tampered) return { verdict: "rejected", reason: `The ${describeFailure(tampered)}.` };
  return task.settings.evaluation.metric && task.incumbent
    ? byMetric(task, candidate, lessCode)
    : byChecks(incumbent, candidate);
}

/** The verdict on a tree that needs no measuring, since it has been: on this incumbent, or in a round that a person reverted. */
export function judgeRepeat({ head, search }: TaskState, history: RoundSummary[], tree: string): Judgement | null {
  const earlier = history.findLast(
    ({ number, tried }) =>
      tried?.trees.includes(briefId(tree)) && (tried.on === briefId(head) || search.revertedRounds.includes(number)),
  );
  if (!earlier) return null;
  const repaired = earlier.tried?.trees.at(-1) !== briefId(tree);
  const verdict = repaired ? "crashed" : earlier.verdict === "kept" ? "discarded" : earlier.verdict;
  const fate =
    earlier.verdict === "kept" && !repaired
      ? "a person reverted"
      : verdict === "crashed"
        ? "crashed"
        : `was ${verdict}`;
  return {
    verdict,
    reason: `This is the change of round ${earlier.number}, which ${fate}, so it was not measured again.`,
  };
}

function byMetric(task: LaneState, candidate: Measurement, lessCode: boolean): Judgement {
  const failure = candidate.checks.find(isFailure);
  if (failure) {
    const crashed = CRASHES.includes(failure.kind) || failure.status === "timed-out";
    return { verdict: crashed ? "crashed" : "discarded", reason: `The ${describeFailure(failure)}.` };
  }
  const { evaluation } = task.settings;
  const best = bestOf(task);
  if (candidate.metric === null || best === null) throw new Error("A measurement passed without its metric.");
  const value = oriented(evaluation, candidate.metric);
  const { keep, belief, estimatedGain } = weigh(task.search.belief, value, {
    id: String(roundOf(task)),
    lessCode,
  });

  const noise = noiseOf(task.search.belief);
  const ahead = value - oriented(evaluation, best);
  const relation = ahead > 0 ? "is better than" : ahead < 0 ? "is worse than" : keep ? "equals" : "only equals";
  const level = noise ? `the incumbent's estimated ${formatEstimate(best)}` : formatMetric(best);
  const chance = noise
    ? `; allowing for noise of ${Number(noise.toPrecision(2))}, the expected gain is ${Number(estimatedGain.toPrecision(2))}`
    : "";
  // A simplification is meant to tie, and is believed once edits have been seen to reach the run.
  const isSimpler = keep && task.ladder.hasMoved;
  const noEffect = !isSimpler && !isMeasured(evaluation.metric) && candidate.metric === task.incumbent?.metric;
  const reason = `${evaluation.metric} ${formatMetric(candidate.metric)} ${relation} ${level}${chance}${keep && estimatedGain <= 0 ? ", and it is less code" : ""}.`;
  const verdict = keep ? "kept" : "discarded";
  return noEffect ? { verdict, reason: `${reason} ${NO_EFFECT}`, belief, noEffect } : { verdict, reason, belief };
}

function byChecks(incumbent: Measurement, candidate: Measurement): Judgement {
  const idOf = ({ kind, name }: Check) => `${kind} ${name}`;
  const statuses = new Map(incumbent.checks.map((check) => [idOf(check), check.status]));
  const before = (check: Check) => statuses.get(idOf(check));
  const failures = candidate.checks.filter(isFailure);
  const crash = failures.find(
    (check) =>
      (check.kind === "setup" && before(check) === undefined) ||
      (check.status === "timed-out" && before(check) !== "timed-out"),
  );
  if (crash) return { verdict: "crashed", reason: `The ${describeFailure(crash)}.` };
  const ran = new Set(candidate.checks.map(idOf));
  const gone = incumbent.checks.flatMap((check) => (ran.has(idOf(check)) ? [] : { ...check, detail: "did not run" }));
  const broken = [...failures, ...gone.filter(({ kind }) => kind === "test")].filter(
    (check) => before(check) === "passed",
  );
  if (broken.length > 0) {
    return { verdict: "discarded", reason: `Broke what passed before: ${listSome(broken.map(describeFailure), 3)}.` };
  }
  return { verdict: "kept", reason: `${passedOf(candidate)}, and nothing broke.` };
}

const OVERRULED = " But ";

/** The reason of a round that won and is not kept. Reports show it, since the score alone would not explain the verdict. */
export const overruled = (won: string, why: string): string => `${won}${OVERRULED}${why}`;
export const wasOverruled = (reason: string): boolean => reason.includes(OVERRULED);
