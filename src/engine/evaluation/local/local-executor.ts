import { randomUUID } from "node:crypto";
import { durationMs } from "../../base/duration.ts";
import { type Context, SILENT } from "../../base/system/host.ts";
import { totalMemory } from "../../checkout/caps/load-watch.ts";
import type { Checkout, StepOutcome } from "../../checkout/checkout.ts";
import { filesLoadedBy, textOf, treeAt } from "../../checkout/tree.ts";
import { hardwareOf, isFailure, type Measurement, type Testbed } from "../../records/measurement.ts";
import { variablesMissed } from "../../report/advice.ts";
import { shell } from "../../sandbox/step.ts";
import { Devices } from "../devices/devices.ts";
import { detectGpus, detectHardware, type Hardware, testbedOf } from "../devices/hardware.ts";
import {
  type Executor,
  type Following,
  type Handle,
  HardwareGoneError,
  type Reservation,
  type Run,
  type RunSpec,
  type TrialSpec,
  type Watch,
} from "../executor.ts";
import { type Gpus, visibleCards } from "../pure/nvidia.ts";
import { evaluate, trialVariables } from "./evaluate.ts";
import { checkHoldout } from "./holdout.ts";
import { outputToStore, Recording, reread } from "./reread.ts";
import { undisturbed } from "./undisturbed.ts";

/** The share of the machine's or the container's memory that runs beside each other may expect to take. */
const MEMORY_SHARE = 0.7;

/** Runs evaluations as child processes in the job's own checkout, which it leaves as their commands left it. */
export class LocalExecutor implements Executor {
  readonly keepsApart = false;
  readonly #runs = new Map<string, { result: Promise<Run>; stop: AbortController; watch?: Watch | undefined }>();

  private constructor(
    private readonly checkout: Checkout,
    private readonly hardware: Hardware,
    private readonly devices: Devices,
  ) {}

  /**
   * Throws a BlockedError if this machine has too few devices. `isAllocated`: a scheduler has given this process its
   * cards, so it takes just those, and the node's others are no part of its testbed. `found` is given on the far side.
   */
  static async open(
    checkout: Checkout,
    found?: { gpus: Gpus; isAllocated: boolean; data: string | undefined },
  ): Promise<LocalExecutor> {
    const { context, settings } = checkout;
    const { env } = context.host;
    const { gpus, isAllocated } = found ?? { gpus: await detectGpus(env), isAllocated: false };
    const wanted = isAllocated && settings.evaluation.gpus !== 0 ? undefined : settings.evaluation.gpus;
    const devices = await Devices.open(
      context,
      wanted,
      gpus,
      checkout.sandbox.kind,
      found && !isAllocated ? "shared" : "own",
    );
    const given = wanted === 0 ? [] : visibleCards(gpus, env.CUDA_VISIBLE_DEVICES).map(({ card }) => card);
    const hardware = await detectHardware(isAllocated ? { ...gpus, cards: given } : gpus);
    const share = isAllocated && { memoryGb: Math.ceil(totalMemory() / 2 ** 30) };
    return new LocalExecutor(checkout, { ...hardware, ...share, ...(found?.data && { data: found.data }) }, devices);
  }

  testbedFor(commit: string): Promise<Testbed> {
    return testbedOf(this.checkout, commit, this.hardware);
  }

  async submit(spec: RunSpec): Promise<Handle> {
    const [id, stop] = [randomUUID(), new AbortController()];
    const watchOf = () => this.#runs.get(id)?.watch;
    const result = this.#run(spec, AbortSignal.any([stop.signal, this.checkout.context.signal]), watchOf);
    // A failure must not count as unhandled before `follow` throws it.
    result.catch(() => {});
    this.#runs.set(id, { result, stop });
    return { id };
  }

