import { playEpisode } from "./cartpole.mjs";
import { features, preference } from "./policy.mjs";
import { seededRandom } from "./random.mjs";

const EPISODES = 100;

/** Plays episodes that training never saw, always taking the action that the policy prefers. */
export function meanReturn(weights, seed) {
  const random = seededRandom(seed, "scoring episodes");
  const act = (state) => preference(weights, features(state)) > 0;
  let total = 0;
  for (let episode = 0; episode < EPISODES; episode++) total += playEpisode(act, random).steps;
  return total / EPISODES;
}
