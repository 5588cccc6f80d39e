import { describe, expect, it } from "vitest";
import type { Point, Space } from "../../../../src/engine/config/tune-space.ts";
import { seededRandom } from "../../../../src/engine/search/tune/axis.ts";
import { type TunedRun, toLosses } from "../../../../src/engine/search/tune/model.ts";
import { suggest } from "../../../../src/engine/search/tune/suggest.ts";
import { branin, crashing, mixed, randomPoint, randomSearch, solve } from "./problems.ts";

function search(space: Space, measure: (point: Point) => number | null, rounds: number, start: TunedRun[] = []) {
  const runs = [...start];
  for (let round = 0; round < rounds; round++) {
    const point = suggest({ space, runs, direction: "minimize", seed: 1 });
    if (!point) break;
    runs.push({ point, value: measure(point) });
  }
  return runs.slice(start.length);
}

function randomTrials(length: number): TunedRun[] {
  const random = seededRandom(0);
  const points = Array.from({ length }, () => randomPoint(mixed.space, random));
  return points.map((point) => ({ point, value: mixed.regret(point) }));
}

const distinct = (runs: TunedRun[]) => new Set(runs.map(({ point }) => JSON.stringify(point))).size;

describe("suggest", () => {
  it.each([branin, mixed, crashing])("beats random search on most seeds: $name", (problem) => {
    const wins = Array.from({ length: 10 }, (_, seed) => {
      const [tune, random] = [suggest, randomSearch].map((optimiser) => solve(problem, optimiser, seed, 25)[25]);
      return tune < random;
    });
    expect(wins.filter(Boolean).length).toBeGreaterThanOrEqual(7);
  });

  it("depends on the seed and the runs alone", () => {
    const at = (seed: number) => suggest({ space: mixed.space, runs: randomTrials(10), direction: "minimize", seed });
    expect(at(1)).toEqual(at(1));
    expect(at(1)).not.toEqual(at(2));
  });

  it("maximizes a value as it minimizes its negative", () => {
    const runs = randomTrials(10);
    const negated = runs.map(({ point, value }) => ({ point, value: -Number(value) }));
    expect(suggest({ space: mixed.space, runs: negated, direction: "maximize", seed: 1 })).toEqual(
      suggest({ space: mixed.space, runs, direction: "minimize", seed: 1 }),
    );
  });

  it("gives declared, rounded values after a best baseline that lies outside every range", () => {
    const point = { rate: 0, layers: 500, dropout: -3, optimizer: "rmsprop" };
    const runs = search(mixed.space, mixed.regret, 15, [{ point, value: -1 }]);
    expect(runs).toHaveLength(15);
    for (const { rate, layers, dropout, optimizer, warmup } of runs.map((trial) => trial.point)) {
      expect(rate).toSatisfy((x: number) => x >= 1e-5 && x <= 1 && x === Number(x.toPrecision(4)));
      expect(layers).toSatisfy((x: number) => x >= 1 && x <= 12 && Number.isInteger(x));
      expect(dropout).toSatisfy((x: number) => x >= 0 && x <= 0.8);
      expect(["sgd", "adam", "lion"]).toContain(optimizer);
      expect(warmup).toBeTypeOf("boolean");
    }
  });

  it.each<[string, (point: Point) => number | null]>([
    ["a slope", ({ n }) => Number(n)],
    ["a plateau", () => 1],
    ["only crashes", () => null],
  ])("tries each point of a finite space once, then stops, on %s", (_, measure) => {
    const space: Space = { n: { min: 1, max: 9, type: "integer", scale: "log" }, c: { choices: [1, "1", true] } };
    const runs = search(space, measure, 40, [{ point: { n: 0, c: 1 }, value: measure({ n: 0 }) }]);
    expect([runs.length, distinct(runs)]).toEqual([27, 27]);
  });

  it("keeps enough digits for a narrow range", () => {
    expect(distinct(search({ beta: { min: 0.9998, max: 0.9999 } }, ({ beta }) => Number(beta), 12))).toBe(12);
  });

  it("learns to stay out of a region that crashes", () => {
    const space = { x: { min: 0, max: 1 }, y: { min: 0, max: 1 } };
    const runs = search(space, ({ x, y }) => (Number(x) > 0.3 ? null : Math.hypot(+x - 0.15, +y - 0.5)), 30);
    // Random search would crash in 14 of these 20.
    expect(runs.slice(10).filter(({ value }) => value === null).length).toBeLessThanOrEqual(7);
  });
});

it.each([
  ["an outlier", [3, 1.5, 1, 4, 1e300, null], [1, 0.25, 0, 1.5, null, null]],
  [
    "a cliff that most runs went over",
    [20, 60, 90, 310, 320, 330, 340, 350, 360],
    [0, 4 / 7, 1, ...Array(6).fill(null)],
  ],
])("takes %s for a failure, and keeps the proportions of the other results", (_, results, losses) => {
  expect(toLosses(results).losses).toEqual(losses);
});
