import { byteLength, oneLine } from "../../base/text/text.ts";
import { termsOf } from "../../base/text/words.ts";
import { NOTES_FOLDER } from "../../records/refs.ts";
import type { Section } from "./outline.ts";
import type { Focus } from "./select-skills.ts";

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

/** For the brief: the sections that share most with the focus, then the top of each outline. Titles only, never text. */
export function specPointers({ documents }: SpecIndex, focus: Focus, maxBytes = SPEC_BYTES): string {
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

  const opening = `Open a section when you need it. The whole index is ${NOTES_FOLDER}/spec-index.md.\n`;
  const lineOf = ({ path, section }: (typeof all)[number]) =>
    `- ${pointer(path, section)}-${section.end} ${section.title}`;
  let room = maxBytes - byteLength(opening);
  const chosen = ranked.filter((entry) => {
    room -= byteLength(lineOf(entry)) + 1;
    return room >= 0;
  });
  return [opening, ...chosen.map(lineOf)].join("\n");
}
