import { z } from "zod";
import { durationMs } from "../duration.ts";
import { tuneSchema } from "../tune/space.ts";

// Every message is the fix, in a sentence; the parser puts the place and the value before it.
// Parsed output parses again to itself, because a task stores it in its ledger.

export const DRIVERS = ["auto", "claude", "command", "tune"] as const;
export const GITHUB_TOKEN_NAMES = /^(GITHUB_TOKEN|GH_TOKEN|GH_ENTERPRISE_TOKEN|ACTIONS_\w*TOKEN|INPUT_\w+)$/;
export const MODEL_KEY_NAMES = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
const LONGEST_TIMEOUT_MS = 14 * 24 * 3_600_000;

export const oneOf = (words: readonly string[]): string =>
  `Write ${words
    .map((word) => `"${word}"`)
    .join(", ")
    .replace(/, (?!.*, )/, " or ")}.`;

const text = (fix: string) => z.string(fix).trim().min(1, fix);
const command = text('Write a shell command, in quotes if it holds ": " or is a bare word such as true.');
const number = z.number("Write a number, such as 0.95.");
const positive = z.number("Write a number above 0.").positive("Write a number above 0.");
const whole = (least: number) =>
  z.int(`Write a whole number from ${least}.`).min(least, `Write a whole number from ${least}.`);
const missing = (key: string) => z.never(`This version of Loopwright has no ${key}. Remove the key.`).optional();

/** A lone string stands for a list of one. */
const list = <Item extends z.ZodType>(item: Item) =>
  z.preprocess(
    (value) => (typeof value === "string" ? [value] : value),
    z.array(item, "Write a list, such as [a, b]."),
  );

const DURATION_FIX = "Write a time with its unit, such as 90s, 10m or 2h, of at most 14 days.";
const duration = z.string(DURATION_FIX).refine((value) => durationMs(value) <= LONGEST_TIMEOUT_MS, DURATION_FIX);

const glob = text('Write a path or a glob, such as train.py or "src/**".')
  .refine((value) => !/^!?[/~]|(^|\/)\.\.(\/|$)/.test(value), 'Write a path from the repository\'s root, without "..".')
  .refine((value) => !value.includes("\\") || /\\[^\w]/.test(value), "Write paths with forward slashes.");

const variable = z
  .string("Write the name of an environment variable.")
  .regex(/^[A-Za-z_]\w*$/, "Write only the variable's name. Its value comes from the environment.")
  .refine((name) => !GITHUB_TOKEN_NAMES.test(name), "Remove it: agent-written code never gets a GitHub token.");

const path = text("Write a path, such as ~/.cache/datasets.");

export const agentSchema = z
  .strictObject({
    driver: z.enum(DRIVERS, oneOf(DRIVERS)).default("auto"),
    command: command.optional(),
    tune: tuneSchema.optional(),
    model: text("Write the model's name.").optional(),
    timeout: duration.default("20m"),
    env: list(variable).default([]),
  })
  .superRefine((agent, context) => {
    for (const key of ["command", "tune"] as const) {
      if (agent.driver !== key || agent[key] !== undefined) continue;
      context.addIssue({ code: "custom", path: ["driver"], message: `Add agent.${key}, which this driver needs.` });
    }
  });

const limitSchema = z
  .strictObject({ min: number.optional(), max: number.optional() }, "Write a bound, such as { max: 60000 }.")
  .refine(({ min, max }) => min !== undefined || max !== undefined, "Write a min, a max or both.")
  .refine(
    ({ min, max }) => min === undefined || max === undefined || min <= max,
    "Write a min that is not above the max.",
  );

export const evaluationSchema = z
  .strictObject({
    edit: z.preprocess(
      (value) => value ?? [],
      list(glob).refine(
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
    timeout: duration.default("1h"),
    gpus: whole(0).optional(),
    env: list(
      variable.refine(
        (name) => !MODEL_KEY_NAMES.includes(name),
        "Remove it: evaluated code never gets the agent's key.",
      ),
    ).default([]),
    rubric: missing("semantic review"),
    holdout: missing("holdout"),
    artifacts: missing("artifact store"),
  })
  .superRefine((evaluation, context) => {
    const refuse = (message: string, ...path: string[]) => context.addIssue({ code: "custom", path, message });
    const prints = evaluation.run !== undefined || evaluation.score !== undefined;
    if (!prints && evaluation.guards.length === 0) refuse("Add run, the command that trains or tests.");
    else if (!prints && evaluation.metric) refuse("Add run, the command that prints it.", "metric");
    else if (!prints && Object.keys(evaluation.limits).length > 0)
      refuse("Add run, the command that prints them.", "limits");
    if (evaluation.metric && !evaluation.direction)
      refuse('Add "direction: minimize" or "direction: maximize".', "metric");
    for (const key of ["direction", "target"] as const) {
      if (!evaluation.metric && evaluation[key] !== undefined) refuse("Add the metric that it applies to.", key);
    }
  });

export const budgetSchema = z.strictObject({
  rounds: whole(1).default(50),
  hours: positive.default(12),
  usd: positive.optional(),
});

export const sandboxSchema = z.strictObject({
  kind: z.enum(["auto", "bubblewrap", "none"], oneOf(["auto", "bubblewrap", "none"])).default("auto"),
  read: list(path).default([]),
  write: list(path).default([]),
  network: z.boolean("Write true or false.").default(true),
});

const EVALUATIONS_FIX =
  'Add an evaluation, such as "evaluations: { default: { edit: [train.py], run: python train.py } }".';

export const configSchema = z
  .strictObject({
    $schema: z.string().optional(),
    version: z.literal(1, "Write 1, or update Loopwright.").default(1),
    label: text("Write the name of a label.").default("research"),
    mode: z.literal("improve", 'Write "improve", the only mode in this version of Loopwright.').default("improve"),
    agent: agentSchema.prefault({}),
    setup: command.optional(),
    "setup-inputs": list(glob).default([]),
    evaluations: z
      .record(z.string(), evaluationSchema, EVALUATIONS_FIX)
      .refine((evaluations) => Object.keys(evaluations).length > 0, EVALUATIONS_FIX),
    budget: budgetSchema.prefault({}),
    lanes: z.literal(1, "Write 1: this version of Loopwright runs one round at a time.").default(1),
    "runs-on": list(text("Write a runner's label."))
      .refine((labels) => labels.length > 0, "List at least one label, such as [self-hosted].")
      .default(["self-hosted"]),
    sandbox: sandboxSchema.prefault({}),
  })
  .superRefine(({ agent, evaluations }, context) => {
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
export type AgentSettings = z.infer<typeof agentSchema>;
export type Evaluation = z.infer<typeof evaluationSchema>;
export type Budget = z.infer<typeof budgetSchema>;
export type SandboxSettings = z.infer<typeof sandboxSchema>;
