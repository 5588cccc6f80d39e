import type { Point, Space } from "../../config/tune-space.ts";
import { type Axis, axisOf, clamp, pinnedAt, type Random, seededRandom, standardNormal } from "./axis.ts";
import { type Fit, fitGaussianProcess, type Vector } from "./gaussian-process.ts";

// What the optimiser makes of the runs so far: one model of the score, and one of where runs fail.

/** `value` is null when the run crashed, was stopped or failed a check. */
export type TunedRun = { point: Point; value: number | null };

export interface Problem {
  space: Space;
  /** Parameters of `space` that some runs have varied, and that now stay at these values. */
  pinned?: Point;
  /** Oldest first, from the one that the search began with. Values may lie outside the space, as the baseline's often do. */
  runs: readonly TunedRun[];
  /** Points that are being run. */
  pending?: readonly Point[];
  direction: "minimize" | "maximize";
  /** May be the same in every round of a task. */
  seed: number;
}

/** The space as a cube. */
export interface Cube {
  axes: Axis[];
  random: Random;
  encode(point: Point): Vector;
  decode(at: Vector): Point;
}

export function cubeOf({ space, pinned = {}, runs, pending = [], seed }: Problem): Cube {
  const axes = Object.entries(space).map(([name, parameter]) => pinnedAt(axisOf(name, parameter), pinned[name]));
  return {
    axes,
    random: seededRandom(seed, runs.length + pending.length),
    encode: (point) => axes.map((axis) => axis.encode(point[axis.name])),
    decode: (at) => Object.fromEntries(axes.map((axis, i) => [axis.name, axis.decode(at[i] ?? 0)])),
  };
}

export interface Model extends Fit {
  /** The runs that it knows the score of, the best first. Its own mean decides, since the best result is partly luck. */
  leaders: { point: Point; at: Vector; mean: number }[];
  /** The probability that a run does not fail. */
  safety(at: Vector): number;
  /** The evidence that an axis has a part in the failures. */
  blameFor(axis: number): number;
  /** Of the latest runs. */
  failedShare: number;
  /** A loss of 0 is the best result, and a loss of 1 is this much worse in the metric. */
  unit: number;
}

// A fit is cubic in its observations, so a long history is cut down to this many.
const MODELLED = { best: 28, latest: 14, others: 18 };
const LATEST = 10;
/** A run has gone over a cliff if it is this many units from the best, or lies beyond a gap of this factor. */
const CLIFF = 6;
const GAP = 2.5;

/** Null while the runs show no difference between points. */
export function modelOf({ runs, pending = [], direction }: Problem, { axes, encode, random }: Cube): Model | null {
  const sign = direction === "minimize" ? 1 : -1;
  const { losses, unit } = toLosses(
    runs.map(({ value }) => (value !== null && Number.isFinite(value) ? sign * value : null)),
  );
  if (new Set(losses).size < 2) return null;
  const history = worthModelling(
    runs.map(({ point }, i) => ({ point, at: encode(point), loss: losses[i] ?? null })),
    random,
  );
  const scored = history.flatMap(({ loss, ...run }) => (loss === null ? [] : { ...run, loss }));
  const ordered = axes.map((axis) => axis.ordered);
  // A point in flight counts as a middling result, which sends the next one elsewhere.
  const middling = scored.map(({ loss }) => loss).sort((a, b) => a - b)[scored.length >> 1] ?? 0;
  const expected = pending.map((point) => ({ at: encode(point), loss: middling }));
  const fit = fitGaussianProcess([...scored, ...expected], ordered, "trend");
  // Failures have a model of their own, or a cliff would bend the slope that leads up to it.
  const failures = history.map(({ at, loss }) => ({ at, loss: Number(loss === null) }));
  const risk = scored.length < history.length && fitGaussianProcess(failures, ordered, "rough");
  const latest = losses.slice(-LATEST);
  return {
    ...fit,
    leaders: scored.map(({ point, at }) => ({ point, at, mean: fit.predict(at).mean })).sort((a, b) => a.mean - b.mean),
    safety(at) {
      if (!risk) return 1;
      const { mean, deviation } = risk.predict(at);
      // The logistic curve with this slope is close to the normal one.
      return 1 / (1 + Math.exp((1.7 * (mean - 0.5)) / Math.hypot(deviation, 0.1)));
    },
    blameFor: (axis) => (risk ? risk.evidenceFor(axis) : 0),
    failedShare: latest.filter((loss) => loss === null).length / latest.length,
    unit,
  };
}

