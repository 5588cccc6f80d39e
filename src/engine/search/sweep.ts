import { durationMs } from "../base/duration.ts";
import { LIMITS } from "../base/limits.ts";
import type { Point, Space } from "../config/tune-space.ts";
import { validMetric } from "../records/measurement.ts";
import type { RecordOf } from "../records/records.ts";
import type { Effect, Sweep, SweepCut, SweepPoint } from "../records/sweep.ts";
import { seedFor } from "../state/seeds.ts";
import { bestOf, type LaneState, lanesOf, oriented, otherLanes, roundOf } from "../state/state.ts";
import { noiseOf } from "../stats/belief.ts";
import { mean, sum } from "../stats/sample.ts";
import { planOf, secondsForAgent } from "./plan.ts";
import { type Cube, cubeOf, expectedBest, type Model, modelOf, type Problem, type TunedRun } from "./tune/model.ts";
import { suggest } from "./tune/suggest.ts";

// A sweep as decisions: what it begins with, which point is next, when it ends, and what it has found.

/** Of the task's hours. */
const SHARE = 0.25;

/** What a sweep is to tune. */
export interface Subject extends Pick<Sweep, "request" | "conditions" | "settings"> {
  /** Whether the code with its present settings is the incumbent, whose score is known. */
  isIncumbent: boolean;
}

/** A sweep before its first run. */
export interface Opening extends Pick<Sweep, "request" | "level" | "reused"> {
  /** The values that the file has, for every parameter of the problem. */
  start: Point;
  problem: Problem;
}

/** The time that other lanes have set aside for their sweeps. */
export const secondsInSweeps = (task: LaneState): number =>
  sum(otherLanes(task).map(({ trying }) => trying?.sweepSeconds ?? 0));

/** The most that one round's sweep may take. Lanes may all begin one at once, so each gets only its part of what is left. */
export const sweepSeconds = (task: LaneState): number =>
  Math.max(
    0,
    Math.min(SHARE * task.budget.hours * 3600, (secondsForAgent(task) - secondsInSweeps(task)) / lanesOf(task)),
  );

/** Each point has a seed of its own, so that the sweep cannot fit one seed. None is the seed that judges its result. */
export const seedOfPoint = (task: LaneState, index: number): number =>
  seedFor(`${task.id} sweep ${roundOf(task)}`, "search", index);

const only = (names: string[], point: Point): Point =>
  Object.fromEntries(Object.entries(point).filter(([name]) => names.includes(name)));
const agree = (names: string[], a: Point, b: Point): boolean => names.every((name) => a[name] === b[name]);

/**
 * An earlier sweep's points apply if its code differs from this one's only in values that some of these sweeps tune.
 * A value that only earlier ones tuned stays in the model, so that their points are not taken for this code's.
 */
export function openSweep(task: LaneState, subject: Subject, earlier: RecordOf<"round">[]): Opening {
  const { request, conditions, settings, isIncumbent } = subject;
  const alike = earlier.flatMap((round) =>
    round.sweep?.conditions === conditions && round.sweep.request.file === request.file
      ? { round, sweep: round.sweep }
      : [],
  );
  const spaceOf = (those: typeof alike): Space =>
    Object.assign({}, ...those.map(({ sweep }) => sweep.request.parameters), request.parameters);
  const narrowed = (those: typeof alike): typeof alike => {
    const tuned = spaceOf(those);
    const applies = ({ sweep }: (typeof alike)[number]) =>
      Object.keys({ ...settings, ...sweep.settings }).every((name) =>
        Object.hasOwn(tuned, name)
          ? name in settings && name in sweep.settings
          : settings[name] === sweep.settings[name],
      );
    return those.every(applies) ? those : narrowed(those.filter(applies));
  };
  const applying = narrowed(alike);
  const space = spaceOf(applying);
  const names = Object.keys(space);
  const known = applying.flatMap(({ round, sweep }): TunedRun[] => {
    const runs = sweep.points.map(({ values, metric }) => ({ values, metric }));
    if (sweep.level !== undefined) runs.unshift({ values: {}, metric: sweep.level });
    if (round.measurement && round.trees.at(-1) === sweep.tree)
      runs.push({ values: sweep.chosen, metric: validMetric(round.measurement) });
    return runs.map(({ values, metric }) => ({ point: only(names, { ...sweep.settings, ...values }), value: metric }));
  });
  const start = only(names, settings);
  const isKnown = known.some(({ point }) => agree(names, point, start));
  const level = isIncumbent && !isKnown ? (bestOf(task) ?? undefined) : undefined;
  const runs = level === undefined ? known : [...known, { point: start, value: level }];
  const { direction = "minimize" } = task.settings.evaluation;
  const pinned = only(
    names.filter((name) => !Object.hasOwn(request.parameters, name)),
    settings,
  );
  const problem = { space, pinned, runs, direction, seed: seedOfPoint(task, -1) };
  return { request, start, problem, level, reused: known.length };
}

