import { setTimeout as sleep } from "node:timers/promises";
import { BlockedError } from "../../base/errors.ts";
import { awakeMs } from "../../base/system/clock.ts";
import type { Context, Phase } from "../../base/system/host.ts";
import type { Variables } from "../../sandbox/variables.ts";
import { type Following, HardwareGoneError } from "../executor.ts";
import type { View } from "../far/desk.ts";
import type { Outcome, Progress } from "../far/run-folder.ts";
import { LostLinkError } from "./link.ts";
import type { Death, Demand, FarJob, Scheduler } from "./scheduler.ts";

/** How a job's life ended, as its owner saw it. */
export type Ending =
  | Exclude<Outcome, { kind: "signalled" | "cancelled" }>
  | { kind: "died"; death: Death; last: Extract<Outcome, { kind: "signalled" }>["run"]; log: string }
  | { kind: "lost" };

const LONGEST_LOOK_MS = 5000;
/** A living job writes every five seconds. The scheduler is not asked about one that does. */
const SILENCE_MS = 15_000;
const [FIRST_ASK_MS, SLOWEST_ASK_MS] = [2000, 60_000];
/** How long a shared file system may take to show the result of a job that has exited. */
const LAG_MS = 20_000;
const [LEAST_PATIENCE_MS, MOST_PATIENCE_MS] = [5000, 10 * 60_000];
/** Less than this between two looks is the way there and back, which the owner's own clock has counted. */
const LEAST_UNSEEN_SECONDS = 2;

export interface Terms extends Following {
  demand: Demand;
  secrets: Variables;
  /** When the run was submitted. */
  sinceMs: number;
  /** Whether the job is to be started, whatever its folder holds of an earlier one. */
  isAfresh: boolean;
}

/** Starts a staged run's job unless that has been done, and stays with it to its end. */
export class Follower {
  /** The last that was heard of it. */
  progress: Progress | null = null;
  #phase: { name: string; counts: Phase; end: (() => void) | undefined } | undefined;
  #ask = { atMs: awakeMs() + FIRST_ASK_MS, pauseMs: FIRST_ASK_MS };
  #hopelessMs: number | undefined;
  #isStopped = false;
  #mustStart: boolean;

  constructor(
    private readonly context: Context,
    private readonly scheduler: Scheduler,
    private readonly job: FarJob,
    private readonly terms: Terms,
  ) {
    this.#mustStart = terms.isAfresh;
  }

  /** Throws a LostLinkError if the far side stays out of reach. The job then goes on, and can be followed again. */
  async follow(): Promise<Ending> {
    const { context, job, terms } = this;
    let lostMs: number | undefined;
    try {
      for (;;) {
        try {
          const ending = await this.#step();
          if (ending) return ending;
          lostMs = undefined;
        } catch (error) {
          // A connection that has worked may be refused for a moment, as while a home folder's server is away.
          if (!(error instanceof LostLinkError || (error instanceof BlockedError && lostMs !== undefined))) throw error;
          lostMs ??= awakeMs();
          // The longer a run has been going, the more it is worth waiting for.
          const patienceMs = Math.min(MOST_PATIENCE_MS, Math.max(LEAST_PATIENCE_MS, (Date.now() - terms.sinceMs) / 10));
          if (awakeMs() - lostMs > patienceMs) throw error;
          this.#enter(`waiting for ${job.link.name} to answer`, "waiting");
          await sleep(Math.min(30_000, 500 + (awakeMs() - lostMs) / 2), undefined, { signal: context.signal });
        }
      }
    } finally {
      this.#phase?.end?.();
    }
  }

