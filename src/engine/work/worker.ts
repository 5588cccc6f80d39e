import type { Meter } from "../agents/meter.ts";
import { BlockedError, messageOf } from "../base/errors.ts";
import type { Surroundings } from "../base/system/host.ts";
import { tail } from "../base/text/cut.ts";
import { oneLine } from "../base/text/inert.ts";
import { retainArtifacts } from "../evaluation/artifacts/delivery.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { isSpent, leftOf, spentBudget } from "../records/budget.ts";
import type { LedgerRecord, WorkRecord } from "../records/records.ts";
import { runSetFolder } from "../records/refs.ts";
import { NO_SPEND } from "../records/spend.ts";
import { workName } from "../report/parts/progress.ts";
import { secretsOf } from "../sandbox/variables.ts";
import { assignment, runsBeside, workOf } from "../search/assign.ts";
import { isClosing, type Work } from "../search/work.ts";
import { foldAll } from "../state/fold.ts";
import { claimsOf, inLane, type LaneState, leaseOf, roundOf } from "../state/lane.ts";
import { Bills } from "./bills.ts";
import { deliver, Outdone } from "./deliver.ts";
import { Journal } from "./journal.ts";
import { Lane } from "./lane.ts";
import { Outbox } from "./outbox.ts";
import { Receipts } from "./receipts.ts";
import { INTERRUPTED, type Result, type Setback } from "./result.ts";
import { type PerformOptions, SandboxedWorkshop, type Workshop } from "./workshop.ts";

/** `also`: the rounds that a combination decided. */
export type Done = { kind: "duplicate" } | { kind: "recorded"; record: WorkRecord; also: WorkRecord[] } | Setback;

export interface WorkOptions extends PerformOptions {
  /** May refuse the work with a BlockedError. */
  admit?: () => void;
  /** The queued idea to claim, or null for none. By default it is the first. */
  todo?: number | null | undefined;
  /** Told what the work is called, once it is claimed. */
  onClaim?: (work: string) => void;
}

/** Does a task's leased work on this machine, one lease after another, and records how each ended. */
export class Worker {
  readonly #outbox: Outbox;
  readonly #bills: Bills;

  constructor(
    private readonly ledger: Ledger,
    private readonly around: Surroundings,
    private readonly runId: number | null,
    private readonly workshop: Workshop = new SandboxedWorkshop(ledger, around),
  ) {
    this.#outbox = new Outbox(ledger);
    this.#bills = new Bills(ledger.remote.cacheDir, ledger.task);
  }

