import type { Verdict } from "../../records/reasons.ts";
import type { RoundSummary } from "../../records/records.ts";
import { type Credit, creditOf, isAblated, ranked } from "../../search/credit.ts";
import { overwrittenIn, type TaskState, undoingOf, undoneRounds } from "../../state/state.ts";

export type Row = Omit<RoundSummary, "parameters" | "tried" | "memory" | "trace">;

/** What was kept. Rounds that were only ever measured together are one change. */
export interface Change {
  rounds: [Row, ...Row[]];
  fate: Fate;
  credit: Credit | null;
}

export interface Changes {
  /** Oldest first. */
  all: Change[];
  /** Those that are part of the result, the largest gain first as far as the figures can tell. */
  held: Change[];
  /** How many of the first of `held` are known to be worth more than all after them, for each number for which that is so. */
  leading: number[];
  /** How many kept rounds are too old for the state to hold. */
  untold: number;
}

/** The kept changes. Without `history`, only the latest ones, which the state holds, are listed. */
export function changesOf(task: TaskState, history?: Row[]): Changes {
  const built = task.progress.recent.filter((row) => !task.progress.kept.some(({ number }) => number === row.number));
  const groups = new Map<string, Change>();
  for (const row of (history ?? [...built, ...task.progress.kept]).filter(({ verdict }) => verdict === "kept")) {
    const [fate, credit] = [fateOf(task, row), creditOf(task, row.number)];
    const key = `${fate} ${credit?.rounds ?? row.commit}`;
    const earlier = groups.get(key)?.rounds;
    groups.set(key, { rounds: earlier ? [...earlier, row] : [row], fate, credit });
  }
  const all = [...groups.values()];
  const ranks = ranked(all.filter(({ fate }) => fate === "kept"));
  const held = ranks.flat();
  const ends = held.every(({ credit }) => isAblated(credit)) ? held : ranks.flatMap((rank) => rank.slice(-1));
  return {
    all,
    held,
    leading: ends.map((change) => held.indexOf(change) + 1),
    untold: Math.max(
      0,
      task.progress.tally.kept + (task.build?.kept ?? 0) - all.flatMap(({ rounds }) => rounds).length,
    ),
  };
}

/** What became of a round in the end. Only `kept` is part of the result, and `requeued` says nothing of the idea. */
export type Fate = Verdict | "pruned" | "reverted" | "overwritten" | "requeued";

type Judged = Pick<RoundSummary, "number" | "verdict" | "requeued">;

export function fateOf(task: TaskState, { number, verdict, requeued }: Judged): Fate {
  if (requeued) return "requeued";
  if (verdict !== "kept") return verdict;
  if (!undoingOf(task, number)) return overwrittenIn(task).has(number) ? "overwritten" : "kept";
  return undoneRounds(task, "reverted").includes(number) ? "reverted" : "pruned";
}

/** Whether any round's change is still on the branch. */
export const holdsChange = (task: TaskState): boolean =>
  task.progress.tally.kept + (task.build?.kept ?? 0) > task.search.undone.length + overwrittenIn(task).size;
