import { z } from "zod";
import type { Budget } from "../config/schema.ts";
import { addSpend, NO_SPEND, type Spend, spendSchema } from "./spend.ts";

/** What was used on one day, by UTC. */
export const dayUseSchema = z.object({ day: z.string(), rounds: z.int(), spend: spendSchema });
export type DayUse = z.infer<typeof dayUseSchema>;

/** What one lease may spend: the least that any budget has left. Null where none applies. */
export const allowanceSchema = z.object({
  seconds: z.number(),
  usd: z.number().nullable(),
  tokens: z.number().nullable(),
});
export type Allowance = z.infer<typeof allowanceSchema>;

type Limits = NonNullable<Budget["daily"]>;
type Left = Record<BudgetName, number>;

/** Each budget's name in a sentence, its key in the configuration, and the raise that advice suggests. */
export const BUDGETS = [
  { name: "round", key: "rounds", raise: "+20 rounds" },
  { name: "hour", key: "hours", raise: "+4 hours" },
  { name: "dollar", key: "usd", raise: "+10 usd" },
  { name: "token", key: "tokens", raise: "+1m tokens" },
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

export function leftOf(limits: Limits, rounds: number, spend: Spend): Left {
  const all = Number.POSITIVE_INFINITY;
  return {
    round: (limits.rounds ?? all) - rounds,
    hour: (limits.hours ?? all) * 3600 - spend.seconds,
    dollar: (limits.usd ?? all) - spend.usd - spend.usdHeld,
    token: (limits.tokens ?? all) - spend.tokens,
  };
}

export function spentBudget(left: Left): BudgetName | null {
  // Sums of prices carry rounding errors.
  return BUDGETS.find(({ name }) => left[name] <= 1e-9)?.name ?? null;
}

export function allowanceOf(...lefts: Left[]): Allowance {
  const least = (name: keyof Left) => Math.min(...lefts.map((left) => left[name]));
  const finite = (amount: number) => (Number.isFinite(amount) ? amount : null);
  return { seconds: least("hour"), usd: finite(least("dollar")), tokens: finite(least("token")) };
}

export function lessSpend({ seconds, usd, tokens }: Allowance, spend: Spend): Allowance {
  return {
    seconds: seconds - spend.seconds,
    usd: usd === null ? null : usd - spend.usd,
    tokens: tokens === null ? null : tokens - spend.tokens,
  };
}

export const isSpent = (allowance: Allowance): boolean =>
  Object.values(allowance).some((left) => left !== null && left <= 0);
