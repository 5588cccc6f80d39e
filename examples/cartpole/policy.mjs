// A policy is a flat list of numbers: for each hidden unit, four input weights, a bias and an output weight.
export const WEIGHTS_PER_UNIT = 6;
const MAX_UNITS = 256;

/** Brings the four parts of a state to about the same size. */
export const features = (state) => [state[0] / 2.4, state[1] / 2, state[2] / 0.2, state[3] / 2];

/** The output of the rectified unit whose weights start at `at`. */
export function activation(weights, at, input) {
  let sum = weights[at + 4];
  for (let i = 0; i < 4; i++) sum += weights[at + i] * input[i];
  return Math.max(sum, 0);
}

/** The log odds of pushing right. */
export function preference(weights, input) {
  let sum = 0;
  for (let at = 0; at < weights.length; at += WEIGHTS_PER_UNIT) sum += weights[at + 5] * activation(weights, at, input);
  return sum;
}

export function parsePolicy(text) {
  const weights = JSON.parse(text)?.weights;
  if (!Array.isArray(weights) || !weights.every(Number.isFinite)) {
    throw new Error("weights must be a list of finite numbers. If training diverged, lower the learning rate.");
  }
  const units = weights.length / WEIGHTS_PER_UNIT;
  if (!Number.isInteger(units) || units < 1 || units > MAX_UNITS) {
    throw new Error(
      `weights has ${weights.length} numbers. Write ${WEIGHTS_PER_UNIT} for each of 1 to ${MAX_UNITS} units.`,
    );
  }
  return weights;
}
