import type { Curves } from "../../reading/series.ts";
import { validMetric } from "../../records/measurement.ts";
import { type LedgerRecord, summarise } from "../../records/records.ts";
import { hasRisingSteps } from "../../records/sketch.ts";
import { oriented, type TaskState } from "../../state/state.ts";
import { capped } from "../../stats/sample.ts";
import { startMsOf, type TrackedRun } from "./runs.ts";

/** One number of a series. Trackers count steps in whole numbers. `value` is NaN where the run's was not finite. */
export interface Scalar {
  name: string;
  step: number;
  atMs: number;
  value: number;
}

/** A run's own curves, out of all that its file holds. One without whole, rising steps is numbered from 1. */
export function curveScalars(run: TrackedRun, inFile: Curves): Scalar[] {
  const { mark } = run.curves;
  return Object.entries(inFile).flatMap(([name, points]) => {
    if (!name.endsWith(mark)) return [];
    const hasSteps = hasRisingSteps(points) && points.every(({ step }) => Number.isSafeInteger(step));
    return points.map(({ step = 0, seconds, value }, index) => ({
      name: name.slice(0, name.length - mark.length),
      step: hasSteps ? step : index + 1,
      atMs: startMsOf(run) + Math.round(1000 * seconds),
      value: value ?? Number.NaN,
    }));
  });
}

/** What a run measured. A failed run's numbers have names of their own, so that sorting by the metric never puts one first. */
export const resultScalars = ({ numbers, ending, endMs }: TrackedRun): Scalar[] =>
  Object.entries(numbers).map(([name, value]) => ({
    name: ending === "passed" || name === "checks passed" ? name : `failed/${name}`,
    step: 0,
    atMs: endMs,
    value,
  }));

/** What a record adds to the task's own chart, whose steps are rounds. */
export function progressScalars({ settings: { evaluation } }: TaskState, record: LedgerRecord): Scalar[] {
  if (record.type !== "round" || !evaluation.metric) return [];
  const { estimate, offset = 0 } = summarise(record);
  const score = record.measurement && validMetric(record.measurement);
  const values = {
    // A score from other hardware is drawn as on the task's own, and not at all if the difference is unknown.
    tried: score === null || offset === null ? null : capped(score - offset),
    best: estimate ? oriented(evaluation, estimate.level) : null,
  };
  return Object.entries(values).flatMap(([kind, value]) =>
    value === null
      ? []
      : { name: `${kind}/${evaluation.metric}`, step: record.number, atMs: Date.parse(record.at), value },
  );
}
