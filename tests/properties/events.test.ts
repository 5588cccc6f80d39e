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
import { tokensOf } from "../../src/engine/records/budget.ts";
import { hostile, listOf, oneOf, property, whole } from "./support.ts";

// No program runs here. That the real ones print these events is the system tests' business.

/** For each driver, the events of a job that ends with `note` and, where the program counts, uses `tokens`. */
const STREAMS = {
  claude: [
    claude,
    (note, tokens) => [
      { type: "system", subtype: "init", session_id: "thread" },
      { type: "assistant", message: { id: "a", usage: { output_tokens: tokens } } },
      { type: "result", subtype: "success", is_error: false, result: note, usage: { output_tokens: tokens } },
    ],
  ],
  codex: [
    codex,
    (note, tokens) => [
      { type: "thread.started", thread_id: "thread" },
      { type: "item.completed", item: { type: "agent_message", text: note } },
      { type: "turn.completed", usage: { input_tokens: 0, output_tokens: tokens } },
    ],
  ],
  gemini: [
    gemini,
    (note, tokens) => [
      { type: "init", session_id: "thread" },
      ...[...note].map((content) => ({ type: "message", role: "assistant", content })),
      { type: "result", status: "success", stats: { total_tokens: tokens, input_tokens: 0, cached: 0 } },
    ],
  ],
  opencode: [
    opencode,
    (note, output) => [
      { type: "step_start", sessionID: "thread" },
      { type: "text", part: { text: note } },
      {
        type: "step_finish",
        part: { reason: "stop", cost: 0, tokens: { input: 0, output, reasoning: 0, cache: { read: 0, write: 0 } } },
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

async function replay(driver, lines: string[]) {
  const usages = [];
  const answer = await driver.run({
    role: "propose",
    prompt: "a",
    thread: null,
    mcp: null,
    env: {},
    paths: { project: "/p", home: "/h" },
    agent: agentSchema.parse({ args: ["--duet-workspace", "a"] }),
    caps: { usd: null, tokens: null, windowMs: 1000 },
    isSandboxed: true,
    newLog: () => new CappedLog(new Secrets([])),
    notice() {},
    writeHome() {},
    readHome: () => [],
    noteThread() {},
    noteState() {},
    noteUsage: (usage) => usages.push(usage),
    async run({ onLine }) {
      for (const line of lines) onLine(line);
      return { ending: { kind: "exited", code: 0 }, seconds: 1, log: "" };
    },
  });
  return { answer, usages };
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
    "finds the note and the tokens among lines that it does not know",
    fc.tuple(note, whole(1, 1e7), listOf(fc.tuple(fc.nat(5), noise), 0, 6)),
    async ([text, tokens, others]) => {
      const lines = eventsOf(text, tokens).map((event) => JSON.stringify(event));
      for (const [at, line] of others) lines.splice(at, 0, line);
      const { answer, usages } = await replay(driver, lines);
      expect([answer.kind, answer.note.trimEnd()]).toEqual(["finished", text]);
      expect(usages.slice(-1).map(tokensOf)).toEqual(eventsOf.length > 1 ? [tokens] : []);
    },
    60,
  );

  if (eventsOf.length > 1)
    property(
      "never reports a use that would give budget back",
      oneOf(-1, -1e9, 1e308, 0.5, "7", null, [7]),
      async (tokens) => {
        const { usages } = await replay(
          driver,
          eventsOf("a", tokens).map((event) => JSON.stringify(event)),
        );
        expect(usages.map(tokensOf).filter((count) => !(count >= 0 && Number.isFinite(count)))).toEqual([]);
      },
      30,
    );
});
