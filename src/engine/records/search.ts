import { z } from "zod";
import { beliefSchema } from "../stats/belief.ts";
import { gainClaimSchema } from "../stats/claim.ts";
import { measurementSchema } from "./measurement.ts";

/** One commit's run for the claim. A value is null if the run failed. */
export const claimRunSchema = z.object({
  commit: z.string(),
  value: z.number().nullable(),
  holdout: z.number().nullable(),
});

export const pruneTrialSchema = z.object({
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

/** What a task with a metric knows, and how far it is with pruning and its claim. */
export const searchSchema = z.object({
  belief: beliefSchema,
  /** Evaluations so far, from which the next seed is made. */
  runs: z.int(),
  claimRuns: z.int(),
  /** The commit that the claim compares with, and the search's runs of it. */
  origin: z
    .object({ commit: z.string(), runs: z.int(), mean: z.number(), seedReaders: z.array(z.string()) })
    .nullable(),
  /** Where people moved the branch after something was kept. */
  pushes: z.array(z.object({ before: z.string(), after: z.string() })),
  /** The time that rounds took beside their evaluation. */
  ideaSeconds: z.number(),
  /** Set when the search is to end early. */
  stopping: z.string().nullable(),
  /** Pruning and the claim, while they go on. Without a `reason` it is a try at the target, and the search may resume. */
  ending: z
    .object({
      reason: z.string().nullable(),
      pairsWanted: z.int(),
      pruned: z.boolean(),
      /** The evaluation was taken for exact, and the same commit has now given another number. */
      inexact: z.boolean(),
      trials: z.array(pruneTrialSchema),
      pairs: z.array(z.array(claimRunSchema)),
      /** Where the result reads the seed. */
      seedReaders: z.array(z.string()),
    })
    .nullable(),
  pruneRuns: z.int(),
  /** Keeps that pruning must leave alone. */
  unprunable: z.array(z.string()),
  prunedRounds: z.array(z.int()),
  /** Keeps that a person had undone. */
  revertedRounds: z.array(z.int()),
  /** Tries at the target that failed, and the commit of the last. */
  tries: z.int(),
  triedCommit: z.string().nullable(),
  claim: claimSchema.nullable(),
});

export type Search = z.infer<typeof searchSchema>;
export type Ending = NonNullable<Search["ending"]>;
export type Claim = z.infer<typeof claimSchema>;
export type ClaimRun = z.infer<typeof claimRunSchema>;
export type PruneTrial = z.infer<typeof pruneTrialSchema>;
