import { LIMITS } from "../../base/limits.ts";
import type { Point } from "../../reading/series.ts";
import { along, type Course, sharesOf } from "./progress.ts";

const LEAST_POINTS = 4;
/** A run may start slowly, so its pace counts once it has done this share of its steps, or used this share of the limit. */
const WARM = { steps: 0.2, limit: 0.5 };
/** The pace is the faster of those over these last shares of the steps so far. */
const LATEST = [0.25, 0.1];
/** How much faster than that the rest of the run may still go. */
const SPEED_UP = 1.5;
/** A run that ends this far short of the steps that it announced was ended by a clock, or by its own patience. */
const FULL = 0.9;
/**
 * A run that does not say how many steps it has may have fewer than the incumbent. It is taken to have as many only when
 * it has lasted `outlasts` times as long, and then its values count as progress until it has used `late` of the limit.
 */
const GUESS = { outlasts: 2, late: 0.75 };

/** The least time that a run will take in all, by one of its curves. Null if that cannot be told yet. */
export function secondsNeeded(course: Course, points: Point[], limitSeconds: number): number | null {
  const { sketch, length } = course;
  const shares = sharesOf(course, points);
  const [first, last, share] = [points[0], points.at(-1), shares?.at(-1)];
  if (!shares || !first || !last || !share || points.length < LEAST_POINTS) return null;
  // A long curve is thinned, and its points then no longer count the steps.
  if (!sketch.steps && 2 * Math.max(points.length, sketch.count) >= LIMITS.curvePoints) return null;
  if (sketch.of !== undefined && length < FULL * sketch.of) return null;

  const spent = last.seconds - first.seconds;
  const announced = sketch.steps && sketch.of !== undefined && last.of !== undefined ? last.of / length : null;
  if (announced === null && spent < GUESS.outlasts * (course.seconds.at(-1) ?? 0)) return null;
  const byValue = announced === null && last.seconds < GUESS.late * limitSeconds ? shareWith(course, points) : 0;
  const end = announced ?? share / Math.max(share, byValue);
  if (share >= end || (share < WARM.steps * end && spent < WARM.limit * limitSeconds)) return null;

  const paces = LATEST.map((part) => {
    const index = Math.max(
      0,
      shares.findLastIndex((it) => it <= share * (1 - part)),
    );
    const from = shares[index] ?? 0;
    const pace = (last.seconds - (points[index]?.seconds ?? 0)) / (share - from);
    return pace * Math.min(1, speedingUp(course, from / end, share / end));
  });
  return last.seconds + ((end - share) * Math.min(...paces)) / SPEED_UP;
}

/** The incumbent's pace over the rest of its run, as a multiple of its pace between two shares. */
function speedingUp({ shares, seconds }: Course, from: number, to: number): number {
  const at = (share: number) => along(shares, seconds, share);
  const before = (at(to) - at(from)) / (to - from);
  return before > 0 ? (at(1) - at(to)) / (1 - to) / before : 1;
}

/** How far the incumbent came before it left the run's best value behind, whichever way its curve went. */
function shareWith({ values, shares }: Course, points: Point[]): number {
  const finite = values.filter((value) => value !== null);
  const sign = Math.sign((finite.at(-1) ?? 0) - (finite[0] ?? 0));
  const best = Math.max(...points.flatMap(({ value }) => (value === null ? [] : sign * value)));
  return sign === 0 ? 0 : (shares[values.findLastIndex((value) => value !== null && sign * value <= best)] ?? 0);
}
