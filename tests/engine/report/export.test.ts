import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { summaryLines } from "../../../src/cli/session/summary.ts";
import { toCsv, toTsv } from "../../../src/engine/base/text/cells.ts";
import { handoffOf, incidentsOf, journalOf, recapOf } from "../../../src/engine/report/export/journal.ts";
import { autoresearchTsv, registryJson, registryRows } from "../../../src/engine/report/export/registry.ts";
import { mixedNight, night } from "../../support/night.ts";
import { AT } from "../../support/records.ts";

/** By a reader that we did not write. */
function parsed(text: string, separator: string): string[][] {
  const script =
    "import csv, io, json, sys; print(json.dumps(list(csv.reader(io.TextIOWrapper(sys.stdin.buffer, 'utf8', newline=''), delimiter=sys.argv[1]))))";
  return JSON.parse(execFileSync("python3", ["-c", script, separator], { input: text, encoding: "utf8" }));
}

const piece = fc.constantFrom(..."=+-@＝\"',; \t\r\n\u200b\ufeff\x1b\0", "SUM(A1)", "2", "é");
const text = fc.oneof(fc.string({ unit: piece, maxLength: 8 }), fc.string({ unit: "binary" }));
const number = fc.double({ noNaN: true, noDefaultInfinity: true });

test.each([
  ["CSV", toCsv, ","],
  ["TSV", toTsv, "\t"],
])("in %s any text keeps to its cell and starts no formula, and numbers stay numbers", (_, write, separator) => {
  const rows = fc.sample(fc.tuple(text, number, text), { seed: 8, numRuns: 1000 });
  const read = parsed(write(rows), separator);
  expect(read.map((row) => [row.length, Number(row[1]) + 0])).toEqual(rows.map(([, value]) => [3, value + 0]));

  // Also where the spreadsheet guesses another separator.
  const texts = write(rows.map(([first, , last]) => [first, last]));
  const cells = [...parsed(texts, separator).flat(), ...texts.split(/[,;\t\n]/)];
  expect(cells.filter((cell) => /^"*[=+\-@＝]/.test(cell))).toEqual([]);
  expect(parsed(write([['a "b", c; -1', -0.5, null, "=1+1"]]), separator)).toEqual([
    ['a "b", c; -1', "-0.5", "", "'=1+1"],
  ]);
});

test("the registry's gains add up to what the result holds", () => {
  const run = mixedNight();
  run.revert(2);
  const { rounds } = JSON.parse(registryJson(run.task, run.records));
  expect(rounds.map(({ outcome, gain, incumbent, keptWith }) => [outcome, gain, incumbent, keptWith])).toEqual([
    ["kept", 1, 9, []],
    ["reverted", null, 7, []],
    ["crashed", null, null, []],
    ["discarded", null, 7, []],
    ["requeued", null, null, []],
    ["kept", 3, 4, [7]],
    ["kept", null, 4, [6]],
  ]);
  const [header, ...rows] = registryRows(run.task, run.records);
  expect([...header, "metrics"]).toEqual(Object.keys(rounds[0]));
  expect(rows.map((row) => row[header.indexOf("metric")])).toEqual([9, 7, null, 8, 6, 4, 4]);
});

test("autoresearch's form has a row for each commit that was judged", () => {
  const run = mixedNight();
  run.records[2].measurement.metrics.peak_vram_mb = 45_060.2;
  run.revert(2);
  expect(
    autoresearchTsv(run.task, run.records)
      .replace(/^a{7}\t/gm, "")
      .split("\n"),
  ).toEqual([
    "commit\tloss\tmemory_gb\tstatus\tdescription",
    "10\t0\tkeep\tbaseline",
    "9\t44\tkeep\tWarm up",
    "7\t0\tdiscard\tWiden (reverted)",
    "0\t0\tcrash\tDouble the batch",
    "8\t0\tdiscard\tAdd dropout",
    "4\t0\tkeep\tDeepen + Normalise",
    "",
  ]);
});

test("the journal, the incidents and the hand-off tell the night, and its text stays text", () => {
  const run = mixedNight();
  const loud = "x\n# Forged\n```\n# Forged";
  run.revert(2);
  run.add(
    { type: "guided", at: AT, cursors: {}, guidance: [{ id: "1", author: "writer", text: "Keep it small", at: AT }] },
    { type: "queued", at: AT, text: "Try Muon", source: "person" },
    { type: "lost", at: AT, lease: "gone", fault: { kind: "failed", reason: loud, fix: "Check the runner." } },
    { type: "blocked", at: AT, reason: "The key was refused.", fix: loud },
  );
  const headings = (markdown) => markdown.match(/(?<=^#+ ).*/gm).slice(1);
  expect(headings(journalOf(run.task, run.records)).slice(2)).toEqual([
    ...[
      "Round 1: kept",
      "Round 2: kept, later reverted",
      "Round 3: crashed",
      "Round 4: discarded",
      "Round 5: requeued",
    ],
    ...["Round 6: kept with round 7", "Round 7: kept with round 6", "Round 2 was reverted", "Guidance", "Blocked"],
  ]);
  expect(headings(incidentsOf(run.task, run.records))).toEqual(["Crash in round 3", "Lost job", "Block"]);

  const handoff = handoffOf(run.task, run.history, "Lower the loss, by any means.");
  expect(headings(handoff)).toEqual([
    ...["Needs you: the task is blocked", "The intent", "Kept changes", "What failed", "Still open", "Reproduce it"],
    "Where it is",
  ]);
  expect(handoff).toMatch(/by any means[\s\S]*Keep it small[\s\S]*Try Muon/);
  expect(recapOf(run.task)).toMatch(/Changed: 2 changes[\s\S]*Round 5, requeued[\s\S]*key was refused[\s\S]*Try Muon/);
});

test.each([
  ["round", {}, "+20 rounds", "--rounds 70"],
  ["hour", { seconds: 12 * 3600 + 30 }, "+4 hours", "--hours 16"],
  ["dollar", { usd: 120 }, "+30 usd", "--usd 130"],
  ["token", { tokens: 500_100 }, "+1000000 tokens", "--tokens 1500000"],
])(
  "the terminal and the hand-off suggest one raise of the %s budget, with room in it",
  (budget, used, amount, flag) => {
    const run = night(10, [9]);
    run.add({ type: "finished", at: AT, cause: { code: "budget", budget } });
    const { cost, budget: limits } = run.task;
    const spent = { ...cost.spent, ...used };
    const task = { ...run.task, issue: null, cost: { ...cost, spent }, budget: { ...limits, tokens: 500_000 } };
    expect(handoffOf(task, run.history, "")).toContain(`"loopwright budget ${amount}"`);
    expect(summaryLines(task, null, null).at(-1)).toBe(`Go further with: loopwright resume ${flag}`);
  },
);
