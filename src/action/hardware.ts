import { availableParallelism, cpus } from "node:os";
import { getExecOutput } from "@actions/exec";
import { gpu } from "systeminformation/gpu";
import { mem } from "systeminformation/mem";
import { BlockedError } from "../core/errors.ts";
import type { Testbed } from "../core/measurement.ts";
import { plural } from "../core/text/cut.ts";
import type { Environment } from "../ledger/git.ts";
import type { Variables } from "./variables.ts";

export type Hardware = Omit<Testbed, "sandbox" | "setup">;

/** A server's own display adapter is of no use for training. */
const OTHER_COMPUTE_VENDOR = /\bamd\b|advanced micro|apple/i;

export async function detectHardware(env: Environment): Promise<Hardware> {
  const [memory, cards] = await Promise.all([mem(), gpusOf(env)]);
  const cpu = `${cpus()[0]?.model.trim() || "unknown CPU"} (${plural(availableParallelism(), "thread")})`;
  return {
    cpu,
    memoryGb: Math.round((memory?.total ?? 0) / 2 ** 30),
    gpus: cards.map(({ model }) => model),
    gpuDriver: cards[0]?.driverVersion ?? null,
  };
}

/** The driver is asked first: the PCI bus also lists cards that a container cannot use, and lspci is often missing. */
async function gpusOf({
  PATH = "",
  LD_LIBRARY_PATH = "",
}: Environment): Promise<{ model: string; driverVersion?: string | undefined }[]> {
  const query = ["--query-gpu=name,driver_version", "--format=csv,noheader"];
  const nvidia = await getExecOutput("nvidia-smi", query, { silent: true, env: { PATH, LD_LIBRARY_PATH } }).catch(
    () => null,
  );
  if (!nvidia) return (await gpu().catch(() => [])).filter(({ vendor }) => OTHER_COMPUTE_VENDOR.test(vendor));
  const rows = nvidia.stdout.split("\n").filter((row) => row.trim() !== "");
  return rows
    .map((row) => row.split(",").map((cell) => cell.trim()))
    .map(([model = "", driverVersion]) => ({ model, driverVersion }));
}

/** The variables that show an evaluation `wanted` GPUs. Without a number it sees what the harness sees. */
export function gpuVariables(wanted: number | undefined, { gpus }: Hardware, env: Environment): Variables {
  if (wanted === undefined) return {};
  const visible =
    env.CUDA_VISIBLE_DEVICES?.split(",").filter((id) => id && id !== "-1") ?? gpus.map((_, index) => String(index));
  const usable = Math.min(visible.length, gpus.length);
  if (usable < wanted) {
    throw new BlockedError({
      reason: `The evaluation needs ${plural(wanted, "GPU")}, and this machine shows ${usable}.`,
      fix: "Check that nvidia-smi works here, choose another runner with runs-on, or lower gpus.",
    });
  }
  return { CUDA_VISIBLE_DEVICES: visible.slice(0, wanted).join(",") };
}
