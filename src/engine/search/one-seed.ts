import { editableBy } from "../config/globs.ts";
import { isMeasured } from "../config/numbers.ts";
import { unitOf } from "../reading/formats/amount.ts";
import type { Ending } from "../state/parts/search.ts";
import { oriented, type TaskState } from "../state/state.ts";
import { noiseOf, usualValues } from "../stats/belief.ts";
import { allEqual, mean, standardError } from "../stats/sample.ts";

// Runs that ignore the seed are one run repeated, so a lucky seed would look like an exact gain.

const JITTER = 0.05;

/** Whether a number is a time, a speed or one of the harness's own numbers, so that the machine's load moves it. */
export function isTimed({ branch }: TaskState, name: string): boolean {
  const family = branch.footprint.shapes?.[name]?.unit?.family || (name.includes("/") ? unitOf(name).family : "");
  return isMeasured(name) || /(^|\/)time(\/|$)/.test(family);
}

/** Whether the metric is one that seeds should move. A time or a speed varies whatever the seed is, as do the harness's own numbers. */
export function needsSeed(task: TaskState): boolean {
  const { noise, metric = "" } = task.settings.evaluation;
  const varies = isTimed(task, metric) && noiseOf(task.search.belief) !== 0;
  return noise !== "none" && noise !== 0 && !isMeasured(metric) && !varies;
}

/** `baselines` and `results` are the claim's runs, with higher as better. */
export function isOneSeed(task: TaskState, { seedReaders }: Ending, baselines: number[], results: number[]): boolean {
  const { settings, search } = task;
  if (!needsSeed(task)) return false;
  const atOrigin = search.origin?.seedReaders ?? [];
  // A baseline on one unlucky seed makes a gain out of nothing, just as a result on one lucky seed does.
  if (seedReaders.length === 0 || atOrigin.length === 0) return true;
  const varies = (values: number[], earlier: boolean) => earlier || !allEqual(values);
  const baselineVaries = varies(baselines, search.origin?.varies === true);
  const resultVaries = varies([...results, ...usualValues(search.belief.incumbent)], false);
  // A score at one of its ends cannot vary, so the other side has to show that seeds count.
  const isStill = (values: number[]) => !endsOf(task).includes(values[0] ?? Number.NaN);
  if (!baselineVaries && (!resultVaries || isStill(baselines))) return true;
  if (!resultVaries && isStill(results)) return true;
  // The agent took the seed out of its own code, though the scorer may still read it.
  const editable = (readers: string[]) => readers.some(editableBy(settings.evaluation.edit));
  return (editable(atOrigin) && !editable(seedReaders)) || hasStoppedVarying(task, baselines, results);
}

/** Noise rightly shrinks as a score nears one of these. */
const endsOf = ({ settings: { evaluation } }: TaskState): number[] =>
  [0, evaluation.bounds?.min, evaluation.bounds?.max].flatMap((end) =>
    end === undefined ? [] : oriented(evaluation, end),
  );

/** The sign of a seed that keeps its name and is given a fixed value: no more than a GPU's jitter is left of the spread. */
function hasStoppedVarying(task: TaskState, baselines: number[], results: number[]): boolean {
  if (results.length < 2 || allEqual(baselines)) return false;
  const share = standardError(results) / standardError(baselines);
  const nearing = Math.min(
    1,
    ...endsOf(task).map((end) => Math.abs(mean(results) - end) / Math.abs(mean(baselines) - end) || 0),
  );
  return (results.length > 2 || allEqual(results)) && share < JITTER * nearing;
}
