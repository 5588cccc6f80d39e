import { type Measurement, sameTestbed, validMetric } from "../records/measurement.ts";
import type { Hindrance } from "../records/reasons.ts";
import type { RecordOf, WorkRecord } from "../records/records.ts";
import { candidateRef } from "../records/refs.ts";
import { holdersOf, oriented, type TaskState } from "../state/state.ts";
import { type Belief, moveIncumbent, observeIncumbent } from "../stats/belief.ts";
import { weigh } from "../stats/weigh.ts";
import { isSolved } from "./plan.ts";
import { overrule } from "./verdict.ts";

// Other lanes move the task while a result is being made. These rules fit the result to the task as it is recorded.

type Round = RecordOf<"round">;
type Judged = Pick<Round, "verdict" | "measurement" | "belief">;

export const notKept = (task: TaskState, round: Round, by: Hindrance): Round => ({
  ...round,
  ...overrule(round, { code: "overruled", by, ref: candidateRef(task.id, round.number) }),
});

/** Why nothing more is kept, if so. */
export const keepsNoMore = (task: TaskState): Hindrance | null =>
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
export function beliefAfter(
  task: TaskState,
  { verdict, measurement, belief }: Judged,
  round: number,
): Belief | undefined {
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
