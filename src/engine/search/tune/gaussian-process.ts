export type Vector = readonly number[];
export type Observation = { at: Vector; loss: number };
export type Prediction = { mean: number; deviation: number };

/** Logarithms: one length scale for each axis, then the noise's share of the variance. */
type Hyperparameters = readonly number[];

// Log-normal priors. With ten runs the likelihood alone would call everything noise, or nothing.
const LENGTH_PRIOR = { perRootAxis: 0.3, unorderedFactor: 2, spread: 0.8 };
const NOISE_PRIOR = { centre: Math.log(0.01), spread: 2.5 };
const LEAST_NOISE = 1e-6;
const SEARCH_STEPS = [1, 0.5];
const MOVES_PER_STEP = 3;

/** Fits a Matérn 5/2 process with a length scale for each axis. Predictions are of the loss without its noise. */
export function fitGaussianProcess(
  observations: readonly Observation[],
  ordered: readonly boolean[],
): (at: Vector) => Prediction {
  // Lengths grow with the root of the dimension, as the distances between points do.
  const length = LENGTH_PRIOR.perRootAxis * Math.sqrt(ordered.length);
  const priors = [
    ...ordered.map((isOrdered) => ({
      centre: Math.log(isOrdered ? length : length * LENGTH_PRIOR.unorderedFactor),
      spread: LENGTH_PRIOR.spread,
    })),
    NOISE_PRIOR,
  ];
  const assess = (hyperparameters: Hyperparameters) => {
    const { logLikelihood, predict } = condition(observations, ordered, hyperparameters);
    const surprise = priors.map(({ centre, spread }, i) => (((hyperparameters[i] ?? 0) - centre) / spread) ** 2 / 2);
    return { hyperparameters, predict, logPosterior: logLikelihood - surprise.reduce((a, b) => a + b) };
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
  return best.predict;
}

function condition(observations: readonly Observation[], ordered: readonly boolean[], logs: Hyperparameters) {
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

  // The constant mean and the variance have closed forms, which leaves less to search.
  const ones = solve(observations.map(() => 1));
  const losses = solve(observations.map(({ loss }) => loss));
  const level = dot(ones, losses) / dot(ones, ones);
  const residuals = losses.map((loss, i) => loss - level * (ones[i] ?? 0));
  const variance = Math.max(LEAST_NOISE, dot(residuals, residuals) / observations.length);
  return {
    logLikelihood: -halfLogDeterminant - (observations.length / 2) * Math.log(variance),
    predict(at: Vector): Prediction {
      const row = project(at);
      return { mean: level + dot(row, residuals), deviation: Math.sqrt(variance * Math.max(1e-12, 1 - dot(row, row))) };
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