function problemAfter({ problem }: Opening, points: SweepPoint[], pending: Point[] = []): Problem {
  const whole = (values: Point) => ({ ...problem.pinned, ...values });
  const runs = points.map(({ values, metric }) => ({ point: whole(values), value: metric }));
  return { ...problem, runs: [...problem.runs, ...runs], pending: pending.map(whole) };
}

const ownOf = ({ request }: Opening, point: Point): Point => only(Object.keys(request.parameters), point);
const isStart = ({ request, start }: Opening, values: Point): boolean =>
  agree(Object.keys(request.parameters), values, start);

/** An edit that crashes as it stands has few chances, and ranges that hold no working point have a few more. */
const MOST_CRASHES = { ofTheEdit: 2, ofTheRanges: 6 };

/** Whether nothing but crashes has come of changing the values. */
export function onlyCrashes(opening: Opening, points: SweepPoint[]): boolean {
  const varied = points.filter(({ values }) => !isStart(opening, values));
  const startCrashed = points.some(({ values, ending }) => isStart(opening, values) && ending === "crashed");
  const enough = startCrashed ? MOST_CRASHES.ofTheEdit : Math.min(MOST_CRASHES.ofTheRanges, opening.request.runs);
  return varied.length >= enough && varied.every(({ ending }) => ending === "crashed");
}

/** How far a sweep has come. */
export interface Progress {
  points: SweepPoint[];
  /** The values that are being run. */
  pending: Point[];
  /** What is left of its share for all that is not among its `points`, and of all the time that the search has. */
  secondsLeft: number;
  searchSecondsLeft: number;
}

/** The values to run next. Null if all that were asked for have begun. */
export function nextPoint(task: LaneState, opening: Opening, progress: Progress): Point | SweepCut | null {
  const { points, pending, secondsLeft, searchSecondsLeft } = progress;
  const begun = points.length + pending.length;
  if (begun >= opening.request.runs) return null;
  if (begun >= LIMITS.sweepRuns) return "limit";
  if (onlyCrashes(opening, points)) return "crashes";
  const usual = planOf(task).runSeconds;
  const meanOf = (some: SweepPoint[], otherwise: number) =>
    some.length > 0 ? mean(some.map(({ seconds }) => seconds)) : otherwise;
  const measured = points.filter(({ ending }) => ending === "measured");
  const runSeconds = Math.max(meanOf(measured, usual), meanOf(points, 0));
  // A run in flight may last until its time-out, and the run that is judged may be slower than the one set aside for it.
  const atWorst = (pending.length * durationMs(task.settings.evaluation.timeout)) / 1000 + 2 * runSeconds - usual;
  if ((pending.length + 1) * runSeconds > secondsLeft || atWorst > searchSecondsLeft) return "hours";
  const problem = problemAfter(opening, points, pending);
  const tried = [...problem.runs.map(({ point }) => point), ...(problem.pending ?? [])];
  const knowsStart = tried.some((point) => agree(Object.keys(problem.space), point, opening.start));
  const point = knowsStart ? suggest(problem) : opening.start;
  return point ? ownOf(opening, point) : "exhausted";
}

