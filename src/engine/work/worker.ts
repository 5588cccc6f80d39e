import type { Agents } from "../agents/agent.ts";
import type { AgentFiles } from "../agents/connect/connection.ts";
import { Meter } from "../agents/meter.ts";
import { BlockedError, messageOf, PassingFault } from "../base/errors.ts";
import type { Context } from "../base/system/host.ts";
import { Alarms, ENOUGH, isUnder, roomAt } from "../base/system/room.ts";
import { oneLine, tail } from "../base/text/text.ts";
import { planBuild } from "../bootstrap/build.ts";
import { draftEvaluator } from "../bootstrap/evaluator.ts";
import { LostCommitError } from "../checkout/project.ts";
import { makeRoom } from "../checkout/slots.ts";
import { retainArtifacts } from "../evaluation/artifacts/store.ts";
import { HardwareGoneError } from "../evaluation/executor.ts";
import { diffFileOf } from "../job/evidence.ts";
import type { Job, Result } from "../job/job.ts";
import { Lane } from "../job/lane.ts";
import { Notebook } from "../job/notebook.ts";
import { Outstanding } from "../job/outstanding.ts";
import { Recovery } from "../job/recovery.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { NO_SPEND, type Spend } from "../records/budget.ts";
import type { Lease } from "../records/lease.ts";
import type { LedgerRecord, WorkRecord } from "../records/records.ts";
import { runSetFolder } from "../records/refs.ts";
import { failedWith, INTERRUPTED, type Setback, SetbackError } from "../records/setback.ts";
import { workName } from "../report/parts/progress.ts";
import { assignment, isRound, runsBeside, type Work } from "../search/next.ts";
import { AGENT_SEARCH, searchOf } from "../search/search.ts";
import { foldAll } from "../state/fold.ts";
import { holdersOf, inLane, leaseOf, otherLanes, roundOf } from "../state/state.ts";
import { consult } from "./ask.ts";
import { deliver, IncumbentMovedError } from "./deliver.ts";
import { derive } from "./derive.ts";
import { LocalMachine, type Machine } from "./machine.ts";
import { measure, measureElsewhere } from "./measure.ts";
import { runRound } from "./round.ts";

/** `also`: the rounds that a combination decided. */
export type Done = { kind: "duplicate" } | { kind: "recorded"; record: WorkRecord; also: WorkRecord[] } | Setback;

export interface WorkOptions {
  /** May refuse the work with a BlockedError. */
  admit?: () => void;
  hasTime?: Job["hasTime"];
  /** A person's own agent and its reviewer, in place of the configured search. */
  agents?: (files: AgentFiles) => Agents;
  /** The queued idea to take, or null for none. By default it is the first. */
  todo?: number | null | undefined;
  /** Records that give out the lease, decided when the ledger held `after` records. They go in the push that takes it. */
  grant?: { records: LedgerRecord[]; after: number } | undefined;
  /** Told what the work is called, once the lease is taken. */
  onStart?: (work: string, isRound: boolean) => void;
  onRun?: Job["onRun"];
}

const CANCELLED = failedWith({
  reason: "The job was cancelled, or ran out of time.",
  fix: "Check timeout-minutes in the round workflow.",
});

/** Does a task's leased work on this machine, one lease after another, and records how each ended. */
export class Worker {
  readonly #recovery: Recovery;
  readonly #outstanding: Outstanding;

  constructor(
    private readonly ledger: Ledger,
    private readonly context: Context,
    private readonly runId: number | null,
    private readonly machine: Machine = new LocalMachine(ledger, context),
  ) {
    this.#recovery = new Recovery(ledger.remote.cacheDir, ledger.task);
    this.#outstanding = new Outstanding(ledger.remote, ledger.task);
  }

