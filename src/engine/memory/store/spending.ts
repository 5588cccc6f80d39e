import { limitsOf } from "../../config/limits.ts";
import type { Config } from "../../config/schema.ts";
import { dreamUseAt, readOthers } from "../../ledger/others.ts";
import { backOff } from "../../ledger/store.ts";
import {
  type Amounts,
  addSpend,
  amountsOf,
  type BudgetName,
  type DreamUse,
  dayOf,
  leftOf,
  NO_SPEND,
  type Spend,
  spentBudget,
} from "../../records/budget.ts";
import { DREAM_USE_FILE } from "../../records/refs.ts";
import { dayOfAll } from "../../task/sharing.ts";
import { versioned } from "../pure/pages/files.ts";
import type { MemoryBranch } from "./branch.ts";

// The dream's part of the daily budget. It is booked beforehand, so a dream that is killed holds it for the rest of that day.

/** The rest stays open, so that tasks can go on meanwhile. */
const DREAM_SHARE = 0.5;

export type Booking =
  | { kind: "refused"; budget: BudgetName }
  /** `settle` puts what was spent in the place of `share`. */
  | { kind: "booked"; share: Amounts | undefined; settle(spend: Spend): Promise<void> };

export async function bookDream(branch: MemoryBranch, { budget }: Config, now: string): Promise<Booking> {
  if (!budget.daily) return { kind: "booked", share: undefined, settle: async () => {} };
  const reader = { task: null, isLocal: branch.remote.url.startsWith("/"), hasDaily: true };
  const most = leftOf(limitsOf(budget));
  const day = dayOf(now);
  for (let attempt = 0; ; attempt++) {
    const others = await readOthers(branch.store, reader, now);
    const { left, reserved, unbilled } = dayOfAll(budget.daily, others, now);
    const open = amountsOf((name) =>
      name === "round" ? Number.POSITIVE_INFINITY : left[name] - reserved[name] - unbilled[name],
    );
    const spent = spentBudget(open);
    if (spent) return { kind: "refused", budget: spent };
    const share = amountsOf((name) => Math.min(most[name], DREAM_SHARE * open[name]));
    const booked = (sign: 1 | -1): Spend => {
      const { hour, dollar, token } = amountsOf((name) => (Number.isFinite(open[name]) ? sign * share[name] : 0));
      return { ...NO_SPEND, seconds: hour, usd: dollar, tokens: token };
    };
    const settle = async (spend: Spend) => {
      for (let attempt = 0; !(await add(branch, { day, spend, booked: booked(-1) })); attempt++) await backOff(attempt);
    };
    if (await add(branch, { day, spend: NO_SPEND, booked: booked(1) }, others.lastLease))
      return { kind: "booked", share, settle };
    await backOff(attempt);
  }
}

/** False if somebody else was first. */
async function add(branch: MemoryBranch, more: Omit<DreamUse, "rounds">, lastLease?: string): Promise<boolean> {
  const { day } = more;
  const stored = await dreamUseAt(branch.store, await branch.refresh());
  // The next day's dream has begun, so this one's booking is gone.
  if (stored?.day !== day && lastLease === undefined) return true;
  const { spend, booked } = stored?.day === day ? stored : { spend: NO_SPEND, booked: NO_SPEND };
  const use: DreamUse = { day, rounds: 0, spend: addSpend(spend, more.spend), booked: addSpend(booked, more.booked) };
  return branch.push({ [DREAM_USE_FILE]: versioned(use) }, `Record the dream's spending on ${day}`, lastLease);
}
