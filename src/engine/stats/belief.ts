import { z } from "zod";
import { NO_IDEAS } from "./effects.ts";
import { capped, deviationsOf, quantile, rootMeanSquare, sum } from "./sample.ts";

// What the search believes. Higher is better throughout, and every threshold is relative to what the task has seen.

/** Few enough that the estimate follows noise that changes with the score. */
const DEVIATIONS_KEPT = 10;

/** The mean is in the metric's units. The variance is a multiple of one run's, which may not be known yet. */
const levelSchema = z.object({ mean: z.number(), variance: z.number() });

/** One run. `value` is null if it crashed or gave no usable number. */
const sampleSchema = z.object({ seed: z.int(), value: z.number().nullable() });

/** A run that failed or fell far short, while the search finds out why. */
const inquirySchema = sampleSchema.extend({
  /** What the incumbent should have scored. */
  expected: z.number(),
  /** Whose run it was. `shortfall` is a claim in which the result did badly on the whole, and worst on this seed. */
  source: z.enum(["candidate", "incumbent", "divergence", "shortfall"]),
  /** The round whose run it was, if it may be tried again. */
  round: z.string().nullable(),
  /** Runs on that seed, of the incumbent without some keeps. */
  probes: z.array(z.object({ without: z.array(z.string()), value: z.number().nullable(), conflicts: z.boolean() })),
});

/** Why the search takes keeps out again. */
export const undoingSchema = z.discriminatedUnion("code", [
  z.object({ code: z.enum(["idle", "worse", "unclaimed"]) }),
  z.object({ code: z.literal("unstable"), seed: z.int() }),
]);

export const beliefSchema = z.object({
  /** The standard deviation of one run, if the configuration gives it. */
  declaredNoise: z.number().nonnegative().nullable(),
  /** How far each recent repeat of an earlier incumbent fell from its other runs, scaled to the noise of one run. */
  deviations: z.array(z.number()),
  /** Runs of an incumbent beyond its first. */
  repeats: z.int(),
  /** How many of them fell clearly short of the level. */
  falls: z.int(),
  /** How many of them have crashed since any run last passed. */
  crashesInARow: z.int(),
  /** The histogram of effects. */
  ideas: z.array(z.number()),
  rounds: z.int(),
  /** How far each recent candidate was from the level. */
  gaps: z.array(z.number()),
  incumbent: z
    .object({
      level: levelSchema,
      /** The level by the runs since it was kept, and so independent of the level before the keep. */
      since: levelSchema,
      /** Its latest runs. One that is `apart` disagrees with the others, and counts for nothing until that is explained. */
      runs: z.array(z.object({ seed: z.int(), value: z.number(), apart: z.boolean() })),
      /** The same with those that were set aside, or left behind by a shift. */
      seen: z.array(z.object({ seed: z.int(), value: z.number() })),
      /** The candidates in a row that fell clearly short of it. `lossesChecked` of them came before its last run. */
      losses: z.array(z.object({ id: z.string(), value: z.number() })),
      lossesChecked: z.int(),
      /** The keep that made it. */
      keep: z
        .object({
          id: z.string(),
          before: levelSchema,
          lessCode: z.boolean(),
          isJump: z.boolean(),
          /** The later runs without it. */
          checks: z.int(),
          /** How far the level has moved since, while it is open whether the machine did that or the keep was a fluke. */
          moved: z.number(),
        })
        .nullable(),
    })
    .nullable(),
  /** Earlier keeps that may be pruned, each with the step in level that was seen across it. */
  steps: z.array(levelSchema.extend({ id: z.string() })),
  /** The latest keeps that the search may undo, oldest first. `passes` counts the runs that held one and did not fail. */
  keeps: z.array(z.object({ id: z.string(), gain: z.number(), passes: z.int() })),
  /** The sum of every keep's gain, as it was estimated at the time, and what later runs and undoings have added to that. */
  gain: z.number(),
  correction: z.number(),
  /** The gain at the last incumbent whose runs showed the noise. */
  gainAtNoise: z.number(),
  /** What failures have been put down to: the run's own change or bad luck, the seed, or a keep. */
  blame: z.object({
    own: z.number(),
    seed: z.number(),
    keep: z.number(),
    /** How many keeps there have been, and how many runs went into finding causes. */
    keeps: z.int(),
    probes: z.int(),
    /** The chance that a keep caused one of the failures that have not been looked into. */
    unchecked: z.number(),
  }),
  inquiry: inquirySchema.nullable(),
  /** Keeps that are to go. The commit without them has been measured. If it `waits`, one more run of the incumbent decides. */
  undo: z
    .object({ without: z.array(z.string()), why: undoingSchema, level: levelSchema, waits: z.boolean() })
    .nullable(),
  /** The latest runs that were set aside. On a `badSeed`, other code fails too. One that `passedLater` did not fail twice. */
  odd: z.array(sampleSchema.extend({ badSeed: z.boolean(), passedLater: z.boolean().optional() })),
  /** The latest times that every score moved, with no change to the code. */
  shifts: z.array(z.object({ afterRounds: z.int(), by: z.number() })),
  /** The latest rounds whose verdict says nothing of their idea. Those with `retry` deserve another run. */
  unfair: z.array(z.object({ id: z.string(), retry: z.boolean() })),
});

