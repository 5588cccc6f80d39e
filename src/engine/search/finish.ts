import { isTuned } from "../config/agent.ts";
import type { Cause } from "../records/reasons.ts";
import type { LedgerRecord } from "../records/records.ts";
import { foldAll } from "../state/fold.ts";
import { ablationOrderOf, type TaskState } from "../state/state.ts";
import { JITTER_SECONDS } from "../stats/plan.ts";
import {
  type AblationOrder,
  ablationRunSeconds,
  budgetSecondsLeft,
  closeAblation,
  endOfAblation,
  isExact,
  keepsFor,
  SEEDS,
  soFar,
} from "./ablation.ts";
import { asIfSpent, planOf, searchEnd, secondsToClaim } from "./plan.ts";

// How a task ends, and how a resume turns it back to its search before it has.

/** Of the time that the task has taken, so that its end is not put off for long. */
const SPARE_SHARE = 0.5;
/** In a very short task, most of the time is the harness's own, which the plan knows only roughly. */
const LEAST_CAP_SECONDS = 300;

/** The records that end a task whose claim is behind it. An ablation that was asked for, or that spare hours allow, comes first. */
export function finishing(task: TaskState, cause: Cause, at: string): LedgerRecord[] {
  const order = restOfOrder(task) ?? spareAblation(task, cause);
  if (!order) return [{ type: "finished", at, cause }];
  const ordered: LedgerRecord = { type: "ordered", at, order: { ...order, ends: cause } };
  return [ordered, ...endOfAblation(foldAll(task, [ordered]), at)];
}

/** The order as it would be given again, with the time that it has left and without an end for the task. */
function restOfOrder(task: TaskState): AblationOrder | undefined {
  const order = ablationOrderOf(task);
  if (!order) return undefined;
  const { id, ends, ...rest } = order;
  return { ...rest, seconds: order.seconds - task.credit.seconds };
}

/**
 * For a resume: the records that let the search go on, if the task is on its way to an end whose cause no longer holds.
 * A resume alone may only mean the work on that way, so any cause but a budget yields only to one that `setsBudget`.
 * A claim that has begun is still made, or one that looks like failing could be called off.
 */
export function searchingOn(task: TaskState, by: string, at: string, setsBudget = false): LedgerRecord[] {
  const { stopping, ending } = task.search;
  const code = (ablationOrderOf(task)?.ends ?? stopping ?? ending?.cause)?.code;
  if (task.status === "done" || !code || code === "target" || (code !== "budget" && !setsBudget)) return [];
  const records: LedgerRecord[] = [...withoutEnd(task, at), { type: "resumed", at, by, unstops: true }];
  return searchEnd(asIfSpent(foldAll(task, records), ending ? secondsToClaim(task, ending) : 0)) ? [] : records;
}

/** The records after which no ablation ends the task. */
function withoutEnd(task: TaskState, at: string): LedgerRecord[] {
  const [order, rest] = [ablationOrderOf(task), restOfOrder(task)];
  if (!order?.ends || !rest) return [];
  // The hours that paid for an ablation that nobody asked for are no longer spare.
  return order.by === null
    ? closeAblation(task, { ...rest, id: order.id }, at)
    : [{ type: "ordered", at, order: rest }];
}

function spareAblation(task: TaskState, { code }: Cause): AblationOrder | null {
  const { search, settings } = task;
  if (!["converged", "target", "budget"].includes(code) || search.stopping?.code === "by-hand") return null;
  // Each tuned point replaces the last, and a single change has been measured by the claim.
  const held = keepsFor(task).length;
  if (isTuned(settings.agent) || held < 2 || soFar(task).figures.some(({ gain }) => gain !== null)) return null;

  const { runSeconds, ideaSeconds } = planOf(task);
  const taken = (search.runs + search.claimRuns) * runSeconds + (ideaSeconds < JITTER_SECONDS ? 0 : search.ideaSeconds);
  const left = budgetSecondsLeft(task);
  // Without a keep the code may be far slower than planned.
  const seconds = Math.min(left, Math.max(taken, LEAST_CAP_SECONDS));
  const runs = Math.floor(Math.min(left, SPARE_SHARE * taken) / ablationRunSeconds(task) + 1e-6);
  const seeds = isExact(task) ? 1 : Math.min(SEEDS.mostSpare, Math.max(SEEDS.least, Math.floor(runs / (held + 1))));
  const keeps = Math.min(held, Math.floor(runs / seeds) - 1);
  return keeps >= 2 ? { kind: "ablate", by: null, seeds, keeps, seconds } : null;
}
