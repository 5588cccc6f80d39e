import { oneLine, plural } from "../base/text/text.ts";
import { describeFailure, isFailure, validMetric } from "../records/measurement.ts";
import type { WorkRecord } from "../records/records.ts";
import { describeUndoing } from "../records/search.ts";
import { formatLevel, type TaskState } from "../state/state.ts";

export const indent = (text: string): string => text.trimEnd().replace(/^/gm, "        ");

/** What the terminal and a job's log say of work that is neither a round nor a baseline. */
export function workLine(task: TaskState, record: Exclude<WorkRecord, { type: "round" | "baseline" }>): string {
  const of = (value: number | null | undefined) => (typeof value === "number" ? formatLevel(task, value) : "failed");
  if (record.type === "repeated") {
    const failure = record.measurement.checks.find(isFailure);
    const outcome = `${of(validMetric(record.measurement))}${failure ? `, as the ${describeFailure(failure)}` : ""}`;
    return `${task.progress.tally.kept === 0 ? "baseline" : "incumbent"} again: ${outcome}`;
  }
  if (record.type === "clarified")
    return `intent written${record.questions.length > 0 ? `, with ${plural(record.questions.length, "question")}` : ""}`;
  if (record.type === "build-planned") return "the build is planned";
  if (record.type === "built") return "built: the evaluation runs, and the plan is now a summary in the ledger";
  if (record.type === "drafted") {
    const rows = record.proof.map(
      ({ mock, accepted, why }) => `${mock.padEnd(10)}${accepted ? "passed" : "failed"}  ${oneLine(why, 160)}`,
    );
    return `evaluator drafted. ${record.problem ?? "Its proof holds."}\n${indent(rows.join("\n"))}`.trimEnd();
  }
  if (record.type === "won")
    return `round ${record.round.number} won, but the incumbent has moved, so it waits to be measured again`;
  if (record.type === "combined")
    return `winners again, round ${[...record.rounds, ...record.conflicts].join(", ")}: ${record.measurement ? record.reason : "nothing to measure."}${record.apart ? " Each will be measured alone." : ""}`;
  if (record.type === "order-failed" || record.type === "retry-failed") return record.reason;
  if (record.type === "audited")
    return `review of the result: ${record.review ? (record.review.pass ? "passed" : "refused") : `none. ${record.problem}`}`;
  if (record.type === "reverted")
    return `reverted round ${record.round}${record.measurement.metric === null ? "" : `: ${of(record.measurement.metric)}`}`;
  if (record.type === "refreshed")
    return `new plan (${record.reason}), with ${plural(record.ideas.length, "idea")}. ${oneLine(record.summary, 2000)}`;
  if (record.type === "claim-run") {
    const side = (commit: string | undefined) => of(record.runs.find((run) => run.commit === commit)?.value);
    const index = task.search.ending?.pairs.findIndex(({ seed }) => seed === record.measurements[0]?.seed) ?? 0;
    return `claim, seed ${index + 1}: baseline ${side(task.search.origin?.commit)}, result ${side(task.branch.head)}`;
  }
  if (record.type === "ablation-run") {
    // The runs are made in a shuffled order, in which no two lines could be compared.
    const values = record.runs
      .toSorted((a, b) => (a.without[0] ?? 0) - (b.without[0] ?? 0))
      .map(({ without, measurement }) => {
        const value = of(validMetric(measurement));
        return without.length > 0 ? `${value} without round ${without.join("+")}` : `result ${value}`;
      });
    const seed = record.runs[0]?.measurement.seed;
    return seed === undefined ? "ablation: nothing to run" : `ablation on seed ${seed}: ${values.join(", ")}`;
  }
  if (!record.reduction)
    return `round ${record.type === "prune-run" && record.conflicts.join(", ")} cannot be undone on its own`;
  const rounds =
    record.reduction.without.length > 0 ? `without round ${record.reduction.without.join(", ")}` : "as it is";
  if (record.type === "pruned")
    return record.why.code === "idle"
      ? `pruned: going on ${rounds}`
      : `round ${record.reduction.without[0]} is ${describeUndoing(record.why)}${record.reduction.without.length > 1 ? `; going on ${rounds}` : ""}`;
  const { measurement } = record.reduction;
  const value = of(validMetric(measurement));
  return record.isCheck ? `check on seed ${measurement.seed}: ${value} ${rounds}` : `pruning: ${value} ${rounds}`;
}
