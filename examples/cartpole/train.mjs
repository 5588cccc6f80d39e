import { activation, features, preference, WEIGHTS_PER_UNIT } from "./policy.mjs";

/** REINFORCE: make each action likelier in proportion to how much better than average things went after it. */
export function train(environment, params, random) {
  const weights = Array.from({ length: params.hidden * WEIGHTS_PER_UNIT }, (_, i) => {
    const isOutput = i % WEIGHTS_PER_UNIT === 5;
    return (2 * random() - 1) * (isOutput ? 0.1 : 1);
  });
  const ascend = OPTIMIZERS[params.optimizer](weights, params.learningRate);
  // The horizon is roughly how many steps ahead an action is held responsible for.
  const discount = 1 - 1 / params.horizon;

  while (environment.stepsLeft > 0) {
    const batch = [];
    for (let episode = 0; episode < params.episodesPerUpdate && environment.stepsLeft > 0; episode++) {
      batch.push(...explore(environment, weights, discount, random));
    }
    ascend(policyGradient(weights, batch));
  }
  return weights;
}

function explore(environment, weights, discount, random) {
  const moves = [];
  const { failed } = environment.play((state) => {
    const input = features(state);
    const chance = 1 / (1 + Math.exp(-preference(weights, input)));
    const pushRight = random() < chance;
    moves.push({ input, surprise: Number(pushRight) - chance, reward: 0 });
    return pushRight;
  });
  // An episode that ran out of time would have gone on, so its last moves are not blamed for the ending.
  let reward = failed ? 0 : 1 / (1 - discount);
  for (const move of moves.toReversed()) {
    reward = 1 + discount * reward;
    move.reward = reward;
  }
  return moves;
}

function policyGradient(weights, batch) {
  const mean = batch.reduce((sum, move) => sum + move.reward, 0) / batch.length;
  const spread = Math.sqrt(batch.reduce((sum, move) => sum + (move.reward - mean) ** 2, 0) / batch.length) + 1e-6;
  const gradient = new Float64Array(weights.length);
  for (const { input, surprise, reward } of batch) {
    const signal = (surprise * (reward - mean)) / spread / batch.length;
    for (let at = 0; at < weights.length; at += WEIGHTS_PER_UNIT) {
      const output = activation(weights, at, input);
      if (output === 0) continue;
      const back = signal * weights[at + 5];
      for (let i = 0; i < 4; i++) gradient[at + i] += back * input[i];
      gradient[at + 4] += back;
      gradient[at + 5] += signal * output;
    }
  }
  return gradient;
}

const OPTIMIZERS = {
  sgd: (weights, rate) => (gradient) => {
    for (let i = 0; i < weights.length; i++) weights[i] += rate * gradient[i];
  },
  adam(weights, rate) {
    const mean = new Float64Array(weights.length);
    const square = new Float64Array(weights.length);
    let updates = 0;
    return (gradient) => {
      updates++;
      const corrected = (rate * Math.sqrt(1 - 0.999 ** updates)) / (1 - 0.9 ** updates);
      for (let i = 0; i < weights.length; i++) {
        mean[i] = 0.9 * mean[i] + 0.1 * gradient[i];
        square[i] = 0.999 * square[i] + 0.001 * gradient[i] ** 2;
        weights[i] += (corrected * mean[i]) / (Math.sqrt(square[i]) + 1e-8);
      }
    };
  },
};