export type Belief = z.infer<typeof beliefSchema>;
export type Incumbent = NonNullable<Belief["incumbent"]>;
export type Inquiry = z.infer<typeof inquirySchema>;
export type Sample = z.infer<typeof sampleSchema>;
export type Undoing = z.infer<typeof undoingSchema>;

/** How many entries each of the belief's lists holds, so that it does not grow with the task. */
export const MOST = { runs: 11, gaps: 24, losses: 100, steps: 60, keeps: 30, odd: 10, shifts: 5, unfair: 30 };

export function startBelief(noise: "auto" | "none" | number): Belief {
  return {
    declaredNoise: noise === "auto" ? null : noise === "none" ? 0 : capped(noise),
    deviations: [],
    repeats: 0,
    falls: 0,
    crashesInARow: 0,
    ideas: [...NO_IDEAS],
    rounds: 0,
    gaps: [],
    incumbent: null,
    steps: [],
    keeps: [],
    gain: 0,
    correction: 0,
    gainAtNoise: 0,
    blame: { own: 0, seed: 0, keep: 0, keeps: 0, probes: 0, unchecked: 0 },
    inquiry: null,
    undo: null,
    odd: [],
    shifts: [],
    unfair: [],
  };
}

/** The incumbent's runs that agree with each other. */
export const usualValues = (incumbent: Incumbent | null): number[] =>
  incumbent?.runs.flatMap(({ value, apart }) => (apart ? [] : value)) ?? [];

export const allDeviations = ({ deviations, incumbent }: Belief): number[] =>
  [...deviations, ...deviationsOf(usualValues(incumbent))].slice(-DEVIATIONS_KEPT);

/** The distance from the level that three candidates in four stay within. Null before the first. */
export const usualGap = ({ gaps }: Belief): number | null =>
  gaps.length > 0 ? quantile(gaps.map(Math.abs), 0.75) : null;

/** Candidates carry the noise as well as their effects, so the noise cannot be much more than their usual gap. */
const NOISE_CAP = { gaps: 6, times: 1.5 };

const known = new WeakMap<Belief, number | null>();

/** The standard deviation of one run: 0 while evaluations look exact, null until a commit has been run twice. */
export function noiseOf(belief: Belief): number | null {
  if (belief.declaredNoise !== null) return belief.declaredNoise;
  if (!known.has(belief)) {
    const deviations = allDeviations(belief);
    const cap = (belief.gaps.length >= NOISE_CAP.gaps && usualGap(belief)) || Number.POSITIVE_INFINITY;
    known.set(belief, deviations.length > 0 ? Math.min(rootMeanSquare(deviations), NOISE_CAP.times * cap) : null);
  }
  return known.get(belief) ?? null;
}

/** In usual gaps, which are known only roughly from `few` candidates, and in units of the noise. */
const FAR = {
  gaps: 6,
  few: 6,
  noise: 10,
  noiseAtFirst: 40,
  leastGaps: 4,
};

/** The loss past which a run is no ordinary result: it diverged, or reported a penalty. */
export function farOff(belief: Belief): number {
  const noise = noiseOf(belief) ?? 0;
  const seen = belief.gaps.length;
  const isEarly = seen < FAR.leastGaps;
  if (isEarly && noise === 0) return Number.POSITIVE_INFINITY;
  const byGaps = FAR.gaps * (1 + FAR.few / Math.max(1, seen)) * (usualGap(belief) ?? 0);
  return Math.max(byGaps, (isEarly ? FAR.noiseAtFirst : FAR.noise) * noise) || Number.POSITIVE_INFINITY;
}

/** How many standard errors are beyond doubt, by how many deviations the noise is known from. */
const BEYOND_DOUBT = [Number.POSITIVE_INFINITY, 300, 22, 11, 8, 7, 6];

/** Whether a distance is certainly not noise. `variance` is that of the distance, as a multiple of one run's. */
export function isBeyondNoise(belief: Belief, distance: number, variance: number): boolean {
  const known = belief.declaredNoise === null ? allDeviations(belief).length : BEYOND_DOUBT.length;
  const errors = BEYOND_DOUBT[Math.min(known, BEYOND_DOUBT.length - 1)] ?? 0;
  const noise = noiseOf(belief);
  return (
    Math.abs(distance) > farOff(belief) || (noise !== null && Math.abs(distance) > errors * noise * Math.sqrt(variance))
  );
}

