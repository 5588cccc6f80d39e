import { fenced, head, inline } from "../base/text/text.ts";
import { briefFor } from "../brief/briefing.ts";
import type { Brief } from "../brief/pure/brief.ts";
import type { Edits } from "../checkout/edits.ts";
import { type Candidate, commitEdits } from "../job/candidate.ts";
import { type Edited, editedSchema, editOnce, type Job, type Result, stampOf } from "../job/job.ts";
import { describeReasons } from "../records/reasons.ts";
import { SetbackError } from "../records/setback.ts";
import { PLAN_FOLDER, type TaskState } from "../state/state.ts";

const SUMMARY_PLAN_BYTES = 2000;
const SUMMARY_ROUNDS = 30;

/** Build mode begins with research and a plan, which spends no round. */
export async function planBuild(job: Job): Promise<Result> {
  const { checkout, task } = job;
  const brief = await briefFor(job, "build-plan", null);
  const written = await haveWritten(job, "build-plan", task.branch.head, brief);
  const plan = await folderCandidate(job, task.branch.head, written.edits, PLAN_FOLDER);
  if (plan.kind !== "ready")
    checkout.context.observer.notice(
      `There is no plan in ${PLAN_FOLDER}/, so the rounds go without. ${describeReasons([plan.refusal])}`,
    );
  const commit =
    plan.kind === "ready"
      ? await checkout.project.keep(plan.tree, task.branch.head, `Plan the build\n\nLoopwright-Task: ${task.id}\n`)
      : task.branch.head;
  const logs = { "brief.md": checkout.secrets.mask(brief.text), "agent.log": written.transcript };
  return { record: { type: "build-planned", ...stampOf(job), commit }, logs };
}

/** The evaluation runs. The plan leaves the branch, a summary goes into the ledger, and the baseline comes next. */
export async function endBuild(job: Job): Promise<Result> {
  const { checkout, task, history } = job;
  const { project } = checkout;
  const { files } = await project.snapshot(task.branch.head);
  const paths = [...files.keys()].filter((path) => path.startsWith(`${PLAN_FOLDER}/`)).sort();
  const main = paths.find((path) => /\/PLAN\.md$/i.test(path)) ?? paths[0];
  const [plan] = await project.git.read(main ? [`${task.branch.head}:${main}`] : []);
  const kept = history.filter(({ verdict }) => verdict === "kept").slice(-SUMMARY_ROUNDS);
  const summary = [
    `## The build\n\nThe evaluation first ran through after round ${task.progress.rounds}.`,
    kept.map(({ number, idea }) => `- Round ${number}: ${inline(idea, 160)}`).join("\n"),
    plan &&
      `The plan, all of which is in commit ${task.branch.head}:\n\n${fenced(head(plan.toString(), SUMMARY_PLAN_BYTES))}`,
  ];

  checkout.apply(paths.map((path) => ({ path, base64: null, executable: false })));
  const message = `Remove the plan, now that it is built\n\nLoopwright-Task: ${task.id}\n`;
  const commit = (await checkout.commit(task.branch.head, paths, message)) ?? task.branch.head;
  return {
    record: { type: "built", ...stampOf(job), commit, summary: `${summary.filter(Boolean).join("\n\n")}\n` },
    logs: {},
  };
}

// Jobs that prepare a task: each has an agent write files, of which the harness commits a named part.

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
