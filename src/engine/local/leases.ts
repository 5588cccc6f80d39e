import { Recovery } from "../job/recovery.ts";
import { Ledger } from "../ledger/ledger.ts";
import { foldAll } from "../state/fold.ts";
import type { TaskState } from "../state/state.ts";
import { type RunStatus, releaseLostLeases } from "../task/decide.ts";
import type { Others } from "../task/sharing.ts";
import { isDriven } from "./driver.ts";
import type { LocalRepository } from "./repository.ts";

// A local task's jobs ran on this machine, so what a dead one spent is known at once, and nothing need be held for it.

/** What became of each of the task's leases, by `runOf`, with the bill of any that a dead process had taken. */
export function localRuns(
  { remote }: LocalRepository,
  task: TaskState,
  runOf: (lease: string) => RunStatus = () => ({ kind: "abandoned" }),
): Record<string, RunStatus> {
  const recovery = new Recovery(remote.cacheDir, task.id);
  const statuses = task.lanes.leases.map(({ id, holder }): [string, RunStatus] => {
    const run = runOf(id);
    const isDead = run.kind === "abandoned" || run.kind === "ended";
    return [id, holder && isDead ? { ...run, bill: recovery.billOf(task, id) } : run];
  });
  return Object.fromEntries(statuses);
}

/** `others`, where a task that no process drives wants nothing and has its bills in place of its leases. */
export async function withoutDeadLeases(repo: LocalRepository, others: Others, now: string): Promise<Others> {
  const rivals: TaskState[] = [];
  for (const rival of others.rivals) rivals.push(await settled(repo, rival, now));
  return { ...others, rivals };
}

async function settled(repo: LocalRepository, task: TaskState, now: string): Promise<TaskState> {
  const isAtRest = task.status !== "running" && task.lanes.leases.length === 0;
  if (isAtRest || (await isDriven(repo, task.id))) return task;
  const lost = releaseLostLeases(task, { runs: localRuns(repo, task), now });
  // Its process may have recorded its work and left since it was read, and a recorded bill is deleted.
  const latest = await new Ledger(repo.remote, task.id).refresh();
  if (latest && latest.records !== task.records) return settled(repo, latest, now);
  return foldAll(task, [...lost, { type: "paused", at: now, cause: { code: "interrupted" } }]);
}
