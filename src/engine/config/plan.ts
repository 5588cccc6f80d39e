import { InputError } from "../base/errors.ts";
import { type AgentSettings, driverOf, reviewerOf } from "./agent.ts";
import { DRIVER_FACTS, DRIVER_NAMES, type DriverName } from "./drivers.ts";
import { editableBy } from "./globs.ts";
import type { Budget, Evaluation } from "./schema.ts";
import type { Settings } from "./settings.ts";

/** Whether the completion of a goal is checked by our reviewer, rather than by nobody or by the host. */
export const needsVerifier = (agent: AgentSettings, driver: DriverName): boolean =>
  agent.mode === "goal-pro" && DRIVER_FACTS[driver].goals !== "verified";

export const needsReview = ({ review, rubric }: Evaluation): boolean => review ?? rubric !== undefined;

/** Why `driver` cannot serve these settings, with the fix, or null if it can. `key` is where the settings are written. */
export function misfit(
  driver: DriverName,
  agent: AgentSettings,
  budget: Budget,
  key: "agent" | "reviewer",
): string | null {
  const { reports, goals } = DRIVER_FACTS[driver];
  if ((driver === "command" || driver === "tune") && agent[driver] === undefined) {
    return `The ${driver} driver needs ${key}.${driver}. Add it to the configuration.`;
  }
  if (agent.mode !== "headless" && goals === "none") {
    const able = DRIVER_NAMES.filter((name) => DRIVER_FACTS[name].goals !== "none").join(", ");
    return `${key}.mode is "${agent.mode}", which the ${driver} driver lacks. Write "headless", or use one of ${able}.`;
  }
  const limited = (unit: "usd" | "tokens") => budget[unit] !== undefined || budget.daily?.[unit] !== undefined;
  if (reports === "nothing" && (limited("usd") || limited("tokens"))) {
    return `A budget in ${limited("usd") ? "usd" : "tokens"} cannot be enforced, since the ${driver} driver reports no usage. Remove it, and use rounds or hours.`;
  }
  if (reports === "tokens" && limited("usd") && !agent.prices) {
    return `A budget in usd cannot be enforced, since the ${driver} driver reports tokens but no cost. Add ${key}.prices, such as { input: 1.25, cached: 0.125, output: 10 } for a million tokens, or use budget.tokens.`;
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
