import { z } from "zod";
import { pointSchema } from "../config/tune-space.ts";
import { allowanceSchema, BUDGETS } from "./budget.ts";
import { time } from "./parts.ts";

const purposeSchema = z.enum([
  "clarify",
  "draft",
  "plan-build",
  "end-build",
  "baseline",
  "repeat",
  "round",
  "revisit",
  "combine",
  "revert",
  "refresh",
  "prune",
  "drop",
  "claim",
  "audit",
  "ablate",
]);

/** The job that has taken a lease. */
export const holderSchema = z.object({
  at: time,
  runner: z.string(),
  runId: z.number().nullable(),
  /** Null if there was nothing left for it to do. */
  purpose: purposeSchema.nullable(),
  /** The number that it holds, if its work is a round. */
  round: z.int().nullable(),
  todo: z.int().nullable(),
  /** What the job set out to do, in words. */
  work: z.string().optional(),
});

/** What a lane's agent came up with, told to the other lanes before it is measured. */
export const announcementSchema = z.object({
  idea: z.string(),
  parameters: pointSchema.optional(),
  /** The time that its sweep may take, which the other lanes leave to it. */
  sweepSeconds: z.number().optional(),
});

export const leaseSchema = z.object({
  id: z.string(),
  at: time,
  /** Its place in the ledger. */
  record: z.int(),
  allowance: allowanceSchema,
  /** It is for work that asks no agent, so it has no money. */
  withoutAgent: z.boolean().optional(),
  holder: holderSchema.nullable(),
  trying: announcementSchema.optional(),
  /** Names a run that it makes for all lanes, so that the others wait for it. */
  measuring: z.string().optional(),
});

const budgetName = z.enum(BUDGETS.map(({ name }) => name));

/** What a task with no lease waits for: a place under `max-lanes`, or a part of the daily budget that is held for a job. */
export const waitSchema = z.discriminatedUnion("for", [
  z.object({ for: z.literal("lane") }),
  /** The job is at work. */
  z.object({ for: z.literal("reservation"), budget: budgetName }),
  /** The job was lost, or is the dream's, and what it spent is not known. */
  z.object({ for: z.literal("bill"), budget: budgetName }),
]);

/** The time for closing work, whose hours were set aside. */
export const CLOSING_SECONDS = Number.MAX_SAFE_INTEGER;
/** A killed attempt's bill may have been taken off its seconds. */
export const isForClosing = ({ allowance }: Lease): boolean => allowance.seconds > CLOSING_SECONDS / 2;

const WITHOUT_AGENT: Purpose[] = ["end-build", "baseline", "repeat", "revert", "prune", "drop", "claim", "ablate"];

/** Whether this work may start an agent or a reviewer. */
export const mayAskAgent = (purpose: Purpose | null): boolean => purpose !== null && !WITHOUT_AGENT.includes(purpose);

export type Wait = z.infer<typeof waitSchema>;
export type Purpose = z.infer<typeof purposeSchema>;
export type Lease = z.infer<typeof leaseSchema>;
export type Holder = z.infer<typeof holderSchema>;
export type Announcement = z.infer<typeof announcementSchema>;
