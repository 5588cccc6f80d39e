import { expect, test } from "vitest";
import { Meter } from "../../../src/engine/agents/meter.ts";
import { sideBySide } from "../../../src/engine/job/side-by-side.ts";
import { HOUR, MINUTE, Scheduler } from "../../simulation/scheduler.ts";
import { baseline, started, stateOf } from "../../support/records.ts";

test("each place is charged for its runs and not for its queue, and asks for the hardware", async () => {
  const time = new Scheduler(0);
  const [asked, turnsMs] = [[], []];
  let seconds = 0;
  const executorIn = (context, place) => ({
    width: async () => 3,
    beside: async (other, own) => ({ ...executorIn(own, other), close: async () => {} }),
    async reserve(_signal, on) {
      asked.push(on);
      return { release: async () => {} };
    },
    async run() {
      const end = context.begin("waiting");
      await time.wait((place + 1) * HOUR);
      end();
      await time.wait(MINUTE);
      if (place === 2) context.charge(7);
    },
  });
  await time.run(async () => {
    const meter = new Meter();
    const context = { signal: new AbortController().signal, begin: (phase) => meter.begin(phase) };
    const job = {
      task: stateOf(started(), baseline()),
      meter,
      checkout: { context },
      executor: executorIn(context, 0),
    };
    const turn = async (own) => {
      const startMs = own.meter.nowMs();
      await own.executor.run();
      turnsMs.push(Math.round(own.meter.nowMs() - startMs));
    };
    const turns = [turn, turn, turn];
    await sideBySide(job, { most: 3, on: "cards" }, async () => turns.pop() ?? "end");
    ({ seconds } = meter.spend);
  });
  expect(turnsMs).toEqual([MINUTE, MINUTE, MINUTE]);
  expect(seconds).toBe(3 * 60 + 7);
  expect(new Set(asked)).toEqual(new Set(["cards"]));
});
