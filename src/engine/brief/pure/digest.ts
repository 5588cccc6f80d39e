import { byteLength, formatMetric, head } from "../../base/text/text.ts";
import type { RoundSummary } from "../../records/records.ts";

const SUMMARY_BYTES = 800;
/** How many kept rounds are listed ahead of the others. More would crowd out what has failed lately. */
const FAVOURED_KEEPS = 50;
const FILLER = new Set("the and for with from into that this use try add set all its not out per".split(" "));

/**
 * Accounts for every round in at most `maxBytes`. The latest keeps and then the newest get a line each; the rest are counted
 * by the words that their ideas share, with a pointer to the full list.
 */
export function digestOf(rounds: RoundSummary[], maxBytes: number, fullList: string): string {
  const line = ({ number, verdict, metric, idea }: RoundSummary, ideaBytes: number): string =>
    `- ${number} ${verdict}${metric === null ? "" : ` ${formatMetric(metric)}`}: ${head(idea, ideaBytes)}`;
  for (const ideaBytes of [160, 70]) {
    const whole = rounds.map((round) => line(round, ideaBytes)).join("\n");
    if (byteLength(whole) <= maxBytes) return whole;
  }

  const newestFirst = rounds.toReversed();
  const ranked = [...new Set([...newestFirst.filter(isKept).slice(0, FAVOURED_KEEPS), ...newestFirst])];
  let left = maxBytes - SUMMARY_BYTES;
  const shown = ranked.filter((round) => {
    left -= byteLength(line(round, 70)) + 1;
    return left >= 0;
  });
  const rest = ranked.slice(shown.length);
  const summary = `All rounds are listed in ${fullList}. ${rest.length} are not shown here, ${rest.filter(isKept).length} of them kept. Their commonest words, with kept/tried: ${themes(rest)}.`;
  const lines = shown.sort((a, b) => a.number - b.number).map((round) => line(round, 70));
  return head([head(summary, SUMMARY_BYTES - 1), ...lines].join("\n"), maxBytes);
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
