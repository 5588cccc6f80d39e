import { head } from "./cut.ts";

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

/** Foreign text for a commit's subject, where it could otherwise close an issue or skip CI. */
export function commitSubject(text: string): string {
  return defuse(oneLine(text, 100))
    .replace(/\[([^\]]*\b(?:ci|actions)\b[^\]]*)\]/gi, "($1)")
    .replace(/skip-checks:/gi, "skip-checks");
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
