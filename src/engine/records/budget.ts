import { z } from "zod";
import { limitsOf } from "../config/limits.ts";
import type { Budget } from "../config/schema.ts";

/** Tokens by the price that they have. `usd` is their cost, if that is known. */
interface Usage {
  /** Without those read from a cache. */
  inputTokens: number;
  cachedTokens: number;
  outputTokens: number;
  usd: number | null;
}

/** What work cost. Every field adds up. */
export const spendSchema = z.object({
  seconds: z.number(),
  /** The part that is known. */
  usd: z.number(),
  tokens: z.number(),
  usdUnknown: z.boolean(),
  tokensUnknown: z.boolean(),
  /** Held against a dollar budget for tokens whose cost is unknown. It is never shown as a cost. */
  usdHeld: z.number(),
});
export type Spend = z.infer<typeof spendSchema>;
export const NO_SPEND: Spend = { seconds: 0, usd: 0, tokens: 0, usdUnknown: false, tokensUnknown: false, usdHeld: 0 };

/** Dollars for a million tokens. */
export interface Prices {
  input: number;
  cached?: number | undefined;
  output: number;
}

/** On the high side, so that a killed attempt does not let a task overspend. */
export const HOLDING_PRICES: Prices = { input: 15, cached: 1.5, output: 75 };

const tokensOf = (usage: Usage): number => usage.inputTokens + usage.cachedTokens + usage.outputTokens;

function costAt({ input, cached = input, output }: Prices, usage: Usage): number {
  return (usage.inputTokens * input + usage.cachedTokens * cached + usage.outputTokens * output) / 1e6;
}

/** The cost of an agent whose model calls do not pass the gateway. */
export const UNKNOWN_SPEND: Spend = { ...NO_SPEND, usdUnknown: true, tokensUnknown: true };

/** Configured prices win over any other. */
export function spendOf(usage: Usage, prices: Prices | undefined): Spend {
  const tokens = tokensOf(usage);
  const usd = prices ? costAt(prices, usage) : (usage.usd ?? (tokens === 0 ? 0 : null));
  return {
    ...NO_SPEND,
    tokens,
    usd: usd ?? 0,
    usdUnknown: usd === null,
    usdHeld: usd === null ? costAt(HOLDING_PRICES, usage) : 0,
  };
}

export function addSpend(a: Spend, b: Spend): Spend {
  return {
    seconds: a.seconds + b.seconds,
    usd: a.usd + b.usd,
    tokens: a.tokens + b.tokens,
    usdUnknown: a.usdUnknown || b.usdUnknown,
    tokensUnknown: a.tokensUnknown || b.tokensUnknown,
    usdHeld: a.usdHeld + b.usdHeld,
  };
}

/** What was used on one day, by UTC. */
export const dayUseSchema = z.object({ day: z.string(), rounds: z.int(), spend: spendSchema });
export type DayUse = z.infer<typeof dayUseSchema>;

/** The dream's day. `booked` is what it has reserved and not accounted for, because it is at work or was killed. */
export const dreamUseSchema = dayUseSchema.extend({ booked: spendSchema });
export type DreamUse = z.infer<typeof dreamUseSchema>;

/** What one lease may spend: the least that any budget has left. Null where none applies. */
export const allowanceSchema = z.object({
  seconds: z.number(),
  usd: z.number().nullable(),
  tokens: z.number().nullable(),
});
export type Allowance = z.infer<typeof allowanceSchema>;

type Limits = NonNullable<Budget["daily"]>;
/** So much of each budget. Hours are in seconds. */
export type Amounts = Record<BudgetName, number>;

/** Each budget's name in a sentence, its key in the configuration, and the raise that advice suggests. */
export const BUDGETS = [
  { name: "round", key: "rounds", raise: 20 },
  { name: "hour", key: "hours", raise: 4 },
  { name: "dollar", key: "usd", raise: 10 },
  { name: "token", key: "tokens", raise: 1_000_000 },
] as const;
export type BudgetName = (typeof BUDGETS)[number]["name"];

export const dayOf = (time: string): string => time.slice(0, 10);
export const nextDay = (time: string): string => new Date(Date.parse(dayOf(time)) + 86_400_000).toISOString();

export function useOn(day: string, uses: DayUse[]): DayUse {
  const those = uses.filter((use) => use.day === day);
  return {
    day,
    rounds: those.reduce((sum, { rounds }) => sum + rounds, 0),
    spend: those.map(({ spend }) => spend).reduce(addSpend, NO_SPEND),
  };
}

export const amountsOf = (amount: (name: BudgetName) => number): Amounts => ({
  round: amount("round"),
  hour: amount("hour"),
  dollar: amount("dollar"),
  token: amount("token"),
});

export function leftOf(limits: Limits, rounds = 0, spend = NO_SPEND): Amounts {
  const all = Number.POSITIVE_INFINITY;
  return {
    round: (limits.rounds ?? all) - rounds,
    hour: (limits.hours ?? all) * 3600 - spend.seconds,
    dollar: (limits.usd ?? all) - spend.usd - spend.usdHeld,
    token: (limits.tokens ?? all) - spend.tokens,
  };
}

/** What a task has left of its own budget. */
export const budgetLeft = (task: { budget: Budget; progress: { rounds: number }; cost: { spent: Spend } }): Amounts =>
  leftOf(limitsOf(task.budget), task.progress.rounds, task.cost.spent);

/** Sums of prices carry rounding errors. */
export const NOTHING_LEFT = 1e-9;

export function spentBudget(left: Amounts): BudgetName | null {
  return BUDGETS.find(({ name }) => left[name] <= NOTHING_LEFT)?.name ?? null;
}

export function allowanceOf(...lefts: Amounts[]): Allowance {
  const least = (name: BudgetName) => Math.min(...lefts.map((left) => left[name]));
  const finite = (amount: number) => (Number.isFinite(amount) ? amount : null);
  return { seconds: least("hour"), usd: finite(least("dollar")), tokens: finite(least("token")) };
}

export function lessSpend({ seconds, usd, tokens }: Allowance, spend: Spend): Allowance {
  return {
    seconds: seconds - spend.seconds,
    usd: usd === null ? null : usd - spend.usd - spend.usdHeld,
    tokens: tokens === null ? null : tokens - spend.tokens,
  };
}

export const isSpent = (allowance: Allowance): boolean =>
  Object.values(allowance).some((left) => left !== null && left <= 0);
