// Simulated projects: effects add, and a run is the true score plus noise, plus whatever the night brings.

import { hash32 } from "../../src/engine/base/text/hash.ts";
import { type Random, seededRandom, standardNormal } from "../../src/engine/search/tune/axis.ts";
import { sum } from "../../src/engine/stats/sample.ts";
import type { Project } from "./verdict-rules.ts";

export interface World {
  name: string;
  /** The mean size of the effects that help, and of those that hurt. */
  up: number;
  down: number;
  noise(random: Random, score: number): number;
  /** What the machine adds to run number `run`, counted from 1. */
  machine?(run: number): number;
  /** The share of seeds on which any code fails. */
  badSeeds?: number;
  /** The share of runs that fail whatever their code and seed are. */
  mishaps?: number;
  /** The share of helpful ideas that are unstable, and the share of seeds on which each of them fails. */
  unstable?: { ideas: number; seeds: number; atRandom?: boolean };
  /** The share of ideas that fail on every seed. */
  broken?: number;
  /** What a run that fails scores, given what it should have. Null is a crash. */
  failure?(score: number): number | null;
}

export interface Change {
  id: number;
  effect: number;
  isUnstable: boolean;
  isBroken: boolean;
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

const night = (name: string, more: Partial<World>): World => ({ ...WORLDS[2], name, failure: () => -50, ...more });
const once = (at: number, by: number) => ({ machine: (run: number) => (run === at ? by : 0) });
const from = (at: number, by: number) => ({ machine: (run: number) => (run >= at ? by : 0) });
const drift = (by: number) => ({ machine: (run: number) => run * by });
const unstable = (ideas: number, seeds: number, atRandom = false) => ({ unstable: { ideas, seeds, atRandom } });
const crash = { failure: () => null };
const rl = { up: 1, down: 1.3 };

/** The `pretrain` world, with one thing added. */
export const NIGHTS: World[] = [
  night("penalty", once(2, -1e9)),
  night("bad seeds", { badSeeds: 0.1 }),
  night("slower", from(31, -20)),
  night("faster", from(31, 20)),
  night("unstable", unstable(1 / 3, 0.15)),
];

/** The same kinds of trouble, at other sizes, rates and times. */
export const VARIANTS: World[] = [
  night("penalty on run 1", once(1, -1e9)),
  night("penalty of 30 on run 3", once(3, -30)),
  night("a fluke of 1,000 on run 2", once(2, 1000)),
  night("a fluke of 1,000 on run 40", once(40, 1000)),
  night("3% bad seeds", { badSeeds: 0.03 }),
  night("25% bad seeds", { badSeeds: 0.25 }),
  night("bad seeds crash", { badSeeds: 0.1, ...crash }),
  night("bad seeds lose 20", { badSeeds: 0.1, failure: (score) => score - 20 }),
  night("bad seeds in rl", { badSeeds: 0.1, ...rl }),
  night("6 less from run 31", from(31, -6)),
  night("20 less from run 6", from(6, -20)),
  night("200 less from run 100", from(100, -200)),
  night("20 less from run 120", from(120, -20)),
  night("20 less in runs 40 to 69", { machine: (run) => (run >= 40 && run < 70 ? -20 : 0) }),
  night("drift of −0.1 a run", drift(-0.1)),
  night("drift of −0.25 a run", drift(-0.25)),
  night("drift of −0.5 a run", drift(-0.5)),
  night("drift of +0.2 a run", drift(0.2)),
  night("shrinking noise", { noise: (random, score) => (4 * standardNormal(random)) / (1 + Math.max(0, score) / 10) }),
  night("unstable on 5% of seeds", unstable(1 / 3, 0.05)),
  night("unstable on 40% of seeds", unstable(1 / 3, 0.4)),
  night("a tenth unstable", unstable(0.1, 0.15)),
  night("unstable runs crash", { ...unstable(1 / 3, 0.15), ...crash }),
  night("unstable runs score −15", { ...unstable(1 / 3, 0.15), failure: () => -15 }),
  night("unstable, and bad seeds", { ...unstable(1 / 3, 0.15), badSeeds: 0.1 }),
  night("unstable, and broken ideas", { ...unstable(1 / 3, 0.15), broken: 0.1 }),
  night("unstable at random", unstable(1 / 3, 0.15, true)),
  night("2% of runs crash by chance", { mishaps: 0.02, ...crash }),
  night("10% of runs score −50 by chance", { mishaps: 0.1 }),
  night("broken ideas", { broken: 0.15 }),
];

/** What a crash counts as in a true gain. */
const CRASH = -50;

const scoreOf = (held: Change[]) => sum(held.map(({ effect }) => effect));

/** The mean score over seeds on which the baseline works, with the runs that an unstable change spoils. */
export function trueGain({ unstable, failure }: World, held: Change[]): number {
  const score = scoreOf(held);
  const working = held.some(({ isBroken }) => isBroken)
    ? 0
    : (1 - (unstable?.seeds ?? 0)) ** held.filter(({ isUnstable }) => isUnstable).length;
  return working === 1 ? score : working * score + (1 - working) * (failure?.(score) ?? CRASH);
}

/** Ideas have streams of their own, so every rule meets the same ones in the same order. */
export function simulate(world: World, task: number): Project<Change> {
  const { up, down, noise, machine, badSeeds = 0, mishaps = 0, unstable, broken = 0, failure } = world;
  const [ideas, luck, flaws] = [1, 2, 3].map((stream) => seededRandom(task, stream));
  const draw = (seed: number, id: number) => seededRandom(hash32(`${task} ${seed}`), id)();
  const known = new Map<string, number>();
  let [proposed, runs] = [0, 0];
  return {
    propose() {
      const [kind, size] = [ideas(), -Math.log(1 - ideas())];
      const effect = kind < 0.2 ? up * size : kind < 0.5 ? 0 : -down * size;
      const isUnstable = flaws() < (unstable?.ideas ?? 0) && effect > 0;
      return { id: ++proposed, effect, isUnstable, isBroken: flaws() < broken };
    },
    run(held, seed) {
      const score = scoreOf(held);
      // The same code on the same seed has the same luck.
      const key = `${seed} ${held.length} ${held.at(-1)?.id} ${score}`;
      if (!known.has(key)) known.set(key, noise(luck, score));
      const fails = ({ id, isUnstable, isBroken }: Change) =>
        isBroken || (isUnstable && (unstable.atRandom ? luck() : draw(seed, id)) < unstable.seeds);
      const added = machine?.(++runs) ?? 0;
      return (badSeeds > 0 && draw(seed, 0) < badSeeds) || (mishaps > 0 && luck() < mishaps) || held.some(fails)
        ? failure(score)
        : score + known.get(key) + added;
    },
  };
}
