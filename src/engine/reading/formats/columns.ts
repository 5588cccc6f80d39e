import { plural } from "../../base/text/text.ts";
import { decimalMarkOn, valueIn, withUnit } from "./amount.ts";
import { BARS } from "./lines.ts";
import {
  isStepName,
  looseName,
  NAMES_A_PART,
  NAMES_THE_UNIT,
  PLAIN_FORM,
  type Report,
  stepAmong,
  type Target,
} from "./report.ts";

const MAX_ROW_LENGTH = 5000;
const RULE = /^[^\p{L}\d]*$/u;
const NUMBER = /^[-+]?[\d.,]+(e[-+]?\d+)?$/i;
/** Rows that these tell apart are not one number over time. */
const PARTS = /^(fold|class|label|seed|split|trial|run)$/i;
/** A word, or a number with its unit. */
const TOKEN = /\d[\d.,]* (?:[nuµμm]?s|[kKMG]i?B|%)(?:\/\w+)?(?!\S)|\S+/g;

interface Cell {
  text: string;
  start: number;
}

/** Follows a table whose header names the target, row by row. */
export class Columns {
  /** Null while every row of a file has had the number. `last` is the latest row, if that is one without it. */
  gaps: { last: string | null } | null = null;
  #header: Cell[] | null = null;
  #column = 0;
  /** How many rows each label has had, and the step of the latest. */
  #rows = new Map<string, number>();
  #step = Number.NEGATIVE_INFINITY;
  /** A file's first row, and whether it is yet to be seen if that is its header. */
  #first: { cells: Cell[]; line: string; isInDoubt: boolean } | null = null;

  /** In a file of its own, a table is a series even if it counts no steps. */
  constructor(
    private readonly target: Target,
    private readonly isFile: boolean,
  ) {}

  get isOpen(): boolean {
    return this.#header !== null;
  }

