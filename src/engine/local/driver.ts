// One process at a time drives a local task. Its lock is in the git folder, which is all that containers must share.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../base/errors.ts";
import { isLocked, tryLock, type Unlock, withLock } from "../base/system/lock.ts";
import { describeCause } from "../records/reasons.ts";
import type { TaskState } from "../state/state.ts";
import type { LocalRepository } from "./repository.ts";

const folderOf = ({ remote }: LocalRepository): string => join(remote.url, "loopwright");

/** The folder is made here so that other users of the repository can enter it. */
function lockPath(checkout: LocalRepository, name: string): string {
  mkdirSync(folderOf(checkout), { recursive: true });
  return join(folderOf(checkout), name);
}

export const isDriven = (checkout: LocalRepository, task: string): Promise<boolean> =>
  isLocked(join(folderOf(checkout), task));

/** The task as it is now. A driver that was killed could not record that it stopped. */
export async function asItStands(checkout: LocalRepository, task: TaskState): Promise<TaskState> {
  if (task.status !== "running" || task.issue !== null || (await isDriven(checkout, task.id))) return task;
  const cause = { code: "interrupted" } as const;
  return {
    ...task,
    lanes: { ...task.lanes, leases: [] },
    status: "paused",
    stop: { cause, reason: describeCause(cause), at: task.startedAt, record: task.records },
  };
}

/** Null if another process drives the task. */
export async function tryDriverLock(checkout: LocalRepository, task: string): Promise<Unlock | null> {
  for (;;) {
    const unlock = await tryLock(lockPath(checkout, task));
    // A process that only asks whether the task is driven is in the way for an instant.
    if (unlock || (await isDriven(checkout, task))) return unlock;
  }
}

export async function takeDriverLock(checkout: LocalRepository, task: string): Promise<Unlock> {
  const unlock = await tryDriverLock(checkout, task);
  if (unlock) return unlock;
  throw new InputError(
    `Another process is running task ${task}. Watch it with "loopwright status", or guide it with "loopwright resume --no-run --message TEXT".`,
  );
}

/** Two runs that start together must not choose the same number. */
export const withNewTaskLock = <Result>(checkout: LocalRepository, work: () => Promise<Result>): Promise<Result> =>
  withLock(lockPath(checkout, "new-task"), work);
