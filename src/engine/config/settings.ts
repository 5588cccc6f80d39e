import { closest } from "fastest-levenshtein";
import { z } from "zod";
import { InputError } from "../base/errors.ts";
import {
  type AgentSettings,
  agentSchema,
  DRIVER_FACTS,
  DRIVER_NAMES,
  DRIVERS,
  type DriverName,
  driverOf,
  reviewerOf,
  reviewerSchema,
} from "./agent.ts";
import { executorSchema } from "./executor.ts";
import { editableBy } from "./globs.ts";
import { policySchema } from "./policy.ts";
import {
  artifactCapsSchema,
  type Budget,
  type Config,
  type Evaluation,
  evaluationSchema,
  memorySchema,
  modeSchema,
  sandboxSchema,
  skillPackSchema,
  specSchema,
  stuckSchema,
} from "./schema.ts";
import { trackingSchema } from "./tracking.ts";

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
  executor: executorSchema.optional(),
  tracking: trackingSchema.optional(),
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
  executor: true,
  tracking: true,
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
    executor: config.executor,
    tracking: config.tracking,
    sandbox,
    policy,
    stuck: config.stuck,
    memory: config.memory,
    skillPack: config["skill-pack"],
    spec: config.spec,
    artifactCaps: config["artifact-caps"],
  };
}

/** Whether the completion of a goal is checked by our reviewer, rather than by nobody or by the host. */
export const needsVerifier = (agent: AgentSettings, driver: DriverName): boolean =>
  agent.mode === "goal-pro" && DRIVER_FACTS[driver].goals !== "verified";

export const needsReview = ({ review, rubric }: Evaluation): boolean => review ?? rubric !== undefined;

/** Whether some agent can be asked to read a change. A command knows only the roles that its author wrote it for. */
function hasReviewer(settings: Settings): boolean {
  const driver = driverOf(reviewerOf(settings));
  return driver !== "tune" && (driver !== "command" || settings.reviewer !== undefined);
}

/** With `review` unset, only a jump and a success are reviewed. */
export const reviewsByDefault = (settings: Settings): boolean =>
  settings.evaluation.review === undefined && !needsReview(settings.evaluation) && hasReviewer(settings);

/** Why `driver` cannot serve these settings, with the fix, or null if it can. `key` is where the settings are written. */
export function misfit(
  driver: DriverName,
  agent: AgentSettings,
  budget: Budget,
  key: "agent" | "reviewer",
  isMetered: boolean = DRIVER_FACTS[driver].isMetered,
): string | null {
  const { goals } = DRIVER_FACTS[driver];
  if ((driver === "command" || driver === "tune") && agent[driver] === undefined) {
    return `The ${driver} driver needs ${key}.${driver}. Add it to the configuration.`;
  }
  if (agent.mode !== "headless" && goals === "none") {
    const able = DRIVER_NAMES.filter((name) => DRIVER_FACTS[name].goals !== "none").join(", ");
    return `${key}.mode is "${agent.mode}", which the ${driver} driver lacks. Write "headless", or use one of ${able}.`;
  }
  const limited = (unit: "usd" | "tokens") => budget[unit] !== undefined || budget.daily?.[unit] !== undefined;
  if (!isMetered && (limited("usd") || limited("tokens"))) {
    return `A budget in ${limited("usd") ? "usd" : "tokens"} cannot be enforced, since the ${driver} driver's model calls do not pass the gateway. Remove it, and use rounds or hours.`;
  }
  return null;
}

/** Refuses combinations that only show once a flag or an issue has made its choices. */
export function checkPlan(settings: Settings, budget: Budget): void {
  const { agent, evaluation } = settings;
  const driver = driverOf(agent);
  // What `auto` picks is checked on the machine that picks it.
  if (driver === "auto") return;
  const reviewer = reviewerOf(settings);
  const reviewing = needsVerifier(agent, driver) || needsReview(evaluation) ? driverOf(reviewer) : "auto";
  if (reviewing === "tune") throw new InputError("The review needs an agent that can read code. Add reviewer.driver.");
  const problem =
    misfit(driver, agent, budget, "agent") ??
    (reviewing === "auto" ? null : misfit(reviewing, reviewer, budget, "reviewer"));
  if (problem) throw new InputError(problem);

  if (driver !== "tune" || !agent.tune) return;
  if (!evaluation.metric) throw new InputError("The tune driver needs a metric. Add one to the evaluation.");
  if (!editableBy(evaluation.edit)(agent.tune.file)) {
    throw new InputError(
      `agent.tune.file is "${agent.tune.file}", which is not editable. Add it to the evaluation's edit list.`,
    );
  }
}

/** Whether each step has a network of its own, and not the machine's. `kind` is the sandbox that a machine chose. */
export const hasOwnNetwork = (sandbox: Settings["sandbox"], kind: string = sandbox.kind): boolean =>
  kind !== "none" && sandbox.network !== true;
