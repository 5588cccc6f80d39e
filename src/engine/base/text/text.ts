import { InputError } from "../errors.ts";

export const formatUsd = (usd: number): string => `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`;

export function formatBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "KB", "MB", "GB"][power]}`;
}

const ELLIPSIS = "…";

export const byteLength = (text: string): number => Buffer.byteLength(text);

const isContinuation = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80;

/** The start of `text` in at most `maxBytes`, ellipsis included, cut between characters. */
export function head(text: string, maxBytes: number): string {
  if (byteLength(text) <= maxBytes) return text;
  const bytes = Buffer.from(text.slice(0, maxBytes));
  let end = maxBytes - byteLength(ELLIPSIS);
  if (end < 0) return "";
  while (isContinuation(bytes[end])) end--;
  return bytes.toString("utf8", 0, end) + ELLIPSIS;
}

/** The end of `text` in at most `maxBytes`, ellipsis included, cut between characters. */
export function tail(text: string, maxBytes: number): string {
  if (byteLength(text) <= maxBytes) return text;
  if (maxBytes < byteLength(ELLIPSIS)) return "";
  const bytes = Buffer.from(text);
  let start = bytes.length - maxBytes + byteLength(ELLIPSIS);
  while (isContinuation(bytes[start])) start++;
  return ELLIPSIS + bytes.toString("utf8", start);
}

/** Shares `total` among demands so that small ones are met in full and large ones get equal parts of the rest. */
export function fairShares(demands: number[], total: number): number[] {
  const shares = demands.map(() => 0);
  let left = Math.max(0, total);
  const order = demands.map((demand, index) => ({ demand, index })).sort((a, b) => a.demand - b.demand);
  for (const [position, { demand, index }] of order.entries()) {
    const share = Math.min(demand, Math.floor(left / (order.length - position)));
    shares[index] = share;
    left -= share;
  }
  return shares;
}

/** "a, b and 3 more" */
export function listSome(items: string[], most = 5): string {
  const shown = items.slice(0, most).join(", ");
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** The line that holds `offset`, from 1. */
export const lineAt = (text: string, offset: number): number => text.slice(0, offset).split("\n").length;

/** Throws an InputError such as "The goal is over 300 KB. Shorten it." */
export function checkSize(subject: string, content: string | number, maxBytes: number, fix: string): void {
  const bytes = typeof content === "number" ? content : byteLength(content);
  if (bytes > maxBytes) throw new InputError(`${subject} is over ${formatBytes(maxBytes)}. ${fix}`);
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: terminal escapes are what it finds
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-Z\\-_]|[()][0B])/g;
// Joiners and variation selectors stay, since scripts and emoji need them.
const INVISIBLE = /(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}]/gu;
/** What stands before the mark that would make a heading, a list or a rule of a line that the text opens. */
const OPENS_BLOCK = /^(?=(?:#{1,6}|[-+])(?: |$)|[-=][-= ]*$)|^\d{1,9}(?=[.)](?: |$))/;
const WORD_JOINER = "\u2060";

export const stripEscapes = (text: string): string => text.replace(ESCAPES, "");

/** Text as a person would see it: Unix line ends, no colour codes, no control or invisible characters. */
export function visible(text: string): string {
  return stripEscapes(text)
    .replace(/\r\n?|[\u2028\u2029]/g, "\n")
    .replace(INVISIBLE, "");
}

export function oneLine(text: string, maxBytes: number): string {
  return head(visible(text).replace(/\s+/g, " ").trim(), maxBytes);
}

/** Breaks what GitHub would act on: mentions, references (so also closing keywords) and links. */
function defuse(text: string): string {
  return text.replace(/@(?=[\w.-])|#(?=\d)|\bGH(?=-\d)|:(?=\/\/)|www(?=\.)/gi, `$&${WORD_JOINER}`);
}

/** Foreign text for one line of Markdown, a table cell included. */
export function inline(text: string, maxBytes = 300): string {
  return defuse(oneLine(text, maxBytes))
    .replace(/[\\`*_[\]<>|~&$]/g, "\\$&")
    .replace(OPENS_BLOCK, "$&\\");
}

function backticksAround(text: string, least: number): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  return "`".repeat(Math.max(least, longest + 1));
}

/** A command or a path as a code span that is safe in a table cell. */
export function code(text: string): string {
  // Backticks with nothing between them would pair with later ones. Two backslashes would escape each other.
  const line = oneLine(text, 200).replace(/\\*\|/g, (pipe) => (pipe.length % 2 ? `\\${pipe}` : pipe)) || " ";
  const ticks = backticksAround(line, 1);
  return ticks.length > 1 ? `${ticks} ${line} ${ticks}` : `\`${line}\``;
}

/** Foreign text as a fenced block that it cannot close. */
export function fenced(text: string, language = "text"): string {
  const body = visible(text).replace(/`{8,}/g, "```````").trimEnd();
  const fence = backticksAround(body, 3);
  return `${fence}${language}\n${body}\n${fence}`;
}

/** Foreign text as one word for a shell. */
export const shellQuoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** Foreign text for one line of a commit's message, where it could otherwise mention people, close an issue or skip CI. */
export function commitSubject(text: string, maxBytes = 100): string {
  return defuse(oneLine(text, maxBytes))
    .replace(/\[([^\]]*\b(?:ci|actions|skip)\b[^\]]*)\]/gi, "($1)")
    .replace(/(skip-checks|NO_CI(?=\*))(?: ?:|\*)+/gi, "$1");
}

/** Foreign text for a job's log. The runner obeys `::` at the start of a line and `##[` anywhere in one. */
export function logSafe(text: string): string {
  return visible(text)
    .replace(/^([^\S\n]*)::/gm, "$1: :")
    .replaceAll("##[", "## [");
}

/** For the content or a quoted attribute of an element, in HTML or XML. */
export const escapeMarkup = (text: string, signs = /[<>&"']/g): string =>
  text.replace(signs, (character) => `&#${character.charCodeAt(0)};`);

/** Foreign text for an XML element or attribute. One character that XML forbids would blank the whole picture. */
export const xmlText = (text: string, maxBytes: number): string =>
  escapeMarkup(oneLine(text, maxBytes).replace(/[\p{Cs}\ufffe\uffff]/gu, "\ufffd"));

/** Whether one version number, such as 2.9.1, is lower than another. */
export const isBefore = (version: string, other: string): boolean =>
  version.localeCompare(other, "en", { numeric: true }) < 0;
