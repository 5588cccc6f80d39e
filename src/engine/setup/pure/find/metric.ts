import type { Direction } from "../../../config/fields.ts";

const PRINTS = /\b(?:print|println|console\.log|echo|printf|stdout\.write)\b(?:\(\s*\n)?.*(?:\r?\n\s*f?["'`].*)*/g;
/** A name, then a place for a value: "loss: {x}", "loss=%f", `loss: ${x}`, "loss:", x or {"loss": x}. */
const REPORT =
  /(?:["'`](?:METRIC )?|\\[nr]|[,|] |[}\d] )([A-Za-z][\w/@-]*(?: [A-Za-z][\w/@-]*){0,2})(?: *[:=] *(?:[{%$]|["'] *[,+])|["']: )/g;
const DIRECTIONS: [Direction, RegExp][] = [
  ["minimize", /^(loss|bpb|bpc|ppl|perplexity|err(or)?|r?mse|mae|mape|nll|wer|cer|fid|regret|cost|latency|measured)$/],
  [
    "maximize",
    /^(acc(uracy)?|top\d|return|reward|rew|score|f1|au(ro)?c|m?ap|m?iou|dice|bleu|rouge\w?|psnr|ssim|r2|recall|precision|sharpe|success|throughput)$/,
  ],
];
const HELD_OUT = /^(val|valid|validation|eval|dev)$/;

const wordsOf = (name: string): string[] => name.toLowerCase().split(/[^a-z\d]+/);

/** The last word decides, so that reward_loss is a loss. */
export function directionByName(metric: string): Direction | undefined {
  return wordsOf(metric)
    .flatMap((word) => DIRECTIONS.filter(([, words]) => words.test(word)))
    .at(-1)?.[0];
}

/** The result among `names` that is computed on validation data, if there is just one. */
export function validationResult(names: string[]): string | undefined {
  const results = names.filter((name) => directionByName(name) && wordsOf(name).some((word) => HELD_OUT.test(word)));
  return results.length === 1 ? results[0] : undefined;
}

/** The metric among all that a run or a scorer reports, if no other could be meant. */
export function soleResult(names: string[]): string | undefined {
  const [only = "", ...others] = names;
  return others.length === 0 && directionByName(only) ? only : validationResult(names);
}

/** Names that the source plainly prints with a value. It may well print others. */
export function printedIn(source: string): string[] {
  const statements = source.replace(/^[ \t]*(#|\/\/).*/gm, "").match(PRINTS) ?? [];
  return [...new Set(statements.flatMap((statement) => [...statement.matchAll(REPORT)].map(([, name = ""]) => name)))];
}
