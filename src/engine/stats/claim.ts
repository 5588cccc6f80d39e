import { z } from "zod";
import { allDeviations, type Belief, farOff, noiseOf } from "./belief.ts";
import { allEqual, criticalT, mean, quantile, standardError } from "./sample.ts";

const ERROR_RATE = 0.05;

/** The baseline and the result, on one seed that the search never used. A value is null if its run failed. */
export const pairSchema = z.object({
  seed: z.int(),
  baseline: z.number().nullable(),
  result: z.number().nullable(),
  /** The side that failed, or fell far below its own runs on the other seeds. */
  failed: z.enum(["baseline", "result", "both"]).optional(),
});

/** `low` and `high` bound the interval, and are null when the runs are too few to give one. */
export const gainClaimSchema = z.object({
  gain: z.number(),
  low: z.number().nullable(),
  high: z.number().nullable(),
  confirmed: z.boolean(),
});

export type Pair = z.infer<typeof pairSchema>;
export type GainClaim = z.infer<typeof gainClaimSchema>;

/** The confidence of a claim's interval: 95% at first, and more after each claim that has failed. */
export const confidenceAfter = (failedClaims: number): number => 1 - 2 * errorRateOf(failedClaims);

/** From the gain on each seed. The number of seeds must be fixed before the first is run. Null without any. */
export function claimGain(gains: readonly number[], belief: Belief, failedClaims = 0): GainClaim | null {
  if (gains.length === 0) return null;
  const gain = mean(gains);
  const margin = marginOf(gains, errorRateOf(failedClaims), belief);
  if (margin === null) return { gain, low: null, high: null, confirmed: false };
  return { gain, low: gain - margin, high: gain + margin, confirmed: gain > margin };
}

/** Stands in for the deviations behind a noise that was declared. */
export const DECLARED_DEVIATIONS = 1000;

/**
 * The mean and its 95% interval. Two values often agree by chance, so theirs is at least as wide as the known noise
 * makes it. `runsEach` is how many runs went into one value: two for a gain.
 */
export function meanOf(
  values: readonly number[],
  belief: Belief,
  runsEach: number,
): Omit<GainClaim, "confirmed"> | null {
  const found = claimGain(values, belief);
  const noise = noiseOf(belief);
  if (!found || !noise || values.length !== 2) return found;
  const { gain, high } = found;
  const deviations = belief.declaredNoise === null ? allDeviations(belief).length : DECLARED_DEVIATIONS;
  const least = criticalT(errorRateOf(0), deviations + 1) * noise * Math.sqrt(runsEach / values.length);
  const margin = Math.max(least, (high ?? gain) - gain);
  return { gain, low: gain - margin, high: gain + margin };
}

/** As a multiple of how far the better runs are from each other. */
const DIVERGED = 25;

/** A seed is no excuse for a result that falls this many times as far on it as the baseline does. */
const FALLS_FURTHER = 10;

/**
 * Judges runs of one commit by its `values` on all seeds, and by what it was `expected` to score. The answer is how far a
 * run that failed is below the usual ones: infinite for a crash, and 0 if it did not fail.
 */
export function fallAmong(values: readonly number[], belief: Belief, expected = Number.NEGATIVE_INFINITY) {
  // Runs that fail are worse than the others, and may be half of them, so the better half sets the standard.
  const better = values.toSorted((a, b) => b - a).slice(0, Math.ceil(values.length / 2));
  const centre = quantile(better, 0.5);
  const spread = quantile(
    better.map((value) => Math.abs(value - centre)),
    0.75,
  );
  const far = Math.max(DIVERGED * spread, farOff(belief));
  const usual = Math.max(centre, expected);
  return (value: number | null): number =>
    value === null ? Number.POSITIVE_INFINITY : usual - value > far ? usual - value : 0;
}

export function markFailures(pairs: readonly Pair[], belief: Belief): Pair[] {
  const fallOf = (side: "baseline" | "result") =>
    fallAmong(
      pairs.flatMap((pair) => pair[side] ?? []),
      belief,
    );
  const [ofBaseline, ofResult] = [fallOf("baseline"), fallOf("result")];
  return pairs.map((pair): Pair => {
    const [baseline, result] = [ofBaseline(pair.baseline), ofResult(pair.result)];
    if (result === 0) return baseline === 0 ? pair : { ...pair, failed: "baseline" };
    const isAlone = baseline === 0 || (pair.result !== null && result > FALLS_FURTHER * baseline);
    return { ...pair, failed: isAlone ? "result" : "both" };
  });
}

/** A seed on which the baseline fails, and the result does not do much worse, says nothing of the change. */
export const isUnfair = ({ failed }: Pair): boolean => failed === "baseline" || failed === "both";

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

/** The tries at a claim, or at a target, get a half, a sixth, a twelfth and so on of the error rate, so together they never exceed it. */
const errorRateOf = (tries: number) => ERROR_RATE / ((tries + 1) * (tries + 2));

function marginOf(values: readonly number[], errorRate: number, belief: Belief): number | null {
  if (!allEqual(values)) return criticalT(errorRate, values.length) * standardError(values);
  // Values of a coarse metric agree by chance, so it takes more of them to outweigh noise that has been seen.
  const noise = noiseOf(belief);
  const enough = noise === 0 ? 1 : noise === null ? 2 : 3;
  return values.length >= enough ? 0 : null;
}
