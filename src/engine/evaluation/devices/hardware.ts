import { existsSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { gpu } from "systeminformation/gpu";
import { mem } from "systeminformation/mem";
import { keepLooking } from "../../base/system/clock.ts";
import { type Environment, probe } from "../../base/system/process.ts";
import { plural } from "../../base/text/text.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import { setupFingerprint } from "../../checkout/setup-inputs.ts";
import type { Resources, Testbed } from "../../records/measurement.ts";
import type { Demand, Device } from "../pure/devices.ts";
import {
  CARD_QUERY,
  type CardUser,
  type Gpus,
  type Layout,
  LOAD_QUERY,
  type Load,
  parseCards,
  parseLayout,
  parseLoads,
  parseUsers,
  QUERY_FORMAT,
  USER_QUERY,
} from "../pure/nvidia.ts";

export type Hardware = Omit<Testbed, "sandbox" | "setup">;

/** A server's own display adapter is of no use for training. */
const OTHER_COMPUTE_VENDOR = /\bamd\b|advanced micro|apple/i;

/** After a reboot, /dev/nvidia-uvm is missing until a CUDA program makes it, which none can do in a sandbox. */
export const MAKE_UVM = ["nvidia-modprobe", "-u", "-c=0"];

/** The first sample waits a second, since the driver reports the last second's load, which was the previous holder's. */
const FIRST_MS = 1000;
const SLOWEST_MS = 5000;

export const describeCpu = (): string =>
  `${cpus()[0]?.model.trim() || "unknown CPU"} (${plural(availableParallelism(), "thread")})`;

export async function detectHardware({ cards }: Gpus): Promise<Hardware> {
  return {
    cpu: describeCpu(),
    memoryGb: Math.round(((await mem())?.total ?? 0) / 2 ** 30),
    gpus: cards.map(({ model }) => model),
    gpuDriver: cards[0]?.driver ?? null,
  };
}

/** Names what setup would build for a commit, on any machine. */
export async function setupOf({ settings, project }: Checkout, commit: string): Promise<Testbed["setup"]> {
  return settings.setup === undefined
    ? null
    : setupFingerprint(project.git, await project.snapshot(commit), settings, null);
}

export async function testbedOf(checkout: Checkout, commit: string, hardware: Hardware): Promise<Testbed> {
  return { ...hardware, setup: await setupOf(checkout, commit), sandbox: checkout.sandbox.kind };
}

const askDriver = (args: string[], { PATH, LD_LIBRARY_PATH }: Environment) =>
  probe(["nvidia-smi", ...args], { PATH, LD_LIBRARY_PATH });

/** The driver is asked first: the PCI bus also lists cards that a container cannot use, and lspci is often missing. */
export async function detectGpus(env: Environment): Promise<Gpus> {
  const nvidia = await askDriver([CARD_QUERY, QUERY_FORMAT], env);
  if (nvidia) return parseCards(nvidia.output, !nvidia.ok);
  const others = (await gpu().catch(() => [])).filter(({ vendor }) => OTHER_COMPUTE_VENDOR.test(vendor));
  const unknown = { uuid: null, totalMib: null, freeMib: null, busyPercent: null };
  return {
    cards: others.map(({ model, driverVersion }, index) => ({
      index,
      model,
      driver: driverVersion ?? null,
      ...unknown,
    })),
    fault: null,
  };
}

export async function usersOfGpus(env: Environment): Promise<CardUser[]> {
  return parseUsers((await askDriver([USER_QUERY, QUERY_FORMAT], env))?.stdout ?? "");
}

/** Empty unless some are whole NVIDIA cards. */
async function loadsOf(devices: Device[], env: Environment): Promise<Load[]> {
  const uuids = devices.flatMap(({ uuid }) => uuid ?? []);
  const answer = uuids.length > 0 ? await askDriver([LOAD_QUERY, QUERY_FORMAT, `--id=${uuids.join(",")}`], env) : null;
  return parseLoads(answer?.stdout ?? "");
}

/** An idle card reports a few MiB, and a program with a CUDA context takes hundreds. */
const IDLE_MIB = 300;

/**
 * Whether some program holds any memory on these cards, which is reason enough to leave a card that a job could do
 * without. In a container the driver lists no program, but still counts its memory.
 */
export async function holdAnyMemory(devices: Device[], env: Environment): Promise<boolean> {
  return (await loadsOf(devices, env)).some(({ usedMib }) => (usedMib ?? 0) > IDLE_MIB);
}

/** The ids of the cards that some program is working on. A desktop holds a little memory all day, and does not count. */
export async function busyCards(env: Environment): Promise<string[]> {
  return (await detectGpus(env)).cards.flatMap(({ uuid, totalMib, freeMib, busyPercent }) => {
    if (uuid === null || totalMib === null || freeMib === null) return [];
    const usedMib = totalMib - freeMib;
    // The driver keeps up to 1 GiB of a card for itself, and its load is that of the last second.
    return usedMib > Math.max(2 * 1024, totalMib / 10) || (usedMib > 1024 && (busyPercent ?? 0) > 30) ? uuid : [];
  });
}

/** The driver is asked only where some of its cards are to be singled out. */
export async function layoutFor({ kind, selects }: Demand, env: Environment): Promise<Layout> {
  const report = kind === "GPU" && selects ? await askDriver(["-q"], env) : null;
  return parseLayout(report?.stdout ?? "");
}

/**
 * CUDA needs /dev/nvidia-uvm, which nvidia-smi does without. After a reboot the first CUDA program has a setuid helper
 * make it, and no such helper works in a sandbox. False if the file is still missing.
 */
export async function prepareDriver({ PATH }: Environment): Promise<boolean> {
  const isReady = () => !existsSync("/dev/nvidiactl") || existsSync("/dev/nvidia-uvm");
  if (!isReady()) await probe(MAKE_UVM, { PATH });
  return isReady();
}

/** Samples the cards of one run, often at first and then seldom. It never fails a run and nothing waits for it. */
export class Gauge {
  readonly #stopSampling: () => void;
  #peakMib: number | null = null;
  #totalMib: number | undefined;
  #latestPeakMib: number | null = null;
  #busy = { percentMs: 0, ms: 0 };

  constructor(
    private readonly devices: Device[],
    env: Environment,
  ) {
    let pauseMs = FIRST_MS;
    this.#stopSampling = keepLooking(pauseMs, async () => {
      for (const load of await loadsOf(devices, env)) this.#add(load, pauseMs);
      pauseMs = Math.min(SLOWEST_MS, pauseMs * 1.1);
      return pauseMs;
    });
  }

  /** Returns a function that gives the peak of GPU memory since this call. */
  peakFromNow(): () => number | null {
    this.#latestPeakMib = null;
    return () => this.#latestPeakMib;
  }

  stop(): Resources {
    this.#stopSampling();
    const { percentMs, ms } = this.#busy;
    return {
      devices: this.devices.map(({ name }) => name),
      peakGpuMib: this.#peakMib,
      totalGpuMib: this.#totalMib,
      meanGpuPercent: ms > 0 ? Math.round(percentMs / ms) : null,
    };
  }

  /** `ms` is the time that the sample stands for. */
  #add({ usedMib, busyPercent, totalMib }: Load, ms: number): void {
    if (totalMib !== null) this.#totalMib = Math.min(this.#totalMib ?? totalMib, totalMib);
    if (usedMib !== null) this.#peakMib = Math.max(this.#peakMib ?? 0, usedMib);
    if (usedMib !== null) this.#latestPeakMib = Math.max(this.#latestPeakMib ?? 0, usedMib);
    if (busyPercent !== null)
      this.#busy = { percentMs: this.#busy.percentMs + busyPercent * ms, ms: this.#busy.ms + ms };
  }
}
