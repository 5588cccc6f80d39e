import type { Point, Space } from "../../config/tune-space.ts";
import { type Axis, axisOf, clamp, type Random, seededRandom, standardNormal } from "./axis.ts";
import { expectedImprovement, fitGaussianProcess, type Observation, type Vector } from "./gaussian-process.ts";

/** `value` is null when the run crashed or failed a check. */
export type TunedRun = { point: Point; value: number | null };

export interface Problem {
  space: Space;
  /** Oldest first. Values may lie outside the space, as the baseline's often do. */
  runs: readonly TunedRun[];
  direction: "minimize" | "maximize";
  /** May be the same in every round of a task. */
  seed: number;
}

const TRIALS_BEFORE_MODEL = 4;
// A fit is cubic in its observations, so a long history is cut down to this many.
const MODELLED = { best: 28, latest: 14, others: 18 };
const CANDIDATES = { spreading: 6, anywhere: 150, perRadius: 40, leaders: 3 };
const RADII = [0.2, 0.1, 0.05, 0.01];
const AXES_PER_MOVE = 3;
/** As a share of the distance from the best result to the median. */
const LEAP = 0.3;

/**
 * The next point to try, by Bayesian optimisation with expected improvement. The same search gives the same point,
 * and never one that was tried. Null when every point has been.
 */
export function suggest({ space, runs, direction, seed }: Problem): Point | null {
  const axes = Object.entries(space).map(([name, parameter]) => axisOf(name, parameter));
  const random = seededRandom(seed, runs.length);
  const encode = (point: Point) => axes.map((axis) => axis.encode(point[axis.name]));
  const decode = (at: Vector): Point => Object.fromEntries(axes.map((axis, i) => [axis.name, axis.decode(at[i] ?? 0)]));
  const key = (point: Point) => JSON.stringify(axes.map(({ name }) => point[name]));
  const tried = new Set(runs.map(({ point }) => key(point)));
  const untried = (point: Point) => !tried.has(key(point));
  const anywhere = (count: number) => Array.from({ length: count }, () => axes.map(random));

  // Candidates are judged after rounding, so the model gives no credit for the space between two integers.
  const choose = (candidates: Vector[], merit: (at: Vector) => number) => {
    const judged = candidates.map(decode).map((point) => ({ point, merit: merit(encode(point)) }));
    return judged.sort((a, b) => b.merit - a.merit).find(({ point }) => untried(point))?.point;
  };

  const sign = direction === "minimize" ? 1 : -1;
  const losses = toLosses(runs.map(({ value }) => (value !== null && Number.isFinite(value) ? sign * value : null)));
  const history = runs.map(({ point }, i) => ({ at: encode(point), loss: losses[i] ?? 0 }));

  // While every result is the same there is nothing to model, and the best move is away from what was tried.
  if (history.length < TRIALS_BEFORE_MODEL || new Set(losses).size < 2) {
    const clearance = (at: Vector) => history.reduce((least, o) => Math.min(least, distance(axes, at, o.at)), Infinity);
    return choose(anywhere(CANDIDATES.spreading), clearance) ?? firstUntried(axes, untried, tried.size, random);
  }

  const observations = worthModelling(history, random);
  const predict = fitGaussianProcess(
    observations,
    axes.map(({ ordered }) => ordered),
  );
  // Leaders by the model's mean, not by their own result: under noise the best result is partly luck.
  const leaders = observations
    .map(({ at }) => ({ at, mean: predict(at).mean }))
    .sort((a, b) => a.mean - b.mean)
    .slice(0, CANDIDATES.leaders);
  // Left alone, expected improvement polishes the first basin that it finds. Every other round asks for a leap.
  const toBeat = Math.min(...leaders.map(({ mean }) => mean)) - (runs.length % 2) * LEAP;
  const merit = (at: Vector) => expectedImprovement(predict(at), toBeat);
  const around = (at: Vector, radius: number) =>
    Array.from({ length: CANDIDATES.perRadius }, () => nudge(axes, at, radius, random));

  const nearLeaders = leaders.flatMap(({ at }) => around(at, RADII[0] ?? 0));
  const nearBest = RADII.slice(1).flatMap((radius) => around(leaders[0]?.at ?? [], radius));
  let choice = choose([...anywhere(CANDIDATES.anywhere), ...nearLeaders, ...nearBest], merit);
  if (!choice) return firstUntried(axes, untried, tried.size, random);
  for (const radius of RADII.slice(1)) {
    const at = encode(choice);
    choice = choose([at, ...around(at, radius)], merit) ?? choice;
  }
  return choice;
}

/** The best runs say where to look, the latest stop a failure from being retried, and a sample keeps the wide view. */
function worthModelling(history: readonly Observation[], random: Random): Observation[] {
  const latest = history.slice(-MODELLED.latest);
  const earlier = history.slice(0, -MODELLED.latest).sort((a, b) => a.loss - b.loss);
  const rest = earlier.splice(MODELLED.best);
  const others = Array.from({ length: MODELLED.others }, () => rest.splice(Math.floor(random() * rest.length), 1));
  return [...earlier, ...others.flat(), ...latest];
}

/** Moves a few axes only: in many dimensions, moving all of them almost always spoils a good point. */
function nudge(axes: readonly Axis[], at: Vector, radius: number, random: Random): Vector {
  return axes.map((axis, i) => {
    const coordinate = at[i] ?? 0;
    if (random() > Math.min(0.8, AXES_PER_MOVE / axes.length)) return coordinate;
    if (!axis.ordered) return random() < 0.5 ? random() : coordinate;
    return clamp(coordinate + Math.max(radius, 0.5 / axis.levels) * standardNormal(random), 0, 1);
  });
}

function distance(axes: readonly Axis[], a: Vector, b: Vector): number {
  return axes.reduce((sum, { ordered }, i) => sum + (ordered ? ((a[i] ?? 0) - (b[i] ?? 0)) ** 2 : +(a[i] !== b[i])), 0);
}

/** Sampling misses the last few points of a finite space, so walk it. Of any n + 1 points, one is not among n tried. */
function firstUntried(axes: readonly Axis[], untried: (point: Point) => boolean, tried: number, random: Random) {
  const size = axes.reduce((product, { levels }) => product * levels, 1);
  const start = Math.floor(random() * Math.min(size, 2 ** 32));
  for (let step = 0; step <= Math.min(tried, size - 1); step++) {
    let index = start + step;
    const point: Point = {};
    for (const axis of axes) {
      point[axis.name] = axis.level(index % axis.levels);
      index = Math.floor(index / axis.levels);
    }
    if (untried(point)) return point;
  }
  return null;
}

/**
 * Maps results (lower is better, null is a crash) onto a scale that a smooth model can fit.
 * The better half keeps its proportions, from 0 to 1, because that is where the search is decided.
 * The worse half keeps only its order, from 1 to 2, so one diverged run cannot flatten everything else.
 * A crash is as bad as the worst result, which steers the search away from its neighbours.
 */
export function toLosses(results: readonly (number | null)[]): number[] {
  const levels = [...new Set(results.filter((result) => result !== null))].sort((a, b) => a - b);
  // The median of the distinct values, so that a plateau holding most of the runs cannot be the whole scale.
  const middle = Math.floor(levels.length / 2);
  const [best = 0] = levels;
  const median = levels[middle] ?? 0;
  const lossOf = new Map(
    levels.map((level, rank) => [
      level,
      rank > middle ? 1 + (rank - middle) / (levels.length - 1 - middle) : (level - best) / (median - best) || 0,
    ]),
  );
  return results.map((result) => (result === null ? 2 : (lossOf.get(result) ?? 2)));
}
