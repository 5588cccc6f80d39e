import { readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeRoomForEvents } from "../../../src/engine/evaluation/artifacts/events.ts";
import { scratchDir, writeFiles } from "../../support/project.ts";

test.each([
  { cap: 1000, free: 1000, fits: true, left: ["1", "2", "3"] },
  { cap: 300, free: 1000, fits: true, left: ["2", "3"] },
  { cap: 1000, free: 100, fits: true, left: ["3"] },
  { cap: 1000, free: -50, fits: true, left: [] },
  { cap: 99, free: 1000, fits: false, left: ["1", "2", "3"] },
])("with a cap of $cap and $free free, a fourth run's 100 bytes of events leave $left", ({ cap, free, fits, left }) => {
  const root = scratchDir();
  for (const run of [1, 2, 3]) {
    writeFiles(root, { [`task-7/${run}/logs/tfevents`]: "x".repeat(100) });
    utimesSync(join(root, `task-7/${run}`), run, run);
  }
  expect([makeRoomForEvents(root, 100, cap, free), readdirSync(join(root, "task-7"))]).toEqual([fits, left]);
});
