import { present } from "../../engine/base/text/blocks.ts";
import { oneLine, tail } from "../../engine/base/text/text.ts";
import { passedOf, validMetric } from "../../engine/records/measurement.ts";
import { isByScore } from "../../engine/records/reasons.ts";
import type { RecordOf, WorkRecord } from "../../engine/records/records.ts";
import { caveatsOf, seedLine } from "../../engine/report/parts/caveats.ts";
import { planLine } from "../../engine/report/parts/claim.ts";
import { indent, workLine } from "../../engine/report/work-line.ts";
import { bestOf, formatLevel, standingOf, type TaskState } from "../../engine/state/state.ts";
import { noiseOf } from "../../engine/stats/belief.ts";

// What stays on the screen, or in a log, of each piece of finished work.

const FAILURE_BYTES = 600;

/** Such as "best ~206", or "3 of 4 checks pass". */
export function bestText(task: TaskState): string {
  const standing = standingOf(task);
  if (!task.settings.evaluation.metric || !task.branch.incumbent) return standing ? passedOf(standing) : "";
  return `best ${noiseOf(task.search.belief) ? "~" : ""}${formatLevel(task, bestOf(task))}`;
}

/** A run that passed and decided nothing. The next verdict's line has what came of it. */
export const isRoutine = (record: WorkRecord): boolean =>
  record.type === "prune-run" || (record.type === "repeated" && validMetric(record.measurement) !== null);

export function roundFacts(task: TaskState, { measurement }: RecordOf<"round">): string {
  const value = measurement?.metric ?? null;
  return present(
    value !== null && `${task.settings.evaluation.metric} ${formatLevel(task, value)}`,
    bestText(task),
  ).join(", ");
}

/** What goes below a round's line, where the verdict and the score do not say all. */
export function roundDetails(record: RecordOf<"round">): string[] {
  const compared = record.measurement?.checks.every(({ status }) => status === "passed") && isByScore(record.why);
  return present(
    ...record.repairs.map(
      ({ crash, note }) => `It crashed, and went back to the agent. ${crash}\n  Repair: ${oneLine(note, 200)}`,
    ),
    ((record.verdict !== "kept" && !compared) || record.noEffect) && record.reason,
    ...record.responses.map(
      ({ author, text, response }) =>
        `Guidance from ${author}: ${oneLine(text, 80)}\n  ${response ? `Answer: ${response}` : "No answer."}`,
    ),
    record.passedOver && `Not tried, and still in the queue: ${oneLine(record.passedOver.text, 200)}`,
  ).map(indent);
}

/** Empty for a baseline that failed, which the summary explains. */
export function workText(task: TaskState, record: Exclude<WorkRecord, { type: "round" }>): string {
  if (record.type !== "baseline") {
    const failed = record.type === "ablation-run" && record.runs.find((run) => run.measurement.failureLog);
    const log = failed && indent(tail(failed.measurement.failureLog ?? "", FAILURE_BYTES));
    return present(workLine(task, record), log).join("\n");
  }
  if (!task.branch.incumbent)
    return task.build ? `no baseline yet, so the project is built first: ${bestText(task)}` : "";
  const { metric, read: { take = "last" } = {} } = task.settings.evaluation;
  const subject = task.progress.tally.kept > 0 ? "the branch, measured again" : "baseline";
  const read = metric && record.measurement.readings?.[metric];
  return present(
    `${subject}: ${metric ? `${metric} ${formatLevel(task, record.measurement.metric)}` : bestText(task)}`,
    read && indent(`${take === "last" ? "read from" : `the ${take} of lines such as`}: ${read.line}`),
  ).join("\n");
}

/** What is worth knowing before the night. Only a repeat shows that the seed has no effect. */
export function notesAfter(task: TaskState, { type }: WorkRecord): string[] {
  if (task.progress.rounds > 0 || !task.branch.incumbent) return [];
  return type === "baseline"
    ? present(planLine(task), ...caveatsOf(task))
    : present(type === "repeated" && seedLine(task));
}
