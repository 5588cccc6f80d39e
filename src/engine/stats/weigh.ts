import { type Belief, firstRun, type Incumbent, noiseOf, stepsOf } from "./belief.ts";
import { countIdea, type Effect, effectOf, type Normal } from "./effects.ts";
import { capped } from "./sample.ts";

/** The expected loss, in units of the noise, that still counts as an equal result. */
const NEGLIGIBLE = 0.2;

/** A run at most this far below the level, in units of the noise, is no clear loss. */
const NEAR = 1;

export interface Candidate {
  /** The name that pruning will know the keep by. */
  id: string;
  lessCode?: boolean;
  /** The verdict, where it has been given already. */
  keep?: boolean;
}

export interface Weighing {
  keep: boolean;
  /** After the verdict. */
  belief: Belief;
  /** Over the incumbent, with the likely luck taken out. */
  estimatedGain: number;
  /** The probability that the change does not help. One half where the noise is not known. */
  doubt: number;
}

/** Judges one run of a candidate. If a later check overrules a keep, go on with the belief from before. */
export function weigh(belief: Belief, value: number, candidate: Candidate): Weighing {
  const { incumbent } = belief;
  if (!incumbent) throw new Error("A candidate was weighed before the incumbent was run.");
  const noise = noiseOf(belief);
  const judged = noise ? underNoise(belief, incumbent, value, noise) : atFaceValue(belief, incumbent, value, noise);
  const { estimatedGain, doubt, ideas } = judged;
  const noWorse = value >= incumbent.level.mean || estimatedGain > -NEGLIGIBLE * (noise ?? 0);
  const keep = candidate.keep ?? (estimatedGain > 0 || (candidate.lessCode === true && noWorse));

  const next = { ...belief, ideas, rounds: belief.rounds + 1 };
  if (keep) {
    next.steps = stepsOf(belief);
    next.gain = capped(belief.gain + estimatedGain);
    // A keep that removes code is worth having even if it does nothing for the score.
    const prunable = candidate.lessCode ? null : { id: candidate.id, before: incumbent.level };
    next.incumbent = { ...firstRun(value), level: judged.level, keep: prunable };
  } else {
    // Many ideas do nothing, so a long row of clear losses suggests that the incumbent's level was lucky.
    const near = value >= incumbent.level.mean - NEAR * (noise ?? 0);
    next.incumbent = { ...judged.ifDiscarded, clearLosses: near ? 0 : incumbent.clearLosses + 1 };
  }
  return { keep, belief: next, estimatedGain, doubt };
}

function atFaceValue({ ideas }: Belief, incumbent: Incumbent, value: number, noise: number | null) {
  const estimatedGain = value - incumbent.level.mean;
  const doubt = noise === null ? 0.5 : Number(estimatedGain <= 0);
  return { estimatedGain, doubt, ideas, level: { mean: value, variance: 1 }, ifDiscarded: incumbent };
}

function underNoise({ ideas }: Belief, incumbent: Incumbent, value: number, noise: number) {
  const against = ({ mean, variance }: Normal) =>
    effectOf(ideas, { mean: (value - mean) / noise, variance: variance + 1 });

  // Luck is shared between this run and the level, so a discarded candidate also corrects a level that was lucky.
  const revise = ({ mean, variance }: Normal, effect: Effect): Normal => {
    const share = variance / (variance + 1);
    return { mean: mean + share * effect.luck * noise, variance: share + share ** 2 * effect.variance };
  };

  const { level, since } = incumbent;
  const effect = against(level);
  const luck = effect.luck * noise;
  const share = level.variance / (level.variance + 1);
  return {
    estimatedGain: value - level.mean - luck,
    doubt: effect.doubt,
    ideas: countIdea(ideas, effect),
    // Counted from the run, since a huge difference added to the old level would round the run's digits away.
    level: { mean: value - (1 - share) * luck, variance: share + (1 - share) ** 2 * effect.variance },
    ifDiscarded: { ...incumbent, level: revise(level, effect), since: revise(since, against(since)) },
  };
}