/** The values that the sweep expects to be best, which may be those that it began with, and what each setting did. */
export function conclude(task: LaneState, opening: Opening, points: SweepPoint[]): Pick<Sweep, "chosen" | "effects"> {
  const problem = problemAfter(opening, points);
  const cube = cubeOf(problem);
  const model = modelOf(problem, cube);
  if (!model) return { chosen: ownOf(opening, opening.start), effects: [] };
  const best =
    noiseOf(task.search.belief) === 0 ? bestRun(task, opening, problem, cube) : bestGuess(opening, model, cube);
  return { chosen: ownOf(opening, best), effects: effectsOf(opening, model, cube, best) };
}

/** Where a run always gives the same score, the best one is sure, and a guess is not. A tie goes to the start. */
function bestRun(task: LaneState, { start }: Opening, { space, runs }: Problem, cube: Cube): Point {
  const names = Object.keys(space);
  const isAllowed = (point: Point) => agree(names, point, cube.decode(cube.encode(point)));
  const scored = [
    ...runs.filter(({ point }) => agree(names, point, start)),
    ...runs.filter(({ point }) => isAllowed(point)),
  ].flatMap(({ point, value }) => (value === null ? [] : { point, score: oriented(task.settings.evaluation, value) }));
  return scored.sort((a, b) => b.score - a.score)[0]?.point ?? start;
}

function bestGuess({ start }: Opening, model: Model, cube: Cube): Point {
  const best = expectedBest(model, cube);
  const atStart = model.leaders.find(({ point }) => agree(Object.keys(start), point, start));
  return atStart && atStart.mean <= model.predict(best).mean ? start : cube.decode(best);
}

/** As a log likelihood. A setting that does nothing passes it less than one time in ten. */
const EVIDENCE = 2.5;
const PLACES = Array.from({ length: 21 }, (_, i) => i / 20);
const NEAR_EDGE = 0.03;

/** What makes runs fail comes first, since its worth leaves those runs out. Then comes what moves the metric most. */
function effectsOf({ request }: Opening, model: Model, { axes, encode }: Cube, best: Point): Effect[] {
  const at = encode(best);
  const effects = axes.flatMap((axis, i): Effect[] => {
    const parameter = request.parameters[axis.name];
    if (!parameter) return [];
    // Where no run has been, the model only guesses.
    const tried = model.leaders.map((run) => run.at[i] ?? 0);
    const places = PLACES.filter((place) => Math.min(...tried) <= place && place <= Math.max(...tried));
    const means = [...tried, ...places.map((place) => axis.encode(axis.decode(place)))].map(
      (place) => model.predict(at.with(i, place)).mean,
    );
    const worth = model.evidenceFor(i) > EVIDENCE ? (Math.max(...means) - Math.min(...means)) * model.unit : null;
    const isAt = (end: number | undefined) => Math.abs((at[i] ?? 0) - axis.encode(end)) < NEAR_EDGE;
    const edge = parameter.choices ? undefined : (["min", "max"] as const).find((end) => isAt(parameter[end]));
    const values = model.leaders.map(({ point }) => Number(point[axis.name]));
    const [least, most] = [Math.min(...values), Math.max(...values)];
    const between: Effect["between"] = axis.ordered && Number.isFinite(most - least) ? [least, most] : undefined;
    return [
      { name: axis.name, worth, between, fails: model.blameFor(i) > EVIDENCE, edge: worth === null ? undefined : edge },
    ];
  });
  return effects.sort((a, b) => Number(b.fails) - Number(a.fails) || (b.worth ?? 0) - (a.worth ?? 0));
}
