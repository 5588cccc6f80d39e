import { z } from "zod";
import { cutSchema, figureSchema, keyOf } from "../../records/ablation.ts";
import { describeFailure, hardwareOf, isFailure, type Measurement, validMetric } from "../../records/measurement.ts";
import type { LedgerRecord, RecordOf } from "../../records/records.ts";
import { allDeviations, type Belief, noiseOf } from "../../stats/belief.ts";

/** What the search made of a keep's one run. `deviations` is how many the noise was known from, or null if it was declared. */
const estimateSchema = z.object({
  round: z.int(),
  gain: z.number(),
  noise: z.number().nullable(),
  deviations: z.int().nullable(),
});

const runSchema = z.object({
  seed: z.int(),
  hardware: z.string(),
  without: z.string(),
  /** Null if the run failed. */
  value: z.number().nullable(),
  failure: z.string().optional(),
});

/** The runs of one result without its keeps. */
const ablationSchema = z.object({
  /** Counts the results that have been ablated. */
  number: z.int(),
  commit: z.string(),
  cuts: z.array(cutSchema),
  runs: z.array(runSchema),
  /** How many of them were made for orders that have ended. */
  endedRuns: z.int().optional(),
  /** As of the last time that an order for it ended. */
  figures: z.array(figureSchema),
  badSeeds: z.array(z.int()),
  gaveUp: z.boolean().optional(),
});

/** What is known of the worth of each keep. */
export const creditSchema = z.object({
  /** In the order of keeping. Rounds that share a commit have one, under the first of them. */
  estimates: z.array(estimateSchema),
  ablation: ablationSchema.nullable(),
  /** The last gain that an ablation found for each keep, of whichever result. */
  lastFigures: z.array(figureSchema.pick({ round: true, gain: true, low: true, high: true })).optional(),
  /** What has been spent on the latest order for an ablation. */
  seconds: z.number(),
});

export type CreditState = z.infer<typeof creditSchema>;
export type Estimate = z.infer<typeof estimateSchema>;
export type AblationRun = z.infer<typeof runSchema>;
export type Ablation = z.infer<typeof ablationSchema>;

export const START_CREDIT: CreditState = { estimates: [], ablation: null, seconds: 0 };

/** `belief` is the search's before the record. */
export function foldCredit(credit: CreditState, record: LedgerRecord, { belief }: { belief: Belief }): CreditState {
  switch (record.type) {
    case "round": {
      if (record.verdict !== "kept" || !record.belief) return credit;
      const estimate = {
        round: record.number,
        gain: record.belief.gain - belief.gain,
        noise: noiseOf(belief),
        deviations: belief.declaredNoise === null ? allDeviations(belief).length : null,
      };
      return { ...credit, estimates: [...credit.estimates, estimate] };
    }
    case "ordered":
      return record.order.kind === "ablate" ? { ...credit, seconds: 0 } : credit;
    case "ablation-run":
      return { ...credit, ablation: withRuns(credit, record), seconds: credit.seconds + record.spend.seconds };
    case "ablated": {
      const { commit, figures, badSeeds, gaveUp = false } = record;
      const ablation = ablationAt(credit, commit);
      const found = figures.flatMap(({ round, gain, low, high }) => (gain === null ? [] : { round, gain, low, high }));
      return {
        ...credit,
        ablation: { ...ablation, endedRuns: ablation.runs.length, figures, badSeeds, gaveUp },
        lastFigures: lastOfEachRound([...(credit.lastFigures ?? []), ...found]),
      };
    }
    default:
      return credit;
  }
}

/** The ablation of this commit so far. Runs of another cannot be compared with its own. */
export const ablationAt = ({ ablation }: CreditState, commit: string): Ablation =>
  ablation?.commit === commit
    ? ablation
    : { number: (ablation?.number ?? 0) + 1, commit, cuts: [], runs: [], figures: [], badSeeds: [] };

const lastOfEachRound = <Item extends { round: number }>(items: Item[]): Item[] => [
  ...new Map(items.map((item) => [item.round, item])).values(),
];

export function ablationRunOf({ without, measurement }: { without: number[]; measurement: Measurement }): AblationRun {
  const failure = measurement.checks.find(isFailure);
  return {
    seed: measurement.seed,
    hardware: hardwareOf(measurement.testbed),
    without: keyOf(without),
    value: validMetric(measurement),
    ...(failure && { failure: describeFailure(failure) }),
  };
}

function withRuns(credit: CreditState, { commit, cuts, runs }: RecordOf<"ablation-run">): Ablation {
  const ablation = ablationAt(credit, commit);
  return {
    ...ablation,
    cuts: lastOfEachRound([...ablation.cuts, ...cuts]),
    runs: [...ablation.runs, ...runs.map(ablationRunOf)],
  };
}
