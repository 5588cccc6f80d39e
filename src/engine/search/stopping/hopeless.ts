import { greatest } from "d3-array";
import type { Point } from "../../reading/series.ts";
import { quantile } from "../../stats/sample.ts";
import { type Course, shareAfter, sharesOf } from "./progress.ts";

// Curves cross: a schedule that wins at its end is behind for most of its run. So being behind is not enough to stop.

export interface Caution {
  /** The share of a run before which nothing is hopeless. */
  from: number;
  /** A run is held against the incumbent as that was this many times earlier. */
  lag: number;
  /** It has to be behind that by this many times the curves' noise, and by this share of all that the incumbent learnt. */
  noises: number;
  ofRange: number;
}

/** Chosen by tests/bench/stopping.ts. */
export const USUAL: Caution = { from: 0.1, lag: 6, noises: 8, ofRange: 0.05 };

/** For a task in which a run that would have been stopped has won. */
export const CAREFUL: Caution = { from: 0.5, lag: 2 * USUAL.lag, noises: 2 * USUAL.noises, ofRange: 2 * USUAL.ofRange };

/** The incumbent as a run is held against it. `sign` makes higher better, and `noise` is that of a whole run's score. */
export interface Rival {
  course: Course;
  sign: 1 | -1;
  score: number;
  noise: number;
}

/** Where a run stands. Values are as they were reported, and distances are positive where the run is worse. */
export interface Standing {
  share: number;
  value: number;
  incumbent: number;
  /** The least of three distances, each of which alone would leave hope. */
  behind: number;
  noise: number;
  range: number;
  /** How far the incumbent's curve ended from its score. */
  offset: number;
}

const LEAST_POINTS = 4;
/** With less left than this, a stop would cost the score and save nothing. */
const LEAST_SAVING_SECONDS = 1;
/** A curve that is flat from its first value has learnt before that, so its range is at least this share of its level. */
const LEAST_RANGE = 0.1;

/** Null if the run is not behind, or nothing can be said of it yet. */
export function standingOf(rival: Rival, points: Point[], seconds: number, lag: number): Standing | null {
  const { course, sign } = rival;
  const shares = sharesOf(course, points);
  const own = points.filter(({ value }) => value !== null).map(({ value }) => sign * Number(value));
  const theirs = course.values
    .map((value, index) => ({ value: sign * (value ?? Number.NaN), share: course.shares[index] ?? 0 }))
    .filter(({ value }) => !Number.isNaN(value));
  const [start, end] = [theirs[0], theirs.at(-1)];
  if (!shares || !start || !end || own.length < LEAST_POINTS || theirs.length < LEAST_POINTS) return null;
  // Smaller batches make more steps, and a larger model more seconds. Only what all measures agree on counts as done.
  const spent = seconds - (points[0]?.seconds ?? 0);
  const { step = 1, of = step } = points.at(-1) ?? {};
  const share = Math.min(shares.at(-1) ?? 0, shareAfter(course, spent), step / of || 0);
  if (spent * (1 - share) < LEAST_SAVING_SECONDS * share) return null;
  const then = theirs.findLastIndex((it) => it.share <= share / lag);
  if (then < 0) return null;

  const third = Math.ceil(own.length / 3);
  const value = Math.max(...own.slice(-third));
  const risen = Math.max(0, value - Math.max(...own.slice(-2 * third, -third)));
  const score = sign * rival.score;
  const behind = Math.min(
    // The worst that the incumbent has been since, as a new fold or a restart takes a curve back down.
    Math.min(...theirs.slice(then).map((it) => it.value)) - value,
    // Learning slows down, so a run that cannot get there at its present rate will hardly do so.
    score - (value + (risen * 3 * (1 - share)) / share),
    // The score may be that of the best checkpoint.
    score - Math.max(...own),
  );
  if (behind <= 0) return null;
  const values = theirs.map((it) => it.value);
  return {
    share,
    value: sign * value,
    incumbent: sign * (greatest(theirs, (it) => -Math.abs(it.share - share)) ?? end).value,
    behind,
    noise: Math.max(rival.noise, roughness(values.slice(then)), roughness(own.slice(-2 * third))),
    range: Math.max(Math.abs(end.value - start.value), LEAST_RANGE * Math.abs(end.value)),
    offset: Math.min(Math.abs(end.value - score), Math.abs(Math.max(...values) - score)),
  };
}

/** A curve that ends far from the score is another number of the same name, such as the loss on the training data. */
export function isHopeless({ share, behind, noise, range, offset }: Standing, caution: Caution): boolean {
  const margin = Math.max(caution.noises * noise, caution.ofRange * range);
  return share >= caution.from && behind > margin && offset <= margin / 2;
}

/** For normal noise, the median second difference is this many standard deviations. */
const BEND = 0.6745 * Math.sqrt(6);

/** The noise of one value around a smooth curve. */
function roughness(values: number[]): number {
  const bends = values.slice(2).map((value, i) => Math.abs(value - 2 * (values[i + 1] ?? 0) + (values[i] ?? 0)));
  return bends.length > 0 ? quantile(bends, 0.5) / BEND : 0;
}
