import { sentences } from "../../base/text/blocks.ts";
import { formatUsd } from "../../base/text/text.ts";
import { driverOf, isTuned } from "../../config/agent.ts";
import { isMetered, limitsOf, meteredAgents } from "../../config/limits.ts";
import { HOLDING_PRICES } from "../../records/budget.ts";
import { budgetIn } from "../../records/reasons.ts";
import type { TaskState } from "../../state/state.ts";

// What bounds a task's model cost, in sentences for the terminal and GitHub.

const PRICES_FIX = "set agent.prices (0 for a local model)";

function tokensFor(usd: number, price: number): string {
  const tokens = Number(((usd / price) * 1e6).toPrecision(2));
  return tokens >= 1e6 ? `${tokens / 1e6} million` : tokens.toLocaleString("en-US");
}

/** For a task's first lines. Empty if it has no agent. */
export function moneyLine({ settings, budget, issue }: Pick<TaskState, "settings" | "budget" | "issue">): string {
  const { agent } = settings;
  const metered = meteredAgents(settings);
  const unmetered =
    !isMetered(agent) &&
    !isTuned(agent) &&
    `What the ${driverOf(agent)} driver spends cannot be metered, so only rounds and hours bound it.`;
  if (metered.length === 0) return unmetered || "";
  const { usd } = limitsOf(budget);
  const how = issue === null ? "set budget.usd, or pass --usd" : "set budget.usd";
  const origin = budget.usd === undefined ? `, which is the default. To change that, ${how}` : "";
  const { input, output } = HOLDING_PRICES;
  return sentences(
    unmetered,
    `The task stops at ${formatUsd(usd)} of ${isMetered(agent) ? "model cost" : "its reviewer's cost"}${origin}.`,
    metered.some(({ prices }) => !prices) &&
      `Where a model's price is unknown, that is ${tokensFor(usd, input)} input or ${tokensFor(usd, output)} output tokens, unless you ${PRICES_FIX}.`,
  );
}

/** Explains a dollar budget that ran out, where the person did not set it or cannot see the cost. Otherwise empty. */
export function moneyStopLine({ stop, budget, cost: { spent } }: TaskState): string {
  if (budgetIn(stop?.cause)?.name !== "dollar") return "";
  const { input, output } = HOLDING_PRICES;
  return sentences(
    budget.usd === undefined && `${formatUsd(limitsOf(budget).usd)} is the limit when budget.usd is not set.`,
    spent.usdHeld > 0 &&
      `Tokens of unknown price were counted as ${formatUsd(spent.usdHeld)}, at $${input} for a million of input and $${output} of output. To have later ones counted at their real price, ${PRICES_FIX}.`,
  );
}
