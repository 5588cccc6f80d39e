import { baselineObstacle } from "../core/advice.ts";
import { baselineFolder, isUsableBaseline } from "../core/fold.ts";
import type { LedgerRecord, RecordOf, WorkRecord } from "../core/records.ts";
import { candidateRef, runSetFolder } from "../core/refs.ts";
import { baselineReport, roundReport } from "../core/report/evaluation.ts";
import type { TaskState } from "../core/state.ts";
import { type Files, REPORT_FILE } from "../ledger/layout.ts";
import { BranchMoved, type Entry, type Ledger } from "../ledger/ledger.ts";
import { PushRefused } from "../ledger/remote.ts";
import type { Result } from "./result.ts";
import type { Project } from "./workspace/project.ts";

/**
 * Ends a round with one atomic push: the ledger, the candidate's ref and, on a keep, the experiment branch. Returns
 * what was recorded, or null if the lease is no longer ours.
 */
export async function deliver(
  ledger: Ledger,
  project: Project,
  { record, logs }: Result,
): Promise<Result["record"] | null> {
  let recorded = record;
  let withRef = true;
  const push = async (settle: (task: TaskState) => Result["record"]) => {
    const pushed = await ledger.update((task) => {
      if (task.lease?.id !== record.lease) return null;
      recorded = settle(task);
      if (recorded.type === "round") return roundEntry(task, recorded, logs, project, withRef);
      return recorded.type === "baseline"
        ? baselineEntry(task, recorded, logs)
        : measuringEntry(task, recorded, logs, project);
    });
    return pushed ? recorded : null;
  };
  if (record.type !== "round") return push(() => record);

  if (record.commit) await project.uploadLfs(record.commit, record.parent);
  const notKept = (why: string): RecordOf<"round"> => ({
    ...record,
    verdict: "discarded",
    belief: undefined,
    reason: `${record.reason} But ${why}, so it stays at ${candidateRef(ledger.task, record.number)}.`,
  });
  const asJudged = ({ status }: TaskState) =>
    status === "done" && record.verdict === "kept" ? notKept("the task had ended") : record;
  try {
    return await push(asJudged);
  } catch (error) {
    // Only a commit that was measured may be kept, and the combination with the newcomer was not.
    if (error instanceof BranchMoved) return push(() => notKept("somebody pushed to the branch meanwhile"));
    // A job's token may be refused a new ref once the default branch's workflows differ from the task's.
    if (!(error instanceof PushRefused && /refusing to allow .* workflow/.test(error.message))) throw error;
    withRef = false;
    return push(asJudged);
  }
}

function roundEntry(task: TaskState, round: RecordOf<"round">, logs: Files, project: Project, withRef: boolean): Entry {
  const guidance = task.guidance.filter(({ id }) => round.guidance.includes(id));
  const report = roundReport(task, round, guidance, logs["evaluation.log"] ?? "");
  return {
    records: [round],
    files: inFolder(runSetFolder(round.number), { ...logs, [REPORT_FILE]: report }),
    head: (round.verdict === "kept" && round.commit) || undefined,
    candidate: round.commit && withRef ? { ref: candidateRef(task.id, round.number), commit: round.commit } : undefined,
    objectsFrom: project.dir,
  };
}

function baselineEntry(task: TaskState, baseline: RecordOf<"baseline">, logs: Files): Entry {
  const records: LedgerRecord[] = [baseline];
  if (!isUsableBaseline(task, baseline.measurement)) {
    records.push({
      type: "blocked",
      at: baseline.at,
      ...baselineObstacle(baseline.measurement, baseline.measurement.testbed.sandbox),
    });
  }
  const report = baselineReport(task, baseline, logs["evaluation.log"] ?? "");
  return { records, files: inFolder(baselineFolder(task), { ...logs, [REPORT_FILE]: report }) };
}

function measuringEntry(task: TaskState, record: WorkRecord, logs: Files, project: Project): Entry {
  const { runs } = task.search;
  const tried = record.type === "prune-run" && record.trial?.commit !== task.head ? record.trial?.commit : undefined;
  return {
    records: [record],
    files: inFolder(`measurements/${String(runs).padStart(4, "0")}-${record.type}`, logs),
    head: record.type === "pruned" ? record.trial.commit : undefined,
    // The job that adopts it may be on another machine.
    candidate: tried ? { ref: candidateRef(task.id, `prune-${runs}`), commit: tried } : undefined,
    objectsFrom: project.dir,
  };
}

function inFolder(folder: string, files: Files): Files {
  return Object.fromEntries(
    Object.entries(files).flatMap(([name, text]) => (text === "" ? [] : [[`${folder}/${name}`, text]])),
  );
}
