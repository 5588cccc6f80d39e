import { isMeasured } from "../config/fields.ts";
import { editableBy } from "../config/globs.ts";
import { unitOf } from "../reading/formats/amount.ts";
import type { Cause } from "../records/reasons.ts";
import type { LedgerRecord } from "../records/records.ts";
import type { Claim, ClaimRun } from "../records/search.ts";
import type { Ending } from "../state/parts/search.ts";
import { oriented, type TaskState } from "../state/state.ts";
import { type Belief, noiseOf, observeIncumbent, startBelief } from "../stats/belief.ts";
import { claimGain, confirmsTarget, type Pair } from "../stats/claim.ts";
import { allEqual, mean, standardError } from "../stats/sample.ts";

/** Marks a place that mentions the seed, but that the evaluation is not known to load. */
export const UNSURE = "?";
const JITTER = 0.05;

/** The commits to run on each of the claim's seeds. The two sides of each push show what people's commits did. */
export function claimCommits({ search, branch }: TaskState): string[] {
  return [
    ...new Set([
      search.origin?.commit ?? branch.head,
      ...search.pushes.flatMap(({ before, after }) => [before, after]),
      branch.head,
    ]),
  ];
}

/** The records that close a claim whose runs are all in. */
export function concluding(task: TaskState, ending: Ending, at: string): LedgerRecord[] {
  const { search, settings } = task;
  const { head } = task.branch;
  const { tally } = task.progress;
  const { evaluation } = settings;
  const results = ending.pairs.map((runs) => resultOf(task, runs, head, "value"));
  const values = results.filter((value) => value !== null);
  const claim = claimOn(task, ending, values, results.length - values.length);

  const { target, holdout } = evaluation;
  const met =
    target !== undefined &&
    values.length === results.length &&
    confirmsTarget(values, noiseFor(task, ending), { target: oriented(evaluation, target), tries: search.tries });
  const reached = met && (!holdout || tally.kept === 0 || claim?.holdout?.confirmed === true);
  // A search that went on after this would be trying its luck on the holdout.
  const cause: Cause | null = reached
    ? { code: "target", oneSeed: isOneSeed(task, ending, values) }
    : met
      ? { code: "holdout-failed" }
      : ending.cause;
  // The holdout's numbers stay out of the belief, since briefs are made from that.
  const belief = values.reduce(observeIncumbent, search.belief);
  const concluded = { type: "concluded", at, claim: tally.kept > 0 ? claim : null, reached, belief } as const;
  return cause ? [concluded, { type: "finished", at, cause }] : [concluded];
}

/** What the intervals may assume of the noise. */
const noiseFor = ({ search }: TaskState, { inexact }: Ending): Belief =>
  inexact ? startBelief("auto") : search.belief;

function resultOf({ settings }: TaskState, runs: ClaimRun[], commit: string, key: "value" | "holdout"): number | null {
  const value = runs.find((run) => run.commit === commit)?.[key] ?? null;
  return value === null ? null : oriented(settings.evaluation, value);
}

/** What people's commits gained is added to the baseline, so that it is not credited to the agent. */
function pairsOf(task: TaskState, ending: Ending, key: "value" | "holdout"): Pair[] {
  const { origin, pushes } = task.search;
  return ending.pairs.flatMap((runs) => {
    const of = (commit: string) => resultOf(task, runs, commit, key) ?? Number.NaN;
    const baseline = pushes.reduce(
      (sum, { before, after }) => sum + of(after) - of(before),
      of(origin?.commit ?? task.branch.head),
    );
    return Number.isNaN(baseline + of(task.branch.head)) ? [] : [{ baseline, result: of(task.branch.head) }];
  });
}

function claimOn(task: TaskState, ending: Ending, values: number[], failures: number): Claim | null {
  const belief = noiseFor(task, ending);
  const { evaluation } = task.settings;
  const pairs = pairsOf(task, ending, "value");
  const gain = claimGain(pairs, belief);
  if (!gain) return null;

  const heldOut = pairsOf(task, ending, "holdout");
  const unscored = { gain: null, low: null, high: null, confirmed: false };
  const onHoldout = claimGain(heldOut, belief) ?? unscored;
  const holdout = evaluation.holdout
    ? { ...onHoldout, confirmed: onHoldout.confirmed && heldOut.length === pairs.length }
    : null;
  const oneSeed = isOneSeed(task, ending, values);
  const side = (key: keyof Pair) => oriented(evaluation, mean(pairs.map((pair) => pair[key])));
  return {
    ...gain,
    confirmed: gain.confirmed && !oneSeed && failures === 0 && holdout?.confirmed !== false,
    commit: task.branch.head,
    seeds: pairs.length,
    baseline: side("baseline"),
    result: side("result"),
    oneSeed,
    failures,
    holdout,
  };
}

/** Whether the evaluation is known to read the seed, given the places that mention it and whether its results vary. */
export const readsSeed = (readers: string[], varies: boolean): boolean =>
  readers.some((reader) => varies || !reader.startsWith(UNSURE));

/** A time or a speed varies from run to run whatever the seed is, and so do the harness's own numbers. */
export function needsSeed({ settings, search, branch }: TaskState): boolean {
  const { noise, metric = "" } = settings.evaluation;
  const isTiming = /(^|\/)time(\/|$)/.test(
    branch.footprint.shapes?.[metric]?.unit?.family || (metric.includes("/") ? unitOf(metric).family : ""),
  );
  return noise !== "none" && noise !== 0 && !isMeasured(metric) && !(isTiming && noiseOf(search.belief) !== 0);
}

function isOneSeed(task: TaskState, { seedReaders, pairs }: Ending, values: number[]): boolean {
  const { settings, search } = task;
  const { edit } = settings.evaluation;
  if (!needsSeed(task)) return false;
  const atOrigin = search.origin?.seedReaders ?? [];
  const baselines = pairs.flatMap((runs) => resultOf(task, runs, search.origin?.commit ?? "", "value") ?? []);
  // A baseline on one unlucky seed makes a gain out of nothing, just as a result on one lucky seed does.
  if (!readsSeed(seedReaders, !allEqual(values)) || !readsSeed(atOrigin, !allEqual(baselines))) return true;
  // The agent took the seed out of its own code, though the scorer may still read it.
  const editable = (readers: string[]) => readers.some((reader) => editableBy(edit)(reader.replace(UNSURE, "")));
  return (editable(atOrigin) && !editable(seedReaders)) || hasStoppedVarying(task, baselines, values);
}

/** The sign of a seed that keeps its name and is given a fixed value: no more than a GPU's jitter is left of the spread. */
function hasStoppedVarying({ settings: { evaluation } }: TaskState, baselines: number[], results: number[]): boolean {
  if (results.length < 2 || allEqual(baselines)) return false;
  const share = standardError(results) / standardError(baselines);
  // Noise rightly shrinks as a score nears zero or a bound.
  const ends = [0, evaluation.bounds?.min, evaluation.bounds?.max].flatMap((end) =>
    end === undefined ? [] : oriented(evaluation, end),
  );
  const nearing = Math.min(
    1,
    ...ends.map((end) => Math.abs(mean(results) - end) / Math.abs(mean(baselines) - end) || 0),
  );
  return (results.length > 2 || allEqual(results)) && share < JITTER * nearing;
}
