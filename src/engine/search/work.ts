import { durationMs } from "../base/duration.ts";
import { driverOf } from "../config/agent.ts";
import { needsReview } from "../config/plan.ts";
import { leftOf, spentBudget } from "../records/budget.ts";
import { allPassed, type Measurement, validMetric } from "../records/measurement.ts";
import type { LedgerRecord } from "../records/records.ts";
import type { Ending, PruneTrial } from "../records/search.ts";
import type { OrderOf } from "../records/steering.ts";
import { budgetSpent, SOLVED } from "../records/stops.ts";
import { isBuilding } from "../state/build.ts";
import { draftWork } from "../state/draft.ts";
import { convergedReason, refreshReason } from "../state/ladder.ts";
import type { TaskState } from "../state/state.ts";
import { holdsKeep, oriented } from "../state/values.ts";
import { worthConfirming } from "../stats/claim.ts";
import { type Plan, planTask, wantsRepeat } from "../stats/plan.ts";
import { nextPruneStep } from "../stats/prune.ts";
import { claimCommits, concluding } from "./conclude.ts";

/** The harness's own time around a run. */
const OVERHEAD_SECONDS = 0.3;
const PAIRS_OF_A_SHORT_TASK = 5;

/** What the next lease is for. */
export type Work =
  | { kind: "clarify" | "draft" | "plan-build" | "end-build" | "repeat" | "round" | "combine" }
  /** `owed`: it completes a build. */
  | { kind: "baseline"; owed: boolean }
  | { kind: "revert"; order: OrderOf<"revert"> }
  | { kind: "revisit"; order: OrderOf<"revisit"> }
  | { kind: "refresh"; order: OrderOf<"plan" | "research"> | null; reason: string }
  | { kind: "prune"; without: string[] }
  | { kind: "drop"; trial: PruneTrial }
  | { kind: "claim"; commits: string[] };

export interface TaskPlan extends Plan {
  runSeconds: number;
  claimRunSeconds: number;
  ideaSeconds: number;
}

