import { z } from "zod";
import { gainClaimSchema } from "../stats/claim.ts";
import { measurementSchema } from "./measurement.ts";

/** One commit's run for the claim. A value is null if the run failed. */
export const claimRunSchema = z.object({
  commit: z.string(),
  value: z.number().nullable(),
  holdout: z.number().nullable(),
});

/** The incumbent without some of its keeps, as pruning measured it. */
export const reductionSchema = z.object({
  /** Round numbers, as the pruner names them. */
  without: z.array(z.string()),
  commit: z.string(),
  measurement: measurementSchema,
});

/** A positive gain is better, in either direction. */
export const claimSchema = gainClaimSchema.extend({
  commit: z.string(),
  seeds: z.int(),
  /** The means over those seeds. */
  baseline: z.number(),
  result: z.number(),
  /** Nothing shows that the seeds had any effect, so the runs may be one run repeated. */
  oneSeed: z.boolean(),
  /** Seeds on which the result crashed or failed a check. */
  failures: z.int(),
  /** Its `gain` is null if its command failed. */
  holdout: gainClaimSchema.extend({ gain: z.number().nullable() }).nullable(),
});
export type Claim = z.infer<typeof claimSchema>;
export type ClaimRun = z.infer<typeof claimRunSchema>;
export type Reduction = z.infer<typeof reductionSchema>;
