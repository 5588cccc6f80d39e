import { z } from "zod";
import { countIdea, type Effect, effectOf, NO_IDEAS, type Normal } from "./effects.ts";
import { capped } from "./sample.ts";

/** Few enough that the estimate follows noise that changes with the score. */
const DEVIATIONS_KEPT = 10;

/** The mean is in the metric's units. The variance is a multiple of one run's, which may not be known yet. */
const levelSchema = z.object({ mean: z.number(), variance: z.number() });

export const beliefSchema = z.object({
  /** The standard deviation of one run, if the configuration gives it. */
  declaredNoise: z.number().nonnegative().nullable(),
  /** How far each recent repeat fell from the earlier runs of its commit, scaled to the noise of one run. */
  deviations: z.array(z.number()),
  repeats: z.int(),
  /** The histogram of effects. */
  ideas: z.array(z.number()),
  rounds: z.int(),
  incumbent: z
    .object({
      level: levelSchema,
      /** The level by the runs since it was kept, and so independent of the level before the keep. */
      since: levelSchema,
      runs: z.int(),
      meanOfRuns: z.number(),
      /** Candidates in a row that fell clearly short of it, since it was last run. */
      clearLosses: z.int(),
      /** The keep that made it, while that may be pruned. */
      keep: z.object({ id: z.string(), before: levelSchema }).nullable(),
    })
    .nullable(),
  /** Earlier keeps that may be pruned, each with the step in level that was seen across it. */
  steps: z.array(levelSchema.extend({ id: z.string() })),
  /** The estimated gain of all keeps together. */
  gain: z.number(),
});

export type Belief = z.infer<typeof beliefSchema>;
export type Incumbent = NonNullable<Belief["incumbent"]>;

export function startBelief(noise: "auto" | "none" | number): Belief {
  const declaredNoise = noise === "auto" ? null : noise === "none" ? 0 : capped(noise);
  return {
    declaredNoise,
    deviations: [],
    repeats: 0,
    ideas: [...NO_IDEAS],
    rounds: 0,
    incumbent: null,
    steps: [],
    gain: 0,
  };
}

/** The standard deviation of one run: 0 while evaluations look exact, null until a commit has been run twice. */
export function noiseOf({ declaredNoise, deviations }: Belief): number | null {
  if (declaredNoise !== null || deviations.length === 0) return declaredNoise;
  return Math.hypot(...deviations) / Math.sqrt(deviations.length);
}

/** The estimate of the incumbent's true score. Null until it has been run. */
export const levelOf = ({ incumbent }: Belief): number | null => incumbent?.level.mean ?? null;

function firstRun(value: number): Incumbent {
  const level = { mean: value, variance: 1 };
  return { level, since: level, runs: 1, meanOfRuns: value, clearLosses: 0, keep: null };
}

/** Takes in a baseline run or a repeat of the incumbent. */
export function observeIncumbent(belief: Belief, value: number): Belief {
  const { incumbent } = belief;
  if (!incumbent) return { ...belief, incumbent: firstRun(value) };
  const runs = incumbent.runs + 1;
  const offset = value - incumbent.meanOfRuns;
  const deviation = Math.abs(offset) * Math.sqrt(incumbent.runs / runs);
  const noise = noiseOf(belief);
  const update = ({ mean, variance }: Normal): Normal => {
    // A run far from the level says that the level was wrong, however sure of it we were.
    const surprise = noise ? ((value - mean) / noise) ** 2 / (1 + variance) : 0;
    const widened = Math.max(variance, Math.min(variance * (surprise / 4), 1 / incumbent.runs));
    const trust = widened / (widened + 1);
    return { mean: mean + trust * (value - mean), variance: trust };
  };
  return {
    ...belief,
    deviations: [...belief.deviations, deviation].slice(-DEVIATIONS_KEPT),
    repeats: belief.repeats + 1,
    incumbent: {
      ...incumbent,
      level: update(incumbent.level),
      since: update(incumbent.since),
      runs,
      meanOfRuns: incumbent.meanOfRuns + offset / runs,
      clearLosses: 0,
    },
  };
}

const STEPS_KEPT = 60;

/** Every keep that may be pruned, oldest first. Past the limit the largest gain is left out, as the least in doubt. */
export function stepsOf({ steps, incumbent }: Belief): Belief["steps"] {
  if (!incumbent?.keep) return steps;
  const { id, before } = incumbent.keep;
  const { mean, variance } = incumbent.since;
  const all = [...steps, { id, mean: mean - before.mean, variance: variance + before.variance }];
  if (all.length <= STEPS_KEPT) return all;
  const largest = all.reduce((a, b) => (b.mean > a.mean ? b : a));
  return all.filter((step) => step !== largest);
}

/** For when the level is no longer known: another testbed, or a person's commit. The noise and the keeps stay. */
export const moveIncumbent = (belief: Belief): Belief => ({ ...belief, steps: stepsOf(belief), incumbent: null });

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
