import { z } from "zod";
import { evaluationSchema } from "../config/schema.ts";
import { leased, record, sha } from "./parts.ts";

// What may come before the baseline: drafting an evaluator, and building the project until its evaluation runs.

/** What a draft would pin. */
const judgingSchema = z.object({
  evaluation: evaluationSchema,
  setup: z.string().optional(),
  /** `build` if the project as it stands gives no baseline. */
  mode: z.enum(["improve", "build"]),
});

/** How the draft judged one mock solution. */
const proofSchema = z.object({
  mock: z.enum(["present", "good", "empty", "cheating"]),
  idea: z.string(),
  accepted: z.boolean(),
  metric: z.number().nullable(),
  why: z.string(),
});

export const attemptSchema = z.object({
  parent: sha,
  commit: sha.nullable(),
  judging: judgingSchema.nullable(),
  note: z.string(),
  proof: z.array(proofSchema),
  /** Null if the proof holds. */
  problem: z.string().nullable(),
});

export const BOOTSTRAP_RECORDS = [
  record("clarified", { ...leased, intent: z.string(), questions: z.array(z.string()), guidance: z.array(z.string()) }),
  record("drafted", { ...leased, ...attemptSchema.shape }),
  record("evaluator-approved", { commit: sha, ...judgingSchema.shape }),
  record("build-planned", { ...leased, commit: sha }),
  /** `commit` no longer has the plan's folder. */
  record("built", { ...leased, commit: sha, summary: z.string() }),
] as const;
export type Attempt = z.infer<typeof attemptSchema>;
export type Judging = z.infer<typeof judgingSchema>;
export type Proof = z.infer<typeof proofSchema>;
