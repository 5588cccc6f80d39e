import type { TaskState } from "../state.ts";
import { describeRequest, handleOf } from "../steering/approve.ts";
import { pinnedOf } from "../steering/pin.ts";
import { paragraphs } from "../text/blocks.ts";
import { plural } from "../text/cut.ts";
import { code, inline } from "../text/inert.ts";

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
  const waiting = task.guidance.length - pinned.length;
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
