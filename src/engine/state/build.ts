import type { Evaluation } from "../config/schema.ts";
import { allPassed, type Measurement } from "../records/measurement.ts";
import type { TaskState } from "./state.ts";

export const PLAN_FOLDER = "implementation_plan";

/** In build mode, an evaluation that fails is the task until it has given a baseline. */
export const buildsFirst = ({ settings, branch }: TaskState): boolean =>
  settings.mode === "build" && branch.baseline === null;

/** With a metric there is nothing to compare against unless every check passes. Without one, failures are the task. */
export function isUsableBaseline(task: TaskState, measurement: Measurement): boolean {
  if (task.settings.evaluation.metric || buildsFirst(task)) return allPassed(measurement);
  return !measurement.checks.some(({ kind, status }) => kind === "setup" && status !== "passed");
}

export const isBuilding = ({ build }: TaskState): boolean => build !== null && build.stage !== "done";

/** The measurement that a candidate is set against. */
export const standingOf = (task: TaskState): Measurement | null =>
  task.branch.incumbent ?? task.build?.measurement ?? null;

/** Whether the branch holds any of the agent's work. */
export const hasKept = ({ build, progress }: TaskState): boolean => progress.tally.kept + (build?.kept ?? 0) > 0;

/** The task's evaluation, with the plan editable for as long as there is one. */
export function evaluationOf(task: TaskState): Evaluation {
  const { evaluation } = task.settings;
  return isBuilding(task) ? { ...evaluation, edit: [...evaluation.edit, `${PLAN_FOLDER}/**`] } : evaluation;
}
