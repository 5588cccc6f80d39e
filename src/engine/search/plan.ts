import { durationMs } from "../base/duration.ts";
import { isTuned } from "../config/agent.ts";
import { limitsOf } from "../config/limits.ts";
import { needsReview, reviewsByDefault } from "../config/settings.ts";
import { type Amounts, budgetLeft, spentBudget } from "../records/budget.ts";
import { allPassed, type Measurement } from "../records/measurement.ts";
import type { Cause } from "../records/reasons.ts";
import type { Ending } from "../state/parts/search.ts";
import { claimOf, hasNewWishes, holdsKeep, type TaskState } from "../state/state.ts";
import { isUnfair } from "../stats/claim.ts";
import { type Plan, planTask } from "../stats/plan.ts";
import { claimCommits, pairsOf } from "./claim.ts";

/** The harness's own time around a run. */
const OVERHEAD_SECONDS = 0.3;
const PAIRS_OF_A_SHORT_TASK = 5;
const MOST_REPLACED = 3;
const REVIEW_SHARE = 0.05;

export interface TaskPlan extends Plan {
  runSeconds: number;
  claimRunSeconds: number;
  ideaSeconds: number;
}

/** How the hours are shared between search, pruning and the claim, by what things have cost so far. */
export function planOf(task: TaskState): TaskPlan {
  const { search, budget, settings } = task;
  const { incumbent, baseline } = task.branch;
  const { rounds } = task.progress;
  const secondsOf = (measurement: Measurement | null): number => {
    const checks = (measurement?.checks ?? []).filter(({ layer }) => layer !== "L2");
    const scoring = settings.evaluation.holdout && checks.findLast(({ kind }) => kind === "run" || kind === "score");
    return checks.reduce((sum, { seconds }) => sum + seconds, OVERHEAD_SECONDS + (scoring ? scoring.seconds : 0));
  };
  const runSeconds = secondsOf(incumbent);
  const guess = isTuned(settings.agent) ? 0 : durationMs(settings.agent.timeout) / 4000;
  // The guess must not rule out the one round that would correct it.
  const ideaSeconds = rounds > 0 ? search.ideaSeconds / rounds : Math.min(guess, (budget.hours * 3600) / 20);
  const costs = {
    runSeconds,
    ideaSeconds,
    budgetSeconds: budget.hours * 3600,
    budgetRounds: budget.rounds,
    prunes: !isTuned(settings.agent),
  };
  const plan = planTask(costs, search.belief);
  // The baseline may be much slower than the result, and the claim runs both.
  const claimRunSeconds = Math.max(runSeconds, (runSeconds + secondsOf(baseline)) / 2);
  const reserved = planTask({ ...costs, runSeconds: claimRunSeconds }, search.belief);
  return {
    ...plan,
    // Whoever asks for a few rounds does not expect a claim that takes ten times as long.
    claimPairs: Math.min(reserved.claimPairs, Math.max(PAIRS_OF_A_SHORT_TASK, budget.rounds)),
    searchSeconds: Math.min(
      plan.searchSeconds,
      costs.budgetSeconds - 2 * reserved.claimPairs * claimRunSeconds - plan.pruneRuns * runSeconds,
    ),
    runSeconds,
    claimRunSeconds,
    ideaSeconds,
  };
}

/** Of the task's hours. It is negative once they are overspent. */
export const secondsLeft = ({ budget, cost }: TaskState): number => budget.hours * 3600 - cost.spent.seconds;

/** The task once work that is under way has taken so many `seconds` and `rounds`. */
export function asIfSpent(task: TaskState, seconds: number, rounds = 0): TaskState {
  const { budget, cost } = task;
  return {
    ...task,
    budget: { ...budget, rounds: budget.rounds - rounds },
    cost: { ...cost, spent: { ...cost.spent, seconds: cost.spent.seconds + seconds } },
  };
}

/** The time that an agent may take without eating into what is reserved. */
export function secondsForAgent(task: TaskState): number {
  if (!task.settings.evaluation.metric || !task.branch.incumbent) return secondsLeft(task);
  const { searchSeconds, runSeconds } = planOf(task);
  return searchSeconds - task.cost.spent.seconds - runSeconds;
}

