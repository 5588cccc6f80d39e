import { z } from "zod";
import { driverOf } from "../config/agent.ts";
import { rewrittenIn } from "../records/measurement.ts";
import { awaitsApproval, type LedgerRecord } from "../records/records.ts";
import { isBuilding } from "./build.ts";
import { isDrafting } from "./draft.ts";
import type { TaskState } from "./state.ts";

// What a task does about keeping nothing: refine, pivot, write a new plan, and at last converge.

export const ladderSchema = z.object({
  /** Rounds since the last keep. */
  dry: z.int(),
  /** How many of those came before a person last resumed the task. */
  forgiven: z.int(),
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
  forgiven: 0,
  crashesInARow: 0,
  heldInARow: 0,
  noEffectInARow: 0,
  hasMoved: false,
  refreshes: 0,
  refresh: null,
};

export type Phase = "drafting" | "building" | "baseline" | "experimenting" | "refining" | "pivoting" | "confirming";

/** `state` is the task before the record. */
export function ladderAfter({ ladder, rounds, status }: TaskState, record: LedgerRecord): Ladder {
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
        ...(record.verdict === "kept" ? { dry: 0, forgiven: 0 } : { dry: ladder.dry + 1 }),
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
        forgiven: status === "done" ? ladder.dry : ladder.forgiven,
      };
    default:
      return ladder;
  }
}

/** Dry rounds under the present plan. A new plan starts from the bottom. */
const climbed = ({ ladder, rounds }: TaskState): number =>
  Math.min(ladder.dry, rounds - (ladder.refresh?.afterRound ?? 0));

export function phaseOf(task: TaskState): Phase {
  if (!task.incumbent) return isDrafting(task) ? "drafting" : isBuilding(task) ? "building" : "baseline";
  if (task.search.ending) return "confirming";
  const { refine, pivot } = task.settings.stuck;
  return climbed(task) >= pivot ? "pivoting" : climbed(task) >= refine ? "refining" : "experimenting";
}

/** Whether the next round opens a pivot, rather than following one up. */
export const startsPivot = (task: TaskState): boolean =>
  phaseOf(task) === "pivoting" && climbed(task) % task.settings.stuck.pivot === 0;

/** Rounds until the ladder may ask for a new plan again. */
export const cooldownOf = ({ ladder, rounds, settings }: TaskState): number =>
  ladder.refresh ? Math.max(0, ladder.refresh.afterRound + settings.stuck.cooldown - rounds) : 0;

/** Why a new plan is due. Each pivot first gets as many rounds as led up to it. */
export function refreshReason(task: TaskState): string | null {
  const { pivot, pivots } = task.settings.stuck;
  const due = task.ladder.dry >= pivot * (pivots + 1) && cooldownOf(task) === 0;
  return due && driverOf(task.settings.agent) !== "tune"
    ? `no keep in ${task.ladder.dry} rounds, after ${pivots} pivots`
    : null;
}

/** Whether a person has said something that no round has taken up. */
export const hasNewWishes = ({ guidance, steering }: TaskState): boolean =>
  guidance.some(({ pinned }) => !pinned) || steering.orders.length > 0;

export function convergedReason(task: TaskState): string | null {
  const { dry, forgiven } = task.ladder;
  return dry - forgiven >= task.settings.stuck.patience && !hasNewWishes(task)
    ? `converged, with no keep in ${dry} rounds`
    : null;
}
