import type { Agents } from "../agents/choose.ts";
import type { Round } from "../agents/job.ts";
import { head } from "../base/text/cut.ts";
import { fenced, inline } from "../base/text/inert.ts";
import { briefFor } from "../brief/briefing.ts";
import { applyEdits } from "../checkout/edits.ts";
import { PLAN_FOLDER } from "../state/build.ts";
import type { Outcome } from "../work/result.ts";
import { folderCandidate, haveWritten } from "./folder.ts";

const SUMMARY_PLAN_BYTES = 2000;
const SUMMARY_ROUNDS = 30;

/** Build mode begins with research and a plan, which spends no round. */
export async function runBuildPlan(round: Round, { proposer }: Agents): Promise<Outcome> {
  const { bench, task, meter } = round;
  const brief = await briefFor(round, "build-plan", null);
  const written = await haveWritten(round, proposer, "build-plan", task.head, brief);
  if (written.kind !== "edited") return written;
  const plan = await folderCandidate(round, task.head, written.edits, PLAN_FOLDER);
  if (plan.kind !== "ready")
    bench.around.observer.notice(
      `There is no plan in ${PLAN_FOLDER}/, so the rounds go without. ${plan.judgement.reason}`,
    );
  const commit =
    plan.kind === "ready"
      ? await bench.project.keep(plan.tree, task.head, `Plan the build\n\nLoopwright-Task: ${task.id}\n`)
      : task.head;
  const logs = { "brief.md": bench.secrets.mask(brief.text), "agent.log": written.transcript };
  return { kind: "result", result: { record: { type: "build-planned", ...meter.stamp(), commit }, logs } };
}

/** The evaluation runs. The plan leaves the branch, a summary goes into the ledger, and the baseline comes next. */
export async function runBuildEnd({ bench, task, meter, history, incumbent }: Round): Promise<Outcome> {
  const { project, workspace } = bench;
  const paths = [...incumbent.files.keys()].filter((path) => path.startsWith(`${PLAN_FOLDER}/`)).sort();
  const main = paths.find((path) => /\/PLAN\.md$/i.test(path)) ?? paths[0];
  const [plan] = await project.git.read(main ? [`${task.head}:${main}`] : []);
  const kept = history.filter(({ verdict }) => verdict === "kept").slice(-SUMMARY_ROUNDS);
  const summary = [
    `## The build\n\nThe evaluation first ran through after round ${task.rounds}.`,
    kept.map(({ number, idea }) => `- Round ${number}: ${inline(idea, 160)}`).join("\n"),
    plan && `The plan, all of which is in commit ${task.head}:\n\n${fenced(head(plan.toString(), SUMMARY_PLAN_BYTES))}`,
  ];

  applyEdits(
    workspace.dirs.checkout,
    paths.map((path) => ({ path, base64: null, executable: false })),
  );
  const message = `Remove the plan, now that it is built\n\nLoopwright-Task: ${task.id}\n`;
  const commit =
    (paths.length > 0 && (await project.commit(task.head, workspace.dirs.checkout, paths, message))) || task.head;
  return {
    kind: "result",
    result: {
      record: { type: "built", ...meter.stamp(), commit, summary: `${summary.filter(Boolean).join("\n\n")}\n` },
      logs: {},
    },
  };
}
