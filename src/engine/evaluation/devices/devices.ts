import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "../../base/system/host.ts";
import { listSome } from "../../base/text/text.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { Reservation } from "../executor.ts";
import { type Demand, type Device, demandOf, type Showing, showing } from "../pure/devices.ts";
import type { Gpus } from "../pure/nvidia.ts";
import { busyCards, holdAnyMemory, layoutFor, prepareDriver } from "./hardware.ts";
import { Holds } from "./holds.ts";
import { takeDevices } from "./queue.ts";

/** Long enough for a job that waits in the queue to take a device that has just been released. */
const GIVE_WAY_MS = 50;
const BUSY_RETRY_MS = 10_000;

const IN_USE_RETRY_MS = 3000;

/**
 * `own`: the person has chosen this machine's cards. `shared`: it is a machine of a pool, where others work too.
 * `spare`: the job could do without these devices, so it leaves them to anybody else who wants them.
 */
type Use = "own" | "shared" | "spare";

/** The devices are free once every hold on them is released. */
export interface Hold extends Reservation {
  readonly devices: Device[];
}

/** One job's lease on the GPUs that its runs need, or on a CPU slot. No other job on the machine has them meanwhile. */
export class Devices {
  readonly #holds = new Holds<Hold>();

  private constructor(
    private readonly context: Context,
    private readonly demand: Demand,
    /** A notice to give the first time that the job has to wait. */
    private advice: string | null,
    private readonly show: (held: Device[]) => Showing,
    private readonly use: Use,
  ) {}

  /** Throws a BlockedError if this machine has too few. */
  static async open(
    context: Context,
    wanted: number | undefined,
    gpus: Gpus,
    sandbox: Sandbox["kind"],
    use: Use = "own",
  ): Promise<Devices> {
    const { env } = context.host;
    const demand = demandOf(wanted, gpus, env);
    const layout = await layoutFor(demand, env);
    const advice =
      wanted === undefined && demand.count > 1
        ? `Each evaluation holds all ${demand.count} GPUs, so lanes and tasks take turns. If a run needs only one, set "gpus: 1".`
        : null;
    return new Devices(context, demand, advice, (held) => showing(demand, held, layout, sandbox !== "none"), use);
  }

  /** How many runs the machine has devices for. */
  get width(): number {
    return Math.floor(this.demand.choices.length / this.demand.count);
  }

  /** A lease on the devices at this place among the `width`, for a further run of the same job. */
  spare(place: number, context: Context): Devices {
    const { choices, count } = this.demand;
    const demand = { ...this.demand, choices: choices.slice(place * count, (place + 1) * count) };
    return new Devices(context, demand, null, this.show, "spare");
  }

  /** Waits its turn, unless this job holds the devices already. It throws when `signal` aborts. */
  hold(signal: AbortSignal = this.context.signal): Promise<Hold> {
    return this.#holds.add(() => {
      switch (this.use) {
        case "own":
          return this.#take(signal);
        case "shared":
          return this.#takeShared(signal);
        case "spare":
          return this.#takeSpare(signal);
      }
    });
  }

  /** Whether a run could start now, on cards that nobody else's program is using. */
  async areFree(): Promise<boolean> {
    const idle = await this.#idle();
    if (idle.length < this.demand.count) return false;
    const taken = new AbortController();
    const hold = await this.#take(taken.signal, idle, () => taken.abort()).catch(() => null);
    await hold?.release();
    return hold !== null;
  }

  async #idle(): Promise<Device[]> {
    const { kind, choices } = this.demand;
    const busy = kind === "GPU" ? await busyCards(this.context.host.env) : [];
    return choices.filter(({ uuid }) => uuid === null || !busy.includes(uuid));
  }

  /** Takes cards that nobody is working on, and waits if there are none. */
  async #takeShared(signal: AbortSignal): Promise<Hold> {
    for (;;) {
      const idle = await this.#idle();
      // A busy card may be a run of Loopwright's, whose queue is fair.
      const hold = await this.#take(signal, idle.length < this.demand.count ? undefined : idle);
      const unused = await this.#idle();
      if (hold.devices.every((device) => unused.includes(device))) return hold;
      await hold.release();
      this.context.observer.phase(`waiting for another program to leave ${listSome(hold.names)}`);
      await sleep(IN_USE_RETRY_MS, undefined, { signal });
    }
  }

  /** The lease knows only Loopwright's own jobs, so the driver is asked whether a colleague's program is on the cards. */
  async #takeSpare(signal: AbortSignal): Promise<Hold> {
    for (let pauseMs = GIVE_WAY_MS; ; pauseMs = BUSY_RETRY_MS) {
      await sleep(pauseMs, undefined, { signal });
      const hold = await this.#take(signal);
      if (!(await holdAnyMemory(hold.devices, this.context.host.env))) return hold;
      await hold.release();
    }
  }

  async #take(signal: AbortSignal, choices = this.demand.choices, onTaken = () => {}): Promise<Hold> {
    const { demand, context } = this;
    const { kind, count } = demand;
    let waited: (() => void) | undefined;
    const onWait = (): void => {
      onTaken();
      if (waited) return;
      waited = context.begin?.("waiting") ?? (() => {});
      if (this.advice) context.observer.notice(this.advice);
      this.advice = null;
      context.observer.phase(`waiting for ${count === 1 ? `a ${kind}` : `${count} ${kind}s`}`);
    };
    signal.throwIfAborted();
    if (kind === "GPU") await prepareDriver(context.host.env);
    const pool = context.host.env.LOOPWRIGHT_DEVICE_POOL ?? "";
    const keys = choices.map(({ key }) => key);
    const taken = await takeDevices({ pool, keys, count, signal, onWait }).finally(() => waited?.());
    const devices = choices.filter(({ key }) => taken.has(key));
    return {
      devices,
      names: devices.map(({ name }) => name),
      ...this.show(devices),
      async release() {
        await Promise.all([...taken.values()].map((unlock) => unlock()));
      },
    };
  }
}
