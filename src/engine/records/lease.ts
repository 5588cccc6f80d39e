import { z } from "zod";
import { pointSchema } from "../config/tune-space.ts";
import { type Allowance, allowanceSchema } from "./budget.ts";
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
export const announcementSchema = z.object({ idea: z.string(), parameters: pointSchema.optional() });

export const leaseSchema = z.object({
  id: z.string(),
  at: time,
  /** Its place in the ledger. */
  record: z.int(),
  allowance: allowanceSchema,
  holder: holderSchema.nullable(),
  trying: announcementSchema.optional(),
});

/** The allowance for work that no budget holds back. */
export const UNLIMITED: Allowance = { seconds: Number.MAX_SAFE_INTEGER, usd: null, tokens: null };
/** A killed attempt's bill may have been taken off it. */
export const isUnlimited = ({ allowance }: Lease): boolean => allowance.seconds > UNLIMITED.seconds / 2;

export type Purpose = z.infer<typeof purposeSchema>;
export type Lease = z.infer<typeof leaseSchema>;
export type Holder = z.infer<typeof holderSchema>;
export type Announcement = z.infer<typeof announcementSchema>;
