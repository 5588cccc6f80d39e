import { expect, test } from "vitest";
import { responsesIn } from "../../../src/engine/brief/pure/note.ts";
import { changedBudget } from "../../../src/engine/task/steering/budget.ts";
import { readMessage } from "../../../src/engine/task/steering/commands.ts";

const read = (body: string) =>
  readMessage(body).commands.map(({ verb, argument, typo }) => `${typo ? "?" : ""}${verb} ${argument}`.trim());

test.each([
  ["/loop pause", ["pause"]],
  ["/LOOP Pause.", ["pause"]],
  ["  /Loop\u00a0revert  3 ", ["revert 3"]],
  ["/loop pause\r\n\r\nThe GPU is needed", ["pause"]],
  ["Thanks!\n/loop budget 80 rounds\n/loop resume", ["budget 80 rounds", "resume"]],
  ["/loop", ["help"]],
  ["/loop stop\n---\nSent from a phone", ["stop"]],
  ["/loop pin Keep `lr` under *0.1*", ["pin Keep `lr` under *0.1*"]],
  ["/lo\u200bop sta\u200btus", ["status"]],
  ["/loop revert 3 <!-- and 4 -->", ["revert 3"]],
  ["> /loop stop\n\n/loop status", ["status"]],
  ["/loop puase", ["?pause"]],
  ["/loop continue", ["?resume"]],
  ["/loop constructor", [expect.stringMatching(/^\?/)]],
  ["/lop resume", ["?resume"]],
])("%j holds %j", (body, commands) => expect(read(body)).toEqual(commands));

test.each([
  "> /loop stop",
  "> As was said\n/loop stop",
  "[^a]: A note\n/loop stop",
  "```\n/loop stop\n```",
  "~~~sh\n/loop stop",
  "Text\n\n    /loop stop",
  "`/loop stop`",
  "Write `this\n/loop stop\nand that` now",
  "- /loop stop",
  "<!--\n/loop stop\n-->",
  "Hello <!--\n/loop stop\n-->",
  "<pre>\n\n/loop stop\n</pre>",
  "<blockquote>\n\n/loop stop\n\n</blockquote>",
  "Do not write /loop stop",
  "/loopback is slow",
  "/look at this",
  "/loops",
])("%j holds no command", (body) => expect(read(body)).toEqual([]));

const BUDGET = { rounds: 50, hours: 12, usd: 25 };

test.each([
  ["80 rounds", { rounds: 80 }],
  ["Rounds=1,000", { rounds: 1000 }],
  ["rounds: 80, hours: 6", { rounds: 80, hours: 6 }],
  ["rounds 80 hours 6", { rounds: 80, hours: 6 }],
  ["80 rounds 6 hours and $40.", { rounds: 80, hours: 6, usd: 40 }],
  ["usd $7.50", { usd: 7.5 }],
  ["+20 rounds", { rounds: 70 }],
  ["20 more rounds", { rounds: 70 }],
  ["+$5 1h30m", { usd: 30, hours: 1.5 }],
  ["90 minutes", { hours: 1.5 }],
  ["2M tokens", { tokens: 2e6 }],
])("budget %s gives %j", (text, changes) => expect(changedBudget(BUDGET, text)).toEqual({ ...BUDGET, ...changes }));

test.each([
  ["80", /with its unit/],
  ["0 rounds", /whole number from 1/],
  ["-5 rounds", /whole number from 1/],
  ["2.5 rounds", /whole number/],
  ["1,5 hours", /comma is ambiguous/],
  ["3 rounds 4 rounds", /twice/],
  ["+1000 tokens", /no limit in tokens/],
  ["80 rounds please", /"please"/],
])("budget %s is refused", (text, message) => expect(() => changedBudget(BUDGET, text)).toThrow(message));

test("an agent's answers to guidance are found by number, by range and in Markdown", () => {
  expect(responsesIn("Idea\n- **G1:** lowered it\nG3-G4: left for later", 5)).toEqual([
    "lowered it",
    null,
    "left for later",
    "left for later",
    null,
  ]);
  expect(responsesIn("Guidance: followed\nG2, G10: no", 2)).toEqual(["followed", "no"]);
});
