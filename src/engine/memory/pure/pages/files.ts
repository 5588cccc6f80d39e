import { z } from "zod";
import { InputError, reading } from "../../../base/errors.ts";
import { LIMITS } from "../../../base/limits.ts";
import { jsonIn } from "../../../base/text/formats.ts";
import { shortHash } from "../../../base/text/hash.ts";
import { checkSize, inline } from "../../../base/text/text.ts";
import { MEMORY_BRANCH } from "../../../records/refs.ts";
import { booksSchema, Draft, type Entry, entrySchema, MEMORY_FORMAT } from "../entries/draft.ts";
import { ACTIVE_CAP, ACTIVE_DAYS } from "../entries/expiry.ts";
import { INDEX_HEAD, renderEntry, renderIndexRow } from "../entries/render.ts";
import { headingKey, type PagePlace, type PlacedBlock, takeHandEdits } from "./hand-edits.ts";
import {
  blocksOf,
  checkEntries,
  fieldsOf,
  fingerprintOf,
  indexLinesOf,
  isLeftOpen,
  linesOf,
  readsBack,
} from "./page.ts";

export const PAGES: Record<PagePlace, string> = { active: "ACTIVE.md", learnings: "LEARNINGS.md" };
const DATA_FILE = "memory.json";
export const INBOX_FILE = "inbox/observations.json";
/** All that recall reads. */
export const PUBLIC_FILES = [PAGES.active, PAGES.learnings, DATA_FILE];

const PLACES = ["active", "learnings"] as const;
const ENTRIES_HEADING = "## Entries";
const HOW_TO_EDIT = "Edit freely: each list item or paragraph is an entry, and yours stay as you write them.";
const BLANK_PAGES: Record<PagePlace, string> = {
  active: `# Active\n\n<!-- What every round is told. ${HOW_TO_EDIT} End one with "until 2030-01-31" or "until task 12 ends". After ${ACTIVE_DAYS} days without an end, or past ${ACTIVE_CAP.entries} entries or ${ACTIVE_CAP.bytes} bytes of text, the oldest move to LEARNINGS.md. -->\n`,
  learnings: `# Learnings\n\n<!-- Routes and dead ends, recalled where they fit. ${HOW_TO_EDIT} The index's rows are generated. -->\n\n## Index\n\n${INDEX_HEAD.join("\n")}\n\n${ENTRIES_HEADING}\n`,
};

const entriesSchema = z.object({ entries: z.array(entrySchema).default([]) });
const dataSchema = entriesSchema.extend({
  books: booksSchema.prefault({}),
  /** The fingerprint of each entry's block, and the hash of each page, as they were written. */
  shown: z.record(z.string(), z.string()).default({}),
});

export const versioned = (value: object): string => `${JSON.stringify({ format: MEMORY_FORMAT, ...value }, null, 1)}\n`;

export function parseVersioned<Schema extends z.ZodType>(path: string, text: string, schema: Schema): z.infer<Schema> {
  const damaged = new InputError(`The memory's ${path} is damaged. Restore it from the history of ${MEMORY_BRANCH}.`);
  const value = jsonIn(text);
  const { format } = Object(value);
  if (format > MEMORY_FORMAT) {
    throw new InputError(
      `This memory has format ${format}, and this version of Loopwright reads up to ${MEMORY_FORMAT}. Update Loopwright.`,
    );
  }
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw damaged;
  return parsed.data;
}

/**
 * What goes above an entry at the end of a page. A person's takes its heading along, and none may fall under another's,
 * such as "Dead ends".
 */
function placeFor(entry: Entry, lines: string[]): { opening: string[]; heading: string } {
  const text = renderEntry(entry);
  const own = entry.written === undefined || fieldsOf({ text, heading: "" }, false).fits ? "" : entry.fits;
  const plain = { opening: ["", ENTRIES_HEADING], heading: "" };
  const places = [
    { opening: [], heading: own },
    ...(own ? [{ opening: ["", `## ${inline(own, Infinity).replaceAll("\u2060", "")}`], heading: own }] : []),
  ];
  return places.find(({ opening, heading }) => readsBack([...lines, ...opening].join("\n"), text, heading)) ?? plain;
}

/** The memory as its files have it, hand edits included. Any of the files may be missing. */
export class MemoryFiles {
  readonly draft: Draft;
  readonly #shown: Record<string, string>;
  readonly #stored: Entry[];
  readonly #ids: Map<PlacedBlock, string> | null = null;

