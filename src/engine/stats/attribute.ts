import { type Effect, effectOf, type Normal } from "./effects.ts";

const SWEEPS = 2;
const PASSES = 2;

export interface Loss {
  /** Indices of the steps that were left out. */
  leftOut: number[];
  /** How far the run fell below the level. */
  loss: number;
}

export interface Attribution {
  /** Each step's effect, and last the amount by which the level is too high. */
  joint: Joint;
  effects: Effect[];
}

/**
 * Expectation propagation. The runs are linear in the effects, so they update a joint normal exactly. The histogram
 * of effects is not normal, so each step's share of it is stood in for by the normal that moves the belief as far.
 */
export function attribute(ideas: readonly number[], steps: Normal[], levelVariance: number, runs: Loss[]): Attribution {
  const effects = steps.map((step) => effectOf(ideas, step));
  const standIns = steps.map((step, i) => standIn(step, effects[i] ?? step));
  const joint = independent([...standIns.map(({ after }) => after), { mean: 0, variance: levelVariance }]);
  for (const { leftOut, loss } of runs)
    reviseSum(joint, [...leftOut, steps.length], (now) => combine(now, { mean: loss, variance: 1 }));

  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    standIns.forEach(({ precision, pull }, i) => {
      reviseSum(joint, [i], (now) => {
        const variance = 1 / (1 / now.variance - precision);
        const seen = { mean: variance * (now.mean / now.variance - pull), variance };
        effects[i] = effectOf(ideas, seen);
        standIns[i] = standIn(seen, effects[i]);
        return standIns[i].after;
      });
    });
  }
  return { joint, effects };
}

function standIn(seen: Normal, effect: Normal) {
  // A stand-in that widened the belief could make the covariance indefinite.
  const after = { mean: effect.mean, variance: Math.min(effect.variance, seen.variance) };
  const precision = 1 / after.variance - 1 / seen.variance;
  return { after, precision, pull: after.mean / after.variance - seen.mean / seen.variance };
}

/** The steps to leave out of the run that should teach the most about those still in doubt. */
export function mostTelling({ joint, effects }: Attribution): number[] {
  const { covariance } = joint;
  const stakes = effects.map(({ doubt }) => doubt * (1 - doubt));
  const chosen = new Set<number>();
  let links = covariance[effects.length] ?? [];
  let variance = links[effects.length] ?? 0;
  const worthWith = (row: number[], sign: number, total: number) =>
    stakes.reduce(
      (worth, stake, j) => worth + (stake * ((links[j] ?? 0) + sign * (row[j] ?? 0)) ** 2) / (covariance[j]?.[j] ?? 1),
      0,
    ) /
    (total + 1);

  let best = worthWith([], 0, variance);
  for (let pass = 0; pass < PASSES; pass++) {
    effects.forEach((_, i) => {
      const row = covariance[i] ?? [];
      const sign = chosen.has(i) ? -1 : 1;
      const total = variance + 2 * sign * (links[i] ?? 0) + (row[i] ?? 0);
      const worth = worthWith(row, sign, total);
      if (worth <= best) return;
      if (!chosen.delete(i)) chosen.add(i);
      links = links.map((link, j) => link + sign * (row[j] ?? 0));
      [best, variance] = [worth, total];
    });
  }
  return [...chosen].sort((a, b) => a - b);
}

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
function reviseSum(joint: Joint, terms: readonly number[], revise: (now: Normal) => Normal): void {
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
