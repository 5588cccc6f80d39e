import { closest } from "fastest-levenshtein";
import { z } from "zod";
import { DRIVERS } from "../drivers.ts";
import { InputError } from "../errors.ts";
import { agentSchema, reviewerSchema } from "./agent.ts";
import { memorySchema } from "./memory.ts";
import { policySchema } from "./policy.ts";
import {
  artifactCapsSchema,
  type Config,
  evaluationSchema,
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
  evaluationName: z.string(),
  evaluation: evaluationSchema,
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

export function freezeSettings(config: Config, wanted: string | undefined): Settings {
  const names = Object.keys(config.evaluations);
  const name = wanted ?? (names.length === 1 ? names[0] : "default") ?? "default";
  const evaluation = names.includes(name) ? config.evaluations[name] : undefined;
  if (!evaluation) {
    throw new InputError(
      wanted === undefined
        ? `The configuration has several evaluations (${names.join(", ")}) and none called "default". Choose one with a line "evaluation: ${names[0]}" in the goal.`
        : `There is no evaluation called "${wanted}". Did you mean "${closest(wanted, names)}"? The configuration has: ${names.join(", ")}.`,
    );
  }
  const { label, agent, reviewer, setup, sandbox, policy } = config;
  return {
    label,
    agent,
    reviewer,
    setup,
    setupInputs: config["setup-inputs"],
    evaluationName: name,
    evaluation,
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
