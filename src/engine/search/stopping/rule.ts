import { durationMs } from "../../base/duration.ts";
import { hash32 } from "../../base/text/hash.ts";
import { slackOf } from "../../config/numbers.ts";
import type { Curves, Point } from "../../reading/series.ts";
import { amountOf, isFailure, type Measurement } from "../../records/measurement.ts";
import type { Stop } from "../../records/stop.ts";
import type { TaskState } from "../../state/state.ts";
import { noiseOf } from "../../stats/belief.ts";
import { divergence, PATIENCE } from "./diverged.ts";
import { CAREFUL, type Caution, isHopeless, standingOf, USUAL } from "./hopeless.ts";
import { secondsNeeded } from "./pace.ts";
import { type Course, courseOf } from "./progress.ts";

// When a candidate's run is not worth finishing. The incumbent's curves are the sketches in its measurement.

/** A run may be ending just as it passes its limit, and its score is then worth the wait. */
const GRACE_SECONDS = 1;
/** A run that has reported within this last share of its time was still at work, and had not hung. */
const ALIVE = { share: 0.25, points: 3 };
/** The share of hopeless runs that finish: none of the `first` stops, then `atFirst`, and `later` once `enough` have lost. */
const SPARED = { first: 2, atFirst: 1 / 4, enough: 4, later: 1 / 10 };

const pointsOf = (curves: Curves, name: string): Point[] => (Object.hasOwn(curves, name) && curves[name]) || [];

const courseFor = ({ branch }: TaskState, name: string): Course | undefined =>
  courseOf(branch.incumbent?.sketches?.find((sketch) => sketch.name === name));

/** Each round that won after it looked hopeless makes the task more careful. Undefined once it stops no such run. */
export const cautionAfter = (lateWins: number): Caution | undefined => [USUAL, CAREFUL][lateWins];

export function shouldStop(task: TaskState, curves: Curves, seconds: number): Stop | null {
  const points = pointsOf(curves, task.settings.evaluation.metric ?? "");
  return diverged(task, curves, seconds) ?? tooSlow(task, curves, seconds) ?? hopeless(task, points, seconds);
}

/** Whether a run on this seed finishes though it looks hopeless, which shows whether such runs can win here. */
export function isSpared({ stops: { stopped, lost, won } }: TaskState, seed: number): boolean {
  if (stopped < SPARED.first && won.length === 0) return false;
  const share = lost < SPARED.enough || won.length > 0 ? SPARED.atFirst : SPARED.later;
  return hash32(`${seed} is spared`) / 2 ** 32 < share;
}

/** What the rule makes of a run that it did not stop, so that the verdict does not depend on when the run was looked at. */
export function inHindsight(task: TaskState, { checks, sketches }: Measurement, curves: Curves): Stop | null {
  const { metric = "", timeout } = task.settings.evaluation;
  const points = pointsOf(curves, metric);
  const failure = checks.find(isFailure);
  if (failure?.kind === "metric" && failure.diverged)
    return divergence(metric, points, points.at(-1)?.seconds ?? 0, courseFor(task, metric), PATIENCE.none);
  if (failure?.kind === "run" && failure.status === "timed-out") {
    const limitSeconds = durationMs(timeout) / 1000;
    const isAlive = Object.values(curves).some(
      (it) => it.length >= ALIVE.points && (it.at(-1)?.seconds ?? 0) >= (1 - ALIVE.share) * limitSeconds,
    );
    return isAlive ? { code: "too-slow", limit: "timeout", limitSeconds, seconds: limitSeconds } : null;
  }
  const origin = sketches?.find(({ name }) => name === metric)?.origin;
  if (failure || origin !== courseFor(task, metric)?.sketch.origin) return null;
  for (const [index, { seconds }] of points.entries()) {
    const stop = hopeless(task, points.slice(0, index + 1), seconds);
    if (stop) return stop;
  }
  return null;
}

function diverged(task: TaskState, curves: Curves, seconds: number): Stop | null {
  const { metric = "", direction, curves: others } = task.settings.evaluation;
  const [points, course] = [pointsOf(curves, metric), courseFor(task, metric)];
  const score = task.branch.incumbent?.metric ?? 0;
  const sign = direction === "minimize" ? -1 : 1;
  // The score may be that of the best checkpoint.
  const slack = 2 * (noiseOf(task.search.belief) ?? 0);
  if (points.some(({ value }) => value !== null && sign * (value - score) > -slack)) return null;
  const own = divergence(metric, points, seconds, course, PATIENCE.metric);
  if (own || course) return own;
  const stops = others.map((name) =>
    divergence(name, pointsOf(curves, name), seconds, courseFor(task, name), PATIENCE.other),
  );
  return stops.find((stop) => stop !== null) ?? null;
}

function tooSlow(task: TaskState, curves: Curves, seconds: number): Stop | null {
  const { timeout, limits } = task.settings.evaluation;
  const name = "measured.seconds";
  const bound = amountOf(limits[name]?.max, task.branch.baseline?.metrics[name]) ?? Number.POSITIVE_INFINITY;
  const [byBound, byTimeout] = [bound + slackOf(name, bound), durationMs(timeout) / 1000];
  const stop =
    byBound < byTimeout
      ? ({ code: "too-slow", limit: name, limitSeconds: bound, seconds } as const)
      : ({ code: "too-slow", limit: "timeout", limitSeconds: byTimeout, seconds } as const);
  if (seconds > byBound + GRACE_SECONDS) return stop;
  const allowed = Math.min(byBound, byTimeout);
  const estimates = Object.entries(curves).flatMap(([curve, points]) => {
    const course = courseFor(task, curve);
    return (course && secondsNeeded(course, points, allowed)) ?? [];
  });
  const neededSeconds = Math.min(...estimates);
  return estimates.length > 0 && neededSeconds > allowed + GRACE_SECONDS ? { ...stop, neededSeconds } : null;
}

/** Only the metric's own curve counts. Nothing says which way another is better, and regularisation makes a training loss worse. */
function hopeless(task: TaskState, points: Point[], seconds: number): Stop | null {
  const { metric: curve = "", direction } = task.settings.evaluation;
  const [course, caution] = [courseFor(task, curve), cautionAfter(task.stops.won.length)];
  const [score = null, last] = [task.branch.incumbent?.metric, points.at(-1)];
  if (!course || !caution || score === null || !last) return null;
  const sign = direction === "minimize" ? -1 : 1;
  const rival = { course, sign, score, noise: noiseOf(task.search.belief) ?? 0 } as const;
  const standing = standingOf(rival, points, seconds, caution.lag);
  if (!standing || !isHopeless(standing, caution)) return null;
  const { share, value, incumbent } = standing;
  return { code: "hopeless", curve, step: last.step, seconds: last.seconds, share, value, incumbent };
}
