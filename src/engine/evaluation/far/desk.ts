import { once } from "node:events";
import { closeSync, existsSync, mkdirSync, openSync, renameSync, statSync, writeSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DAY_MS } from "../../base/duration.ts";
import { BlockedError } from "../../base/errors.ts";
import { readIfPresent, readInside, remove, removeOlder, trace } from "../../base/system/disk.ts";
import { type Context, cacheRootOf, expandHome, homeOf, SILENT, tokensIn } from "../../base/system/host.ts";
import { isLocked } from "../../base/system/lock.ts";
import { type Environment, type Probed, probe, start } from "../../base/system/process.ts";
import { tail } from "../../base/text/text.ts";
import { Checkout, type StepOutcome } from "../../checkout/checkout.ts";
import type { Settings } from "../../config/settings.ts";
import type { Settled, Standing } from "../../records/artifacts.ts";
import { hardwareOf, type Testbed } from "../../records/measurement.ts";
import type { Stop } from "../../records/stop.ts";
import { sandboxKindFor } from "../../sandbox/choose.ts";
import { PACKAGE_MIRRORS, type Variables, variablesFor } from "../../sandbox/variables.ts";
import { ArtifactStore } from "../artifacts/store.ts";
import { Devices } from "../devices/devices.ts";
import { detectGpus, detectHardware, testbedOf } from "../devices/hardware.ts";
import type { Gpus } from "../pure/nvidia.ts";
import { DataCopy } from "./data.ts";
import { type Delivery, lookUp, receive, type Store } from "./receive.ts";
import { type FileOf, hostAt, JOB_LOG, type Order, type Progress, projectAt, type Site } from "./run-folder.ts";
import { Runs } from "./runs.ts";

/** What comes with each call: its owner's observer, and whether the owner still waits. */
export type Call = Pick<Context, "observer" | "signal">;

/** The owner's own folders if they are shared, or else what the far side needs to choose its own. */
export type Opening = { site: Site } | { name: string; cacheName: string; checkout: string | undefined };

/** What a machine of a pool has for a task. */
export interface Offer {
  hardware: string;
  width: number;
  /** The entries of `sandbox.read` that it lacks, and the digest of the project's data there. */
  missing: string[];
  data: string | undefined;
}

export interface View {
  /** Null if it has not been started. */
  job: FileOf<"job"> | null;
  /** Null if there is none, or if the owner knows this one. */
  progress: Progress | null;
  result: FileOf<"result"> | null;
  /** How long the run has worked since its owner last looked. */
  unseenSeconds: number;
}

const LOG_BYTES = 3000;

/**
 * What a login node, or a machine of a pool, does for the harness while it is connected. Each public method is a call
 * over the link, so its argument and its result are JSON. No job depends on it.
 */
export class Desk {
  #opened: Site | undefined;
  #gpus: Promise<Gpus> | undefined;

  /** `program` starts this same bundle. */
  constructor(
    private readonly env: Environment,
    private readonly program: [node: string, bundle: string],
  ) {}

