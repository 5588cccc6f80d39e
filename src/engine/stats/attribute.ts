// Shares out what prune runs lost among the keeps that they left out. In units of one run's noise.
import { type Effect, effectOf, type Normal } from "./effects.ts";
import { combine, independent, type Joint, reviseSum } from "./joint.ts";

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
