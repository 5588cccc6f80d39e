// Whether a goal's words for a metric can mean the configured one. A wrong refusal stops a sound task, so words are
// refused only where they clearly name something else.

const SPLITS = [/^train(ing)?$/, /^(val|valid|validation|dev|eval|evaluation)$/, /^test(ing)?$/];
/** Words that say nothing about which quantity is meant. */
const FILLERS = /^(the|a|of|on|in|per|set|split|mean|avg|average[ds]?|final|best|score|value|metric)$/;
/** Each group names one quantity. */
const SYNONYMS = [
  /^(loss|entropy|nll|likelihood|mse|error)$/,
  /^(rew|rewards?|returns?)$/,
  /^(time|runtime|latency|duration|speed|seconds|secs?|ms|ns)$/,
  /^(throughput|speed|ops|hz|fps|qps|tps)$/,
  /^(auc|auroc|roc)$/,
];

export const wordsOf = (name: string): string[] => name.toLowerCase().match(/[\p{L}\d]+/gu) ?? [];

const isAlike = (a: string, b: string): boolean => a.startsWith(b) || b.startsWith(a);
const allWithin = (some: string[], all: string[]): boolean =>
  some.every((word) => all.some((other) => isAlike(word, other)));
const splitsIn = (words: string[]): RegExp[] => SPLITS.filter((split) => words.some((word) => split.test(word)));
const numbersIn = (name: string): string[] => name.match(/\d+/g) ?? [];
const areApart = <Item>(a: Item[], b: Item[]): boolean =>
  a.length > 0 && b.length > 0 && !a.some((item) => b.includes(item));

/** As "bpb" does "bits per byte", and "ppl" does "perplexity". */
function abbreviates(short: string, words: string[]): boolean {
  const letters = new RegExp(`^${[...short].join(".*")}`, "u");
  const initials = words.map(([first]) => first).join("");
  return short.length > 1 && (initials.includes(short) || words.some((word) => letters.test(word)));
}

/** "validation loss" and "cross-entropy" can both mean val_loss. "train loss", "accuracy" and "aux_loss" cannot. */
export function canMean(asked: string, metric: string): boolean {
  const [askedWords, metricWords] = [wordsOf(asked), wordsOf(metric)];
  if (areApart(numbersIn(asked), numbersIn(metric))) return false;
  if (allWithin(askedWords, metricWords) || allWithin(metricWords, askedWords)) return true;
  // A name with an underscore or a slash is copied from code, so it has to match exactly.
  if (/^\S*[_/]\S*$/.test(asked)) return false;
  if (areApart(splitsIn(askedWords), splitsIn(metricWords))) return false;

  const quantity = (words: string[]) => words.filter((word) => !FILLERS.test(word) && splitsIn([word]).length === 0);
  const [said, measured] = [quantity(askedWords), quantity(metricWords)];
  if (said.length === 0 || measured.length === 0) return true;
  const isSynonym = (a: string, b: string) => SYNONYMS.some((group) => group.test(a) && group.test(b));
  return (
    measured.some((word) => abbreviates(word, askedWords) || said.some((other) => isSynonym(word, other))) ||
    said.some((word) => abbreviates(word, metricWords))
  );
}
