import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Recovery } from "../../../src/engine/job/recovery.ts";
import { inLane } from "../../../src/engine/state/state.ts";
import { leased, taken } from "../../support/decide.ts";
import { scratchDir, writeFiles } from "../../support/project.ts";
import { baseline, round, started, stateOf } from "../../support/records.ts";

test("a round outlasts another lane's keep, and a run of the incumbent that was made in its place does not", () => {
  const recovery = new Recovery(scratchDir(), "7");
  const lane = (...records) =>
    inLane(stateOf(started({ lanes: 2 }), baseline(), ...records, leased, { ...taken, round: 2 }), "lease");
  const [before, moved] = [lane(), lane(round(1, { verdict: "kept" }))];

  recovery.holdResult(before, { record: round(2), logs: {} });
  expect(recovery.heldResult(moved)?.record.type).toBe("round");
  recovery.steps(before).clear();
  recovery.holdResult(before, { record: baseline(), logs: {} });
  expect(recovery.heldResult(before)?.record.type).toBe("baseline");
  expect(recovery.heldResult(moved)).toBeNull();
  expect(recovery.heldResult(lane(baseline()))).toBeNull();
});

test("tidying leaves what is unrecorded and unbilled, and nothing else", () => {
  const cache = scratchDir();
  const names = ["round-1", "agent-1", "round-2", "agent-2", "work-end-build", "lease-lease", "lease-9-x", "2"];
  writeFiles(join(cache, "journal/7"), Object.fromEntries(names.map((name) => [`${name}/step.json`, "{}"])));
  new Recovery(cache, "7").tidy(stateOf(started(), baseline(), round(1)));
  expect(readdirSync(join(cache, "journal/7"))).toEqual(["agent-2", "lease-9-x", "round-2", "work-end-build"]);
});
