// Jobs that prepare a task each have an agent write files, of which the harness commits a named part.

import type { Brief } from "../brief/pure/brief.ts";
import type { Edits } from "../checkout/edits.ts";
import { type Candidate, commitEdits } from "../job/candidate.ts";
import { type Edited, editedSchema, editOnce, type Job } from "../job/job.ts";
import { SetbackError } from "../records/setback.ts";
import type { TaskState } from "../state/state.ts";

/** An agent's edits to `commit`, paid for once. */
export async function haveWritten(
  job: Job,
  purpose: string,
  commit: string,
  brief: Pick<Brief, "text" | "notes">,
): Promise<Edited> {
  const step = `${purpose} ${await job.checkout.project.treeOf(commit)} ${brief.text}`;
  return job.checkpoint.once(step, editedSchema, async () => {
    await job.checkout.prepare(commit);
    const done = await editOnce(job, purpose, brief);
    if (done.kind === "failed") throw new SetbackError(done.setback);
    return done;
  });
}

/** The policy goes by file names, which say nothing here: a person reads these files before anything is kept. */
function unguarded(task: TaskState, edit: string[]): TaskState {
  const { policy, evaluation } = task.settings;
  const opened = {
    "edit-reward": "allow",
    "edit-evaluation": "allow",
    "edit-environment": "allow",
    "edit-policy": "allow",
  } as const;
  return {
    ...task,
    settings: {
      ...task.settings,
      evaluation: { ...evaluation, edit },
      policy: { ...policy, actions: { ...policy.actions, ...opened } },
    },
  };
}

/** A candidate of `edits` on `commit`, held to `edit`. */
export async function candidateOf(
  { checkout, task }: Job,
  commit: string,
  edits: Edits,
  edit: string[],
): Promise<Candidate> {
  return commitEdits(
    checkout,
    unguarded(task, edit),
    await checkout.reset(commit, edits),
    "A step before the baseline",
  );
}

/** The same for the edits inside `folder`. Any others are dropped. */
export const folderCandidate = (job: Job, commit: string, edits: Edits, folder: string): Promise<Candidate> =>
  candidateOf(
    job,
    commit,
    edits.filter(({ path }) => path.startsWith(`${folder}/`)),
    [`${folder}/**`],
  );
