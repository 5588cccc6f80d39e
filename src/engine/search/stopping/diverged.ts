import type { Point } from "../../reading/series.ts";
import type { Stop } from "../../records/stop.ts";
import { type Course, shareAfter, sharesOf, spanOf } from "./progress.ts";

/** A step that loss scaling skips leaves one or two values that are not finite. */
const LEAST_POINTS = 3;
/** With no curve of the incumbent's to give the run's length. */
const LEAST_POINTS_ALONE = 20;

/** The share of a run that has to pass without a finite value, after there was one and if there has been none. */
export interface Patience {
  after: number;
  never: number;
}

export const PATIENCE = {
  metric: { after: 0.05, never: 0.25 },
  /** A gradient's norm or a precision is undefined more readily than a score. */
  other: { after: 0.15, never: 0.5 },
  /** For a run that has ended without a score. */
  none: { after: 0, never: 0 },
} satisfies Record<string, Patience>;

/** Whether a curve has not been finite for longer than a healthy run's is. */
export function divergence(
  curve: string,
  points: Point[],
  seconds: number,
  course: Course | undefined,
  patience: Patience,
): Stop | null {
  const from = points.findLastIndex(({ value }) => value !== null) + 1;
  const first = points[from];
  const count = points.length - from;
  if (!first || count < LEAST_POINTS) return null;
  const stop: Stop = { code: "diverged", curve, step: first.step, seconds: first.seconds };
  if (!course) return from > 0 && count >= LEAST_POINTS_ALONE ? stop : null;

  const start = course.values.findIndex((value) => value !== null);
  // The incumbent finished, so what its own curve did is no sign of trouble: a best so far starts at infinity in every fold.
  const recovers = course.values.slice(start).filter((value) => value === null).length > 1;
  if (start < 0 || recovers || (from === 0 && start > 0)) return null;
  const shares = sharesOf(course, points);
  const bySteps = shares ? (shares.at(-1) ?? 0) - (shares[from - 1] ?? 0) : count / course.sketch.count;
  // Before the first finite value, time may be going into a compiler, and steps may be smaller than the incumbent's.
  if (from === 0) return Math.min(bySteps, shareAfter(course, seconds - first.seconds)) >= patience.never ? stop : null;
  const byTime = (seconds - first.seconds) / Math.max(1, spanOf(course));
  return Math.max(bySteps, byTime) >= patience.after ? stop : null;
}
