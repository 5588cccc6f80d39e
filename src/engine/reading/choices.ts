import type { Read } from "../config/numbers.ts";
import { numberStartIn, unitOf, type Value, valueIn } from "./formats/amount.ts";
import { matchesIn } from "./formats/pattern.ts";
import { escapeRegExp, type Report } from "./formats/report.ts";

/** One way to read an output that is not clear by itself. */
export interface Choice {
  line: string;
  /** Null if no setting can tell it from the others. */
  read: Read | null;
  value: number | null;
}

const MAX_CHOICES = 4;
const NUMBERS = /(?<![\p{L}\d_.,@-])[-+]?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?/giu;

const numberOf = (value: Value | undefined): number | null => (value?.kind === "amount" ? value.value : null);

/** The settings that would pick each of several reports, and nothing in the other `lines`. */
export function choicesAmong(reports: Report[], read: Read, lines: string[]): Choice[] {
  return reports.slice(0, MAX_CHOICES).flatMap((report) => {
    const { line, value, key, form, nameAt, valueAt } = report;
    if (value.kind !== "amount" && value.kind !== "not-finite") return choicesWithin(report, read, lines);
    const hasOwnKey = key !== undefined && reports.every((other) => other === report || other.key !== key);
    const labelAt = nameAt > valueAt ? 0 : form.kind === "variant" ? line.lastIndexOf(form.label, nameAt) : nameAt;
    const pattern = patternFor(line, labelAt, valueAt + numberStartIn(line.slice(valueAt)), read, lines);
    const picks = hasOwnKey && key.includes(".") ? { key } : pattern && { pattern: pattern.source };
    return [{ line, read: picks ? withPick(read, picks) : null, value: numberOf(value) }];
  });
}

/** The settings that would read a value that is a list, or only partly a number. */
export function choicesWithin({ line, value, nameAt, valueAt }: Report, read: Read, others: string[] = []): Choice[] {
  const text = line.slice(valueAt);
  const marks = ([".", ","] as const).flatMap((decimal) => {
    const number = /^[-+]?\d[\d.]*[,' \u00a0\u202f]\d/.test(text) ? numberOf(valueIn(text, decimal)) : null;
    return number === null ? [] : [{ line, read: { ...read, decimal }, value: number }];
  });
  if (marks.length > 0 && !/^\S+ \d/.test(text)) return marks;
  const items = value.kind === "list" ? value.items.map((item) => numberOf(valueIn(item)) ?? Number.NaN) : [];
  const mean = Number((items.reduce((sum, item) => sum + item, 0) / items.length).toPrecision(14));
  const summaries: Choice[] = [
    { line, read: { ...read, take: "mean" }, value: mean },
    { line, read: { ...read, take: "last" }, value: items.at(-1) ?? null },
  ];
  // The field ends where the next name begins.
  const end = valueAt + text.search(/[,;|]\s+\p{L}|$/u);
  const parts = choicesOnLine(line, nameAt, [valueAt, end], read, others);
  return [...marks, ...(Number.isNaN(mean) ? [] : summaries), ...(items.length > 3 ? [] : parts)];
}

/** The pattern for a number that stands before its name, as in "41 passed". */
export function choicesBefore(line: string, nameAt: number, name: string, read: Read): Choice[] {
  const [, unit] = /(?<![\w.,])\d[\d.,]*( \p{L}{1,4})?\s+$/u.exec(line.slice(0, nameAt)) ?? [null, null];
  if (unit === null) return [];
  const pattern = String.raw`(\d\S*)${unit ? String.raw` \S+` : ""}\s+${escapeRegExp(name)}`;
  const value = numberOf(matchesIn(line, new RegExp(pattern, "gd"), read.decimal).at(-1)?.value);
  return value === null ? [] : [{ line, read: withPick(read, { pattern }), value }];
}

/** A pattern for each of the first numbers in a span of a line. */
export function choicesOnLine(
  line: string,
  labelAt: number,
  [from, to]: [number, number],
  read: Read,
  others: string[] = [],
): Choice[] {
  const numbers = [...line.slice(0, to).matchAll(NUMBERS)].filter(({ index }) => index >= from);
  return numbers.slice(0, MAX_CHOICES).flatMap(({ index }) => {
    const pattern = patternFor(line, labelAt, index, read, others);
    return pattern ? [{ line, read: withPick(read, { pattern: pattern.source }), value: pattern.value }] : [];
  });
}

const withPick = ({ pattern: _, key: __, ...read }: Read, pick: Read): Read => ({ ...read, ...pick });

/** The shortest of a few patterns that reads the number at `at` in `line`, and nothing in `others`. */
function patternFor(
  line: string,
  labelAt: number,
  at: number,
  { decimal }: Read,
  others: string[],
): { source: string; value: number | null } | null {
  const [, number = "", next = ""] = /^([-+]?[\w.]+(?:[-+]\d+)?)(\S?)/.exec(line.slice(at)) ?? [];
  const [lead, label] = [line.slice(0, Math.max(0, labelAt)), line.slice(Math.max(0, labelAt), at)];
  const words = lead.match(/\p{L}{2,}/gu) ?? [];
  const prefixes = [
    lead.trim() === "" ? String.raw`^\s*${generalised(label.trimStart())}` : "",
    `${/^\w/.test(label) ? "\\b" : ""}${generalised(label)}`,
    ...[words[0], words.at(-1)].flatMap((word) => (word ? [`${word}.*${generalised(label)}`] : [])),
    `^${generalised(lead + label)}`,
    `^${escapeRegExp(lead + label)}`,
  ];
  const groups = [
    String.raw`(\S+)`,
    ...(next && number ? [String.raw`([^\s${next.replace(/[\]\\^]/, "\\$&")}]+)`] : []),
  ];
  for (const source of prefixes.filter(Boolean).flatMap((prefix) => groups.map((group) => prefix + group))) {
    const matches = (text: string) => matchesIn(text, new RegExp(source, "gd"), decimal);
    const [found, ...more] = matches(line);
    const isReadable = found?.value.kind === "amount" || found?.value.kind === "not-finite";
    const isOnly = more.length === 0 && others.every((other) => other === line || matches(other).length === 0);
    if (isReadable && isOnly && found.line.slice(found.valueAt, found.valueAt + 40) === line.slice(at, at + 40))
      return { source, value: numberOf(found.value) };
  }
  return null;
}

/** A pattern for `text` that other numbers, units and widths match too. */
function generalised(text: string): string {
  return text.replace(
    /(?<![\p{L}_@])[-+]?\d[-+\d.]*(?:e[-+]?\d+)?(?: (\p{L}+)(?= ))?|\p{L} (?=\p{L})|\s+|[^\s\d]/giu,
    (token, word: string | undefined) => {
      if (/^\s/.test(token)) return String.raw`\s+`;
      if (!/\d/.test(token)) return escapeRegExp(token);
      return String.raw`[-+.\de]+${word ? ` ${unitOf(word).certain ? "\\S+" : word}` : ""}`;
    },
  );
}

/** The value of `read` as it is written in the configuration. */
export function spellRead(read: Read): string {
  const spell = (value: string | number) =>
    typeof value === "number" || /^[a-z][\w./-]*$/i.test(value) ? value : `'${value.replaceAll("'", "''")}'`;
  const fields = Object.entries(read).flatMap(([key, value]) => (value === undefined ? [] : `${key}: ${spell(value)}`));
  return `{ ${fields.join(", ")} }`;
}
