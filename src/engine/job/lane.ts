import { isDeepStrictEqual } from "node:util";
import type { Meter } from "../agents/meter.ts";
import { afterAwake } from "../base/system/clock.ts";
import type { Executor, Reservation } from "../evaluation/executor.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Announcement } from "../records/lease.ts";
import type { RoundSummary } from "../records/records.ts";
import { hasOtherLanes, inLane, type LaneState, leaseOf, otherLanes } from "../state/state.ts";

const PUSH_MS = 5000;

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
  async reserve(executor: Executor): Promise<void> {
    this.#devices = await executor.reserve();
  }

  async release(): Promise<void> {
    await this.#devices?.release();
  }
}
