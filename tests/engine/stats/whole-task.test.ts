import { expect, it } from "vitest";
import { seededRandom, standardNormal } from "../../../src/engine/search/tune/axis.ts";
import { levelOf } from "../../../src/engine/stats/belief.ts";
import { mean, standardError } from "../../../src/engine/stats/sample.ts";
import { claim, costsFor, greedy, searchByBelief, type Task } from "../../bench/verdict-rules.ts";
import { type Commit, simulate, WORLDS, type World, wholeTask } from "../../bench/verdict-worlds.ts";
import { ROOMY } from "./beliefs.ts";

const world = (name: string) => WORLDS.find((world) => world.name === name) as World;
const seeds = (count: number) => Array.from({ length: count }, (_, seed) => seed);
const share = (flags: boolean[]) => mean(flags.map(Number));

it("confirms no gain when only the seed changes for 30 rounds, but for the interval's 2.5%", () => {
  const tasks = seeds(1000).map((seed) => wholeTask(simulate(world("null"), seed), { budget: 33, ideaCost: 0 }, ROOMY));
  expect(share(tasks.map(({ keeps }) => keeps > 0))).toBeGreaterThan(0.5);
  expect(share(tasks.map(({ claim }) => claim?.confirmed === true))).toBeLessThan(0.04);
});

it("keeps nothing when nothing changes and the script ignores its seed", () => {
  const task = { ...simulate(world("null"), 0), run: () => 0.7 };
  expect(wholeTask(task, { budget: 33, ideaCost: 0 }, ROOMY)).toMatchObject({ keeps: 0, claim: null, repeats: 1 });
});

it("recovers from a baseline 2σ lucky, finds a true 1σ gain, and claims it without bias", () => {
  const allowance = { budget: 15, ideaCost: 0 };
  const lucky = (seed: number): Task<Commit> => {
    const random = seededRandom(seed);
    let runs = 0;
    return {
      baseline: { score: 0, effect: 0 },
      propose: ({ score }) => ({ score: score + Number(runs === 14), effect: 0 }),
      run: ({ score }) => (runs++ === 0 ? 2 : score + standardNormal(random)),
    };
  };
  const tasks = seeds(1000).map((seed) => {
    const task = lucky(seed);
    const { commit, belief, plan } = searchByBelief(task, allowance, ROOMY);
    const claimed = claim(task, commit, belief, plan)?.gain ?? Number.NaN;
    return { found: commit.score, luck: (levelOf(belief) ?? Number.NaN) - commit.score, error: claimed - commit.score };
  });
  const foundByGreedy = mean(seeds(1000).map((seed) => greedy(lucky(seed), allowance).score));
  expect(mean(tasks.map(({ found }) => found))).toBeGreaterThan(2 * foundByGreedy);
  expect(mean(tasks.map(({ luck }) => luck))).toBeLessThan(0.6);
  const errors = tasks.map(({ error }) => error);
  expect(Math.abs(mean(errors))).toBeLessThan(3 * standardError(errors));
});

it.each([
  [1e-4, 0.9979],
  [1e6, -3e9],
  [1e-12, 0],
])("decides the same at scale %d and offset %d", (scale, offset) => {
  const allowance = { budget: 150, ideaCost: 0.3 };
  for (const seed of seeds(5)) {
    const { claim: plainClaim, ...plain } = wholeTask(simulate(world("rl"), seed), allowance);
    const task = simulate(world("rl"), seed);
    const { claim, ...moved } = wholeTask({ ...task, run: (commit) => offset + scale * task.run(commit) }, allowance);
    expect(moved).toEqual(plain);
    expect((claim?.low ?? Number.NaN) / scale).toBeCloseTo(plainClaim?.low ?? Number.NaN, 5);
  }
});

it.each(["rl", "rl, heavy tails", "rl, growing noise"])("gains more than greedy in %s", (name) => {
  const allowance = { budget: 150, ideaCost: 0.3 };
  const costs = costsFor(allowance);
  const ours = mean(seeds(60).map((seed) => wholeTask(simulate(world(name), seed), allowance, costs).gain));
  expect(ours).toBeGreaterThan(
    1.1 * mean(seeds(60).map((seed) => greedy(simulate(world(name), seed), allowance).score)),
  );
});
