import type { Obstacle } from "../base/errors.ts";
import { bullets, paragraphs, table } from "../base/text/blocks.ts";
import { code, fenced, inline, listSome, plural } from "../base/text/text.ts";
import { isLiveCheck } from "../config/live-check.ts";
import { budgetIn } from "../records/reasons.ts";
import { experimentBranch, ledgerBranch } from "../records/refs.ts";
import type { RoundRow } from "../state/parts/progress.ts";
import type { Notice } from "../state/parts/publishing.ts";
import { formatLevel, holdersOf, type TaskState } from "../state/state.ts";
import { caveatList } from "./parts/caveats.ts";
import { fateOf, holdsChange } from "./parts/changes.ts";
import { claimLine, hasFailedClaim, pairsSection, planLine } from "./parts/claim.ts";
import { ablationLines } from "./parts/credit.ts";
import { questionsOf } from "./parts/draft.ts";
import { barsSentence, type MergeBar } from "./parts/merge.ts";
import { moneyLine, moneyStopLine } from "./parts/money.ts";
import {
  ceilingHint,
  fixOf,
  phaseLine,
  resultLine,
  spendLine,
  waitLine,
  withdrawalAdvice,
  workName,
} from "./parts/progress.ts";
import {
  commandsSection,
  describeRequest,
  guidanceSection,
  handleOf,
  ordersLine,
  prose,
  requestsSection,
} from "./parts/steering.ts";

// What GitHub shows of a task. All of it can be rebuilt from the ledger.

export const LIVE_CHECK_OVER =
  "This was a check by `loopwright doctor --live`, which has its result. There is nothing to merge.";

/** `site` is the repository's address on the web. */
export function statusComment(task: TaskState, site: string, pullRefusal: string | null): string {
  const compare = `${site}/compare/${encodeURI(task.base.branch)}...${experimentBranch(task.id)}?expand=1`;
  return paragraphs(
    `### Loopwright: ${task.status}`,
    activity(task),
    findings(task),
    requestsSection(task),
    task.status === "running" && inline(`${phaseLine(task)} ${planLine(task)}`, 800),
    table(
      ["Pull request", "Spent", "Record"],
      [
        [
          task.publishing.pull ? `#${task.publishing.pull.number}` : `[open it by hand](${compare})`,
          inline(spendLine(task)),
          ledgerLink(task, site),
        ],
      ],
    ),
    task.status !== "done" && prose(moneyLine(task)),
    pullRefusal &&
      `GitHub would not open the pull request (${inline(pullRefusal)}). The task goes on without it. To allow it, tick "Allow GitHub Actions to create and approve pull requests" under Settings > Actions > General.`,
    roundsTable(task, task.progress.recent.slice(-5)),
    ordersLine(task),
    guidanceSection(task),
    commandsSection(task),
    task.status === "running" &&
      "Comment here or on the pull request to guide the next round. `/loop help` lists the commands, and their answers appear in this comment.",
  );
}

/** The text of a new comment. Null if what it was to say no longer holds. */
export function noticeText(task: TaskState, notice: Notice, site: string, bars: MergeBar[] = []): string | null {
  const needed = (...parts: string[]) => paragraphs("### Loopwright needs you", ...parts);
  switch (notice.kind) {
    case "stop":
      return task.stop?.record === notice.record ? stopNotice(task, bars) : null;
    case "refusal":
      return `${code(notice.command)}: ${prose(notice.reply)}`;
    case "no-runner": {
      const [lease] = task.lanes.leases;
      if (!lease || holdersOf(task).length > 0) return null;
      return needed(
        `No runner has taken ${workName(task)} since ${lease.at.slice(11, 16)} UTC. The job waits for one that has all of these labels: ${task.settings.runsOn.map(code).join(", ")}.`,
        `Check that such a runner is online and free, under [Settings > Actions > Runners](${site}/settings/actions/runners). The task goes on by itself when it is. If \`runs-on\` is wrong, correct it on the default branch, then write \`/loop pause\` and \`/loop resume\`.`,
      );
    }
    case "request": {
      const pending = task.steering.requests.find(({ id }) => id === notice.request);
      if (!pending) return null;
      return pending.kind === "intent"
        ? needed(
            "The issue has been edited. The task goes on with the text that was approved. To give it the new text, read that and write `/loop approve`.",
          )
        : needed(
            `The policy asks for approval of ${inline(describeRequest(pending), 600)}. It has not been run, and the task goes on with other ideas.`,
            `Read [the change](${site}/commit/${pending.commit}). To have exactly that measured, write \`/loop approve ${handleOf(pending)}\`.`,
          );
    }
  }
}

