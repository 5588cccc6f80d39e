import { messageOf, type Obstacle } from "../engine/base/errors.ts";
import { PushRefused } from "../engine/base/git/git.ts";
import { NoRoomError } from "../engine/base/system/room.ts";
import type { Ledger } from "../engine/ledger/ledger.ts";
import type { WorkRecord } from "../engine/records/records.ts";
import type { Dispatch } from "./apply.ts";
import { postRefusal } from "./github/checks.ts";
import type { Repository } from "./github/client.ts";
import { dispatchRound } from "./github/runs.ts";
import { reconcile } from "./reconcile.ts";

type Ended = { kind: "recorded"; record: WorkRecord } | { kind: "duplicate" | "fault" | "blocked" | "finished" };
type Refused = { kind: "blocked"; obstacle: Obstacle };

export interface RoundJob<Done extends Ended> {
  /** Called anew after the work, which may take hours. */
  open(): Repository;
  work(lease: string): Promise<Done>;
  /** Whether the job has time for another round. */
  hasTime(): boolean;
  report(done: Done | Refused): void;
  notice(text: string): void;
  signal: AbortSignal;
}

/** Works on the lease that the job was dispatched for and on those that stay with it, and decides after each. */
export async function workLeases<Done extends Ended>(
  ledger: Ledger,
  first: string,
  job: RoundJob<Done>,
): Promise<void> {
  const leases = [first];
  for (const lease of leases) {
    const done = await job.work(lease).catch(async (error: unknown): Promise<Refused> => {
      if (!(error instanceof PushRefused || error instanceof NoRoomError)) throw error;
      await postRefusal(job.open(), ledger.state, lease, error.obstacle);
      return { kind: "blocked", obstacle: error.obstacle };
    });
    job.report(done);
    // A cancelled job has seconds left, and the job that follows it takes the task up again.
    if (done.kind === "duplicate" || job.signal.aborted) return;
    const repository = job.open();
    // After work that is not a round, the next lease stays here, so that its result is compared on the same machine.
    const staysHere = isBareRun(done) && job.hasTime();
    const dispatch: Dispatch = async (state, next) =>
      staysHere && leases.at(-1) === lease ? void leases.push(next) : dispatchRound(repository, state, next);
    await reconcile(repository, Number(ledger.task), { ledger, dispatch }).catch((error: unknown) => {
      if (leases.at(-1) === lease) throw error;
      job.notice(messageOf(error));
    });
  }
}

const isBareRun = (done: Ended): boolean => done.kind === "recorded" && done.record.type !== "round";
