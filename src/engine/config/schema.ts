import { z } from "zod";
import { LIMITS } from "../base/limits.ts";
import { agentSchema, MODEL_KEY_NAMES, reviewerSchema } from "./agent.ts";
import { executorSchema, runsHere } from "./executor.ts";
import {
  choice,
  command,
  duration,
  flag,
  glob,
  list,
  NAMES_FIX,
  names,
  number,
  oneOf,
  path,
  positive,
  SECRET_SETTING,
  size,
  text,
  variable,
  whole,
} from "./fields.ts";
import { hostsSchema } from "./hosts.ts";
import { isMeasured, MEASURED, readSchema } from "./numbers.ts";
import { policySchema } from "./policy.ts";
import { trackingSchema } from "./tracking.ts";

const rangeOf = <Bound extends z.ZodType<number | string>, More extends z.ZodRawShape>(bound: Bound, more: More) =>
  z
    .strictObject(
      {
        min: bound.optional().describe("The lowest value allowed"),
        max: bound.optional().describe("The highest value allowed"),
        ...more,
      },
      "Write a bound, such as { min: 0, max: 1 }.",
    )
    .refine((range) => (Object(range).min ?? Object(range).max) !== undefined, "Write a min, a max or both.")
    .refine(
      (range) => !(Number(Object(range).min) > Number(Object(range).max)),
      "Write a min that is not above the max.",
    );

