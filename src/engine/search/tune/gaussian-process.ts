export type Vector = readonly number[];
export type Observation = { at: Vector; loss: number };
export type Prediction = { mean: number; deviation: number };

export interface Fit {
  /** Of the loss without its noise. */
  predict(at: Vector): Prediction;
  /** The standard deviation of an observation. */
  noise: number;
  /** How much better the observations are explained with this axis than without it, as a log likelihood. */
  evidenceFor(axis: number): number;
}

/** `trend` expects losses to rise towards the ends of the ranges. `rough` is for a loss that has edges. */
export type Shape = "trend" | "rough";

/** Logarithms: one length scale for each axis, then the noise's share of the variance. */
type Hyperparameters = readonly number[];

// Log-normal priors. With ten runs the likelihood alone would call everything noise, or nothing.
const PRIORS = {
  trend: { lengthPerRootAxis: 0.35, lengthSpread: 0.8, noise: 0.003 },
  rough: { lengthPerRootAxis: 0.3, lengthSpread: 1.2, noise: 0.05 },
};
const UNORDERED_LENGTH_FACTOR = 2;
const NOISE_SPREAD = 2.5;
const LEAST_NOISE = 1e-6;
const SEARCH_STEPS = [1, 0.5];
const MOVES_PER_STEP = 3;
const NOISES_TRIED = [1e-4, 1e-3, 0.01, 0.1, 1, 10];

/** Fits a Matérn 5/2 process with a length scale for each axis. */
export function fitGaussianProcess(
  observations: readonly Observation[],
  ordered: readonly boolean[],
  shape: Shape,
): Fit {
  const prior = PRIORS[shape];
  // Lengths grow with the root of the dimension, as the distances between points do.
  const length = prior.lengthPerRootAxis * Math.sqrt(ordered.length);
  const priors = [
    ...ordered.map((isOrdered) => ({
      centre: Math.log(isOrdered ? length : length * UNORDERED_LENGTH_FACTOR),
      spread: prior.lengthSpread,
    })),
    { centre: Math.log(prior.noise), spread: NOISE_SPREAD },
  ];
  const assess = (hyperparameters: Hyperparameters) => {
    const fitted = condition(observations, ordered, hyperparameters, shape);
    const surprise = priors.map(({ centre, spread }, i) => (((hyperparameters[i] ?? 0) - centre) / spread) ** 2 / 2);
    return { ...fitted, hyperparameters, logPosterior: fitted.logLikelihood - surprise.reduce((a, b) => a + b) };
  };

  // A coordinate search with a fixed number of moves bounds the time, and is as exact as so few runs deserve.
  let best = assess(priors.map(({ centre }) => centre));
  for (const step of SEARCH_STEPS) {
    for (const [i, { spread }] of [...priors.entries()].reverse()) {
      const start = best;
      for (const sign of [1, -1]) {
        for (let move = 0; move < MOVES_PER_STEP; move++) {
          const next = assess(best.hyperparameters.with(i, (best.hyperparameters[i] ?? 0) + sign * step * spread));
          if (!(next.logPosterior > best.logPosterior)) break;
          best = next;
        }
        if (best !== start) break;
      }
    }
  }
  const { predict, noise, hyperparameters, logLikelihood } = best;
  const evidenceFor = (axis: number) => {
    const without = hyperparameters.with(axis, Number.POSITIVE_INFINITY);
    // What the axis explained now looks like noise, so the noise is chosen anew.
    const likelihoods = NOISES_TRIED.map(
      (share) => condition(observations, ordered, without.with(-1, Math.log(share)), shape).logLikelihood,
    );
    return logLikelihood - Math.max(...likelihoods, condition(observations, ordered, without, shape).logLikelihood);
  };
  return { predict, noise, evidenceFor };
}

