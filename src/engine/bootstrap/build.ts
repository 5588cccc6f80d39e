import { fenced, head, inline } from "../base/text/text.ts";
import { briefFor } from "../brief/briefing.ts";
import { type Job, type Result, stampOf } from "../job/job.ts";
import { describeReasons } from "../records/reasons.ts";
import { PLAN_FOLDER } from "../state/state.ts";
import { folderCandidate, haveWritten } from "./written.ts";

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
