import type { RoundSummary } from "../records.ts";
import { experimentBranch, ledgerBranch, shortSha } from "../refs.ts";
import { changesOf } from "../report/changes.ts";
import { fateOf } from "../report/fate.ts";
import { changedLine, evidenceLine } from "../report/overview.ts";
import { phaseLine, spendLine } from "../report/progress.ts";
import { firstScreen } from "../report/pull.ts";
import { reproduceSection } from "../report/reproduce.ts";
import { failedSection, keptSection } from "../report/round-tables.ts";
import type { TaskState } from "../state.ts";
import { describeRequest, handleOf } from "../steering/approve.ts";
import { spell } from "../steering/occasion.ts";
import { bullets, paragraphs, section } from "../text/blocks.ts";
import { plural } from "../text/cut.ts";
import { code, fenced, inline, oneLine } from "../text/inert.ts";
import { formatMetric } from "../text/number.ts";
import { inOrder } from "../todos.ts";

const RECAP_ROUNDS = 3;

/** All that a colleague, or another agent, needs to take the task over. */
export function handoffOf(task: TaskState, history: RoundSummary[], intent: string): string {
  const { id, base, head, steering } = task;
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
        ...task.guidance.map(
          ({ author, text, pinned }) =>
            `${pinned ? "Pinned" : "Guidance"}, from ${inline(author)}: ${inline(text, 1500)}`,
        ),
        ...inOrder(task.todos).map(({ text }) => `Queued: ${inline(text, 1500)}`),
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
  const [next, ...later] = inOrder(task.todos);
  const latest = task.recent.slice(-RECAP_ROUNDS).map((row) => {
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
