import {
  type Belief,
  firstRun,
  hasFailed,
  type Incumbent,
  MOST,
  moveIncumbent,
  noiseOf,
  passed,
  settleApart,
  usualGap,
} from "./belief.ts";
import { countIdea, type Effect, effectOf, type Normal } from "./effects.ts";
import { noteFailure } from "./inquiry.ts";
import { capped } from "./sample.ts";

// What one run of a candidate says of its change, and of the incumbent.

/** The expected loss, in units of the noise, that still counts as an equal result. */
const NEGLIGIBLE = 0.2;

/** A run at most this far below the level, in units of the noise, is no clear loss. */
const NEAR = 1;

/** The variance that the level gains with every round, since machines drift. */
const DRIFT = 0.005;

/** A jump is this many times the most that the task has reason to expect. Before any keep there is little to go by. */
const JUMP = { times: 4, noise: 2.5, noiseAtFirst: 5, shareAtFirst: 0.025, shareIfExact: 0.05 };

export interface Candidate {
  /** The name that the search will know the round by. */
  id: string;
  seed: number;
  lessCode?: boolean;
  /** The change has had a run before, so it gets no further one. */
  isRetry?: boolean;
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
  /** Whether the gain is far beyond anything that the task has seen. */
  isJump: boolean;
}

/** Judges one run of a candidate. If a later check overrules a keep, go on with the belief from before. */
export function weigh(belief: Belief, value: number, candidate: Candidate): Weighing {
  const { incumbent } = belief;
  if (!incumbent) throw new Error("A candidate was weighed before the incumbent was run.");
  const { id, seed, lessCode = false } = candidate;
  const noise = noiseOf(belief);
  const judged = noise ? underNoise(belief, incumbent, value, noise) : atFaceValue(belief, incumbent, value, noise);
  const { estimatedGain, doubt, ideas } = judged;
  const gap = capped(value - incumbent.level.mean);
  const noWorse = gap >= 0 || estimatedGain > -NEGLIGIBLE * (noise ?? 0);
  const keep = candidate.keep ?? (estimatedGain > 0 || (lessCode && noWorse));
  const isJump = keep && estimatedGain > JUMP.times * mostExpected(belief, incumbent);
  const weighing = { keep, estimatedGain, doubt, isJump };
  const failed = hasFailed(belief, value, incumbent.level.mean);
  // However many runs fail, that must not come to look usual, so a failure counts as a usual loss.
  const gaps = [...belief.gaps, failed ? -(usualGap(belief) ?? noise ?? 0) : gap].slice(-MOST.gaps);
  const counted = { ...belief, ideas, rounds: belief.rounds + 1, gaps };

  if (keep) {
    const moved = moveIncumbent(passed(counted));
    const made = { id, before: incumbent.level, lessCode, isJump, checks: 0, moved: 0 };
    return {
      ...weighing,
      belief: {
        ...moved,
        incumbent: { ...firstRun(seed, value), level: judged.level, keep: made },
        keeps: [...moved.keeps, { id, gain: capped(estimatedGain), passes: 1 }].slice(-MOST.keeps),
        gain: capped(belief.gain + estimatedGain),
        blame: { ...belief.blame, keeps: belief.blame.keeps + 1 },
      },
    };
  }
  // A run near the level shows that the level still holds. With `noise: none` it is never in doubt.
  if (gap >= -NEAR * (noise ?? 0) || belief.declaredNoise === 0) {
    const held = { ...judged.ifDiscarded, losses: [], lossesChecked: 0 };
    return { ...weighing, belief: settleApart(passed({ ...counted, incumbent: held })) };
  }
  const losses = [...incumbent.losses, { id, value }].slice(-MOST.losses);
  const lossesChecked = Math.max(0, incumbent.lossesChecked - (incumbent.losses.length + 1 - losses.length));
  const lost = { ...counted, incumbent: { ...judged.ifDiscarded, losses, lossesChecked } };
  return { ...weighing, belief: failed ? afterFailure(lost, value, candidate) : passed(lost) };
}

/** Takes in a candidate whose run gave no number. */
export const weighCrash = (belief: Belief, candidate: Candidate): Belief => afterFailure(belief, null, candidate);

const afterFailure = (belief: Belief, value: number | null, { id, seed, isRetry }: Candidate): Belief =>
  noteFailure(belief, { seed, value }, "candidate", isRetry ? null : id);

function mostExpected(belief: Belief, { level }: Incumbent): number {
  const noise = noiseOf(belief);
  const gains = belief.keeps.map(({ gain }) => gain).filter((gain) => gain > 0);
  const share = (noise ? JUMP.shareAtFirst : JUMP.shareIfExact) * Math.abs(level.mean);
  const atFirst = Math.max(JUMP.noiseAtFirst * (noise ?? 0), share);
  return Math.max(usualGap(belief) ?? 0, JUMP.noise * (noise ?? 0), ...(gains.length > 0 ? gains : [atFirst]));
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
    return { mean: mean + share * effect.luck * noise, variance: share + share ** 2 * effect.variance + DRIFT };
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
