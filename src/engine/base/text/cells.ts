import { visible } from "./text.ts";

export type Cell = string | number | boolean | null;

/** A cell may also begin after a comma or a semicolon, since spreadsheets guess the separator, and drop quotes. */
const FORMULA = /(^|[,;])(?="*[=+\-@＝＋－＠])/g;

/**
 * Numbers stay numbers. Text becomes one line, with an apostrophe wherever a spreadsheet would begin a formula. Of
 * real spreadsheets, only Gnumeric was tried.
 */
function textOf(cell: Cell): string {
  if (typeof cell !== "string") return cell === null ? "" : String(cell);
  return visible(cell).replace(/\s+/g, " ").trim().replace(FORMULA, "$1'");
}

const lines = (rows: Cell[][], separator: string, written: (text: string) => string): string =>
  rows.map((row) => `${row.map((cell) => written(textOf(cell))).join(separator)}\n`).join("");

export const toCsv = (rows: Cell[][]): string =>
  lines(rows, ",", (text) => (/[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text));

/** Nothing is quoted, so that `cut` and `awk` work. A leading quote would make other readers swallow the rows below. */
export const toTsv = (rows: Cell[][]): string => lines(rows, "\t", (text) => text.replace(/^"/, "'\""));
