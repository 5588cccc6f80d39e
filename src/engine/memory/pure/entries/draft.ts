import { z } from "zod";
import { shortHash } from "../../../base/text/hash.ts";
import { dayOf } from "../../../records/budget.ts";
import { sha } from "../../../records/parts.ts";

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

export const MEMORY_FORMAT = 1;
export const ENTRY_ID = /\bm-[0-9a-f]{8}\b/g;
export const MAX_TEXT_BYTES = 500;

const day = z.iso.date();

/** A measurement in a ledger. Only `measuredIn` makes one. */
const evidenceSchema = z.object({
  task: z.string(),
  round: z.int(),
  metric: z.string(),
  /** A keep's credit, or how another round did against the incumbent of its time. Positive is better, in either direction. */
  gain: z.number(),
  /** The rest of a keep's credit. */
  low: z.number().nullable().optional(),
  high: z.number().nullable().optional(),
  source: z.enum(["ablation", "earlier-ablation", "search"]).optional(),
  rounds: z.array(z.int()).optional(),
  /** A keep's commit, and what its change is from if that is not the commit's parent. */
  change: z.object({ from: sha.optional(), to: sha }).optional(),
  /** The gain of the whole task, if fresh seeds confirmed it. */
  claim: z.number().nullable(),
  url: z.string().nullable(),
});

/** How an entry did in one task that was given it. */
const resultSchema = z.object({ task: z.string(), outcome: z.enum(["won", "lost", "unused"]) });

export const entrySchema = z.object({
  id: z.string(),
  place: z.enum(["active", "learnings", "inbox"]),
  kind: z.enum(["route", "dead-end", "note"]),
  /** The path to try first, the one not to take, or what to know. */
  text: z.string(),
  /** The kind of task that it fits. */
  fits: z.string().default(""),
  why: z.string().default(""),
  /** When to avoid it or fall back. */
  avoid: z.string().default(""),
  metric: z.string().nullable().default(null),
  source: z.object({ kind: z.enum(["person", "ledger", "agent"]), name: z.string(), url: z.string().optional() }),
  /** The person who wrote, edited, promoted or restored it. From then on only people and its own expiry change it. */
  keeper: z.string().nullable().default(null),
  /** Its Markdown as a person wrote it, which is never rendered anew. */
  written: z.string().optional(),
  added: day,
  validated: day.nullable().default(null),
  /** The last day on which it holds, or the task that it ends with. */
  until: z
    .union([z.object({ day }), z.object({ task: z.string() })])
    .nullable()
    .default(null),
  evidence: z.array(evidenceSchema).default([]),
  /** Oldest first. */
  results: z.array(resultSchema).default([]),
});

const bookmarkSchema = z.object({
  sha: z.string(),
  startedAt: z.string(),
  rounds: z.int(),
  ended: z.boolean(),
  /** Rounds that have made an entry. They make no other unless a measurement archived it, so what a person forgot stays forgotten. */
  taken: z.array(z.int()),
});

/** The memory's bookkeeping, stored beside the entries. */
export const booksSchema = z.object({
  /** The number of the latest change. */
  changes: z.int().default(0),
  /** How far the dream has read each ledger. */
  read: z.record(z.string(), bookmarkSchema).default({}),
  /** The latest commands, so that one that is repeated after a crash only gets its reply again. */
  answered: z.array(z.object({ key: z.string(), reply: z.string() })).default([]),
  /** How the entries of `memory.also` did here. */
  borrowed: z.record(z.string(), z.array(resultSchema)).default({}),
  /** When the dream last ran. */
  dreamt: z.iso.datetime().nullable().default(null),
  /** The changes that dreams made in that night. */
  dreamChanges: z.array(z.int()).default([]),
  /** How many things its report asks a person to look at. */
  dreamProblems: z.int().nullable().default(null),
  /** Whether ledgers have brought something that no agent has looked at. */
  unstudied: z.boolean().default(false),
  /** When they last brought something. */
  learnt: day.nullable().default(null),
});

const stepSchema = z.object({
  verb: z.enum(["added", "edited", "moved", "promoted", "updated", "archived", "restored"]),
  id: z.string(),
  why: z.string(),
  /** For the dream's promotions and removals: who reviewed it, or why nobody had to. */
  review: z.string().optional(),
  before: entrySchema.nullable(),
  after: entrySchema.nullable(),
});

/** What one command, one dream or one batch of hand edits did. It holds all that undoing it takes. */
export const changeSchema = z.object({
  number: z.int(),
  at: z.iso.datetime(),
  by: z.string(),
  steps: z.array(stepSchema),
});

export type Evidence = z.infer<typeof evidenceSchema>;
export type Result = z.infer<typeof resultSchema>;
/** `lender` names the place in `memory.also` that it was recalled from. */
export type Entry = z.infer<typeof entrySchema> & { lender?: string };
export type Books = z.infer<typeof booksSchema>;
export type Step = z.infer<typeof stepSchema>;
export type Change = z.infer<typeof changeSchema>;
