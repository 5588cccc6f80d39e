import type { Point } from "../../config/tune-space.ts";
import type { Axis, Random } from "./axis.ts";
import { expectedImprovement, type Vector } from "./gaussian-process.ts";
import { around, cubeOf, expectedBest, freeAxes, modelOf, type Problem } from "./model.ts";

const RUNS_BEFORE_MODEL = 4;
/** How many axes a step moves before there is a model. */
const FIRST_AXES = 4;
const CANDIDATES = { spreading: 6, anywhere: 60, near: 60, polish: 30, leaders: 3 };
/** The usual length of a step, in a cube whose sides are 1. */
const STEP = 0.6;
const POLISH = { radii: [0.1, 0.05, 0.01], axes: 2 };
/** Each further power makes a likely failure count for more against a possible gain. */
const SAFETY_POWER = 4;
/** In the model's units. */
const LEAP = 0.1;

/**
 * The next point to try, by Bayesian optimisation with expected improvement. The same search gives the same point,
 * and never one that was tried. Null when every point has been.
 */
export function suggest(problem: Problem): Point | null {
  const cube = cubeOf(problem);
  const { axes, random, encode, decode } = cube;
  const points = [...problem.runs.map(({ point }) => point), ...(problem.pending ?? [])];
  const key = (point: Point) => JSON.stringify(axes.map(({ name }) => point[name]));
  const tried = new Set(points.map(key));
  const untried = (point: Point) => !tried.has(key(point));
  const anywhere = (count: number) => Array.from({ length: count }, () => axes.map(random));
  const anyUntried = () => firstUntried(axes, untried, tried.size, random);

  // Candidates are judged after rounding, so the model gives no credit for the space between two integers.
  const choose = (candidates: Vector[], merit: (at: Vector) => number) => {
    const judged = candidates.map(decode).map((point) => ({ point, merit: merit(encode(point)) }));
    return judged.sort((a, b) => b.merit - a.merit).find(({ point }) => untried(point))?.point;
  };

  const free = freeAxes(axes);
  const radius = STEP / Math.sqrt(free);
  const model = problem.runs.length < RUNS_BEFORE_MODEL ? null : modelOf(problem, cube);
  if (!model) {
    // The first steps lead away from the start. If they all give the same, the best move is far from all that was tried.
    const [start] = points;
    const isEarly = start && problem.runs.length < RUNS_BEFORE_MODEL;
    const candidates = isEarly
      ? around(cube, encode(start), radius, FIRST_AXES, CANDIDATES.spreading)
      : anywhere(CANDIDATES.spreading);
    const clearance = (at: Vector) => Math.min(...points.map((point) => distance(axes, at, encode(point))));
    return choose(candidates, clearance) ?? anyUntried();
  }

  const { leaders, noise, failedShare } = model;
  // Left alone, expected improvement polishes the first basin that it finds. Every other run asks for a leap.
  const toBeat = (leaders[0]?.mean ?? 0) - (points.length % 2) * LEAP;
  const merit = (at: Vector) => {
    const prediction = model.predict(at);
    // A run teaches little where the model is surer than the noise (Huang and others, 2006).
    const taught = 1 - noise / Math.hypot(prediction.deviation, noise);
    return expectedImprovement(prediction, toBeat) * taught ** 2 * model.safety(at) ** SAFETY_POWER;
  };
  // Moving every axis at once teaches the most. While runs fail, short steps along few axes show which is to blame.
  const near = (at: Vector, count: number) =>
    around(cube, at, radius * (1 - failedShare / 2), Math.max(2, free * (1 - failedShare) ** 2), count);
  const best = expectedBest(model, cube);
  const others = leaders.slice(1, CANDIDATES.leaders).flatMap(({ at }) => near(at, CANDIDATES.near / 3));
  let choice = choose([best, ...near(best, CANDIDATES.near), ...others, ...anywhere(CANDIDATES.anywhere)], merit);
  for (const radius of POLISH.radii) {
    const at = choice ? encode(choice) : best;
    choice = choose([at, ...around(cube, at, radius, POLISH.axes, CANDIDATES.polish)], merit) ?? choice;
  }
  return choice ?? anyUntried();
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
