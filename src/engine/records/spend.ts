import { z } from "zod";

/** Tokens by the price that they have. `usd` is the cost that the program reported, if it did. */
export const usageSchema = z.object({
  /** Without those read from a cache. */
  inputTokens: z.number(),
  cachedTokens: z.number(),
  outputTokens: z.number(),
  usd: z.number().nullable(),
});
export type Usage = z.infer<typeof usageSchema>;
export const NO_USAGE: Usage = { inputTokens: 0, cachedTokens: 0, outputTokens: 0, usd: null };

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
const HOLDING_PRICES: Prices = { input: 15, cached: 1.5, output: 75 };

export const tokensOf = (usage: Usage): number => usage.inputTokens + usage.cachedTokens + usage.outputTokens;

function costAt({ input, cached = input, output }: Prices, usage: Usage): number {
  return (usage.inputTokens * input + usage.cachedTokens * cached + usage.outputTokens * output) / 1e6;
}

/** `usage` is null when the program said nothing of it. Configured prices win over a reported cost. */
export function spendOf(usage: Usage | null, prices: Prices | undefined): Spend {
  if (!usage) return { ...NO_SPEND, usdUnknown: true, tokensUnknown: true };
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

/** `a` plus `b`, or with a `sign` of -1, what `a` has beyond `b`. */
export function addUsage(a: Usage, b: Usage, sign: 1 | -1 = 1): Usage {
  const sum = (x: number, y: number) => Math.max(0, x + sign * y);
  const unknown = a.usd === null && (b.usd === null || sign < 0);
  return {
    inputTokens: sum(a.inputTokens, b.inputTokens),
    cachedTokens: sum(a.cachedTokens, b.cachedTokens),
    outputTokens: sum(a.outputTokens, b.outputTokens),
    usd: unknown ? null : sum(a.usd ?? 0, b.usd ?? 0),
  };
}
