import type { Lease, LeaseClaim } from "../records/lease.ts";
import type { TaskState } from "./state.ts";

/** A task as one lane sees it. Without a `lease`, it is seen by the lane that would start next. */
export type LaneState = TaskState & { lease?: Lease | undefined };

export const leaseOf = ({ leases }: TaskState, id: string): Lease | undefined => leases.find((it) => it.id === id);
export const inLane = (task: TaskState, id: string): LaneState => ({ ...task, lease: leaseOf(task, id) });

export const claimsOf = ({ leases }: TaskState): LeaseClaim[] => leases.flatMap(({ claim }) => claim ?? []);
export const otherLanes = ({ leases, lease }: LaneState): Lease[] =>
  leases.filter(({ id, claim }) => claim?.kind && id !== lease?.id);

/** How many rounds may be in flight. What is built or drafted has no incumbent to be moved onto, so it takes one lane. */
export const lanesOf = ({ settings: { lanes, maxLanes = lanes }, incumbent }: TaskState): number =>
  incumbent ? Math.min(lanes, maxLanes) : 1;

/** Whether the task may change under the work of one lane. */
export const hasCompany = (task: LaneState): boolean => lanesOf(task) > 1 || otherLanes(task).length > 0;

export const isRecorded = ({ rounds, skipped }: TaskState, round: number): boolean =>
  round <= rounds + skipped.length && !skipped.includes(round);

/** Whether no record, lane or waiting winner has this number. */
export const isFree = (task: TaskState, round: number): boolean =>
  !isRecorded(task, round) &&
  !claimsOf(task).some((claim) => claim.round === round) &&
  !task.winners.some((winner) => winner.round.number === round);

/** The number of the lane's round. A lost round's number is given out again, so the numbers end up without a gap. */
export function roundOf(task: LaneState): number {
  if (task.lease?.claim?.round) return task.lease.claim.round;
  let round = task.skipped.find((number) => isFree(task, number)) ?? task.rounds + task.skipped.length + 1;
  while (!isFree(task, round)) round++;
  return round;
}

export const isTaken = (task: TaskState, todo: number): boolean => claimsOf(task).some((claim) => claim.todo === todo);
