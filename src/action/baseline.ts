import type { Obstacle } from "../core/errors.ts";
import { isFailure, type Measurement } from "../core/records.ts";
import { editableBy } from "../core/scope.ts";
import type { TaskState } from "../core/state.ts";
import { describeFailure, seedOf } from "../core/verdict.ts";
import { evaluate } from "./evaluation/evaluate.ts";
import type { Meter } from "./meter.ts";
import type { Outcome } from "./result.ts";
import type { Workbench } from "./workbench.ts";

/** Measures a commit that people made: the start of the task, or something pushed to its branch since. */
export async function runBaseline(bench: Workbench, task: TaskState, commit: string, meter: Meter): Promise<Outcome> {
  const { files } = await bench.workspace.checkout(commit);
  const { edit } = task.settings.evaluation;
  if (![...files.keys()].some(editableBy(edit))) {
    bench.around.observer.notice(
      `edit (${edit.join(", ")}) matches no committed file, so the agent can only add files.`,
    );
  }

  const { measurement, log, outputs } = await evaluate(bench, commit, seedOf(task.id), null);
  const record = {
    type: "baseline",
    ...{ at: new Date().toISOString(), lease: meter.lease, spend: meter.spend, testbed: bench.testbed },
    ...{ commit, measurement, outputs },
  } as const;
  return { kind: "result", result: { record, logs: { "evaluation.log": log } } };
}

export function baselineObstacle(measurement: Measurement, sandbox: string): Obstacle {
  const failure = measurement.checks.find(isFailure);
  const unseen = /No such file|not found|ENOENT|No module named|Cannot find module|Read-only file system|EROFS/i.test(
    measurement.failureLog,
  );
  const hint =
    sandbox !== "none" && unseen
      ? " The sandbox shows only committed files, the system and the tools on PATH; name other paths in sandbox.read or sandbox.write."
      : "";
  return {
    reason: `The baseline failed, so no agent was started on it: the ${failure ? describeFailure(failure) : "evaluation failed"}.`,
    fix: `Make the evaluation pass on a clean checkout and commit that.${hint}`,
    log: measurement.failureLog,
  };
}
