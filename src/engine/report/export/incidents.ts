import { paragraphs, table } from "../../base/text/blocks.ts";
import { plural, tail } from "../../base/text/cut.ts";
import { fenced, inline } from "../../base/text/inert.ts";
import { describeFailure, isFailure } from "../../records/measurement.ts";
import type { LedgerRecord } from "../../records/records.ts";
import type { TaskState } from "../../state/state.ts";
import { timeOf } from "./journal.ts";

const LOG_BYTES = 1500;

interface Incident {
  kind: string;
  round?: number;
  reason: string;
  fix?: string;
  log?: string | undefined;
}

/** What went wrong, other than an idea that did not help. */
export function incidentsOf(task: TaskState, records: LedgerRecord[]): string {
  const incidents = records.flatMap((record) =>
    incidentsIn(record).map((incident) => ({ ...incident, at: record.at })),
  );
  const kinds = [...new Set(incidents.map(({ kind }) => kind))];
  return paragraphs(
    `# Incidents of task ${task.id}: ${inline(task.title)}`,
    table(
      ["Incident", "Times"],
      kinds.map((kind) => [kind, String(incidents.filter((incident) => incident.kind === kind).length)]),
    ) || `None, in ${plural(task.progress.rounds, "round")}.`,
    ...incidents.flatMap(({ kind, round, at, reason, fix, log }) => [
      `## ${kind}${round ? ` in round ${round}` : ""}`,
      `*${timeOf(at)}.* ${inline(reason, 1000)}`,
      fix && `**To fix:** ${inline(fix, 1000)}`,
      log?.trim() && fenced(tail(log, LOG_BYTES)),
    ]),
  );
}

function incidentsIn(record: LedgerRecord): Incident[] {
  switch (record.type) {
    case "round": {
      const { number: round, verdict, reason, measurement, repairs, requeued } = record;
      const repaired = repairs.map(({ crash, note }) => ({
        kind: "Repair",
        round,
        reason: `${crash} The agent: ${note}`,
      }));
      const kind = verdict === "crashed" ? "Crash" : verdict === "rejected" && "Rejected change";
      return [...repaired, ...(kind && !requeued ? [{ kind, round, reason, log: measurement?.failureLog }] : [])];
    }
    case "lost":
      return [{ ...record.fault, kind: "Lost job" }];
    case "released": {
      const kinds = { failed: "Failed attempt", waiting: "Wait for the provider", interrupted: "Interruption" };
      return record.fault ? [{ ...record.fault, kind: kinds[record.fault.kind] }] : [];
    }
    case "blocked":
      return [{ ...record, kind: "Block" }];
    case "order-failed":
      return [{ kind: "Failed order", reason: record.reason }];
    case "drafted":
      return record.problem === null ? [] : [{ kind: "Failed proof", reason: record.problem }];
    case "repeated":
    case "claim-run":
      return (record.type === "repeated" ? [record.measurement] : record.measurements).flatMap(
        ({ checks, seed, failureLog }) => {
          const failure = checks.find(isFailure);
          return failure
            ? [{ kind: "Failed rerun", reason: `On seed ${seed}, the ${describeFailure(failure)}.`, log: failureLog }]
            : [];
        },
      );
    default:
      return [];
  }
}
