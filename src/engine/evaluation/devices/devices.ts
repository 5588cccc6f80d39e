import type { Context } from "../../base/system/host.ts";
import type { GpuAccess } from "../../sandbox/sandbox.ts";
import type { Reservation } from "../executor.ts";
import { type Demand, type Device, demandOf, variablesShowing } from "../pure/devices.ts";
import type { Gpus } from "../pure/nvidia.ts";
import { deviceFilesOf } from "./hardware.ts";
import { takeDevices } from "./queue.ts";

/** The devices are free once every hold on them is released. */
export interface Hold extends Reservation {
  readonly devices: Device[];
}

/** One job's lease on the GPUs that its runs need, or on a CPU slot. No other job on the machine has them meanwhile. */
export class Devices {
  #holds = 0;
  #lease: Promise<Hold> | null = null;

  private constructor(
    private readonly context: Context,
    private readonly demand: Demand,
    /** A notice to give the first time that the job has to wait. */
    private advice: string | null,
    private readonly files: Map<string, string>,
  ) {}

  /** Throws a BlockedError if this machine has too few. */
  static async open(context: Context, wanted: number | undefined, gpus: Gpus): Promise<Devices> {
    const { env } = context.host;
    const demand = demandOf(wanted, gpus, env);
    const files = demand.kind === "GPU" && demand.partial ? await deviceFilesOf(env) : new Map<string, string>();
    const advice =
      wanted === undefined && demand.count > 1
        ? `Each evaluation holds all ${demand.count} GPUs, so lanes and tasks take turns. If a run needs only one, set "gpus: 1".`
        : null;
    return new Devices(context, demand, advice, files);
  }

  /** Waits its turn, unless this job holds the devices already. It throws when `signal` aborts. */
  async hold(signal: AbortSignal = this.context.signal): Promise<Hold> {
    this.#holds++;
    this.#lease ??= this.#take(signal);
    const lease = this.#lease;
    let released = false;
    const release = async (): Promise<void> => {
      if (released) return;
      released = true;
      if (--this.#holds > 0) return;
      this.#lease = null;
      await (await lease.catch(() => null))?.release();
    };
    try {
      return { ...(await lease), release };
    } catch (error) {
      await release();
      throw error;
    }
  }

  async #take(signal: AbortSignal): Promise<Hold> {
    const { demand, context } = this;
    const { kind, choices, count } = demand;
    let waited: (() => void) | undefined;
    const onWait = (): void => {
      if (waited) return;
      waited = context.begin?.("waiting") ?? (() => {});
      if (this.advice) context.observer.notice(this.advice);
      this.advice = null;
      context.observer.phase(`waiting for ${count === 1 ? `a ${kind}` : `${count} ${kind}s`}`);
    };
    signal.throwIfAborted();
    const pool = context.host.env.LOOPWRIGHT_DEVICE_POOL ?? "";
    const keys = choices.map(({ key }) => key);
    const taken = await takeDevices({ pool, keys, count, signal, onWait }).finally(() => waited?.());
    const devices = choices.filter(({ key }) => taken.has(key));
    return {
      devices,
      names: devices.map(({ name }) => name),
      variables: variablesShowing(demand, devices),
      gpus: this.#accessTo(devices),
      async release() {
        await Promise.all([...taken.values()].map((unlock) => unlock()));
      },
    };
  }

  #accessTo(devices: Device[]): GpuAccess {
    if (!this.demand.partial) return "all";
    if (this.demand.kind === "CPU slot") return "none";
    const files = devices.flatMap(({ uuid }) => this.files.get(uuid ?? "") ?? []);
    return files.length === devices.length ? files : "all";
  }
}
