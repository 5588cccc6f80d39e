import { expect, onTestFinished, test, vi } from "vitest";
import { Meter } from "../../../src/engine/agents/meter.ts";
import { Lane } from "../../../src/engine/job/lane.ts";

test("a lane is not charged for the night in which another process holds the ledger's lock", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const meter = new Meter();
  const ledger = { update: () => new Promise((resolve) => setTimeout(resolve, 600_000)) };
  const announcing = new Lane(ledger, "lease", meter).announce({ idea: "Widen" });
  await vi.advanceTimersByTimeAsync(600_000);
  expect(await announcing).toBe(true);
  expect(meter.spend.seconds).toBe(5);
  expect(meter.phases.waiting).toBe(595);
});
