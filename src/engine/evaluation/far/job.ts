import { hostname } from "node:os";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DAY_MS } from "../../base/duration.ts";
import { BlockedError, messageOf } from "../../base/errors.ts";
import { awakeMs } from "../../base/system/clock.ts";
import type { Context } from "../../base/system/host.ts";
import { tryLock } from "../../base/system/lock.ts";
import { type Environment, findProgram } from "../../base/system/process.ts";
import { Checkout } from "../../checkout/checkout.ts";
import { hardwareOf } from "../../records/measurement.ts";
import type { Stop } from "../../records/stop.ts";
import { detectGpus } from "../devices/hardware.ts";
import type { Watch } from "../executor.ts";
import { LocalExecutor } from "../local/local-executor.ts";
import { type Gpus, visibleCards } from "../pure/nvidia.ts";
import { DataCopy } from "./data.ts";
import { type FileOf, hostAt, type Outcome, type Progress, projectAt, type Request, RunFolder } from "./run-folder.ts";

/** A job does not begin if its owner has been away for this long. Nobody comes back for a trial. */
const PATIENCE_MS = { run: DAY_MS, trial: 5 * 60_000 };
/** A scheduler signals the commands too. They get this long to end, so that their last output is kept. */
const LAST_WORDS_MS = 700;
const [LISTEN_MS, SLOWEST_LISTEN_MS, SLOWEST_BEAT_MS] = [300, 2000, 5000];
const MOST_NOTICES = 50;
const RESULT_TRIES = 30;
/** A folder that has been missing for this long was deleted, and the job's workspace may be given to another. */
const GONE_MS = 30_000;

/** How a scheduler names the devices that it has given. Those of the login node say nothing of them. */
const DEVICE_VARIABLE = /^((CUDA|HIP|ROCR)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER)$/;

/** Does the work in a run's folder, on this machine, and leaves its result there. `signal` is the scheduler's. */
export async function doJob(dir: string, env: Environment, signal: AbortSignal): Promise<void> {
  const folder = new RunFolder(dir);
  const request = folder.read("request");
  if (!request || !folder.take()) return;
  const unlock = await tryLock(folder.lock);
  const job = new FarJob(folder, request, signal);
  const outcome = await job.perform(env);
  const endedMs = Date.now();
  for (let tries = 1; ; tries++) {
    try {
      if (outcome.kind !== "unfit") folder.delete("variables");
      folder.write("result", { outcome, outputs: job.outputs, endedMs });
      break;
    } catch (error) {
      // The run is paid for, so a file server or a quota gets some minutes to recover.
      if (tries === RESULT_TRIES) throw error;
      await sleep(10_000, undefined, { signal });
    }
  }
  await unlock?.();
}

