import type { RoundSummary, Verdict } from "../records.ts";
import type { TaskState } from "../state.ts";

/** What became of a round in the end. Only `kept` is part of the result, and `requeued` says nothing of the idea. */
export type Fate = Verdict | "pruned" | "reverted" | "requeued";

type Judged = Pick<RoundSummary, "number" | "verdict" | "requeued" | "keptWith">;

export function fateOf({ search }: TaskState, { number, verdict, requeued, keptWith }: Judged): Fate {
  if (requeued) return "requeued";
  if (verdict !== "kept") return verdict;
  // Rounds that were kept together are one commit, which goes as a whole.
  const among = (rounds: number[]) => (keptWith ?? [number]).some((round) => rounds.includes(round));
  return among(search.revertedRounds) ? "reverted" : among(search.prunedRounds) ? "pruned" : "kept";
}
