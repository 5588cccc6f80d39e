import type { Json, Reply } from "./http.ts";

export interface Usage {
  /** Without those read from a cache, whatever the wire's own convention is. */
  inputTokens: number;
  cachedTokens: number;
  outputTokens: number;
}

/** What the model says. `tool` is the end of a tool's name, since each program puts its own prefix on MCP tools. */
export type Speech = { bash: string } | { tool: string; input?: Json } | { text: string };

/** A request, in terms that no provider owns. */
export interface Conversation {
  /** The text of all the user's messages, the first of which holds the brief. */
  prompt: string;
  /** What the tool calls so far have printed. */
  toolResults: string[];
  /** The names of the tools on offer. */
  tools: string[];
}

/** One provider's format. Each file in wires/ exports one as `wire`. */
export interface Wire {
  path: RegExp;
  read(body: Json): Conversation;
  /** `speech.tool` is the whole name here. `number` counts requests, for ids. */
  reply(speech: Speech, request: { body: Json; usage: Usage; number: number }): Reply;
  /** The body of a refusal. */
  error(status: number, message: string): Json;
}

/** Server-sent events. One with a `type` is named after it. */
export function eventStream(events: Json[]): Reply {
  const lines = events.map(
    (event) =>
      `${event.type ? `event: ${event.type}\n` : ""}data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`,
  );
  return { status: 200, headers: { "content-type": "text/event-stream" }, body: Buffer.from(lines.join("")) };
}

export function textOf(content: Json): string {
  return typeof content === "string" ? content : (content ?? []).map((part: Json) => part.text ?? "").join("\n");
}
