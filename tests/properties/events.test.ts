import fc from "fast-check";
import { describe, expect } from "vitest";
import { claude } from "../../src/engine/agents/drivers/claude.ts";
import { codex } from "../../src/engine/agents/drivers/codex/codex.ts";
import { cursor } from "../../src/engine/agents/drivers/cursor.ts";
import { flick } from "../../src/engine/agents/drivers/flick.ts";
import { gemini } from "../../src/engine/agents/drivers/gemini.ts";
import { kunlun } from "../../src/engine/agents/drivers/kunlun/kunlun.ts";
import { opencode } from "../../src/engine/agents/drivers/opencode.ts";
import { CappedLog } from "../../src/engine/base/text/capped-log.ts";
import { Secrets } from "../../src/engine/base/text/secrets.ts";
import { agentSchema } from "../../src/engine/config/agent.ts";
import { hostile, listOf, oneOf, property } from "./support.ts";

// No program runs here. That the real ones print these events is the system tests' business.

/** For each driver, the events of a job that ends with `note`. */
const STREAMS = {
  claude: [
    claude,
    (note) => [
      { type: "system", subtype: "init", session_id: "thread" },
      { type: "assistant", message: { id: "a" } },
      { type: "result", subtype: "success", is_error: false, result: note },
    ],
  ],
  codex: [
    codex,
    (note) => [
      { type: "thread.started", thread_id: "thread" },
      { type: "item.completed", item: { type: "agent_message", text: note } },
      { type: "turn.completed" },
    ],
  ],
  gemini: [
    gemini,
    (note) => [
      { type: "init", session_id: "thread" },
      ...[...note].map((content) => ({ type: "message", role: "assistant", content })),
      { type: "result", status: "success" },
    ],
  ],
  opencode: [
    opencode,
    (note) => [
      { type: "step_start", sessionID: "thread" },
      { type: "text", part: { text: note } },
      {
        type: "step_finish",
        part: { reason: "stop" },
      },
    ],
  ],
  cursor: [
    cursor,
    (note) => [
      { type: "assistant", message: { content: [{ text: note }] } },
      { type: "result", is_error: false, result: `Earlier words. ${note}` },
    ],
  ],
  flick: [flick, (note) => [{ type: "update", updateType: "agent_message_chunk", content: { text: note } }]],
  kunlun: [kunlun, (note) => [{ result: note }]],
};

function replay(driver, lines: string[]) {
  return driver.run({
    role: "propose",
    prompt: "a",
    thread: null,
    mcp: null,
    folders: { read: [], write: [] },
    env: {},
    paths: { project: "/p", home: "/h" },
    agent: agentSchema.parse({ args: ["--duet-workspace", "a"] }),
    caps: { tokens: null, windowMs: 1000 },
    isSandboxed: true,
    newLog: () => new CappedLog(new Secrets([])),
    notice() {},
    writeHome() {},
    readHome: () => [],
    noteThread() {},
    noteState() {},
    async run({ onLine }) {
      for (const line of lines) onLine(line);
      return { ending: { kind: "exited", code: 0 }, seconds: 1, log: "" };
    },
  });
}

const note = fc.tuple(hostile, oneOf("", '}{"type":"result"}', "} {")).map((parts) => `Idea: ${parts.join("")}.`);
const noise = fc.oneof(
  hostile.map((text) => text.replace(/[\r\n]/g, "")),
  fc.jsonValue({ maxDepth: 2 }).map((data) => JSON.stringify({ type: "new-in-a-later-version", data })),
  oneOf(
    '{"type":"result","result":"cut sh',
    "{}",
    "null",
    `{"type":"text","part":${"[".repeat(9000)}${"]".repeat(9000)}}`,
  ),
);

describe.each(Object.entries(STREAMS))("the %s driver", (_, [driver, eventsOf]) => {
  property(
    "finds the note among lines that it does not know",
    fc.tuple(note, listOf(fc.tuple(fc.nat(5), noise), 0, 6)),
    async ([text, others]) => {
      const lines = eventsOf(text).map((event) => JSON.stringify(event));
      for (const [at, line] of others) lines.splice(at, 0, line);
      const answer = await replay(driver, lines);
      expect([answer.kind, answer.note.trimEnd()]).toEqual(["finished", text]);
    },
    60,
  );
});