/** Whether a run that should have scored `expected` crashed or was far off. */
export const hasFailed = (belief: Belief, value: number | null, expected: number): boolean =>
  value === null || expected - value > farOff(belief);

/** The estimate of the incumbent's true score. Null until it has been run. */
export const levelOf = ({ incumbent }: Belief): number | null => incumbent?.level.mean ?? null;

export function firstRun(seed: number, value: number): Incumbent {
  const level = { mean: value, variance: 1 };
  return {
    level,
    since: level,
    runs: [{ seed, value, apart: false }],
    seen: [{ seed, value }],
    losses: [],
    lossesChecked: 0,
    keep: null,
  };
}

/** Every keep that may be pruned, oldest first. Past the limit the largest gain is left out, as the least in doubt. */
export function stepsOf({ steps, incumbent }: Belief): Belief["steps"] {
  // A keep that removes code is worth having even if it does nothing for the score.
  if (!incumbent?.keep || incumbent.keep.lessCode) return steps;
  const { id, before } = incumbent.keep;
  const { mean, variance } = incumbent.since;
  const all = [
    ...steps,
    { id, mean: capped(mean - before.mean - incumbent.keep.moved), variance: variance + before.variance },
  ];
  if (all.length <= MOST.steps) return all;
  const largest = all.reduce((a, b) => (b.mean > a.mean ? b : a));
  return all.filter((step) => step !== largest);
}

/** For when the level is no longer known: another testbed, or another commit. The noise and the keeps stay. */
export const moveIncumbent = (belief: Belief): Belief => ({
  ...settleApart(belief),
  deviations: allDeviations(settleApart(belief)),
  gainAtNoise: usualValues(belief.incumbent).length > 1 ? heldGain(belief) : belief.gainAtNoise,
  steps: stepsOf(belief),
  incumbent: null,
  inquiry: null,
  undo: null,
});

/** The same, for a commit that lacks some keeps. */
export function withoutKeeps(belief: Belief, ids: readonly string[]): Belief {
  const moved = moveIncumbent(belief);
  const stays = ({ id }: { id: string }) => !ids.includes(id);
  return {
    ...moved,
    steps: moved.steps.filter(stays),
    keeps: moved.keeps.filter(stays),
    correction: capped(belief.correction - gainOf(belief, ids)),
  };
}

/** The estimated gain of the keeps that are on the branch. */
export const heldGain = ({ gain, correction }: Belief): number => capped(gain + correction);

/** What some keeps were thought to gain. */
export const gainOf = ({ keeps }: Belief, ids: readonly string[]): number =>
  capped(sum(keeps.flatMap(({ id, gain }) => (ids.includes(id) ? gain : []))));

export function setAside(belief: Belief, { seed, value }: Sample, found: Partial<Belief["odd"][number]> = {}): Belief {
  const earlier = belief.odd.find((run) => run.seed === seed);
  const run = { ...found, seed, value, badSeed: found.badSeed || earlier?.badSeed === true };
  return { ...belief, odd: [...belief.odd.filter((it) => it !== earlier), run].slice(-MOST.odd) };
}

/** Runs of a coarse metric agree by chance, so one that differs by less than this share of the level is noise. */
const COARSE = 0.25;

/** Decides on the incumbent's runs that stand apart: each is odd if it cannot be noise, and is otherwise noise. */
export function settleApart(belief: Belief): Belief {
  const { incumbent } = belief;
  if (!incumbent?.runs.some(({ apart }) => apart)) return belief;
  const { mean, variance } = incumbent.level;
  const isExact = noiseOf(belief) === 0;
  const isOdd = (distance: number) =>
    isExact
      ? distance > Math.min(farOff(belief), COARSE * Math.abs(mean))
      : isBeyondNoise(belief, distance, 1 + variance);
  const odd = incumbent.runs.filter(({ apart, value }) => apart && isOdd(Math.abs(value - mean)));
  const runs = incumbent.runs.flatMap((run) => (odd.includes(run) ? [] : { ...run, apart: false }));
  const settled: Belief = { ...belief, incumbent: { ...incumbent, runs } };
  return odd.reduce((now, run) => setAside(now, run), settled);
}

/** Counts a run that did not fail, and that held every keep but those `without`. */
export const passed = (belief: Belief, without: readonly string[] = []): Belief => ({
  ...belief,
  crashesInARow: 0,
  keeps: belief.keeps.map((keep) => (without.includes(keep.id) ? keep : { ...keep, passes: keep.passes + 1 })),
});

export const reopen = (belief: Belief, rounds: Belief["unfair"]): Belief => ({
  ...belief,
  unfair: [...belief.unfair, ...rounds].slice(-MOST.unfair),
});
