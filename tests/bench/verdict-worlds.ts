// Simulated tasks: effects add, and a run is the true score plus noise.

import { type Random, seededRandom, standardNormal } from "../../src/engine/search/tune/axis.ts";
import { sum } from "../../src/engine/stats/sample.ts";
import { type Allowance, claim, costsFor, prune, searchByBelief, type Task } from "./verdict-rules.ts";

export interface World {
  name: string;
  /** The mean size of the effects that help, and of those that hurt. */
  up: number;
  down: number;
  noise(random: Random, score: number): number;
}

/** `effect` is that of the commit's own change. */
export interface Commit {
  score: number;
  effect: number;
}

/** Student's t with 3 degrees of freedom, scaled to a variance of 1. */
const heavy = (random: Random) =>
  standardNormal(random) / Math.hypot(standardNormal(random), standardNormal(random), standardNormal(random));
/** The standard deviation starts at 1, and rises by 1 with every `span` of gain. */
const growing = (span: number) => (random: Random, score: number) =>
  standardNormal(random) * (1 + Math.max(0, score) / span);

export const WORLDS: World[] = [
  { name: "exact", up: 3, down: 4, noise: () => 0 },
  { name: "quiet", up: 10, down: 12, noise: standardNormal },
  { name: "pretrain", up: 3, down: 4, noise: standardNormal },
  { name: "rl", up: 1, down: 1.3, noise: standardNormal },
  { name: "loud", up: 0.5, down: 0.65, noise: standardNormal },
  { name: "null", up: 0, down: 0, noise: standardNormal },
  { name: "pretrain, heavy tails", up: 3, down: 4, noise: heavy },
  { name: "rl, heavy tails", up: 1, down: 1.3, noise: heavy },
  { name: "null, heavy tails", up: 0, down: 0, noise: heavy },
  { name: "pretrain, growing noise", up: 3, down: 4, noise: growing(20) },
  { name: "rl, growing noise", up: 1, down: 1.3, noise: growing(5) },
];

/** Ideas have a stream of their own, so every rule meets the same ones in the same order. */
export function simulate({ up, down, noise }: World, seed: number): Task<Commit> {
  const [ideas, luck] = [seededRandom(seed, 1), seededRandom(seed, 2)];
  return {
    baseline: { score: 0, effect: 0 },
    propose({ score }) {
      const [kind, size] = [ideas(), -Math.log(1 - ideas())];
      const effect = kind < 0.2 ? up * size : kind < 0.5 ? 0 : -down * size;
      return { score: score + effect, effect };
    },
    run: ({ score }) => score + noise(luck, score),
  };
}

/** Search, prune and claim, and then the truth about each. */
export function wholeTask(task: Task<Commit>, allowance: Allowance, costs = costsFor(allowance)) {
  const { commit, belief, plan, keeps } = searchByBelief(task, allowance, costs);
  const effectsOf = (ids: string[]) => ids.map((id) => keeps.get(id)?.effect ?? Number.NaN);
  const without = (ids: string[]) => ({ score: commit.score - sum(effectsOf(ids)), effect: 0 });
  const dropped = prune(belief, plan, (ids) => task.run(without(ids)));
  const result = without(dropped);
  const idleIn = (ids: string[]) => effectsOf(ids).filter((effect) => effect === 0).length;
  return {
    searched: commit.score,
    gain: result.score,
    claim: keeps.size > 0 ? claim(task, result, belief, plan) : null,
    keeps: keeps.size,
    idle: idleIn([...keeps.keys()]),
    idleDropped: idleIn(dropped),
    repeats: belief.repeats,
  };
}
