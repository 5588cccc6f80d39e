import { PushRefused } from "../base/git/refusal.ts";
import type { Project } from "../checkout/project.ts";
import { withArtifactFiles } from "../evaluation/artifacts/store.ts";
import type { Result } from "../job/job.ts";
import { mergedNotebook } from "../job/notebook.ts";
import { BranchMoved, type Entry, type Ledger } from "../ledger/ledger.ts";
import { describeHindrance } from "../records/reasons.ts";
import { isWork, type WorkRecord } from "../records/records.ts";
import { NOTEBOOK_FILE } from "../records/refs.ts";
import { notKept, settleRound, settleRun, waiting } from "../search/settle.ts";
import { foldAll } from "../state/fold.ts";
import { hasOtherLanes, type LaneState, leaseOf, type TaskState } from "../state/state.ts";
import { entryOf } from "./entries.ts";

/** The result is about a commit that is no longer the branch's tip, so it can never be recorded. */
export class IncumbentMovedError extends Error {}

/**
 * Ends a lease with one atomic push: the ledger, the candidate's ref and, on a keep, the experiment branch. Returns
 * the work that was recorded, which is none if the lease is no longer ours. `start` is the task as it was when the lease was taken.
 */
export async function deliver(
  ledger: Ledger,
  project: Project,
  start: LaneState,
  result: Result,
): Promise<WorkRecord[]> {
  const { record, files } = withArtifactFiles(project, result.record);
  const logs = { ...result.logs, ...files };
  let withRefs = true;
  const push = async (settle: (task: TaskState) => WorkRecord | null) => {
    let recorded: WorkRecord[] = [];
    const pushed = await ledger.update(async (task, commit) => {
      if (!leaseOf(task, record.lease)) return null;
      const settled = settle(task);
      if (!settled) throw new IncumbentMovedError();
      const entry = (result.more ?? []).reduce(followedBy(task, settled.lease), entryOf(task, settled, logs));
      recorded = entry.records.filter(isWork);
      const notebook = result.notebook && {
        [NOTEBOOK_FILE]: await mergedNotebook(project.git, commit, result.notebook),
      };
      return {
        ...entry,
        files: { ...entry.files, ...notebook },
        objectsFrom: project.dir,
        ...(!withRefs && { refs: {} }),
      };
    });
    return pushed ? recorded : [];
  };

  if ((record.type === "round" || record.type === "combined") && record.commit)
    await project.uploadLfs(record.commit, record.parent);
  const asPlanned = (task: TaskState) => settled(task, record, start, result.gain ?? 0);
  try {
    return await push(asPlanned);
  } catch (error) {
    if (error instanceof BranchMoved) return push((task) => afterPush(task, record, start, result.gain ?? 0));
    // A job's token may be refused a new ref once the default branch's workflows differ from the task's.
    if (!(error instanceof PushRefused && /refusing to allow .* workflow/.test(error.message))) throw error;
    withRefs = false;
    return push(asPlanned);
  }
}

/** Adds one more record of the same lease to an entry. */
const followedBy =
  (task: TaskState, lease: string) =>
  (entry: Entry, { record, logs }: Pick<Result, "record" | "logs">): Entry => {
    const { records, files } = entryOf(foldAll(task, entry.records), { ...record, lease }, logs);
    return { ...entry, records: [...entry.records, ...records], files: { ...entry.files, ...files } };
  };

function settled(task: TaskState, record: WorkRecord, start: LaneState, gain: number): WorkRecord | null {
  if (record.type === "round") return settleRound(task, record, gain);
  if (record.type === "combined") return record.parent === task.branch.head ? record : null;
  if (record.type === "reverted" && task.status === "done") return givenUp(record, "the task had ended");
  return settleRun(task, record, start.branch.head);
}

/** Only a commit that was measured may be kept, and the combination with what a person pushed was not. */
function afterPush(task: TaskState, record: WorkRecord, start: LaneState, gain: number): WorkRecord | null {
  const pushed = { code: "pushed" } as const;
  if (record.type === "round") return hasOtherLanes(start) ? waiting(record, gain) : notKept(task, record, pushed);
  return record.type === "reverted" ? givenUp(record, `${describeHindrance(pushed)}. Write the command again`) : null;
}

function givenUp(
  { at, lease, spend, order, round }: Extract<WorkRecord, { type: "reverted" }>,
  why: string,
): WorkRecord {
  return { type: "order-failed", at, lease, spend, order, reason: `Round ${round} stays, since ${why}.` };
}
