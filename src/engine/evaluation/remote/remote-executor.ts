import type { Context } from "../../base/system/host.ts";
import { tail } from "../../base/text/text.ts";
import { type Checkout, SETUP_TIMEOUT, type StepOutcome } from "../../checkout/checkout.ts";
import type { Settled, Standing } from "../../records/artifacts.ts";
import { describeDenied } from "../../records/denied.ts";
import { hardwareOf, type Testbed } from "../../records/measurement.ts";
import { failedWith, SetbackError } from "../../records/setback.ts";
import { describeEnding } from "../../sandbox/step.ts";
import { setupOf } from "../devices/hardware.ts";
import { Holds } from "../devices/holds.ts";
import {
  type Executor,
  type Following,
  type Handle,
  HardwareGoneError,
  type Reservation,
  type Run,
  type RunSpec,
  type TrialSpec,
} from "../executor.ts";
import type { Order, Progress } from "../far/run-folder.ts";
import type { FarSide } from "./far-side.ts";
import { type Ending, Follower } from "./follow.ts";
import { LostLinkError } from "./link.ts";
import type { FarJob, Place } from "./scheduler.ts";
import { secretsFor, stage } from "./stage.ts";
import { crashOf, failedSetup, failureOf } from "./unfinished.ts";

/** How often a job may land on a node that it cannot use. */
const MOST_MISSES = 8;

type Far = NonNullable<Handle["far"]>;

/** A place whose hardware is known only afterwards may have any. */
const suits = (hardware: string | null, on: string | undefined): boolean => !on || (hardware ?? on) === on;

/** What this process holds of a run that it has submitted, or follows. */
interface Held {
  release(): Promise<void>;
  /** Given if it needs no job, since its setup has failed. */
  run?: Run;
  following?: { stop: AbortController; over: Promise<unknown> };
}

/** Has each run made by our own bundle on another machine, as a job that outlives this process. */
export class RemoteExecutor implements Executor {
  /** The one place that this job's runs go to while anything holds it. */
  readonly #places = new Holds<Place>();
  readonly #held = new Map<string, Held>();
  /** Jobs whose results the caller may not have stored yet. Their folders go when it next comes. */
  #collected: FarJob[] = [];
  /** The incumbent's testbed, as the caller last named it. */
  #like: Testbed | undefined;

  constructor(
    private readonly checkout: Checkout,
    private readonly far: FarSide,
    private readonly context: Context = checkout.context,
    /** Whether the checkout and the links are another executor's, which closes them. */
    private readonly isBeside = false,
  ) {}

  async testbedFor(commit: string, like: Testbed): Promise<Testbed> {
    this.#like = like;
    return { ...like, setup: await setupOf(this.checkout, commit) };
  }

  async reserve(signal?: AbortSignal, on?: string): Promise<Reservation> {
    const { release } = await this.#place(signal ?? this.context.signal, on);
    return { names: [], variables: { CUDA_VISIBLE_DEVICES: "" }, gpus: "none", release };
  }

  width(): Promise<number> {
    return this.far.scheduler.width(this.context);
  }

  get keepsApart(): boolean {
    return this.far.scheduler.keepsApart;
  }

  async beside(_: number, context: Context): Promise<Executor> {
    const executor = new RemoteExecutor(this.checkout, this.far, context, true);
    executor.#like = this.#like;
    return executor;
  }

