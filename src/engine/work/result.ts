import { z } from "zod";
import type { Obstacle } from "../base/errors.ts";
import { type Fault, isWork, recordSchema } from "../records/records.ts";

/** A measured piece of work, ready to be recorded. */
export const resultSchema = z.object({
  record: recordSchema.refine(isWork),
  /** Its folder in the ledger, without the report, which is written when it is delivered. */
  logs: z.record(z.string(), z.string()),
  /** How far a round's run was ahead of the incumbent that it was measured on. */
  gain: z.number().optional(),
});
export type Result = z.infer<typeof resultSchema>;

/** How leased work ends without a result. */
export type Setback = (
  | { kind: "fault"; fault: Fault }
  | { kind: "blocked"; obstacle: Obstacle }
  | { kind: "finished"; reason: string }
) & { transcript?: string };

/** Nobody's failure. The work is simply leased again. */
export const INTERRUPTED: Setback = {
  kind: "fault",
  fault: { kind: "interrupted", reason: "The work was interrupted.", fix: "" },
};

export type Outcome = { kind: "result"; result: Result } | Setback;
