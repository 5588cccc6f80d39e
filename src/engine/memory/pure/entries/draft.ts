import type { z } from "zod";
import { shortHash } from "../../../base/text/hash.ts";
import { dayOf } from "../../../records/budget.ts";
import { type Books, type Change, type Entry, entrySchema, type Step } from "./schema.ts";

export type NewEntry = Omit<z.input<typeof entrySchema>, "id" | "added">;

/** The memory while it is being changed. Entries change only through it, so no change escapes the audit. */
export class Draft {
  /** What has been done since it was read. */
  readonly changes: Change[] = [];
  /** Further files for the same commit, such as a review's transcript. */
  readonly attachments: Record<string, string> = {};
  readonly today: string;
  readonly #entries: Map<string, Entry>;
  #by = "";
  #open: Change | null = null;

  constructor(
    entries: Entry[],
    readonly books: Books,
    readonly at: string,
  ) {
    this.#entries = new Map(entries.map((entry) => [entry.id, entry]));
    this.today = dayOf(at);
  }

  /** Oldest first, unless a person has arranged them. */
  get entries(): Entry[] {
    return [...this.#entries.values()];
  }

  in(place: Entry["place"]): Entry[] {
    return this.entries.filter((entry) => entry.place === place);
  }

  get(id: string): Entry | undefined {
    return this.#entries.get(id);
  }

  /** Puts these entries in this order. It changes none of them. */
  arrange(ids: string[]): void {
    for (const id of ids) {
      const entry = this.#entries.get(id);
      if (entry && this.#entries.delete(id)) this.#entries.set(id, entry);
    }
  }

  /** The steps that follow make one change, in this name. */
  begin(by: string): void {
    this.#by = by;
    this.#open = null;
  }

  /** The id comes from the content, so a hand-written entry has the same one before and after it is recorded. */
  add(fields: NewEntry, why: string): Entry {
    let id = `m-${shortHash(`${fields.kind} ${fields.metric ?? ""} ${fields.text}`)}`;
    while (this.#entries.has(id)) id = `m-${shortHash(id)}`;
    const entry = entrySchema.parse({ ...fields, id, added: this.today });
    this.put("added", entry, why);
    return entry;
  }

  put(verb: Exclude<Step["verb"], "archived">, entry: Entry, why: string, review?: string): void {
    this.#note({ verb, id: entry.id, why, review, before: this.get(entry.id) ?? null, after: entry });
    this.#entries.set(entry.id, entry);
  }

  archive({ id }: Entry, why: string, review?: string): void {
    this.#note({ verb: "archived", id, why, review, before: this.get(id) ?? null, after: null });
    this.#entries.delete(id);
  }

  #note(step: Step): void {
    if (!this.#open) {
      this.#open = { number: ++this.books.changes, at: this.at, by: this.#by, steps: [] };
      this.changes.push(this.#open);
    }
    this.#open.steps.push(step);
  }
}
