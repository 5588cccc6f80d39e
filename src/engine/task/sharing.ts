import { isMetered } from "../config/limits.ts";
import type { Budget } from "../config/schema.ts";
import {
  type Amounts,
  amountsOf,
  type DayUse,
  type DreamUse,
  dayOf,
  leftOf,
  NO_SPEND,
  useOn,
} from "../records/budget.ts";
import { isForClosing, type Lease, mayAskAgent } from "../records/lease.ts";
import { isRound } from "../search/next.ts";
import { planOf } from "../search/plan.ts";
import { latestUse } from "../state/parts/cost.ts";
import type { TaskState } from "../state/state.ts";
import { sum } from "../stats/sample.ts";

// What a repository's tasks have used and reserved of the limits that they share.

/** What a round is taken to cost until one has been recorded. */
const FIRST_GUESS = { dollar: 1, token: 200_000 };

/** The rest of the repository, as far as the daily budget and `max-lanes` need it. */
export interface Others {
  /** The tasks that run where this one does. */
  rivals: TaskState[];
  /** What tasks that run elsewhere have used. */
  copied: DayUse[];
  dream: DreamUse | null;
  /** Names the last lease that was given out before these were read. A new one is recorded only while that still holds. */
  lastLease: string;
}

export const NO_OTHERS: Others = { rivals: [], copied: [], dream: null, lastLease: "" };

/** Whether a task's leases depend on the repository's other tasks. */
export const sharesLimits = ({ budget, settings }: TaskState): boolean =>
  budget.daily !== undefined || settings.maxLanes !== undefined;

const total = (parts: Amounts[]): Amounts => amountsOf((name) => sum(parts.map((part) => part[name])));

/** The most that one task's `leases` may yet use. Until a job has taken one, it may turn into any work that it can pay for. */
export function reservedBy(leases: Lease[]): Amounts {
  const paying = leases.filter(({ holder, withoutAgent }) => (holder ? mayAskAgent(holder.purpose) : !withoutAgent));
  const searching = paying.filter((lease) => !isForClosing(lease));
  return {
    round: searching.filter(({ holder }) => !holder || isRound(holder.purpose)).length,
    // Lanes that overlap use their time up once.
    hour: Math.max(0, ...searching.map(({ allowance }) => allowance.seconds)),
    dollar: sum(paying.map(({ allowance }) => Math.max(0, allowance.usd ?? 0))),
    token: sum(paying.map(({ allowance }) => Math.max(0, allowance.tokens ?? 0))),
  };
}

/** A task with no daily limit in a unit is given its whole budget at once, and would keep all others waiting for good. */
function reservedOfDay({ budget }: TaskState, leases: Lease[]): Amounts {
  const limits = leftOf(budget.daily ?? {});
  const reserved = reservedBy(leases);
  return amountsOf((name) => (Number.isFinite(limits[name]) ? reserved[name] : 0));
}

export const unbilledOn = (day: string, { lanes }: TaskState): TaskState["lanes"]["unbilled"] =>
  lanes.unbilled.filter((lost) => lost.day >= day);

/** How a daily budget stands. */
export interface Day {
  /** What is not known to be spent. */
  left: Amounts;
  /** Of that, what leases may yet use. */
  reserved: Amounts;
  /** Of that, what lost jobs and the dream may have used. */
  unbilled: Amounts;
}

export function dayOfAll(daily: Budget["daily"], { rivals: tasks, copied, dream }: Others, now: string): Day {
  const day = dayOf(now);
  const { rounds, spend } = useOn(day, [
    ...tasks.map(({ cost }) => latestUse(cost, now)),
    ...copied,
    ...(dream ? [dream] : []),
  ]);
  const lost = total(tasks.flatMap((task) => unbilledOn(day, task).map(({ lease }) => reservedOfDay(task, [lease]))));
  const booked = dream?.day === day ? dream.booked : NO_SPEND;
  return {
    left: leftOf(daily ?? {}, rounds, spend),
    reserved: total(tasks.map((task) => reservedOfDay(task, task.lanes.leases))),
    // Only money is held for a lost job. Its round was not spent, and its hours count once its bill is found.
    unbilled: { round: 0, hour: booked.seconds, dollar: lost.dollar + booked.usd, token: lost.token + booked.tokens },
  };
}

function costOfRound({ cost: { spent }, progress }: TaskState, name: "dollar" | "token"): number {
  return (name === "dollar" ? spent.usd + spent.usdHeld : spent.tokens) / Math.max(1, progress.rounds);
}

/** What one of the task's rounds is likely to use. Before its first, the repository's other tasks are the best guide. */
export function usualRound(task: TaskState, rivals: TaskState[]): Amounts {
  const { ideaSeconds, runSeconds } = planOf(task);
  const money = (name: "dollar" | "token"): number => {
    const own = costOfRound(task, name);
    if (task.progress.rounds > 0 || !isMetered(task.settings.agent)) return own;
    return Math.max(FIRST_GUESS[name], own, ...rivals.map((rival) => costOfRound(rival, name)));
  };
  return { round: 1, hour: ideaSeconds + runSeconds, dollar: money("dollar"), token: money("token") };
}

/** How many usual rounds one lease may reserve of the day, so that others can work beside it and a lost job costs little. */
const MOST_ROUNDS_RESERVED = 5;

/** The most that a lease takes of the day. What the first round costs is unknown, so its money has no such limit. */
export function largestShare(task: TaskState, usual: Amounts, agentSeconds: number): Amounts {
  const money = (name: "dollar" | "token"): number =>
    task.progress.rounds > 0 ? Math.max(usual[name], FIRST_GUESS[name]) : Number.POSITIVE_INFINITY;
  const round = { round: 1, hour: Math.max(usual.hour, agentSeconds), dollar: money("dollar"), token: money("token") };
  return amountsOf((name) => MOST_ROUNDS_RESERVED * round[name]);
}

/** Puts first the task that has gone longest without a lease. */
export const byWait = (a: TaskState, b: TaskState): number =>
  a.lanes.leasedAt.localeCompare(b.lanes.leasedAt) || a.id.localeCompare(b.id, "en", { numeric: true });

/**
 * How many more leases `task` may take under `max-lanes`. The free places are handed out one by one, each to the task
 * that holds fewest, and among equals to the one that has waited longest.
 */
export function placesFor(task: TaskState, rivals: TaskState[], wants: (task: TaskState) => number): number {
  if (task.settings.maxLanes === undefined) return Number.POSITIVE_INFINITY;
  const all = [task, ...rivals].map((it) => ({ task: it, held: it.lanes.leases.length, given: 0, wanted: wants(it) }));
  const caps = all.flatMap(({ task, held, wanted }) => (held + wanted > 0 && task.settings.maxLanes) || []);
  for (let free = Math.min(task.settings.maxLanes, ...caps) - sum(all.map(({ held }) => held)); free > 0; free--) {
    const [next] = all
      .filter(({ given, wanted }) => given < wanted)
      .sort((a, b) => a.held + a.given - (b.held + b.given) || byWait(a.task, b.task));
    if (next) next.given++;
  }
  return all[0]?.given ?? 0;
}