  async follow({ id }: Handle, { watch }: Following = {}): Promise<Run | null> {
    const run = this.#runs.get(id);
    if (run) run.watch = watch;
    return run?.result.finally(() => this.#runs.delete(id)) ?? null;
  }

  async cancel({ id }: Handle): Promise<void> {
    const run = this.#runs.get(id);
    run?.stop.abort();
    await run?.result.catch(() => {});
  }

  reserve(signal?: AbortSignal): Promise<Reservation> {
    return this.devices.hold(signal);
  }

  async width(memoryMb?: number): Promise<number> {
    const fitting = memoryMb ? Math.floor((MEMORY_SHARE * totalMemory()) / 2 ** 20 / memoryMb) : Infinity;
    return Math.max(1, Math.min(this.devices.width, fitting));
  }

  async beside(place: number, context: Context): Promise<Executor> {
    return new LocalExecutor(await this.checkout.another(context), this.hardware, this.devices.spare(place, context));
  }

  close(): Promise<void> {
    return this.checkout.close();
  }

  /** A trial gets a checkout of its own, so it cannot pass files to the agent or the evaluation. */
  async trial(spec: TrialSpec, signal: AbortSignal): Promise<StepOutcome> {
    const own = await this.checkout.another({ ...this.checkout.context, observer: SILENT, signal });
    return this.trialIn(own, spec, signal).finally(() => own.close());
  }

  async trialIn(own: Checkout, spec: TrialSpec, signal: AbortSignal): Promise<StepOutcome> {
    const { commit, grant, edits, command, timeout } = spec;
    await own.allow(grant);
    if ((await own.prepare(commit, edits)).failure) throw new Error("Setup failed in the trial's workspace.");
    const env = trialVariables(own, spec);
    const devices = await this.devices.hold(signal);
    this.checkout.context.observer.phase("trial run");
    const step = { role: "evaluation" as const, argv: shell(command), env, timeoutMs: durationMs(timeout) };
    return own.run(step, { devices }).finally(devices.release);
  }

  async #run(spec: RunSpec, signal: AbortSignal, watchOf: () => Watch | undefined): Promise<Run> {
    const { checkout, devices } = this;
    const { commit } = spec;
    const testbed = await this.testbedFor(commit);
    if (spec.on !== undefined && spec.on !== hardwareOf(testbed)) throw new HardwareGoneError();
    await checkout.allow(spec.grant);
    if (!spec.footprint) await checkHoldout(checkout, commit);
    const again = spec.reread ? await reread(checkout, commit, testbed, spec.reread.output) : null;
    if (again)
      checkout.context.observer.notice("Only the reading has changed, so the baseline's stored output is read again.");
    let recording: Recording | undefined;
    const attempt = (signal: AbortSignal, onStart: () => void) => {
      recording = spec.reread && new Recording();
      return evaluate(checkout, spec, { devices, testbed, recording, signal, onStart, watchOf });
    };
    const run =
      again?.run ?? (await undisturbed(checkout.settings.evaluation, checkout.context.observer, signal, attempt));
    const recorded = again?.recorded ?? recording?.masked((text) => checkout.secrets.mask(text));
    return {
      ...run,
      measurement: spec.isBaseline ? await withUnsetVariables(checkout, commit, run.measurement) : run.measurement,
      output: recorded ? await outputToStore(checkout, run, recorded) : "",
    };
  }
}

/** Notes on a failed command which of this machine's variables it seems to have missed. */
async function withUnsetVariables(checkout: Checkout, commit: string, measurement: Measurement): Promise<Measurement> {
  const failure = measurement.checks.find((check) => isFailure(check) && check.seconds > 0);
  if (!failure) return measurement;
  const tree = await treeAt(checkout.project, commit);
  const code = `${failure.name}\n${await textOf(tree, await filesLoadedBy(tree, failure.name))}`;
  const unset = Object.entries(checkout.context.host.env).flatMap(([name, value]) =>
    value && !(name in checkout.variables) ? [name] : [],
  );
  const withheld = variablesMissed(unset, measurement.failureLog, code);
  const checks = measurement.checks.map((check) => (check === failure ? { ...check, withheld } : check));
  return withheld.length > 0 ? { ...measurement, checks } : measurement;
}
