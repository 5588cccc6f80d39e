import { z } from "zod";
import { MODEL_KEY_NAMES } from "../drivers.ts";
import { agentSchema, reviewerSchema } from "./agent.ts";
import {
  command,
  duration,
  glob,
  list,
  NAMES_FIX,
  names,
  number,
  oneOf,
  path,
  positive,
  text,
  variable,
  whole,
} from "./fields.ts";
import { memorySchema } from "./memory.ts";
import { policySchema } from "./policy.ts";
import { stuckSchema } from "./stuck.ts";

const rangeOf = <Bound extends z.ZodType<number | string>>(bound: Bound) =>
  z
    .strictObject({ min: bound.optional(), max: bound.optional() }, "Write a bound, such as { min: 0, max: 1 }.")
    .refine((range) => Object.values(range).some((value) => value !== undefined), "Write a min, a max or both.")
    .refine(
      (range) => !(Number(Object(range).min) > Number(Object(range).max)),
      "Write a min that is not above the max.",
    );

const LIMIT_FIX = 'Write a number, or a share of the baseline\'s such as "110%".';
const limitSchema = rangeOf(z.union([z.number(), z.string().regex(/^\d+(\.\d+)?%$/, LIMIT_FIX)], LIMIT_FIX));
const NOISE_FIX = 'Write "auto", "none", or the standard deviation of one run.';
const repositoryPath = glob.transform((value) => value.replace(/^\.\//, ""));

export const evaluationSchema = z
  .strictObject({
    edit: z.preprocess(
      (value) => value ?? [],
      names(glob).refine(
        (globs) => globs.some((entry) => !entry.startsWith("!")),
        "List the files that the agent may change, such as [train.py].",
      ),
    ),
    preconditions: list(command).default([]),
    run: command.optional(),
    score: command.optional(),
    metric: text("Write the name that the evaluation prints, such as val_loss.")
      .regex(/^[^:=\n]{1,64}$/, 'Write the name alone, without ":" or "=", in at most 64 characters.')
      .optional(),
    direction: z.enum(["minimize", "maximize"], oneOf(["minimize", "maximize"])).optional(),
    target: number.optional(),
    guards: list(command).default([]),
    limits: z.record(z.string(), limitSchema, "Write limits such as { peak_vram_mb: { max: 60000 } }.").default({}),
    outputs: names(glob).default([]),
    timeout: duration.default("1h"),
    gpus: whole(0).optional(),
    env: names(
      variable.refine((name) => !MODEL_KEY_NAMES.includes(name), "Remove it: evaluated code never gets a model key."),
      NAMES_FIX,
    ).default([]),
    noise: z.union([z.enum(["auto", "none"]), z.number().nonnegative(NOISE_FIX)], NOISE_FIX).default("auto"),
    bounds: rangeOf(number).optional(),
    rubric: repositoryPath.optional(),
    review: z.boolean("Write true or false.").optional(),
    holdout: z
      .strictObject({
        score: command,
        paths: names(
          path.refine(
            (value) => !/[*?]|(^|\/)\.\.(\/|$)/.test(value),
            'Write a file or a folder, without a glob or "..".',
          ),
        ).default([]),
      })
      .optional(),
    artifacts: names(glob).default([]),
  })
  .superRefine((evaluation, context) => {
    const refuse = (message: string, ...path: string[]) => context.addIssue({ code: "custom", path, message });
    const prints = evaluation.run !== undefined || evaluation.score !== undefined;
    if (!prints && evaluation.guards.length === 0 && !evaluation.rubric)
      refuse("Add run, the command that trains or tests.");
    else if (!prints && evaluation.metric) refuse("Add run, the command that prints it.", "metric");
    else if (!prints && Object.keys(evaluation.limits).length > 0)
      refuse("Add run, the command that prints them.", "limits");
    if (evaluation.metric && !evaluation.direction)
      refuse('Add "direction: minimize" or "direction: maximize".', "metric");
    const { target, bounds } = evaluation;
    if (target !== undefined && (target < (bounds?.min ?? target) || target > (bounds?.max ?? target)))
      refuse("Write a target inside the bounds.", "target");
    for (const key of ["direction", "target", "bounds", "holdout"] as const) {
      if (!evaluation.metric && evaluation[key] !== undefined) refuse("Add the metric that it applies to.", key);
    }
  });

const limitsSchema = z.strictObject({
  rounds: whole(1).optional(),
  hours: positive.optional(),
  usd: positive.optional(),
  tokens: whole(1).optional(),
});

export const budgetSchema = limitsSchema.extend({
  rounds: whole(1).default(50),
  hours: positive.default(12),
  /** For all of a repository's tasks together. */
  daily: limitsSchema.optional(),
  /** How far a comment may raise the budget. */
  ceiling: limitsSchema.optional(),
});

export const sandboxSchema = z.strictObject({
  kind: z.enum(["auto", "bubblewrap", "none"], oneOf(["auto", "bubblewrap", "none"])).default("auto"),
  read: names(path).default([]),
  write: names(path).default([]),
  network: z.boolean("Write true or false.").default(true),
});

export const SKILL_PACKS = ["drl", "custom"] as const;
export const skillPackSchema = z.enum(SKILL_PACKS, oneOf(SKILL_PACKS)).default("custom");
export const specSchema = names(glob).default([
  "README.*",
  "SPEC.*",
  "DESIGN.*",
  "program.md",
  "spec",
  "specs",
  "docs",
]);

const size = z.number("Write a number from 0, without a unit.").nonnegative("Write a number from 0, without a unit.");
export const artifactCapsSchema = z.strictObject({
  /** For one round. */
  "ledger-mb": size.max(20, "Write at most 20: whoever clones the repository gets the ledger too.").default(1),
  /** For all of a repository's tasks on one machine. */
  "runner-gb": size.default(10),
});

export const modeSchema = z.enum(["improve", "build"], oneOf(["improve", "build"])).default("improve");

const EVALUATIONS_FIX =
  'Add an evaluation, such as "evaluations: { default: { edit: [train.py], run: python train.py } }".';

export const configSchema = z
  .strictObject({
    $schema: z.string().optional(),
    version: z.literal(1, "Write 1, or update Loopwright.").default(1),
    label: text("Write the name of a label.").default("research"),
    mode: modeSchema,
    agent: agentSchema.prefault({}),
    reviewer: reviewerSchema.optional(),
    setup: command.optional(),
    "setup-inputs": names(glob).default([]),
    evaluations: z.record(z.string(), evaluationSchema, EVALUATIONS_FIX).default({}),
    budget: budgetSchema.prefault({}),
    lanes: z.literal(1, "Write 1: this version of Loopwright runs one round at a time.").default(1),
    "runs-on": names(text("Write a runner's label."))
      .refine((labels) => labels.length > 0, "List at least one label, such as [self-hosted].")
      .default(["self-hosted"]),
    sandbox: sandboxSchema.prefault({}),
    policy: policySchema.prefault({}),
    stuck: stuckSchema.prefault({}),
    memory: memorySchema.prefault({}),
    "skill-pack": skillPackSchema,
    spec: specSchema,
    "artifact-caps": artifactCapsSchema.prefault({}),
  })
  .superRefine(({ agent, evaluations, mode }, context) => {
    if (agent.driver === "tune" && (mode === "build" || Object.keys(evaluations).length === 0)) {
      const message =
        mode === "build" ? 'It cannot build. Choose a driver that writes code, or "mode: improve".' : EVALUATIONS_FIX;
      context.addIssue({ code: "custom", path: ["agent", "driver"], message });
    }
    for (const [name, { metric }] of Object.entries(evaluations)) {
      if (agent.driver !== "tune" || metric) continue;
      context.addIssue({
        code: "custom",
        path: ["evaluations", name],
        message: "Add a metric: the tune driver needs one.",
      });
    }
  });

export type Config = z.infer<typeof configSchema>;
export type Evaluation = z.infer<typeof evaluationSchema>;
export type Budget = z.infer<typeof budgetSchema>;
