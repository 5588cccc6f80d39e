// One process at a time drives a local task. Its lock is in the git folder, so containers that share that folder see
// it.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../base/errors.ts";
import { isLocked, tryLock, type Unlock, withLock } from "../base/system/lock.ts";
import { describeCause } from "../records/reasons.ts";
import type { LedgerRecord } from "../records/records.ts";
import { experimentBranch } from "../records/refs.ts";
import { foldAll } from "../state/fold.ts";
import type { TaskState } from "../state/state.ts";
import type { LocalRepository } from "./repository.ts";

const folderOf = ({ remote }: LocalRepository): string => join(remote.url, "loopwright");

/** The folder is made here so that other users of the repository can enter it. */
function lockPath(repo: LocalRepository, name: string): string {
  mkdirSync(folderOf(repo), { recursive: true });
  return join(folderOf(repo), name);
}

/** Where a detached driver writes its output. No sandbox shows this folder. */
export const logPath = (repo: LocalRepository, task: string): string => join(folderOf(repo), `${task}.log`);

export const activityPath = (repo: LocalRepository, task: string): string => join(folderOf(repo), `${task}.now.json`);

export const isDriven = (repo: LocalRepository, task: string): Promise<boolean> => isLocked(join(folderOf(repo), task));

/**
 * Shows a running local task as paused if no process drives it, since a killed driver cannot record that it stopped.
 * Shows a finished one without its claim if its branch has moved.
 */
export async function asItStands(repo: LocalRepository, task: TaskState): Promise<TaskState> {
  if (task.status === "done") return foldAll(task, await movesOf(repo, task));
  if (task.status !== "running" || task.issue !== null || (await isDriven(repo, task.id))) return task;
  const cause = { code: "interrupted" } as const;
  return {
    ...task,
    lanes: { ...task.lanes, leases: [] },
    status: "paused",
    stop: { cause, reason: describeCause(cause), at: task.startedAt, record: task.records },
  };
}

/** The record of what a person has done to the branch of a finished local task, if anything. */
export async function movesOf(
  repo: LocalRepository,
  { id, issue, status, branch }: TaskState,
): Promise<LedgerRecord[]> {
  if (status !== "done" || issue !== null || !branch.incumbent) return [];
  const [tip] = await repo.tips(`refs/heads/${experimentBranch(id)}`);
  if (!tip || tip.sha === (branch.movedTo ?? branch.head)) return [];
  return [{ type: "branch-moved", at: new Date().toISOString(), commit: tip.sha }];
}

/** Null if another process drives the task. */
export async function tryDriverLock(repo: LocalRepository, task: string): Promise<Unlock | null> {
  for (;;) {
    const unlock = await tryLock(lockPath(repo, task));
    // `isDriven` in another process holds the lock briefly, so a failed try is repeated unless there is a driver.
    if (unlock || (await isDriven(repo, task))) return unlock;
  }
}

export async function takeDriverLock(repo: LocalRepository, task: string): Promise<Unlock> {
  const unlock = await tryDriverLock(repo, task);
  if (unlock) return unlock;
  throw new InputError(
    `Another process is running task ${task}. Watch it with "loopwright status", or guide it with "loopwright resume --message TEXT".`,
  );
}

/** Two runs that start together must not choose the same number. */
export const withNewTaskLock = <Result>(repo: LocalRepository, work: () => Promise<Result>): Promise<Result> =>
  withLock(lockPath(repo, "new-task"), work);
