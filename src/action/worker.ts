import { join } from "node:path";
import { isSpent, leftOf, spentReason } from "../core/budget.ts";
import { driverOf } from "../core/config/agent.ts";
import { BlockedError, messageOf } from "../core/errors.ts";
import type { LedgerRecord } from "../core/records.ts";
import { runSetFolder } from "../core/refs.ts";
import { workName } from "../core/report/progress.ts";
import { isClosing, nextWork } from "../core/search/work.ts";
import { NO_SPEND } from "../core/spend.ts";
import type { TaskState } from "../core/state.ts";
import { tail } from "../core/text/cut.ts";
import { oneLine } from "../core/text/inert.ts";
import { inOrder } from "../core/todos.ts";
import { BranchMoved, type Ledger } from "../ledger/ledger.ts";
import { Journal } from "./agent/journal.ts";
import { retainArtifacts } from "./artifacts/delivery.ts";
import { deliver } from "./deliver.ts";
import { Meter, readBill } from "./meter.ts";
import { Outbox } from "./outbox.ts";
import { Receipts } from "./receipts.ts";
import type { Result, Setback } from "./result.ts";
import { secretsOf } from "./variables.ts";
import type { Surroundings } from "./workbench.ts";
import { type PerformOptions, SandboxedWorkshop, type Workshop } from "./workshop.ts";

export type Done = { kind: "duplicate" } | { kind: "recorded"; record: Result["record"] } | Setback;

export interface WorkOptions extends PerformOptions {
  /** May refuse the work with a BlockedError. */
  admit?: () => void;
  /** The queued idea to claim, or null for none. By default it is the first. */
  todo?: number | null | undefined;
}

/** Does a task's leased work on this machine, one lease after another, and records how each ended. */
export class Worker {
  readonly #outbox: Outbox;
  readonly #billFile: string;

  constructor(
    private readonly ledger: Ledger,
    private readonly around: Surroundings,
    private readonly runId: number | null,
    private readonly workshop: Workshop = new SandboxedWorkshop(ledger, around),
  ) {
    this.#outbox = new Outbox(ledger);
    this.#billFile = join(ledger.remote.cacheDir, "bills", `${ledger.task}.json`);
  }

