import { bullets, paragraphs, section } from "../../base/text/blocks.ts";
import { code, fenced, formatMetric, inline, oneLine, plural } from "../../base/text/text.ts";
import type { RoundSummary } from "../../records/records.ts";
import { experimentBranch, ledgerBranch, shortSha } from "../../records/refs.ts";
import { inOrder } from "../../state/parts/queue.ts";
import { spell, type TaskState } from "../../state/state.ts";
import { changesOf, fateOf } from "../parts/changes.ts";
import { changedLine, evidenceLine } from "../parts/overview.ts";
import { phaseLine, spendLine } from "../parts/progress.ts";
import { reproduceSection } from "../parts/reproduce.ts";
import { failedSection, keptSection } from "../parts/round-tables.ts";
import { describeRequest, handleOf } from "../parts/steering.ts";
import { firstScreen } from "../pull.ts";

const RECAP_ROUNDS = 3;

/** All that a colleague, or another agent, needs to take the task over. */
export function handoffOf(task: TaskState, history: RoundSummary[], intent: string): string {
  const { id, base, steering } = task;
  const { head } = task.branch;
  const changes = changesOf(task, history);
  return paragraphs(
    `# Task ${id}: ${inline(task.title)}`,
    firstScreen(task, changes),
    section("The intent", fenced(intent)),
    keptSection(task, changes, String, Number.POSITIVE_INFINITY),
    failedSection(task, String),
    section(
      "Still open",
      bullets([
        ...steering.requests.map(
          (request) =>
            `${inline(spell(task, `approve ${handleOf(request)}`))} accepts ${inline(describeRequest(request), 400)}.`,
        ),
        ...task.steering.guidance.map(
          ({ author, text, pinned }) =>
            `${pinned ? "Pinned" : "Guidance"}, from ${inline(author)}: ${inline(text, 1500)}`,
        ),
        ...inOrder(task.queue.todos).map(({ text }) => `Queued: ${inline(text, 1500)}`),
      ]),
    ),
    reproduceSection(task),
    section(
      "Where it is",
      bullets([
        `The result: ${code(experimentBranch(id))} at ${shortSha(head)}, from ${code(base.branch)} at ${shortSha(base.sha)}.`,
        `Every brief, log and report: ${code(ledgerBranch(id))}.`,
        ...(task.status === "done" ? [] : [inline(phaseLine(task), 600)]),
      ]),
    ),
  );
}

/** The hand-off in a few plain lines, for a person who comes back to a task. */
export function recapOf(task: TaskState): string {
  const changed = changedLine(task, changesOf(task));
  const [next, ...later] = inOrder(task.queue.todos);
  const latest = task.progress.recent.slice(-RECAP_ROUNDS).map((row) => {
    const score = row.metric === null ? "" : `, ${formatMetric(row.metric)}`;
    return `Round ${row.number}, ${fateOf(task, row)}${score}: ${oneLine(row.idea, 80)}`;
  });
  const lines = [
    oneLine(evidenceLine(task), 400),
    changed && `Changed: ${oneLine(changed, 400)}`,
    ...latest,
    task.stop && `It was ${task.status}: ${oneLine(task.stop.reason, 200)}`,
    next &&
      `Next in the queue: ${oneLine(next.text, 100)}${later.length > 0 ? ` (and ${plural(later.length, "more idea")})` : ""}`,
    `Spent: ${spendLine(task)}.`,
  ];
  return ["So far:", ...lines.filter(Boolean)].join("\n  ");
}
