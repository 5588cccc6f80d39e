import { z } from "zod";

export const MEMORY_FORMAT = 1;
export const MEMORY_BRANCH = "loopwright/memory";
export const ENTRY_ID = /\bm-[0-9a-f]{8}\b/g;
export const MAX_TEXT_BYTES = 500;

const day = z.iso.date();

/** A measurement in a ledger. Only `measuredIn` makes one. */
const evidenceSchema = z.object({
  task: z.string(),
  round: z.int(),
  metric: z.string(),
  /** Over the incumbent of the time. Positive is better, in either direction. */
  gain: z.number(),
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
  /** Rounds that have made an entry. They never make another, so what a person forgot stays forgotten. */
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
