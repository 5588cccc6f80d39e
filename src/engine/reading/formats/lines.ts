import { sentences } from "../../base/text/blocks.ts";
import { decimalMarkOn, unitOf, valueIn, withUnit } from "./amount.ts";
import { errorIn, escapeRegExp, type Form, lastingWords, type Report, stepIn, type Target } from "./report.ts";

const BEFORE_LENGTH = 300;
const AFTER_LENGTH = 2000;
const MAX_MENTIONS = 40;

export const BARS = /[|│┃║┆]/g;
const OPENS_LINE = /^[^\p{L}\d]*(?:METRIC\s+(?:\S[^\s=]*=\S+\s+)*)?$/u;
const WORD_BEFORE = /(?:^|[\s,;|│([{"'])(\p{L}[\p{L}\d_'’@./-]*) +["']?$/u;
const NO_QUALIFIER = /^(INFO|WARN|WARNING|DEBUG|NOTICE|METRIC|nan|inf)$/;
/** Closing quotes or stars, a remark in brackets, and what leads to the value. */
const SEPARATOR =
  /^["'`*]*(?: ?[([]([^()[\]]{1,24})[)\]])?(?:(\s*(?:=>|[:=：])[*]*\s*)|(\s*[|│┃║][\s|│┃║↑↓]*)|( (?:score|value|(?:on|of|for|at|over|after) [^:=,;|]{1,60}?)(?: is|:| ?=) *(?=[-+.\d]|nan)| (?:is|was|of|x):? |\): |(?<=["']), )|\s*(?:-+>|→|≈|\.{3,}:?)\s*|\s+[-–]\s+|\s+|,(?=\S))/;
const COUNT = /^\d+ \p{L}{3,}(?![\p{L}\d_/@]|(?: \p{L}+)?["']?[\s:=]+(?:[-+.]?\d|nan))/u;
/** How timm and torchvision print a meter: the latest batch, and the mean so far. */
const BATCH_AND_MEAN = /^[\d.]+ \( *[\d.]+\)/;
const ECHOED_SETTINGS = /\b(Namespace|\w*(Config|Args|Arguments))\(/;
const NUMBER_BEFORE = /(?<![\w.,-])[-+]?\d[\d,.]*(?:e[-+]?\d+)? ?[kKMG]? $/;
const ERROR_FIELD = /(?:^\s*|[,;|{]\s*|\d\s+)["']?(error\w*|exception|status)["']?\s*[:=]\s*("[^"]*"|'[^']*'|[^,;|}]*)/;

/** What a line's `error:` or `status:` field says went wrong. */
export function errorOn(line: string): string | undefined {
  const [, key = "", text = ""] = ERROR_FIELD.exec(line) ?? [];
  return errorIn(key, text);
}

/** Finds the reports of one name in lines of plain text. */
export class LineReader {
  /** Matches the name in any case and spelling. The last part of "eval/loss" is enough, if it is under "eval". */
  readonly mention: RegExp;
  readonly #everyMention: RegExp;
  readonly #leaf: string;

  constructor(private readonly target: Target) {
    this.#leaf = /[^./]+$/.exec(target.name)?.[0] ?? target.name;
    const loose = (name: string) => escapeRegExp(name).replace(/[ _-]+/g, "[ _-]+");
    const names = `${loose(target.name)}|${loose(this.#leaf)}`;
    this.mention = new RegExp(names, "iu");
    this.#everyMention = new RegExp(
      String.raw`(?<![\p{L}\d_]|[\p{L}\d_)\]][./@-]|--)(?:${names})(?![\p{L}\d_])`,
      "giu",
    );
  }

  /** `path` holds the headings that the line is under. `skipped` is a span that is read in another way. */
  reportsIn(line: string, path: string[], skipped = { start: 0, end: 0 }): Report[] {
    const reports: Report[] = [];
    let mentions = 0;
    for (const { 0: spelt, index } of line.matchAll(this.#everyMention)) {
      if (index >= skipped.start && index < skipped.end) continue;
      if (++mentions > MAX_MENTIONS) break;
      const isLeaf = this.#leaf !== this.target.name && !/[./]/.test(spelt);
      if (isLeaf && !this.#isUnder(path, spelt)) continue;
      const from = Math.max(0, index - BEFORE_LENGTH);
      const part = line.slice(from, index + spelt.length + AFTER_LENGTH);
      // The mark keeps a cut from looking like the start of the line.
      const shown = from > 0 ? `x…${part}` : part;
      const nameAt = index - from + shown.length - part.length;
      const exact = isLeaf || spelt === this.target.name;
      const found = this.#rateBefore(shown, nameAt, spelt) ?? this.#valueAfter(shown, nameAt, spelt, exact);
      if (!found) continue;
      const { kind, label, value, valueAt } = found;
      const words = lastingWords(this.target.mask(shown.slice(0, Math.min(nameAt, valueAt))));
      const form = { kind, label, path, nth: 0, words };
      const key = path.length > 0 && kind !== "variant" ? [...path, spelt].join(".") : undefined;
      reports.push({ form, value, line: shown, nameAt, valueAt, step: stepIn(shown), error: errorOn(shown), key });
    }
    return reports;
  }

  #isUnder(path: string[], leaf: string): boolean {
    return `.${[...path, leaf].join(".")}`.endsWith(`.${this.target.name.replaceAll("/", ".")}`);
  }

  #valueAfter(line: string, nameAt: number, spelt: string, exact: boolean): Found | null {
    const before = line.slice(0, nameAt);
    const separator = SEPARATOR.exec(line.slice(nameAt + spelt.length));
    if (!separator || ECHOED_SETTINGS.test(before)) return null;
    const [whole, remark, sign, bar, verb] = separator;
    const valueAt = nameAt + spelt.length + whole.length;
    const opens = OPENS_LINE.test(before);
    const isCell = bar !== undefined && (opens || /[|│┃║]\s*$/.test(before));
    const text = line.slice(valueAt);
    // A progress bar's title, and a name in a list of names, have no value.
    if (/^\s*\d+%\s*\|(?:[^\s\w]| +\|)/.test(text) || (whole.endsWith(",") && !opens)) return null;
    if (bar !== undefined && !isCell && !/^\s*[|│┃║]/.test(line)) return null;

    const alone = sign === undefined && (opens || isCell);
    const decimal = this.target.decimal ?? decimalMarkOn(line);
    const read = valueIn(bar === undefined ? text : text.replace(BARS, " "), decimal, alone);
    // In "score 3 files" and "41 passed 2 failed" the number counts the word after it.
    const isCount =
      sign === undefined && bar === undefined && COUNT.test(text) && read.kind === "amount" && !read.unit.certain;
    if ((isCount && (verb !== undefined || /\d $/.test(before))) || (verb === ", " && !/[([]["']$/.test(before)))
      return null;
    const qualifier = qualifierIn(this.target.mask(before));
    const isVariant = !exact || qualifier !== "" || remark !== undefined || verb !== undefined || isCount;
    if (read.kind === "text" && (isVariant || sign === undefined)) return null;
    const after =
      remark !== undefined && !unitOf(remark).certain ? `(${remark})` : /\w{3}/.test(verb ?? "") ? verb : "";
    return {
      kind: isVariant ? "variant" : opens || isCell ? "result" : "progress",
      label: sentences(qualifier, spelt, after?.replace(/\d+/g, "#").trim()),
      value: BATCH_AND_MEAN.test(text) && /\[\s*\d+\/\d+\]/.test(before) ? { kind: "partly" } : withUnit(read, remark),
      valueAt,
    };
  }

  /** A name such as ns/op or ops/sec is a unit, and follows its number. */
  #rateBefore(line: string, nameAt: number, spelt: string): Found | null {
    const number = spelt.includes("/") ? NUMBER_BEFORE.exec(line.slice(0, nameAt)) : null;
    const hasOwnValue = /^["']?(\s*[:=]| +[-+.]?\d[\d.,]*(?![\d.,]| \S+\/))/.test(line.slice(nameAt + spelt.length));
    if (!number || hasOwnValue) return null;
    return {
      kind: "variant",
      label: spelt,
      value: valueIn(number[0], this.target.decimal ?? decimalMarkOn(line)),
      valueAt: number.index,
    };
  }
}

type Found = Pick<Form, "kind" | "label"> & Pick<Report, "value" | "valueAt">;

/** The word that makes a longer name of the one after it. */
function qualifierIn(before: string): string {
  const found = WORD_BEFORE.exec(before.slice(-80));
  const word = found?.[1] ?? "";
  const isUnit = unitOf(word).certain && /\d\s*$/.test(before.slice(-80).slice(0, found?.index));
  return isUnit || NO_QUALIFIER.test(word) ? "" : word;
}
