import type { Claim, Price } from "../records/search.ts";
import type { Ending } from "../state/parts/search.ts";
import { oriented, type TaskState } from "../state/state.ts";
import { type Belief, startBelief } from "../stats/belief.ts";
import { claimGain, confidenceAfter, type GainClaim, isUnfair, markFailures, type Pair } from "../stats/claim.ts";
import { capped, mean, quantile, sum } from "../stats/sample.ts";
import { isOneSeed } from "./one-seed.ts";

// What the claim's runs show. Every number here is a run's, or a mean of runs of one commit.

type Key = "value" | "holdout";
type SeedRuns = Ending["pairs"][number];

/** The commit that the claim runs as the baseline. */
export const originOf = ({ search, branch }: TaskState): string => search.origin?.commit ?? branch.head;

/** The commits to run on each of the claim's seeds. The two sides of each push show what people's commits did. */
export function claimCommits(task: TaskState): string[] {
  const pushes = task.search.pushes.flatMap(({ before, after }) => [before, after]);
  return [...new Set([originOf(task), ...pushes, task.branch.head])];
}

/** What the intervals may assume of the noise. */
export const noiseFor = ({ search }: TaskState, { inexact }: Ending): Belief =>
  inexact ? startBelief("auto") : search.belief;

function scoreOf({ settings }: TaskState, { runs }: SeedRuns, commit: string, key: Key = "value"): number | null {
  const value = runs.find((run) => run.commit === commit)?.[key] ?? null;
  return value === null ? null : oriented(settings.evaluation, value);
}

/** One for each seed, with higher as better. */
export function pairsOf(task: TaskState, ending: Ending): Pair[] {
  const pairs = ending.pairs.map((runs) => ({
    seed: runs.seed,
    baseline: scoreOf(task, runs, originOf(task)),
    result: scoreOf(task, runs, task.branch.head),
  }));
  // If the task moved during the claim, the runs on slower hardware have not failed for being far below the others.
  const marked = [...new Set(ending.pairs.map(({ hardware }) => hardware))].flatMap((hardware) =>
    markFailures(
      pairs.filter((_, index) => ending.pairs[index]?.hardware === hardware),
      task.search.belief,
    ),
  );
  return pairs.map((pair) => marked.find(({ seed }) => seed === pair.seed) ?? pair);
}

/** The same, in the metric's own sign. */
export function shownPairs(task: TaskState, ending: Ending): Pair[] {
  const inMetric = (value: number | null) => (value === null ? null : oriented(task.settings.evaluation, value));
  return pairsOf(task, ending).map((pair) => ({
    ...pair,
    baseline: inMetric(pair.baseline),
    result: inMetric(pair.result),
  }));
}

/** On each seed: the result's gain over the baseline, and the part of it that people's commits made. */
function gainsOn(task: TaskState, seeds: SeedRuns[], key: Key): { whole: number; theirs: number }[] {
  return seeds.flatMap((runs) => {
    const of = (commit: string) => scoreOf(task, runs, commit, key) ?? Number.NaN;
    const whole = of(task.branch.head) - of(originOf(task));
    const theirs = capped(sum(task.search.pushes.map(({ before, after }) => of(after) - of(before))));
    return Number.isNaN(whole + theirs) ? [] : [{ whole, theirs }];
  });
}

/** The agent is credited neither with what people's commits gained, nor with what they took away again. */
function agentsGain(task: TaskState, ending: Ending, gains: ReturnType<typeof gainsOn>): GainClaim | null {
  const theyHelped = mean(gains.map(({ theirs }) => theirs)) > 0;
  const own = gains.map(({ whole, theirs }) => (theyHelped ? whole - theirs : whole));
  return claimGain(own, noiseFor(task, ending), task.search.failedClaims);
}

/** The claim by the runs alone. Null if no seed gave a number on both sides. */
export function claimOn(task: TaskState, ending: Ending): Claim | null {
  const { search, settings } = task;
  const { evaluation } = settings;
  const pairs = pairsOf(task, ending);
  const fair = ending.pairs.filter((_, index) => pairs[index] && !isUnfair(pairs[index]));
  const counted = fair.filter((runs) => gainsOn(task, [runs], "value").length > 0);
  const gains = gainsOn(task, counted, "value");
  const gain = agentsGain(task, ending, gains);
  if (!gain) return null;

  const heldOut = gainsOn(task, counted, "holdout");
  const onHoldout = agentsGain(task, ending, heldOut) ?? { gain: null, low: null, high: null, confirmed: false };
  const holdout = evaluation.holdout
    ? { ...onHoldout, confirmed: onHoldout.confirmed && heldOut.length === gains.length }
    : null;
  const scoresOf = (commit: string) => counted.flatMap((runs) => scoreOf(task, runs, commit) ?? []);
  const [baselines, results] = [scoresOf(originOf(task)), scoresOf(task.branch.head)];
  const oneSeed = isOneSeed(task, ending, baselines, results);
  const failures = pairs.filter(({ failed, result }) => failed === "result" && result === null).length;
  const whole = claimGain(
    gains.map(({ whole }) => whole),
    noiseFor(task, ending),
  );
  const { unchanged } = ending;
  return {
    ...gain,
    confirmed: gain.confirmed && !oneSeed && !unchanged && failures === 0 && holdout?.confirmed !== false,
    commit: task.branch.head,
    confidence: confidenceAfter(search.failedClaims),
    seeds: counted.length,
    baseline: oriented(evaluation, mean(baselines)),
    result: oriented(evaluation, mean(results)),
    pairs: shownPairs(task, ending),
    lost: failures + gains.filter(({ whole }) => whole < 0).length,
    worse: !unchanged && (whole?.high ?? 0) < 0,
    byOthers: search.pushes.length > 0 ? mean(gains.map(({ theirs }) => theirs)) : null,
    oneSeed,
    unchanged,
    failures,
    holdout,
    price: { baseline: medianPrice(counted, originOf(task)), result: medianPrice(counted, task.branch.head) },
  };
}

function medianPrice(seeds: SeedRuns[], commit: string): Price {
  const prices = seeds.flatMap(({ runs }) => runs.find((run) => run.commit === commit)?.price ?? []);
  const median = (key: keyof Price) => {
    const amounts = prices.flatMap((price) => price[key] ?? []);
    return amounts.length > 0 ? quantile(amounts, 0.5) : null;
  };
  return { seconds: median("seconds"), memoryMb: median("memoryMb"), gpuMemoryMb: median("gpuMemoryMb") };
}