  /** Throws only if the ledger cannot be written. */
  async work(id: string, options: WorkOptions = {}): Promise<Done> {
    const { ledger, machine } = this;
    const recovery = this.#recovery;
    if (isUnder(roomAt(ledger.remote.cacheDir), ENOUGH)) await this.#makeRoom();
    const alarms = new Alarms(ledger.remote);
    const lease = await this.#take(id, options);
    await this.#outstanding.cancelStrays(this.context, ledger.state);
    if (!lease) return { kind: "duplicate" };
    const task = { ...ledger.state, lease };
    options.onStart?.(workName(task), isRound(lease.holder?.purpose ?? null));
    const meter = new Meter((spend) => recovery.holdBill(task, id, spend));
    // The day's money is held for a lost job until its bill is found, so even one that spends nothing leaves a bill.
    if (task.budget.daily) recovery.holdBill(task, id, NO_SPEND);
    const lane = new Lane(ledger, id, meter);
    let result = this.#waitingResult(task);
    try {
      result ??= recovery.holdResult(task, await this.#perform(task, lane, meter, options));
      const [record, ...also] = await deliver(ledger, machine.project, task, result);
      await lane.release();
      if (!record) {
        recovery.holdBill(task, id, meter.spend);
        return { kind: "duplicate" };
      }
      recovery.steps(task).clear();
      if (result.record.type === "round") recovery.agent(task).clear();
      await retainArtifacts(machine.project, ledger.state, result.record, this.context.observer, machine.executor);
      return { kind: "recorded", record, also };
    } catch (error) {
      await lane.release();
      // The work is done anew on the newer commit, or because a rebuilt cache has lost its commit.
      if (error instanceof IncumbentMovedError || error instanceof LostCommitError) recovery.steps(task).clear();
      const setback =
        (await this.#withoutRoom(task, alarms, error)) ??
        this.#setbackOf(error, result !== null || task.branch.baseline !== null);
      return await this.#release(task, meter.spend, setback, result !== null);
    } finally {
      meter.stop();
      recovery.tidy(ledger.state);
      await this.#outstanding.cancelStrays(this.context, ledger.state);
    }
  }

  close(): Promise<void> {
    return this.machine.close();
  }

  /** Nothing is spent before this push succeeds, so of two jobs for one lease, one leaves at once. */
  async #take(id: string, { todo, grant }: WorkOptions): Promise<Lease | null> {
    const by = { at: new Date().toISOString(), runner: this.context.host.name, runId: this.runId };
    await this.ledger.update((stored) => {
      const granted = grant?.after === stored.records ? grant.records : [];
      const task = foldAll(stored, granted);
      const lease = leaseOf(task, id);
      if (!lease || lease.holder) return null;
      const charges = this.#recovery
        .owed(task)
        .map((bill): LedgerRecord => ({ type: "charged", at: by.at, against: id, ...bill }));
      const round = holdersOf(task).every(({ purpose }) => runsBeside(purpose)) && this.#recovery.waitingRound(task);
      const given = round
        ? { purpose: "round" as const, round, todo: null }
        : assignment(inLane(foldAll(task, charges), id));
      const holder = { ...by, ...given, ...(todo !== undefined && { todo }) };
      const work = workName({ ...task, lease: { ...lease, holder } });
      return { records: [...granted, ...charges, { type: "taken", lease: id, ...holder, work }] };
    });
    this.#recovery.tidy(this.ledger.state);
    const lease = leaseOf(this.ledger.state, id);
    return lease?.holder?.at === by.at && lease.holder.runId === by.runId ? lease : null;
  }

  #waitingResult(task: Job["task"]): Result | null {
    const result = this.#recovery.heldResult(task);
    if (!result) return null;
    this.context.observer.notice("Recording a result that an earlier attempt finished but could not push.");
    // Its cost went into the ledger when that attempt was released, or when this lease was taken.
    const spend = task.cost.billed.includes(result.record.lease) ? NO_SPEND : result.record.spend;
    return { ...result, record: { ...result.record, lease: task.lease.id, spend } };
  }

  async #perform(task: Job["task"], lane: Lane, meter: Meter, options: WorkOptions): Promise<Result> {
    const { ledger } = this;
    const { agents, hasTime = () => true, onRun } = options;
    const search = agents ? AGENT_SEARCH : searchOf(task);
    const planned = search.next(task);
    if (!planned) throw new SetbackError(INTERRUPTED);
    options.admit?.();

