import { BlockedError, InputError, messageOf, type Obstacle } from "../engine/base/errors.ts";
import { PushRefused } from "../engine/base/git/refusal.ts";
import { oneLine } from "../engine/base/text/text.ts";
import type { Ledger } from "../engine/ledger/ledger.ts";
import { applyMemoryCommand } from "../engine/memory/commands.ts";
import type { LedgerRecord } from "../engine/records/records.ts";
import { owesCreation } from "../engine/state/parts/publishing.ts";
import { leaseOf, type TaskState } from "../engine/state/state.ts";
import type { Effect } from "../engine/task/decide.ts";
import type { MemoryCommand } from "../engine/task/steering/hear.ts";
import type { Repository } from "./github/client.ts";
import type { Glance } from "./github/glance.ts";
import { cancelRun } from "./github/runs.ts";
import { Publisher } from "./publisher.ts";
import { repinFromDefaultBranch } from "./start.ts";

/** Gets the work of a fresh lease under way. */
export type Dispatch = (task: TaskState, lease: string) => Promise<void>;

/** The effects that each caller carries out in its own way. */
export interface Calls {
  dispatch: Dispatch;
  /** Looks at another task. */
  wake(issue: number): Promise<void>;
  /** Sees to it that this task is looked at when its wait ends. */
  wakeAt(until: string): Promise<void>;
}

/** Somebody else wrote to the ledger, or gave another task a lease, after we read it, so the decision is void. */
export class Outdated extends Error {}

/** Carries out one decision. */
export class Applier {
  readonly #publisher: Publisher;
  /** How the memory took each command, by its key. */
  readonly #outcomes = new Map<string, { ok: boolean; reply: string }>();
  #unrecorded: Obstacle | undefined;
  /** A view that cannot be written must not stop the loop, so these are raised at the end. */
  readonly #errors: unknown[] = [];

  constructor(
    private readonly repository: Repository,
    private readonly ledger: Ledger,
    glance: Glance,
    private readonly calls: Calls,
  ) {
    this.#publisher = new Publisher(repository, ledger, glance);
  }

  /** True if what it did, or what others did meanwhile, calls for another decision. */
  async apply(effects: Effect[]): Promise<boolean> {
    for (const effect of effects) {
      if (this.#unrecorded && effect.kind !== "show") continue;
      // After an error, further check runs would fail too, and each try counts against the rate limit.
      if (effect.kind === "post-check" && this.#errors.length > 0) continue;
      if (this.#putsOff(effect)) continue;
      try {
        await this.#apply(effect);
      } catch (error) {
        if (error instanceof BlockedError) await this.#block(error);
        else if (effect.kind === "record") throw error;
        else this.#errors.push(error);
      }
    }
    if (!this.#unrecorded) await this.#recordReceipts();
    if (this.#errors.length > 0) throw this.#errors[0];
    const task = this.ledger.state;
    const owes = owesCreation(task.publishing) && task.publishing.turn === null && !this.#isSparing;
    return !this.#unrecorded && (owes || effects.some(({ kind }) => kind === "repin"));
  }

  /** Near the rate limit, views are left to the end of the work in flight, so that rounds can still be started. */
  get #isSparing(): boolean {
    const { status, lanes } = this.ledger.state;
    return this.repository.isNearLimit && status === "running" && lanes.leases.length > 0;
  }

  #putsOff(effect: Effect): boolean {
    const isView = effect.kind === "post-check" || (effect.kind === "show" && !effect.unrecorded);
    return isView && this.#isSparing && !this.#unrecorded;
  }

  async #apply(effect: Effect): Promise<void> {
    const { repository, ledger } = this;
    const publisher = this.#publisher;
    switch (effect.kind) {
      case "memory":
        return this.#writeMemory(effect.command);
      case "cancel":
        for (const id of effect.runs) await cancelRun(repository, id);
        return;
      case "open-pull":
        return publisher.openPull();
      case "record":
        return this.#record(effect.records, effect.lastLease);
      case "repin":
        return repinFromDefaultBranch(repository, ledger, effect.fresh);
      case "dispatch":
        return leaseOf(ledger.state, effect.lease) ? this.calls.dispatch(ledger.state, effect.lease) : undefined;
      case "clear-up":
        // Every round job does that first, and then leaves, since there is no such lease.
        return this.calls.dispatch(ledger.state, "clear-up");
      case "wake":
        return this.calls.wake(effect.issue);
      case "wait":
        return this.calls.wakeAt(effect.until);
      case "acknowledge":
        return publisher.acknowledge(
          effect.commands.map((command) => ({ ...command, ...this.#outcomes.get(command.key) })),
        );
      case "post-check":
        return publisher.postCheck(effect.check);
      case "ready-pull":
        return publisher.readyPull();
      case "draft-pull":
        return publisher.draftPull();
      case "show":
        this.#unrecorded ??= effect.unrecorded;
        return this.#unrecorded ? publisher.showUnrecorded(this.#unrecorded) : publisher.show();
      case "post-notice":
        return publisher.postNotice(effect.notice);
    }
  }

  /** A memory that cannot be written is the command's failure, and does not hold up the task. */
  async #writeMemory(command: MemoryCommand): Promise<void> {
    try {
      this.#outcomes.set(command.key, { ok: true, reply: await applyMemoryCommand(this.repository.remote, command) });
    } catch (error) {
      const why = oneLine(messageOf(error), 600);
      const reply =
        error instanceof InputError ? why : `The memory could not be written, so write the command again. ${why}`;
      this.#outcomes.set(command.key, { ok: false, reply });
    }
  }

  async #record(decided: LedgerRecord[], lastLease: string | undefined): Promise<void> {
    const publisher = this.#publisher;
    const records = decided.map((record) =>
      record.type === "commanded" ? { ...record, ...this.#outcomes.get(record.key) } : record,
    );
    // Receipts are appended last, since the decision refers to its records by their position in the ledger.
    if (!(await this.ledger.append({ records: [...records, ...publisher.receipts], lastLease }))) throw new Outdated();
    publisher.receipts = [];
    if (records.some(({ type }) => type === "turn-taken")) publisher.turn = this.ledger.state.publishing.turn;
  }

  async #recordReceipts(): Promise<void> {
    const { receipts, turn } = this.#publisher;
    const records: LedgerRecord[] = turn
      ? [...receipts, { type: "turn-ended", at: new Date().toISOString(), turn: turn.id }]
      : receipts;
    if (records.length > 0) await this.ledger.update(() => ({ records }));
  }

  async #block(error: BlockedError): Promise<void> {
    const { obstacle } = error;
    if (error instanceof PushRefused) this.#unrecorded = obstacle;
    else
      await this.ledger.update(() => ({ records: [{ type: "blocked", at: new Date().toISOString(), ...obstacle }] }));
  }
}
