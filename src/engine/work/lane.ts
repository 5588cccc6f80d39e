import { isDeepStrictEqual } from "node:util";
import type { Round } from "../agents/job.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Announcement } from "../records/lease.ts";
import type { RoundSummary } from "../records/records.ts";
import { inLane, type LaneState, leaseOf, otherLanes } from "../state/lane.ts";

export type LaneRound = Round & { lane: Lane };

/** How one lane keeps in touch with the others while it works. */
export class Lane {
  #release: (() => Promise<void>) | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly lease: string,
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
      otherLanes(task).some(({ trying }) => same(trying)) || task.winners.some(({ round }) => same(round));
    let taken = false;
    await ledger
      .update((task) => {
        taken = isTaken(inLane(task, lease));
        const at = new Date().toISOString();
        return leaseOf(task, lease) && !taken ? { records: [{ type: "announced", at, lease, ...trying }] } : null;
      })
      .catch(() => false);
    return !taken && !(trying.parameters && (await this.history()).some(same));
  }

  /** The task as it is now, or as it was last seen if the remote does not answer. Delivery copes with either. */
  async latest(): Promise<LaneState> {
    await this.ledger.refresh().catch(() => null);
    return inLane(this.ledger.state, this.lease);
  }

  /** The history of the task that `latest` gave. */
  history(): Promise<RoundSummary[]> {
    return this.ledger.commit.history(this.ledger.state.rounds);
  }

  /** A winner keeps its devices until it is recorded, so that the next lane on them measures on top of it. */
  holdUntilRecorded(release: () => Promise<void>): void {
    this.#release = release;
  }

  async end(): Promise<void> {
    await this.#release?.();
  }
}
