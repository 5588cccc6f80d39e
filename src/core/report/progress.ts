import type { Budget } from "../config/schema.ts";
import { retryAt } from "../decide.ts";
import { formatSeconds } from "../duration.ts";
import type { Spend } from "../spend.ts";
import type { TaskState } from "../state.ts";
import { plural } from "../text/cut.ts";
import { formatMetric, formatUsd } from "../text/number.ts";
import { passedOf } from "../verdict.ts";

// Plain sentences about a task, shared by the terminal and GitHub.

export function resultLine({ baseline, incumbent, settings, tally, movedByOthers }: TaskState): string {
  if (!baseline || !incumbent) return "No baseline yet.";
  const { metric, direction, target } = settings.evaluation;
  if (!metric) return `${passedOf(incumbent)}; at the baseline, ${passedOf(baseline).replace(" checks pass", "")}.`;
  const aim = `${direction === "minimize" ? "lower" : "higher"} is better${target === undefined ? "" : `, target ${target}`}`;
  if (tally.kept === 0) {
    const fates = Object.entries(tally).flatMap(([verdict, count]) => (count > 0 ? `${count} ${verdict}` : []));
    return `${metric} is ${formatMetric(baseline.metric)} at the baseline (${aim}). Nothing is kept${fates.length > 0 ? `: ${fates.join(", ")}` : ""}.`;
  }
  const theirs =
    movedByOthers === 0
      ? ""
      : ` Of that, ${movedByOthers > 0 ? "+" : ""}${formatMetric(movedByOthers)} came from commits that people pushed, not from the agent.`;
  return `${metric} went from ${formatMetric(baseline.metric)} to ${formatMetric(incumbent.metric)} (${aim}), with ${plural(tally.kept, "kept change")}.${theirs}`;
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

/** An unknown cost is never shown as none. Empty if no model was used. */
export function costLine({ usd, tokens, usdUnknown }: Spend, budget: Pick<Budget, "usd" | "tokens"> = {}): string {
  const count = (amount: number) => amount.toLocaleString("en-US");
  const money = usdUnknown && usd === 0 ? "model cost unknown" : `${usdUnknown ? "at least " : ""}${formatUsd(usd)}`;
  return [
    (tokens > 0 || budget.tokens) && `${count(tokens)}${budget.tokens ? ` of ${count(budget.tokens)}` : ""} tokens`,
    (usd > 0 || usdUnknown || budget.usd) && `${money}${budget.usd ? ` of ${formatUsd(budget.usd)}` : ""}`,
  ]
    .filter(Boolean)
    .join(", ");
}

export function spendLine({ rounds, budget, spent }: TaskState): string {
  const time = `${formatSeconds(spent.seconds)} of ${plural(budget.hours, "hour")}`;
  return [`${rounds} of ${plural(budget.rounds, "round")}`, time, costLine(spent, budget)].filter(Boolean).join(", ");
}

/** Why a running task is idle, and until when. Empty if it is not. */
export function waitLine(task: TaskState): string {
  const until = task.lease ? null : retryAt(task);
  if (!until) return "";
  const why = task.deferred?.reason ?? task.faults?.last.reason.replace(/\.$/, "");
  return `Waiting until ${until.slice(0, 10)} ${until.slice(11, 19)} UTC: ${why}.`;
}

export const workName = ({ incumbent, rounds }: TaskState): string =>
  incumbent ? `round ${rounds + 1}` : "the baseline";
