// A joint normal belief about several quantities, for runs that measure sums of them.
import type { Normal } from "./effects.ts";

export interface Joint {
  means: number[];
  /** Symmetric. */
  covariance: number[][];
}

export const independent = (parts: readonly Normal[]): Joint => ({
  means: parts.map(({ mean }) => mean),
  covariance: parts.map(({ variance }, i) => parts.map((_, j) => (i === j ? variance : 0))),
});

const sumAt = (values: readonly number[], terms: readonly number[]): number =>
  terms.reduce((total, i) => total + (values[i] ?? 0), 0);

/** The sum of the quantities at `terms`, and its covariance with each quantity. */
function sumOf({ means, covariance }: Joint, terms: readonly number[]): Normal & { links: number[] } {
  const links = covariance.map((row) => sumAt(row, terms));
  return { mean: sumAt(means, terms), variance: sumAt(links, terms), links };
}

/** Moves the belief about a sum to where `revise` puts it, and the rest along with it. Changes `joint` in place. */
export function reviseSum(joint: Joint, terms: readonly number[], revise: (now: Normal) => Normal): void {
  const now = sumOf(joint, terms);
  const next = revise(now);
  const shift = (next.mean - now.mean) / now.variance;
  const growth = (next.variance - now.variance) / now.variance ** 2;
  const { links } = now;
  joint.covariance.forEach((row, i) => {
    joint.means[i] = (joint.means[i] ?? 0) + shift * (links[i] ?? 0);
    const factor = growth * (links[i] ?? 0);
    for (let j = 0; j < row.length; j++) row[j] = (row[j] ?? 0) + factor * (links[j] ?? 0);
  });
}

/** Two independent pieces of evidence about one quantity, as one. */
export function combine(a: Normal, b: Normal): Normal {
  const trust = a.variance / (a.variance + b.variance);
  return { mean: a.mean + trust * (b.mean - a.mean), variance: trust * b.variance };
}