  /** Throws only if the ledger cannot be written. */
  async work(lease: string, options: WorkOptions = {}): Promise<Done> {
    if (!(await this.#claim(lease, options.todo))) return { kind: "duplicate" };
    const position = this.ledger.state;
    const meter = new Meter(this.#billFile, position.startedAt, lease);
    const receipts = new Receipts(this.ledger.remote.cacheDir, position);
    let result = this.#outbox.find(position);
    let setback: Setback;
    try {
      if (result) {
        this.around.observer.notice("Recording a result that an earlier attempt finished but could not push.");
        // Its cost went into the ledger when that attempt was released, or with our claim.
        result = {
          ...result,
          record: {
            ...result.record,
            lease,
            spend: position.billed.includes(result.record.lease) ? NO_SPEND : result.record.spend,
          },
        };
      } else if (isStillWanted(position)) {
        options.admit?.();
        const outcome = await this.workshop.perform(meter, receipts, options);
        if (outcome.kind !== "result") return await this.#release(meter, outcome, false);
        result = outcome.result;
        this.#outbox.put(position, result);
      }
      if (!result) return await this.#release(meter, INTERRUPTED, false);

      const record = await deliver(this.ledger, this.workshop.project, result);
      meter.stop(record !== null);
      if (!record) return { kind: "duplicate" };
      this.#outbox.clear();
      receipts.clear();
      if (record.type === "round") Journal.discard(this.ledger.remote.cacheDir, position.id);
      await retainArtifacts(this.workshop.project, this.ledger.state, record, this.around.observer);
      return { kind: "recorded", record };
    } catch (error) {
      // Somebody pushed to the branch, so the result can never be recorded, and the work is done anew on their commit.
      if (error instanceof BranchMoved) this.#outbox.clear();
      setback = error instanceof BranchMoved ? INTERRUPTED : this.#setbackOf(error);
    }
    return this.#release(meter, setback, result !== null);
  }

  close(): Promise<void> {
    return this.workshop.close();
  }

  /** Nothing is spent before this push succeeds, so of two jobs for one lease, one leaves at once. */
  async #claim(lease: string, wanted: WorkOptions["todo"]): Promise<boolean> {
    const claim = { at: new Date().toISOString(), runner: this.around.host.name, runId: this.runId };
    const bill = readBill(this.#billFile);
    await this.ledger.update((task) => {
      if (task.lease?.id !== lease || task.lease.claim) return null;
      const owed = bill?.startedAt === task.startedAt && !task.billed.includes(bill.lease) ? bill : null;
      const records: LedgerRecord[] = owed
        ? [{ type: "charged", at: claim.at, lease: owed.lease, spend: owed.spend }]
        : [];
      return {
        records: [
          ...records,
          {
            type: "claimed",
            lease,
            ...claim,
            work: workName(task),
            todo: wanted === undefined ? nextTodo(task) : wanted,
          },
        ],
      };
    });
    const held = this.ledger.state.lease;
    return held?.id === lease && held.claim?.at === claim.at && held.claim.runId === claim.runId;
  }

  #setbackOf(error: unknown): Setback {
    // A job that is cancelled each time, by its time limit for one, must not be dispatched for ever.
    if (this.around.signal.aborted) return this.runId === null ? INTERRUPTED : CANCELLED;
    const secrets = this.workshop.secrets ?? secretsOf(this.around.host, this.ledger.state.settings);
    if (error instanceof BlockedError)
      return { kind: "blocked", obstacle: { ...error.obstacle, reason: secrets.mask(error.obstacle.reason) } };
    const message = secrets.mask(messageOf(error));
    const log = message.includes("\n") ? tail(message, 3000) : undefined;
    return {
      kind: "fault",
      fault: { kind: "failed", reason: oneLine(message, 400), fix: "Check this machine's disk and network.", log },
    };
  }

  async #release(meter: Meter, setback: Setback, resultWaits: boolean): Promise<Done> {
    const at = new Date().toISOString();
    const { lease, spend } = meter;
    meter.stop(false);
    const records: LedgerRecord[] = [
      { type: "released", at, lease, spend, fault: setback.kind === "fault" ? setback.fault : null },
    ];
    if (setback.kind === "blocked") records.push({ type: "blocked", at, ...setback.obstacle, resultWaits });
    if (setback.kind === "finished") records.push({ type: "stopping", at, reason: setback.reason });
    const files = (task: TaskState) =>
      setback.transcript ? { [`${runSetFolder(task.rounds + 1)}/attempts/${lease}.log`]: setback.transcript } : {};
    meter.stop(await this.ledger.update((task) => (task.lease?.id === lease ? { records, files: files(task) } : null)));
    return setback;
  }
}

const INTERRUPTED: Setback = {
  kind: "fault",
  fault: { kind: "interrupted", reason: "The work was interrupted.", fix: "" },
};

const CANCELLED: Setback = {
  kind: "fault",
  fault: {
    kind: "failed",
    reason: "The job was cancelled, or ran out of time.",
    fix: "Check timeout-minutes in the round workflow.",
  },
};

/** Since the lease was issued, a person may have stopped the search or lowered the budget, or a killed attempt's bill may have used it up. */
function isStillWanted(task: TaskState): boolean {
  const { lease, search, budget, rounds, spent } = task;
  // A claim whose reply was lost is found again in a newer state, which may be paused or done.
  if (task.status !== "running") return false;
  if (isClosing(nextWork(task))) return true;
  return (
    lease !== null &&
    !isSpent(lease.allowance) &&
    search.stopping === null &&
    !spentReason(leftOf(budget, rounds, spent))
  );
}

/** Only a round takes an idea, and the tune driver cannot read one. */
function nextTodo(task: TaskState): number | null {
  return nextWork(task).kind === "round" && driverOf(task.settings.agent) !== "tune"
    ? (inOrder(task.todos)[0]?.id ?? null)
    : null;
}
