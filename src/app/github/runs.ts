import { BlockedError } from "../../core/errors.ts";
import type { RunStatus } from "../../core/snapshot.ts";
import type { TaskState } from "../../core/state.ts";
import { isRefusal, refusalText, statusOf, unlessMissing } from "./client.ts";
import type { Repository } from "./repository.ts";

const ROUND_WORKFLOW = "loopwright-round.yml";

export async function dispatchRound(repository: Repository, task: TaskState, lease: string): Promise<void> {
  const ref = await repository.defaultBranch();
  const inputs = { task: task.id, lease, "runs-on": JSON.stringify(task.settings.runsOn) };
  try {
    await repository.octokit.rest.actions.createWorkflowDispatch({
      ...repository.name,
      workflow_id: ROUND_WORKFLOW,
      ref,
      inputs,
    });
  } catch (error) {
    if (!isRefusal(error)) throw error;
    throw new BlockedError({
      reason: `GitHub would not start ${ROUND_WORKFLOW}: ${refusalText(error)}.`,
      fix: `Check that .github/workflows/${ROUND_WORKFLOW} is on ${ref} and enabled, with the template's inputs, and that Loopwright has the permission actions: write.`,
    });
  }
}

/** What became of the job for `lease`. Before it has claimed the lease, it is known only by its run's name. */
export async function runStatus(
  { octokit, name }: Repository,
  task: string,
  lease: NonNullable<TaskState["lease"]>,
): Promise<RunStatus> {
  const runId = lease.claim?.runId;
  const listed = runId
    ? [(await unlessMissing(octokit.rest.actions.getWorkflowRun({ ...name, run_id: runId })))?.data ?? []].flat()
    : ((
        await unlessMissing(
          octokit.rest.actions.listWorkflowRuns({ ...name, workflow_id: ROUND_WORKFLOW, per_page: 100 }),
        )
      )?.data.workflow_runs ?? []);
  const ours = listed.filter((run) => runId || run.display_title.endsWith(`task ${task}, lease ${lease.id}`));
  const unfinished = ours.filter(({ status }) => status !== "completed");
  if (unfinished.length === 0)
    return ours[0] ? { kind: "ended", how: ours[0].conclusion ?? "completed" } : { kind: "missing" };
  const ids = unfinished.map(({ id }) => id);
  const running = ({ status }: { status: string | null }) => status === "in_progress";
  return unfinished.some(running) ? { kind: "active", ids } : { kind: "queued", ids, othersRun: listed.some(running) };
}

export async function cancelRuns({ octokit, name }: Repository, ids: number[]): Promise<void> {
  for (const id of ids) {
    await unlessMissing(octokit.rest.actions.cancelWorkflowRun({ ...name, run_id: id })).catch((error: unknown) => {
      // It has ended meanwhile.
      if (statusOf(error) !== 409) throw error;
    });
  }
}
