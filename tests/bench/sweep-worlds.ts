// Twelve settings whose loss is known. A run adds noise of 1 to it, and the baseline is about 20 above the best.
import type { Point, Space } from "../../src/engine/config/tune-space.ts";
import { axisOf, seededRandom, standardNormal } from "../../src/engine/search/tune/axis.ts";

const SETTINGS = 12;
const START_ABOVE = 20;
const KINDS = [
  { min: 1e-5, max: 1e-1, scale: "log" },
  { min: 0, max: 1 },
  { min: 8, max: 512, scale: "log", type: "integer" },
] as const;

export const SPACE: Space = Object.fromEntries(Array.from({ length: SETTINGS }, (_, i) => [`S${i}`, KINDS[i % 3]]));
export const AXES = Object.entries(SPACE).map(([name, parameter]) => axisOf(name, parameter));

export const SHAPES = {
  bowl: {},
  ridges: { ridges: true },
  cliffs: { cliffs: true },
  crashes: { crashes: true },
  "all three": { ridges: true, cliffs: true, crashes: true },
};

export interface World {
  start: Point;
  /** How far the true loss is above the best that there is. Null where a run crashes. */
  distance(point: Point): number | null;
  run(point: Point, seed: number): number | null;
}

/**
 * The settings matter unequally, by a log-normal weight. On a ridge, a pair of them has to move together. Past a cliff,
 * just beyond a setting's best value, the loss is hundreds. A run crashes where two settings are both too large.
 */
export function worldOf(shape: { ridges?: boolean; cliffs?: boolean; crashes?: boolean }, number: number): World {
  const random = seededRandom(number, 77);
  const between = (low: number, high: number) => low + (high - low) * random();
  const best = AXES.map(() => between(0.15, 0.85));
  const weights = AXES.map(() => Math.exp(standardNormal(random)));
  const order = AXES.map((_, i) => ({ i, key: random() }))
    .sort((a, b) => a.key - b.key)
    .map(({ i }) => i);

  const smooth = (gap: number[]) => {
    const turned = [...gap];
    for (let pair = 0; shape.ridges && pair < 3; pair++) {
      const [a, b] = order.slice(2 * pair);
      turned[a] = (gap[a] + gap[b]) * 0.5;
      turned[b] = (gap[a] - gap[b]) * 2;
    }
    return turned.reduce((sum, value, i) => sum + weights[i] * value ** 2, 0);
  };
  const cliffs = (gap: number[]) => (shape.cliffs ? order.slice(6, 8).filter((i) => gap[i] > 0.1).length : 0);
  const crashes = (gap: number[]) => shape.crashes && [8, 10].some((at) => gap[order[at]] + gap[order[at + 1]] > 0.3);
  const gapOf = (point: Point) => AXES.map((axis, i) => axis.encode(point[axis.name]) - best[i]);

  let start: Point;
  do start = Object.fromEntries(AXES.map((axis) => [axis.name, axis.decode(between(0.1, 0.9))]));
  while (cliffs(gapOf(start)) || crashes(gapOf(start)));
  const scale = START_ABOVE / smooth(gapOf(start));

  const distance = (point: Point) => {
    const gap = gapOf(point);
    return crashes(gap) ? null : scale * smooth(gap) + 300 * cliffs(gap);
  };
  return {
    start,
    distance,
    run(point, seed) {
      const loss = distance(point);
      return loss === null ? null : loss + standardNormal(seededRandom(seed, number));
    },
  };
}
