import { expect, test } from "vitest";
import { nextSeed, seedFor } from "../../../src/engine/state/seeds.ts";
import { baseline, measurement, started, stateOf } from "../../support/records.ts";

const seedsFor = (purpose, count: number) => Array.from({ length: count }, (_, index) => seedFor("7", purpose, index));

test("no seed is both the search's and fresh, among so many that chance would have dozens in common", () => {
  const searched = new Set(seedsFor("search", 200_000));
  const fresh = seedsFor("claim", 200_000);
  expect(fresh.filter((seed) => searched.has(seed))).toEqual([]);
  expect(fresh.filter((seed) => searched.has(seed ^ 1)).length).toBeGreaterThan(10);
  expect(fresh.every((seed) => Number.isInteger(seed) && seed >= 0 && seed < 2 ** 31)).toBe(true);
});

test.each(["search", "claim"])("the seeds of the %s reach every fold alike", (purpose) => {
  const seeds = seedsFor(purpose, 8000);
  for (const folds of [2, 4, 10, 16]) {
    const shares = Array.from({ length: folds }, (_, fold) => seeds.filter((seed) => seed % folds === fold).length);
    for (const share of shares) expect(Math.abs((share * folds) / seeds.length - 1)).toBeLessThan(0.15);
  }
});

test("a task without a metric keeps the seed of its baseline", () => {
  const evaluation = { metric: undefined, direction: undefined, noise: undefined };
  const task = stateOf(started({ evaluation }), { ...baseline(), measurement: measurement(null, { seed: 1234 }) });
  expect(nextSeed(task)).toBe(1234);
});
