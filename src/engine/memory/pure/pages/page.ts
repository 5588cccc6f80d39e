import { InputError } from "../../../base/errors.ts";
import { LIMITS } from "../../../base/limits.ts";
import { shortHash } from "../../../base/text/hash.ts";
import { isCode, isList, type Node, parseMarkdown, textOf } from "../../../base/text/markdown.ts";
import { head, oneLine, visible } from "../../../base/text/text.ts";
import { ENTRY_ID, type Entry } from "../entries/draft.ts";

// A page is ACTIVE.md or LEARNINGS.md as lines. Writing replaces whole blocks, and leaves every other line alone.

const MAX_FIELD_BYTES = 4000;
export const MARKER = /^(?:\s|>(?![=\d.]))*(?:#{1,6}\s+|(?:[-*+•]|\d+[.)])\s+(?:\[[ x]\]\s+)?)?/i;
const LABELLED =
  /^[*_]*(try(?: first)?|route|dead[ -]end|note|fits|when|why(?: it wins)?|avoid(?: when)?|fall ?back|evidence|(?:last )?validated|holds|until|expires|source)[*_]*\s*:[*_]*\s*(.*)/i;
const OUR_ITEM = /^- \*\*.*`m-[0-9a-f]{8}`$/;
const OUR_FIELD = /^ {2}- (Fits|Why|Avoid|Evidence|Validated|Holds|Source): (?!.*<!--)/;
const OUR_STAND_IN = "- x";
const INDEX_HEAD = /^\|\s*Id\s*\|\s*Kind\s*\|\s*Fits\s*\|\s*Entry\s*\|\s*$/;
const INDEX_ROW = /^\|\s*`m-[0-9a-f]{8}`\s*\|\s*(route|dead end|note)\s*\|[^|]*\|.*\|\s*$/;

/** One entry's lines, from `start` up to but without `end`. */
export interface Block {
  start: number;
  end: number;
  text: string;
  /** The heading that it stands under, unless that is the page's title, and the line that opens its list. */
  heading: string;
  /** Where that opening line is. */
  leadAt?: number | undefined;
}

export function checkEntries(page: string, count: number): void {
  if (count > LIMITS.memoryPageEntries)
    throw new InputError(`${page} is over ${LIMITS.memoryPageEntries} entries. Remove some.`);
}

/** A heading or an opening line is capped, since every entry below it gets a copy. */
const titleOf = (node: Node | undefined): string => head(textOf(node), MAX_FIELD_BYTES);

/** Removes HTML comments only, since a tag such as `<unk>` is part of what the writer says. */
export const withoutComments = (text: string): string =>
  visible(text)
    .replace(/<!--[\s\S]*?(?:-->|$)/g, "")
    .trim();

export const linesOf = (page: string): string[] => page.split(/\r\n|\r|\n/);

/** Which lines belong to the generated index. */
export const indexLinesOf = (lines: string[]): boolean[] =>
  lines.map(
    (line, at) =>
      INDEX_HEAD.test(line) ||
      INDEX_ROW.test(line) ||
      (INDEX_HEAD.test(lines[at - 1] ?? "") && /^[|\s:-]+$/.test(line)),
  );

/** The same for two blocks that differ only as a formatter or an editor would make them. */
export const fingerprintOf = (text: string): string =>
  shortHash(
    linesOf(text)
      .map((line) => line.replace(MARKER, ""))
      .join("")
      .replace(/[\s\\*_`\u2060]/g, ""),
  );

/**
 * The lines for the parser, each with the range of the page's lines that it stands for. An entry of ours shrinks to
 * one, since only its place matters, and the parser would spend nearly all its time on them.
 */
function outlineOf(lines: string[]): { text: string; start: number; end: number }[] {
  const isIndex = indexLinesOf(lines);
  const outline: ReturnType<typeof outlineOf> = [];
  for (const [at, line] of lines.entries()) {
    const last = outline.at(-1);
    if (last?.text === OUR_STAND_IN && OUR_FIELD.test(line)) last.end = at + 1;
    else {
      const text = isIndex[at] ? "" : OUR_ITEM.test(line) ? OUR_STAND_IN : line.replace(/^(\s*)•\s*/, "$1- ");
      outline.push({ text, start: at, end: at + 1 });
    }
  }
  return outline;
}

function opens(node: Node | undefined, next: Node | undefined): boolean {
  if (node?.type !== "paragraph_open" || !isList(next)) return false;
  const text = textOf(node).trim();
  // A paragraph above lines such as "Why:" is the entry's own text, and not the opening of a list.
  const isEntry = text.includes("\n") || LABELLED.test(textOf(next?.children?.[0]));
  return /.:$/.test(text) && !isEntry;
}

/**
 * Each list item, paragraph or quotation is an entry. Code belongs to what it follows, and a heading that is followed
 * by labelled lines, such as "Try:" and "Why:", is one entry with them. A line that opens a list, such as "Never:",
 * goes with each of its items, since they would mean the opposite without it.
 */
export function blocksOf(page: string): Block[] {
  const lines = linesOf(page);
  const outline = outlineOf(lines);
  const readable = outline.map(({ text }) => text).join("\n");
  const nodes = parseMarkdown(readable).flatMap(
    (node, at, all): { node: Node; opener?: Node | undefined; lead?: string }[] => {
      if (!isList(node)) return opens(node, all[at + 1]) ? [] : [{ node }];
      const opener = opens(all[at - 1], node) ? all[at - 1] : undefined;
      const lead = titleOf(opener).trim().slice(0, -1);
      return (node.children ?? []).map((item) => ({ node: item, opener, lead }));
    },
  );

  const startOf = (node: Node) => outline[node.map?.[0] ?? 0]?.start ?? 0;
  const endOf = ({ map }: Node) => outline.slice(...(map ?? [])).findLast(({ text }) => text.trim())?.end;
  const spans: Omit<Block, "text">[] = [];
  let heading = "";
  /** The line of the heading just read, and then the entry that it opened. */
  let section: number | (typeof spans)[number] | null = null;
  let opensSection = false;
  for (const { node, opener, lead } of nodes) {
    const start = startOf(node);
    const end = endOf(node) ?? start;
    const text = lines.slice(start, end).join("\n");
    if (node.type === "heading_open") {
      heading = node.tag === "h1" || /^(index|entries)$/i.test(textOf(node)) ? "" : titleOf(node);
      section = heading ? start : null;
      opensSection = true;
      continue;
    }
    const isEmpty =
      node.type === "html_block" ? withoutComments(text) === "" : text.replace(/^\s*[-*+>]/, "").trim() === "";
    if (node.type === "hr" || node.type === "reference_definition" || isEmpty) continue;
    const labelled = LABELLED.test(text.replace(MARKER, "")) && !text.match(ENTRY_ID);
    const last = opensSection ? undefined : spans.at(-1);
    opensSection = false;
    if (labelled && typeof section === "number") {
      section = { start: section, end, heading: "" };
      spans.push(section);
    } else if (last && ((labelled && section === last) || isCode(node))) {
      last.end = end;
    } else {
      section = null;
      const above = [heading, lead].filter(Boolean).join(": ");
      spans.push({ start, end, heading: above, leadAt: opener && startOf(opener) });
    }
  }
  checkEntries("It", spans.length);
  return spans.map((span) => {
    const text = lines.slice(span.start, span.end).join("\n").trimEnd();
    return { ...span, end: span.start + linesOf(text).length, text };
  });
}

/** Whether the page ends in a fence or a comment that would swallow an entry added to it. */
export function isLeftOpen(page: string): boolean {
  const probe = "- probe";
  const mayBe = /^[ \t]*(```|~~~|<(?!!--.*-->))/m.test(page);
  return mayBe && blocksOf(`${page}\n\n${probe}`).at(-1)?.text !== probe;
}

/** Whether an entry that is added to the page is read back as it is, under this heading, and not as a part of another. */
export function readsBack(page: string, entry: string, heading: string): boolean {
  const last = blocksOf(`${page}\n\n${entry}`).at(-1);
  return last?.text === entry && last.heading === heading;
}

const FENCE = /^(`{3,}(?=[^`]*$)|~{3,})/;

