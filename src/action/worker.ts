import { BlockedError, messageOf } from "../core/errors.ts";
import type { LedgerRecord } from "../core/records.ts";
import { tail } from "../core/text/cut.ts";
import { oneLine } from "../core/text/inert.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { runBaseline } from "./baseline.ts";
import { deliver } from "./deliver.ts";
import { Outbox } from "./outbox.ts";
import { Meter, type Outcome, type Result } from "./result.ts";
import { runRound } from "./round.ts";
import { secretsOf } from "./variables.ts";
import { type Surroundings, Workbench } from "./workbench.ts";
import { Project } from "./workspace/project.ts";

export type Done =
  { kind: "duplicate" } | { kind: "recorded"; record: Result["record"] } | Exclude<Outcome, { kind: "result" }>;

/** Does a task's leased work on this machine, one lease after another, and records how each ended. */
export class Worker {
  readonly #project: Project;
  readonly #outbox: Outbox;
  #bench: Workbench | null = null;

  constructor(
    private readonly ledger: Ledger,
    private readonly around: Surroundings,
    private readonly runId: number | null,
  ) {
    this.#project = new Project(ledger.remote, around.host.projectDir);
    this.#outbox = new Outbox(ledger);
  }

  /** Throws only if the ledger cannot be written. `admit` may refuse the work with a BlockedError. */
  async work(lease: string, admit?: () => void): Promise<Done> {
    if (!(await this.#claim(lease))) return { kind: "duplicate" };
    const meter = new Meter(lease);
    const position = this.ledger.state;
    let result = await this.#outbox.find(position);
    let outcome: Exclude<Outcome, { kind: "result" }>;
    try {
      if (result) {
        this.around.observer.notice("Recording a result that an earlier attempt finished but could not push.");
        result = { ...result, record: { ...result.record, lease } };
      } else {
        admit?.();
        const measured = await this.#measure(meter);
        if (measured.kind !== "result") return await this.#release(meter, measured);
        result = measured.result;
        await this.#outbox.put(position, result);
      }
      const record = await deliver(this.ledger, this.#project, result);
      if (!record) return { kind: "duplicate" };
      await this.#outbox.clear();
      return { kind: "recorded", record };
    } catch (error) {
      outcome = this.#outcomeOf(error);
    }
    // A result in the outbox carries its own cost, which must not count twice.
    return this.#release(result ? new Meter(lease) : meter, outcome, result !== null);
  }

  async close(): Promise<void> {
    await this.#bench?.close();
    this.#bench = null;
  }

  /** Nothing is spent before this push succeeds, so of two jobs for one lease, one leaves at once. */
  async #claim(lease: string): Promise<boolean> {
    const claim = { at: new Date().toISOString(), runner: this.around.host.name, runId: this.runId };
    await this.ledger.update((task) =>
      task.lease?.id === lease && !task.lease.claim ? { records: [{ type: "claimed", lease, ...claim }] } : null,
    );
    const held = this.ledger.state.lease;
    return held?.id === lease && held.claim?.at === claim.at && held.claim.runId === claim.runId;
  }

  async #measure(meter: Meter): Promise<Outcome> {
    const task = this.ledger.state;
    this.#bench ??= await Workbench.open(this.around, this.#project, task.settings);
    const tip = (await this.ledger.branchTip()) ?? task.head;
    if (tip !== task.head)
      this.around.observer.notice("Somebody pushed to the experiment branch. Measuring it before the next round.");
    return task.incumbent && tip === task.head
      ? runRound(this.#bench, this.ledger, meter)
      : runBaseline(this.#bench, task, tip, meter);
  }

  #outcomeOf(error: unknown): Exclude<Outcome, { kind: "result" }> {
    if (this.around.signal.aborted)
      return { kind: "fault", fault: { kind: "interrupted", reason: "The work was interrupted.", fix: "" } };
    const mask = (text: string) => secretsOf(this.around.host, this.ledger.state.settings).mask(text);
    if (error instanceof BlockedError)
      return { kind: "blocked", obstacle: { ...error.obstacle, reason: mask(error.obstacle.reason) } };
    const message = mask(messageOf(error));
    const log = message.includes("\n") ? tail(message, 3000) : undefined;
    return {
      kind: "fault",
      fault: { kind: "failed", reason: oneLine(message, 400), fix: "Check this machine's disk and network.", log },
    };
  }

  async #release(
    { lease, spend }: Meter,
    outcome: Exclude<Outcome, { kind: "result" }>,
    resultWaits = false,
  ): Promise<Done> {
    const at = new Date().toISOString();
    const records: LedgerRecord[] = [
      { type: "released", at, lease, spend, fault: outcome.kind === "fault" ? outcome.fault : null },
    ];
    if (outcome.kind === "blocked") records.push({ type: "blocked", at, ...outcome.obstacle, resultWaits });
    if (outcome.kind === "finished") records.push({ type: "finished", at, reason: outcome.reason });
    await this.ledger.update((task) => (task.lease?.id === lease ? { records } : null));
    return outcome;
  }
}
