import { z } from "zod";
import type { Agent } from "../agents/choose.ts";
import { runEditingJob } from "../agents/edit.ts";
import { setbackOf } from "../agents/failures.ts";
import type { Round } from "../agents/job.ts";
import type { Brief } from "../brief/pure/brief.ts";
import { applyEdits, type Edits, editsSchema } from "../checkout/edits.ts";
import type { TaskState } from "../state/state.ts";
import { buildCandidate, type Candidate } from "../work/candidate.ts";
import type { Setback } from "../work/result.ts";

// Jobs that prepare a task: each has an agent write files, of which the harness commits a named part.

const writtenSchema = z.object({
  kind: z.literal("edited"),
  note: z.string(),
  transcript: z.string(),
  edits: editsSchema,
});
export type Written = z.infer<typeof writtenSchema>;

/** Checks `commit` out. Where setup cannot work yet, there is no environment. */
async function checkOut({ bench }: Pick<Round, "bench">, commit: string): Promise<Round["incumbent"]> {
  const prepared = await bench.prepare(commit);
  return prepared.kind === "ready" ? prepared.snapshot : bench.workspace.checkout(commit);
}

/** An agent's edits to `commit`, paid for once. */
export async function haveWritten(
  round: Round,
  agent: Agent,
  purpose: string,
  commit: string,
  brief: Pick<Brief, "text" | "notes">,
): Promise<Written | Setback> {
  const step = `${purpose} ${await round.bench.project.treeOf(commit)} ${brief.text}`;
  const found = round.receipts.find(step, writtenSchema);
  if (found) return found;
  await checkOut(round, commit);
  const done = await runEditingJob(round, agent, purpose, brief);
  if (done.kind === "failed") return setbackOf(agent, done);
  round.receipts.put(step, done);
  return done;
}

/** What a file is called says nothing here, since none of this is a change to the project that anyone keeps unread. */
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
export async function candidateOf(round: Round, commit: string, edits: Edits, edit: string[]): Promise<Candidate> {
  const snapshot = await round.bench.workspace.checkout(commit);
  applyEdits(round.bench.workspace.dirs.checkout, edits);
  return buildCandidate(round.bench, unguarded(round.task, edit), snapshot, "A step before the baseline");
}

/** The same for the edits inside `folder`. Any others are dropped. */
export const folderCandidate = (round: Round, commit: string, edits: Edits, folder: string): Promise<Candidate> =>
  candidateOf(
    round,
    commit,
    edits.filter(({ path }) => path.startsWith(`${folder}/`)),
    [`${folder}/**`],
  );