  /** What a row of a CSV or TSV file reports. `line` is the row as it was written. Throws if it does not fit the header. */
  row([opening = "", ...texts]: string[], line: string): Report[] {
    // NumPy writes its header as a comment.
    const cells = placed([opening.replace(/^#/, ""), ...texts], line);
    const earlier = this.settle(cells);
    const isHeader = this.#opens(cells);
    this.#first ??= { cells, line, isInDoubt: !isHeader };
    if (isHeader || this.#first.isInDoubt) return earlier;
    const report = this.#header ? this.#belowHeader(this.#header, cells, line) : this.#named(cells, line);
    return report ? [...earlier, report] : earlier;
  }

  /**
   * What the first row reports, given the `next` one or the end of the file. A row such as "loss,0.5,0.75" is a header
   * if no other name stands below the name, since columns may be called after classes or thresholds.
   */
  settle(next: Cell[] = []): Report[] {
    if (!this.#first?.isInDoubt) return [];
    const { cells, line } = this.#first;
    this.#first.isInDoubt = false;
    const column = this.#indexOfName(cells);
    const below = next[column]?.text;
    if (below !== undefined && (below === "" || valueIn(below).kind !== "text")) this.#open(cells, column);
    const report = !this.#header && this.#named(cells, line);
    return report ? [report] : [];
  }

  #belowHeader(header: Cell[], cells: Cell[], line: string): Report | null {
    const rest = [...cells.slice(header.length), ...header.slice(cells.length)];
    const hasNumbers = cells.some(({ text }) => NUMBER.test(text));
    if (rest.every(({ text }) => text === "")) {
      const report = this.#report(cells, this.#column, line);
      if (report ? this.gaps : hasNumbers) this.gaps = { last: report ? null : line };
      return report;
    }
    if (cells.length <= this.#column || !hasNumbers) return null;
    // To pass over it would make an earlier value the result.
    throw new Error(`a row has ${plural(cells.length, "cell")}, and the header has ${header.length}: ${line}`);
  }

  /** With no such column, the file may have a row for each name. A step may stand between the name and its value. */
  #named(cells: Cell[], line: string): Report | null {
    const named = this.#indexOfName(cells);
    const titles = cells.map((_, at) => this.#first?.cells[at]?.text ?? "");
    const titled = titles.findIndex((title) => /^value$/i.test(title));
    const column = titled >= 0 ? titled : titles.findIndex((title, at) => at > named && !isStepName(title));
    return named < 0 ? null : this.#report(cells, column, line);
  }

  /** The report in a line of a log, which need not be a part of any table. `mentions`: it holds the name. */
  line(whole: string, mentions: boolean): Report | null {
    if ((!mentions && !this.#header) || whole.length > MAX_ROW_LENGTH || RULE.test(whole)) return null;
    const line = whole.replace(/: +\d+%\|.*/, "");
    const delimiter = [BARS, /\t/, ...(/ {2}/.test(line) ? [] : [/,(?! )/])].find((mark) => line.search(mark) >= 0);
    const cells = placed(delimiter ? line.split(delimiter) : line.trim().split(/ {2,}/), line);
    const words = delimiter || /[:=]|[.!]$/.test(line) ? [] : tokensOf(line);
    if (mentions && [cells, words].some((header) => header.length > 1 && this.#opens(header))) return null;
    const header = this.#header;
    if (!header) return null;

    const row =
      (delimiter
        ? null
        : this.#under(
            header,
            tokensOf(line).filter(({ text }) => !RULE.test(text)),
          )) ?? (cells.length === header.length ? cells : null);
    const report = row && this.#report(row, this.#column, line);
    // Other lines may come between the rows of a table that counts its steps, as long as the count goes on.
    if (header.some(({ text }) => isStepName(text))) return report;
    if (!row) this.#header = null;
    return report;
  }

  #indexOfName(cells: Cell[]): number {
    const { name } = this.target;
    // Ultralytics brackets a group of columns, so the last name ends in one.
    const exact = cells.findIndex(({ text }) => text === name || text === `${name})`);
    return exact >= 0 ? exact : cells.findIndex(({ text }) => looseName(text) === looseName(name));
  }

  /** Takes `cells` for the header, if they are one. */
  #opens(cells: Cell[]): boolean {
    const column = this.#indexOfName(cells);
    const isValue = ({ text }: Cell) => NUMBER.test(text) || (this.isFile && /^[-+]?(nan|inf)$/i.test(text));
    if (column < 0 || cells.some(isValue)) return false;
    this.#open(cells, column);
    return true;
  }

  #open(header: Cell[], column: number): void {
    this.#header = header;
    this.#column = column;
    this.#rows.clear();
    this.#step = Number.NEGATIVE_INFINITY;
  }

  /** What stands under each name of the header. Null unless the line is mostly numbers, with one under the target. */
  #under(header: Cell[], tokens: Cell[]): Cell[] | null {
    const isNumber = ({ text }: Cell) => valueIn(text).kind !== "text";
    const cells = header.map(({ text, start }) => {
      const [token, second] = tokens.filter(
        (it) => it.start < start + text.length && start < it.start + it.text.length,
      );
      return token && !second ? token : { text: "", start };
    });
    const target = cells[this.#column];
    const isRow = tokens.filter(isNumber).length * 2 >= Math.max(tokens.length, header.length - 1);
    return target && isNumber(target) && isRow ? cells : null;
  }

  #report(cells: Cell[], column: number, line: string): Report | null {
    const { name, decimal, joins, mask } = this.target;
    const names = this.#header?.map(({ text }) => text) ?? [];
    const { text = "", start = 0 } = cells[column] ?? {};
    const unit = cells.find((_, at) => NAMES_THE_UNIT.test(names[at] ?? ""))?.text;
    const value = withUnit(valueIn(text, decimal ?? decimalMarkOn(cells.map((cell) => cell.text).join(" "))), unit);
    const step = stepAmong(names.map((title, at) => [title, cells[at]?.text ?? ""]));
    const countsSteps = names.some(isStepName);
    const isStray = !this.isFile && (value.kind === "text" || (countsSteps && !(Number(step) >= this.#step)));
    if (text === "" || isStray) return null;
    this.#step = step ?? this.#step;

    const words = cells
      .filter((cell, at) =>
        countsSteps
          ? NAMES_A_PART.test(names[at] ?? "")
          : at < column && cell.text !== "" && valueIn(cell.text).kind === "text",
      )
      .map((cell) => mask(cell.text).slice(0, 80));
    const isSeries =
      !this.#header || joins || countsSteps || (this.isFile && !names.some((title) => PARTS.test(title)));
    const nth = isSeries ? 0 : (this.#rows.get(words.join()) ?? 0);
    if (!isSeries && this.#rows.size < 1000) this.#rows.set(words.join(), nth + 1);
    // The first cell may hold the unit of all, as in "Name (time in us)".
    const label = this.isFile ? name : `${names.find(Boolean)} … ${name}`;
    return {
      form: { ...PLAIN_FORM, kind: "variant", label, nth, words },
      value,
      line,
      nameAt: 0,
      valueAt: start,
      step,
    };
  }
}

const tokensOf = (line: string): Cell[] =>
  [...line.matchAll(TOKEN)].map(({ 0: text, index }) => ({ text, start: index }));

function placed(texts: string[], line: string): Cell[] {
  let from = 0;
  return texts.map((written) => {
    const text = written.trim();
    const start = Math.max(from, line.indexOf(text, from));
    from = start + text.length;
    return { text, start };
  });
}
