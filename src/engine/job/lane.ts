import { isDeepStrictEqual } from "node:util";
import type { Meter } from "../agents/meter.ts";
import { durationMs } from "../base/duration.ts";
import { afterAwake, awakeMs, sleepAwake } from "../base/system/clock.ts";
import type { Context } from "../base/system/host.ts";
import type { Executor, Reservation } from "../evaluation/executor.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Announcement } from "../records/lease.ts";
import { hardwareOf, type Measurement } from "../records/measurement.ts";
import type { RoundSummary } from "../records/records.ts";
import { shortSha } from "../records/refs.ts";
import { hasOtherLanes, inLane, type LaneState, leaseOf, otherLanes, type TaskState } from "../state/state.ts";

const PUSH_MS = 5000;
/** How often a lane looks whether another has made a run that both need. */
const LOOK_MS = { least: 500, most: 30_000, shareOfWait: 0.2 };
/** In the evaluation's time-outs. A lane that was killed keeps its lease for a while, so the wait for it has an end. */
const PATIENCE = 3;

/** How one lane keeps in touch with the others while it works. */
export class Lane {
  #devices: Reservation | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly lease: string,
    private readonly meter?: Meter,
  ) {}

  /**
   * Tells the other lanes what this one is about to measure. False if one of them chose the same tuned values first.
   * Otherwise it is a courtesy, so a remote that does not answer cannot fail the round.
   */
  async announce(trying: Announcement): Promise<boolean> {
    const { ledger, lease } = this;
    const same = (other?: Pick<Announcement, "parameters">) =>
      trying.parameters !== undefined && isDeepStrictEqual(other?.parameters, trying.parameters);
    const isTaken = (task: LaneState) =>
      otherLanes(task).some(({ trying }) => same(trying)) || task.lanes.winners.some(({ round }) => same(round));
    let taken = false;
    // A process that was stopped with Ctrl-Z may hold the ledger's lock all night, and that wait is no work.
    let endWait = afterAwake(PUSH_MS, () => {
      endWait = this.meter?.begin("waiting") ?? endWait;
    });
    await ledger
      .update((task) => {
        taken = isTaken(inLane(task, lease));
        const at = new Date().toISOString();
        return leaseOf(task, lease) && !taken ? { records: [{ type: "announced", at, lease, ...trying }] } : null;
      })
      .catch(() => false);
    endWait();
    return !taken && !(trying.parameters && (await this.history()).some(same));
  }

  /** What `find` finds in the task, or else the result of `work`. While another lane is at the same `subject`, it waits. */
  async once<Value>(
    { signal }: Context,
    subject: string,
    find: (task: TaskState) => Value | undefined,
    work: () => Promise<Value>,
  ): Promise<Value> {
    const { ledger, lease } = this;
    const startMs = awakeMs();
    for (;;) {
      const task = await this.latest();
      const found = find(task);
      if (found !== undefined) return found;
      const waitedMs = awakeMs() - startMs;
      const isOverdue = waitedMs > PATIENCE * durationMs(task.settings.evaluation.timeout);
      if (!hasOtherLanes(task) || !task.lease || task.lease.measuring === subject || isOverdue) return work();
      const isOurs = await ledger.update((now) => {
        const isTaken = find(now) !== undefined || now.lanes.leases.some(({ measuring }) => measuring === subject);
        return isTaken ? null : { records: [{ type: "measuring", at: new Date().toISOString(), lease, subject }] };
      });
      if (isOurs) return work();
      const endWait = this.meter?.begin("waiting");
      await this.release();
      const pauseMs = Math.min(LOOK_MS.most, LOOK_MS.least + LOOK_MS.shareOfWait * waitedMs);
      await sleepAwake(pauseMs, signal).finally(endWait);
    }
  }

  /** Records an incumbent's run on other hardware at once, since other lanes need it before this one has a result. */
  async storeReference(commit: string, measurement: Measurement, logs: Record<string, string>): Promise<void> {
    const { ledger, lease } = this;
    const folder = `measurements/reference-${shortSha(commit)}-${hardwareOf(measurement.testbed)}`;
    const files = Object.fromEntries(
      Object.entries(logs).flatMap(([name, text]) => (text ? [[`${folder}/${name}`, text]] : [])),
    );
    const record = { type: "reference-run", at: new Date().toISOString(), lease, folder, commit, measurement } as const;
    await ledger.update((task) => (leaseOf(task, lease) ? { records: [record], files } : null));
  }

  /** The task as it is now, or as it was last seen if the remote does not answer. Delivery copes with either. */
  async latest(): Promise<LaneState> {
    await this.ledger.refresh().catch(() => null);
    return inLane(this.ledger.state, this.lease);
  }

  /** The history of the task that `latest` gave. */
  history(): Promise<RoundSummary[]> {
    return this.ledger.commit.history(this.ledger.state.progress.rounds);
  }

  /** Where the branch is on the remote, if a person has pushed to it. Another lane's keep is no such push. */
  async tip(task: LaneState): Promise<string> {
    const { head } = task.branch;
    const tip = (await this.ledger.branchTip()) ?? head;
    return tip !== head && hasOtherLanes(task) && (await this.latest()).branch.head !== head ? head : tip;
  }

  /** A winner keeps its devices until it is recorded, so that the next lane on them measures on top of it. */
  async reserve(executor: Executor, on?: string): Promise<void> {
    this.#devices = await executor.reserve(undefined, on);
  }

  async release(): Promise<void> {
    await this.#devices?.release();
  }
}
