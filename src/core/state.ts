import { z } from "zod";
import { budgetSchema } from "./config/schema.ts";
import { settingsSchema } from "./config/settings.ts";
import {
  baseSchema,
  claimSchema,
  cursorsSchema,
  faultSchema,
  guidanceSchema,
  measurementSchema,
  sha,
  summarySchema,
  time,
  verdictSchema,
} from "./records.ts";

const rowSchema = summarySchema
  .omit({ parameters: true })
  .extend({ reason: z.string(), checkUrl: z.string().optional() });

/** The fold of a task's records. Its size does not grow with the number of rounds. */
export const stateSchema = z.object({
  /** How many records are folded in. */
  records: z.int(),
  id: z.string(),
  title: z.string(),
  issue: z.int().nullable(),
  bot: z.string().nullable(),
  startedAt: time,
  base: baseSchema,
  settings: settingsSchema,
  budget: budgetSchema,

  status: z.enum(["running", "paused", "blocked", "done"]),
  /** Why the task is not running. `record` tells one stop from the next. */
  stop: z
    .object({
      reason: z.string(),
      fix: z.string().optional(),
      log: z.string().optional(),
      resultWaits: z.boolean().optional(),
      at: time,
      record: z.int(),
    })
    .nullable(),
  lease: z.object({ id: z.string(), at: time, claim: claimSchema.nullable() }).nullable(),
  /** Faults since work last ended in a result. */
  faults: z.object({ failed: z.int(), waiting: z.int(), last: faultSchema, at: time }).nullable(),
  spent: z.object({ seconds: z.number(), usd: z.number(), usdUnknown: z.boolean() }),

  /** The tip of the experiment branch. */
  head: sha,
  baseline: measurementSchema.nullable(),
  /** The measurement of `head`. */
  incumbent: measurementSchema.nullable(),
  /** How many times the branch's tip has been measured outside a round. */
  baselines: z.int(),
  pushedByOthers: z.boolean(),
  outputs: z.array(z.string()),

  rounds: z.int(),
  tally: z.record(verdictSchema, z.int()),
  unchangedInARow: z.int(),
  recent: z.array(rowSchema),
  kept: z.array(rowSchema),
  lastNote: z.string(),
  lastFailure: z.object({ round: z.int(), log: z.string() }).nullable(),

  /** Guidance that no finished round has been given yet. */
  guidance: z.array(guidanceSchema),
  cursors: cursorsSchema,
  pull: z.object({ number: z.int(), url: z.string() }).nullable(),
  /** Reports in the ledger that have no check run yet. */
  unposted: z.array(
    z.object({ folder: z.string(), name: z.string(), title: z.string(), head: sha, good: z.boolean() }),
  ),
});

export type TaskState = z.infer<typeof stateSchema>;
export type RoundRow = z.infer<typeof rowSchema>;
export type UnpostedCheck = TaskState["unposted"][number];
