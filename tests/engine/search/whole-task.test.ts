import { expect, it } from "vitest";
import { claimOf, holdsKeep } from "../../../src/engine/state/state.ts";
import { mean } from "../../../src/engine/stats/sample.ts";
import { greedy, wholeTask } from "../../bench/verdict-rules.ts";
import { NIGHTS, simulate, trueGain, VARIANTS, WORLDS } from "../../bench/verdict-worlds.ts";

const FULL = { budget: 150, ideaCost: 0.3 };
const world = (name: string) => [...WORLDS, ...NIGHTS, ...VARIANTS].find((world) => world.name === name);
const seeds = (count: number) => Array.from({ length: count }, (_, seed) => seed);
const share = (flags: boolean[]) => mean(flags.map(Number));
const play = (name: string, count: number, allowance = FULL) =>
  seeds(count).map((seed) => {
    const played = wholeTask(simulate(world(name), seed), allowance, `task-${seed}`);
    return { ...played, gain: trueGain(world(name), played.held) };
  });

it("confirms a gain in at most 5% of tasks in which only the seed changes, with hours to spare for a second claim", () => {
  const tasks = play("null", 300, { budget: 1000, ideaCost: 0, rounds: 12 });
  expect(share(tasks.map(({ searched }) => searched.length > 0))).toBeGreaterThan(0.5);
  expect(share(tasks.map(({ task }) => holdsKeep(task) && claimOf(task)?.confirmed === true))).toBeLessThan(0.05);
});

it("keeps nothing when nothing changes and the script ignores its seed", () => {
  const { task, runs } = wholeTask(
    { ...simulate(world("null"), 0), run: () => 0.7 },
    { budget: 99, ideaCost: 0, rounds: 30 },
    "task",
  );
  expect([task.progress.tally.kept, task.search.claim, runs]).toEqual([0, null, 32]);
});

it.each([
  ["rl", 1.1],
  ["penalty", 0.94],
  ["bad seeds", 0.9],
  ["slower", 2.5],
  ["drift of −0.25 a run", 1.3],
  ["a fluke of 1,000 on run 40", 2],
])("in %s gains at least %d times what greedy does", (name, times) => {
  const ours = play(name, 20).map(({ gain }) => gain);
  const theirs = seeds(20).map((seed) => trueGain(world(name), greedy(simulate(world(name), seed), FULL)));
  expect(mean(ours)).toBeGreaterThan(times * mean(theirs));
  expect(Math.min(...ours)).toBeGreaterThan(0);
});

it.each(["unstable", "unstable runs crash"])("in %s ends with hardly any unstable keep", (name) => {
  const tasks = play(name, 20);
  expect(mean(tasks.map(({ gain }) => gain))).toBeGreaterThan(25);
  expect(share(tasks.map(({ held }) => held.some(({ isUnstable }) => isUnstable)))).toBeLessThan(0.3);
});

it("names hardly any shift or odd run on a steady night", () => {
  const beliefs = play("pretrain", 30).map(({ task }) => task.search.belief);
  expect(share(beliefs.map(({ shifts, odd }) => shifts.length + odd.length > 0))).toBeLessThan(0.15);
});

it.each([
  [1e-4, 0.9979, "maximize"],
  [1e6, -3e9, "maximize"],
  [-1e-12, 0, "minimize"],
])("decides the same at scale %d and offset %d", (scale, offset, direction) => {
  for (const [seed, name] of ["rl", "slower", "unstable", "bad seeds"].entries()) {
    const plain = wholeTask(simulate(world(name), seed), FULL, "task");
    const project = simulate(world(name), seed);
    const run = (held, runSeed) => offset + scale * project.run(held, runSeed);
    const moved = wholeTask({ ...project, run }, FULL, "task", { direction });
    expect([moved.held, moved.runs]).toEqual([plain.held, plain.runs]);
    expect(claimOf(moved.task).low / Math.abs(scale)).toBeCloseTo(claimOf(plain.task).low, 4);
  }
});
