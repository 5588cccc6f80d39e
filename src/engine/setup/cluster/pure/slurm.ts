export interface Partition {
  name: string;
  isDefault: boolean;
  /** What its nodes have, as Slurm names it, such as `gpu:a100:4`. */
  gpus: string[];
}

/** The cluster that this machine can submit to. */
export interface Slurm {
  /** Those that take jobs. Null if the controller does not answer. */
  partitions: Partition[] | null;
  /** Whether this process is in a job, and so on a node that it may work on. */
  isInJob: boolean;
}

export const SINFO = ["sinfo", "--noheader", "--format=%P|%a|%G"];

/** sinfo prints a line for each kind of node in a partition. */
export function partitionsIn(listing: string): Partition[] {
  const partitions = new Map<string, Partition>();
  for (const [, name = "", mark, resources = ""] of listing.matchAll(/^([^|*\s]+)(\*?)\|up\|(.*)$/gm)) {
    const gpus = [...(partitions.get(name)?.gpus ?? []), ...(resources.match(/(?<=^|,)gpu:[^,(\s]+/g) ?? [])];
    partitions.set(name, { name, isDefault: mark === "*", gpus: [...new Set(gpus)] });
  }
  return [...partitions.values()];
}
