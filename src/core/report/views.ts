import type { Obstacle } from "../errors.ts";
import { experimentBranch, ledgerBranch } from "../refs.ts";
import type { RoundRow, TaskState } from "../state.ts";
import { plural } from "../text/cut.ts";
import { code, fenced, inline } from "../text/inert.ts";
import { formatMetric } from "../text/number.ts";
import { caveatsOf, claimLine, planLine } from "./claim.ts";
import { paragraphs, table } from "./evaluation.ts";
import { resultLine, spendLine, waitLine, workName } from "./progress.ts";

// What GitHub shows of a task. All of it can be rebuilt from the ledger.

/** `site` is the repository's address on the web. */
export function statusComment(task: TaskState, site: string, pullRefusal: string | null): string {
  const compare = `${site}/compare/${encodeURI(task.base.branch)}...${experimentBranch(task.id)}?expand=1`;
  return paragraphs(
    `### Loopwright: ${task.status}`,
    activity(task),
    findings(task),
    task.status === "running" && inline(planLine(task)),
    table(
      ["Pull request", "Spent", "Record"],
      [
        [
          task.pull ? `#${task.pull.number}` : `[open it by hand](${compare})`,
          inline(spendLine(task)),
          ledgerLink(task, site),
        ],
      ],
    ),
    pullRefusal &&
      `GitHub would not open the pull request (${inline(pullRefusal)}). The task goes on without it. To allow it, tick "Allow GitHub Actions to create and approve pull requests" under Settings > Actions > General.`,
    roundsTable(task, task.recent.slice(-5)),
    task.guidance.length > 0 &&
      task.status !== "done" &&
      `Guidance waiting for a round: ${plural(task.guidance.length, "comment")}.`,
    task.status === "running" &&
      `Comment here or on the pull request to guide the next round. Remove the ${code(task.settings.label)} label to pause, or close this issue to stop.`,
  );
}

export function pullBody(task: TaskState, site: string): string {
  const heading = (title: string, shown: number, all: number) =>
    `### ${title}${shown < all ? ` (the last ${shown} of ${all})` : ""}`;
  return paragraphs(
    findings(task),
    activity(task, false),
    `For #${task.issue}. Spent: ${inline(spendLine(task))}. Every brief, log and report is in the ${ledgerLink(task, site)}.`,
    task.kept.length > 0 && heading("Kept changes", task.kept.length, task.tally.kept),
    roundsTable(task, task.kept),
    task.recent.length > 0 && heading("Rounds", task.recent.length, task.rounds),
    roundsTable(task, task.recent),
  );
}

/** The comment for the two moments that deserve a notification: the task ends, or it needs a person. */
export function stopNotice(task: TaskState): string {
  if (task.status !== "done") return paragraphs("### Loopwright needs you", activity(task));
  const review = task.pull ? `Review #${task.pull.number}` : `Review the branch ${code(experimentBranch(task.id))}`;
  return paragraphs(
    "### Loopwright has finished",
    `${activity(task)} Spent: ${inline(spendLine(task))}.`,
    findings(task),
    task.tally.kept > 0
      ? `${review}, which holds the kept changes. To go further, merge it and label a new issue.`
      : "To try again, label a new issue.",
  );
}

/** The comment on an issue whose task could not start. */
export function startRefusal({ reason, fix, log }: Obstacle): string {
  return paragraphs("### Loopwright did not start", inline(reason, 1000), log && fenced(log), inline(fix, 1000));
}

export const claimReport = (task: TaskState): string =>
  paragraphs(`## The claim, after round ${task.rounds}`, findings({ ...task, status: "done" }));

/** The claim leads. The search's own numbers flatter the result, so they never do. */
function findings(task: TaskState): string {
  const searching = task.settings.evaluation.metric ? "No gain is confirmed yet." : "";
  const lead = claimLine(task) || searching;
  const caveats = caveatsOf(task).map((caveat) => `- ${inline(caveat, 600)}`);
  return paragraphs(lead && `**${inline(lead, 900)}**`, inline(resultLine(task), 600), caveats.join("\n")).trimEnd();
}

function activity(task: TaskState, withLog = true): string {
  const { stop, lease, faults, settings } = task;
  const relabel = `the ${code(settings.label)} label`;
  if (task.status === "done") return `Stopped: ${inline(stop?.reason ?? "")}.`;
  if (task.status === "paused") return `Paused: ${inline(stop?.reason ?? "")}. Add ${relabel} again to resume.`;
  if (task.status === "blocked" && stop) {
    const fix = `**To fix:** ${inline(stop.fix ?? "", 1000)} To resume, remove ${relabel} and add it again.`;
    return paragraphs(`Blocked: ${inline(stop.reason, 1000)}`, withLog && stop.log && fenced(stop.log), fix).trimEnd();
  }
  const trouble = faults ? ` The last attempt failed: ${inline(faults.last.reason, 500)}` : "";
  if (!lease) return inline(waitLine(task), 600) || `Waiting.${trouble}`;
  const runner = lease.claim ? inline(lease.claim.runner) : `a runner labelled ${settings.runsOn.map(code).join(", ")}`;
  return `${lease.claim ? "Running" : "Dispatched"} ${workName(task)} ${lease.claim ? "on" : "to"} ${runner}.${trouble}`;
}

const ledgerLink = ({ id }: TaskState, site: string): string => `[ledger](${site}/tree/${ledgerBranch(id)})`;

function roundsTable({ settings, search }: TaskState, rows: RoundRow[]): string {
  const { metric } = settings.evaluation;
  return table(
    ["Round", "Verdict", metric ? inline(metric) : "Result", "Idea"],
    rows.map(({ number, checkUrl, verdict, metric: value, reason, idea }) => [
      checkUrl ? `[${number}](${checkUrl})` : String(number),
      search.prunedRounds.includes(number) ? "kept, then pruned" : verdict === "kept" ? "**kept**" : verdict,
      metric ? (value === null ? "" : formatMetric(value)) : inline(reason, 80),
      inline(idea, 160),
    ]),
  );
}
