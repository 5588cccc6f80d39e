import { messageOf, PassingFault } from "../engine/base/errors.ts";
import type { Ledger } from "../engine/ledger/ledger.ts";
import { holdersOf, leaseOf, type TaskState } from "../engine/state/state.ts";
import { setAlarm, sleepUntil, standWatch } from "./alarm.ts";
import { limitWaitMs, mayPass, type Patience, type Repository } from "./github/client.ts";
import { dispatchRound } from "./github/runs.ts";
import { turnSchedulesOn } from "./github/schedules.ts";
import { hasLeasedTask } from "./poll.ts";
import { reconcile } from "./reconcile.ts";

/** For the requests of a round job. It does its own waiting, and can go on with the next round meanwhile. */
export const ROUND_PATIENCE: Patience = { readMs: 10_000, writeMs: 10_000 };
/** The longest wait that a job sleeps through. An alarm gives way to other jobs, so it is preferred where there can be one. */
const SHORT_MS = { withAlarm: 60_000, without: 5 * 60_000 };
const FIRST_RETRY_MS = 5000;
const LONGEST_RETRY_MS = 2 * 60_000;
/** How long a job on the person's own runner keeps trying while GitHub is down. No other job could start meanwhile. */
const LONGEST_OUTAGE_MS = 3 * 3_600_000;

/** The job, as far as what follows its work needs to know it. */
export interface JobSite {
  /** Called anew after the work, which may take hours. */
  open(): Repository;
  runId: number | null;
  /** Whether the runner's minutes cost money. */
  isPaid: boolean;
  /** Whether the job has time for another round. */
  hasTime(): boolean;
  say(text: string): void;
  notice(text: string): void;
  signal: AbortSignal;
}

/** What the job has just done. `run` is work that is no round. `unrecorded`: the remote was down when the lease began or ended. */
export type Done =
  { kind: "round" | "run" | "refused" | "alarm" } | { kind: "unrecorded"; lease: string; reason: string };

/** What came of one look at the task. */
interface Look {
  kept: string | null;
  dispatched: boolean;
  untilMs: number | null;
  fault: { error: unknown } | null;
}

/** A round job does not end before the task's next step is in somebody's hands: another job's, an alarm's, or its own. */
export class HandOver {
  /** The leases that are in somebody's hands. */
  readonly #placed = new Set<string>();
  /** A dispatch has failed, or a push whose reply was lost may have given out a lease. */
  #mayHaveUnplaced = false;
  /** The leases and alarms of tasks that this job woke, which it could not dispatch. */
  readonly #ofOthers: [TaskState, string][] = [];

  constructor(
    private readonly ledger: Ledger,
    private readonly job: JobSite,
  ) {}

