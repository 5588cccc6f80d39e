import { reviewsByDefault } from "../config/settings.ts";
import { hardwareOf } from "../records/measurement.ts";
import type { Cause } from "../records/reasons.ts";
import type { LedgerRecord } from "../records/records.ts";
import { foldAll } from "../state/fold.ts";
import type { Ending } from "../state/parts/search.ts";
import { auditOf, holdsKeep, oriented, type TaskState, undoingOf } from "../state/state.ts";
import { type Belief, gainOf, type Inquiry, levelOf, noiseOf } from "../stats/belief.ts";
import { confirmsTarget, type Pair } from "../stats/claim.ts";
import { openInquiry } from "../stats/inquiry.ts";
import { observeIncumbent } from "../stats/repeats.ts";
import { capped } from "../stats/sample.ts";
import { claimCommits, claimOn, noiseFor, pairsOf, shownPairs } from "./claim.ts";
import { finishing } from "./finish.ts";
import { affordablePairs, planOf } from "./plan.ts";

// What follows once the claim's runs are all in: the review, the end, more search, or a step back.

/** The runs that it takes, as a rule, to find the keep that spoils a result. */
const RUNS_TO_GO_BACK = 6;
/** Each failed claim makes the next stricter, so fewer pairs than this could confirm little. */
const LEAST_PAIRS = 3;
const MOST_CLAIMS = 3;
/** In units of the noise: how far a claim must fall short of the search's estimate before a keep is suspected. */
const SHORTFALL = 4;

function meetsTarget(task: TaskState, ending: Ending): boolean {
  const { evaluation } = task.settings;
  const results = pairsOf(task, ending).flatMap(({ failed, result }) => (failed === "both" ? [] : [result]));
  const values = results.filter((value) => value !== null);
  if (evaluation.target === undefined || values.length < results.length) return false;
  const target = oriented(evaluation, evaluation.target);
  return confirmsTarget(values, noiseFor(task, ending), { target, tries: task.search.tries });
}

/** A reviewer has found that a keep's gain is not real, and it could not be undone. */
const holdsInvalidKeep = (task: TaskState): boolean =>
  task.search.withdrawals.some(({ round, ruling }) => ruling === "upheld" && !undoingOf(task, round));

/** Whether a success is about to be announced, and its diff is still to be read. */
export function isAuditDue(task: TaskState, ending: Ending): boolean {
  if (!reviewsByDefault(task.settings) || !holdsKeep(task) || task.search.audit?.commit === task.branch.head)
    return false;
  return !holdsInvalidKeep(task) && (claimOn(task, ending)?.confirmed === true || meetsTarget(task, ending));
}

/** The records that close a claim whose runs are all in. */
export function concluding(task: TaskState, ending: Ending, at: string): LedgerRecord[] {
  const { settings } = task;
  const isRefused = auditOf(task)?.review?.pass === false || holdsInvalidKeep(task);
  const measured = claimOn(task, ending);
  const claim = measured && { ...measured, confirmed: measured.confirmed && !isRefused };
  const met = meetsTarget(task, ending);
  const passesHoldout = !settings.evaluation.holdout || !holdsKeep(task) || claim?.holdout?.confirmed === true;
  const reached = met && passesHoldout && !isRefused;
  // A search that went on after a refusal would be trying its luck on the holdout, or on the reviewer.
  const cause: Cause | null = reached
    ? { code: "target", oneSeed: claim?.oneSeed === true }
    : met || (isRefused && !ending.cause)
      ? { code: isRefused ? "review-failed" : "holdout-failed" }
      : ending.cause;

  const back = !met && !isRefused && stepBack(task, ending);
  const belief = back ? back.belief : beliefAfter(task, ending);
  const failures = holdsKeep(task) && !claim && ending.pairs.length > 0 ? shownPairs(task, ending) : undefined;
  const concluded = {
    type: "concluded",
    at,
    claim: holdsKeep(task) ? claim : null,
    failures,
    reached,
    belief,
  } as const;
  if (!cause) return [concluded];
  if (back) return [concluded, { type: "ending", at, cause, pairs: back.pairs, goesBack: true }];
  return [concluded, ...finishing(foldAll(task, [concluded]), cause, at)];
}

/** The holdout's numbers stay out of the belief, since briefs are made from that. */
function beliefAfter(task: TaskState, ending: Ending): Belief {
  const own = task.branch.incumbent && hardwareOf(task.branch.incumbent.testbed);
  const alike = { ...ending, pairs: ending.pairs.filter(({ hardware = own }) => hardware === own) };
  const runs = pairsOf(task, alike).flatMap(({ seed, result, failed }) => (failed ? [] : { seed, value: result }));
  const belief = runs.reduce(observeIncumbent, task.search.belief);
  // The claim's runs were planned, so they do not count against those that the search may choose. They come too late to
  // say that earlier rounds were judged unfairly. None is named as set aside, since each counts in the claim.
  const { repeats, unfair, odd } = task.search.belief;
  return { ...belief, repeats, unfair, odd, inquiry: null };
}

/** The way to an earlier state of the branch, if the claim speaks against a keep and the hours allow another claim. */
function stepBack(task: TaskState, ending: Ending): { belief: Belief; pairs: number } | null {
  const { belief, failedClaims } = task.search;
  const { runSeconds, claimRunSeconds } = planOf(task);
  const searching = Math.ceil((RUNS_TO_GO_BACK * runSeconds) / (claimCommits(task).length * claimRunSeconds));
  const isExact = belief.declaredNoise === 0 && !ending.inexact;
  const pairs = Math.min(Math.max(ending.pairsWanted, isExact ? 1 : LEAST_PAIRS), affordablePairs(task) - searching);
  if (pairs < (isExact ? 1 : LEAST_PAIRS) || failedClaims + 1 >= MOST_CLAIMS || belief.keeps.length === 0) return null;
  const inquiry = inquiryInto(task, ending);
  return inquiry && { belief: openInquiry({ ...beliefAfter(task, ending), keeps: belief.keeps }, inquiry), pairs };
}

/** A seed on which the result alone failed, or else the worst seed of a claim that fell far short of the search's estimate. */
function inquiryInto(task: TaskState, ending: Ending): Inquiry | null {
  const { belief } = task.search;
  const pairs = pairsOf(task, ending);
  const into = ({ seed, result }: Pair, source: Inquiry["source"], expected: number): Inquiry => ({
    seed,
    value: result,
    expected,
    source,
    round: null,
    probes: [],
  });
  const failure = pairs.find(({ failed }) => failed === "result");
  if (failure) return into(failure, "divergence", levelOf(beliefAfter(task, ending)) ?? 0);

  const claim = claimOn(task, ending);
  if (!claim || (claim.low ?? 0) > 0 || claim.oneSeed || belief.keeps.length < 2) return null;
  const gainOn = ({ baseline, result }: Pair) => (result ?? 0) - (baseline ?? 0);
  const [worst] = pairs.filter(({ failed }) => !failed).sort((a, b) => gainOn(a) - gainOn(b));
  const estimate = gainOf(
    belief,
    belief.keeps.map(({ id }) => id),
  );
  if (!worst || estimate - Math.max(0, claim.gain) <= SHORTFALL * (noiseOf(belief) ?? 0)) return null;
  return into(worst, "shortfall", capped((worst.baseline ?? 0) + estimate));
}
