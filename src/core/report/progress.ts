import { formatSeconds } from "../duration.ts";
import type { TaskState } from "../state.ts";
import { plural } from "../text/cut.ts";
import { formatMetric, formatUsd } from "../text/number.ts";
import { passedOf } from "../verdict.ts";

// Plain sentences about a task, shared by the terminal and GitHub.

export function resultLine({ baseline, incumbent, settings, tally }: TaskState): string {
  if (!baseline || !incumbent) return "No baseline yet.";
  const { metric, direction, target } = settings.evaluation;
  if (!metric) return `${passedOf(incumbent)}; at the baseline, ${passedOf(baseline).replace(" checks pass", "")}.`;
  const aim = `${direction === "minimize" ? "lower" : "higher"} is better${target === undefined ? "" : `, target ${target}`}`;
  if (tally.kept === 0)
    return `${metric} is ${formatMetric(baseline.metric)} at the baseline (${aim}). Nothing is kept.`;
  return `${metric} went from ${formatMetric(baseline.metric)} to ${formatMetric(incumbent.metric)} (${aim}), with ${plural(tally.kept, "kept change")}.`;
}

/** Numbers from the search flatter the result, since the search chose the runs that looked best. */
export function caveatLine({ settings, tally, pushedByOthers }: TaskState): string {
  if (tally.kept === 0) return "";
  const seed =
    settings.evaluation.metric &&
    "Each number is one run on the search's seed; the gain is not confirmed on other seeds.";
  const others = pushedByOthers && "The branch also holds commits that people pushed.";
  return [seed, others].filter(Boolean).join(" ");
}

export function spendLine({ rounds, budget, spent }: TaskState): string {
  const money = `${spent.usdUnknown ? "at least " : ""}${formatUsd(spent.usd)}`;
  return [
    `${rounds} of ${plural(budget.rounds, "round")}`,
    `${formatSeconds(spent.seconds)} of ${plural(budget.hours, "hour")}`,
    budget.usd !== undefined && `${money} of ${formatUsd(budget.usd)}`,
    budget.usd === undefined && spent.usd > 0 && money,
    spent.usdUnknown && spent.usd === 0 && budget.usd === undefined && "model cost unknown",
  ]
    .filter(Boolean)
    .join(", ");
}

export const workName = ({ incumbent, rounds }: TaskState): string =>
  incumbent ? `round ${rounds + 1}` : "the baseline";
