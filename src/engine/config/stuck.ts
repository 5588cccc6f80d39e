import { z } from "zod";
import { whole } from "./fields.ts";

/** The counts of rounds at which a task that keeps nothing changes its ways. */
export const stuckSchema = z.strictObject({
  refine: whole(1)
    .default(3)
    .describe("Rounds without a keep until the brief asks for a better aim with the same approach"),
  pivot: whole(1)
    .default(5)
    .describe("Rounds without a keep until it asks for another kind of idea, and again after as many more"),
  pivots: whole(1)
    .default(2)
    .describe("Pivots until a read-only agent studies the problem and queues a new plan. That spends no round"),
  cooldown: whole(1).default(10).describe("Rounds before the next plan, unless a person asks"),
  // The default is high because real tasks have improved again after 25 rounds without a keep.
  patience: whole(1)
    .default(60)
    .describe("Rounds without a keep until the task has converged, and ends with its claim"),
  repairs: whole(0)
    .default(1)
    .describe("Times that the agent may mend a crashed candidate within its round, if the budget has room"),
  crashes: whole(1).default(5).describe("Crashed rounds in a row that block the task"),
});
