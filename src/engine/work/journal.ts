import { createHash } from "node:crypto";
import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import type { Agent } from "../agents/choose.ts";
import type { Round } from "../agents/job.ts";
import { BlockedError } from "../base/errors.ts";
import { emptyFolder, remove } from "../base/system/disk.ts";
import { entriesOf } from "../base/system/paths.ts";
import { loadJson, saveJson } from "../base/system/private-file.ts";
import { type Edits, editsSchema } from "../checkout/edits.ts";
import { pointSchema } from "../config/tune-space.ts";
import { todoSchema } from "../records/records.ts";
import { usageSchema } from "../records/spend.ts";
import { guidanceSchema } from "../records/steering.ts";
import { isRecorded, type LaneState, roundOf } from "../state/lane.ts";

const trialSchema = z.object({ command: z.string(), ending: z.string(), seconds: z.number(), log: z.string() });

const proposalSchema = z.object({
  note: z.string(),
  parameters: pointSchema.optional(),
  /** Why the verifier did not accept the work, in a mode that has one. */
  objection: z.string().nullable(),
  guidance: z.array(guidanceSchema),
  todo: todoSchema.nullable(),
  /** The ids of the memory's entries that the brief held. */
  recalled: z.array(z.string()).default([]),
  trials: z.array(trialSchema.omit({ log: true })),
  logs: z.record(z.string(), z.string()),
});

const entrySchema = z.object({
  position: z.string(),
  /** The commit that the agent's edits are made on. */
  base: z.string(),
  intentDigest: z.string(),
  driver: z.string(),
  mode: z.string(),
  thread: z.object({ id: z.string(), usage: usageSchema }).nullable(),
  /** The host's own word for where it stands. */
  state: z.string(),
  trials: z.array(trialSchema),
  /** The agent's last words, while they wait for the verifier. */
  unverified: z.string().nullable(),
  verifications: z.int(),
  /** The agent's finished work. */
  proposal: proposalSchema.nullable(),
});

export type Proposal = z.infer<typeof proposalSchema>;
export type TrialRecord = z.infer<typeof trialSchema>;
export type JournalEntry = z.infer<typeof entrySchema>;

const dirOf = (cacheDir: string, task: LaneState): string => join(cacheDir, "journal", task.id, String(roundOf(task)));
const positionOf = ({ startedAt, epoch, steering }: LaneState): string =>
  JSON.stringify([startedAt, epoch, steering.intentsApproved]);

/** The round in flight on this machine: the agent's thread, home folder and edits. None of it goes into git. */
export class Journal {
  readonly home: string;
  readonly editsFile: string;

  private constructor(
    readonly dir: string,
    public entry: JournalEntry,
  ) {
    this.home = join(dir, "home");
    this.editsFile = join(dir, "edits.json");
  }

  /** The entry for the lane's round, if this machine has begun it. */
  static peek(cacheDir: string, task: LaneState): JournalEntry | null {
    const entry = loadJson(join(dirOf(cacheDir, task), "entry.json"), entrySchema);
    return entry?.position === positionOf(task) ? entry : null;
  }

  /** Also clears what is left of rounds that other machines finished. */
  static discard(cacheDir: string, task: LaneState): void {
    const dir = dirOf(cacheDir, task);
    remove(dir);
    for (const name of entriesOf(dirname(dir))) if (isRecorded(task, Number(name))) remove(join(dirname(dir), name));
  }

  /** Goes on with an interrupted round, or begins a new one. */
  static open({ bench, task, intent, incumbent }: Round, { name: driver, settings: { mode } }: Agent): Journal {
    const { cacheDir } = bench.slot;
    const dir = dirOf(cacheDir, task);
    const intentDigest = createHash("sha256").update(intent).digest("hex");
    const found = Journal.peek(cacheDir, task);
    if (found && found.intentDigest !== intentDigest) {
      remove(dir);
      throw new BlockedError({
        reason: `The intent has changed since round ${roundOf(task)} was interrupted, so the agent's work on the old one was not resumed.`,
        fix: "Check INTENT.md on the ledger branch. Resuming starts the round afresh.",
      });
    }
    if (found?.driver === driver && found.mode === mode) return new Journal(dir, found);

    emptyFolder(dir);
    mkdirSync(join(dir, "home"), { mode: 0o700 });
    const fresh = { thread: null, state: "starting", trials: [], unverified: null, verifications: 0, proposal: null };
    const journal = new Journal(dir, {
      position: positionOf(task),
      base: incumbent.commit,
      intentDigest,
      driver,
      mode,
      ...fresh,
    });
    journal.update({});
    return journal;
  }

  update(changes: Partial<JournalEntry>): void {
    this.entry = { ...this.entry, ...changes };
    saveJson(join(this.dir, "entry.json"), this.entry);
  }

  get edits(): Edits {
    return loadJson(this.editsFile, editsSchema) ?? [];
  }

  set edits(edits: Edits) {
    saveJson(this.editsFile, edits);
  }
}
