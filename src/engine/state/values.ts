import { hash32 } from "../base/text/hash.ts";
import { formatEstimate, formatMetric } from "../base/text/number.ts";
import type { Evaluation } from "../config/schema.ts";
import type { Claim } from "../records/search.ts";
import type { Guidance } from "../records/steering.ts";
import { levelOf, noiseOf } from "../stats/belief.ts";
import { capped } from "../stats/sample.ts";
import { hasOtherLanes, type LaneState } from "./lane.ts";
import type { TaskState } from "./state.ts";

/** The statistics take higher as better. This turns a metric into such a value, and back, within the range that they can add up. */
export const oriented = ({ direction }: Evaluation, value: number): number =>
  capped(direction === "minimize" ? 0 - value : value);

/** The search's estimate of the incumbent, with the luck of its best run taken out. */
export function bestOf({ search, settings, branch }: TaskState): number | null {
  const level = branch.incumbent && levelOf(search.belief);
  return level === null ? null : oriented(settings.evaluation, level);
}

/** An estimate gets fewer digits than an exact result. */
export const formatLevel = ({ search }: TaskState, value: number | null): string =>
  value !== null && noiseOf(search.belief) ? formatEstimate(value) : formatMetric(value);

export const baselineOf = ({ search, branch }: TaskState): number | null =>
  (branch.baseline && search.origin?.mean) ?? null;

/** The claim, if it is about the branch as it is now. */
export const claimOf = ({ search, branch }: TaskState): Claim | null =>
  search.claim?.commit === branch.head ? search.claim : null;

/** Whether any keep has not been reverted, so that there is something to make a claim about. */
export const holdsKeep = ({ search, progress }: TaskState): boolean =>
  progress.tally.kept > search.revertedRounds.length;

/** The claim's seeds are odd and all others even, so the search has never seen one of the claim's. */
export function seedFor(task: string, purpose: "search" | "trial" | "claim", index: number): number {
  let hash = hash32(`${task} ${purpose} ${index}`);
  hash = Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d);
  return 2 * ((hash ^ (hash >>> 12)) >>> 2) + Number(purpose === "claim");
}

export function nextSeed(task: LaneState): number {
  const { id, search, settings, lease } = task;
  // Checks that only pass or fail keep one seed, so that a flaky one is not taken for a change.
  if (!settings.evaluation.metric) return seedFor(id, "search", 0);
  // Lanes see the same count of runs.
  return seedFor(lease && hasOtherLanes(task) ? `${id} ${lease.id}` : id, "search", search.runs);
}

export const nextClaimSeed = ({ id, search }: TaskState): number => seedFor(id, "claim", search.claimRuns);

export const pinnedOf = ({ steering }: TaskState): Guidance[] => steering.guidance.filter(({ pinned }) => pinned);

/** A command as this task's people write it. */
export const spell = ({ issue }: Pick<TaskState, "issue">, command: string): string =>
  `"${issue === null ? "loopwright" : "/loop"} ${command}"`;
