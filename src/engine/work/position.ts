import { isRound } from "../search/assign.ts";
import { type LaneState, roundOf } from "../state/lane.ts";
import type { TaskState } from "../state/state.ts";

// What a runner keeps of unfinished work is good for one point in the task. These name that point.

const termsOf = ({ startedAt, settings: { lanes, chosenLanes, maxLanes, ...settings }, steering }: TaskState) => [
  startedAt,
  settings,
  steering.intentsApproved,
];

/** A round outlasts the rounds that end beside it, since its change can be moved onto theirs. */
export const roundPosition = (task: TaskState, round: number): string =>
  JSON.stringify([...termsOf(task), task.epoch, round]);

export function positionOf(task: LaneState): string {
  if (isRound(task.lease?.claim?.kind ?? null)) return roundPosition(task, roundOf(task));
  // Rounds that end beside other work do not spoil it, unless they move the incumbent.
  return JSON.stringify([...termsOf(task), task.head, task.epoch, task.works - task.rounds - task.winners.length]);
}

/** A baseline may be run in a round's place. Unlike the round, it outlasts no keep and no other baseline. */
export const baselinePosition = (task: LaneState): string =>
  JSON.stringify([positionOf(task), task.head, task.baselines]);

/** Tells the lanes of a task apart on one machine. */
export const seatOf = (task: LaneState): string =>
  isRound(task.lease?.claim?.kind ?? null) ? roundSeat(roundOf(task)) : (task.lease?.claim?.kind ?? "work");
export const roundSeat = (round: number): string => `round-${round}`;