/** How the hours are shared between search, pruning and the claim, by what things have cost so far. */
export function planOf(task: TaskState): TaskPlan {
  const { incumbent, baseline, search, rounds, budget, settings } = task;
  const secondsOf = (measurement: Measurement | null): number => {
    const checks = (measurement?.checks ?? []).filter(({ layer }) => layer !== "L2");
    const scoring = settings.evaluation.holdout && checks.findLast(({ kind }) => kind === "run" || kind === "score");
    return checks.reduce((sum, { seconds }) => sum + seconds, OVERHEAD_SECONDS + (scoring ? scoring.seconds : 0));
  };
  const runSeconds = secondsOf(incumbent);
  const guess = driverOf(settings.agent) === "tune" ? 0 : durationMs(settings.agent.timeout) / 4000;
  // The guess must not rule out the one round that would correct it.
  const ideaSeconds = rounds > 0 ? search.ideaSeconds / rounds : Math.min(guess, (budget.hours * 3600) / 20);
  const costs = { runSeconds, ideaSeconds, budgetSeconds: budget.hours * 3600, budgetRounds: budget.rounds };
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

/** The time that an agent may take without eating into what is reserved. */
export function secondsForAgent(task: TaskState): number {
  if (!task.settings.evaluation.metric || !task.incumbent) return task.budget.hours * 3600 - task.spent.seconds;
  const { searchSeconds, runSeconds } = planOf(task);
  return searchSeconds - task.spent.seconds - runSeconds;
}

/** `busy` is what other lanes are doing. */
export function nextWork(task: TaskState, busy: Work["kind"][] = []): Work {
  const { incumbent, settings, search, steering } = task;
  const drafting = draftWork(task);
  if (drafting) return { kind: drafting };
  if (task.build?.stage === "plan") return { kind: "plan-build" };
  if (task.build?.stage === "tidy") return { kind: "end-build" };
  if (!incumbent && !isBuilding(task)) return { kind: "baseline", owed: task.build !== null };
  if (task.winners.length > 0 && !busy.includes("combine")) return { kind: "combine" };
  const revert = steering.orders.find((order) => order.kind === "revert");
  if (revert) return { kind: "revert", order: revert };
  if (search.ending) return pruning(task, search.ending) ?? { kind: "claim", commits: claimCommits(task) };
  if (incumbent && settings.evaluation.metric && !busy.includes("repeat") && wantsRepeat(search.belief, planOf(task)))
    return { kind: "repeat" };
  if (busy.includes("refresh")) return { kind: "round" };

  const [order] = steering.orders;
  if (order?.kind === "revisit") return { kind: "revisit", order };
  if (order && order.kind !== "revert")
    return { kind: "refresh", order, reason: `${order.by} asked for ${order.kind === "plan" ? "a plan" : "research"}` };
  const reason = refreshReason(task);
  return reason ? { kind: "refresh", order: null, reason } : { kind: "round" };
}

/** Work that costs only time, which is reserved or which a person asked for, so no budget holds it back. */
export const isClosing = (work: Work): boolean =>
  work.kind === "baseline"
    ? work.owed
    : ["prune", "drop", "claim", "revert", "end-build", "combine"].includes(work.kind);

function pruning(task: TaskState, { pruned, trials, pairs }: Ending): Work | null {
  if (pruned || pairs.length > 0) return null;
  const { search, settings } = task;
  const history = trials.map(({ without, measurement }) => {
    const metric = validMetric(measurement);
    return { without, value: metric === null ? null : oriented(settings.evaluation, metric) };
  });
  const allowance = planOf(task).pruneRuns - search.pruneRuns + trials.length;
  const step = nextPruneStep({ belief: search.belief, allowance, history, skip: search.unprunable });
  if ("measure" in step) return { kind: "prune", without: step.measure };
  const trial = trials.findLast(
    ({ without, measurement }) => String(without) === String(step.drop) && allPassed(measurement),
  );
  return trial && step.drop.length > 0 ? { kind: "drop", trial } : null;
}

/** Whether a task without a metric has reached its goal. */
export function isSolved(task: TaskState): boolean {
  const { incumbent, settings } = task;
  const asBuilt = task.build?.reviewed && task.tally.kept === 0 && !task.pushedByOthers;
  const reviewed =
    !needsReview(settings.evaluation) || incumbent?.checks.some(({ layer }) => layer === "L2") || asBuilt;
  return Boolean(incumbent && !settings.evaluation.metric && allPassed(incumbent) && reviewed);
}

/** Why no further round may start, if so. */
export function searchEnd(task: TaskState): string | null {
  const { settings, budget, rounds, spent, search } = task;
  const { metric } = settings.evaluation;
  if (isSolved(task)) return SOLVED;
  const idea = rounds > 0 && metric ? search.ideaSeconds / rounds : 0;
  if (search.stopping) return search.stopping;
  const used = spentBudget(leftOf(budget, rounds, spent)) ?? (secondsForAgent(task) <= idea + 0.05 ? "hour" : null);
  return used ? budgetSpent(used) : convergedReason(task);
}

function affordablePairs(task: TaskState): number {
  const pairSeconds = claimCommits(task).length * planOf(task).claimRunSeconds;
  return Math.floor((task.budget.hours * 3600 - task.spent.seconds) / pairSeconds);
}

/** An evaluation that turns out not to be exact gets the runs for a real interval, as far as the hours allow. */
export function pairsWanted(task: TaskState, ending: Ending): number {
  if (!ending.inexact) return ending.pairsWanted;
  return Math.max(ending.pairsWanted, Math.min(PAIRS_OF_A_SHORT_TASK, ending.pairs.length + affordablePairs(task)));
}

/** The record that takes an idle task towards its end, if one is due. */
export function advance(task: TaskState, at: string): LedgerRecord[] {
  const { search, settings, head } = task;
  const { metric, target } = settings.evaluation;
  const work = nextWork(task);
  if (work.kind === "revert" || (!search.ending && isClosing(work))) return [];
  if (search.ending) {
    return pruning(task, search.ending) || search.ending.pairs.length < pairsWanted(task, search.ending)
      ? []
      : concluding(task, search.ending, at);
  }

  const reason = searchEnd(task);
  if (!metric || !task.incumbent) return reason ? [{ type: "finished", at, reason }] : [];
  const { claimPairs, claimRunSeconds: runSeconds, searchSeconds } = planOf(task);
  // People's commits cost runs of their own, which the plan has not reserved.
  const runsAPair = claimCommits(task).length;
  // Two pairs are the least that give an interval, so a last round that ran long does not take those away.
  const pairs = Math.min(claimPairs, Math.max(affordablePairs(task), runsAPair > 2 ? 0 : 2));
  // Measuring the same commit again would be another throw of the dice.
  const tried = search.triedCommit === head;
  const promising =
    target !== undefined &&
    !tried &&
    worthConfirming(search.belief, { target: oriented(settings.evaluation, target), tries: search.tries }, pairs);

  if (reason)
    return !tried && (holdsKeep(task) || promising)
      ? [{ type: "ending", at, reason, pairs }]
      : [{ type: "finished", at, reason }];
  if (!promising || work.kind === "repeat") return [];
  // A try that might fail is made only if the last claim can still be paid for afterwards.
  const last = task.spent.seconds + pairs * runsAPair * runSeconds > searchSeconds;
  return [{ type: "ending", at, reason: last ? budgetSpent("hour") : null, pairs }];
}
