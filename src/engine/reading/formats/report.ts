import { z } from "zod";
import type { DecimalMark, Value } from "./amount.ts";

/** How a name and its value are set out. Reports of one form are one number over time. */
export const formSchema = z.object({
  /**
   * `result`: the name opens its line, or is a key or a row's name. `progress`: it is a later field of its line.
   * `variant`: it is a part of a longer name, such as "Mean RMSE", or is spelt differently.
   */
  kind: z.enum(["result", "progress", "variant"]),
  /** The name as it stands there. */
  label: z.string(),
  /** The keys or headings above it. */
  path: z.array(z.string()),
  /** How many reports came before it in the same line or table. */
  nth: z.int(),
  /** The words before it that are not names of other numbers, such as "val" in "val Loss: 0.3 Acc: 0.9". */
  words: z.array(z.string()),
});
export type Form = z.infer<typeof formSchema>;

/** One place where the output gives a name a value. */
export interface Report {
  form: Form;
  value: Value;
  /** The line, or of a long one the part around the value. */
  line: string;
  /** Where the name starts in `line`, and where the value does. */
  nameAt: number;
  valueAt: number;
  step?: number | undefined;
  /** What the same line or object says went wrong. */
  error?: string | undefined;
  /** How many reports it stands for, where those before it were passed over. */
  standsFor?: number;
  /** The dotted path that names it and no other key. */
  key?: string | undefined;
}

/** What to look for. */
export interface Target {
  name: string;
  decimal?: DecimalMark | undefined;
  /** Whether the items of a list, and like rows of a table, are one series. */
  joins: boolean;
  /** Hides secrets. Words are taken from masked text, since a secret that is split into words is no longer found. */
  mask(text: string): string;
}

export const PLAIN_FORM: Form = { kind: "result", label: "", path: [], nth: 0, words: [] };

/** Keys and columns whose text says what the numbers beside them are of. */
export const NAMES_A_PART = /^(split|phase|stage|mode|set|dataset|task|type|event|name)$/i;

export const NAMES_THE_UNIT = /^(\w*_)?units?$|Unit$/i;

export const escapeRegExp = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** The same for "val_loss", "Val Loss" and "val-loss". */
export const looseName = (name: string): string => name.toLowerCase().replace(/[\s_-]+/g, " ");

/** Finest first, since a curve is drawn over the finest count that a line has. */
const STEP_NAMES = [
  /^(global[ _]?step|(total|num)[ _]timesteps|timesteps?)$/i,
  /^(_?step|iter|iteration|update)$/i,
  /^(epoch|episode|generation|round)$/i,
];
const STEP_FIELD =
  /\b(global[ _]?step|(?:total|num)_timesteps|timesteps?|step|iter(?:ation)?|update|epoch|episode|generation|round)["']?[\s:=#[|│]{0,24}(\d+(?:\.\d+)?)/gi;

/** Of named numbers, the one that counts the run's progress. */
export function stepAmong(fields: [name: string, text: string][]): number | undefined {
  for (const pattern of STEP_NAMES) {
    const step = Number.parseFloat(fields.find(([name]) => pattern.test(name))?.[1].replace(/^["']/, "") ?? "");
    if (Number.isFinite(step)) return step;
  }
  return undefined;
}

export function stepIn(text: string): number | undefined {
  const fields = [...text.matchAll(STEP_FIELD)].map(([, name = "", digits = ""]): [string, string] => [name, digits]);
  const bracketed = /^\[(\d+)\]\t/.exec(text)?.[1];
  return bracketed ? Number(bracketed) : stepAmong(fields);
}

/** The 300 of "step 20/300" or "epoch 20 of 300", if 20 is the report's step. */
export function stepsAnnouncedIn({ line, step }: Report): number | undefined {
  const totals = [...line.matchAll(STEP_FIELD)].flatMap(({ 0: field, 2: digits, index }) => {
    const total = Number(/^ ?(?:\/|of) {0,8}(\d+)(?![.,_]?\w)/.exec(line.slice(index + field.length))?.[1]);
    return Number(digits) === step && total >= step ? total : [];
  });
  return totals.length === 1 ? totals[0] : undefined;
}

export const isStepName = (name: string): boolean => STEP_NAMES.some((pattern) => pattern.test(name));

/** What a field says went wrong, as in `"error": "invalid"` or `status=failed`. */
export function errorIn(key: string, written: string): string | undefined {
  if (!/^(status|errors?|exception|traceback|error_(message|msg))$/i.test(key)) return undefined;
  const text = written.trim().replace(/^(["'])(.*)\1$/s, "$2");
  if (/^status$/i.test(key))
    return /^(error|failed|failure|crashed|invalid)$/i.test(text) ? `status: ${text}` : undefined;
  // "error" is also the name of a number, with or without a unit, and of a group of numbers.
  const isNumber = /^\W*(?:[\w.]+\(\[?)?[-+]?\.?\d(?!.*\p{L} \p{L})/su.test(text) || /^\{[^:]*:\s*[-+.\d]/.test(text);
  const saysNothing = /^\W*(none|null|nil|undefined|false|ok|no|no errors?|n\/a|nan|inf)?\W*$/i.test(text);
  return isNumber || saysNothing ? undefined : `${key}: ${text.slice(0, 300)}`;
}

const CALENDAR = /^(Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|AM|PM)$/;
const MAX_WORDS = 8;

/** The words of `text` that will be the same in another run. */
export function lastingWords(text: string): string[] {
  const words: string[] = [];
  for (const { 0: word, index } of text.matchAll(/[\p{L}\d?][\p{L}\d_./%-]*/gu)) {
    if (/[\d?]/.test(word) || CALENDAR.test(word)) continue;
    const before = text.slice(Math.max(0, index - 2), index);
    const isUnit = /\d $/.test(before) && /^(\p{L}?s|sec|min|h|[KMGT]i?B?|.*\/.*)$/u.test(word);
    const isName = /^["']?[\s:=]*(?:[\w.]+\()?\[?(?:[-+.]?\d|nan|inf)/.test(text.slice(index + word.length));
    if (!isUnit && (!isName || words.length === 0)) words.push(word);
  }
  return words.slice(-MAX_WORDS);
}
