import { type Allowance, allowanceOf, dayOf, leftOf, nextDay, spentBudget, useOn } from "../records/budget.ts";
import { UNLIMITED } from "../records/lease.ts";
import type { LedgerRecord } from "../records/records.ts";
import { isClosing, isRound, type Work, wantedWork } from "../search/next.ts";
import { searchLeft, secondsForAgent } from "../search/plan.ts";
import { latestUse } from "../state/parts/cost.ts";
import { retryAt, type TaskState } from "../state/state.ts";
import type { Snapshot } from "./decide.ts";

/** What a round is taken to cost until one has been recorded. */
const FIRST_GUESS = { usd: 1, tokens: 200_000 };
/** A lane opens only with room for this many usual rounds, since an agent that is cut off has spent for nothing. */
const HEADROOM = 2;

/** How far the clocks of two machines may differ. */
const SKEW_MS = 10 * 60_000;

/** When the task's wait ends, or null if it need not wait. A wait that began after `now` is void: the clock was set back. */
export function waitsUntil(task: TaskState, now: string): string | null {
  const until = retryAt(task);
  if (until === null || until <= now) return null;
  const { deferred, faults } = task.lanes;
  const latest = new Date(Date.parse(now) + SKEW_MS).toISOString();
  const isVoid = deferred ? until > nextDay(latest) : faults !== null && faults.at > latest;
  return isVoid ? null : until;
}

/** The work that the task would start now, if the repository had room. */
export function demandOf(task: TaskState, now: string): Work[] {
  const waits = waitsUntil(task, now) !== null;
  // Winners of a task with a metric have had their review, so they need no provider.
  const needsNoAgent = ({ purpose }: Work) =>
    purpose === "combine" && task.settings.evaluation.metric && !task.lanes.deferred;
  return wantedWork(task).work.filter((work) => !waits || needsNoAgent(work));
}

/** Fills the free lanes, as far as the budgets and the repository's cap allow. */
export function leaseLanes(task: TaskState, snapshot: Snapshot): LedgerRecord[] {
  const { now: at, otherTasks, rivals = [], mostLanes = Number.POSITIVE_INFINITY } = snapshot;
  const room = Math.min(mostLanes - task.lanes.leases.length, shareOut(task, rivals, at).own);
  const wanted = demandOf(task, at).slice(0, Math.max(0, room));
  const today = useOn(dayOf(at), [latestUse(task.cost, at), ...otherTasks]);
  const { daily = {} } = task.budget;
  const allowances = task.lanes.leases.map(({ allowance }) => allowance);
  let inFlight = wantedWork(task).busy.filter(isRound).length;
  const records: LedgerRecord[] = [];
  for (const [index, work] of wanted.entries()) {
    const closing = isClosing(work);
    const leftToday = leftOf(closing ? { hours: daily.hours } : daily, today.rounds + inFlight, today.spend);
    const spent = spentBudget(leftToday);
    if (spent && allowances.length === 0)
      return [{ type: "deferred", at, until: nextDay(at), reason: `the repository's daily ${spent} budget is spent` }];
    if (spent) break;
    const left = allowanceOf(leftToday, {
      ...searchLeft(task),
      hour: secondsForAgent(task),
    });
    const allowance = closing ? closingAllowance(task, work) : shareOf(task, left, allowances, wanted.length - index);
    if (!allowance) break;
    // A lease is named after its place in the ledger and the time, so it is unique even if the ledger is begun again.
    const lease = `${task.records + index}-${Math.floor(Date.parse(at) / 1000).toString(36)}`;
    records.push({ type: "leased", at, lease, allowance });
    allowances.push(allowance);
    inFlight += Number(isRound(work.purpose));
  }
  return records;
}

/** The review of the result is the one piece of closing work that costs money. */
function closingAllowance({ budget, progress, cost }: TaskState, { purpose }: Work): Allowance {
  if (purpose !== "audit") return UNLIMITED;
  return { ...allowanceOf(leftOf(budget, progress.rounds, cost.spent)), seconds: UNLIMITED.seconds };
}

/** Money that is promised to one lane is promised to no other, so together they cannot overspend. Null if too little is left. */
function shareOf(
  { cost, progress }: TaskState,
  left: Allowance,
  promised: Allowance[],
  lanes: number,
): Allowance | null {
  const share = { ...left };
  for (const [unit, used] of [
    ["usd", cost.spent.usd + cost.spent.usdHeld] as const,
    ["tokens", cost.spent.tokens] as const,
  ]) {
    const all = left[unit];
    if (all === null) continue;
    const open = promised.reduce((rest, allowance) => rest - (allowance[unit] ?? 0), all);
    const enough = Math.max(1e-9, HEADROOM * (progress.rounds > 0 ? used / progress.rounds : FIRST_GUESS[unit]));
    if (open < enough && promised.length > 0) return null;
    const amount = open / Math.max(1, Math.min(lanes, Math.floor(open / enough)));
    share[unit] = unit === "tokens" ? Math.floor(amount) : amount;
  }
  return share;
}

/**
 * Hands out the places under `max-lanes` one by one, each to the task that holds fewest, and among equals to the one
 * that has waited longest. Every task works this out alike from the ledgers, so they need no lock.
 * `own` is how many more leases this task may take, and `due` lists the issues of other tasks that may take one.
 */
export function shareOut(task: TaskState, rivals: TaskState[], now: string): { own: number; due: number[] } {
  if (task.settings.maxLanes === undefined) return { own: Number.POSITIVE_INFINITY, due: [] };
  const wants = (it: TaskState) => demandOf(it, now).length;
  const all = [task, ...rivals].map((it) => ({ task: it, held: it.lanes.leases.length, given: 0, wanted: wants(it) }));
  const caps = all.flatMap(({ task, held, wanted }) => (held + wanted > 0 && task.settings.maxLanes) || []);
  const held = all.reduce((sum, it) => sum + it.held, 0);
  for (let free = Math.min(task.settings.maxLanes, ...caps) - held; free > 0; free--) {
    const [next] = all
      .filter(({ given, wanted }) => given < wanted)
      .sort(
        (a, b) =>
          a.held + a.given - (b.held + b.given) ||
          a.task.lanes.leasedAt.localeCompare(b.task.lanes.leasedAt) ||
          Number(a.task.issue) - Number(b.task.issue),
      );
    if (next) next.given++;
  }
  const [own, ...others] = all;
  return { own: own?.given ?? 0, due: others.flatMap(({ task, given }) => (given > 0 && task.issue) || []) };
}
