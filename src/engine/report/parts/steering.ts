import { paragraphs } from "../../base/text/blocks.ts";
import { code, inline, plural } from "../../base/text/text.ts";
import { shortSha } from "../../records/refs.ts";
import type { Request } from "../../state/parts/steering.ts";
import { pinnedOf, type TaskState } from "../../state/state.ts";

// What people have told a task, and what it asks of them, in Markdown.

const REQUESTS_SHOWN = 10;

/** A sentence of ours that may quote foreign text. The commands that it names become code. */
export const prose = (text: string): string =>
  inline(text, 1500).replace(/"(\/loop [\w +]+)"/g, (quoted, command: string) =>
    command.includes("_") ? quoted : `\`${command}\``,
  );

export function commandsSection({ steering }: TaskState): string {
  const items = steering.replies.toReversed().map(({ by, command, ok, reply }) => {
    const lines = reply.split("\n").map(prose);
    const answer = lines.length > 1 ? lines.map((line) => `\n  - ${line}`).join("") : ` ${lines[0]}`;
    return `- ${code(command)} from ${inline(by)}${ok ? "" : " was refused"}:${answer}`;
  });
  return items.length > 0 ? `**Commands**, newest first\n\n${items.join("\n")}` : "";
}

export function requestsSection({ steering, status }: TaskState): string {
  const items = steering.requests
    .filter(({ kind }) => status !== "done" || kind === "change")
    .slice(-REQUESTS_SHOWN)
    .map((request) => `- \`/loop approve ${handleOf(request)}\` accepts ${inline(describeRequest(request), 400)}.`);
  return items.length > 0 ? `**Waiting for approval**\n\n${items.join("\n")}` : "";
}

export function guidanceSection(task: TaskState): string {
  if (task.status === "done") return "";
  const pinned = pinnedOf(task);
  const waiting = task.steering.guidance.length - pinned.length;
  return paragraphs(
    pinned.length > 0 && "**Pinned guidance**",
    pinned.map(({ author, text }, index) => `${index + 1}. From ${inline(author)}: ${inline(text, 200)}`).join("\n"),
    waiting > 0 && `Guidance waiting for a round: ${plural(waiting, "comment")}.`,
  ).trimEnd();
}

export function ordersLine({ steering: { orders }, status }: TaskState): string {
  const names = orders.map((order) => code("round" in order ? `${order.kind} ${order.round}` : order.kind));
  if (names.length === 0) return "";
  return status === "done"
    ? `Not done, and waiting for more budget or a resume: ${names.join(", ")}.`
    : `Ordered: ${names.join(", ")}.`;
}

export function describeRequest(request: Request): string {
  if (request.kind === "intent") return "the issue's edited text, as the intent";
  if (request.kind === "evaluator") return `the evaluator in commit ${shortSha(request.commit)}`;
  return `the change of round ${request.round} (${request.summary})`;
}

/** What follows `approve` to name the request: a round, as in every other command, or a commit, or "issue". */
export const handleOf = (request: Request): string =>
  request.kind === "change" ? String(request.round) : request.kind === "evaluator" ? shortSha(request.commit) : "issue";
