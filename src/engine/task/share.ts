import type { TaskState } from "../state/state.ts";

export interface Shares {
  /** How many more leases the task may take. */
  own: number;
  /** The issues of other tasks that may take one. */
  due: number[];
}

/**
 * Hands out the places under `max-lanes` one by one, each to the task that holds fewest, and among equals to the one
 * that has waited longest. Every task works this out alike from the ledgers, so they need no lock.
 */
export function shareOut(task: TaskState, rivals: TaskState[], wants: (task: TaskState) => number): Shares {
  const all = [task, ...rivals].map((it) => ({ task: it, held: it.lanes.leases.length, given: 0, wanted: wants(it) }));
  if (task.settings.maxLanes === undefined) return { own: Number.POSITIVE_INFINITY, due: [] };
  const caps = all.flatMap(({ task, held, wanted }) => (held + wanted > 0 && task.settings.maxLanes) || []);
  const held = all.reduce((sum, it) => sum + it.held, 0);
  for (let free = Math.min(task.settings.maxLanes, ...caps) - held; free > 0; free--) {
    const [next] = all
      .filter(({ given, wanted }) => given < wanted)
      .sort(
        (a, b) =>
          a.held + a.given - (b.held + b.given) ||
          a.task.lanes.leasedAt.localeCompare(b.task.lanes.leasedAt) ||
          Number(a.task.issue) - Number(b.task.issue),
      );
    if (next) next.given++;
  }
  const [own, ...others] = all;
  return { own: own?.given ?? 0, due: others.flatMap(({ task, given }) => (given > 0 && task.issue) || []) };
}