  /** Decides, and waits where it has to. Returns the lease that stays with this job. */
  async after(done: Done): Promise<string | null> {
    const { job } = this;
    // The next lease stays after a bare run, so that its result is compared on the same machine. It also stays after a
    // wait or an outage, since this machine has the work that was cut short.
    let keeps = done.kind !== "round" && done.kind !== "refused";
    let failingSinceMs: number | null = null;
    // A cancelled job has seconds left, and the job that follows it takes the task up again.
    while (!job.signal.aborted) {
      const { kept, dispatched, untilMs, fault } = await this.#look(done, keeps);
      if (fault && !kept && !mayPass(fault.error)) throw fault.error;
      if (fault) job.notice(messageOf(fault.error));
      if (kept) return kept;
      keeps = true;
      // The job that was dispatched writes the views that this one could not.
      if (fault && (!dispatched || this.#mayHaveUnplaced)) {
        failingSinceMs ??= Date.now();
        if (!(await this.#waitOutFault(fault.error, Date.now() - failingSinceMs, untilMs, done))) return null;
      } else {
        failingSinceMs = null;
        if (untilMs === null || !(await this.#waitOut(untilMs, done))) return null;
      }
    }
    return null;
  }

  async #look(done: Done, keeps: boolean): Promise<Look> {
    const { ledger, job } = this;
    const repository = job.open();
    const look: Look = { kept: null, dispatched: false, untilMs: null, fault: null };
    const isOwn = (task: TaskState, lease: string) =>
      task.id === ledger.task && leaseOf(ledger.state, lease) !== undefined;
    const place = async (task: TaskState, lease: string): Promise<boolean> => {
      const mayKeep = isOwn(task, lease) && look.kept === null && job.hasTime();
      if (!(keeps && mayKeep)) {
        try {
          await dispatchRound(repository, task, lease);
          look.dispatched ||= task.id === ledger.task;
          return true;
        } catch (error) {
          if (!mayPass(error)) throw error;
          // A round needs only git, so it can go on here while the API is down or its limit is spent.
          look.fault = { error };
        }
      }
      if (mayKeep) look.kept = lease;
      return mayKeep;
    };
    const dispatch = async (task: TaskState, lease: string): Promise<void> => {
      if (await place(task, lease)) return void this.#placed.add(lease);
      this.#mayHaveUnplaced = true;
      if (!isOwn(task, lease)) this.#ofOthers.push([task, lease]);
    };
    try {
      if (this.#mayHaveUnplaced) {
        await ledger.refresh();
        this.#mayHaveUnplaced = false;
        for (const [task, lease] of this.#ofOthers.splice(0)) await dispatch(task, lease);
        for (const { id, holder } of ledger.state.lanes.leases)
          if (!holder && !this.#placed.has(id)) await dispatch(ledger.state, id);
      } else for (const { id } of ledger.state.lanes.leases) this.#placed.add(id);
      await reconcile(repository, Number(ledger.task), {
        ledger,
        dispatch,
        wakeAt: async (until) => {
          look.untilMs = Date.parse(until);
        },
        routine: done.kind !== "refused",
        deadJob:
          done.kind === "unrecorded"
            ? { runId: job.runId ?? 0, lease: done.lease, status: { kind: "cut-off", reason: done.reason } }
            : undefined,
      });
    } catch (error) {
      look.fault = { error };
      this.#mayHaveUnplaced ||= error instanceof PassingFault;
    }
    return look;
  }

  /** A hosted app keeps the time for its own tasks. */
  get #hasAlarm(): boolean {
    return !this.job.isPaid && this.ledger.state.bot === null;
  }

  /** Sees out a wait of the task's. False if that is left to somebody else. */
  async #waitOut(untilMs: number, done: Done): Promise<boolean> {
    const { ledger, job } = this;
    const isLong = untilMs - Date.now() > SHORT_MS[this.#hasAlarm ? "withAlarm" : "without"];
    const waits = `The task waits until ${new Date(untilMs).toISOString()}.`;
    if (isLong && !this.#hasAlarm) {
      if (ledger.state.bot === null) await turnSchedulesOn(job.open());
      job.say(
        `${waits} ${ledger.state.bot ? "The app wakes it." : "This runner's minutes cost money, so the sweep wakes it."}`,
      );
      return false;
    }
    if (isLong && done.kind !== "alarm" && (await setAlarm(job.open(), ledger.state, untilMs))) {
      job.say(`${waits} An alarm is set.`);
      return false;
    }
    job.say(`${waits} This job holds no device meanwhile.`);
    if (isLong) return standWatch({ repository: job.open(), ledger, runId: job.runId, signal: job.signal }, untilMs);
    await sleepUntil(untilMs, job.signal);
    return true;
  }

  /** Waits for GitHub to answer again. False if that is left to somebody else, and it throws `error` when it gives up. */
  async #waitOutFault(error: unknown, failingMs: number, dueMs: number | null, done: Done): Promise<boolean> {
    const { ledger, job } = this;
    const limitMs = limitWaitMs(error);
    const retryMs = limitMs ?? Math.min(LONGEST_RETRY_MS, Math.max(FIRST_RETRY_MS, failingMs));
    const untilMs = Math.min(Date.now() + retryMs, dueMs ?? Number.POSITIVE_INFINITY);
    const waitMs = untilMs - Date.now();
    const holdsNothing = !this.#mayHaveUnplaced && done.kind !== "unrecorded";
    if (holdsNothing && failingMs + waitMs > SHORT_MS.withAlarm) {
      // The next lane to end fills this one's place too.
      if (holdersOf(ledger.state).length > 0) return false;
      if (
        limitMs !== null &&
        this.#hasAlarm &&
        done.kind !== "alarm" &&
        (await setAlarm(job.open(), ledger.state, untilMs))
      )
        return false;
      // Its last views are not worth another task's rounds, so the poll writes them.
      if (ledger.state.status !== "running" && (await hasLeasedTask(job.open()))) return false;
    }
    // A task that has stopped lacks only its views, and a server error there may be here to stay.
    const mayStay = !job.isPaid && (limitMs !== null || ledger.state.status === "running");
    if (failingMs + waitMs > (mayStay ? LONGEST_OUTAGE_MS : SHORT_MS.without)) throw error;
    job.say(`Trying again at ${new Date(untilMs).toISOString()}.`);
    await sleepUntil(untilMs, job.signal);
    return true;
  }
}