    const stored = ledger.commit;
    const seams = await this.machine.open(task, meter);
    const tip = await lane.tip(task);
    const compares = task.settings.evaluation.metric && task.branch.incumbent;
    const work =
      search.next(task, { tip, testbed: compares ? await seams.executor.testbedFor(tip, compares.testbed) : null }) ??
      planned;
    const job: Job = {
      ...seams,
      ...(agents && { agents: () => agents(seams.agentFiles) }),
      task,
      search,
      lane,
      meter,
      hasTime,
      onRun,
      checkpoint: this.#recovery.steps(task),
      outstanding: this.#outstanding,
      stored,
      notebook: new Notebook(
        isRound(task.lease.holder?.purpose ?? null) ? this.#recovery.agent(task) : this.#recovery.steps(task),
        stored,
        seams.checkout.secrets,
      ),
      intent: await stored.intent(),
      history: await stored.history(task.progress.rounds),
    };
    const result = await doWork(job, work, tip).catch((error: unknown) => {
      // An ablation may be of a result that the branch has left, and finds other hardware by itself.
      if (error instanceof HardwareGoneError && work.purpose !== "ablate") return measureElsewhere(job, tip);
      throw error;
    });
    const diff = result.record.type === "round" && (await diffFileOf(job.checkout, result.record));
    return { ...result, logs: { ...result.logs, ...diff }, notebook: job.notebook.edit };
  }

  /** The workspace is given up first, so that what the last work left in it goes too. */
  async #makeRoom(): Promise<void> {
    await this.machine.close();
    await makeRoom(this.ledger.remote.cacheDir);
  }

  /** The setback, if the work failed on a disk that none of its own steps had filled. */
  async #withoutRoom(task: Job["task"], alarms: Alarms, error: unknown): Promise<Setback | null> {
    if (error instanceof SetbackError || error instanceof IncumbentMovedError || this.context.signal.aborted)
      return null;
    const found = alarms.explain(error, ENOUGH);
    if (!found) return null;
    await this.#makeRoom();
    // Read before the disk is, since a lane that has just ended may have cleared it.
    const isShared = otherLanes(await new Lane(this.ledger, task.lease.id).latest()).length > 0;
    const { lasts, obstacle } = alarms.explain(found, ENOUGH) ?? found;
    if (!lasts) return failedWith(obstacle);
    // Another lane may be filling the disk. It will crash for that, and its result ends the wait.
    return isShared ? { kind: "fault", fault: { kind: "waiting", ...obstacle } } : { kind: "blocked", obstacle };
  }

  /** `hasWorked`: this machine has done work for the task, so a remote that it cannot reach is no mistake of its set-up. */
  #setbackOf(error: unknown, hasWorked: boolean): Setback {
    const { machine } = this;
    if (error instanceof SetbackError) return error.setback;
    if (error instanceof IncumbentMovedError) return INTERRUPTED;
    // A job that is cancelled each time, by its time limit for one, must not be dispatched for ever.
    if (this.context.signal.aborted) return this.runId === null ? INTERRUPTED : CANCELLED;
    if (error instanceof BlockedError)
      return { kind: "blocked", obstacle: { ...error.obstacle, reason: machine.mask(error.obstacle.reason) } };
    const message = machine.mask(messageOf(error));
    const log = message.includes("\n") ? tail(message, 3000) : undefined;
    const fix = (error instanceof PassingFault && error.fix) || "Check this machine's disk and network.";
    const obstacle = { reason: oneLine(message, 400), fix, log };
    return {
      kind: "fault",
      fault: { kind: error instanceof PassingFault && hasWorked ? "waiting" : "failed", ...obstacle },
    };
  }

  async #release(start: Job["task"], spend: Spend, setback: Setback, resultWaits: boolean): Promise<Done> {
    const at = new Date().toISOString();
    const lease = start.lease.id;
    this.#recovery.holdBill(start, lease, spend);
    const records: LedgerRecord[] = [
      { type: "released", at, lease, spend, fault: setback.kind === "fault" ? setback.fault : null },
    ];
    if (setback.kind === "blocked") records.push({ type: "blocked", at, ...setback.obstacle, resultWaits });
    if (setback.kind === "finished") records.push({ type: "stopping", at, cause: setback.cause });
    const { transcript } = setback;
    const files = transcript ? { [`${runSetFolder(roundOf(start))}/attempts/${lease}.log`]: transcript } : {};
    await this.ledger.update((task) => (leaseOf(task, lease) ? { records, files } : null));
    return setback;
  }
}

function doWork(job: Job, work: Work, tip: string): Promise<Result> {
  switch (work.kind) {
    case "edit":
      return { round: runRound, draft: draftEvaluator, "plan-build": planBuild }[work.purpose](job, tip);
    case "derive":
      return derive(job, work);
    case "measure":
      return measure(job, work, tip);
    case "ask":
      return consult(job, work);
  }
}
