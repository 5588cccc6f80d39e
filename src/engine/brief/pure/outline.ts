import { z } from "zod";
import { FRONT_MATTER } from "../../base/text/formats.ts";
import { parseMarkdown, textOf } from "../../base/text/markdown.ts";
import { byteLength, oneLine } from "../../base/text/text.ts";
import { termsOf } from "../../base/text/words.ts";
import { NOTES_FOLDER } from "../../records/refs.ts";
import type { Focus } from "./skill.ts";

export const DOCUMENT = /\.(md|markdown|mdx|qmd|rmd|rst|txt|adoc|asciidoc|tex|org)$/i;
const TERMS_A_SECTION = 40;

export const sectionSchema = z.object({
  title: z.string(),
  /** From 1, by how the document nests its headings. */
  depth: z.int(),
  line: z.int(),
  /** The last line, subsections included. */
  end: z.int(),
  /** The commonest words of its own text, to match a round against. */
  terms: z.array(z.string()),
});
export type Section = z.infer<typeof sectionSchema>;

interface Heading {
  title: string;
  level: number;
  line: number;
}

/** A document's sections, in order. One without headings is a single section. `text` has Unix line ends. */
export function outlineOf(path: string, text: string): Section[] {
  if (text.trim() === "") return [];
  const lines = text.trimEnd().split("\n");
  const found = headingsOf(path.toLowerCase(), text, lines).filter(({ title }) => title.trim() !== "");
  const headings = found.length > 0 ? found : [{ title: path.split("/").at(-1) ?? path, level: 1, line: 1 }];
  const open: { level: number; section: Section }[] = [];
  return headings.map(({ title, level, line }, index) => {
    for (let last = open.at(-1); last && last.level >= level; last = open.at(-1)) {
      last.section.end = line - 1;
      open.pop();
    }
    const own = lines.slice(index === 0 ? 0 : line - 1, (headings[index + 1]?.line ?? lines.length + 1) - 1);
    const section = {
      title: oneLine(title, 100),
      depth: open.length + 1,
      line,
      end: lines.length,
      terms: commonest(own),
    };
    open.push({ level, section });
    return section;
  });
}

function commonest(lines: string[]): string[] {
  const counts = new Map<string, number>();
  for (const term of termsOf(lines.join("\n")))
    if (/\p{L}/u.test(term) && term.length < 40) counts.set(term, (counts.get(term) ?? 0) + 1);
  return [...counts]
    .sort((a, b) => b[1] - a[1])
    .slice(0, TERMS_A_SECTION)
    .map(([term]) => term);
}