class FarJob {
  readonly outputs: FileOf<"result">["outputs"] = [];
  readonly #progress: Progress = {
    beat: 0,
    node: "",
    testbed: null,
    phase: "starting",
    notices: [],
    begunMs: null,
    overheadSeconds: 0,
    shown: null,
  };
  readonly #cancelled = new AbortController();
  #stop: Stop | null = null;
  readonly #startedMs = Date.now();
  /** The time in commands that have ended, and when the one under way began. Both are on `awakeMs`. */
  #worked: { ms: number; sinceMs?: number } = { ms: 0 };

  constructor(
    private readonly folder: RunFolder,
    private readonly request: Request,
    private readonly signalled: AbortSignal,
  ) {}

  async perform(env: Environment): Promise<Outcome> {
    this.#progress.node = (this.request.isAllocated && env.SLURMD_NODENAME) || hostname();
    const ended = new AbortController();
    this.signalled.addEventListener("abort", () => setTimeout(() => ended.abort(), LAST_WORDS_MS).unref());
    if (this.#isAbandoned() || this.folder.read("cancel")) return { kind: "cancelled" };
    const over = new AbortController();
    const inTouch = this.#keepInTouch(over.signal);
    try {
      const outcome = await this.#work(env, AbortSignal.any([ended.signal, this.#cancelled.signal]));
      // A script may catch the signal, save and exit with 0, which does not make its numbers a whole run's.
      return this.#interruption(outcome) ?? outcome;
    } catch (error) {
      const { node } = this.#progress;
      if (error instanceof BlockedError)
        return { kind: "blocked", obstacle: { ...error.obstacle, reason: `On ${node}: ${error.obstacle.reason}` } };
      return this.#interruption() ?? { kind: "failed", message: `On ${node}: ${messageOf(error)}` };
    } finally {
      over.abort();
      await inTouch;
      await this.#post().catch(() => {});
    }
  }

  #interruption(outcome?: Outcome): Outcome | null {
    if (this.#cancelled.signal.aborted) return { kind: "cancelled" };
    return this.signalled.aborted ? { kind: "signalled", run: outcome?.kind === "run" ? outcome.run : null } : null;
  }

  async #work(own: Environment, signal: AbortSignal): Promise<Outcome> {
    const { folder, request } = this;
    const { site, settings, work, isAllocated, slot } = request;
    signal.throwIfAborted();
    const given = folder.read("variables");
    if (!given) throw new Error("The job's variables are gone.");
    const env = isAllocated ? withDevicesOf(own, given, basename(folder.dir)) : given;
    if (!findProgram("git", env))
      throw new BlockedError({ reason: "git is not installed.", fix: "Install it, or load it in executor.prelude." });
    const gpus = await detectGpus(env);
    const fault = isAllocated && settings.evaluation.gpus !== 0 && faultOfCards(gpus, env);
    if (fault) return { kind: "unfit", fault };

    const context = this.#contextWith(env, signal);
    const checkout = await Checkout.open(context, projectAt(site, env, settings), settings, {
      slot,
      mayBuild: !isAllocated,
    });
    try {
      // A cluster's nodes all see the same copy.
      const data = isAllocated ? undefined : new DataCopy(context.host, site.cacheDir, settings).digest();
      const executor = await LocalExecutor.open(checkout, { gpus, isAllocated, data });
      const testbed = await executor.testbedFor(work.spec.commit);
      this.#progress.testbed = testbed;
      if (work.kind === "run" && (work.spec.on ?? hardwareOf(testbed)) !== hardwareOf(testbed))
        return { kind: "unfit", fault: null };
      folder.delete("variables");
      if (work.kind === "trial") return { kind: "trial", outcome: await executor.trialIn(checkout, work.spec, signal) };
      const watch: Watch = (curves, seconds) => {
        this.#progress.shown = { curves, seconds };
        return this.#stop;
      };
      const run = await executor.follow(await executor.submit(work.spec), { watch });
      if (!run) throw new Error("The run was lost before it ended.");
      return { kind: "run", run };
    } finally {
      await checkout.close();
    }
  }

  #contextWith(env: Environment, signal: AbortSignal): Context {
    const progress = this.#progress;
    return {
      host: hostAt(this.request.site, env),
      signal,
      observer: {
        phase: (name) => {
          progress.phase = name;
        },
        notice: (text) => progress.notices.length < MOST_NOTICES && progress.notices.push(text),
        output: (title, text) => this.outputs.push({ title, text }),
      },
      begin: (phase) => {
        if (phase !== "evaluation") return undefined;
        progress.begunMs ??= Date.now();
        this.#worked.sinceMs = awakeMs();
        return () => {
          this.#worked = { ms: this.#workedMs() };
        };
      },
    };
  }

  /** Nothing here blocks. A busy file server would otherwise hold up the run's output, and look like a suspend. */
  async #keepInTouch(over: AbortSignal): Promise<void> {
    const { folder } = this;
    const progress = this.#progress;
    let written = { atMs: 0, news: "" };
    let foundMs = awakeMs();
    while (!over.aborted) {
      const { phase, begunMs, notices } = progress;
      const news = JSON.stringify([phase, begunMs, notices.length]);
      // The longer it has run, the less a few seconds matter to an early stop.
      const pauseMs = Math.min(SLOWEST_BEAT_MS, Math.max(LISTEN_MS, (Date.now() - (begunMs ?? 0)) / 50));
      try {
        if (news !== written.news || Date.now() - written.atMs >= pauseMs) {
          written = { atMs: Date.now(), news };
          await this.#post();
        }
        const names = await folder.written();
        foundMs = awakeMs();
        if (names.includes("stop")) this.#stop ??= folder.read("stop");
        if (names.includes("cancel") || (begunMs === null && this.#isAbandoned())) this.#cancelled.abort();
      } catch (error) {
        // A file server's hiccup is no reason to give up hours of work.
        if (Object(error).code !== "ENOENT") foundMs = awakeMs();
        if (awakeMs() - foundMs > GONE_MS) this.#cancelled.abort();
      }
      const listenMs = begunMs === null ? LISTEN_MS : Math.min(pauseMs, SLOWEST_LISTEN_MS);
      await sleep(listenMs, undefined, { signal: over }).catch(() => {});
    }
  }

  #post(): Promise<void> {
    const progress = this.#progress;
    progress.beat++;
    progress.overheadSeconds = (Date.now() - this.#startedMs - this.#workedMs()) / 1000;
    return this.folder.post(progress);
  }

  #workedMs(): number {
    const { ms, sinceMs } = this.#worked;
    return sinceMs === undefined ? ms : ms + awakeMs() - sinceMs;
  }

  #isAbandoned(): boolean {
    return Date.now() - this.folder.seenMs > PATIENCE_MS[this.request.work.kind];
  }
}

/** Why the cards that a job was given are of no use. With no nvidia-smi to ask, the scheduler is believed. */
function faultOfCards(gpus: Gpus, env: Environment): string | null {
  if (!findProgram("nvidia-smi", env)) return null;
  const { CUDA_VISIBLE_DEVICES: given } = env;
  const isShort = gpus.fault !== null && visibleCards(gpus, given).length < (given?.split(",").length ?? 1);
  return gpus.cards.length === 0 || isShort ? `nvidia-smi says: ${gpus.fault ?? "No devices were found."}` : null;
}

/** The job has its devices to itself, so its lease is one that no other job on the node shares. */
function withDevicesOf(job: Environment, given: Environment, pool: string): Environment {
  const where = (env: Environment, isOfDevice: boolean) =>
    Object.entries(env).filter(([name]) => DEVICE_VARIABLE.test(name) === isOfDevice);
  return { ...Object.fromEntries([...where(given, false), ...where(job, true)]), LOOPWRIGHT_DEVICE_POOL: pool };
}
