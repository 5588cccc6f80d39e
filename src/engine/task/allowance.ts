import { durationMs } from "../base/duration.ts";
import { meteredAgents } from "../config/limits.ts";
import {
  type Allowance,
  type Amounts,
  allowanceOf,
  amountsOf,
  type BudgetName,
  budgetLeft,
  NOTHING_LEFT,
  spentBudget,
} from "../records/budget.ts";
import { CLOSING_SECONDS, mayAskAgent, type Wait } from "../records/lease.ts";
import { isClosing, runsBeside, type Work } from "../search/next.ts";
import { planOf, searchLeft, secondsForAgent } from "../search/plan.ts";
import { lanesOf, type TaskState } from "../state/state.ts";
import { byWait, dayOfAll, largestShare, type Others, reservedBy, usualRound } from "./sharing.ts";

// What the next lease may spend. What is promised to one lease is promised to no other, so together they cannot overspend.

/** A lease is given out beside others only with room for this many usual rounds, since an agent that is cut off has spent for nothing. */
const HEADROOM = 2;
const ALL = Number.POSITIVE_INFINITY;

export type Grant =
  | { kind: "lease"; allowance: Allowance; withoutAgent: boolean }
  /** The day's budget is gone. */
  | { kind: "spent"; budget: BudgetName }
  | { kind: "wait"; wait: Wait }
  /** The task's other lanes hold what is left. */
  | { kind: "promised" };

export interface Request {
  others: Others;
  now: string;
  work: Work;
  /** How many leases the task may yet open, this one included. */
  lanes: number;
  /** Each of the rivals that wants to pay for work, once for every lease that it wants. */
  askers: TaskState[];
}

const seatsIn = (open: number, enough: number): number => Math.max(1, Math.floor(open / enough));

export function grantFor(task: TaskState, request: Request): Grant {
  const { work, others, now } = request;
  const closing = isClosing(work);
  const day = dayOfAll(task.budget.daily, { ...others, rivals: [task, ...others.rivals] }, now);
  const taskLeft = closing ? budgetLeft(task) : searchLeft(task);
  const seconds = closing ? CLOSING_SECONDS : secondsForAgent(task);
  // Beside other lanes a job may be given other work than its lease was meant for, so that lease needs money too.
  const withoutAgent = !mayAskAgent(work.purpose) && (lanesOf(task) === 1 || !runsBeside(work.purpose));
  const money: BudgetName[] = meteredAgents(task.settings).length > 0 ? ["dollar", "token"] : [];
  const mayWait = !closing || (!withoutAgent && isWorthWaiting(task, work));
  const holdsBack = (name: BudgetName) => !closing || name === "hour" || (mayWait && money.includes(name));
  const spent = spentBudget(amountsOf((name) => (holdsBack(name) ? day.left[name] : ALL)));
  if (spent) return { kind: "spent", budget: spent };
  if (withoutAgent) return { kind: "lease", allowance: { seconds, usd: 0, tokens: 0 }, withoutAgent };

  const usual = usualRound(task, others.rivals);
  const largest = largestShare(task, usual, durationMs(task.settings.agent.timeout) / 1000 + planOf(task).runSeconds);
  const own = reservedBy(task.lanes.leases);
  const enough = amountsOf((name) => (name === "round" ? 1 : Math.max(NOTHING_LEFT, HEADROOM * usual[name])));
  const share: Amounts = { ...amountsOf(() => ALL), hour: seconds };
  for (const name of money) {
    const open = taskLeft[name] - own[name];
    if (mayWait && own[name] > 0 && open < enough[name]) return { kind: "promised" };
    share[name] = Math.max(0, open) / Math.min(request.lanes, seatsIn(open, enough[name]));
  }

  const ahead = new Set(request.askers.filter((rival) => isAhead(rival, task))).size;
  const needed: BudgetName[] = closing ? money : ["round", "hour", ...money];
  for (const name of needed.filter((name) => day.left[name] < ALL)) {
    // The task's lanes use the same hours.
    const isShared = name === "hour";
    const reserved = day.reserved[name] - (isShared ? own[name] : 0);
    const open = day.left[name] - day.unbilled[name] - reserved;
    const seats = seatsIn(open, enough[name]);
    if (mayWait && open + reserved <= NOTHING_LEFT) return { kind: "wait", wait: { for: "bill", budget: name } };
    if (mayWait && ((open < enough[name] && reserved > NOTHING_LEFT) || ahead >= seats))
      return { kind: "wait", wait: { for: "reservation", budget: name } };
    const takers = isShared ? 1 + new Set(request.askers).size : request.lanes + request.askers.length;
    share[name] = Math.min(share[name], largest[name], Math.max(0, open) / Math.min(takers, seats));
  }
  return { kind: "lease", allowance: allowanceOf({ ...share, token: Math.floor(share.token) }), withoutAgent };
}

/** A task that holds nothing is served before one that does, and before one that was served later. */
const isAhead = (rival: TaskState, task: TaskState): boolean =>
  rival.lanes.leases.length === 0 && (task.lanes.leases.length > 0 || byWait(rival, task) < 0);

/**
 * Whether closing work waits for money for its reviewer, rather than going on with what there is. The winners of a task
 * with a metric have had their review, and a person who has stopped the task is not kept waiting.
 */
function isWorthWaiting(task: TaskState, { purpose }: Work): boolean {
  const { dollar, token } = budgetLeft(task);
  if (Math.min(dollar, token) <= NOTHING_LEFT || task.search.stopping?.code === "by-hand") return false;
  return purpose !== "combine" || !task.settings.evaluation.metric;
}
