import { type Belief, noiseOf } from "./belief.ts";

export interface Costs {
  /** One evaluation. */
  runSeconds: number;
  /** The rest of a round: the agent's time. */
  ideaSeconds: number;
  /** The whole task's budgets, not what is left of them. */
  budgetSeconds: number;
  budgetRounds: number;
  /** False if each keep replaces the one before, so that there is nothing to prune. */
  prunes?: boolean;
}

export interface Plan {
  baselineRuns: number;
  /** The most runs of an incumbent beyond its first, over the whole search. The baseline's repeats count. */
  repeats: number;
  /** The most runs that may go into explaining surprises. A task that meets none spends none. */
  checks: number;
  /** Whether the rounds run out well before the hours, so that another run costs no idea. */
  isSpare: boolean;
  rounds: number;
  /** 0 when the budget cannot pay for an interval. */
  claimPairs: number;
  pruneRuns: number;
  /** The budget less the claim and the pruning. */
  searchSeconds: number;
}

const CLAIM = { share: 0.12, mostPairs: 10 };
const PRUNE = { share: 0.1, mostRuns: 20 };
/** An agent's time below this varies mostly with the machine's load, so it does not count towards pruning's share. */
export const JITTER_SECONDS = 5;
/** Shares of the search's time. A repeat at the start is always paid for; a later one only if the search is stuck. */
const REPEATS = { atStart: 0.02, inAll: 0.06, surprises: 0.25 };
/** It takes a few runs to explain a surprise, and a task that can afford no more would have no time to use the answer. */
const TOO_FEW_CHECKS = 4;
/** However many hours are to spare. */
const MOST_CHECKS = { atLeast: 20, perRound: 6 };
const MOST_BASELINE_RUNS = 3;

export function planTask(costs: Costs, belief: Belief): Plan {
  const { ideaSeconds, budgetSeconds, budgetRounds } = costs;
  const runSeconds = Math.max(costs.runSeconds, 1e-3);
  const roundSeconds = runSeconds + ideaSeconds;
  const runsIn = (seconds: number) => Math.max(0, Math.floor(seconds / runSeconds + 1e-9));
  const exact = noiseOf(belief) === 0;

  const allRoundsSeconds = runSeconds + budgetRounds * roundSeconds;
  const claimPairs = pairsFor(runsIn(budgetSeconds), runsIn(budgetSeconds - allRoundsSeconds), belief);
  const unclaimedSeconds = budgetSeconds - 2 * claimPairs * runSeconds;
  const steadySeconds = runSeconds + budgetRounds * (ideaSeconds < JITTER_SECONDS ? runSeconds : roundSeconds);
  const pruneSeconds = PRUNE.share * Math.min(steadySeconds, unclaimedSeconds / (1 + PRUNE.share));
  const pruneRuns = exact || costs.prunes === false ? 0 : Math.min(PRUNE.mostRuns, runsIn(pruneSeconds));
  const searchSeconds = unclaimedSeconds - pruneRuns * runSeconds;

  // Time that is left when all rounds are done can go to repeats without costing a round.
  const affordable = (share: number) => runsIn(Math.max(share * searchSeconds, searchSeconds - allRoundsSeconds));
  const repeats = belief.declaredNoise === 0 ? 0 : affordable(REPEATS.inAll);
  const wanted = belief.declaredNoise !== null ? 1 : exact ? 2 : MOST_BASELINE_RUNS;
  // Of two runs that differ, either may be odd, so a long search that measures the noise at all gets a third.
  const atStart = runsIn(REPEATS.atStart * searchSeconds) > 0 ? wanted : 1 + affordable(0);
  const baselineRuns = Math.min(wanted, atStart);
  // A repeat that surprises needs one more to explain it.
  const forSurprises = Math.max(repeats + 1, affordable(REPEATS.surprises) - TOO_FEW_CHECKS);
  const checks = repeats > 0 ? Math.min(forSurprises, MOST_CHECKS.atLeast + MOST_CHECKS.perRound * budgetRounds) : 0;
  const isSpare = searchSeconds - allRoundsSeconds >= budgetRounds * runSeconds;
  const fitting = Math.floor((searchSeconds - baselineRuns * runSeconds) / roundSeconds + 1e-9);
  const rounds = Math.max(0, Math.min(budgetRounds, fitting));
  return { baselineRuns, repeats, checks, isSpare, rounds, claimPairs, pruneRuns, searchSeconds };
}

function pairsFor(runs: number, spareRuns: number, belief: Belief): number {
  const exact = noiseOf(belief) === 0;
  // A third pair makes the interval three times narrower, so it may take a third of the budget, and a second one half.
  const least = runs >= 18 ? 3 : runs >= 8 ? 2 : 0;
  const affordable = Math.max(least, Math.floor(Math.max(CLAIM.share * runs, spareRuns / 2) / 2));
  if (exact)
    return runs >= 6 || spareRuns >= 2 ? Math.min(Math.max(1, affordable), belief.declaredNoise === 0 ? 1 : 2) : 0;
  const pairs = Math.min(CLAIM.mostPairs, spareRuns >= 4 ? Math.max(2, affordable) : affordable);
  return pairs >= 2 ? pairs : 0;
}
