import { usersOfGpus } from "../../evaluation/devices/hardware.ts";
import type { GpuNeed } from "../../evaluation/pure/devices.ts";
import type { Gpus } from "../../evaluation/pure/nvidia.ts";
import { machineFindings } from "./machine.ts";
import { networkFindings } from "./network.ts";
import { gitFindings, nodePackageFindings, programFindings } from "./programs.ts";
import type { Finding } from "./pure/finding.ts";
import { gpuFindings } from "./pure/gpu.ts";
import { pythonFindings } from "./python.ts";
import type { Needs, Subject } from "./subject.ts";

/** The machine and the project's tools, as far as the project needs them. It changes nothing. */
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
