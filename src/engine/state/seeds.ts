import { hash32 } from "../base/text/hash.ts";
import { hasOtherLanes, type LaneState, standingOf, type TaskState } from "./state.ts";

const IS_FRESH = { search: false, trial: false, claim: true, ablation: true, measure: true };

function mixed(word: number): number {
  const product = Math.imul(word ^ (word >>> 15), 0x2c1b3c6d);
  return product ^ (product >>> 12);
}

/**
 * Of the seeds 2n and 2n + 1, one is the search's and the other judges its result, so the search has never seen a fresh
 * one. Which is which changes with n, or code that takes `seed % 10` for a fold would show each side half of the folds.
 */
export function seedFor(task: string, purpose: keyof typeof IS_FRESH, index: number): number {
  const n = mixed(hash32(`${task} ${purpose} ${index}`)) >>> 2;
  return 2 * n + ((mixed(n) >>> 31) ^ Number(IS_FRESH[purpose]));
}

/** `attempt` counts the seeds that this work has given up on. */
export function nextSeed(task: LaneState, attempt = 0): number {
  const { id, search, settings, lease } = task;
  // Checks that only pass or fail keep one seed, so that a flaky one is not taken for a change.
  if (!settings.evaluation.metric) return standingOf(task)?.seed ?? seedFor(id, "search", 0);
  // Lanes see the same count of runs, so the lease tells their seeds apart.
  const name = lease && hasOtherLanes(task) ? `${id} ${lease.id}` : id;
  return seedFor(attempt > 0 ? `${name} attempt ${attempt}` : name, "search", search.runs);
}

/** `ahead` counts the pairs that come first and are not recorded yet. */
export const nextClaimSeed = ({ id, search }: TaskState, ahead = 0): number =>
  seedFor(id, "claim", search.claimRuns + ahead);