  async submit(spec: RunSpec): Promise<Handle> {
    const { settings } = this.checkout;
    const { handle, failure, release } = await this.#stage({ kind: "run", spec }, this.context);
    if (!failure) return this.#hold(handle, { release });
    await release();
    const { outcome, testbed } = failure;
    const { link } = this.#jobOf(handle);
    const isTrusted = this.far.scheduler.learn({ kind: "setup-failed", link });
    // What has built the incumbent's environment before cannot be the candidate's mistake.
    if (isTrusted && (spec.isBaseline || testbed.setup !== this.#like?.setup)) {
      const run = failedSetup(settings, handle.far.run, outcome, { ...(this.#like ?? testbed), setup: testbed.setup });
      return this.#hold(handle, { release, run });
    }
    throw new SetbackError(
      failedWith({
        reason: `On ${link.name}, setup ${describeEnding(outcome.ending, SETUP_TIMEOUT)}.`,
        fix: describeDenied(outcome.denied) || "Correct what its output shows, on that machine.",
        log: tail(outcome.log, 3000),
      }),
    );
  }

  async follow(handle: Handle, following: Following = {}): Promise<Run | null> {
    const held = this.#held.get(handle.id) ?? { release: async () => {} };
    if (held.run || !handle.far) {
      this.#held.delete(handle.id);
      return held.run ?? null;
    }
    const stop = new AbortController();
    const context = { ...this.context, signal: AbortSignal.any([this.context.signal, stop.signal]) };
    const over = this.#runOf(handle, handle.far, context, following, this.#held.has(handle.id));
    this.#held.set(handle.id, { ...held, following: { stop, over } });
    try {
      return await over;
    } finally {
      this.#held.delete(handle.id);
      await held.release();
    }
  }

  async cancel(handle: Handle): Promise<void> {
    const held = this.#held.get(handle.id);
    held?.following?.stop.abort();
    await held?.following?.over.catch(() => {});
    await held?.release();
    if (handle.far) await this.far.cancel(this.#jobOf(handle));
  }

  async trial(spec: TrialSpec, signal: AbortSignal): Promise<StepOutcome> {
    const context = { ...this.context, signal };
    const { handle, failure, release } = await this.#stage({ kind: "trial", spec }, context);
    const job = this.#jobOf(handle);
    try {
      if (failure) throw new Error("Setup failed in the trial's workspace.");
      const { ending, progress } = await this.#endOf(job, handle.far, context, {});
      if (ending.kind === "trial") return ending.outcome;
      throw failureOf(ending, job, progress);
    } finally {
      await this.far.cancel(job).catch(() => {});
      await release();
    }
  }

  settleArtifacts(latest: Standing, capBytes: number): Promise<Settled[]> {
    return this.far.settle(latest, capBytes);
  }

  async close(): Promise<void> {
    await this.#discardCollected();
    if (this.isBeside) return;
    this.far.close();
    await this.checkout.close();
  }

  async #discardCollected(): Promise<void> {
    for (const { link, run } of this.#collected.splice(0))
      if (link.isOpen) await link.call("discard", { id: run, waitMs: 0 }).catch(() => {});
  }

  #hold(handle: Handle, held: Held): Handle {
    this.#held.set(handle.id, held);
    return handle;
  }

  #jobOf(handle: Handle): FarJob {
    const job = this.far.jobOf(handle);
    if (!job) throw new Error("The run was not sent to another machine.");
    return job;
  }

  #place(signal: AbortSignal, on: string | undefined): Promise<Place> {
    return this.#places.add(
      () => this.far.scheduler.reserve({ ...this.context, signal }, on),
      ({ hardware }) => suits(hardware, on),
    );
  }

  /** The place is held until `release`. */
  async #stage(work: Order["work"], context: Context) {
    const on = work.kind === "run" ? work.spec.on : undefined;
    await this.#discardCollected();
    const { link, hardware, release } = await this.#place(context.signal, on);
    try {
      if (!suits(hardware, on)) throw new HardwareGoneError();
      return { ...(await stage(this.checkout, this.far, link, work, context)), release };
    } catch (error) {
      await release();
      throw error;
    }
  }

  /** `isOwn`: this process has submitted it. */
  async #runOf(handle: Handle, far: Far, context: Context, following: Following, isOwn: boolean): Promise<Run | null> {
    const { scheduler } = this.far;
    const job = this.#jobOf(handle);
    const { link } = job;
    let end: { ending: Ending; progress: Progress | null };
    try {
      end = await this.#endOf(job, far, context, following);
    } catch (error) {
      // The run may well go on, so it is given up only on a second try, and only if another machine can make it.
      if (error instanceof LostLinkError && !isOwn && (await scheduler.canReplace(link, context))) return null;
      if (error instanceof HardwareGoneError) await this.far.cancel(job).catch(() => {});
      throw error;
    }
    const { ending, progress } = end;
    const crash = ending.kind === "died" ? crashOf(this.checkout.settings, far.run, ending, progress) : null;
    const run = ending.kind === "run" ? ending.run : crash;
    const isTrusted =
      run &&
      scheduler.learn({
        kind: "ran",
        link,
        node: progress?.node ?? link.name,
        hardware: hardwareOf(run.measurement.testbed),
        hasWorked: !run.measurement.checks.some((check) => check.status === "failed" && check.seconds > 0),
      });
    if (run && isTrusted) {
      if (run.measurement.artifacts) await this.far.fetch(link, run.measurement.artifacts);
      this.#collected.push(job);
      return run;
    }
    // A job that has given no result may still be in the scheduler's hands.
    await (run ? link.call("discard", { id: job.run, waitMs: 0 }) : this.far.cancel(job)).catch(() => {});
    // A job that an earlier process never started, or called off, has cost nothing.
    if (ending.kind === "lost" || (!isOwn && ending.kind === "died" && !progress)) return null;
    if (!run) throw failureOf(ending, job, progress);
    const reason = `The run failed on ${link.name}, where none has worked yet.`;
    const fault = { reason, fix: "It is tried on another machine.", log: run.measurement.failureLog };
    throw new SetbackError({ kind: "fault", fault: { kind: "waiting", ...fault } });
  }

  /** Follows a job, and starts another each time that one lands on a node which it cannot use. */
  async #endOf(job: FarJob, { demand, sinceMs }: Far, context: Context, following: Following) {
    const { scheduler } = this.far;
    for (let misses = 0; ; misses++) {
      const terms = { ...following, demand, sinceMs, secrets: secretsFor(this.checkout), isAfresh: misses > 0 };
      const follower = new Follower(context, scheduler, job, terms);
      const ending = await follower.follow();
      const { progress } = follower;
      if (ending.kind !== "unfit") return { ending, progress };
      const hardware = progress?.testbed ? hardwareOf(progress.testbed) : null;
      scheduler.learn({ kind: "unfit", link: job.link, node: progress?.node ?? job.link.name, hardware });
      if (scheduler.allocates && misses < MOST_MISSES) continue;
      if (ending.fault === null) throw new HardwareGoneError();
      return { ending, progress };
    }
  }
}
