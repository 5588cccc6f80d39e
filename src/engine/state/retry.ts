import type { TaskState } from "./state.ts";

const FIRST_WAIT_MS = 10_000;
const LONGEST_RESET_MS = 8 * 86_400_000;
const LONGEST_WAIT_MS = 3_600_000;

/** When a task that waits for a provider, or for the next day's budget, tries again. */
export function retryAt({ status, search, lanes }: TaskState): string | null {
  if (status !== "running") return null;
  if (lanes.deferred) return lanes.deferred.until;
  if (lanes.faults?.last.kind !== "waiting" || search.ending) return null;
  const backOffMs = Math.min(LONGEST_WAIT_MS, FIRST_WAIT_MS * 2 ** (lanes.faults.waiting - 1));
  const resetMs = Math.min(
    LONGEST_RESET_MS,
    Date.parse(lanes.faults.last.resetAt ?? lanes.faults.at) - Date.parse(lanes.faults.at),
  );
  return new Date(Date.parse(lanes.faults.at) + Math.max(backOffMs, resetMs)).toISOString();
}