/** Turns each line of fenced code into a code span, so that it is not read as a label or a heading. */
function withCodeAsSpans(lines: string[]): string[] {
  let fence: string | undefined;
  return lines.map((line) => {
    const mark = FENCE.exec(line.replace(MARKER, ""))?.[0];
    if (mark && (!fence || mark.startsWith(fence))) {
      fence = fence ? undefined : mark;
      return "";
    }
    return fence && line.trim() ? `\`${line.trim()}\`` : line;
  });
}

type Fields = Pick<Entry, "kind" | "text" | "fits" | "why" | "avoid"> & { holds: string };

/** The fields of a block that a person wrote or edited. If we generated it, its lines of evidence are left out. */
export function fieldsOf({ text, heading }: Pick<Block, "text" | "heading">, wasOurs: boolean): Fields {
  const parts = {
    text: [] as string[],
    fits: [] as string[],
    why: [] as string[],
    avoid: [] as string[],
    holds: [] as string[],
  };
  let kind: Entry["kind"] = /dead[ -]end/i.test(heading)
    ? "dead-end"
    : /\broutes?\b|(^|: )try$/i.test(heading)
      ? "route"
      : "note";
  let into = parts.text;
  const shown = withoutComments(wasOurs ? text.replace(/`m-[0-9a-f]{8}`|\\(?=\p{P}|\p{S})/gu, "") : text);
  for (const [at, raw] of withCodeAsSpans(linesOf(shown)).entries()) {
    const line = raw.replace(MARKER, "").replace(/^[=-]{3,}\s*$/, "");
    const [, name = "", value = line] = LABELLED.exec(line) ?? [];
    const label = name.toLowerCase();
    if (/^(try|route|dead|note)/.test(label)) {
      kind = label === "note" ? "note" : label.startsWith("dead") ? "dead-end" : "route";
      if (parts.text.some(Boolean)) parts.text.push("-");
      into = parts.text;
    } else if (at === 0 || (!label && line !== raw.trimStart())) into = parts.text;
    else if (/^(fits|when)/.test(label)) into = parts.fits;
    else if (label.startsWith("why")) into = parts.why;
    else if (/^(avoid|fall)/.test(label)) into = parts.avoid;
    else if (/^(holds|until|expires)/.test(label)) into = parts.holds;
    else if (label) into = wasOurs ? [] : parts.why;
    // A label that names no field of ours is part of what the person said.
    const keepsLabel =
      into === parts.holds ||
      /^(evidence|last|validated|source)/.test(label) ||
      (at === 0 && !/^(try|route|dead|note)/.test(label));
    into.push(keepsLabel ? line : value);
  }
  const joined = (lines: string[]) => oneLine(lines.join(" "), MAX_FIELD_BYTES);
  return {
    kind,
    text: joined(parts.text),
    fits: joined(parts.fits) || oneLine(heading, MAX_FIELD_BYTES),
    why: joined(parts.why),
    avoid: joined(parts.avoid),
    holds: joined(parts.holds),
  };
}
