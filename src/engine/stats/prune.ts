import { attribute, mostTelling } from "./attribute.ts";
import { type Belief, heldGain, noiseOf, stepsOf } from "./belief.ts";
import { type Effect, effectOf } from "./effects.ts";
import { capped, sum } from "./sample.ts";

const SUSPECTS = { most: 24, leastDoubt: 0.1, runsEach: 3 };
/** What being rid of one useless commit is worth, as a share of the task's gain. */
const PRICE = 0.01;
/** The most of that gain that pruning may expect to lose in all. */
const TOLERANCE = 0.03;
const LEAST_DOUBT_TO_DROP = 0.5;
/** The last runs measure the set to be dropped, so that there is a second choice if the first disappoints. */
const CLOSING_RUNS = 2;
/** In units of the noise. A set of keeps is never dropped if the run without it fell this far below the level. */
const VETO = 2.5;
/** In units of the noise. A penalty score would otherwise round the other runs' losses away. */
const LARGEST_LOSS = 1e6;

/** One run of the incumbent without some keeps. `value` is null if it crashed or failed a check. */
export interface PruneRun {
  without: string[];
  value: number | null;
}

export interface Pruning {
  /** As the search left it. */
  belief: Belief;
  /** The most runs, those in `history` included. */
  allowance: number;
  history: readonly PruneRun[];
  /** Keeps that cannot be left out: their revert conflicts, or they are already gone. */
  skip: readonly string[];
}

/** Ids are oldest first. A `drop` that is not empty is the `without` of a run that passed. */
export type PruneStep = { measure: string[] } | { drop: string[] };

export function nextPruneStep({ belief, allowance, history, skip }: Pruning): PruneStep {
  const noise = noiseOf(belief);
  const level = belief.incumbent?.level;
  if (!noise || !level) return { drop: [] };

  const passed = history.flatMap(({ without, value }) => (value === null ? [] : [{ without, value }]));
  const tried = new Set(passed.flatMap(({ without }) => without));
  // Later commits need something that a failed run left out. A keep counts as needed until a run without it passes.
  const needed = history.flatMap(({ without, value }) =>
    value === null ? without.filter((id) => !tried.has(id)) : [],
  );
  const barred = new Set([...skip, ...needed]);
  const steps = suspectsOf(belief, noise, barred, tried);
  const ids = steps.map(({ id }) => id);
  const runs = passed.map(({ without, value }) => ({
    without,
    leftOut: without.map((id) => ids.indexOf(id)),
    loss: capped((level.mean - value) / noise, LARGEST_LOSS),
  }));
  const attribution = attribute(belief.ideas, steps, level.variance, runs);
  const { effects, joint } = attribution;
  const gain = Math.max(0, heldGain(belief)) / noise;
  const named = (indices: number[]) => ids.filter((id, i) => indices.includes(i) && !barred.has(id));

  const left = Math.min(allowance, CLOSING_RUNS + SUSPECTS.runsEach * ids.length) - history.length;
  if (left > 0 && ids.some((id) => !barred.has(id))) {
    if (left > CLOSING_RUNS) return { measure: named(mostTelling(attribution)) };
    const measure = named(bestToDrop(effects, gain));
    if (measure.length > 0) return { measure };
  }

  const levelError = joint.means.at(-1) ?? 0;
  const [best] = runs
    .filter(({ loss }) => loss - levelError <= TOLERANCE * gain + VETO)
    .map(({ without, leftOut }) => ({ without, worth: worthOfDropping(leftOut, effects, gain) }))
    .filter(({ worth }) => worth > 0)
    .sort((a, b) => b.worth - a.worth);
  return { drop: best?.without ?? [] };
}

function suspectsOf(belief: Belief, noise: number, barred: Set<string>, tried: Set<string>) {
  const steps = stepsOf(belief).map(({ id, mean, variance }) => {
    const seen = { mean: mean / noise, variance };
    return { id, ...seen, doubt: effectOf(belief.ideas, seen).doubt };
  });
  const doubtful = steps
    .filter(({ id, doubt }) => doubt >= SUSPECTS.leastDoubt && !barred.has(id))
    .sort((a, b) => b.doubt - a.doubt)
    .slice(0, SUSPECTS.most);
  return steps.filter((step) => doubtful.includes(step) || tried.has(step.id));
}

function worthOfDropping(indices: number[], effects: Effect[], gain: number): number {
  const total = (of: "mean" | "doubt") => sum(indices.map((i) => effects[i]?.[of] ?? 0));
  return total("mean") > TOLERANCE * gain ? -Infinity : PRICE * gain * total("doubt") - total("mean");
}

function bestToDrop(effects: Effect[], gain: number): number[] {
  const worth = (indices: number[]) => worthOfDropping(indices, effects, gain);
  const ranked = effects
    .flatMap(({ doubt }, i) => (doubt >= LEAST_DOUBT_TO_DROP && worth([i]) > 0 ? [i] : []))
    .sort((a, b) => worth([b]) - worth([a]));
  const chosen: number[] = [];
  for (const i of ranked) if (worth([...chosen, i]) > worth(chosen)) chosen.push(i);
  return chosen;
}