/**
 * Puts results (lower is better) on a scale from the best, at 0, to a usual one, at 1. The first result is the usual
 * one unless it is among the best or the worst quarter. What is far beyond it is a failure, and null like a crash.
 */
export function toLosses(results: readonly (number | null)[]): { losses: (number | null)[]; unit: number } {
  const numbers = results.filter((result) => result !== null);
  // Distinct values, so that a plateau that holds most of the runs cannot be the whole scale.
  const levels = [...new Set(numbers)].sort((a, b) => a - b);
  const [best = 0] = levels;
  const quartile = (share: number) => levels[Math.max(1, Math.floor(share * (levels.length - 1)))] ?? best;
  const unit = clamp(numbers[0] ?? best, quartile(0.25), quartile(0.75)) - best || 1;
  const losses = results.map((result) => (result === null ? null : (result - best) / unit));
  const sorted = levels.map((level) => (level - best) / unit);
  const beforeGap = sorted.find((loss, i) => i >= 2 && loss >= 1 && (sorted[i + 1] ?? 0) > GAP * loss);
  const worst = Math.min(CLIFF, beforeGap ?? CLIFF);
  return { losses: losses.map((loss) => (loss !== null && loss <= worst ? loss : null)), unit };
}

/** The best runs say where to look, the latest stop a failure from being retried, and a sample keeps the wide view. */
function worthModelling<Run extends { loss: number | null }>(history: readonly Run[], random: Random): Run[] {
  const latest = history.slice(-MODELLED.latest);
  const earlier = history.slice(0, -MODELLED.latest).sort((a, b) => (a.loss ?? CLIFF + 1) - (b.loss ?? CLIFF + 1));
  const rest = earlier.splice(MODELLED.best);
  const others = Array.from({ length: MODELLED.others }, () => rest.splice(Math.floor(random() * rest.length), 1));
  return [...earlier, ...others.flat(), ...latest];
}

/** `count` points around `at`. Each moves about `moved` of the axes, by about `radius`. */
export function around({ axes, random }: Cube, at: Vector, radius: number, moved: number, count: number): Vector[] {
  const share = moved / freeAxes(axes);
  const nudged = (axis: Axis, coordinate: number) => {
    if (random() > share) return coordinate;
    if (!axis.ordered) return random() < 0.5 ? random() : coordinate;
    return clamp(coordinate + Math.max(radius, 0.5 / axis.levels) * standardNormal(random), 0, 1);
  };
  return Array.from({ length: count }, () => axes.map((axis, i) => nudged(axis, at[i] ?? 0)));
}

export const freeAxes = (axes: readonly Axis[]): number => axes.filter(({ levels }) => levels > 1).length;

const CLIMB = { radii: [0.1, 0.1, 0.05, 0.05, 0.02], axes: 3, candidates: 40 };
/** How much of its doubt counts against a point that has not been run. */
const CAUTION = 0.5;
const SAFE = 0.9;

/** Where the model expects the best score, among the places where it expects no failure. */
export function expectedBest(model: Model, cube: Cube): Vector {
  const declared = (at: Vector) => cube.encode(cube.decode(at));
  let best = declared(model.leaders[0]?.at ?? []);
  const leastSafety = Math.min(SAFE, model.safety(best));
  const costOf = (at: Vector) => {
    const { mean, deviation } = model.predict(at);
    return mean + CAUTION * deviation;
  };
  // A cliff may begin anywhere beyond the values that have worked.
  const worked = cube.axes.map((_, i) => model.leaders.map(({ at }) => at[i] ?? 0));
  const within = (at: Vector) =>
    declared(worked.map((values, i) => clamp(at[i] ?? 0, Math.min(...values), Math.max(...values))));
  let cost = costOf(best);
  for (const radius of CLIMB.radii) {
    for (const at of around(cube, best, radius, CLIMB.axes, CLIMB.candidates).map(within)) {
      const itsCost = costOf(at);
      if (itsCost < cost && model.safety(at) >= leastSafety) [best, cost] = [at, itsCost];
    }
  }
  return best;
}