/** Whether a task without a metric has reached its goal. */
export function isSolved(task: TaskState): boolean {
  const { settings } = task;
  const { incumbent } = task.branch;
  const asBuilt = task.build?.reviewed && task.progress.tally.kept === 0 && !task.branch.pushedByOthers;
  const reviewed =
    !needsReview(settings.evaluation) || incumbent?.checks.some(({ layer }) => layer === "L2") || asBuilt;
  return Boolean(incumbent && !settings.evaluation.metric && allPassed(incumbent) && reviewed);
}

/** Why no further round may start, if so. */
export function searchEnd(task: TaskState): Cause | null {
  const { settings, search } = task;
  const { rounds } = task.progress;
  const { metric } = settings.evaluation;
  if (isSolved(task)) return { code: "solved" };
  const idea = rounds > 0 && metric ? search.ideaSeconds / rounds : 0;
  if (search.stopping) return search.stopping;
  const used = spentBudget(searchLeft(task)) ?? (secondsForAgent(task) <= idea + 0.05 ? "hour" : null);
  return used ? { code: "budget", budget: used } : convergence(task);
}

const pairSeconds = (task: TaskState): number => claimCommits(task).length * planOf(task).claimRunSeconds;

export const affordablePairs = (task: TaskState): number => Math.floor(secondsLeft(task) / pairSeconds(task));

/** What the pairs that the claim still lacks will take. */
export const secondsToClaim = (task: TaskState, { pairsWanted, pairs }: Ending): number =>
  Math.max(0, pairsWanted - pairs.length) * pairSeconds(task);

/** How many more runs fit, with the claim still paid for. */
export const runsBeforeClaim = (task: TaskState, ending: Ending): number =>
  Math.floor((secondsLeft(task) - secondsToClaim(task, ending)) / planOf(task).runSeconds + 1e-6);

/** Whether the task's first claim failed on one run, which passed when it was made again. The next claim is stricter. */
function failedByChance(task: TaskState): boolean {
  const { belief, failedClaims } = task.search;
  const claim = claimOf(task);
  const [failure, ...others] = claim?.pairs.filter(({ failed }) => failed === "result") ?? [];
  const passedLater = belief.odd.some((run) => run.seed === failure?.seed && run.passedLater);
  return passedLater && others.length === 0 && claim?.confirmed === false && failedClaims === 1;
}

/**
 * A seed that is set aside is replaced, and an evaluation that turns out not to be exact gets the runs for a real
 * interval, as far as the hours allow. A commit gets one claim as a rule, or claims could be repeated until one was lucky.
 */
export function pairsWanted(task: TaskState, ending: Ending): number {
  if (task.search.triedCommit === task.branch.head && !failedByChance(task)) return 0;
  if (!holdsKeep(task) && task.progress.tally.kept > 0) return 0;
  const replaced = Math.min(MOST_REPLACED, pairsOf(task, ending).filter(isUnfair).length);
  const wanted = Math.max(ending.pairsWanted, ending.inexact ? PAIRS_OF_A_SHORT_TASK : 0) + replaced;
  return Math.max(ending.pairsWanted, Math.min(wanted, ending.pairs.length + affordablePairs(task)));
}

/** How many pairs may be run together: those that are wanted whatever the others show. Any beyond them go one by one. */
export function pairsAtOnce(task: TaskState): number {
  const { ending } = task.search;
  if (!ending || ending.crowded) return 1;
  return Math.max(1, Math.min(ending.pairsWanted, pairsWanted(task, ending)) - ending.pairs.length);
}

/** The budget that the search has left. A little money stays back, for the review before a success is announced. */
export function searchLeft(task: TaskState): Amounts {
  const { budget, progress, cost, settings } = task;
  const left = budgetLeft(task);
  if (!reviewsByDefault(settings) || !settings.evaluation.metric || progress.tally.kept === 0) return left;
  const reserve = (limit: number | undefined, spent: number) =>
    Math.min(REVIEW_SHARE * (limit ?? 0), spent / progress.rounds);
  return {
    ...left,
    dollar: left.dollar - reserve(limitsOf(budget).usd, cost.spent.usd + cost.spent.usdHeld),
    token: left.token - reserve(budget.tokens, cost.spent.tokens),
  };
}

function convergence(task: TaskState): Cause | null {
  const { dry, dryAtResume } = task.ladder;
  return dry - dryAtResume >= task.settings.stuck.patience && !hasNewWishes(task)
    ? { code: "converged", rounds: dry }
    : null;
}