  async #step(): Promise<Ending | null> {
    const { context, job } = this;
    const view = await this.#look(Math.max(0, Math.min(LONGEST_LOOK_MS, this.#ask.atMs - awakeMs())));
    if (!view) return { kind: "lost" };
    if (!view.job || this.#mustStart) return this.#start();
    job.id = view.job.id;
    await this.#hear(view);
    if (view.result) return this.#endingOf(view.result);
    await this.#tell();
    if (awakeMs() < this.#ask.atMs) return null;

    const state = await this.scheduler.stateOf(job, this.terms.demand, context.signal);
    const pauseMs = Math.min(SLOWEST_ASK_MS, 2 * this.#ask.pauseMs);
    this.#ask = { atMs: awakeMs() + pauseMs, pauseMs };
    if (state.kind === "ended") return this.#afterDeath(state.death);
    if (state.kind === "running") return null;
    const { hopeless } = state;
    this.#hopelessMs = hopeless && (this.#hopelessMs ?? awakeMs());
    if (hopeless && awakeMs() - (this.#hopelessMs ?? 0) >= hopeless.afterMs) {
      if (!hopeless.obstacle) throw new HardwareGoneError();
      return { kind: "blocked", obstacle: hopeless.obstacle };
    }
    if (!this.progress) this.#enter(state.reason, "waiting");
    await this.#tell();
    return null;
  }

  async #tell(): Promise<void> {
    await this.terms.onNews?.(this.#phase?.name ?? "", Boolean(this.progress?.begunMs));
  }

  async #look(waitMs: number): Promise<View | null> {
    const { job, context, terms } = this;
    // A shared file system is asked less often as the wait gets longer.
    const pauseMs = Math.min(2000, Math.max(100, (Date.now() - terms.sinceMs) / 200));
    const asked = { id: job.run, beat: this.progress?.beat ?? 0, waitMs, pauseMs };
    const view = await job.link.call("look", asked, { signal: context.signal });
    if (view && view.unseenSeconds > LEAST_UNSEEN_SECONDS) context.charge?.(view.unseenSeconds);
    return view;
  }

  /** Nothing here heeds the signal, so that whoever cancels afterwards finds the job. */
  async #start(): Promise<Ending | null> {
    const { job, terms } = this;
    this.context.signal.throwIfAborted();
    await job.link.call("arm", { id: job.run, secrets: terms.secrets });
    this.#mustStart = false;
    this.#enter("waiting for its job", "waiting", true);
    const started = await this.scheduler.start(job, terms.demand);
    if (typeof started !== "string") return { kind: "blocked", obstacle: started };
    job.id = started;
    await job.link.call("note", { id: job.run, job: { id: job.id } });
    this.#ask.atMs = awakeMs() + FIRST_ASK_MS;
    return null;
  }

  async #hear({ progress, result }: View): Promise<void> {
    const { job, context, terms } = this;
    if (progress && progress.beat !== this.progress?.beat) {
      for (const text of progress.notices.slice(this.progress?.notices.length))
        context.observer.notice(`On ${this.scheduler.allocates ? progress.node : job.link.name}: ${text}`);
      this.progress = progress;
      this.#ask = { atMs: awakeMs() + SILENCE_MS, pauseMs: SILENCE_MS / 2 };
    }
    if (!this.progress) return this.#enter(this.#phase?.name ?? "waiting for its job", "waiting", true);
    const { phase, node, begunMs, shown, testbed } = this.progress;
    const where = this.scheduler.allocates ? node : job.link.name;
    this.#enter(`${phase} on ${where}`, begunMs === null ? "waiting" : "evaluation", phase === "starting" || !!result);
    const stop =
      progress &&
      shown &&
      testbed &&
      !result &&
      !this.#isStopped &&
      terms.watch?.(shown.curves, shown.seconds, testbed);
    if (!stop) return;
    await job.link.call("stop", { id: job.run, stop });
    this.#isStopped = true;
  }

  /** Says what the run is doing, and has the meter count it as work or as waiting. */
  #enter(name: string, counts: Phase, isQuiet = false): void {
    const before = this.#phase;
    if (!isQuiet && name !== before?.name) this.context.observer.phase(name);
    if (counts !== before?.counts) before?.end?.();
    this.#phase = { name, counts, end: counts === before?.counts ? before.end : this.context.begin?.(counts) };
  }

  async #endingOf({ outcome, outputs }: NonNullable<View["result"]>): Promise<Ending> {
    const { context, job } = this;
    for (const { title, text } of outputs) context.observer.output(title, text);
    if (outcome.kind === "cancelled") return { kind: "lost" };
    if (outcome.kind !== "signalled") return outcome;
    this.#enter("ending", "waiting", true);
    // Only the scheduler knows why, and only once the job is over.
    for (let pauseMs = 500; ; pauseMs *= 2) {
      const state = await this.scheduler.stateOf(job, this.terms.demand, context.signal);
      if (state.kind === "ended" || pauseMs > SLOWEST_ASK_MS)
        return this.#died(state.kind === "ended" ? state.death : "unknown", outcome.run);
      await sleep(pauseMs, undefined, { signal: context.signal });
    }
  }

  async #afterDeath(death: Death): Promise<Ending> {
    this.#enter("ending", "waiting", true);
    const endMs = awakeMs() + (death === "exited" && this.scheduler.allocates && this.progress ? LAG_MS : 0);
    do {
      const view = await this.#look(Math.max(0, Math.min(LONGEST_LOOK_MS, endMs - awakeMs())));
      if (!view) return { kind: "lost" };
      this.progress = view.progress ?? this.progress;
      const { result } = view;
      if (result)
        return result.outcome.kind === "signalled" ? this.#died(death, result.outcome.run) : this.#endingOf(result);
    } while (awakeMs() < endMs);
    return this.#died(death, null);
  }

  async #died(death: Death, last: Extract<Ending, { kind: "died" }>["last"]): Promise<Ending> {
    return { kind: "died", death, last, log: await this.job.link.call("log", this.job.run) };
  }
}
