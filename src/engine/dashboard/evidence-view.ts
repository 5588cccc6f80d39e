import { present } from "../base/text/blocks.ts";
import { oneLine } from "../base/text/text.ts";
import type { RoundSummary } from "../records/records.ts";
import { changesOf } from "../report/parts/changes.ts";
import { pairsSection } from "../report/parts/claim.ts";
import { ablationNotes, sourcesLine } from "../report/parts/credit.ts";
import { formatCredit, isAblated, SOURCES } from "../search/credit.ts";
import type { TaskState } from "../state/state.ts";
import { markupOf } from "./markup.ts";

/** The claim's seeds, with the pull request's own table of them. Null for as long as that has none. */
export function pairsOf(task: TaskState) {
  const table = pairsSection(task);
  return table ? { pairs: task.search.claim?.pairs ?? task.search.failures, table: markupOf(table) } : null;
}

/** What each change in the result is worth, in the order of the pull request. */
export function worthOf(task: TaskState, history: RoundSummary[]) {
  const { held } = changesOf(task, history);
  return {
    changes: held.flatMap(({ rounds, credit }) => {
      if (!credit) return [];
      const [{ number, idea }] = rounds;
      const [figure, source] = [formatCredit(credit), SOURCES[credit.source]];
      return { ...credit, round: number, idea: oneLine(idea, 300), figure, source, isAblated: isAblated(credit) };
    }),
    notes: present(sourcesLine(held.flatMap(({ credit }) => credit ?? [])), ...ablationNotes(task)),
  };
}
