import { z } from "zod";
import type { Obstacle } from "../core/errors.ts";
import { type Fault, recordSchema, type Spend } from "../core/records.ts";

/** A measured piece of work, ready to be recorded. */
export const resultSchema = z.object({
  record: recordSchema.refine((record) => record.type === "baseline" || record.type === "round"),
  /** Its folder in the ledger, without the report, which is written when it is delivered. */
  logs: z.record(z.string(), z.string()),
});
export type Result = z.infer<typeof resultSchema>;

/** How leased work ends. */
export type Outcome =
  | { kind: "result"; result: Result }
  | { kind: "fault"; fault: Fault }
  | { kind: "blocked"; obstacle: Obstacle }
  | { kind: "finished"; reason: string };

/** What the work under a lease has cost so far. It counts however the work ends. */
export class Meter {
  readonly #startedMs = performance.now();
  usd: number | null = 0;

  constructor(readonly lease: string) {}

  get spend(): Spend {
    return { seconds: Math.round(performance.now() - this.#startedMs) / 1000, usd: this.usd };
  }
}
