import { expect, it } from "vitest";
import { CAPS } from "../../src/engine/memory/pure/dream/maintain.ts";
import { ACTIVE_CAP } from "../../src/engine/memory/pure/entries/expiry.ts";
import { MEMORY_BYTES } from "../../src/engine/memory/pure/recall/recall.ts";
import { simulateYear } from "../bench/memory-nights.ts";

it("after 365 nights and 5,000 observations the caps hold, no person's entry is lost, and recall finds what was planted", () => {
  const year = simulateYear(2);
  console.info(JSON.stringify(year));
  expect(year.observations).toBeGreaterThanOrEqual(5000);
  expect(year.most.activeEntries).toBeLessThanOrEqual(ACTIVE_CAP.entries);
  expect(year.most.activeBytes).toBeLessThanOrEqual(ACTIVE_CAP.bytes);
  expect(year.most.sliceBytes).toBeLessThanOrEqual(MEMORY_BYTES);
  // The caps were reached, so they were put to the test.
  expect([year.most.learnings, year.most.inbox]).toEqual([CAPS.learnings, CAPS.inbox]);
  expect(year.people.written).toBeGreaterThan(100);
  expect(year.people.lost).toEqual([]);
  // Any small change to the rules sends the year another way, which moves this by a few routes.
  expect(year.found / year.asked).toBeGreaterThanOrEqual(0.85);
});
