import { LIMITS } from "../base/limits.ts";
import { type Cut, type Figure, keyOf, sidesOf } from "../records/ablation.ts";
import { hardwareOf } from "../records/measurement.ts";
import type { LedgerRecord, RecordOf } from "../records/records.ts";
import { type Ablation, type AblationRun, ablationAt } from "../state/parts/credit.ts";
import type { OrderOf } from "../state/parts/steering.ts";
import { seedFor } from "../state/seeds.ts";
import { ablationOrderOf, oriented, type TaskState } from "../state/state.ts";
import { levelOf, noiseOf } from "../stats/belief.ts";
import { fallAmong, meanOf } from "../stats/claim.ts";
import { capped, tidy } from "../stats/sample.ts";
import { creditOf, heldRounds } from "./credit.ts";
import { planOf, secondsForAgent, secondsLeft } from "./plan.ts";
import { MAX_FAILED } from "./stuck.ts";

// An ablation runs the result, and the result without each keep, on the same fresh seeds. These rules size it, choose
// its next runs, and end it.

export type AblationOrder = Extract<RecordOf<"ordered">["order"], { kind: "ablate" }>;

/** Two seeds give an interval that is three times as wide as that of three. */
export const SEEDS = { least: 3, usual: 5, mostSpare: 10 };
/** One job's runs. A stop takes effect, and a killed job's runs reach the ledger, at least this often. */
const BATCH_SECONDS = 1800;
/** An order ends once the result itself has failed on more of its seeds than this. */
const MOST_BAD_SEEDS = 3;

export const isExact = ({ search }: TaskState): boolean => noiseOf(search.belief) === 0;

/** The runs without a value where they diverged. Each is judged by its own commit's, since lacking a large keep is no failure. */
function judged(task: TaskState, runs: AblationRun[]): AblationRun[] {
  const { belief } = task.search;
  const { incumbent } = task.branch;
  const scoreOf = ({ value }: AblationRun) => (value === null ? null : oriented(task.settings.evaluation, value));
  const falls = new Map<string, (value: number | null) => number>();
  const fallFor = ({ without, hardware }: AblationRun) => {
    const alike = runs.filter((run) => run.without === without && run.hardware === hardware);
    const isIncumbent = without === "" && incumbent && hardwareOf(incumbent.testbed) === hardware;
    const level = isIncumbent ? levelOf(belief) : null;
    return fallAmong(
      alike.flatMap((run) => scoreOf(run) ?? []),
      belief,
      level ?? undefined,
    );
  };
  return runs.map((run) => {
    const key = `${run.hardware} ${run.without}`;
    const fall = falls.get(key) ?? fallFor(run);
    falls.set(key, fall);
    return fall(scoreOf(run)) > 0 ? { ...run, value: null } : run;
  });
}

/**
 * The result's ablation with the runs that count, and any that a job has `added`. A crash may have had a passing cause,
 * so it counts only for its own order: the next makes that run again, or for the result takes another seed.
 */
export function soFar(task: TaskState, added: AblationRun[] = []): Ablation & { gaveUp: boolean } {
  const ablation = ablationAt(task.credit, task.branch.head);
  const { endedRuns = 0 } = ablation;
  const ended = ablation.runs.slice(0, endedRuns).filter(({ without, value }) => without === "" || value !== null);
  const runs = judged(task, [...ended, ...ablation.runs.slice(endedRuns), ...added]);
  const gaveUp = badSeedsOf(runs.slice(ended.length)).length > MOST_BAD_SEEDS;
  return { ...ablation, runs, badSeeds: badSeedsOf(runs), gaveUp };
}

export const budgetSecondsLeft = (task: TaskState): number => Math.max(0, secondsLeft(task));

/** The time that the order has left. Other work may have used the task's hours since it was given. */
export function ablationSecondsLeft(task: TaskState): number {
  const order = ablationOrderOf(task);
  const left = order ? order.seconds - task.credit.seconds : 0;
  return order?.pastBudget ? left : Math.min(left, budgetSecondsLeft(task));
}

/** A run without a keep takes about as long as those of the baseline and the result. */
export const ablationRunSeconds = (task: TaskState): number => planOf(task).claimRunSeconds;

/** The keeps to measure, oldest first. Where there are too many, those with the largest estimates. */
export function keepsFor(task: TaskState, most: number = LIMITS.ablationKeeps): number[] {
  const held = heldRounds(task);
  if (held.length <= most) return held;
  const gains = new Map(held.map((round) => [round, creditOf(task, round)?.gain ?? 0]));
  const largest = held.toSorted((a, b) => (gains.get(b) ?? 0) - (gains.get(a) ?? 0)).slice(0, most);
  return held.filter((round) => largest.includes(round));
}

/** The two sides of a cut on one seed, from the same hardware. Undefined until both have been run. */
function pairOn({ runs }: Ablation, cut: Cut, seed: number): [number | null, number | null] | undefined {
  const [withIt, without] = sidesOf(cut).map(keyOf);
  const onSeed = runs.filter((run) => run.seed === seed);
  for (const run of onSeed.filter((it) => it.without === without)) {
    const other = onSeed.find((it) => it.hardware === run.hardware && it.without === withIt);
    if (other) return [other.value, run.value];
  }
  return undefined;
}

