import { valueIn } from "./amount.ts";
import { BARS } from "./lines.ts";
import {
  isStepName,
  lastingWords,
  looseName,
  NAMES_A_PART,
  PLAIN_FORM,
  type Report,
  stepAmong,
  type Target,
} from "./report.ts";

const MAX_ROW_LENGTH = 5000;
const RULE = /^[^\p{L}\d]*$/u;
/** A cell with a point that cannot set off thousands. In its row, a comma is not the decimal mark. */
const DECIMAL_POINT = /^\W{0,3}\d+\.(\d\d?|\d{4,})(?![\d.])/;
/** Rows that these tell apart are not one number over time. */
const PARTS = /^(fold|class|label|seed|split|trial|run)$/i;

/** Follows a table whose header names the target, row by row. */
export class Columns {
  #header: string[] | null = null;
  #column = 0;
  #rows = 0;

  /** In a file of its own, a table is a series even if it counts no steps. */
  constructor(
    private readonly target: Target,
    private readonly isFile: boolean,
  ) {}

  /** The report in a row, if there is one. `line` is the row as it was written. */
  row(written: string[], line: string): Report | null {
    const cells = written.map((cell) => cell.trim());
    const markIn = (cell: string) =>
      /\d,\d{3}/.test(cell) && cells.some((it) => DECIMAL_POINT.test(it)) ? "." : undefined;
    const values = (at: number) => valueIn(cells[at] ?? "", this.target.decimal ?? markIn(cells[at] ?? ""));
    // Ultralytics brackets a group of columns, so the last name ends in one.
    const exact = cells.findIndex((cell) => cell === this.target.name || cell === `${this.target.name})`);
    const named = exact >= 0 ? exact : cells.findIndex((cell) => looseName(cell) === looseName(this.target.name));
    if (named >= 0 && !cells.some((cell) => /^[-+]?[\d.,]+(e[-+]?\d+)?$/i.test(cell))) {
      this.#header = cells;
      this.#column = named;
      this.#rows = 0;
      return null;
    }
    const header = this.#header;
    const column = header ? this.#column : named + 1;
    if (header ? cells.length !== header.length : named < 0 || !this.isFile) return null;
    const value = values(column);
    if (cells[column] === "" || (value.kind === "text" && !this.isFile)) return null;

    const isSeries =
      !header || this.target.joins || header.some(isStepName) || (this.isFile && !header.some((it) => PARTS.test(it)));
    const valueAt = cells.slice(0, column + 1).reduce((at, cell, index) => {
      return line.indexOf(cell, at) + (index < column ? cell.length : 0);
    }, 0);
    const labels = cells.filter((_, at) =>
      header?.some(isStepName) ? NAMES_A_PART.test(header[at] ?? "") : at < column && values(at).kind === "text",
    );
    return {
      form: {
        ...PLAIN_FORM,
        kind: "variant",
        // The first cell may hold the unit of all, as in "Name (time in us)".
        label: header && !this.isFile ? `${header[0]} … ${this.target.name}` : this.target.name,
        nth: isSeries ? 0 : this.#rows++,
        words: labels.flatMap(lastingWords),
      },
      value,
      line,
      nameAt: 0,
      valueAt,
      step: stepAmong(header?.map((name, at) => [name, cells[at] ?? ""]) ?? []),
    };
  }

  /** The same for a line of a log, which need not be a part of any table. `mentions`: it holds the name. */
  line(line: string, mentions: boolean): Report | null {
    if ((!mentions && !this.#header) || line.length > MAX_ROW_LENGTH || (line !== "" && RULE.test(line))) return null;
    const cells = cellsOf(line.replace(/: +\d+%\|.*/, ""));
    if (cells.length !== this.#header?.length && (this.#rows > 0 || line !== "")) this.#header = null;
    return cells.length > 1 ? this.row(cells, line) : null;
  }

  get isOpen(): boolean {
    return this.#header !== null;
  }
}

function cellsOf(line: string): string[] {
  const barred = line.split(BARS);
  if (barred.length > 1) return barred;
  if (line.includes("\t")) return line.split("\t");
  const spaced = line.trim().split(/ {2,}/);
  return spaced.length > 1 || /, /.test(line) ? spaced : line.split(",");
}