function headingsOf(path: string, text: string, lines: string[]): Heading[] {
  if (path.endsWith(".tex")) return latexHeadings(lines);
  if (path.endsWith(".rst")) return underlinedHeadings(lines);
  if (path.endsWith(".org")) return markedHeadings(lines, /^(\*+) +(.+)/, /^#\+(begin|end)_/i);
  if (/\.(adoc|asciidoc)$/.test(path)) return markedHeadings(lines, /^(=+) +(.+)/, /^(-{4,}|\.{4,}|\/{4,})$/);
  if (!path.endsWith(".txt")) return markdownHeadings(text);
  const numbered = numberedHeadings(lines);
  const underlined = underlinedHeadings(lines);
  return underlined.length >= numbered.length ? underlined : numbered;
}

function markdownHeadings(text: string): Heading[] {
  // Front matter would read as a rule and an underlined heading.
  const blocks = parseMarkdown(text.replace(FRONT_MATTER, (front) => front.replace(/[^\n]/g, "")));
  return blocks.flatMap((node) =>
    node.type === "heading_open"
      ? [{ title: textOf(node, { html: false }), level: Number(node.tag.slice(1)), line: (node.map?.[0] ?? 0) + 1 }]
      : [],
  );
}

function markedHeadings(lines: string[], pattern: RegExp, fence: RegExp): Heading[] {
  let fenced = false;
  return lines.flatMap((text, index) => {
    if (fence.test(text)) fenced = !fenced;
    const [, marks, title = ""] = (!fenced && pattern.exec(text)) || [];
    return marks ? [{ title, level: marks.length, line: index + 1 }] : [];
  });
}

/** In reStructuredText, each style of underline gets the next level when it first appears. */
function underlinedHeadings(lines: string[]): Heading[] {
  const RULE = /^([=\-~^"'`#*+_:.])\1{2,}\s*$/;
  const styles: string[] = [];
  return lines.flatMap((title, index) => {
    const [above = "", below = ""] = [lines[index - 1], lines[index + 1]];
    const overlined = RULE.test(below) && above.trim() === below.trim() && !lines[index - 2]?.trim();
    const opens = overlined || (/^\S/.test(title) && (above.trim() === "" || RULE.test(above)));
    if (!opens || title.trim() === "" || RULE.test(title) || !RULE.test(below)) return [];
    const style = `${below[0]}${overlined}`;
    if (!styles.includes(style)) styles.push(style);
    return [{ title, level: styles.indexOf(style) + 1, line: index + 1 }];
  });
}

/** "2.1 Observations" on a line by itself. A numbered list has its items next to each other, or ends them with stops. */
function numberedHeadings(lines: string[]): Heading[] {
  return lines.flatMap((text, index) => {
    const number = /^(\d+(?:\.\d+)*)\.? +\p{L}.{0,78}[^.,;:]$/u.exec(text.trimEnd())?.[1];
    const alone = !lines[index - 1]?.trim() && !/^\d+[.)] /.test(lines[index + 1] ?? "");
    return number && alone ? [{ title: text, level: number.split(".").length, line: index + 1 }] : [];
  });
}

function latexHeadings(lines: string[]): Heading[] {
  const LEVELS = ["part", "chapter", "section", "subsection", "subsubsection", "paragraph"];
  return lines.flatMap((text, index) => {
    const [, command = "", title = ""] = /^\s*\\(\w+)\*?(?:\[[^\]]*\])?\{((?:[^{}]|\{[^{}]*\})*)\}/.exec(text) ?? [];
    const level = LEVELS.indexOf(command) + 1;
    return level > 0 ? [{ title: title.replace(/\\\w+\{([^{}]*)\}/g, "$1"), level, line: index + 1 }] : [];
  });
}

export const SPEC_BYTES = 1500;

export interface SpecIndex {
  documents: { path: string; sections: Section[] }[];
  /** Documents past the limits, which are named but not read. */
  skipped: string[];
}

interface Node {
  title: string;
  pointer: string;
  line: number;
  end: number;
  sections: Node[];
}

const pointer = (path: string, { line }: Section): string => `${oneLine(path, 200)}:${line}`;

export function specMarkdown({ documents, skipped }: SpecIndex): string {
  const outlines = documents.map(({ path, sections }) =>
    sections
      .map((section) => `${"  ".repeat(section.depth - 1)}- ${section.title} \`${pointer(path, section)}\``)
      .join("\n"),
  );
  const names = skipped.map((path) => oneLine(path, 200)).join(", ");
  if (skipped.length > 0) outlines.push(`Not indexed, being too large, too deeply nested or too many: ${names}`);
  return `${["# Spec index", ...outlines].join("\n\n")}\n`;
}

/** The sections nest as they do in the document. */
export function specData({ documents, skipped }: SpecIndex) {
  const nested = documents.map(({ path, sections }) => {
    const levels: Node[][] = [[]];
    for (const section of sections) {
      const { title, line, end, depth } = section;
      const node = { title, pointer: pointer(path, section), line, end, sections: [] };
      levels[depth - 1]?.push(node);
      levels[depth] = node.sections;
    }
    return { path, sections: levels[0] ?? [] };
  });
  return { documents: nested, skipped };
}

/** A request or a failure has at least this weight in a focus. The intent has less. */
const URGENT = 4;
const POINTERS_IN_A_SEARCH = 6;

/**
 * For the brief: the sections that share most with the focus, then the top of each outline. Titles only, never text.
 * A search for a better score gets only sections that bear on it, and a README's only for a request or a failure.
 */
export function specPointers({ documents }: SpecIndex, focus: Focus, isSearch = false): string {
  const all = documents.flatMap(({ path, sections }) => sections.map((section) => ({ path, section })));
  if (all.length === 0) return "";
  const weights = new Map<string, number>();
  for (const { text, weight } of focus)
    for (const term of termsOf(text)) weights.set(term, Math.max(weight, weights.get(term) ?? 0));
  const spread = new Map<string, number>();
  for (const { section } of all) for (const term of section.terms) spread.set(term, (spread.get(term) ?? 0) + 1);
  // Rare words count for more, since a word that every section has cannot tell them apart.
  const worth = (terms: string[]) =>
    terms.reduce(
      (sum, term) => sum + (weights.get(term) ?? 0) * Math.log((1 + all.length) / (1 + (spread.get(term) ?? 0))),
      0,
    );
  const ranked = all
    .map((entry) => ({ ...entry, score: 2 * worth(termsOf(entry.section.title)) + worth(entry.section.terms) }))
    .sort((a, b) => b.score - a.score || a.section.depth - b.section.depth);

  const isUrgent = ({ title }: Section) => termsOf(title).some((term) => (weights.get(term) ?? 0) >= URGENT);
  const bearing = ranked.filter(({ path, section, score }) =>
    /^readme\b/i.test(path) ? isUrgent(section) : score > 0,
  );
  const offered = isSearch ? bearing.slice(0, POINTERS_IN_A_SEARCH) : ranked;
  if (offered.length === 0 && documents.every(({ path }) => /^readme\b/i.test(path))) return "";

  const opening = `Open a section when you need it. The whole index is ${NOTES_FOLDER}/spec-index.md.\n`;
  const lineOf = ({ path, section }: (typeof all)[number]) =>
    `- ${pointer(path, section)}-${section.end} ${section.title}`;
  let room = SPEC_BYTES - byteLength(opening);
  const chosen = offered.filter((entry) => {
    room -= byteLength(lineOf(entry)) + 1;
    return room >= 0;
  });
  return [opening, ...chosen.map(lineOf)].join("\n");
}