  constructor(
    private readonly files: Record<string, string | undefined>,
    at: string,
  ) {
    const { entries, books, shown } = parseVersioned(DATA_FILE, files[DATA_FILE] ?? "{}", dataSchema);
    const inbox = parseVersioned(INBOX_FILE, files[INBOX_FILE] ?? "{}", entriesSchema).entries;
    this.draft = new Draft([...entries, ...inbox], books, at);
    this.#shown = shown;
    this.#stored = entries;
    // Parsing Markdown is the slow part of a recall.
    const untouched = PLACES.every((place) => shown[PAGES[place]] === shortHash(this.#page(place)));
    if (!untouched) this.#ids = takeHandEdits(this.draft, this.#blocks(), shown);
  }

  /** The files that differ, now that the draft has been changed. */
  changed(): Record<string, string> {
    const { draft } = this;
    const shown = { ...this.#shown };
    const files: Record<string, string> = {};
    const steps = draft.changes.flatMap((change) => change.steps);
    for (const place of PLACES) {
      const isAffected = steps.some(({ before, after }) => before?.place === place || after?.place === place);
      const page = isAffected ? this.#rewrite(place, shown) : this.#page(place);
      // A page past a limit could not be read again, so the change is refused.
      checkSize(`With this change, the memory's ${PAGES[place]}`, page, LIMITS.memoryPageBytes, "Remove some entries.");
      checkEntries(`With this change, the memory's ${PAGES[place]}`, draft.in(place).length);
      files[PAGES[place]] = page;
      shown[PAGES[place]] = shortHash(page);
    }
    const entries = draft.entries.filter(({ place }) => place !== "inbox");
    const live = new Set([...Object.values(PAGES), ...entries.flatMap(({ id }) => [id, headingKey(id)])]);
    files[DATA_FILE] = versioned({
      entries,
      books: draft.books,
      shown: Object.fromEntries(Object.entries(shown).filter(([key]) => live.has(key))),
    });
    files[INBOX_FILE] = versioned({ entries: draft.in("inbox") });
    return Object.fromEntries(Object.entries(files).filter(([path, text]) => text !== this.files[path]));
  }

  #page(place: PagePlace): string {
    return this.files[PAGES[place]] ?? BLANK_PAGES[place];
  }

  #blocks(places: readonly PagePlace[] = PLACES): PlacedBlock[] {
    return places.flatMap((place) =>
      reading(`The memory's ${PAGES[place]}`, () => blocksOf(this.#page(place))).map((block) => ({ ...block, place })),
    );
  }

  #blocksWithIds(place: PagePlace): [PlacedBlock, string | undefined][] {
    if (this.#ids)
      return [...this.#ids].filter(([block]) => block.place === place).sort(([a], [b]) => a.start - b.start);
    const unmatched = this.#stored.filter((entry) => entry.place === place);
    return this.#blocks([place]).map((block) => {
      const fingerprint = fingerprintOf(block.text);
      const at = unmatched.findIndex(({ id }) => this.#shown[id] === fingerprint);
      return [block, at < 0 ? undefined : unmatched.splice(at, 1)[0]?.id];
    });
  }

  /** Notes the new fingerprints in `shown`. */
  #rewrite(place: PagePlace, shown: Record<string, string>): string {
    const page = this.#page(place);
    const lines = linesOf(page.trimEnd());
    const entries = this.draft.in(place);
    const unwritten = new Map(entries.map((entry) => [entry.id, entry]));
    const write = (entry: Entry, heading = "") => {
      if (heading && entry.written !== undefined) shown[headingKey(entry.id)] = heading;
      else delete shown[headingKey(entry.id)];
      const text = renderEntry(entry);
      shown[entry.id] = fingerprintOf(text);
      unwritten.delete(entry.id);
      return text;
    };

    // For each line of the page, the lines that replace it.
    const isIndex = indexLinesOf(lines);
    const slots = lines.map((line, at) => (isIndex[at] ? [] : [line]));
    if (place === "learnings" && isIndex.includes(true))
      slots[isIndex.indexOf(true)] = [...INDEX_HEAD, ...entries.map(renderIndexRow)];
    const blocks = this.#blocksWithIds(place);
    for (const [block, id] of blocks) {
      if (id === undefined) continue;
      const entry = unwritten.get(id);
      const text = entry && write(entry, block.heading);
      if (text && fingerprintOf(text) === fingerprintOf(block.text)) continue;
      slots.fill([], block.start, block.end);
      if (text) slots[block.start] = linesOf(text);
      else if (lines[block.start - 1] === "" && !lines[block.end]) slots[block.start - 1] = [];
    }
    // A list's opening line is removed with its last item, since alone it would be read as an entry.
    const opened = new Set(blocks.filter(([{ start }]) => slots[start]?.length).map(([{ leadAt }]) => leadAt));
    for (const [{ leadAt }] of blocks) if (leadAt !== undefined && !opened.has(leadAt)) slots[leadAt] = [];
    const kept = slots.flat();
    if (unwritten.size > 0 && isLeftOpen(kept.join("\n"))) {
      throw new InputError(
        `${PAGES[place]} ends inside a code fence or a comment. Close it, so that entries can follow.`,
      );
    }
    let followsOurs = false;
    for (const entry of [...unwritten.values()]) {
      const isOurs = entry.written === undefined;
      const { opening, heading } = isOurs && followsOurs ? { opening: [], heading: "" } : placeFor(entry, kept);
      kept.push(...opening, "", ...linesOf(write(entry, heading)));
      followsOurs = isOurs;
    }
    return [...kept, ""].join(page.includes("\r\n") ? "\r\n" : "\n");
  }
}