const LIMIT_FIX = 'Write a number, or a share of the baseline\'s such as "110%".';
const limitSchema = rangeOf(z.union([z.number(), z.string().regex(/^\d+(\.\d+)?%$/, LIMIT_FIX)], LIMIT_FIX), {
  read: readSchema.optional().describe("Where the number is, as for the metric"),
});
const NOISE_FIX = 'Write "auto", "none", or the standard deviation of one run.';
const repositoryPath = glob.transform((value) => value.replace(/^\.\//, ""));

const VARS_FIX = "Write names with their values, such as { WANDB_PROJECT: speedrun }.";
// The file's parser gives each value as it was typed. The other two types are for editors.
const plainValue = z.union(
  [z.string(), z.number().transform(String), z.boolean().transform(String)],
  "Write one value, in quotes.",
);

function problemWithVar(name: string, value: string, secrets: string[]): string | null {
  const problem = variable.safeParse(name).error?.issues[0]?.message;
  if (problem)
    return /^\w+$/.test(name) && !/^\d/.test(name) ? problem : "Write a name of letters, digits and underscores.";
  if (MODEL_KEY_NAMES.includes(name)) return "Remove it: evaluated code never gets a model key.";
  if (/^(HOME|TMPDIR|LOOPWRIGHT_\w+)$/.test(name)) return "Remove it: Loopwright sets this variable itself.";
  if (secrets.includes(name)) return "It is under env too. Keep it there if it is a secret, and otherwise here.";
  if (SECRET_SETTING.test(`${name}=${value}`))
    return "That looks like a secret, and vars are stored and shown. Set it in the environment, and name it under env.";
  if (value.includes("\0")) return "Write it without the null character.";
  return /^~\/|\$\{|\$[A-Z_]{3}/.test(value)
    ? 'Nothing is expanded in vars. Write the value in full, or set it in the command: "NAME=value python train.py".'
    : null;
}

export const evaluationSchema = z
  .strictObject({
    edit: z
      .preprocess(
        (value) => value ?? [],
        names(glob).refine(
          (globs) => globs.some((entry) => !entry.startsWith("!")),
          "List the files that the agent may change, such as [train.py].",
        ),
      )
      .describe("Files, folders or globs that the agent may change. `!glob` takes some out again"),
    preconditions: list(command).default([]).describe("Quick commands that must exit 0 first"),
    run: command.optional().describe("The command that trains or tests"),
    score: command.optional().describe("Protected code that prints the metric from what `run` wrote"),
    metric: text("Write the name that the evaluation prints, such as val_loss.")
      .regex(/^[^:=\n]{1,64}$/, 'Write the name alone, without ":" or "=", in at most 64 characters.')
      .optional()
      .describe(
        "The name of the printed number, or one of the harness's own, such as `measured.seconds`. Without one, the task is done when every check passes",
      ),
    read: readSchema.optional().describe("Where the metric is. Unset, its name is looked for in the output"),
    curves: names(
      text("Write the name that the evaluation prints, such as train loss.").max(64, "Write at most 64 characters."),
    )
      .refine((all) => all.length <= LIMITS.curves, `List at most ${LIMITS.curves}.`)
      .default([])
      .describe("More numbers to record over each run. The metric's own curve always is"),
    direction: choice(["minimize", "maximize"]).optional().describe("Which way is better. Required with a metric"),
    target: number.optional().describe("The task ends when fresh runs confirm this value"),
    guards: list(command).default([]).describe("Commands that must exit 0"),
    limits: z
      .record(z.string(), limitSchema, "Write limits such as { peak_vram_mb: { max: 60000 } }.")
      .default({})
      .describe(
        "Bounds on other numbers, printed or the harness's own: `{ peak_vram_mb: { max: 60000 }, measured.seconds: { max: 150% } }`. A percentage is of the baseline's",
      ),
    outputs: names(glob)
      .default([])
      .describe("Committed files or code that the evaluation may write, beyond those that the baseline wrote"),
    timeout: duration.default("1h").describe("For each command"),
    "stop-early": flag
      .default(true)
      .describe("Whether a candidate's run is stopped once it has diverged, will pass its time limit, or is hopeless"),
    gpus: whole(0)
      .optional()
      .describe("How many GPUs the evaluation sees. Unset, it sees all. A machine with fewer blocks the task"),
    env: names(
      variable.refine((name) => !MODEL_KEY_NAMES.includes(name), "Remove it: evaluated code never gets a model key."),
      NAMES_FIX,
    )
      .default([])
      .describe("Names of variables to pass to setup and evaluation. Their values are treated as secrets"),
    vars: z
      .record(z.string(), plainValue, VARS_FIX)
      .optional()
      .describe("Plain values for setup and evaluation, which are never masked: `{ WANDB_PROJECT: speedrun }`"),
    noise: z
      .union([z.enum(["auto", "none"]), z.number().nonnegative(NOISE_FIX)], NOISE_FIX)
      .default("auto")
      .describe("`none` if seeds play no part, or the known standard deviation of one run"),
    bounds: rangeOf(number, {})
      .optional()
      .describe("What the metric can be at all, such as `{ min: 0, max: 1 }`. A score outside is not kept"),
    rubric: repositoryPath
      .optional()
      .describe("A committed file that the reviewer judges each keep by. The proposing agent never sees it"),
    review: flag
      .optional()
      .describe(
        "Whether a reviewer reads each keep. Unset, it does if there is a rubric, and otherwise reads only a jump and the final diff",
      ),
    holdout: z
      .strictObject({
        score: command.describe("Prints the metric on the holdout, after each run of the claim"),
        paths: names(
          path.refine(
            (value) => !/[*?]|(^|\/)\.\.(\/|$)/.test(value),
            'Write a file or a folder, without a glob or "..".',
          ),
        )
          .default([])
          .describe("Files or folders that only `holdout.score` sees"),
      })
      .optional()
      .describe("Data that only the claim is scored on"),
    artifacts: names(glob)
      .default([])
      .describe(
        "Files, folders or globs to keep from every round. Unset, all that the incumbent's run wrote stays on the runner",
      ),
  })
  .superRefine((evaluation, context) => {
    const refuse = (message: string, ...path: string[]) => context.addIssue({ code: "custom", path, message });
    for (const [name, value] of Object.entries(evaluation.vars ?? {})) {
      const problem = problemWithVar(name, value, evaluation.env);
      if (problem) refuse(problem, "vars", name);
    }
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
    for (const key of ["direction", "target", "bounds", "holdout", "read"] as const) {
      if (!evaluation.metric && evaluation[key] !== undefined) refuse("Add the metric that it applies to.", key);
    }
    const numbers = [
      { name: evaluation.metric, read: evaluation.read, path: ["metric"] },
      ...Object.entries(evaluation.limits).map(([name, { read }]) => ({ name, read, path: ["limits", name] })),
    ];
    for (const { name, read, path } of numbers.filter(({ name }) => name?.startsWith("measured."))) {
      if (!isMeasured(name)) refuse(oneOf(MEASURED), ...path);
      else if (evaluation.run === undefined) refuse("Add run, the command that it is measured on.", ...path);
      else if (read) refuse("Remove its read: the harness measures this number itself.", ...path);
    }
    if (isMeasured(evaluation.metric) && evaluation.holdout)
      refuse("Remove it: a holdout needs a metric that its scorer prints.", "holdout");
  });

const ROUNDS = "The most rounds. The baseline and faults of the machinery are not rounds";
const HOURS = "The most time at work. Time spent paused or waiting for a runner does not count";

const limitsSchema = z.strictObject({
  rounds: whole(1).optional().describe(ROUNDS),
  hours: positive.optional().describe(HOURS),
  usd: positive.optional().describe("The most model cost, in dollars. Refused with a driver that is not metered"),
  tokens: whole(1)
    .optional()
    .describe("The most tokens, cached ones included. Refused with a driver that is not metered"),
});

export const budgetSchema = limitsSchema.extend({
  rounds: whole(1).default(50).describe(ROUNDS),
  hours: positive.default(12).describe(HOURS),
  usd: positive
    .optional()
    .describe(
      "The most model cost, in dollars. Unset, a task stops at $100. A written value is refused with a driver that is not metered",
    ),
  daily: limitsSchema
    .optional()
    .describe("The same four keys, for all of a repository's tasks on one UTC day. A task then waits for the next day"),
  ceiling: limitsSchema
    .optional()
    .describe("The same four keys: how far `/loop budget` may raise the budget. Unset, a comment cannot go above it"),
});

export const sandboxSchema = z.strictObject({
  kind: choice(["auto", "bubblewrap", "none"])
    .default("auto")
    .describe("`auto` uses bubblewrap. Where that does not work, only the `tune` driver goes on"),
  read: names(path).default([]).describe("Paths to show read-only to every step, such as `~/.cache/datasets`"),
  copy: names(path)
    .default([])
    .describe(
      "Folders that a run saves into, such as `~/checkpoints`. Each evaluation gets a copy, which is thrown away",
    ),
  write: names(path)
    .default([])
    .describe("Folders that the evaluation may write, and that last, such as a compile cache"),
  hosts: hostsSchema.describe(
    'Hosts that setup and evaluation may reach, beside those that the baseline used: `[huggingface.co, "localhost:5000"]`',
  ),
  network: flag
    .optional()
    .describe("`true` gives every step the machine's whole network. `false` cuts the evaluation off from any host"),
  memory: size
    .optional()
    .describe("The most memory for one step, such as `64GB` or `25%`. Unset, 90% of the machine's"),
  disk: size.optional().describe("The most that one step may write, such as `200GB`. Unset, 90% of what is free"),
  processes: whole(10).optional().describe("The most processes of one step at a time. Unset, 4096"),
});

export const SKILL_PACKS = ["drl", "custom"] as const;
export const skillPackSchema = choice(SKILL_PACKS).default("custom");
export const specSchema = names(glob).default([
  "README.*",
  "SPEC.*",
  "DESIGN.*",
  "program.md",
  "spec",
  "specs",
  "docs",
]);

const cap = z.number("Write a number from 0, without a unit.").nonnegative("Write a number from 0, without a unit.");
export const artifactCapsSchema = z.strictObject({
  "ledger-mb": cap
    .max(20, "Write at most 20: whoever clones the repository gets the ledger too.")
    .default(1)
    .describe("Megabytes of one round's artifacts that go into the ledger. At most 20"),
  "runner-gb": cap
    .default(10)
    .describe("Gigabytes of artifacts that one machine keeps, for all of a repository's tasks"),
});

/** The counts of rounds at which a task that keeps nothing changes its ways. */
export const stuckSchema = z.strictObject({
  refine: whole(1)
    .default(3)
    .describe("Rounds without a keep until the brief asks for a better aim with the same approach"),
  pivot: whole(1)
    .default(5)
    .describe("Rounds without a keep until it asks for another kind of idea, and again after as many more"),
  pivots: whole(1)
    .default(2)
    .describe("Pivots until a read-only agent studies the problem and queues a new plan. That spends no round"),
  cooldown: whole(1).default(10).describe("Rounds before the next plan, unless a person asks"),
  // The default is high because real tasks have improved again after 25 rounds without a keep.
  patience: whole(1)
    .default(60)
    .describe("Rounds without a keep until the task has converged, and ends with its claim"),
  repairs: whole(0)
    .default(1)
    .describe("Times that the agent may mend a crashed candidate within its round, if the budget has room"),
  crashes: whole(1).default(5).describe("Crashed rounds in a row that block the task"),
});

const REPOSITORY = /^\w[\w-]*\/(?!\.\.?$)[\w.-]+$/;
const REPOSITORY_FIX = "Write a repository as owner/name.";
const PLACE_FIX = 'Write a repository as owner/name, or a folder that starts with "/", "~/" or "./".';

export const isFolder = (place: string): boolean => /^(\/|~\/|\.\.?\/)/.test(place);

const repositories = list(text(REPOSITORY_FIX).regex(REPOSITORY, REPOSITORY_FIX)).default([]);

export const memorySchema = z.strictObject({
  enabled: flag.default(true).describe("`false` turns off recall, capture, the capability search and the dream"),
  also: list(text(PLACE_FIX).refine((place) => isFolder(place) || REPOSITORY.test(place), PLACE_FIX))
    .default([])
    .describe(
      "More memories to recall from, which are never written: `owner/name`, or a folder that holds the pages or is a repository",
    ),
  "dream-agent": flag.default(true).describe("`false` leaves the dream to its fixed rules"),
  "dream-runs-on": list(text("Write a runner's label."))
    .default([])
    .describe("The labels of the runner for the dream's agent. Unset, those of `runs-on`"),
  marketplaces: repositories.describe("Plugin marketplaces that the capability search may read, as `owner/name`"),
  projects: repositories.describe("Projects that the capability search may read, as `owner/name`"),
});

export type MemorySettings = z.infer<typeof memorySchema>;

export const modeSchema = choice(["improve", "build"]).default("improve");

const EVALUATIONS_FIX =
  'Add an evaluation, such as "evaluations: { default: { edit: [train.py], run: python train.py } }".';

export const MAX_LANES = 64;
const LANES_FIX = `Write a whole number from 1 to ${MAX_LANES}.`;
const laneCount = z.int(LANES_FIX).min(1, LANES_FIX).max(MAX_LANES, LANES_FIX);

export const configSchema = z
  .strictObject({
    $schema: z.string().optional().describe("For editors. Loopwright ignores it"),
    version: z.literal(1, "Write 1, or update Loopwright.").default(1).describe("The version of this file's format"),
    label: text("Write the name of a label.").default("research").describe("The label that starts a task"),
    mode: modeSchema.describe("`build` is for a project whose evaluation does not run yet"),
    agent: agentSchema.prefault({}).describe("The agent that proposes changes"),
    reviewer: reviewerSchema
      .optional()
      .describe(
        "The agent that reviews keeps and verifies goals. Unset, the proposing agent's program does, in a fresh context",
      ),
    setup: command
      .optional()
      .describe("The command that builds the environment, such as `uv sync`. It may take two hours"),
    "setup-inputs": names(glob).default([]).describe("More globs whose change makes `setup` run again"),
    evaluations: z
      .record(z.string(), evaluationSchema, EVALUATIONS_FIX)
      .default({})
      .describe(
        "The ways to measure, by name. A task uses the only one, or `default`, or the one that its goal names. With none, an agent drafts one",
      ),
    budget: budgetSchema.prefault({}).describe("When a task stops"),
    lanes: laneCount.default(1).describe("How many rounds of a task run at once"),
    "max-lanes": laneCount
      .optional()
      .describe("The most jobs that the repository's tasks run at once, shared fairly between them"),
    "runs-on": names(text("Write a runner's label."))
      .refine((labels) => labels.length > 0, "List at least one label, such as [self-hosted].")
      .default(["self-hosted"])
      .describe("The runner's labels"),
    executor: executorSchema.optional().describe("Where runs happen. Unset, on the machine that the agent works on"),
    tracking: trackingSchema.optional().describe("A tracker that mirrors each task"),
    sandbox: sandboxSchema.prefault({}).describe("What setup, agent and evaluation can reach"),
    policy: policySchema.prefault({}).describe("What an agent may do with the files that it may edit"),
    stuck: stuckSchema.prefault({}).describe("When a task that keeps nothing changes its ways"),
    memory: memorySchema.prefault({}).describe("What tasks learn from each other"),
    "skill-pack": skillPackSchema.describe(
      "`drl` adds the shipped skills for deep reinforcement learning. `custom` has only the project's own",
    ),
    spec: specSchema.describe("The documents that the brief's spec index covers. `[]` turns it off"),
    "artifact-caps": artifactCapsSchema.prefault({}).describe("How much of the artifacts is kept"),
  })
  .superRefine(({ agent, evaluations, mode, executor }, context) => {
    const refuse = (message: string, ...path: string[]) => context.addIssue({ code: "custom", path, message });
    if (agent["hold-devices"] && !runsHere({ executor }))
      refuse(
        "Remove it: the GPUs are the executor's, and an agent reaches them through trials.",
        "agent",
        "hold-devices",
      );
    if (agent.driver !== "tune") return;
    if (mode === "build")
      refuse('It cannot build. Choose a driver that writes code, or "mode: improve".', "agent", "driver");
    else if (Object.keys(evaluations).length === 0) refuse(EVALUATIONS_FIX, "agent", "driver");
    for (const [name, { metric }] of Object.entries(evaluations))
      if (!metric) refuse("Add a metric: the tune driver needs one.", "evaluations", name);
  });

export type Config = z.infer<typeof configSchema>;
export type Evaluation = z.infer<typeof evaluationSchema>;
export type Budget = z.infer<typeof budgetSchema>;
