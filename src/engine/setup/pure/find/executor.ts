import { InputError } from "../../../base/errors.ts";
import { plural } from "../../../base/text/text.ts";
import type { ExecutorSettings } from "../../../config/executor.ts";
import type { Partition, Slurm } from "../../cluster/pure/slurm.ts";
import type { Answers } from "../installed/answers.ts";

/** The partitions with GPUs, and the default one. The first is the one to propose. */
export function partitionsToOffer(slurm: Slurm | null | undefined, wantsGpu: boolean): Partition[] {
  const rank = ({ gpus, isDefault }: Partition) => Number(wantsGpu && gpus.length > 0) * 2 + Number(isDefault);
  const offered = (slurm?.partitions ?? []).filter(({ gpus, isDefault }) => gpus.length > 0 || isDefault);
  return offered.sort((a, b) => rank(b) - rank(a));
}

export const describePartition = ({ name, gpus }: Partition): string => `${name} (${gpus.join(", ") || "no GPU"})`;

/** The executor that the flags name, or else the cluster that this machine belongs to. */
export function executorOf(
  said: Partial<Answers>,
  slurm: Slurm | null | undefined,
  wantsGpu: boolean,
): ExecutorSettings | undefined {
  const { partition, sbatch = [], host = [], prelude, checkout } = said;
  const implied = partition !== undefined || sbatch.length > 0 ? "slurm" : host.length > 0 ? "ssh" : undefined;
  const kind = said.executor ?? implied ?? (slurm?.partitions && !slurm.isInJob ? "slurm" : undefined);
  const misplaced = [
    kind !== "slurm" && partition !== undefined && "--partition goes with --executor slurm",
    kind !== "slurm" && sbatch.length > 0 && "--sbatch goes with --executor slurm",
    kind === "local" && host.length > 0 && "--host goes with --executor slurm or ssh",
    (kind ?? "local") === "local" && prelude !== undefined && "--prelude goes with --executor slurm or ssh",
    host.length === 0 && checkout !== undefined && "--checkout goes with --host",
  ].find(Boolean);
  if (misplaced) throw new InputError(`${misplaced}. Give that, or leave it out.`);
  switch (kind) {
    case undefined:
    case "local":
      return kind && { kind };
    case "ssh":
      if (host.length === 0) throw new InputError("--executor ssh needs its machines. Add --host box1,box2.");
      return { kind, hosts: host, prelude, checkout };
    case "slurm": {
      if (host.length > 1) throw new InputError(`Slurm takes one login node, and --host names ${host.length}.`);
      const isChosen = host.length > 0 || sbatch.some((option) => /^(--partition|-p)/.test(option));
      const name = partition ?? (isChosen ? undefined : partitionsToOffer(slurm, wantsGpu)[0]?.name);
      const args = [...(name ? [`--partition=${name}`] : []), ...sbatch];
      return { kind, args: args.length > 0 ? args : undefined, host: host[0], prelude, checkout };
    }
  }
}

/** The partition that jobs would go to, if it is one of this machine's cluster. */
export function partitionOf({ args = [], host }: ExecutorSettings, slurm: Slurm | null | undefined) {
  return host ? undefined : slurm?.partitions?.find(({ name }) => args.includes(`--partition=${name}`));
}

export function describeExecutor({ kind, args = [], host, hosts = [] }: ExecutorSettings, gpus = 1): string {
  switch (kind) {
    case "local":
      return "this machine";
    case "ssh":
      return `${hosts.join(", ")}, over SSH`;
    case "slurm": {
      const terms = [...args, gpus > 0 ? plural(gpus, "GPU") : "no GPU"];
      return `Slurm${host ? `, through ${host}` : ""} (${terms.join(", ")})`;
    }
  }
}
