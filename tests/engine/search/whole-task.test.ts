import { expect, it } from "vitest";
import { claimLine, pairsSection } from "../../../src/engine/report/parts/claim.ts";
import { seededRandom, standardNormal } from "../../../src/engine/search/tune/axis.ts";
import { seedFor } from "../../../src/engine/state/seeds.ts";
import { claimOf, holdsKeep } from "../../../src/engine/state/state.ts";
import { mean, sum } from "../../../src/engine/stats/sample.ts";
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

const SPARE = { budget: 400, ideaCost: 0, rounds: 10 };
const CLAIM_SEEDS = seeds(30).map((index) => seedFor("task", "claim", index));

/** Each effect is an idea, and the later ideas hurt. `night` may replace a run's score. */
function scripted(effects: number[], night, noise = 1) {
  const random = seededRandom(1, 1);
  const ideas = [...effects];
  return {
    propose: () => ({ effect: ideas.shift() ?? -30 }),
    run: (held, seed) =>
      night(
        100 + sum(held.map(({ effect }) => effect)) + noise * standardNormal(random),
        held,
        CLAIM_SEEDS.indexOf(seed),
      ),
  };
}

it.each([null, -1e9])("blames no keep for a run of the claim that gives %s just once, and claims again", (value) => {
  let hasFailed = false;
  const once = (score, held, index) => {
    if (hasFailed || index !== 2 || held.length === 0) return score;
    hasFailed = true;
    return value;
  };
  const { task, held } = wholeTask(scripted([8, 8, 30], once), SPARE, "task");
  expect([held.length, task.search.failedClaims]).toEqual([3, 1]);
  expect(claimOf(task)).toMatchObject({ confirmed: true, confidence: expect.closeTo(0.983, 3) });
});

it("goes back from an exact result that crashes on a fresh seed", () => {
  const night = (score, held, index) => (index >= 0 && held.some(({ effect }) => effect === 2) ? null : score);
  const { task, held } = wholeTask(scripted([5, 2, 1], night, 0), SPARE, "task", { noise: "none" });
  expect([held, claimOf(task).gain]).toEqual([[{ effect: 5 }, { effect: 1 }], 6]);
});

it("counts a seed on which the baseline does badly and the result far worse, and gives that result no second claim", () => {
  const night = (score, held, index) => (index === 1 ? (held.length > 0 ? -20_000 : -1000) : score);
  const { task } = wholeTask(scripted([8], night), SPARE, "task");
  expect([claimOf(task), task.search.claimRuns]).toMatchObject([{ confirmed: false, lost: 1 }, 10]);
});

it("shows the seeds of a result that crashes on all of them", () => {
  const night = (score, held, index) => (index >= 0 && held.length > 0 ? null : score);
  const { task } = wholeTask(scripted([20], night), { budget: 20, ideaCost: 0 }, "task");
  expect([task.search.claim, task.search.failedClaims]).toEqual([null, 1]);
  expect(claimLine(task)).toContain("the result failed on 3 of 3 fresh seeds, and the baseline on 0");
  expect(pairsSection(task).match(/lost: the result failed/g)).toHaveLength(3);
});

it("stops repeating an incumbent on a machine that has died", () => {
  for (const seed of seeds(10)) {
    const project = simulate(world("pretrain"), seed);
    let count = 0;
    const run = (held, runSeed) => (++count >= 15 ? null : project.run(held, runSeed));
    const { task } = wholeTask({ ...project, run }, { ...SPARE, rounds: 20 }, "task");
    expect(task.search.belief.repeats).toBeLessThan(25);
  }
});

it.each([
  ["diverges on one seed", (score, held, index) => (index === 2 && held.length > 0 ? score - 60 : score), {}],
  ["misses its target", (score, held, index) => (index >= 0 && held.length > 0 ? score - 5 : score), { target: 298 }],
])("confirms no gain unreviewed, even of a result that %s", (_, night, evaluation) => {
  const reviewer = { command: "true" };
  const { task } = wholeTask(scripted([200], night), SPARE, "task", { ...evaluation, reviewer });
  expect(task.search.audit.commit).toBe(task.branch.head);
  expect(claimOf(task).confirmed).toBe(true);
});

it("reopens the rounds that lost after a shift, and not one that lost just before it", () => {
  let hasShifted = false;
  const night = (score, held) => {
    hasShifted ||= held.some(({ effect }) => effect === 9);
    return hasShifted ? score - 100 : score;
  };
  const { task, held } = wholeTask(scripted([10, -12, 9, -5], night), SPARE, "task");
  expect([task.search.reopened.includes(2), task.search.reopened.includes(3)]).toEqual([false, true]);
  expect(held).toEqual([{ effect: 10 }, { effect: 9 }]);
});
