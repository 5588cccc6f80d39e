import { type AgentSettings, DRIVER_FACTS, driverOf, reviewerOf } from "./agent.ts";
import type { Budget } from "./schema.ts";
import type { Settings } from "./settings.ts";

export const DEFAULT_USD = 100;

/** The limits in force. A stored budget lacks the default, since only a written `usd` is refused where it cannot be enforced. */
export const limitsOf = (budget: Budget): Budget & { usd: number } => ({ ...budget, usd: budget.usd ?? DEFAULT_USD });

/** Whether what this agent spends is counted. `auto` is taken to choose a program for which it is. */
export function isMetered(agent: AgentSettings): boolean {
  const driver = driverOf(agent);
  return driver === "auto" || (driver !== "tune" && DRIVER_FACTS[driver].isMetered);
}

type Staff = Pick<Settings, "agent" | "reviewer">;

export const meteredAgents = (settings: Staff): AgentSettings[] =>
  [settings.agent, reviewerOf(settings)].filter(isMetered);

/** The dollar limit to tell people of. The default is left out where nothing could count against it. */
export const usdLimitOf = ({ settings, budget }: { settings: Staff; budget: Budget }): number | undefined =>
  meteredAgents(settings).length > 0 ? limitsOf(budget).usd : budget.usd;
