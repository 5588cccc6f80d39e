import { bisectRight } from "d3-array";
import type { Point } from "../../reading/series.ts";
import { hasRisingSteps, reportNumbersOf, type Sketch } from "../../records/sketch.ts";

// How far a run has come, by the incumbent's run. A candidate may have changed its steps, its batch or how often it reports.

/** The incumbent's curve, with the share of its run that was done at each value. */
export interface Course {
  sketch: Sketch;
  values: (number | null)[];
  shares: number[];
  seconds: number[];
  /** Its last step, or the count of its points where it has no steps that rise. */
  length: number;
}

const courses = new WeakMap<Sketch, Course>();

/** Undefined for a sketch that was stored without its times. */
export function courseOf(sketch: Sketch | undefined): Course | undefined {
  if (!sketch?.seconds) return undefined;
  const { values, steps, seconds } = sketch;
  if (!courses.has(sketch)) {
    const places = steps ?? reportNumbersOf(sketch);
    const length = places.at(-1) ?? 0;
    if (length > 0) courses.set(sketch, { sketch, values, seconds, length, shares: places.map((it) => it / length) });
  }
  return courses.get(sketch);
}

/** Interpolates, and goes no further than the ends. `xs` do not fall. */
export function along(xs: number[], ys: number[], x: number): number {
  const index = bisectRight(xs, x);
  const [x0, x1, y0, y1] = [xs[index - 1], xs[index], ys[index - 1], ys[index]];
  if (x0 === undefined || x1 === undefined || y0 === undefined || y1 === undefined) return y0 ?? y1 ?? 0;
  return y0 + ((y1 - y0) * (x - x0)) / (x1 - x0);
}

/** Each point's share of the incumbent's steps. Null if the incumbent's rise and these do not, as with a new phase. */
export function sharesOf({ sketch, length }: Course, points: Point[]): number[] | null {
  if (!sketch.steps) return points.map((_, index) => (index + 1) / length);
  return hasRisingSteps(points) ? points.map(({ step = 0 }) => step / length) : null;
}

/** The share of its run that the incumbent had done so long after its first value. What comes before that is start-up. */
export const shareAfter = ({ seconds, shares }: Course, sinceFirst: number): number =>
  along(seconds, shares, (seconds[0] ?? 0) + sinceFirst);

/** From the incumbent's first value to its last. */
export const spanOf = ({ seconds }: Course): number => (seconds.at(-1) ?? 0) - (seconds[0] ?? 0);
