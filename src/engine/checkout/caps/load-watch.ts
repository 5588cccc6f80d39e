import { statfsSync, writeFileSync } from "node:fs";
import { totalmem } from "node:os";
import { keepLooking } from "../../base/system/clock.ts";
import { readIfPresent } from "../../base/system/disk.ts";
import { figuresOf, ProcessTree } from "../../base/system/process-tree.ts";
import { sizeBytes } from "../../config/fields.ts";
import type { Settings } from "../../config/settings.ts";
import type { Started } from "../../sandbox/sandbox.ts";
import type { Excess } from "../../sandbox/step.ts";
import { sum } from "../../stats/sample.ts";

const LOOK_MS = 100;
/** Looking takes at most about this share of one core, until that would leave a second between two looks. */
const DUTY = 0.02;
const LONGEST_PAUSE_MS = 1000;
const MEMORY = "90%";
const PROCESSES = 4096;

export interface LoadCaps {
  memoryBytes: number;
  processes: number;
  threads: number;
}

/** In a container or a Slurm job, the kernel kills processes at a limit that may be below the machine's memory. */
export const totalMemory = (): number => Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);

export function loadCapsOf(
  { memory = MEMORY, processes = PROCESSES }: Settings["sandbox"],
  totalBytes = totalMemory(),
): LoadCaps {
  const kernel = (name: string) => Number(readIfPresent(`/proc/sys/kernel/${name}`)) || Number.POSITIVE_INFINITY;
  return {
    memoryBytes: sizeBytes(memory, totalBytes),
    processes,
    threads: Math.max(processes, Math.floor(Math.min(kernel("pid_max"), kernel("threads-max")) / 2)),
  };
}

/**
 * Holds one step to its caps on memory and processes, by looking at it. A cgroup needs rights that few users have, and
 * a limit on address space breaks CUDA, which reserves far more than it uses.
 */
export class LoadWatch {
  readonly #passed = new AbortController();
  /** Aborts when the step has passed a cap. */
  readonly signal = this.#passed.signal;
  excess: Excess | null = null;
  readonly #marked = new Set<string>();
  stop = (): void => {};

  constructor(private readonly caps: LoadCaps) {}

  start(started: Started): void {
    const tree = new ProcessTree(started.pid);
    this.stop = keepLooking(LOOK_MS, async (ended) => {
      const fromMs = performance.now();
      const excess = await this.#look(tree.members(), started);
      if (ended.aborted) return null;
      this.excess = excess;
      if (excess) this.#passed.abort();
      return excess ? null : Math.min(LONGEST_PAUSE_MS, Math.max(LOOK_MS, (performance.now() - fromMs) / DUTY));
    });
  }

  async #look(pids: string[], { memoryFolders }: Started): Promise<Excess | null> {
    const { memoryBytes, processes, threads } = this.caps;
    if (pids.length > processes) return { cap: "processes", limit: processes };
    for (const pid of pids) this.#mark(pid);
    const statuses = await Promise.all(pids.map((pid) => figuresOf(pid, "status")));
    if (sum(statuses.map(({ Threads = 0 }) => Threads)) > threads) return { cap: "threads", limit: threads };

    // Files that are mapped from a disk are left out, since the kernel can drop their pages.
    const inFolders = sum(memoryFolders().map(usedBytes));
    const atMost = 1024 * sum(statuses.map(({ RssAnon = 0, RssShmem = 0, VmSwap = 0 }) => RssAnon + RssShmem + VmSwap));
    if (atMost + inFolders <= memoryBytes) return null;
    // These figures are slower to get, and count a page that a data loader's workers share only once.
    const shares = await Promise.all(pids.map((pid) => figuresOf(pid, "smaps_rollup")));
    const own = 1024 * sum(shares.map(({ Pss = 0, Pss_Anon = Pss, SwapPss = 0 }) => Pss_Anon + SwapPss));
    const shared = Math.max(inFolders, 1024 * sum(shares.map(({ Pss_Shmem = 0 }) => Pss_Shmem)));
    return own + shared > memoryBytes ? { cap: "memory", limit: memoryBytes } : null;
  }

  /** If memory runs out all the same, as it can beside other work, the kernel kills a step and nothing of the person's. */
  #mark(pid: string): void {
    if (this.#marked.has(pid)) return;
    this.#marked.add(pid);
    try {
      writeFileSync(`/proc/${pid}/oom_score_adj`, "1000");
    } catch {
      // It has gone.
    }
  }
}

function usedBytes(folder: string): number {
  try {
    const { blocks, bfree, bsize } = statfsSync(folder);
    return (blocks - bfree) * bsize;
  } catch {
    return 0;
  }
}
