import { z } from "zod";
import { rewrittenIn } from "../../records/measurement.ts";
import { awaitsApproval, type LedgerRecord } from "../../records/records.ts";

// What a task does about keeping nothing: refine, pivot, write a new plan, and at last converge.

export const ladderSchema = z.object({
  /** Rounds since the last keep. */
  dry: z.int(),
  /** How many of those came before a person last resumed the task. */
  dryAtResume: z.int(),
  crashesInARow: z.int(),
  /** Rounds in a row whose change waits for approval. */
  heldInARow: z.int(),
  /** Rounds in a row whose evaluation rewrote protected files by itself, and the files of the last. */
  rewriting: z.object({ inARow: z.int(), paths: z.array(z.string()) }).optional(),
  /** Compared rounds in a row whose edit had no effect on the metric. */
  noEffectInARow: z.int().default(0),
  /** Whether an edit has ever moved it. */
  hasMoved: z.boolean().default(true),
  refreshes: z.int(),
  refresh: z.object({ afterRound: z.int(), reason: z.string(), summary: z.string() }).nullable(),
});
export type Ladder = z.infer<typeof ladderSchema>;
export const START_LADDER: Ladder = {
  dry: 0,
  dryAtResume: 0,
  crashesInARow: 0,
  heldInARow: 0,
  noEffectInARow: 0,
  hasMoved: false,
  refreshes: 0,
  refresh: null,
};

export function foldLadder(
  ladder: Ladder,
  record: LedgerRecord,
  { rounds, isDone }: { rounds: number; isDone: boolean },
): Ladder {
  switch (record.type) {
    case "round": {
      // An idea that goes back into the queue has not failed.
      if (record.requeued) return ladder;
      const crashesInARow = record.verdict === "crashed" ? ladder.crashesInARow + 1 : 0;
      const heldInARow = awaitsApproval(record) ? ladder.heldInARow + 1 : 0;
      const paths = rewrittenIn(record.measurement);
      const moved = !record.noEffect && typeof record.measurement?.metric === "number";
      return {
        ...ladder,
        crashesInARow,
        heldInARow,
        rewriting: paths.length > 0 ? { inARow: (ladder.rewriting?.inARow ?? 0) + 1, paths } : undefined,
        noEffectInARow: moved ? 0 : ladder.noEffectInARow + Number(record.noEffect === true),
        hasMoved: ladder.hasMoved || moved,
        ...(record.verdict === "kept" ? { dry: 0, dryAtResume: 0 } : { dry: ladder.dry + 1 }),
      };
    }
    case "refreshed": {
      const { reason, summary } = record;
      return { ...ladder, refreshes: ladder.refreshes + 1, refresh: { afterRound: rounds, reason, summary } };
    }
    case "resumed":
      return {
        ...ladder,
        crashesInARow: 0,
        heldInARow: 0,
        rewriting: undefined,
        noEffectInARow: 0,
        dryAtResume: isDone ? ladder.dry : ladder.dryAtResume,
      };
    default:
      return ladder;
  }
}
