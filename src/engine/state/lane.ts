import type { Holder, Lease } from "../records/lease.ts";
import type { TaskState } from "./state.ts";

/** A task as one lane sees it. Without a `lease`, it is seen by the lane that would start next. */
export type LaneState = TaskState & { lease?: Lease | undefined };

export const leaseOf = ({ lanes }: TaskState, id: string): Lease | undefined => lanes.leases.find((it) => it.id === id);
export const inLane = (task: TaskState, id: string): LaneState => ({ ...task, lease: leaseOf(task, id) });

export const holdersOf = ({ lanes }: TaskState): Holder[] => lanes.leases.flatMap(({ holder }) => holder ?? []);
export const otherLanes = ({ lease, lanes }: LaneState): Lease[] =>
  lanes.leases.filter(({ id, holder }) => holder?.purpose && id !== lease?.id);

/** How many rounds may be in flight. What is built or drafted has no incumbent to be moved onto, so it takes one lane. */
export const lanesOf = ({ settings: { lanes, maxLanes = lanes }, branch }: TaskState): number =>
  branch.incumbent ? Math.min(lanes, maxLanes) : 1;

/** Whether the task may change under the work of one lane. */
export const hasOtherLanes = (task: LaneState): boolean => lanesOf(task) > 1 || otherLanes(task).length > 0;

export const isRecorded = ({ progress }: TaskState, round: number): boolean =>
  round <= progress.rounds + progress.skipped.length && !progress.skipped.includes(round);

/** Whether no record, lane or waiting winner has this number. */
export const isFree = (task: TaskState, round: number): boolean =>
  !isRecorded(task, round) &&
  !holdersOf(task).some((holder) => holder.round === round) &&
  !task.lanes.winners.some((winner) => winner.round.number === round);

/** The number of the lane's round. A lost round's number is given out again, so the numbers end up without a gap. */
export function roundOf(task: LaneState): number {
  if (task.lease?.holder?.round) return task.lease.holder.round;
  let round =
    task.progress.skipped.find((number) => isFree(task, number)) ??
    task.progress.rounds + task.progress.skipped.length + 1;
  while (!isFree(task, round)) round++;
  return round;
}

export const isTaken = (task: TaskState, todo: number): boolean =>
  holdersOf(task).some((holder) => holder.todo === todo);
