import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import type { Agent } from "../agents/agent.ts";
import { BlockedError } from "../base/errors.ts";
import { Checkpoint } from "../base/system/checkpoint.ts";
import { entriesOf, remove } from "../base/system/disk.ts";
import { ifRoom } from "../base/system/room.ts";
import { hashOf } from "../base/text/hash.ts";
import { type Edits, editsSchema } from "../checkout/edits.ts";
import { EDITS_STEP } from "../checkout/slots.ts";
import { NO_SPEND, type Spend, spendSchema } from "../records/budget.ts";
import { deniedSchema } from "../records/denied.ts";
import { todoSchema } from "../records/records.ts";
import { guidanceSchema } from "../records/steering.ts";
import { isRound } from "../search/next.ts";
import { isFree, isRecorded, type LaneState, leaseOf, roundOf, type TaskState } from "../state/state.ts";
import { type Job, type Result, resultSchema } from "./job.ts";

const BILL = "bill";
const RESULT = "result";

/**
 * All that this machine keeps of a task's unrecorded work: one checkpoint for each lane's steps and result, one for each
 * round's agent, and one for each lease's cost.
 */
export class Recovery {
  readonly #dir: string;

  constructor(cacheDir: string, task: string) {
    this.#dir = join(cacheDir, "journal", task);
  }

  /** The steps of a lane's work. */
  steps(task: LaneState): Checkpoint {
    const purpose = task.lease?.holder?.purpose ?? null;
    if (isRound(purpose)) return this.#round(task, roundOf(task));
    const { works, winners } = task.lanes;
    // Other finished work spoils these steps. A round does not, unless it moves the incumbent.
    const others = works - task.progress.rounds - winners.length;
    return this.#at(`work-${purpose}`, [...termsOf(task), task.branch.head, others]);
  }

  /** A round's agent. It outlasts a change of settings, since that is often what lets the agent go on. */
  agent(task: LaneState): Checkpoint {
    return this.#at(`agent-${roundOf(task)}`, [task.startedAt, task.lanes.epoch, task.steering.intentsApproved]);
  }

  /** Holds a result until the ledger has it, so that a failed push does not cost the work. */
  holdResult(task: LaneState, result: Result): Result {
    return this.steps(task).put(result.record.type === "baseline" ? baselineStep(task) : RESULT, result);
  }

  heldResult(task: LaneState): Result | null {
    const steps = this.steps(task);
    return steps.find(RESULT, resultSchema) ?? steps.find(baselineStep(task), resultSchema);
  }

  /** A finished round that nobody has recorded or taken over. It comes before whatever else the task needs. */
  waitingRound(task: TaskState): number | undefined {
    return this.#named("round")
      .map(Number)
      .find((round) => isFree(task, round) && this.#round(task, round).find(RESULT, resultSchema));
  }

  /** A lease's cost so far, so that it is charged even if this process is killed. */
  holdBill(task: TaskState, lease: string, spend: Spend): void {
    ifRoom(() => this.#bill(task, lease).put(BILL, spend));
  }

  /** What this machine knows a lease to have cost. */
  billOf(task: TaskState, lease: string): Spend {
    return this.#bill(task, lease).find(BILL, spendSchema) ?? NO_SPEND;
  }

  /** What killed attempts spent, and the ledger has not counted. */
  owed(task: TaskState): { lease: string; spend: Spend }[] {
    return this.#named("lease").flatMap((lease) => {
      const spend = this.#bill(task, lease).find(BILL, spendSchema);
      return spend && !leaseOf(task, lease) && !task.cost.billed.includes(lease) ? { lease, spend } : [];
    });
  }

  /** Deletes all but what unrecorded work may still need, so also what another machine has finished. */
  tidy(task: TaskState): void {
    for (const name of entriesOf(this.#dir)) {
      const [, kind, key = ""] = /^([a-z]+)-(.+)$/.exec(name) ?? [];
      const isOver = kind === "lease" ? task.cost.billed.includes(key) : isRecorded(task, Number(key));
      if (!kind || isOver) remove(join(this.#dir, name));
    }
  }

  /** A round outlasts the rounds that end beside it, since its change can be moved onto theirs. */
  #round(task: TaskState, round: number): Checkpoint {
    return this.#at(`round-${round}`, termsOf(task));
  }

  #bill({ startedAt }: TaskState, lease: string): Checkpoint {
    return this.#at(`lease-${lease}`, [startedAt]);
  }

  #at(name: string, position: unknown[]): Checkpoint {
    return new Checkpoint(join(this.#dir, name), hashOf(JSON.stringify(position)));
  }

  #named(kind: string): string[] {
    return entriesOf(this.#dir).flatMap((name) => (name.startsWith(`${kind}-`) ? name.slice(kind.length + 1) : []));
  }
}

function termsOf(task: TaskState): unknown[] {
  const { lanes, chosenLanes, maxLanes, tracking, ...settings } = task.settings;
  return [task.startedAt, settings, task.steering.intentsApproved, task.lanes.epoch];
}

/** A baseline may be run in a round's place. Its result holds only for this tip and this count of baselines. */
const baselineStep = ({ branch }: TaskState): string => `${RESULT} of baseline ${branch.baselines} on ${branch.head}`;

const ENTRY = "entry";

const trialSchema = z.object({ command: z.string(), ending: z.string(), seconds: z.number(), log: z.string() });

/** An agent's finished work, and what its brief had given it. */
const proposalSchema = z.object({
  note: z.string(),
  /** Set if the verifier did not pass the work, in a mode that has one, or if the work passed a cap and is gone. */
  objection: z
    .discriminatedUnion("code", [
      z.object({ code: z.literal("unverified"), findings: z.array(z.string()).nullable() }),
      z.object({ code: z.literal("over-cap"), detail: z.string() }),
    ])
    .nullable(),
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
  thread: z.object({ id: z.string(), tokens: z.number() }).nullable(),
  /** The agent program's own word for where it stands. */
  state: z.string(),
  trials: z.array(trialSchema),
  /** The agent's last words, while they wait for the verifier. */
  unverified: z.string().nullable(),
  denied: z.array(deniedSchema),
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
    const fresh = {
      thread: null,
      state: "starting",
      trials: [],
      denied: [],
      unverified: null,
      verifications: 0,
      proposal: null,
    };
    const entry = checkpoint.put(ENTRY, { base: task.branch.head, intentDigest, driver, mode, ...fresh });
    const journal = new Journal(checkpoint, entry);
    mkdirSync(journal.home, { mode: 0o700 });
    return journal;
  }

  update(changes: Partial<JournalEntry>): void {
    this.entry = { ...this.entry, ...changes };
    ifRoom(() => this.checkpoint.put(ENTRY, this.entry));
  }

  /** Half-made edits count only with the conversation behind them. */
  get edits(): Edits {
    const { thread, proposal, unverified } = this.entry;
    return ((thread || proposal || unverified !== null) && this.checkpoint.find(EDITS_STEP, editsSchema)) || [];
  }
}
