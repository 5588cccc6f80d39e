import { isDeepStrictEqual } from "node:util";
import { BlockedError } from "../../engine/base/errors.ts";
import type { TaskState } from "../../engine/state/state.ts";
import type { RunStatus } from "../../engine/task/decide.ts";
import { isRefusal, type Repository, refusalText, statusOf, unlessMissing } from "./client.ts";

export const ROUND_WORKFLOW = "loopwright-round.yml";
/** People know the poll as the sweep, which in the code means an optimiser's runs. */
export const POLL_WORKFLOW = "loopwright-sweep.yml";
export const DREAM_WORKFLOW = "loopwright-dream.yml";

/** The workflows that the repository has now. GitHub also lists those whose file is gone. */
export async function listWorkflows({ octokit, name }: Repository): Promise<{ path: string; state: string }[]> {
  const workflows = await octokit.paginate(octokit.rest.actions.listRepoWorkflows, { ...name, per_page: 100 });
  return workflows.filter(({ state }) => state !== "deleted");
}

/** Starts a workflow on the default branch. Returns GitHub's words if it refuses. */
export async function dispatchWorkflow(
  repository: Repository,
  file: string,
  inputs: Record<string, string>,
): Promise<string | null> {
  const ref = await repository.defaultBranch();
  try {
    await repository.octokit.rest.actions.createWorkflowDispatch({
      ...repository.name,
      workflow_id: file,
      ref,
      inputs,
    });
    return null;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return refusalText(error);
  }
}

/**
 * Starts the round workflow on the task's runners. Returns GitHub's words if it refuses. No token travels in the
 * inputs: a round uses its own job's.
 */
export const dispatchJob = (repository: Repository, task: TaskState, lease: string): Promise<string | null> =>
  dispatchWorkflow(repository, ROUND_WORKFLOW, {
    task: task.id,
    lease,
    "runs-on": JSON.stringify(task.settings.runsOn),
  });

export async function dispatchRound(repository: Repository, task: TaskState, lease: string): Promise<void> {
  const refusal = await dispatchJob(repository, task, lease);
  if (refusal === null) return;
  throw new BlockedError({
    reason: `GitHub would not start ${ROUND_WORKFLOW}: ${refusal}.`,
    fix: `Check that .github/workflows/${ROUND_WORKFLOW} is on ${await repository.defaultBranch()} and enabled, with the template's inputs, and that Loopwright has the permission actions: write.`,
  });
}

/** What a run of the round workflow was dispatched for, by the `run-name` of its template. Empty for any other run. */
export function dispatchOf({ display_title: title }: { display_title: string }): { task: string; lease: string } {
  const [, task = "", lease = ""] = /task (\S+), lease (\S+)$/.exec(title) ?? [];
  return { task, lease };
}

interface Run {
  id: number;
  status: string | null;
  conclusion: string | null;
  display_title: string;
}

/** What became of the job for each lease. One list serves all lanes. */
export async function runStatuses({ octokit, name }: Repository, task: TaskState): Promise<Record<string, RunStatus>> {
  const { actions } = octokit.rest;
  const needsList = task.lanes.leases.length > 1 || task.lanes.leases.some(({ holder }) => !holder?.runId);
  const query = { ...name, workflow_id: ROUND_WORKFLOW, per_page: 100 };
  const list = async (filter = {}) =>
    (await unlessMissing(actions.listWorkflowRuns({ ...query, ...filter })))?.data.workflow_runs ?? [];
  const listed: Run[] = needsList ? await list() : [];
  // A job that has long waited for a runner is no longer among the newest.
  if (listed.length === query.per_page && task.lanes.leases.some(({ holder }) => !holder))
    listed.push(...(await list({ status: "queued" })).filter(({ id }) => !listed.some((run) => run.id === id)));
  const statuses: Record<string, RunStatus> = {};
  for (const { id, holder } of task.lanes.leases) {
    const runId = holder?.runId;
    // Until a job has taken its lease, its run can be found only by its title.
    const ours = listed.filter((run) =>
      runId ? run.id === runId : isDeepStrictEqual(dispatchOf(run), { task: task.id, lease: id }),
    );
    const unlisted =
      runId && ours.length === 0 && (await unlessMissing(actions.getWorkflowRun({ ...name, run_id: runId })));
    statuses[id] = statusAmong(unlisted ? [unlisted.data] : ours, listed);
  }
  return statuses;
}

function statusAmong(ours: Run[], listed: Run[]): RunStatus {
  const unfinished = ours.filter(({ status }) => status !== "completed");
  if (unfinished.length === 0)
    return ours[0] ? { kind: "ended", how: ours[0].conclusion ?? "completed" } : { kind: "missing" };
  const ids = unfinished.map(({ id }) => id);
  const running = ({ status }: Run) => status === "in_progress";
  return unfinished.some(running) ? { kind: "active", ids } : { kind: "queued", ids, othersRun: listed.some(running) };
}

/** False if it has ended meanwhile. `force` also stops the jobs that would follow a cancelled one. */
export async function cancelRun({ octokit: { rest }, name }: Repository, id: number, force = false): Promise<boolean> {
  const cancel = force ? rest.actions.forceCancelWorkflowRun : rest.actions.cancelWorkflowRun;
  try {
    return (await unlessMissing(cancel({ ...name, run_id: id }))) !== null;
  } catch (error) {
    if (statusOf(error) === 409) return false;
    throw error;
  }
}
