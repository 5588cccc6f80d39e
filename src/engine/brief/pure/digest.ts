import { present } from "../../base/text/blocks.ts";
import { formatGain } from "../../base/text/numbers.ts";
import { byteLength, head, listSome, oneLine } from "../../base/text/text.ts";
import type { RoundSummary } from "../../records/records.ts";
import { describeUndoing } from "../../records/search.ts";
import { creditOf, formatCredit } from "../../search/credit.ts";
import { formatLevel, overwrittenIn, type TaskState, undoingOf } from "../../state/state.ts";
import { noiseOf } from "../../stats/belief.ts";
import { shortfallOf } from "./near-misses.ts";

const SUMMARY_BYTES = 800;
/** How many kept rounds are listed ahead of the others. More would crowd out what has failed lately. */
const FAVOURED_KEEPS = 30;
const FILLER = new Set("the and for with from into that this use try add set all its not out per".split(" "));
/** Bytes for a line's idea, its hypothesis and its cause, from the fullest form to the shortest. */
const FULL = { idea: 160, hypothesis: 200, cause: 120 };
const SHORT = { idea: 90, hypothesis: 80, cause: 60 };
type Form = typeof FULL;

/** What came of a round, up to today: its verdict and score, and what became of a keep. */
export function fateOf(task: TaskState, round: RoundSummary): string {
  const { number, verdict, metric, buildsOn } = round;
  const shortfall = verdict === "kept" ? null : shortfallOf(task, round);
  return present(
    `${verdict}${metric === null ? "" : ` at ${formatLevel(task, metric)}`}${round.offset === undefined ? "" : " on other hardware"}`,
    shortfall &&
      `${formatGain(Math.abs(shortfall), noiseOf(task.search.belief))} ${shortfall > 0 ? "worse" : "better"}`,
    verdict === "kept" && keepsFate(task, number),
    buildsOn && `built on ${buildsOn}`,
    task.search.reopened.includes(number) && "no fair try",
  ).join(", ");
}

function keepsFate(task: TaskState, number: number): string {
  const undoing = undoingOf(task, number);
  if (undoing) return `then ${oneLine(describeUndoing(undoing), 120)}`;
  const by = overwrittenIn(task).get(number);
  if (by) {
    return by.length > 0
      ? `then overwritten by ${listSome(by.map(String))}`
      : "which only put the baseline's code back";
  }
  const credit = creditOf(task, number);
  const others = credit?.rounds.filter((round) => round !== number) ?? [];
  return credit
    ? `worth ${formatCredit(credit)}${others.length > 0 ? ` with ${listSome(others.map(String))}` : ""}`
    : "";
}

export function roundLine(task: TaskState, round: RoundSummary, form: Form = FULL): string {
  const { number, idea, hypothesis, cause } = round;
  return present(
    `- ${number} ${fateOf(task, round)}: ${head(idea, form.idea)}`,
    hypothesis && `Hypothesis: ${head(hypothesis, form.hypothesis)}`,
    cause && head(cause, form.cause),
  ).join(" | ");
}

/**
 * Accounts for every round in at most `maxBytes`. The latest keeps and then the newest get a line each; the rest are counted
 * by the words that their ideas share, with a pointer to the full list.
 */
export function digestOf(task: TaskState, rounds: RoundSummary[], maxBytes: number, fullList: string): string {
  const newestFirst = rounds.toReversed();
  const ranked = [...new Set([...newestFirst.filter(isKept).slice(0, FAVOURED_KEEPS), ...newestFirst])];
  const linesWithin = (form: Form, leftBytes: number) => {
    const lines: { number: number; text: string }[] = [];
    for (const round of ranked) {
      const text = roundLine(task, round, form);
      leftBytes -= byteLength(text) + 1;
      if (leftBytes < 0) break;
      lines.push({ number: round.number, text });
    }
    return lines.sort((a, b) => a.number - b.number).map(({ text }) => text);
  };
  for (const form of [FULL, SHORT]) {
    const lines = linesWithin(form, maxBytes);
    if (lines.length === rounds.length) return lines.join("\n");
  }

  const lines = linesWithin(SHORT, maxBytes - SUMMARY_BYTES);
  const rest = ranked.slice(lines.length);
  const summary = `${rest.length} rounds, ${rest.filter(isKept).length} of them kept, are only in ${fullList}. Search it before you try an idea. Their commonest words, with kept/tried: ${themes(rest)}.`;
  return head([head(summary, SUMMARY_BYTES - 1), ...lines].join("\n"), maxBytes);
}

/** Every round as a row of tab-separated text. */
export function historyTable(task: TaskState, history: RoundSummary[]): string {
  const undone = new Map(task.search.undone.map(({ round, why }) => [round, oneLine(describeUndoing(why), 400)]));
  const overwritten = overwrittenIn(task);
  const rows = history.map(({ number, verdict, metric, idea, hypothesis, cause }) => {
    const since = undone.get(number) ?? (overwritten.has(number) ? "overwritten" : cause);
    return [number, verdict, metric, idea, hypothesis, since].join("\t");
  });
  return `${["round\tverdict\tmetric\tidea\thypothesis\tremark", ...rows].join("\n")}\n`;
}

const isKept = ({ verdict }: RoundSummary): boolean => verdict === "kept";

function themes(rounds: RoundSummary[]): string {
  const counts = new Map<string, { kept: number; tried: number }>();
  for (const round of rounds) {
    for (const word of new Set(round.idea.toLowerCase().match(/\p{L}[\p{L}_-]{2,24}/gu))) {
      const { kept, tried } = counts.get(word) ?? { kept: 0, tried: 0 };
      if (!FILLER.has(word)) counts.set(word, { kept: kept + Number(isKept(round)), tried: tried + 1 });
    }
  }
  const commonest = [...counts].sort(([, a], [, b]) => b.tried - a.tried).slice(0, 30);
  return commonest.map(([word, { kept, tried }]) => `${word} ${kept}/${tried}`).join(", ");
}
