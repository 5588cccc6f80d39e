import { dirname } from "node:path";
import { mem } from "systeminformation/mem";
import { ENOUGH, roomAt } from "../../base/system/room.ts";
import { loadCapsOf, totalMemory } from "../../checkout/caps/load-watch.ts";
import { runsHere, sharesFolders } from "../../config/executor.ts";
import type { Settings } from "../../config/settings.ts";
import { describeCpu, detectGpus, usersOfGpus } from "../../evaluation/devices/hardware.ts";
import type { GpuNeed } from "../../evaluation/pure/devices.ts";
import type { Gpus } from "../../evaluation/pure/nvidia.ts";
import { cudaFindings } from "./cuda.ts";
import { networkFindings } from "./network.ts";
import { gitFindings, nodePackageFindings, programFindings } from "./programs.ts";
import { blocker, type Finding, formatGib, ok, warning } from "./pure/finding.ts";
import { gpuFindings } from "./pure/gpu.ts";
import { pythonFindings } from "./python.ts";
import type { Needs, Subject } from "./subject.ts";

/** Checks the devices and the tools that one evaluation needs. It changes no file of the person's. */
export async function auditMachine(
  subject: Subject,
  { programs }: Needs,
  gpuNeed: GpuNeed,
  gpus: Gpus,
): Promise<Finding[]> {
  const { host, settings } = subject;
  const inArea = (wanted: string) =>
    programs.filter(({ area }) => area === wanted).map((program) => programFindings(subject, program));
  const mayUseGpus = runsHere(settings) && settings.evaluation.gpus !== 0;
  const users = gpus.cards.some(({ uuid }) => uuid) ? await usersOfGpus(host.env) : [];
  const groups = await Promise.all([
    runsHere(settings) ? capFindings(settings.sandbox) : [],
    mayUseGpus ? gpuFindings(gpuNeed, gpus, users, host.env) : [],
    mayUseGpus ? cudaFindings(subject, gpuNeed, gpus) : [],
    gitFindings(subject),
    ...inArea("python"),
    sharesFolders(settings) ? pythonFindings(subject) : [],
    ...inArea("node"),
    programs.some(({ area }) => area === "node") ? nodePackageFindings(subject) : [],
    ...inArea("java"),
    ...inArea("containers"),
    networkFindings(subject),
  ]);
  return groups.flat();
}

const GIB = 2 ** 30;
const LOW_DISK_BYTES = 2 * GIB;
const LOW_MEMORY_BYTES = 0.5 * GIB;

export async function machineFindings(cacheDir: string): Promise<Finding[]> {
  const memory = await mem();
  const total = totalMemory();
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

function capFindings(sandbox: Settings["sandbox"]): Finding[] {
  const total = totalMemory();
  if (loadCapsOf(sandbox, total).memoryBytes <= total) return [];
  const text = `sandbox.memory is ${sandbox.memory}, and this machine has ${formatGib(total)}, so the cap stops no run.`;
  return [warning("memory", text, "Lower it, or write a share such as 90%.")];
}

export function diskFinding(cacheDir: string): Finding {
  const { bytes, files } = roomAt(cacheDir);
  const text = `${formatGib(bytes)} free for the cache, ${dirname(cacheDir)}`;
  const fix = "Free some, lower artifact-caps.runner-gb, or move the cache with LOOPWRIGHT_CACHE_DIR.";
  if (bytes < ENOUGH.bytes) return blocker("disk", `Only ${text}.`, fix);
  if (files < ENOUGH.files) return blocker("disk", `${text}, but only ${files} inodes are left.`, fix);
  return bytes < LOW_DISK_BYTES ? warning("disk", `Only ${text}.`, fix) : ok("disk", text);
}

export const NO_GPUS: Gpus = { cards: [], fault: null };

/** This machine's GPUs, unless runs happen elsewhere. */
export const gpusFor = async ({ host, settings }: Pick<Subject, "host" | "settings">): Promise<Gpus> =>
  runsHere(settings) ? detectGpus(host.env) : NO_GPUS;
