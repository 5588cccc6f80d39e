import { expect, test } from "vitest";
import { inLane } from "../../src/engine/state/lane.ts";
import { Outbox } from "../../src/engine/work/outbox.ts";
import { claimed, leased } from "../support/decide.ts";
import { scratchDir } from "../support/project.ts";
import { baseline, round, started, stateOf } from "../support/records.ts";

test("a round outlasts another lane's keep, and a run of the incumbent that was made in its place does not", () => {
  const outbox = new Outbox({ remote: { cacheDir: scratchDir() }, task: "7" });
  const lane = (...records) =>
    inLane(stateOf(started({ lanes: 2 }), baseline(), ...records, leased, { ...claimed, round: 2 }), "lease");
  const [before, moved] = [lane(), lane(round(1, { verdict: "kept" }))];

  outbox.put(before, { record: round(2), logs: {} });
  expect(outbox.find(moved)?.record.type).toBe("round");
  outbox.put(before, { record: baseline(), logs: {} });
  expect(outbox.find(before)?.record.type).toBe("baseline");
  expect(outbox.find(moved)).toBeNull();
  expect(outbox.find(lane(baseline()))).toBeNull();
});
