import { baselineObstacle } from "../core/advice.ts";
import { buildsFirst, isUsableBaseline } from "../core/bootstrap/build.ts";
import { describeRulings } from "../core/policy/classify.ts";
import { awaitsApproval, type LedgerRecord, type RecordOf, type WorkRecord } from "../core/records.ts";
import { baselineFolder, candidateRef, revertFolder, runSetFolder } from "../core/refs.ts";
import { baselineReport, refreshReport, revertReport, roundReport } from "../core/report/evaluation.ts";
import type { TaskState } from "../core/state.ts";
import { REPORT_FILE } from "../ledger/layout.ts";
import { BranchMoved, type Entry, type Ledger } from "../ledger/ledger.ts";
import { PushRefused } from "../ledger/remote.ts";
import { withArtifactFiles } from "./artifacts/delivery.ts";
import { bootstrapEntry } from "./bootstrap/entry.ts";
import type { Result } from "./result.ts";
import type { Project } from "./workspace/project.ts";

type Contents = NonNullable<Entry["files"]>;

const logIn = (logs: Contents): string => String(logs["evaluation.log"] ?? "");

/**
 * Ends a round with one atomic push: the ledger, the candidate's ref and, on a keep, the experiment branch. Returns
 * what was recorded, or null if the lease is no longer ours.
 */
export async function deliver(ledger: Ledger, project: Project, result: Result): Promise<Result["record"] | null> {
  const { record, files } = withArtifactFiles(project, result.record);
  const logs = { ...result.logs, ...files };
  let recorded = record;
  let withRef = true;
  const push = async (settle: (task: TaskState) => Result["record"]) => {
    const pushed = await ledger.update((task) => {
      if (task.lease?.id !== record.lease) return null;
      recorded = settle(task);
      return recorded.type === "round"
        ? roundEntry(task, recorded, logs, project, withRef)
        : entryOf(task, recorded, logs, project);
    });
    return pushed ? recorded : null;
  };
  if (record.type === "reverted") {
    const { at, lease, spend, order } = record;
    const givenUp = (why: string) =>
      ({
        type: "order-failed",
        at,
        lease,
        spend,
        order,
        reason: `Round ${record.round} stays, since ${why}.`,
      }) as const;
    return push(({ status }) => (status === "done" ? givenUp("the task had ended") : record)).catch(
      (error: unknown) => {
        if (!(error instanceof BranchMoved)) throw error;
        return push(() => givenUp("somebody pushed to the branch meanwhile. Write the command again"));
      },
    );
  }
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

function roundEntry(
  task: TaskState,
  round: RecordOf<"round">,
  logs: Contents,
  project: Project,
  withRef: boolean,
): Entry {
  const report = roundReport(task, round, logIn(logs));
  const records: LedgerRecord[] = [round];
  if (round.commit && awaitsApproval(round)) {
    const summary = describeRulings(round.rulings.filter(({ decision }) => decision === "needs-approval"));
    records.push({
      type: "requested",
      at: round.at,
      request: { kind: "change", round: round.number, commit: round.commit, summary },
    });
  }
  return {
    records,
    files: inFolder(runSetFolder(round.number), { ...logs, [REPORT_FILE]: report }),
    head: (round.verdict === "kept" && round.commit) || undefined,
    candidate: round.commit && withRef ? { ref: candidateRef(task.id, round.number), commit: round.commit } : undefined,
    objectsFrom: project.dir,
  };
}

function entryOf(task: TaskState, record: WorkRecord, logs: Contents, project: Project): Entry {
  const reported = (folder: string, report: string) => ({
    records: [record],
    files: inFolder(folder, { ...logs, [REPORT_FILE]: report }),
  });
  switch (record.type) {
    case "baseline":
      return baselineEntry(task, record, logs);
    case "refreshed":
      return reported(refreshFolder(task.ladder.refreshes + 1), refreshReport(record));
    case "reverted":
      return {
        ...reported(revertFolder(record), revertReport(record, logIn(logs))),
        head: record.commit,
        objectsFrom: project.dir,
      };
    case "clarified":
    case "drafted":
    case "build-planned":
    case "built": {
      const { folder, files, ...entry } = bootstrapEntry(task, record, logs);
      return { ...entry, files: inFolder(folder, files), objectsFrom: project.dir };
    }
    case "order-failed":
      return { records: [record], files: inFolder(`orders/${record.order}`, logs) };
    default:
      return measuringEntry(task, record, logs, project);
  }
}

const refreshFolder = (number: number): string => `plans/${String(number).padStart(3, "0")}`;

function baselineEntry(task: TaskState, baseline: RecordOf<"baseline">, logs: Contents): Entry {
  const records: LedgerRecord[] = [baseline];
  if (!isUsableBaseline(task, baseline.measurement) && !buildsFirst(task)) {
    records.push({
      type: "blocked",
      at: baseline.at,
      ...baselineObstacle(baseline.measurement, baseline.measurement.testbed.sandbox),
    });
  }
  const report = baselineReport(task, baseline, logIn(logs));
  return { records, files: inFolder(baselineFolder(task), { ...logs, [REPORT_FILE]: report }) };
}

function measuringEntry(task: TaskState, record: WorkRecord, logs: Contents, project: Project): Entry {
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

function inFolder(folder: string, files: Contents): Contents {
  return Object.fromEntries(
    Object.entries(files).flatMap(([name, text]) => (text === "" ? [] : [[`${folder}/${name}`, text]])),
  );
}
