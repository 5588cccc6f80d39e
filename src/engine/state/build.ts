import type { Evaluation } from "../config/schema.ts";
import type { Build } from "../records/bootstrap.ts";
import { allPassed, type Measurement } from "../records/measurement.ts";
import type { LedgerRecord } from "../records/records.ts";
import type { TaskState } from "./state.ts";

export const PLAN_FOLDER = "implementation_plan";

/** In build mode, an evaluation that fails is the task until it has given a baseline. */
export const buildsFirst = ({ settings, baseline }: TaskState): boolean =>
  settings.mode === "build" && baseline === null;

/** With a metric there is nothing to compare against unless every check passes. Without one, failures are the task. */
export function isUsableBaseline(task: TaskState, measurement: Measurement): boolean {
  if (task.settings.evaluation.metric || buildsFirst(task)) return allPassed(measurement);
  return !measurement.checks.some(({ kind, status }) => kind === "setup" && status !== "passed");
}

export const isBuilding = ({ build }: TaskState): boolean => build !== null && build.stage !== "done";

/** The measurement that a candidate is set against. */
export const standingOf = (task: TaskState): Measurement | null => task.incumbent ?? task.build?.measurement ?? null;

/** Whether the branch holds any of the agent's work. */
export const hasKept = ({ tally, build }: TaskState): boolean => tally.kept + (build?.kept ?? 0) > 0;

/** The task's evaluation, with the plan editable for as long as there is one. */
export function evaluationOf(task: TaskState): Evaluation {
  const { evaluation } = task.settings;
  return isBuilding(task) ? { ...evaluation, edit: [...evaluation.edit, `${PLAN_FOLDER}/**`] } : evaluation;
}

/** `state` is the task before the record. */
export function buildAfter(state: TaskState, record: LedgerRecord): Build | null {
  const { build } = state;
  if (record.type === "repinned") return null;
  if (record.type === "baseline" && buildsFirst(state)) {
    const { measurement } = record;
    if (allPassed(measurement))
      return (
        build && { ...build, measurement, stage: build.stage === "rounds" || build.stage === "tidy" ? "tidy" : "done" }
      );
    const planned = build?.stage === "rounds" || build?.stage === "tidy";
    return { stage: planned ? "rounds" : "plan", measurement, kept: build?.kept ?? 0, reviewed: false };
  }
  if (!build || build.stage === "done") return build;
  if (record.type === "build-planned") return { ...build, stage: "rounds" };
  if (record.type === "built") return { ...build, stage: "done" };
  if (record.type !== "round" || record.verdict !== "kept" || !record.measurement) return build;
  return {
    stage: allPassed(record.measurement) ? "tidy" : "rounds",
    measurement: record.measurement,
    kept: build.kept + 1,
    reviewed: record.review?.pass === true,
  };
}
