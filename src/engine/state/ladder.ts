import { isTuned } from "../config/agent.ts";
import type { Cause } from "../records/stops.ts";
import { isBuilding } from "./build.ts";
import { isDrafting } from "./draft.ts";
import type { TaskState } from "./state.ts";

export type Phase = "drafting" | "building" | "baseline" | "experimenting" | "refining" | "pivoting" | "confirming";

/** Dry rounds under the present plan. A new plan starts from the bottom. */
const climbed = ({ ladder, progress }: TaskState): number =>
  Math.min(ladder.dry, progress.rounds - (ladder.refresh?.afterRound ?? 0));

export function phaseOf(task: TaskState): Phase {
  if (!task.branch.incumbent) return isDrafting(task) ? "drafting" : isBuilding(task) ? "building" : "baseline";
  if (task.search.ending) return "confirming";
  const { refine, pivot } = task.settings.stuck;
  return climbed(task) >= pivot ? "pivoting" : climbed(task) >= refine ? "refining" : "experimenting";
}

/** Whether the next round opens a pivot, rather than following one up. */
export const startsPivot = (task: TaskState): boolean =>
  phaseOf(task) === "pivoting" && climbed(task) % task.settings.stuck.pivot === 0;

/** Rounds until the ladder may ask for a new plan again. */
export const cooldownOf = ({ ladder, settings, progress }: TaskState): number =>
  ladder.refresh ? Math.max(0, ladder.refresh.afterRound + settings.stuck.cooldown - progress.rounds) : 0;

/** Why a new plan is due. Each pivot first gets as many rounds as led up to it. */
export function refreshReason(task: TaskState): string | null {
  const { pivot, pivots } = task.settings.stuck;
  const due = task.ladder.dry >= pivot * (pivots + 1) && cooldownOf(task) === 0;
  return due && !isTuned(task.settings.agent) ? `no keep in ${task.ladder.dry} rounds, after ${pivots} pivots` : null;
}

/** Whether a person has said something that no round has taken up. */
export const hasNewWishes = ({ steering }: TaskState): boolean =>
  steering.guidance.some(({ pinned }) => !pinned) || steering.orders.length > 0;

export function convergence(task: TaskState): Cause | null {
  const { dry, dryAtResume } = task.ladder;
  return dry - dryAtResume >= task.settings.stuck.patience && !hasNewWishes(task)
    ? { code: "converged", rounds: dry }
    : null;
}
