// Every hosted job is billed as a whole minute, so the poll's schedule is on only while a task needs it.
import { type Repository, unlessRefused } from "./client.ts";
import { DREAM_WORKFLOW, listWorkflows, POLL_WORKFLOW } from "./runs.ts";

/** The state of each of the repository's workflows, such as `active`, by its file's name. */
export async function workflowStates(repository: Repository): Promise<Map<string, string>> {
  return new Map(
    (await listWorkflows(repository)).map(({ path, state }) => [path.slice(path.lastIndexOf("/") + 1), state]),
  );
}

/** Turns the poll on, and the dream if GitHub turned it off in an idle repository. A dream that a person turned off stays off. */
export async function turnSchedulesOn(repository: Repository): Promise<void> {
  const { octokit, name } = repository;
  for (const [file, state] of (await unlessRefused(workflowStates(repository))) ?? []) {
    const isOff =
      file === POLL_WORKFLOW ? state !== "active" : file === DREAM_WORKFLOW && state === "disabled_inactivity";
    if (isOff) await unlessRefused(octokit.rest.actions.enableWorkflow({ ...name, workflow_id: file }));
  }
}

/** GitHub refuses if it is off already. */
export async function turnPollOff({ octokit, name }: Repository): Promise<void> {
  await unlessRefused(octokit.rest.actions.disableWorkflow({ ...name, workflow_id: POLL_WORKFLOW }));
}