function condition(
  observations: readonly Observation[],
  ordered: readonly boolean[],
  logs: Hyperparameters,
  shape: Shape,
) {
  const weights = ordered.map((_, i) => Math.exp(-2 * (logs[i] ?? 0)));
  const noise = LEAST_NOISE + Math.exp(logs[ordered.length] ?? 0);
  const correlation = (a: Vector, b: Vector) => {
    let squared = 0;
    for (let i = 0; i < weights.length; i++) {
      const gap = (a[i] ?? 0) - (b[i] ?? 0);
      squared += (weights[i] ?? 0) * (ordered[i] || gap === 0 ? gap * gap : 1);
    }
    const r = Math.sqrt(5 * squared);
    return (1 + r + (r * r) / 3) * Math.exp(-r);
  };

  // The Cholesky factor grows a row at a time: each row is the new point's correlations, solved against the rows above.
  const factor: number[][] = [];
  const solve = (column: number[]) => {
    for (let i = 0; i < factor.length; i++) {
      const row = factor[i] as number[];
      column[i] = ((column[i] ?? 0) - dot(row, column, i)) / (row[i] ?? 1);
    }
    return column;
  };
  const project = (at: Vector) => {
    const column: number[] = [];
    for (let i = 0; i < factor.length; i++) column.push(correlation(at, (observations[i] as Observation).at));
    return solve(column);
  };
  let halfLogDeterminant = 0;
  for (const { at } of observations) {
    const row = project(at);
    const pivot = Math.sqrt(Math.max(LEAST_NOISE, 1 + noise - dot(row, row)));
    halfLogDeterminant += Math.log(pivot);
    row.push(pivot);
    factor.push(row);
  }

  // The mean is a constant plus a bowl. They and the variance have closed forms, which leaves less to search.
  const bowlAt = (at: Vector) => {
    let height = 0;
    for (let i = 0; shape === "trend" && i < weights.length; i++)
      if (ordered[i]) height += (weights[i] ?? 0) * ((at[i] ?? 0) - 0.5) ** 2;
    return height;
  };
  const ones = solve(observations.map(() => 1));
  const centred = (column: number[]) => {
    const mean = dot(ones, solve(column)) / dot(ones, ones);
    return { mean, rest: column.map((value, i) => value - mean * (ones[i] ?? 0)) };
  };
  const losses = centred(observations.map(({ loss }) => loss));
  const bowl = centred(observations.map(({ at }) => bowlAt(at)));
  const depth = Math.max(0, dot(bowl.rest, losses.rest) / (dot(bowl.rest, bowl.rest) + Number.EPSILON));
  const level = losses.mean - depth * bowl.mean;
  const residuals = losses.rest.map((loss, i) => loss - depth * (bowl.rest[i] ?? 0));
  const variance = Math.max(LEAST_NOISE, dot(residuals, residuals) / observations.length);
  return {
    logLikelihood: -halfLogDeterminant - (observations.length / 2) * Math.log(variance),
    noise: Math.sqrt(variance * noise),
    predict(at: Vector): Prediction {
      const row = project(at);
      return {
        mean: level + depth * bowlAt(at) + dot(row, residuals),
        deviation: Math.sqrt(variance * Math.max(1e-12, 1 - dot(row, row))),
      };
    },
  };
}

function dot(a: Vector, b: Vector, length = a.length): number {
  let sum = 0;
  for (let i = 0; i < length; i++) sum += (a[i] ?? 0) * (b[i] ?? 0);
  return sum;
}

/** How far below `best` the loss is expected to fall, counting a rise as nothing. */
export function expectedImprovement({ mean, deviation }: Prediction, best: number): number {
  const z = (best - mean) / deviation;
  const density = Math.exp((-z * z) / 2) / Math.sqrt(2 * Math.PI);
  // Abramowitz and Stegun's 26.2.17 for the normal tail.
  const t = 1 / (1 + 0.2316419 * Math.abs(z));
  const tail =
    density * t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
  return deviation * Math.max(0, density + z * (z > 0 ? 1 - tail : tail));
}
