import { z } from "zod";
import { LIMITS } from "../base/limits.ts";
import { listSome, oneLine } from "../base/text/text.ts";
import { type Point, pointSchema, tuneSchema } from "../config/tune-space.ts";

const USUAL_RUNS = 12;
const RUNS_FIX = "Write a whole number of runs, such as 12.";

/** What follows `Sweep:` in an agent's note. */
export const sweepRequestSchema = tuneSchema
  .extend({ runs: z.int(RUNS_FIX).min(1, RUNS_FIX).default(USUAL_RUNS) })
  .refine(({ parameters }) => Object.keys(parameters).length <= LIMITS.sweepParameters, {
    path: ["parameters"],
    message: `Name at most ${LIMITS.sweepParameters}.`,
  });

export const sweepPointSchema = z.object({
  values: pointSchema,
  seed: z.int(),
  /** `failed`: it broke a limit, a bound or a guard. */
  ending: z.enum(["measured", "crashed", "stopped", "failed"]),
  /** Null unless it was measured. */
  metric: z.number().nullable(),
  /** Why it was not. */
  detail: z.string().optional(),
  seconds: z.number(),
  /** Set if it looked hopeless: it was stopped, or was left to finish and did worse or better than the incumbent. */
  hopeless: z.enum(["stopped", "lost", "won"]).optional(),
});

const effectSchema = z.object({
  name: z.string(),
  /** How far the metric moves over the part of its range that worked. Null if the runs cannot tell that from nothing. */
  worth: z.number().nullable(),
  /** The ends of that part, unless it has choices. */
  between: z.tuple([z.number(), z.number()]).optional(),
  /** Whether it decides which runs fail or go over a cliff. */
  fails: z.boolean(),
  /** Set if its best value is at an end of its range. */
  edge: z.enum(["min", "max"]).optional(),
});

/** Why a sweep made fewer runs than were asked for. */
const cutSchema = z.enum(["hours", "limit", "job", "person", "crashes", "exhausted", "policy"]);

/** The optimiser's runs inside one round. None of them is judged: the `chosen` values get a run of their own. */
export const sweepSchema = z.object({
  request: sweepRequestSchema,
  /** A digest of all that its scores depend on, beside the `settings`: the code, the evaluation and the testbed. */
  conditions: z.string(),
  /** The plain values that the file had before the sweep. */
  settings: pointSchema,
  /** The incumbent's estimated score, if those values were the incumbent's and no earlier sweep had run them. */
  level: z.number().optional(),
  points: z.array(sweepPointSchema),
  /** How many points of earlier sweeps it began with. */
  reused: z.int(),
  cut: cutSchema.optional(),
  chosen: pointSchema,
  /** The tree with those values. */
  tree: z.string(),
  effects: z.array(effectSchema),
  /** Of all the round's points, with those from before a repair. */
  runs: z.int(),
  seconds: z.number(),
});

const MOST_NAMED = 8;

/** As `name=value` pairs, which is how the memory reads values out of an idea. */
export const describeValues = (values: Point): string =>
  listSome(
    Object.entries(values).map(([name, value]) => oneLine(`${name}=${value}`, 80)),
    MOST_NAMED,
  );

export type SweepRequest = z.infer<typeof sweepRequestSchema>;
export type SweepPoint = z.infer<typeof sweepPointSchema>;
export type Effect = z.infer<typeof effectSchema>;
export type SweepCut = z.infer<typeof cutSchema>;
export type Sweep = z.infer<typeof sweepSchema>;
