import { existsSync, mkdirSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { durationMs } from "../base/duration.ts";
import { BlockedError } from "../base/errors.ts";
import type { Checkpoint } from "../base/system/checkpoint.ts";
import { emptyFolder, isWithin } from "../base/system/disk.ts";
import { type Context, homeOf, type Phase } from "../base/system/host.ts";
import { withLock } from "../base/system/lock.ts";
import type { Secrets } from "../base/text/secrets.ts";
import { runsHere, sharesFolders } from "../config/executor.ts";
import type { Settings } from "../config/settings.ts";
import { NOTES_FOLDER, ROUNDS_FOLDER } from "../records/refs.ts";
import { chooseSandbox } from "../sandbox/choose.ts";
import { pointedAt } from "../sandbox/mounts.ts";
import type { GpuAccess, Provision, Sandbox } from "../sandbox/sandbox.ts";
import { type Step, type StepResult, shell, succeeded } from "../sandbox/step.ts";
import { PACKAGE_MIRRORS, PROXY_VARIABLE, secretsOf, type Variables, variablesForCode } from "../sandbox/variables.ts";
import type { Place } from "./caps/disk-watch.ts";
import { runCapped } from "./caps/run-capped.ts";
import { applyEdits, type Edits, editsIn } from "./edits.ts";
import { type Built, Environments, handOver, NOTHING_BUILT } from "./environments.ts";
import type { Project, Snapshot } from "./project.ts";
import { type AgentReach, Reach, type ReachGrant, type Traffic } from "./reach.ts";
import { setupFingerprint } from "./setup-inputs.ts";
import { Shelf } from "./shelf.ts";
import { dirsOf, EDITS_STEP, holdsUnsaved, markSaved, markUnsaved, type Slot, takeSlot } from "./slots.ts";
import { type Differences, Workspace } from "./workspace.ts";

export const SETUP_TIMEOUT = "2h";
/** Each is a mount, and bubblewrap takes 9,000 arguments. */
const MAX_BUILT_ENTRIES = 1000;

const PHASE_OF: Record<Step["role"], Phase> = {
  setup: "setup",
  agent: "agent",
  reviewer: "review",
  evaluation: "evaluation",
  holdout: "evaluation",
};

export interface Prepared {
  snapshot: Snapshot;
  /** Set if setup failed, so that the checkout has no environment. */
  failure: StepOutcome | null;
}

export type StepOutcome = StepResult & Traffic;

/** What shows a step some devices and no others. */
export interface DeviceAccess {
  readonly variables: Variables;
  readonly gpus: GpuAccess;
}

type Asked = Omit<Step, "inProject" | "inHome" | "data" | "ports">;

export interface StepOptions {
  devices?: DeviceAccess | undefined;
  /** Shown inside the project for this step alone. */
  extra?: Provision[] | undefined;
  /** In place of the checkout's own. */
  signal?: AbortSignal;
  agent?: AgentReach;
}

/** A workspace that has been set aside. A job that holds a cluster's GPU finds its environment built, and must not touch it. */
export interface Kept {
  slot: string;
  mayBuild: boolean;
}

/** One job's copy of the project: its files, a sandbox around them, and what setup built. */
export class Checkout {
  readonly workspace: Workspace;
  readonly secrets: Secrets;
  readonly #environments: Environments;
  readonly #reach: Reach;
  #built: Built = NOTHING_BUILT;
  #shelf: Shelf | undefined;
  #roundsDir: string | undefined;
  /** Whether the next evaluated command is the first since `prepare`. */
  #copiesDue = true;

  private constructor(
    readonly context: Context,
    readonly settings: Settings,
    readonly project: Project,
    readonly sandbox: Sandbox,
    /** What evaluated code is given. */
    readonly variables: Variables,
    readonly slot: Slot,
    private readonly mayBuild: boolean,
  ) {
    this.workspace = new Workspace(project, dirsOf(slot, project), sandbox.paths.objects);
    this.secrets = secretsOf(context.host, settings);
    this.#environments = new Environments(slot.cacheDir, slot.dir);
    this.#reach = new Reach(this);
  }

  /** Throws a BlockedError if this machine cannot do the work. */
  static async open(context: Context, project: Project, settings: Settings, kept?: Kept): Promise<Checkout> {
    const { host, observer } = context;
    const slot = await takeSlot(project, kept?.slot);
    try {
      const sandbox = await chooseSandbox(host, settings, dirsOf(slot, project), slot.cacheDir, observer);
      const variables = variablesForCode(host, settings);
      for (const name of [...settings.agent.env, ...(runsHere(settings) ? settings.evaluation.env : [])]) {
        if (!host.env[name]) observer.notice(`The configuration passes on ${name}, which is not set here.`);
      }
      return new Checkout(context, settings, project, sandbox, variables, slot, kept?.mayBuild ?? true);
    } catch (error) {
      await slot.unlock();
      throw error;
    }
  }

  /** A further checkout for the same job, which need not search the project again for what its steps may reach. */
  async another(context: Context): Promise<Checkout> {
    const other = await Checkout.open(context, this.project, this.settings);
    other.#reach.adopt(this.#reach);
    return other;
  }

  async close(): Promise<void> {
    try {
      this.sandbox.copies.discard();
      if (!holdsUnsaved(this.slot)) this.workspace.sweep();
    } finally {
      await this.slot.unlock();
    }
  }

  /** Until this is called, steps reach only what the configuration names. */
  allow(grant: ReachGrant): Promise<void> {
    return this.#reach.take(grant);
  }

  /** The public hosts that setup used, for the environment that steps have now. */
  get setupHosts(): string[] {
    return this.#built.hosts;
  }

  /** Gives the next steps `commit` with `edits` and nothing else, and its environment, running setup if that is new. */
  async prepare(commit: string, edits: Edits = []): Promise<Prepared> {
    const prepared = await this.#prepare(commit);
    this.apply(edits);
    return prepared;
  }

  /** Leaves `commit` and `edits` in the folder, with no thought of setup. */
  async reset(commit: string, edits: Edits = []): Promise<Snapshot> {
    this.#roundsDir = undefined;
    const snapshot = await this.workspace.checkout(commit);
    this.apply(edits);
    return snapshot;
  }

  /** The commit that was checked out last. */
  get holds(): string | undefined {
    return this.workspace.snapshot?.commit;
  }

  apply(edits: Edits): void {
    applyEdits(this.workspace.dirs.checkout, edits);
  }

  /** All that has changed, but for new files that git ignores. No step may be running. */
  async edits(): Promise<Edits> {
    return editsIn(this.workspace, (await this.differences()).changes);
  }

  /** Stores what `work` has changed in `checkpoint`, however it ends. If this process is killed, the next one does. */
  async savingEdits<Result>(commit: string, checkpoint: Checkpoint, work: () => Promise<Result>): Promise<Result> {
    markUnsaved(this.slot, this.project, commit, checkpoint);
    try {
      return await work();
    } finally {
      checkpoint.put(EDITS_STEP, await this.edits());
      markSaved(this.slot);
    }
  }

  /** This machine's folder of earlier rounds' files for one task. */
  shelf(task: string): Shelf {
    const dir = join(this.slot.cacheDir, "rounds", task);
    if (this.#shelf?.dir !== dir) this.#shelf = new Shelf(dir, this.sandbox.kind !== "none");
    return this.#shelf;
  }

  /** The folder that agents are shown as ROUNDS_FOLDER, until the next checkout. */
  get roundsDir(): string | undefined {
    return this.#roundsDir;
  }

  /** Puts the files that a brief points to where the agent can read them. They go with the next checkout. */
  writeNotes(notes: Record<string, string>, roundsDir: string): void {
    this.#roundsDir = roundsDir;
    const folder = relative(".git", NOTES_FOLDER);
    this.workspace.writeScratchGit(
      Object.fromEntries(Object.entries(notes).map(([name, text]) => [`${folder}/${name}`, text])),
    );
  }

  /** What a file holds now. */
  read(path: string): Promise<Buffer> {
    return readFile(join(this.workspace.dirs.checkout, path));
  }

  write(path: string, text: string): Promise<void> {
    return writeFile(join(this.workspace.dirs.checkout, path), text);
  }

  /** Commits `paths` as they are now. Null if that changes nothing. */
  async commit(parent: string, paths: string[], message: string): Promise<string | null> {
    return paths.length > 0 ? this.project.commit(parent, this.workspace.dirs.checkout, paths, message) : null;
  }

  async #prepare(commit: string): Promise<Prepared> {
    this.#roundsDir = undefined;
    const snapshot = await this.workspace.checkout(commit);
    this.#built = NOTHING_BUILT;
    this.#copiesDue = true;
    const { setup } = this.settings;
    // Where runs have their own folders, setup is run there alone.
    if (setup === undefined || !sharesFolders(this.settings)) return { snapshot, failure: null };

    const context = [this.sandbox.kind, this.sandbox.paths.project, this.sandbox.hasOwnNetwork];
    const fingerprint = await setupFingerprint(this.project.git, snapshot, this.settings, context);
    if (this.mayBuild) {
      const build = async () => (this.#environments.find(fingerprint) ? null : this.#build(setup, commit, fingerprint));
      const failure = await withLock(this.#environments.dirOf(fingerprint), build, this.context.signal);
      if (failure) return { snapshot: await this.workspace.checkout(commit), failure };
    }
    const built = this.#environments.find(fingerprint);
    if (!built)
      throw new Error(`What setup has built ${this.mayBuild ? "is gone" : "on the login node cannot be seen here"}.`);
    this.#built = { ...built, inProject: built.inProject.filter(({ path }) => !snapshot.files.has(path)) };
    for (const folder of built.emptyFolders) {
      const path = join(this.workspace.dirs.checkout, folder);
      if (!existsSync(path)) mkdirSync(path, { recursive: true });
    }
    return { snapshot, failure: null };
  }

  /** Whether setup built this path of the project. */
  provides(path: string): boolean {
    return this.#built.inProject.some(
      (built) => isWithin(path, built.path) && existsSync(join(built.source, relative(built.path, path))),
    );
  }

  /** Whether the harness itself puts something at this path of the project. */
  shows(path: string): boolean {
    return [...this.sandbox.provisions, ...this.#built.inProject].some((shown) => isWithin(path, shown.path));
  }

  /** All that a step wrote is deleted if it passes a cap. Throws a NoRoomError if it fails on a disk that others filled. */
  async run(step: Asked, options: StepOptions = {}): Promise<StepOutcome> {
    const { role } = step;
    const { devices, agent, extra = [], signal = this.context.signal } = options;
    if (role === "evaluation") await this.refreshCopies();
    const proxy = await this.#reach.proxyFor(step, this.holds, agent);
    const given = Object.entries(step.env).filter(
      ([name]) => !(this.sandbox.hasOwnNetwork && PROXY_VARIABLE.test(name)),
    );
    const source = role === "agent" || role === "reviewer" ? this.#roundsDir : undefined;
    const rounds = source ? [{ source, path: ROUNDS_FOLDER }] : [];
    const whole: Step = {
      ...step,
      env: {
        // The environment is read-only, so `uv run` must not try to update it.
        ...(this.#built !== NOTHING_BUILT && { UV_NO_SYNC: "1" }),
        ...this.#atScratch(Object.fromEntries(given)),
        ...proxy?.variables,
        // Without a sandbox, only this keeps a step that holds no card off another job's.
        ...(devices?.variables ?? (role !== "setup" && { CUDA_VISIBLE_DEVICES: "" })),
      },
      gpus: devices?.gpus ?? "none",
      inProject: [...this.sandbox.provisions, ...this.#built.inProject, ...rounds, ...extra],
      inHome: this.#built.inHome,
      data: this.#reach.dataFor(role),
      ports: [...(proxy?.ports ?? []), ...(agent?.ports ?? [])],
    };
    const end = this.context.begin?.(PHASE_OF[role]);
    try {
      const result = await runCapped(whole, this.#placesOf(step), this, signal);
      if (result.ending.kind === "over-cap") await this.#discardWritten(step);
      return { ...result, ...this.#reach.accountOf(whole, result, proxy, agent) };
    } finally {
      proxy?.close();
      end?.();
    }
  }

  #placesOf({ role, home, notebook }: Asked): Place[] {
    const { dirs } = this.workspace;
    const { copies, writable } = this.sandbox;
    return [
      [dirs.checkout, ""],
      [dirs.tmp, "$TMPDIR/"],
      [home ?? dirs.home, "~/"],
      ...(notebook ? [notebook] : []).map((folder): Place => [folder, "the notebook's folder/"]),
      ...copies.list.map((copied): Place => [copies.placeOf(copied), `${copied.entry}/`]),
      ...(role === "evaluation" ? writable : []).map((folder): Place => [folder, `${folder}/`]),
    ];
  }

  /** The folders of `sandbox.write` are the person's own, so nothing is deleted there. */
  async #discardWritten({ home, notebook }: Asked): Promise<void> {
    for (const folder of [home, notebook]) if (folder) emptyFolder(folder);
    this.sandbox.copies.discard();
    this.#copiesDue = true;
    if (this.holds) await this.workspace.checkout(this.holds);
  }

  /** Makes the copies of `sandbox.copy` equal to their originals, once for each checkout. */
  async refreshCopies(): Promise<void> {
    if (this.#copiesDue) await this.sandbox.copies.reset(this.context.signal);
    this.#copiesDue = false;
  }

  differences(running = false): Promise<Differences> {
    return this.workspace.differences(
      [...this.sandbox.provisions, ...this.#built.inProject].map(({ path }) => path),
      running,
    );
  }

  /** With no sandbox, what the scratch checkout lacks is still found in the person's own, as an untracked .venv is. */
  #atScratch(env: Variables): Variables {
    const { kind, paths } = this.sandbox;
    const has = (path: string) => kind !== "none" || this.shows(path) || existsSync(join(paths.project, path));
    return pointedAt(paths.project, env, this.context.host.projectDir, has);
  }

  async #build(setup: string, commit: string, fingerprint: string): Promise<StepOutcome | null> {
    const { host, observer } = this.context;
    observer.phase("setup");
    const env = variablesForCode(host, this.settings, [PACKAGE_MIRRORS]);
    const result = await this.run({ role: "setup", argv: shell(setup), env, timeoutMs: durationMs(SETUP_TIMEOUT) });
    observer.output("setup", result.log);
    if (!succeeded(result)) return result;
    const { strays } = await this.differences();
    if (this.sandbox.kind === "bubblewrap" && strays.length > MAX_BUILT_ENTRIES) {
      throw new BlockedError({
        reason: `Setup put ${strays.length} files beside committed ones, such as ${strays[0]?.path}, and the sandbox can show ${MAX_BUILT_ENTRIES}.`,
        fix: "Have it write into a folder that holds no committed file, such as data/raw/.",
      });
    }
    handOver(this.workspace.dirs.home, homeOf(host.env), this.sandbox.writable);
    this.#environments.save(fingerprint, strays, this.workspace.dirs.home, homeOf(host.env), result.reached);
    await this.workspace.checkout(commit);
    return null;
  }
}
