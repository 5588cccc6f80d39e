import { termsOf } from "../../../base/text/words.ts";

/** These tell two entries apart, as "not" does, but say nothing of what one is about. */
const TOPICLESS = new Set(
  termsOf(
    "not no never always only with without from into than then when if but so do does did can should must will " +
      "have has was were been more less all any each some make get about after before over under up down out " +
      "they them there what which how why also very just first task round",
  ),
);
/** BM25's usual constants. */
const SATURATION = 1.2;
const LENGTH_WEIGHT = 0.75;
const SHORT_TEXT_TERMS = 3;

const topicsOf = (text: string): string[] =>
  termsOf(text).filter((term) => !TOPICLESS.has(term) && /\p{L}/u.test(term));

/**
 * How well each text matches the query, by BM25. One word in common is chance, unless the text has hardly any more,
 * and scores 0.
 */
export function relevanceOf(texts: string[], query: string): number[] {
  const wanted = new Set(topicsOf(query));
  const documents = texts.map(topicsOf).map((terms) => {
    const counts = new Map<string, number>();
    for (const term of terms) if (wanted.has(term)) counts.set(term, (counts.get(term) ?? 0) + 1);
    return { length: terms.length, counts };
  });
  const meanLength = documents.reduce((sum, { length }) => sum + length, 0) / documents.length;
  const holders = new Map<string, number>();
  for (const { counts } of documents) for (const term of counts.keys()) holders.set(term, (holders.get(term) ?? 0) + 1);

  return documents.map(({ length, counts }) => {
    if (counts.size < (length <= SHORT_TEXT_TERMS ? 1 : 2)) return 0;
    const damping = SATURATION * (1 - LENGTH_WEIGHT + (LENGTH_WEIGHT * length) / meanLength);
    return [...counts].reduce((score, [term, count]) => {
      const held = holders.get(term) ?? 0;
      const rarity = Math.log(1 + (documents.length - held + 0.5) / (held + 0.5));
      return score + (rarity * count * (SATURATION + 1)) / (count + damping);
    }, 0);
  });
}
