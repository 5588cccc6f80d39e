import { existsSync, mkdirSync } from "node:fs";
import { join, relative } from "node:path";
import { durationMs } from "../base/duration.ts";
import { BlockedError } from "../base/errors.ts";
import { homeOf, type Surroundings } from "../base/system/host.ts";
import { withLock } from "../base/system/lock.ts";
import { isWithin } from "../base/system/paths.ts";
import type { Phase } from "../base/system/stopwatch.ts";
import type { Secrets } from "../base/text/secrets.ts";
import { type Built, Environments, handOver, NOTHING_BUILT } from "../checkout/environments.ts";
import type { Project, Snapshot } from "../checkout/project.ts";
import { setupFingerprint } from "../checkout/setup-inputs.ts";
import { dirsOf, holdsUnsaved, type Slot, takeSlot } from "../checkout/slots.ts";
import { type Differences, Workspace } from "../checkout/workspace.ts";
import type { Settings } from "../config/settings.ts";
import type { Testbed } from "../records/measurement.ts";
import { chooseSandbox } from "../sandbox/choose.ts";
import { pointedAt } from "../sandbox/project-paths.ts";
import type { Provision, Sandbox } from "../sandbox/sandbox.ts";
import { type Step, type StepResult, shell, stepRunner, succeeded } from "../sandbox/step.ts";
import { PACKAGE_MIRRORS, secretsOf, type Variables, variablesForCode } from "../sandbox/variables.ts";
import { Devices, type Hold } from "./devices/devices.ts";
import { detectGpus, detectHardware, type Hardware } from "./devices/hardware.ts";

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

export type Prepared = { kind: "ready"; snapshot: Snapshot } | { kind: "setup-failed"; result: StepResult };

/** One job's place to work: a workspace of its own, a sandbox around it, and what setup built. */
export class Workbench {
  readonly workspace: Workspace;
  readonly secrets: Secrets;
  readonly #environments: Environments;
  #built: Built = NOTHING_BUILT;
  /** Whether the next evaluated command is the first since `prepare`. */
  #copiesDue = true;

  private constructor(
    readonly around: Surroundings,
    readonly settings: Settings,
    readonly project: Project,
    readonly sandbox: Sandbox,
    private readonly hardware: Hardware,
    readonly evaluationVariables: Variables,
    readonly devices: Devices,
    readonly slot: Slot,
  ) {
    this.workspace = new Workspace(project, dirsOf(slot, project), sandbox.paths.objects);
    this.secrets = secretsOf(around.host, settings);
    this.#environments = new Environments(slot.cacheDir, slot.dir);
  }

  /** Throws a BlockedError if this machine cannot do the work. A bench `beside` another shares its devices. */
  static async open(
    around: Surroundings,
    project: Project,
    settings: Settings,
    beside?: Workbench,
  ): Promise<Workbench> {
    const { host, observer } = around;
    const slot = await takeSlot(project);
    try {
      const [sandbox, { hardware, devices }] = await Promise.all([
        chooseSandbox(host, settings, dirsOf(slot, project), slot.cacheDir, observer),
        beside ? { hardware: beside.hardware, devices: beside.devices } : survey(around, settings),
      ]);
      const variables = variablesForCode(host, settings);
      for (const name of [...settings.agent.env, ...settings.evaluation.env]) {
        if (!host.env[name]) observer.notice(`The configuration passes on ${name}, which is not set here.`);
      }
      return new Workbench(around, settings, project, sandbox, hardware, variables, devices, slot);
    } catch (error) {
      await slot.unlock();
      throw error;
    }
  }

  async close(): Promise<void> {
    try {
      this.sandbox.copies.discard();
      if (!holdsUnsaved(this.slot)) this.workspace.sweep();
    } finally {
      await this.slot.unlock();
    }
  }

  /** Where `commit` would be measured. */
  async testbedFor(commit: string): Promise<Testbed> {
    const { settings, project } = this;
    const setup =
      settings.setup === undefined
        ? null
        : await setupFingerprint(project.git, await project.snapshot(commit), settings, null);
    return { ...this.hardware, setup, sandbox: this.sandbox.kind };
  }

  /** Gives the next steps a clean checkout of `commit` and its environment, running setup if that is new. */
  async prepare(commit: string): Promise<Prepared> {
    const snapshot = await this.workspace.checkout(commit);
    this.#built = NOTHING_BUILT;
    this.#copiesDue = true;
    const { setup } = this.settings;
    if (setup === undefined) return { kind: "ready", snapshot };

    const context = [this.sandbox.kind, this.sandbox.paths.project];
    const fingerprint = await setupFingerprint(this.project.git, snapshot, this.settings, context);
    const failure = await withLock(
      this.#environments.dirOf(fingerprint),
      async () => (this.#environments.find(fingerprint) ? null : this.#build(setup, commit, fingerprint)),
      this.around.signal,
    );
    if (failure) return { kind: "setup-failed", result: failure };

    const built = this.#environments.find(fingerprint) ?? NOTHING_BUILT;
    this.#built = { ...built, inProject: built.inProject.filter(({ path }) => !snapshot.files.has(path)) };
    for (const folder of built.emptyFolders) {
      const path = join(this.workspace.dirs.checkout, folder);
      if (!existsSync(path)) mkdirSync(path, { recursive: true });
    }
    return { kind: "ready", snapshot };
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

  /**
   * `extra` is shown inside the project for this step alone. Evaluated code never runs without the devices, and its
   * time-out starts once it has them.
   */
  async run(step: Omit<Step, "inProject" | "inHome">, extra: Provision[] = [], held?: Hold): Promise<StepResult> {
    const { role } = step;
    const { signal, begin } = this.around;
    if (role === "evaluation") await this.refreshCopies();
    const own = role === "evaluation" || role === "holdout" ? await this.devices.hold(signal) : null;
    const hold = own ?? held;
    const inProject = [...this.sandbox.provisions, ...this.#built.inProject, ...extra];
    const env = {
      // The environment is read-only, so `uv run` must not try to update it.
      ...(this.#built !== NOTHING_BUILT && { UV_NO_SYNC: "1" }),
      ...this.#atScratch(step.env),
      ...(hold?.variables ?? (role !== "setup" && this.devices.hiding)),
    };
    const end = begin?.(PHASE_OF[role]);
    try {
      const launch = { env, gpus: hold?.gpus ?? "none", inProject, inHome: this.#built.inHome };
      return await stepRunner(this.sandbox, this.secrets, signal)({ ...step, ...launch });
    } finally {
      end?.();
      await own?.release();
    }
  }

  /** Makes the copies of `sandbox.copy` equal to their originals, once for each checkout. */
  async refreshCopies(): Promise<void> {
    if (this.#copiesDue) await this.sandbox.copies.reset(this.around.signal);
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
    return pointedAt(paths.project, env, this.around.host.projectDir, has);
  }

  async #build(setup: string, commit: string, fingerprint: string): Promise<StepResult | null> {
    const { host, observer } = this.around;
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
    this.#environments.save(fingerprint, strays, this.workspace.dirs.home, homeOf(host.env));
    await this.workspace.checkout(commit);
    return null;
  }
}

async function survey(around: Surroundings, settings: Settings): Promise<{ hardware: Hardware; devices: Devices }> {
  const gpus = await detectGpus(around.host.env);
  const devices = await Devices.open(around, settings.evaluation.gpus, gpus);
  return { hardware: await detectHardware(gpus), devices };
}