  /** Throws only if the ledger cannot be written. */
  async work(lease: string, options: WorkOptions = {}): Promise<Done> {
    if (!(await this.#claim(lease, options.todo))) return { kind: "duplicate" };
    const task = inLane(this.ledger.state, lease);
    options.onClaim?.(workName(task));
    const meter = this.#bills.open(task, lease);
    const lane = new Lane(this.ledger, lease);
    const receipts = new Receipts(this.ledger.remote.cacheDir, task);
    let result = this.#waitingResult(task, lease);
    let setback: Setback;
    try {
      const work = result ? null : stillWanted(task);
      if (work) {
        options.admit?.();
        const outcome = await this.workshop.perform({ task, work, lane, meter, receipts }, options);
        if (outcome.kind !== "result") return await this.#release(task, meter, outcome, false);
        result = outcome.result;
        this.#outbox.put(task, result);
      }
      if (!result) return await this.#release(task, meter, INTERRUPTED, false);

      const [record, ...also] = await deliver(this.ledger, this.workshop.project, task, result);
      await lane.end();
      meter.stop(record !== undefined);
      if (!record) return { kind: "duplicate" };
      this.#outbox.clear(task);
      receipts.clear();
      if (result.record.type === "round") Journal.discard(this.ledger.remote.cacheDir, task);
      await retainArtifacts(this.workshop.project, this.ledger.state, result.record, this.around.observer);
      return { kind: "recorded", record, also };
    } catch (error) {
      // The work is done anew on the newer commit.
      if (error instanceof Outdone) this.#outbox.clear(task);
      setback = error instanceof Outdone ? INTERRUPTED : this.#setbackOf(error);
    } finally {
      await lane.end();
    }
    return this.#release(task, meter, setback, result !== null);
  }

  close(): Promise<void> {
    return this.workshop.close();
  }

  /** Nothing is spent before this push succeeds, so of two jobs for one lease, one leaves at once. */
  async #claim(lease: string, todo: WorkOptions["todo"]): Promise<boolean> {
    const by = { at: new Date().toISOString(), runner: this.around.host.name, runId: this.runId };
    await this.ledger.update((task) => {
      const held = leaseOf(task, lease);
      if (!held || held.claim) return null;
      const charges = this.#bills.owed(task).map(({ lease: killed, spend }) => ({
        type: "charged" as const,
        at: by.at,
        lease: killed,
        spend,
        against: lease,
      }));
      const round = claimsOf(task).every(({ kind }) => runsBeside(kind)) && this.#outbox.waitingRound(task);
      const given = round
        ? { kind: "round" as const, round, todo: null }
        : assignment(inLane(foldAll(task, charges), lease));
      const claim = { ...by, ...given, ...(todo !== undefined && { todo }) };
      const work = workName({ ...task, lease: { ...held, claim } });
      return { records: [...charges, { type: "claimed", lease, ...claim, work }] };
    });
    // This clears the bills that are counted now.
    this.#bills.owed(this.ledger.state);
    const claim = leaseOf(this.ledger.state, lease)?.claim;
    return claim?.at === by.at && claim.runId === by.runId;
  }

  #waitingResult(task: LaneState, lease: string): Result | null {
    const result = this.#outbox.find(task);
    if (!result) return null;
    this.around.observer.notice("Recording a result that an earlier attempt finished but could not push.");
    // Its cost went into the ledger when that attempt was released, or with our claim.
    const spend = task.billed.includes(result.record.lease) ? NO_SPEND : result.record.spend;
    return { ...result, record: { ...result.record, lease, spend } };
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

  async #release(start: LaneState, meter: Meter, setback: Setback, resultWaits: boolean): Promise<Done> {
    const at = new Date().toISOString();
    const { lease, spend } = meter;
    meter.stop(false);
    const records: LedgerRecord[] = [
      { type: "released", at, lease, spend, fault: setback.kind === "fault" ? setback.fault : null },
    ];
    if (setback.kind === "blocked") records.push({ type: "blocked", at, ...setback.obstacle, resultWaits });
    if (setback.kind === "finished") records.push({ type: "stopping", at, reason: setback.reason });
    const { transcript } = setback;
    const files = transcript ? { [`${runSetFolder(roundOf(start))}/attempts/${lease}.log`]: transcript } : {};
    meter.stop(await this.ledger.update((task) => (leaseOf(task, lease) ? { records, files } : null)));
    return setback;
  }
}

const CANCELLED: Setback = {
  kind: "fault",
  fault: {
    kind: "failed",
    reason: "The job was cancelled, or ran out of time.",
    fix: "Check timeout-minutes in the round workflow.",
  },
};

/** Since the lease was issued, a person may have stopped the search or lowered the budget, or a killed attempt's bill may have used it up. */
function stillWanted(task: LaneState): Work | null {
  const { lease, search, budget, rounds, spent } = task;
  const work = workOf(task);
  // A claim whose reply was lost is found again in a newer state, which may be paused or done, or call for other work.
  if (task.status !== "running" || !work || work.kind !== lease?.claim?.kind) return null;
  if (isClosing(work)) return work;
  return isSpent(lease.allowance) || search.stopping || spentBudget(leftOf(budget, rounds, spent)) ? null : work;
}