  open(opening: Opening): { program: string[]; user: number | null } {
    this.#opened = "site" in opening ? opening.site : this.#siteFor(opening);
    this.#runs.tidy();
    removeOlder(join(dirname(this.#site.cacheDir), "bundles"), 30 * DAY_MS);
    removeOlder(join(this.#site.cacheDir, "incoming"), DAY_MS);
    return { program: this.program, user: process.getuid?.() ?? null };
  }

  /**
   * Runs one of the machine's programs, such as sbatch. Null if it is not installed. Of the person's variables it gets
   * only a few basic ones, and those whose names match `variables`.
   */
  ask({ argv, input, variables = "" }: { argv: string[]; input?: string; variables?: string }): Promise<Probed | null> {
    const wanted = new RegExp(`^(PATH|LD_LIBRARY_PATH|HOME|USER|LOGNAME|${variables})$`);
    return probe(argv, Object.fromEntries(Object.entries(this.env).filter(([name]) => wanted.test(name))), "/", input);
  }

  async offer(settings: Settings, call: Call): Promise<Offer> {
    this.#gpus = undefined;
    const devices = await this.#devices(settings, call);
    const copy = this.#dataOf(settings);
    const [missing, data] = [copy.missing(), copy.digest()];
    const hardware = hardwareOf({ ...(await detectHardware(await this.#cards())), data });
    return { hardware, width: devices.width, missing, data };
  }

  async isFree(settings: Settings, call: Call): Promise<boolean> {
    return (await this.#devices(settings, call)).areFree();
  }

  lookUp({ store, names }: { store: Store; names: string[] }): Promise<(string | null)[]> {
    return lookUp(this.#site, this.env, store, names);
  }

  /** Those of the cache's files that do not exist. */
  lacks(paths: string[]): string[] {
    return paths.filter((path) => !existsSync(join(this.#site.cacheDir, path)));
  }

  /** Writes part of a file of the cache. With `to`, the file is whole and gets that name. */
  put({ path, offset, base64, to }: { path: string; offset: number; base64: string; to: string | null }): void {
    const inCache = (name: string) => {
      mkdirSync(dirname(join(this.#site.cacheDir, name)), { recursive: true, mode: 0o700 });
      return join(this.#site.cacheDir, name);
    };
    const file = inCache(path);
    const descriptor = openSync(file, offset === 0 ? "w" : "a");
    try {
      const bytes = Buffer.from(base64, "base64");
      for (let at = 0; at < bytes.length; ) at += writeSync(descriptor, bytes, at);
    } finally {
      closeSync(descriptor);
    }
    if (to) renameSync(file, inCache(to));
  }

  receive(delivery: Delivery): Promise<void> {
    return receive(this.#site, this.env, delivery);
  }

  /**
   * Checks the commit out and runs setup, here where there is a network and no GPU waits. `historyDir` is given if the
   * owner's folders are shared.
   */
  async stage(
    { id, order, secrets, historyDir }: { id: string; order: Order; secrets: Variables; historyDir: string | null },
    call: Call,
  ): Promise<{ dir: string; failure: { outcome: StepOutcome; testbed: Testbed } | null }> {
    const site = { ...this.#site, ...(historyDir && { historyDir }) };
    const { settings, work } = order;
    if (!historyDir) this.#dataOf(settings).missing();
    const { slot } = await this.#runs.add(id, { ...order, site });
    const { dir } = this.#runs.folderOf(id);
    try {
      const context = { ...call, host: hostAt(site, { ...this.env, ...secrets }) };
      const checkout = await Checkout.open(context, projectAt(site, this.env, settings), settings, {
        slot,
        mayBuild: true,
      });
      try {
        await checkout.allow(work.spec.grant);
        const { failure } = await checkout.prepare(work.spec.commit);
        if (!failure) return { dir, failure: null };
        const testbed = await testbedOf(checkout, work.spec.commit, await detectHardware({ cards: [], fault: null }));
        remove(dir);
        return { dir, failure: { outcome: failure, testbed } };
      } finally {
        await checkout.close();
      }
    } catch (error) {
      remove(dir);
      throw error;
    }
  }

  /** The last step before a job is started. Its variables go in a private file, since a scheduler stores its own. */
  arm({ id, secrets }: { id: string; secrets: Variables }): void {
    const folder = this.#runs.folderOf(id);
    const named = folder.read("request")?.settings.evaluation.env ?? [];
    const host = { ...hostAt(this.#site, this.env), tokens: tokensIn(this.env) };
    // A runner ends whatever carries its id when its own job is over.
    const { RUNNER_TRACKING_ID: _, ...own } = variablesFor(host, [
      /^(HOME|LOOPWRIGHT_\w+)$/,
      PACKAGE_MIRRORS,
      ...named,
    ]);
    folder.clear();
    folder.write("variables", { ...own, ...secrets });
    folder.write("job", { id: null });
  }

  note({ id, job }: { id: string; job: FileOf<"job"> }): void {
    this.#runs.folderOf(id).write("job", job);
  }

  /** Starts a run's job on this machine, where it outlives the connection. It returns once the job is alive or over. */
  async spawn(id: string): Promise<void> {
    const folder = this.#runs.folderOf(id);
    const log = openSync(join(folder.dir, JOB_LOG), "w");
    const child = start([...this.program, "far", "job", folder.dir], {
      cwd: "/",
      env: { PATH: this.env.PATH, LD_LIBRARY_PATH: this.env.LD_LIBRARY_PATH },
      stdio: ["ignore", log, log],
      detached: true,
    });
    closeSync(log);
    child.unref();
    await once(child, "spawn");
    while (child.exitCode === null && child.signalCode === null && !folder.read("progress")) await sleep(20);
  }

  /** For a job on this machine. */
  isAlive(id: string): Promise<boolean> {
    return isLocked(this.#runs.folderOf(id).lock);
  }

  /** Waits for news of a run, for at most `waitMs`. Null if the run is not known, or was called off. */
  async look(
    { id, beat, waitMs, pauseMs }: { id: string; beat: number; waitMs: number; pauseMs: number },
    { signal }: Call,
  ): Promise<View | null> {
    const folder = this.#runs.folderOf(id);
    const [fromMs, seenMs] = [Date.now(), folder.seenMs];
    for (;;) {
      const [job, result, progress] = [folder.read("job"), folder.read("result"), folder.read("progress")];
      const isOff = result ? result.outcome.kind === "cancelled" : folder.read("cancel");
      if (!folder.exists || isOff) return null;
      const isNew = progress !== null && progress.beat !== beat;
      if (!job || result || isNew || Date.now() - fromMs >= waitMs) {
        folder.see();
        const changedMs = statSync(folder.dir).mtimeMs;
        const unseenMs = Math.min(fromMs, result?.endedMs ?? changedMs) - Math.max(seenMs, progress?.begunMs ?? fromMs);
        return { job, result, progress: isNew ? progress : null, unseenSeconds: Math.max(0, unseenMs / 1000) };
      }
      await sleep(pauseMs, undefined, { signal });
    }
  }

  stop({ id, stop }: { id: string; stop: Stop }): void {
    this.#runs.folderOf(id).write("stop", stop);
  }

  /** The end of what the job's own process and its scheduler printed. */
  log(id: string): string {
    return tail(readIfPresent(join(this.#runs.folderOf(id).dir, JOB_LOG)), LOG_BYTES);
  }

  /** Keeps a job from beginning, or has it end. A finished run stays, since it is paid for. */
  callOff(id: string): "finished" | "started" | "unstarted" {
    const folder = this.#runs.folderOf(id);
    if (folder.read("result")?.outcome.kind === "run") return "finished";
    folder.write("cancel", true);
    folder.delete("variables");
    return folder.read("job") ? "started" : "unstarted";
  }

  /**
   * Deletes a run's folder, waiting up to `waitMs` for its job to end. That of a job which was never heard to end stays,
   * and with it the workspace, in which the job may yet be at work.
   */
  async discard({ id, waitMs }: { id: string; waitMs: number }): Promise<void> {
    const folder = this.#runs.folderOf(id);
    const endMs = Date.now() + waitMs;
    const isOver = () => !folder.exists || folder.read("result") !== null || folder.take();
    let over = isOver();
    for (; !over && Date.now() < endMs; over = isOver()) await sleep(50);
    if (over) remove(folder.dir);
    else this.callOff(id);
  }

  /** A file of a run's artifacts. `folder` is from the root of the cache. */
  artifact({ folder, path, bytes }: { folder: string; path: string; bytes: number }): string | null {
    return readInside(join(dirname(this.#site.cacheDir), folder), path, bytes)?.content.toString("base64") ?? null;
  }

  settle({ latest, capBytes }: { latest: Standing; capBytes: number }): Promise<Settled> {
    return new ArtifactStore(this.#site.cacheDir).settle(latest, capBytes);
  }

  get #site(): Site {
    if (!this.#opened) throw new Error("The desk has not been opened.");
    return this.#opened;
  }

  get #runs(): Runs {
    return new Runs(this.#site.cacheDir);
  }

  #siteFor({ name, cacheName, checkout }: Exclude<Opening, { site: Site }>): Site {
    const root = cacheRootOf(this.env);
    const cacheDir = join(root, cacheName);
    const projectDir =
      checkout === undefined ? null : trace(resolve(homeOf(this.env), expandHome(checkout, this.env)))?.real;
    if (projectDir === undefined)
      throw new BlockedError({
        reason: `executor.checkout is ${checkout}, which does not exist.`,
        fix: "Clone the project there, or correct the path.",
      });
    return { name, cacheDir, projectDir, historyDir: join(cacheDir, "history.git"), hidden: [root] };
  }

  #dataOf(settings: Settings): DataCopy {
    return new DataCopy(hostAt(this.#site, this.env), this.#site.cacheDir, settings);
  }

  #cards(): Promise<Gpus> {
    this.#gpus ??= detectGpus(this.env);
    return this.#gpus;
  }

  async #devices(settings: Settings, { signal }: Call): Promise<Devices> {
    const host = hostAt(this.#site, this.env);
    const sandbox = await sandboxKindFor(host, settings, SILENT);
    return Devices.open({ host, signal, observer: SILENT }, settings.evaluation.gpus, await this.#cards(), sandbox);
  }
}
