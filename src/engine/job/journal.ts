import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import type { Agent } from "../agents/agent.ts";
import { BlockedError } from "../base/errors.ts";
import type { Checkpoint } from "../base/system/checkpoint.ts";
import { hashOf } from "../base/text/hash.ts";
import { type Edits, editsSchema } from "../checkout/edits.ts";
import { EDITS_STEP } from "../checkout/slots.ts";
import { usageSchema } from "../records/budget.ts";
import { todoSchema } from "../records/records.ts";
import { guidanceSchema } from "../records/steering.ts";
import { type LaneState, roundOf } from "../state/state.ts";
import type { Job } from "./job.ts";
import { Recovery } from "./recovery.ts";

const ENTRY = "entry";

const trialSchema = z.object({ command: z.string(), ending: z.string(), seconds: z.number(), log: z.string() });

/** An agent's finished work, and what its brief had given it. */
const proposalSchema = z.object({
  note: z.string(),
  /** Set if the verifier did not pass the work, in a mode that has one. */
  objection: z.object({ code: z.literal("unverified"), findings: z.array(z.string()).nullable() }).nullable(),
  guidance: z.array(guidanceSchema),
  todo: todoSchema.nullable(),
  recalled: z.array(z.string()),
  logs: z.record(z.string(), z.string()),
});

const entrySchema = z.object({
  /** The commit that the agent's edits are made on. */
  base: z.string(),
  intentDigest: z.string(),
  driver: z.string(),
  mode: z.string(),
  thread: z.object({ id: z.string(), usage: usageSchema }).nullable(),
  /** The agent program's own word for where it stands. */
  state: z.string(),
  trials: z.array(trialSchema),
  /** The agent's last words, while they wait for the verifier. */
  unverified: z.string().nullable(),
  verifications: z.int(),
  proposal: proposalSchema.nullable(),
});

export type Proposal = z.infer<typeof proposalSchema>;
export type TrialRecord = z.infer<typeof trialSchema>;
export type JournalEntry = z.infer<typeof entrySchema>;

/** The entry for the lane's round, if this machine has begun it. */
export const journalEntry = (cacheDir: string, task: LaneState): JournalEntry | null =>
  new Recovery(cacheDir, task.id).agent(task).find(ENTRY, entrySchema);

/** What a round's checkpoint holds of its agent: the thread, the home folder and the edits. None of it goes into git. */
export class Journal {
  readonly home: string;

  private constructor(
    readonly checkpoint: Checkpoint,
    public entry: JournalEntry,
  ) {
    this.home = join(checkpoint.dir, "home");
  }

  /** Goes on with an interrupted round, on the commit that it began on, or begins a new one. */
  static open({ checkout, task, intent }: Job, { name: driver, settings: { mode } }: Agent): Journal {
    const checkpoint = new Recovery(checkout.project.remote.cacheDir, task.id).agent(task);
    const intentDigest = hashOf(intent);
    const found = checkpoint.find(ENTRY, entrySchema);
    if (found?.intentDigest === intentDigest && found.driver === driver && found.mode === mode)
      return new Journal(checkpoint, found);
    checkpoint.clear();
    if (found && found.intentDigest !== intentDigest) {
      throw new BlockedError({
        reason: `The intent has changed since round ${roundOf(task)} was interrupted, so the agent's work on the old one was not resumed.`,
        fix: "Check INTENT.md on the ledger branch. Resuming starts the round afresh.",
      });
    }
    const fresh = { thread: null, state: "starting", trials: [], unverified: null, verifications: 0, proposal: null };
    const entry = checkpoint.put(ENTRY, { base: task.branch.head, intentDigest, driver, mode, ...fresh });
    const journal = new Journal(checkpoint, entry);
    mkdirSync(journal.home, { mode: 0o700 });
    return journal;
  }

  update(changes: Partial<JournalEntry>): void {
    this.entry = this.checkpoint.put(ENTRY, { ...this.entry, ...changes });
  }

  /** Half-made edits count only with the conversation behind them. */
  get edits(): Edits {
    const { thread, proposal, unverified } = this.entry;
    return ((thread || proposal || unverified !== null) && this.checkpoint.find(EDITS_STEP, editsSchema)) || [];
  }
}
