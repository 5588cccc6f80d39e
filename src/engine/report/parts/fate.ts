import type { Verdict } from "../../records/reasons.ts";
import type { RoundSummary } from "../../records/records.ts";
import type { TaskState } from "../../state/state.ts";

/** What became of a round in the end. Only `kept` is part of the result, and `requeued` says nothing of the idea. */
export type Fate = Verdict | "pruned" | "reverted" | "requeued";

type Judged = Pick<RoundSummary, "number" | "verdict" | "requeued">;

export function fateOf({ search }: TaskState, { number, verdict, requeued }: Judged): Fate {
  if (requeued) return "requeued";
  if (verdict !== "kept") return verdict;
  return search.revertedRounds.includes(number) ? "reverted" : search.prunedRounds.includes(number) ? "pruned" : "kept";
}

/** Whether any round's change is still on the branch. */
export const holdsChange = ({ build, search, progress }: TaskState): boolean =>
  progress.tally.kept + (build?.kept ?? 0) > new Set([...search.revertedRounds, ...search.prunedRounds]).size;
