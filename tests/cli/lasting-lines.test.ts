import { expect, test } from "vitest";
import { summaryLines } from "../../src/cli/session/summary.ts";
import { Terminal } from "../../src/cli/session/terminal.ts";
import { workLine } from "../../src/engine/report/work-line.ts";
import { night, REQUEUED } from "../support/night.ts";
import { AT, measurement } from "../support/records.ts";

function linesOfLast({ records, task }): string {
  const written = [];
  new Terminal({ write: (text) => written.push(text) }).done(
    { kind: "recorded", record: records.at(-1), also: [] },
    task,
  );
  return written.join("");
}

test("a round whose idea went back into the queue is not called discarded", () =>
  expect(linesOfLast(night(10, [{ score: 11, ...REQUEUED }]))).toMatch(/round 1\/50 requeued /));

test("a kept round says that its crash came before a repair", () => {
  const repairs = [{ crash: "The run exited with code 1.", note: "Fixed the typo" }];
  expect(linesOfLast(night(10, [{ score: 9, repairs }]))).toMatch(
    /kept .*\n +It crashed, and went back to the agent. The run exited with code 1.\n +Repair: Fixed the typo\n/,
  );
});

test("an ablation's runs are listed in one order, whichever they were made in", () => {
  const runs = [[3], [], [1]].map((without) => ({
    without,
    measurement: measurement(5 + (without[0] ?? 0), { seed: 7 }),
  }));
  expect(workLine(night(10, []).task, { type: "ablation-run", runs })).toBe(
    "ablation on seed 7: result 5, 6 without round 1, 8 without round 3",
  );
});

test("a task that has ended says that a message reached no round", () => {
  const late = night(10, [9]);
  const said = { author: "ann", text: "Try dropout", at: AT };
  late.add({
    type: "guided",
    at: AT,
    guidance: [
      { ...said, id: "1" },
      { ...said, id: "2", pinned: true },
    ],
  });
  late.finish();
  expect(summaryLines(late.task, null, null)).toContain("1 message came too late for any round.");
});
