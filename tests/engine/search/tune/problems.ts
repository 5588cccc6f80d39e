import type { Point, Space } from "../../../../src/engine/config/tune-space.ts";
import { axisOf, type Random, seededRandom, standardNormal } from "../../../../src/engine/search/tune/axis.ts";
import type { TunedRun } from "../../../../src/engine/search/tune/model.ts";
import type { suggest } from "../../../../src/engine/search/tune/suggest.ts";

export interface Problem {
  name: string;
  space: Space;
  /** The distance above the least value, without noise. Null is a crash. */
  regret(point: Point): number | null;
  /** What the optimiser is told, where that is not the truth. */
  observe?(regret: number, random: Random): number;
}

export type Optimiser = typeof suggest;

/** Uniform over the same scales that tune uses, so a log range is no advantage to either. */
export function randomPoint(space: Space, random: Random): Point {
  return Object.fromEntries(Object.entries(space).map(([name, p]) => [name, axisOf(name, p).decode(random())]));
}

export const randomSearch: Optimiser = ({ space, runs, seed }) =>
  randomPoint(space, seededRandom(seed, 10_000 + runs.length));

/** The true regret of the point that looks best after each round, from a baseline that both optimisers share. */
export function solve(problem: Problem, optimiser: Optimiser, seed: number, rounds: number): number[] {
  const { space, regret, observe = (value) => value } = problem;
  const random = seededRandom(seed, -1);
  let point: Point | null = randomPoint(space, random);
  while (regret(point) === null) point = randomPoint(space, random);

  const runs: TunedRun[] = [];
  const curve: number[] = [];
  let incumbent = { value: Infinity, truth: Infinity };
  while (point) {
    const truth = regret(point);
    const value = truth === null ? null : observe(truth, random);
    if (truth !== null && value !== null && value < incumbent.value) incumbent = { value, truth };
    runs.push({ point, value });
    curve.push(incumbent.truth);
    point = runs.length > rounds ? null : optimiser({ space, runs, direction: "minimize", seed });
  }
  return curve;
}

const box = (dimensions: number, min: number, max: number): Space =>
  Object.fromEntries(Array.from({ length: dimensions }, (_, i) => [`x${i}`, { min, max }]));
const numbers = (point: Point) => Object.values(point).map(Number);
const sum = (terms: number[]) => terms.reduce((a, b) => a + b, 0);

export const branin: Problem = {
  name: "Branin, 2 axes",
  space: { x: { min: -5, max: 10 }, y: { min: 0, max: 15 } },
  regret(point) {
    const [x = 0, y = 0] = numbers(point);
    const valley = y - (5.1 * x * x) / (4 * Math.PI ** 2) + (5 * x) / Math.PI - 6;
    return valley ** 2 + 10 * (1 - 1 / (8 * Math.PI)) * (Math.cos(x) + 1);
  },
};

const HARTMANN_WELLS = [
  { depth: 1, widths: [10, 3, 17, 3.5, 1.7, 8], centre: [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886] },
  { depth: 1.2, widths: [0.05, 10, 17, 0.1, 8, 14], centre: [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991] },
  { depth: 3, widths: [3, 3.5, 1.7, 10, 17, 8], centre: [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.665] },
  { depth: 3.2, widths: [17, 8, 0.05, 10, 0.1, 14], centre: [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381] },
];

const hartmann: Problem = {
  name: "Hartmann, 6 axes",
  space: box(6, 0, 1),
  regret(point) {
    const depths = HARTMANN_WELLS.map(
      ({ depth, widths, centre }) =>
        depth * Math.exp(-sum(numbers(point).map((x, i) => (widths[i] ?? 0) * (x - (centre[i] ?? 0)) ** 2))),
    );
    return 3.32237 - sum(depths);
  },
};

const rosenbrock: Problem = {
  name: "Rosenbrock, 4 axes",
  space: box(4, -2, 2),
  regret(point) {
    const xs = numbers(point);
    return sum(xs.slice(0, -1).map((x, i) => 100 * ((xs[i + 1] ?? 0) - x * x) ** 2 + (1 - x) ** 2));
  },
};

// Off centre, so that a liking for the middle of the box earns nothing.
const rastrigin: Problem = {
  name: "Rastrigin, 3 axes",
  space: box(3, -3, 7),
  regret: (point) => sum(numbers(point).map((x) => x * x + 10 * (1 - Math.cos(2 * Math.PI * x)))),
};

const terraces: Problem = {
  name: "Terraces, 3 of 10 axes matter",
  space: box(10, 0, 1),
  regret: (point) =>
    Math.min(
      8,
      Math.floor(
        20 *
          Math.hypot(
            ...numbers(point)
              .slice(0, 3)
              .map((x) => x - 0.7),
          ),
      ),
    ),
};

/** Shaped like a training run: the best rate depends on the optimizer. */
export const mixed: Problem = {
  name: "Mixed types, 5 axes",
  space: {
    rate: { min: 1e-5, max: 1, scale: "log" },
    layers: { min: 1, max: 12, type: "integer" },
    dropout: { min: 0, max: 0.8 },
    optimizer: { choices: ["sgd", "adam", "lion"] },
    warmup: { choices: [true, false] },
  },
  regret({ rate, layers, dropout, optimizer, warmup }) {
    const [bestLogRate, cost] = optimizer === "adam" ? [-2.5, 0] : optimizer === "lion" ? [-3.5, 0.3] : [-1, 0.6];
    const misses = [Math.log10(Number(rate)) - bestLogRate, (Number(layers) - 8) / 4, (Number(dropout) - 0.2) * 3];
    return sum(misses.map((miss) => miss ** 2)) + cost + (warmup ? 0 : 0.4);
  },
};

const noisy: Problem = {
  ...mixed,
  name: "Mixed, with noise and outliers",
  observe: (regret, random) => regret + 0.3 * standardNormal(random) + (random() < 0.1 ? 1000 : 0),
};

export const crashing: Problem = {
  ...mixed,
  name: "Mixed, crashing beside the optimum",
  regret: (point) => (Number(point.rate) > 0.005 || Number(point.layers) > 9 ? null : mixed.regret(point)),
};

export const PROBLEMS = [branin, hartmann, rosenbrock, rastrigin, terraces, mixed, noisy, crashing];
