// What ideas do to the score in this task, learned as a histogram of overlapping normal bins.
// Everything here is in units of one run's noise, so the metric's scale and offset play no part.
import { capped, sum } from "./sample.ts";

export interface Normal {
  mean: number;
  variance: number;
}

export interface Effect extends Normal {
  /** The probability that the change does not help. */
  doubt: number;
  /** The part of the difference that the effect does not explain. */
  luck: number;
  /** The probability of each bin. */
  shares: number[];
}

const SIZES = [0.5, 1.3, 3.5, 9, 25, 70];
const RELATIVE_WIDTH = 0.45;
/** Before any evidence, as numbers of ideas: more hurt than help, and many do nothing. */
const EXPECTED = { idle: 9, helps: 6, hurts: 12 };
/** Ideas get worse as a task goes on, so old ones count for less. */
const RETAINED = 0.995;

const binsOf = (sign: number, ideas: number) =>
  SIZES.map((size) => ({ mean: sign * size, variance: (RELATIVE_WIDTH * size) ** 2, prior: ideas / SIZES.length }));
const BINS = [
  { mean: 0, variance: 0, prior: EXPECTED.idle },
  ...binsOf(1, EXPECTED.helps),
  ...binsOf(-1, EXPECTED.hurts),
];

/** No bin reaches past this, so all that a difference has above it is taken as real. */
const CERTAIN = 100;

export const NO_IDEAS: readonly number[] = BINS.map(() => 0);

export const countIdea = (ideas: readonly number[], { shares }: Effect): number[] =>
  ideas.map((count, i) => count * RETAINED + (shares[i] ?? 0));

/** The true effect behind a noisy difference, given the histogram of the ideas so far. */
export function effectOf(ideas: readonly number[], seen: Normal): Effect {
  const difference = capped(seen.mean, CERTAIN);
  const weights = BINS.map(({ mean, variance, prior }, i) => {
    const spread = variance + seen.variance;
    return ((prior + (ideas[i] ?? 0)) * Math.exp(-((difference - mean) ** 2) / (2 * spread))) / Math.sqrt(spread);
  });
  const total = sum(weights);
  const shares = weights.map((weight) => weight / total);
  let [first, second, doubt] = [0, 0, 0];
  BINS.forEach((bin, i) => {
    const share = shares[i] ?? 0;
    const trust = bin.variance / (bin.variance + seen.variance);
    const mean = bin.mean + trust * (difference - bin.mean);
    first += share * mean;
    second += share * (mean ** 2 + trust * seen.variance);
    if (mean <= 0) doubt += share;
  });
  const luck = difference - first;
  return { mean: seen.mean - luck, variance: second - first ** 2, doubt, luck, shares };
}
