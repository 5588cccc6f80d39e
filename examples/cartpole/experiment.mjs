import { trainingEnvironment } from "./cartpole.mjs";
import { seededRandom } from "./random.mjs";
import { train } from "./train.mjs";

/** Hands the trainer its budget of experience and its randomness, and returns the policy's weights. */
export function trainPolicy(params, seed) {
  return train(trainingEnvironment(seededRandom(seed, "training episodes")), params, seededRandom(seed, "trainer"));
}
