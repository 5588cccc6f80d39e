import { z } from "zod";
import { budgetSchema } from "../config/schema.ts";
import { settingsSchema } from "../config/settings.ts";
import { buildSchema, draftSchema } from "../records/bootstrap.ts";
import { dayUseSchema } from "../records/budget.ts";
import { leaseSchema } from "../records/lease.ts";
import { footprintSchema, measurementSchema } from "../records/measurement.ts";
import { sha, time } from "../records/parts.ts";
import {
  baseSchema,
  faultSchema,
  obstacleSchema,
  roundSchema,
  summarySchema,
  todoSchema,
  verdictSchema,
} from "../records/records.ts";
import { searchSchema } from "../records/search.ts";
import { spendSchema } from "../records/spend.ts";
import { cursorsSchema, guidanceSchema, steeringSchema } from "../records/steering.ts";
import { ladderSchema } from "./ladder.ts";
import { publishingSchema } from "./publishing.ts";

const rowSchema = summarySchema
  .omit({ parameters: true, tried: true, memory: true })
  .extend({ parent: sha, reason: z.string(), checkUrl: z.string().optional() });

/** `alone`: it failed together with others. `faults`: how often the job that was to measure it failed. */
const winnerSchema = z.object({ round: roundSchema, gain: z.number(), alone: z.boolean(), faults: z.int() });

/** The fold of a task's records. Its size does not grow with the number of rounds. */
export const stateSchema = z.object({
  /** How many records are folded in. */
  records: z.int(),
  /** How many of them are finished work. */
  works: z.int(),
  /** How often something other than a round has changed what rounds build on. */
  epoch: z.int(),
  id: z.string(),
  title: z.string(),
  issue: z.int().nullable(),
  bot: z.string().nullable(),
  /** The newest label event that has been acted on. */
  labelling: z.number(),
  startedAt: time,
  base: baseSchema,
  settings: settingsSchema,
  budget: budgetSchema,

  status: z.enum(["running", "paused", "blocked", "done"]),
  /** Why the task is not running. `record` tells one stop from the next. */
  stop: obstacleSchema
    .partial({ fix: true })
    .extend({ resultWaits: z.boolean().optional(), at: time, record: z.int() })
    .nullable(),
  leases: z.array(leaseSchema),
  /** When it last got one, or else when it started. */
  leasedAt: time,
  /** Faults since work last ended in a result. */
  faults: z.object({ failed: z.int(), waiting: z.int(), last: faultSchema, at: time, record: z.int() }).nullable(),
  deferred: z.object({ until: time, reason: z.string() }).nullable(),
  spent: spendSchema,
  /** What the task used on the last day that it used anything. */
  latestDay: dayUseSchema,
  /** The latest leases whose cost is counted. */
  billed: z.array(z.string()),
  /** The latest spans, in milliseconds, that the hour budget has counted for lanes. */
  worked: z.array(z.tuple([z.number(), z.number()])),

  /** The tip of the experiment branch. */
  head: sha,
  baseline: measurementSchema.nullable(),
  /** The measurement of `head`. */
  incumbent: measurementSchema.nullable(),
  /** How many times the branch's tip has been measured outside a round. */
  baselines: z.int(),
  pushedByOthers: z.boolean(),
  /** How far their commits moved the metric, after something had been kept. */
  movedByOthers: z.number(),
  footprint: footprintSchema,
  search: searchSchema,
  draft: draftSchema.nullable(),
  build: buildSchema.nullable(),
  ladder: ladderSchema,
  steering: steeringSchema,
  publishing: publishingSchema,

  /** How many are recorded. With lanes they end out of order. */
  rounds: z.int(),
  /** The numbers below the highest recorded one that are not recorded. */
  skipped: z.array(z.int()),
  winners: z.array(winnerSchema),
  tally: z.record(verdictSchema, z.int()),
  /** How many of the discarded only met a conflict. */
  requeued: z.int(),
  unchangedInARow: z.int(),
  recent: z.array(rowSchema),
  kept: z.array(rowSchema),
  lastNote: z.string(),
  lastFailure: z.object({ round: z.int(), log: z.string() }).nullable(),

  /** Guidance that is pinned, or that no finished round has been given yet. */
  guidance: z.array(guidanceSchema),
  cursors: cursorsSchema,
  todos: z.array(todoSchema),
  todosAdded: z.int(),
  pull: z.object({ number: z.int(), url: z.string(), readied: z.boolean() }).nullable(),
  /** Reports in the ledger that have no check run yet. */
  unposted: z.array(
    z.object({ folder: z.string(), name: z.string(), title: z.string(), head: sha, good: z.boolean() }),
  ),
});

export type TaskState = z.infer<typeof stateSchema>;
export type Winner = z.infer<typeof winnerSchema>;
export type RoundRow = z.infer<typeof rowSchema>;
export type UnpostedCheck = TaskState["unposted"][number];
