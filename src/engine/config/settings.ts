import { closest } from "fastest-levenshtein";
import { z } from "zod";
import { InputError } from "../base/errors.ts";
import { agentSchema, reviewerSchema } from "./agent.ts";
import { DRIVERS } from "./drivers.ts";
import { memorySchema } from "./memory.ts";
import { policySchema } from "./policy.ts";
import {
  artifactCapsSchema,
  type Config,
  evaluationSchema,
  modeSchema,
  sandboxSchema,
  skillPackSchema,
  specSchema,
} from "./schema.ts";
import { stuckSchema } from "./stuck.ts";

/** The part of the configuration that a task freezes when it starts. */
export const settingsSchema = z.object({
  label: z.string(),
  agent: agentSchema,
  /** The driver that the command line named, which outranks the configuration. */
  chosenDriver: z.enum(DRIVERS).optional(),
  reviewer: reviewerSchema.optional(),
  setup: z.string().optional(),
  setupInputs: z.array(z.string()),
  mode: modeSchema,
  /** An agent drafts the evaluation. Until a writer approves it, `evaluation` is one that nothing passes. */
  drafted: z.boolean().optional(),
  evaluationName: z.string(),
  evaluation: evaluationSchema,
  lanes: z.int().min(1),
  /** The number that the command line named, which outranks the configuration. */
  chosenLanes: z.int().optional(),
  maxLanes: z.int().optional(),
  runsOn: z.array(z.string()),
  sandbox: sandboxSchema,
  policy: policySchema.prefault({}),
  stuck: stuckSchema.prefault({}),
  memory: memorySchema.prefault({}),
  skillPack: skillPackSchema,
  spec: specSchema,
  artifactCaps: artifactCapsSchema.prefault({}),
});
export type Settings = z.infer<typeof settingsSchema>;

/** How the work is done, which may change while a task runs. How it is judged never does. */
export const workSettingsSchema = settingsSchema.pick({
  agent: true,
  chosenDriver: true,
  reviewer: true,
  sandbox: true,
  runsOn: true,
  policy: true,
  stuck: true,
  lanes: true,
  chosenLanes: true,
  maxLanes: true,
});

export const EVALUATOR_FOLDER = "loopwright-eval";
const DRAFTED = "new";

export function freezeSettings(config: Config, wanted: string | undefined): Settings {
  const names = Object.keys(config.evaluations);
  const name = wanted ?? (names.length > 1 ? "default" : (names[0] ?? DRAFTED));
  const drafted = name === DRAFTED && !names.includes(name);
  const evaluation = drafted
    ? evaluationSchema.parse({ edit: `${EVALUATOR_FOLDER}/**`, guards: "false" })
    : names.includes(name) && config.evaluations[name];
  if (!evaluation) {
    throw new InputError(
      wanted === undefined
        ? `The configuration has several evaluations (${names.join(", ")}) and none called "default". Choose one with a line "evaluation: ${names[0]}" in the goal, or have one drafted with "evaluation: ${DRAFTED}".`
        : `There is no evaluation called "${wanted}". Did you mean "${closest(wanted, [...names, DRAFTED])}"? The configuration has: ${names.join(", ") || "none"}. "${DRAFTED}" has an agent draft one.`,
    );
  }
  const { label, agent, reviewer, setup, sandbox, policy } = config;
  return {
    label,
    agent,
    reviewer,
    setup,
    setupInputs: config["setup-inputs"],
    mode: config.mode,
    ...(drafted && { drafted }),
    evaluationName: name,
    evaluation,
    lanes: config.lanes,
    maxLanes: config["max-lanes"],
    runsOn: config["runs-on"],
    sandbox,
    policy,
    stuck: config.stuck,
    memory: config.memory,
    skillPack: config["skill-pack"],
    spec: config.spec,
    artifactCaps: config["artifact-caps"],
  };
}
