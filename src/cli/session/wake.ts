import { Repository, refusalText } from "../../app/github/client.ts";
import { dispatchWorkflow, POLL_WORKFLOW } from "../../app/github/runs.ts";
import { turnSchedulesOn } from "../../app/github/schedules.ts";
import { oneLine } from "../../engine/base/text/text.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";
import type { TaskState } from "../../engine/state/state.ts";
import { findOrigin } from "./origin.ts";

/**
 * Follows a push to the ledger of a task on GitHub, which starts no workflow. A task that was at rest has no job and
 * no sweep, so one is started. Returns what to tell the person.
 */
export async function wakeOnGitHub(repo: LocalRepository, task: TaskState, remoteName: string | null): Promise<string> {
  if (task.lanes.leases.length > 0 || task.bot !== null)
    return "The task takes this up when its round in flight ends, or at the next sweep.";
  if (task.status !== "running") return "The task takes this up when it goes on.";
  const hindrance = await startSweep(repo, remoteName ?? "origin").catch((error: unknown) =>
    oneLine(refusalText(error), 200),
  );
  return hindrance === null
    ? "Started a sweep on GitHub, which takes this up."
    : `No job on GitHub could be started (${hindrance}). Comment "/loop budget" on issue ${task.issue} to start one, or the task may wait until tonight.`;
}

/** Returns why not, if it could not. */
async function startSweep(repo: LocalRepository, remoteName: string): Promise<string | null> {
  const origin = await findOrigin(repo, remoteName);
  if ("lack" in origin) return "there is no GH_TOKEN or gh login for it";
  const repository = new Repository(origin.site, origin.fullName, origin.token, null);
  await turnSchedulesOn(repository);
  return dispatchWorkflow(repository, POLL_WORKFLOW, {});
}
