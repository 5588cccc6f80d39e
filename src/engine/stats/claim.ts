import { z } from "zod";
import { type Belief, noiseOf } from "./belief.ts";
import { allEqual, criticalT, mean, standardError } from "./sample.ts";

const ERROR_RATE = 0.05;

/** The baseline and the result, on one seed that the search never used. */
const pairSchema = z.object({ baseline: z.number(), result: z.number() });

/** `low` and `high` bound the 95% interval, and are null when the runs are too few to give one. */
export const gainClaimSchema = z.object({
  gain: z.number(),
  low: z.number().nullable(),
  high: z.number().nullable(),
  confirmed: z.boolean(),
});

export type Pair = z.infer<typeof pairSchema>;
export type GainClaim = z.infer<typeof gainClaimSchema>;

/** The number of pairs must be fixed before the first is run. Null without any. */
export function claimGain(pairs: readonly Pair[], belief: Belief): GainClaim | null {
  if (pairs.length === 0) return null;
  const gains = pairs.map(({ baseline, result }) => result - baseline);
  const gain = mean(gains);
  const margin = marginOf(gains, ERROR_RATE / 2, belief);
  if (margin === null) return { gain, low: null, high: null, confirmed: false };
  return { gain, low: gain - margin, high: gain + margin, confirmed: gain > margin };
}

export interface TargetTry {
  target: number;
  /** How many tries at this task's target have failed before. */
  tries: number;
}

/** Whether fresh runs of the result show that its true score is at the target or above. */
export function confirmsTarget(values: readonly number[], belief: Belief, { target, tries }: TargetTry): boolean {
  const margin = values.length > 0 ? marginOf(values, errorRateOf(tries), belief) : null;
  return margin !== null && mean(values) - margin >= target;
}

/** Whether a try with this many fresh runs is more likely to pass than not. */
export function worthConfirming(belief: Belief, { target, tries }: TargetTry, runs: number): boolean {
  const level = belief.incumbent?.level;
  if (!level || level.mean < target || runs < 1) return false;
  const noise = noiseOf(belief);
  if (noise === 0) return true;
  if (runs < 2) return false;
  if (noise === null) return true;
  return level.mean - (criticalT(errorRateOf(tries), runs) * noise) / Math.sqrt(runs) >= target;
}

/** The tries get a half, a sixth, a twelfth and so on of the error rate, so together they never exceed it. */
const errorRateOf = (tries: number) => ERROR_RATE / ((tries + 1) * (tries + 2));

function marginOf(values: readonly number[], errorRate: number, belief: Belief): number | null {
  if (!allEqual(values)) return criticalT(errorRate, values.length) * standardError(values);
  // Values of a coarse metric agree by chance, so it takes more of them to outweigh noise that has been seen.
  const noise = noiseOf(belief);
  const enough = noise === 0 ? 1 : noise === null ? 2 : 3;
  return values.length >= enough ? 0 : null;
}
