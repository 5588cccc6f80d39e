import { z } from "zod";
import { undoingSchema } from "../stats/belief.ts";
import { gainClaimSchema, pairSchema } from "../stats/claim.ts";
import { measurementSchema, reviewSchema } from "./measurement.ts";

/** One commit's run for the claim. A value is null if the run failed. */
export const claimRunSchema = z.object({
  commit: z.string(),
  value: z.number().nullable(),
  holdout: z.number().nullable(),
});

/** The incumbent without some of its keeps, as it was measured. */
export const reductionSchema = z.object({
  /** Round numbers, as the pruner names them. */
  without: z.array(z.string()),
  commit: z.string(),
  measurement: measurementSchema,
});

/** What a run took. A number is null where the machine gave no reading. */
export const priceSchema = z.object({
  seconds: z.number().nullable(),
  memoryMb: z.number().nullable(),
  gpuMemoryMb: z.number().nullable(),
});

/** A positive gain is better, in either direction. It leaves out what people's commits gained, but not what they lost. */
export const claimSchema = gainClaimSchema.extend({
  commit: z.string(),
  /** That of the interval, such as 0.95. */
  confidence: z.number(),
  /** How many of the pairs count. */
  seeds: z.int(),
  /** The means over those seeds, as measured on the baseline's commit and on `commit`. */
  baseline: z.number(),
  result: z.number(),
  pairs: z.array(pairSchema),
  /** On how many seeds the result did worse than the baseline, or failed alone. Null if `pairs` were not stored. */
  lost: z.int().nullable(),
  /** The whole interval of the result against the baseline lies below zero. */
  worse: z.boolean(),
  /** What people's commits gained on the same seeds. Null if there are none. */
  byOthers: z.number().nullable(),
  /** Nothing shows that the seeds had any effect, so the runs may be one run repeated. */
  oneSeed: z.boolean(),
  /** The result's files are the baseline's. */
  unchanged: z.boolean(),
  /** Seeds on which the result alone crashed or failed a check. */
  failures: z.int(),
  /** Its `gain` is null if its command failed. */
  holdout: gainClaimSchema.extend({ gain: z.number().nullable() }).nullable(),
  /** The median run of each side. */
  price: z.object({ baseline: priceSchema, result: priceSchema }).nullable(),
});

/** The reading of the whole diff before a success is announced. Without a `review`, `problem` says why there is none. */
export const auditSchema = z.object({ commit: z.string(), review: reviewSchema.nullable(), problem: z.string() });

/** An agent's word that an earlier keep is no real gain. It is `open` if a person has to decide. */
export const withdrawalSchema = z.object({
  round: z.int(),
  reason: z.string(),
  ruling: z.enum(["upheld", "dismissed", "open"]),
  /** The reviewer's own words. */
  finding: z.string(),
});

/** Why a keep is no longer on the branch. */
export const undoneSchema = z.object({
  round: z.int(),
  why: z.discriminatedUnion("code", [
    ...undoingSchema.options,
    z.object({ code: z.enum(["asked", "invalid"]), by: z.string(), reason: z.string() }),
    /** A person's own commit took it out, or replaced it. */
    z.object({ code: z.literal("pushed") }),
    /** It had to go for an earlier keep to go. */
    z.object({ code: z.literal("with"), round: z.int() }),
  ]),
});

export type Price = z.infer<typeof priceSchema>;
export type Withdrawal = z.infer<typeof withdrawalSchema>;
export type Undone = z.infer<typeof undoneSchema>;
export type Claim = z.infer<typeof claimSchema>;
export type ClaimRun = z.infer<typeof claimRunSchema>;
export type Reduction = z.infer<typeof reductionSchema>;

/** Goes on from "Round 3 was". */
export function describeUndoing(why: Undone["why"]): string {
  switch (why.code) {
    case "idle":
      return "pruned, as it did nothing measurable";
    case "worse":
      return "undone, as later runs were worse with it than without";
    case "unclaimed":
      return "undone, as the result failed its claim and was better without it";
    case "unstable":
      return `undone, as it makes some runs fail: seed ${why.seed} fails with it, and passes without`;
    case "asked":
      return `reverted by ${why.by || "a person"}${why.reason && `: ${why.reason.replace(/\.$/, "")}`}`;
    case "invalid":
      return `reverted by ${why.by}, as its gain was not real: ${why.reason.replace(/\.$/, "")}`;
    case "pushed":
      return "taken out by a person's commit";
    case "with":
      return `undone along with round ${why.round}`;
  }
}
