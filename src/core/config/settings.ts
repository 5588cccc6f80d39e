import { closest } from "fastest-levenshtein";
import { z } from "zod";
import { InputError } from "../errors.ts";
import { editableBy } from "../scope.ts";
import {
  type AgentSettings,
  agentSchema,
  type Budget,
  type Config,
  type DRIVERS,
  evaluationSchema,
  sandboxSchema,
} from "./schema.ts";

/** The part of the configuration that a task freezes when it starts. */
export const settingsSchema = z.object({
  label: z.string(),
  agent: agentSchema,
  setup: z.string().optional(),
  setupInputs: z.array(z.string()),
  evaluationName: z.string(),
  evaluation: evaluationSchema,
  runsOn: z.array(z.string()),
  sandbox: sandboxSchema,
});
export type Settings = z.infer<typeof settingsSchema>;
export type DriverName = Exclude<(typeof DRIVERS)[number], "auto">;

export function driverOf(agent: AgentSettings): DriverName {
  if (agent.driver !== "auto") return agent.driver;
  if (agent.command) return "command";
  return agent.tune ? "tune" : "claude";
}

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
  const { label, agent, setup, sandbox } = config;
  return {
    label,
    agent,
    setup,
    setupInputs: config["setup-inputs"],
    evaluationName: name,
    evaluation,
    runsOn: config["runs-on"],
    sandbox,
  };
}

/** Refuses combinations that only show once a flag or an issue has made its choices. */
export function checkPlan({ agent, evaluation }: Settings, budget: Budget): void {
  const driver = driverOf(agent);
  if (driver !== "claude" && agent[driver] === undefined) {
    throw new InputError(`The ${driver} driver needs agent.${driver}. Add it to the configuration.`);
  }
  if (driver === "command" && budget.usd !== undefined) {
    throw new InputError(
      "budget.usd cannot be enforced, since the command driver reports no cost. Remove it, and use rounds or hours.",
    );
  }
  if (driver !== "tune" || !agent.tune) return;
  if (!evaluation.metric) throw new InputError("The tune driver needs a metric. Add one to the evaluation.");
  if (!editableBy(evaluation.edit)(agent.tune.file.replace(/^\.\//, ""))) {
    throw new InputError(
      `agent.tune.file is "${agent.tune.file}", which is not editable. Add it to the evaluation's edit list.`,
    );
  }
}
