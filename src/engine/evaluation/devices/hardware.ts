import { availableParallelism, cpus } from "node:os";
import { gpu } from "systeminformation/gpu";
import { mem } from "systeminformation/mem";
import { probe } from "../../base/system/probe.ts";
import type { Environment } from "../../base/system/process.ts";
import { plural } from "../../base/text/cut.ts";
import type { Testbed } from "../../records/measurement.ts";
import {
  CARD_QUERY,
  type CardUser,
  type Gpus,
  LOAD_QUERY,
  type Load,
  parseCards,
  parseDeviceFiles,
  parseLoads,
  parseUsers,
  QUERY_FORMAT,
  USER_QUERY,
} from "../pure/nvidia.ts";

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

export async function loadsOf(uuids: string[], env: Environment): Promise<Load[]> {
  const answer = await askDriver([LOAD_QUERY, QUERY_FORMAT, `--id=${uuids.join(",")}`], env);
  return parseLoads(answer?.stdout ?? "");
}

export async function deviceFilesOf(env: Environment): Promise<Map<string, string>> {
  return parseDeviceFiles((await askDriver(["-q"], env))?.stdout ?? "");
}
