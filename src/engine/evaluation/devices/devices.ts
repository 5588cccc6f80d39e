import type { Surroundings } from "../../base/system/host.ts";
import type { GpuAccess } from "../../sandbox/sandbox.ts";
import type { Variables } from "../../sandbox/variables.ts";
import { type Demand, type Device, demandOf, variablesShowing } from "../pure/devices.ts";
import type { Gpus } from "../pure/nvidia.ts";
import { deviceFilesOf } from "./hardware.ts";
import { takeDevices } from "./queue.ts";

export interface Hold {
  readonly devices: Device[];
  /** What shows a step these devices and no others. */
  readonly variables: Variables;
  readonly gpus: GpuAccess;
  /** The devices are free once every hold on them is released. A second call does nothing. */
  release(): Promise<void>;
}

/** One job's lease on the GPUs that its runs need, or on a CPU slot. No other job on the machine has them meanwhile. */
export class Devices {
  #holds = 0;
  #lease: Promise<Hold> | null = null;

  private constructor(
    private readonly around: Surroundings,
    private readonly demand: Demand,
    /** Said at the first wait. */
    private advice: string | null,
    private readonly files: Map<string, string>,
    /** For a step that holds nothing. Without a sandbox, only this keeps it off another job's card. */
    readonly hiding: Variables,
  ) {}

  /** Throws a BlockedError if this machine has too few. */
  static async open(around: Surroundings, wanted: number | undefined, gpus: Gpus): Promise<Devices> {
    const { env } = around.host;
    const demand = demandOf(wanted, gpus, env);
    const files = demand.kind === "GPU" && demand.partial ? await deviceFilesOf(env) : new Map<string, string>();
    const advice =
      wanted === undefined && demand.count > 1
        ? `Each evaluation holds all ${demand.count} GPUs, so lanes and tasks take turns. If a run needs only one, set "gpus: 1".`
        : null;
    return new Devices(around, demand, advice, files, gpus.cards.length > 0 ? { CUDA_VISIBLE_DEVICES: "" } : {});
  }

  /** Waits its turn, unless this job holds the devices already. It throws when `signal` aborts. */
  async hold(signal: AbortSignal = this.around.signal): Promise<Hold> {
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
    const { demand, around } = this;
    const { kind, choices, count } = demand;
    let waited: (() => void) | undefined;
    const onWait = (): void => {
      if (waited) return;
      waited = around.begin?.("waiting") ?? (() => {});
      if (this.advice) around.observer.notice(this.advice);
      this.advice = null;
      around.observer.phase(`waiting for ${count === 1 ? `a ${kind}` : `${count} ${kind}s`}`);
    };
    signal.throwIfAborted();
    const pool = around.host.env.LOOPWRIGHT_DEVICE_POOL ?? "";
    const keys = choices.map(({ key }) => key);
    const taken = await takeDevices({ pool, keys, count, signal, onWait }).finally(() => waited?.());
    const devices = choices.filter(({ key }) => taken.has(key));
    return {
      devices,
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
