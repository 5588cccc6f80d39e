import type { Check, Measurement } from "../records/measurement.ts";
import type { Hindrance } from "../records/reasons.ts";
import type { RecordOf } from "../records/records.ts";
import type { Winner } from "../state/parts/lanes.ts";
import { bestOf, holdersOf, oriented, type TaskState } from "../state/state.ts";
import { beliefAfter, keepsNoMore, notKept } from "./settle.ts";
import { type Judgement, judgeAgain, overrule } from "./verdict.ts";

// Rounds that won on an incumbent which has moved since. Nothing of theirs is kept until it is measured on the new one.

type Round = RecordOf<"round">;

/** Changes that together bring less than this share of the best one's gain get in each other's way. */
const LEAST_SHARE = 0.5;
/** A winner that cannot be fetched, or that kills its job, must not hold the task for ever. */
const MAX_FAULTS = 3;

/**
 * The review that spares a combination its own, since putting reviewed changes together adds no line that a reviewer
 * has not read. Without a metric there is none: the incumbent may hold keeps that only the last review reads.
 */
export function standingReview({ settings }: TaskState, members: Winner[]): Check | undefined {
  const reviews = members.map(({ round }) => round.measurement?.checks.find(({ layer }) => layer === "L2"));
  return settings.evaluation.metric && reviews.every(Boolean) ? reviews[0] : undefined;
}

/** How far a run is ahead of the incumbent. */
export function gainOver(task: TaskState, measurement: Measurement | null): number {
  const [value, level] = [measurement?.metric ?? null, bestOf(task)];
  return value === null || level === null ? 0 : oriented(task.settings.evaluation, value - level);
}

/** Whether several winners did so badly together that each must be measured on its own. */
export function fallsApart(
  task: TaskState,
  members: Winner[],
  { verdict }: Judgement,
  run: Measurement | null,
): boolean {
  const best = Math.max(0, ...members.map(({ gain }) => gain));
  return members.length > 1 && (verdict !== "kept" || (best > 0 && gainOver(task, run) < LEAST_SHARE * best));
}

/** A combination's record as it fits the task now, and the records of the rounds that it decides. */
export function settleCombination(task: TaskState, made: RecordOf<"combined">): [RecordOf<"combined">, ...Round[]] {
  const { at, rounds, conflicts, parent, commit, measurement, review, apart } = made;
  const waitingAs = (numbers: number[]) =>
    numbers.flatMap((number) => task.lanes.winners.find(({ round }) => round.number === number) ?? []);
  const requeued = waitingAs(conflicts).map(
    ({ round }): Round => ({
      ...round,
      at,
      ...overrule(round, { code: "conflict" }),
      requeued: true,
    }),
  );
  const members = apart ? [] : waitingAs(rounds);
  const ended = keepsNoMore(task);
  const decided = members.map(({ round, gain }, index): Round => {
    const others = rounds.filter((number) => number !== round.number);
    if (!commit || !measurement || !round.commit) return { ...round, at, ...overrule(round, ...made.why) };
    const first = { parent: round.parent, commit: round.commit, metric: round.measurement?.metric ?? null };
    // They were picked for having won, so they say nothing about how good ideas tend to be.
    const weighed = index === 0 ? beliefAfter(task, made, round.number) : undefined;
    // The memory credits each idea with what it brought on its own.
    const level =
      others.length > 0 ? (measurement.metric ?? 0) - oriented(task.settings.evaluation, gain) : (bestOf(task) ?? 0);
    const again: Round = {
      ...round,
      at,
      ...judgeAgain(made, others),
      parent,
      commit,
      measurement,
      review: review ?? round.review,
      combined: { rounds, first },
      trees: [],
      belief: weighed && { ...weighed, ideas: task.search.belief.ideas },
      memory: round.memory && { ...round.memory, level },
    };
    return ended && again.verdict === "kept" ? notKept(task, again, ended) : again;
  });
  return [made, ...requeued, ...decided];
}

/** Records the winners that there is no point in measuring again. */
export function dropWinners(task: TaskState, at: string): Round[] {
  if (holdersOf(task).some(({ purpose }) => purpose === "combine")) return [];
  return task.lanes.winners.flatMap(({ round, faults }) => {
    const outdone = round.parameters && gainOver(task, round.measurement) <= 0;
    const why: Hindrance | false | undefined =
      keepsNoMore(task) ||
      (outdone && { code: "outdone" }) ||
      (faults >= MAX_FAULTS && { code: "unmeasurable", tries: faults });
    return why ? notKept(task, { ...round, at }, why) : [];
  });
}

/** A round's own change. The commit of a round that was combined with others holds theirs too. */
export function changeOf({ combined, parent, commit }: Round): { from: string; to: string } | null {
  if (combined && combined.rounds.length > 1) return { from: combined.first.parent, to: combined.first.commit };
  return commit ? { from: parent, to: commit } : null;
}
