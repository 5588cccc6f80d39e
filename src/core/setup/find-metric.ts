import type { Direction } from "../direction.ts";

const PRINTS = /\b(?:print|println|console\.log|echo|printf|stdout\.write)\b(?:\(\s*\n)?.*(?:\r?\n\s*f?["'`].*)*/g;
/** A name, then a place for a value: "loss: {x}", "loss=%f", `loss: ${x}`, "loss:", x or {"loss": x}. */
const REPORT =
  /(?:["'`](?:METRIC )?|\\[nr]|[,|] |[}\d] )([A-Za-z][\w/@-]*(?: [A-Za-z][\w/@-]*){0,2})(?: *[:=] *(?:[{%$]|["'] *[,+])|["']: )/g;
const DIRECTIONS: [Direction, RegExp][] = [
  ["minimize", /^(loss|bpb|bpc|ppl|perplexity|err(or)?|r?mse|mae|mape|nll|wer|cer|fid|regret|cost|latency)$/],
  [
    "maximize",
    /^(acc(uracy)?|top\d|return|reward|rew|score|f1|au(ro)?c|m?ap|m?iou|dice|bleu|rouge\w?|psnr|ssim|r2|recall|precision|sharpe|success|throughput)$/,
  ],
];

const wordsOf = (name: string): string[] => name.toLowerCase().split(/[^a-z\d]+/);

/** The last word decides, so that reward_loss is a loss. */
export function directionByName(metric: string): Direction | undefined {
  return wordsOf(metric)
    .flatMap((word) => DIRECTIONS.filter(([, words]) => words.test(word)))
    .at(-1)?.[0];
}

/** A search must not see the test set, and a figure from training says little. */
function merit(name: string): number {
  const words = wordsOf(name);
  const split = ["val", "valid", "validation", "eval", "dev"].some((word) => words.includes(word))
    ? 3
    : words.includes("test")
      ? 2
      : 1;
  return directionByName(name) ? (words.includes("train") ? 0.5 : split) : 0;
}

export interface Printed {
  /** Every name that is printed with a value, the likeliest metric first. */
  names: string[];
  /** The likeliest, if its name says that it is a result. */
  best: string | undefined;
  /** Whether no other is as likely. */
  clear: boolean;
}

export function printedIn(source: string): Printed {
  const statements = source.replace(/^[ \t]*(#|\/\/).*/gm, "").match(PRINTS) ?? [];
  const found = statements.flatMap((statement) => [...statement.matchAll(REPORT)].map(([, name = ""]) => name));
  // Of two equals, the one printed later is more likely the summary.
  const names = [...new Set(found.toReversed())].sort((a, b) => merit(b) - merit(a));
  const [first = 0, second = 0] = names.map(merit);
  return { names, best: first > 0 ? names[0] : undefined, clear: first > second };
}
