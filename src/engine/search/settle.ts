import { type Check, type Measurement, sameHardware, validMetric } from "../records/measurement.ts";
import type { Hindrance } from "../records/reasons.ts";
import type { LedgerRecord, RecordOf, WorkRecord } from "../records/records.ts";
import { candidateRef } from "../records/refs.ts";
import type { Reduction } from "../records/search.ts";
import type { Winner } from "../state/parts/lanes.ts";
import { keptWith } from "../state/parts/search.ts";
import { bestOf, holdersOf, oriented, type TaskState } from "../state/state.ts";
import { type Belief, moveIncumbent, type Sample, withoutKeeps } from "../stats/belief.ts";
import { afterUndoing, observeReduced } from "../stats/checks.ts";
import { observeIncumbent } from "../stats/repeats.ts";
import { seenOn } from "./hardware.ts";
import type { Work } from "./next.ts";
import { isSolved } from "./plan.ts";
import { type Judgement, judgeAgain, overrule, weighRun } from "./verdict.ts";

// Other lanes move the task while a result is being made. These rules fit the result to the task as it is recorded.

type Round = RecordOf<"round">;
type Judged = Pick<Round, "verdict" | "measurement" | "belief" | "again">;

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
function beliefAfter(task: TaskState, judged: Judged, round: number): Belief | undefined {
  const { verdict, measurement, belief, again } = judged;
  if (!belief || !measurement) return undefined;
  const keep = verdict === "kept";
  const lessCode = keep && belief.incumbent?.keep?.lessCode === true;
  const candidate = { id: String(round), seed: measurement.seed, lessCode, keep, isRetry: again !== undefined };
  if (isComparable(task, measurement)) return weighRun(task, measurement, candidate);
  // The incumbent has been measured elsewhere since. A keep brings the task back to the testbed that it was judged on.
  if (keep) return namedAfter(round, belief);
  // A loss on other hardware says what ideas are like, and nothing of the level on the task's own.
  const there = seenOn(task, measurement.testbed);
  if (!there) return undefined;
  const { ideas, rounds } = weighRun(there, measurement, candidate);
  return { ...task.search.belief, ideas, rounds };
}

/** A run as the statistics take it. */
export function sampleOf({ settings }: TaskState, measurement: Measurement): Sample {
  const value = validMetric(measurement);
  return { seed: measurement.seed, value: value === null ? null : oriented(settings.evaluation, value) };
}

/** A change to what setup reads is part of the candidate. */
const isComparable = ({ branch }: TaskState, { testbed }: Measurement): boolean =>
  branch.incumbent !== null && sameHardware(branch.incumbent.testbed, testbed);

/** A combination is judged before it is known which round its keep goes by. */
function namedAfter(round: number, belief: Belief): Belief {
  const { incumbent } = belief;
  if (!incumbent?.keep) return belief;
  const named = <Keep extends { id: string }>(keep: Keep): Keep =>
    keep.id === incumbent.keep?.id ? { ...keep, id: String(round) } : keep;
  return { ...belief, keeps: belief.keeps.map(named), incumbent: { ...incumbent, keep: named(incumbent.keep) } };
}

/** A run of the incumbent as it is recorded. Null if it is no longer the incumbent, which was `head` when the run began. */
export function settleRun(task: TaskState, record: WorkRecord, head: string): WorkRecord | null {
  if (record.type !== "baseline" && record.type !== "repeated") return record;
  if (head !== task.branch.head) return null;
  if (record.type === "repeated")
    return isComparable(task, record.measurement) ? { ...record, belief: repeated(task, record.measurement) } : null;
  if (!record.belief) return record;
  const belief = beliefAfresh(task, record.commit, [record.measurement]);
  return { ...record, belief: belief && { ...belief, odd: record.belief.odd } };
}

/** The belief once the branch's tip is known only from the last of these runs. The others failed on their seeds. */
export function beliefAfresh(task: TaskState, tip: string, runs: Measurement[]): Belief | undefined {
  const moved = moveIncumbent(task.search.belief);
  // A person may have built on what was kept, so the search undoes none of it.
  return observing(task, tip === task.branch.head ? moved : { ...moved, keeps: [] }, runs);
}

/** The same, for a tip that lacks the keeps of some rounds. */
export function beliefWithout(task: TaskState, rounds: number[], runs: Measurement[]): Belief | undefined {
  const ids = rounds.flatMap((round) => keptWith(task.search, round)).map(String);
  return observing(task, withoutKeeps(task.search.belief, ids), runs);
}

function observing(task: TaskState, belief: Belief, runs: Measurement[]): Belief | undefined {
  const next = runs.map((run) => sampleOf(task, run)).reduce(observeIncumbent, belief);
  return next.incumbent ? next : undefined;
}

/** The belief after one more run of the incumbent. */
export const repeated = (task: TaskState, measurement: Measurement): Belief =>
  observeIncumbent(task.search.belief, sampleOf(task, measurement));

type Unstamped<Type extends LedgerRecord["type"]> = Omit<RecordOf<Type>, "at" | "lease" | "spend">;

/** The record of a run without some keeps. In place of the run, `made` may name a keep that could not be left out. */
export function reduced(
  task: TaskState,
  work: Extract<Work, { purpose: "prune" }>,
  made: Reduction | { conflict: string },
): Unstamped<"prune-run"> {
  const [reduction, conflicts] = "conflict" in made ? [null, [made.conflict]] : [made, []];
  const run = reduction && sampleOf(task, reduction.measurement);
  const belief = observeReduced(task.search.belief, work, run, !work.isCheck);
  return { type: "prune-run", conflicts, reduction, isCheck: work.isCheck, belief };
}

/** The record that moves the branch to a commit without some keeps. */
export function dropped(task: TaskState, { reduction, why }: Extract<Work, { purpose: "drop" }>): Unstamped<"pruned"> {
  const { without, commit, measurement } = reduction;
  const belief = afterUndoing(task.search.belief, without, sampleOf(task, measurement));
  return { type: "pruned", reduction: { without, commit, measurement }, why, belief };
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
  const decided = members.map(({ round }, index): Round => {
    const others = rounds.filter((number) => number !== round.number);
    if (!commit || !measurement || !round.commit) return { ...round, at, ...overrule(round, ...made.why) };
    const first = { parent: round.parent, commit: round.commit, metric: round.measurement?.metric ?? null };
    // These rounds were selected for winning, so their gains must not change what is expected of new ideas.
    const weighed = index === 0 ? beliefAfter(task, made, round.number) : undefined;
    const again: Round = {
      ...round,
      at,
      ...judgeAgain(made, others),
      parent,
      commit,
      measurement,
      firstRun: undefined,
      review: review ?? round.review,
      combined: { rounds, first },
      trees: [],
      // Each round can be overwritten on its own, and the commit's effect on earlier keeps is recorded once.
      trace: made.trace && {
        marks: others.length > 0 ? (round.trace?.marks ?? "") : made.trace.marks,
        erases: others.length > 0 ? (round.trace?.erases ?? "") : made.trace.erases,
        overwritten: index === 0 ? made.trace.overwritten : [],
      },
      belief: weighed && { ...weighed, ideas: task.search.belief.ideas },
      memory: round.memory && { ...round.memory, level: bestOf(task) },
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
