import { z } from "zod";
import { whole } from "./fields.ts";

/** The counts of rounds at which a task that keeps nothing changes its ways. */
export const stuckSchema = z.strictObject({
  refine: whole(1).default(3),
  pivot: whole(1).default(5),
  pivots: whole(1).default(2),
  cooldown: whole(1).default(10),
  // Real runs have won again after 25 rounds without a keep.
  patience: whole(1).default(60),
  repairs: whole(0).default(1),
  crashes: whole(1).default(5),
});