const badSeedsOf = (runs: AblationRun[]): number[] => [
  ...new Set(runs.flatMap(({ seed, without, value }) => (without === "" && value === null ? seed : []))),
];

/** The gain on each seed on which the result passed, or null where a run of the cut failed. */
function gainsOf(task: TaskState, ablation: Ablation, cut: Cut): (number | null)[] {
  return [...new Set(ablation.runs.map(({ seed }) => seed))].flatMap((seed) => {
    const pair = ablation.badSeeds.includes(seed) ? undefined : pairOn(ablation, cut, seed);
    if (!pair) return [];
    const [withIt, without] = pair.map((value) => (value === null ? null : oriented(task.settings.evaluation, value)));
    return typeof withIt === "number" && typeof without === "number" ? capped(withIt - without) : [null];
  });
}

/** Code that has failed twice without a keep, and never passed, is not paid for again. */
const isHopeless = (gains: (number | null)[]): boolean => gains.length >= 2 && gains.every((gain) => gain === null);

/** The first `count` seeds that the result has not failed on. */
function seedsOf(task: TaskState, ablation: Ablation, count: number): number[] {
  const bad = ablation.badSeeds;
  const drawn = Array.from({ length: count + bad.length }, (_, index) =>
    seedFor(`${task.id} ${ablation.number}`, "ablation", index),
  );
  return ablation.gaveUp ? [] : drawn.filter((seed) => !bad.includes(seed)).slice(0, count);
}

/** Each seed that still lacks runs, with the keeps that they are for. */
export function stillToRun(task: TaskState, order: Pick<AblationOrder, "seeds" | "keeps">) {
  const ablation = soFar(task);
  const open = keepsFor(task, order.keeps).flatMap((round) => {
    const cut = ablation.cuts.find((it) => it.round === round);
    return cut && (!cut.takes || isHopeless(gainsOf(task, ablation, cut))) ? [] : { round, cut };
  });
  return seedsOf(task, ablation, order.seeds).flatMap((seed) => {
    const rounds = open.flatMap(({ round, cut }) => (cut && pairOn(ablation, cut, seed) ? [] : round));
    return rounds.length > 0 ? { seed, rounds } : [];
  });
}

/** The next job's runs. Null if the ablation is complete, or has used its time. */
export function nextAblation(task: TaskState): { seed: number; rounds: number[] } | null {
  const order = ablationOrderOf(task);
  if (!order) return null;
  // What nobody asked for must not block a task that has its result.
  if (order.by === null && (task.lanes.faults?.failed ?? 0) >= MAX_FAILED) return null;
  const runSeconds = ablationRunSeconds(task);
  const left = ablationSecondsLeft(task);
  const [next] = stillToRun(task, order);
  if (!next || left < 2 * runSeconds) return null;
  const seconds = Math.min(left, BATCH_SECONDS, order.ends ? left : secondsForAgent(task));
  return { seed: next.seed, rounds: next.rounds.slice(0, Math.max(1, Math.floor(seconds / runSeconds) - 1)) };
}

function figureOf(task: TaskState, ablation: Ablation, round: number, order: AblationOrder): Figure {
  const cut = ablation.cuts.find((it) => it.round === round);
  const gains = cut?.takes ? gainsOf(task, ablation, cut) : [];
  const passed = gains.filter((gain) => gain !== null);
  const found = meanOf(passed, task.search.belief, 2);
  const about = { round, seeds: passed.length, failures: gains.length - passed.length, along: cut?.along ?? [] };
  // A figure that was cut short of an interval would say less than the search's estimate.
  if (found && (found.low !== null || order.seeds <= passed.length)) {
    const { gain, low, high } = found;
    return { ...about, gain: tidy(gain), low: low && tidy(low), high: high && tidy(high), problem: null };
  }
  const isNeeded = passed.length === 0 && gains.length >= Math.min(2, order.seeds);
  const lacking = keepsFor(task, order.keeps).includes(round) ? "unmeasured" : "left-out";
  const problem = cut?.takes === null ? "conflict" : isNeeded ? "needed" : lacking;
  return { ...about, gain: null, low: null, high: null, problem };
}

/** The records that end the order with what has been measured, and the task too if it was only waiting for that. */
export function closeAblation(task: TaskState, order: OrderOf<"ablate">, at: string): LedgerRecord[] {
  const ablation = soFar(task);
  const figures = heldRounds(task).map((round) => figureOf(task, ablation, round, order));
  const { commit, badSeeds, gaveUp } = ablation;
  const ablated = { type: "ablated", at, order: order.id, commit, figures, badSeeds, gaveUp } as const;
  return order.ends ? [ablated, { type: "finished", at, cause: order.ends }] : [ablated];
}

/** The same, if nothing is left to run. */
export function endOfAblation(task: TaskState, at: string): LedgerRecord[] {
  const order = ablationOrderOf(task);
  return order && !nextAblation(task) ? closeAblation(task, order, at) : [];
}
