import type { RoundSummary } from "../records/records.ts";
import { type TaskState, undoingOf } from "../state/state.ts";

// What a task's history says of how its rounds stand to each other.

/** The rounds whose change is on the branch, in the order in which they were kept. */
export const standingKeeps = (task: TaskState, history: RoundSummary[]): RoundSummary[] =>
  history.filter(({ verdict, number }) => verdict === "kept" && !undoingOf(task, number));

export const standingRounds = (task: TaskState, history: RoundSummary[]): number[] =>
  standingKeeps(task, history).map(({ number }) => number);

/** The rounds that were measured after a keep, and lost. */
export const lostSince = (history: RoundSummary[], keep: number): RoundSummary[] =>
  history
    .slice(history.findIndex(({ number }) => number === keep) + 1)
    .filter(({ verdict, valid, commit }) => verdict === "discarded" && valid && commit !== null);

/** Rounds that continue or repeat one another are one idea. This gives the first round of each round's idea. */
export function firstTries(history: RoundSummary[]): (round: number) => number {
  const firsts = new Map<number, number>();
  const firstOf = (round: number) => firsts.get(round) ?? round;
  for (const { number, buildsOn, again } of history) firsts.set(number, firstOf(buildsOn ?? again ?? number));
  return firstOf;
}
