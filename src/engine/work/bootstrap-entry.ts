import { REPORT_FILE } from "../ledger/layout.ts";
import type { Contents, Entry } from "../ledger/ledger.ts";
import type { LedgerRecord, RecordOf } from "../records/records.ts";
import { candidateRef } from "../records/refs.ts";
import { attemptReport } from "../report/parts/draft.ts";
import { draftFolder } from "../state/draft.ts";
import type { TaskState } from "../state/state.ts";

/** What a step before the baseline pushes. `files` go into `folder`. */
export function bootstrapEntry(
  task: TaskState,
  record: RecordOf<"clarified" | "drafted" | "build-planned" | "built">,
  logs: Contents,
): Entry & { folder: string; files: Contents } {
  const records: LedgerRecord[] = [record];
  const attempt = (task.draft?.attempts ?? 0) + 1;
  switch (record.type) {
    case "clarified":
      return {
        records,
        folder: `${draftFolder(attempt)}/intent-${task.works}`,
        files: { ...logs, "INTENT.md": record.intent },
      };
    case "build-planned":
      return { records, folder: "build", files: logs, head: record.commit };
    case "built":
      return { records, folder: "build", files: { "summary.md": record.summary }, head: record.commit };
    case "drafted": {
      const { at, commit, problem } = record;
      const proven = problem === null ? commit : null;
      if (proven) records.push({ type: "requested", at, request: { kind: "evaluator", commit: proven } });
      return {
        records,
        folder: draftFolder(attempt),
        files: { ...logs, [REPORT_FILE]: attemptReport(record, task.draft?.intent ?? "") },
        head: proven ?? undefined,
        refs: commit ? { [candidateRef(task.id, `draft-${attempt}`)]: commit } : {},
      };
    }
  }
}
