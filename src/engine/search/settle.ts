import { type Check, type Measurement, sameTestbed, validMetric } from "../records/measurement.ts";
import type { Hindrance } from "../records/reasons.ts";
import type { RecordOf, WorkRecord } from "../records/records.ts";
import { candidateRef } from "../records/refs.ts";
import type { Winner } from "../state/parts/lanes.ts";
import { bestOf, holdersOf, oriented, type TaskState } from "../state/state.ts";
import { type Belief, moveIncumbent, observeIncumbent, weigh } from "../stats/belief.ts";
import { isSolved } from "./plan.ts";
import { type Judgement, judgeAgain, overrule } from "./verdict.ts";

// Other lanes move the task while a result is being made. These rules fit the result to the task as it is recorded.

type Round = RecordOf<"round">;
type Judged = Pick<Round, "verdict" | "measurement" | "belief">;

export const notKept = (task: TaskState, round: Round, by: Hindrance): Round => ({
  ...round,
  ...overrule(round, { code: "overruled", by, ref: candidateRef(task.id, round.number) }),
});

/** Why nothing more is kept, if so. */
const keepsNoMore = (task: TaskState): Hindrance | null =>
  task.status === "done" ? { code: "ended" } : isSolved(task) ? { code: "solved" } : null;

/** A round as it is recorded. A winner waits if the incumbent has moved, or a combination is being measured on it. */
export function settleRound(task: TaskState, round: Round, gain: number): Round | RecordOf<"won"> {
  const fresh = round.parent === task.branch.head;
  const ended = keepsNoMore(task);
  if (round.verdict === "kept" && ended) return notKept(task, round, ended);
  if (round.verdict === "kept" && (!fresh || holdersOf(task).some(({ purpose }) => purpose === "combine")))
    return waiting(round, gain);
  return { ...round, belief: fresh ? beliefAfter(task, round, round.number) : undefined };
}

export const waiting = (round: Round, gain: number): RecordOf<"won"> => {
  const { at, lease, spend } = round;
  return { type: "won", at, lease, spend, gain, round: { ...round, belief: undefined } };
};

/** Weighs a run against what is believed now. Its verdict stands, since a review may have followed it. */
function beliefAfter(task: TaskState, { verdict, measurement, belief }: Judged, round: number): Belief | undefined {
  const value = belief && measurement && validMetric(measurement);
  if (typeof value !== "number" || !measurement) return undefined;
  const keep = verdict === "kept";
  // The incumbent has been measured elsewhere since. A keep brings the task back to the testbed that it was judged on.
  if (!isComparable(task, measurement)) return keep && belief ? namedAfter(round, belief) : undefined;
  const candidate = { id: String(round), lessCode: belief?.incumbent?.keep === null, keep };
  return weigh(task.search.belief, oriented(task.settings.evaluation, value), candidate).belief;
}

/** A change to what setup reads is part of the candidate. */
const isComparable = ({ branch }: TaskState, { testbed }: Measurement): boolean =>
  branch.incumbent !== null &&
  sameTestbed(branch.incumbent.testbed, { ...testbed, setup: branch.incumbent.testbed.setup });

/** A combination is judged before it is known which round its keep goes by. */
function namedAfter(round: number, belief: Belief): Belief {
  const { incumbent } = belief;
  return incumbent?.keep
    ? { ...belief, incumbent: { ...incumbent, keep: { ...incumbent.keep, id: String(round) } } }
    : belief;
}

/** A run of the incumbent as it is recorded. Null if it is no longer the incumbent, which was `head` when the run began. */
export function settleRun(task: TaskState, record: WorkRecord, head: string): WorkRecord | null {
  if (record.type !== "baseline" && record.type !== "repeated") return record;
  if (head !== task.branch.head) return null;
  if (record.type === "repeated")
    return isComparable(task, record.measurement) ? { ...record, belief: repeated(task, record.measurement) } : null;
  return record.belief ? { ...record, belief: beliefAfresh(task, record.measurement.metric) } : record;
}

/** The belief once the branch has a tip whose score is known only from this one run. */
export const beliefAfresh = ({ search, settings }: TaskState, metric: number | null): Belief | undefined =>
  metric === null ? undefined : observeIncumbent(moveIncumbent(search.belief), oriented(settings.evaluation, metric));

/** The belief after one more run of the incumbent. */
export function repeated({ search, settings }: TaskState, measurement: Measurement, belief = search.belief): Belief {
  const value = validMetric(measurement);
  if (value !== null) return observeIncumbent(belief, oriented(settings.evaluation, value));
  // A run that failed teaches nothing, but it is paid for, so it must not be asked for again and again.
  return {
    ...belief,
    repeats: belief.repeats + 1,
    incumbent: belief.incumbent && { ...belief.incumbent, clearLosses: 0 },
  };
}

// The rest is for winners whose incumbent has moved. Each is measured again before it is kept.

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
    // These rounds were selected for winning, so their gains must not change what is expected of new ideas.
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
