import { z } from "zod";
import { measurementSchema } from "./measurement.ts";
import { filed, leased, record, sha } from "./parts.ts";

const rounds = z.array(z.int());

/** How one keep is taken out of the result. */
export const cutSchema = z.object({
  round: z.int(),
  /** The keep and those that it replaced, which would otherwise come back. Null if they cannot be taken out. */
  takes: rounds.nullable(),
  /** Later keeps that must go first. They are left out on both sides, so the difference is still this keep's alone. */
  along: rounds,
});

/** What the result loses without one keep. A positive gain is better, in either direction. */
export const figureSchema = z.object({
  round: z.int(),
  gain: z.number().nullable(),
  low: z.number().nullable(),
  high: z.number().nullable(),
  /** How many seeds gave a number on both sides. */
  seeds: z.int(),
  /** On how many more the result passed, and a run that this figure needs failed. */
  failures: z.int(),
  along: rounds,
  /** Why there is no gain: the keep cannot be taken out, every run without it failed, the order had no room for it, or the ablation ended first. */
  problem: z.enum(["conflict", "needed", "left-out", "unmeasured"]).nullable(),
});

export const ABLATION_RECORDS = [
  /** Runs on one seed of the result, which is `commit`, each `without` some keeps. `cuts` are those that this job worked out. */
  record("ablation-run", {
    ...leased,
    ...filed,
    commit: sha,
    cuts: z.array(cutSchema),
    runs: z.array(z.object({ without: rounds, commit: sha, measurement: measurementSchema })),
  }),
  /** `badSeeds` are those on which the result itself failed. `gaveUp`: they were so many that the order ended. */
  record("ablated", {
    order: z.int(),
    commit: sha,
    figures: z.array(figureSchema),
    badSeeds: z.array(z.int()),
    gaveUp: z.boolean().optional(),
  }),
] as const;

export type Cut = z.infer<typeof cutSchema>;
export type Figure = z.infer<typeof figureSchema>;

/** The keeps that are left out of the run with the cut's keep, and of the run without it. The result itself leaves out none. */
export const sidesOf = ({ takes, along }: Cut): [number[], number[]] => [along, [...(takes ?? []), ...along]];

export const keyOf = (without: number[]): string => without.toSorted((a, b) => a - b).join();

export const titleOf = (without: number[]): string =>
  without.length > 0 ? `without round ${keyOf(without)}` : "the result";
