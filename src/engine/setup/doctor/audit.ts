import { existsSync, statfsSync } from "node:fs";
import { dirname } from "node:path";
import { mem } from "systeminformation/mem";
import { describeCpu, usersOfGpus } from "../../evaluation/devices/hardware.ts";
import type { GpuNeed } from "../../evaluation/pure/devices.ts";
import type { Gpus } from "../../evaluation/pure/nvidia.ts";
import { networkFindings } from "./network.ts";
import { gitFindings, nodePackageFindings, programFindings } from "./programs.ts";
import { blocker, type Finding, formatGib, ok, warning } from "./pure/finding.ts";
import { gpuFindings } from "./pure/gpu.ts";
import { pythonFindings } from "./python.ts";
import type { Needs, Subject } from "./subject.ts";

/** Checks the machine and the tools that the project needs. It changes nothing. */
export async function auditMachine(
  subject: Subject,
  { programs }: Needs,
  gpuNeed: GpuNeed,
  gpus: Gpus,
): Promise<Finding[]> {
  const { host, settings, cacheDir } = subject;
  const inArea = (wanted: string) =>
    programs.filter(({ area }) => area === wanted).map((program) => programFindings(subject, program));
  const users = gpus.cards.some(({ uuid }) => uuid) ? await usersOfGpus(host.env) : [];
  const groups = await Promise.all([
    machineFindings(cacheDir),
    settings.evaluation.gpus === 0 ? [] : gpuFindings(gpuNeed, gpus, users, host.env.CUDA_VISIBLE_DEVICES),
    gitFindings(subject),
    ...inArea("python"),
    pythonFindings(subject),
    ...inArea("node"),
    programs.some(({ area }) => area === "node") ? nodePackageFindings(subject) : [],
    ...inArea("java"),
    ...inArea("containers"),
    networkFindings(subject),
  ]);
  return groups.flat();
}

const GIB = 2 ** 30;
/** Below this, not even a checkout and a result can be relied on to fit. */
const LEAST_DISK_BYTES = 0.1 * GIB;
const LOW_DISK_BYTES = 2 * GIB;
const LOW_MEMORY_BYTES = 0.5 * GIB;

export async function machineFindings(cacheDir: string): Promise<Finding[]> {
  const memory = await mem();
  // In a container, the kernel kills processes at the cgroup's limit, which may be below the machine's memory.
  const total = Math.min(memory?.total ?? 0, process.constrainedMemory() || Number.POSITIVE_INFINITY);
  const available = Math.min(memory?.available ?? total, total);
  const text = `${formatGib(available)} available of ${formatGib(total)}`;
  return [
    ok("cpu", describeCpu()),
    available < LOW_MEMORY_BYTES
      ? warning("memory", text, "Stop other work here, or runs may be killed.")
      : ok("memory", text),
    diskFinding(cacheDir),
  ];
}

export function diskFinding(cacheDir: string): Finding {
  let folder = cacheDir;
  while (!existsSync(folder)) folder = dirname(folder);
  const { bavail, bsize, files, ffree } = statfsSync(folder);
  const text = `${formatGib(bavail * bsize)} free for the cache, ${dirname(cacheDir)}`;
  const fix = "Free some, lower artifact-caps.runner-gb, or move the cache with LOOPWRIGHT_CACHE_DIR.";
  if (bavail * bsize < LEAST_DISK_BYTES) return blocker("disk", `Only ${text}.`, fix);
  // A file system that allocates inodes on demand reports a total of zero.
  if (files > 0 && ffree === 0) return blocker("disk", `${text}, but no inode is left.`, fix);
  return bavail * bsize < LOW_DISK_BYTES ? warning("disk", `Only ${text}.`, fix) : ok("disk", text);
}
