import { availableParallelism, cpus } from "node:os";
import { gpu } from "systeminformation/gpu";
import { mem } from "systeminformation/mem";
import { gpuObstacle } from "../core/doctor/gpu.ts";
import {
  CARD_QUERY,
  type CardUser,
  type Gpus,
  parseCards,
  parseUsers,
  QUERY_FORMAT,
  USER_QUERY,
  visibleCards,
} from "../core/doctor/nvidia.ts";
import { BlockedError } from "../core/errors.ts";
import type { Testbed } from "../core/measurement.ts";
import { plural } from "../core/text/cut.ts";
import type { Environment } from "../ledger/git.ts";
import { probe } from "./probe.ts";
import type { Variables } from "./variables.ts";

export type Hardware = Omit<Testbed, "sandbox" | "setup">;

/** A server's own display adapter is of no use for training. */
const OTHER_COMPUTE_VENDOR = /\bamd\b|advanced micro|apple/i;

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

const askDriver = (query: string, { PATH, LD_LIBRARY_PATH }: Environment) =>
  probe(["nvidia-smi", query, QUERY_FORMAT], { PATH, LD_LIBRARY_PATH });

/** The driver is asked first: the PCI bus also lists cards that a container cannot use, and lspci is often missing. */
export async function detectGpus(env: Environment): Promise<Gpus> {
  const nvidia = await askDriver(CARD_QUERY, env);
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
  return parseUsers((await askDriver(USER_QUERY, env))?.stdout ?? "");
}

/** The variables that show an evaluation `wanted` GPUs. Without a number it sees what the harness sees. */
export function gpuVariables(wanted: number | undefined, gpus: Gpus, env: Environment): Variables {
  const setting = env.CUDA_VISIBLE_DEVICES;
  // Empty variables are not passed on, and this one hides every card.
  if (wanted === undefined) return setting === "" ? { CUDA_VISIBLE_DEVICES: "" } : {};
  const obstacle = gpuObstacle({ count: wanted, why: null }, gpus, setting);
  if (obstacle) throw new BlockedError(obstacle);
  const ids = visibleCards(gpus, setting).map(({ id }) => id);
  return {
    // The indexes are nvidia-smi's. By default CUDA counts from the fastest card instead.
    ...(setting === undefined && wanted > 0 && { CUDA_DEVICE_ORDER: "PCI_BUS_ID" }),
    CUDA_VISIBLE_DEVICES: ids.slice(0, wanted).join(","),
  };
}
