import { randomUUID } from "node:crypto";
import { type Context, type Observer, SILENT } from "../../base/system/host.ts";
import { tail } from "../../base/text/text.ts";
import { type Checkout, SETUP_TIMEOUT, type StepOutcome } from "../../checkout/checkout.ts";
import type { Settled, Standing } from "../../records/artifacts.ts";
import { describeDenied } from "../../records/denied.ts";
import { hardwareOf, type Testbed } from "../../records/measurement.ts";
import { failedWith, SetbackError } from "../../records/setback.ts";
import { describeEnding } from "../../sandbox/step.ts";
import type { Variables } from "../../sandbox/variables.ts";
import { setupOf } from "../devices/hardware.ts";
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
import { demandOf } from "./demand.ts";
import type { FarSide } from "./far-side.ts";
import { type Ending, Follower } from "./follow.ts";
import { LostLinkError } from "./link.ts";
import { Places } from "./places.ts";
import type { FarJob } from "./scheduler.ts";
import { Sender } from "./send.ts";
import { crashOf, failedSetup, failureOf } from "./unfinished.ts";

/** How often a job may land on a node that it cannot use. */
const MOST_MISSES = 8;

type Far = NonNullable<Handle["far"]>;

/** What this process holds of a run that it has submitted, or follows. */
interface Held {
  release(): Promise<void>;
  /** Given if it needs no job, since its setup has failed. */
  run?: Run;
  following?: { stop: AbortController; over: Promise<unknown> };
}

/** Has each run made by our own bundle on another machine, as a job that outlives this process. */
export class RemoteExecutor implements Executor {
  readonly #places: Places;
  readonly #held = new Map<string, Held>();
  /** Jobs whose results the caller may not have stored yet. Their folders go when it next comes. */
  #collected: FarJob[] = [];
  /** The incumbent's testbed, as the caller last named it. */
  #like: Testbed | undefined;

  constructor(
    private readonly checkout: Checkout,
    private readonly far: FarSide,
    private readonly context: Context = checkout.context,
  ) {
    this.#places = new Places(far.scheduler, context);
  }

  async testbedFor(commit: string, like: Testbed): Promise<Testbed> {
    this.#like = like;
    return { ...like, setup: await setupOf(this.checkout, commit) };
  }

  async reserve(signal?: AbortSignal, on?: string): Promise<Reservation> {
    const { release } = await this.#places.hold(signal, on);
    return { names: [], variables: { CUDA_VISIBLE_DEVICES: "" }, gpus: "none", release };
  }

  width(): Promise<number> {
    return this.far.scheduler.width(this.context);
  }

  get keepsApart(): boolean {
    return this.far.scheduler.keepsApart;
  }

  async beside(_: number, context: Context): Promise<Executor & { close(): Promise<void> }> {
    const executor = new RemoteExecutor(this.checkout, this.far, context);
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
    if (held.run || !handle.far) return this.#held.delete(handle.id) ? (held.run ?? null) : null;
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

  /** The links are the FarSide's, and stay open. */
  async close(): Promise<void> {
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

  /** The values of `env`. Making the checkout has refused any that is a copy of a token or a model key. */
  get #secrets(): Variables {
    const { variables, settings } = this.checkout;
    return Object.fromEntries(Object.entries(variables).filter(([name]) => settings.evaluation.env.includes(name)));
  }

  /** Finds a place, sends the code, and has setup run there. No job exists yet. */
  async #stage(work: Order["work"], context: Context) {
    const { far } = this;
    const { project, settings } = this.checkout;
    const { signal } = context;
    const { commit, grant } = work.spec;
    const { on, footprint } = work.kind === "run" ? work.spec : {};
    await this.close();
    const { link, hardware, release } = await this.#places.hold(signal, on);
    let endSetup: (() => void) | undefined;
    try {
      if (on && hardware && hardware !== on) throw new HardwareGoneError();
      const commits: [string, ...string[]] = [commit, grant.base, ...(footprint?.commit ? [footprint.commit] : [])];
      let historyDir: string | null = null;
      if (far.isShared) {
        for (const one of commits) await project.snapshot(one);
        historyDir = (await project.history((await project.chainOf(commit)).at(-1) ?? commit)).source.dir;
      } else await new Sender(link, project, signal).send(commits);

      const own = work.kind === "run" ? context.observer : SILENT;
      const observer: Observer = {
        phase: (name) => {
          endSetup ??= context.begin?.("setup");
          own.phase(`${name} on ${link.name}`);
        },
        // The job gives the same notices, and knows more.
        notice: () => {},
        output: (title, text) => own.output(title, text),
      };
      const id = randomUUID();
      const order = { settings: far.settings, work, isAllocated: far.scheduler.allocates };
      const staging = { id, order, secrets: this.#secrets, historyDir };
      const { dir, failure } = await link.call("stage", staging, { observer, signal });
      const demand = demandOf(settings.evaluation, work);
      const told = { commit, seed: work.spec.seed, outputs: footprint?.outputs ?? [] };
      return {
        handle: { id, far: { host: link.host, dir, sinceMs: Date.now(), demand, run: told } },
        failure,
        release,
      };
    } catch (error) {
      await release();
      throw error;
    } finally {
      endSetup?.();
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
      const terms = { ...following, demand, sinceMs, secrets: this.#secrets, isAfresh: misses > 0 };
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