export function stopNotice(task: TaskState, bars: MergeBar[] = []): string {
  if (task.status !== "done") return paragraphs("### Loopwright needs you", activity(task));
  if (isLiveCheck(task)) return paragraphs("### Loopwright has finished", LIVE_CHECK_OVER);
  const review = task.publishing.pull
    ? `Review #${task.publishing.pull.number}`
    : `Review the branch ${code(experimentBranch(task.id))}`;
  const more = budgetIn(task.stop?.cause) ? ", or raise the budget with `/loop budget` and write `/loop resume`" : "";
  return paragraphs(
    "### Loopwright has finished",
    `${activity(task)} Spent: ${inline(spendLine(task))}.`,
    prose(moneyStopLine(task)),
    findings(task),
    bullets(ablationLines(task).map((line) => inline(line, 300))),
    ordersLine(task),
    requestsSection(task),
    holdsChange(task) && !hasFailedClaim(task)
      ? `${review}, which holds the kept changes. To go further, merge it and label a new issue${more}.${ceilingHint(task)}`
      : `To try again, label a new issue${more}.${ceilingHint(task)}`,
    barsSentence(bars),
  );
}

/** The comment on an issue whose task could not start. */
export function startRefusal({ reason, fix, log }: Obstacle): string {
  return paragraphs("### Loopwright did not start", inline(reason, 1000), log && fenced(log), inline(fix, 1000));
}

export const claimReport = (task: TaskState): string =>
  paragraphs(
    `## The claim, after round ${task.progress.rounds}`,
    findings({ ...task, status: "done" }),
    pairsSection({ ...task, status: "done" }),
  );

/** The claim comes first, since the search's own numbers overstate the result. */
function findings(task: TaskState): string {
  const searching = task.settings.evaluation.metric ? "No gain is confirmed yet." : "";
  const lead = claimLine(task) || searching;
  return paragraphs(lead && `**${inline(lead, 1400)}**`, inline(resultLine(task), 600), caveatList(task)).trimEnd();
}

export function activity(task: TaskState): string {
  const { stop, settings } = task;
  const { leases, faults } = task.lanes;
  if (task.status === "done") return `Stopped: ${inline(stop?.reason ?? "")}.`;
  if (task.status === "paused") {
    if (withdrawalAdvice(task)) return `Paused: ${inline(stop?.reason ?? "", 800)}. ${prose(withdrawalAdvice(task))}`;
    const how = stop?.cause?.code === "unlabelled" ? "Add it again" : "Write `/loop resume`";
    return `Paused: ${inline(stop?.reason ?? "")}. ${how} to go on.`;
  }
  if (task.status === "blocked" && stop) {
    if (stop.wakes && task.draft && task.draft.stage !== "approved") {
      const where =
        task.draft.stage === "approval" &&
        task.publishing.pull &&
        `The draft and its proof are in #${task.publishing.pull.number}.`;
      return paragraphs(inline(stop.reason, 1000), questionsOf(task), where, prose(stop.fix ?? "")).trimEnd();
    }
    const how = stop.wakes ? "Guidance in a comment wakes the task." : "Then write `/loop resume`.";
    const { advice, settings } = fixOf(task);
    const fix = settings
      ? paragraphs(`**To fix:** ${prose(advice)}`, fenced(settings), how)
      : `**To fix:** ${prose(advice)} ${how}`;
    return paragraphs(`Blocked: ${inline(stop.reason, 1000)}`, stop.log && fenced(stop.log), fix).trimEnd();
  }
  const trouble = faults ? ` The last attempt failed: ${inline(faults.last.reason, 500)}` : "";
  if (leases.length === 0) return inline(waitLine(task), 600) || `Waiting.${trouble}`;
  const running = holdersOf(task).map(({ work = "", runner }) => `${work} on ${inline(runner)}`);
  const runner = `a runner labelled ${settings.runsOn.map(code).join(", ")}`;
  if (running.length === 0) return `Dispatched ${workName(task)} to ${runner}.${trouble}`;
  const queued = leases.length - running.length;
  const more = queued > 0 ? ` ${plural(queued, "more lane")} dispatched.` : "";
  return `Running ${listSome(running, 8)}.${more}${trouble}`;
}

export const ledgerLink = ({ id }: TaskState, site: string): string => `[ledger](${site}/tree/${ledgerBranch(id)})`;

function roundsTable(task: TaskState, rows: RoundRow[]): string {
  const { metric } = task.settings.evaluation;
  return table(
    ["Round", "Verdict", metric ? inline(metric) : "Result", "Idea"],
    rows.map((row) => [
      row.checkUrl ? `[${row.number}](${row.checkUrl})` : String(row.number),
      fateOf(task, row) === "kept" ? "**kept**" : fateOf(task, row),
      metric ? (row.metric === null ? "" : formatLevel(task, row.metric)) : inline(row.reason, 80),
      inline(row.idea, 160),
    ]),
  );
}
