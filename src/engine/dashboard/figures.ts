import { formatSeconds } from "../base/duration.ts";
import { formatInterval, formatSigned, uncertaintyOf } from "../base/text/numbers.ts";
import { formatUsd, plural } from "../base/text/text.ts";
import { usdLimitOf } from "../config/limits.ts";
import { countPassed } from "../records/measurement.ts";
import { confidenceOf, meansOf } from "../report/parts/claim.ts";
import {
  baselineOf,
  bestOf,
  claimOf,
  formatLevel,
  formatShift,
  oriented,
  standingOf,
  type TaskState,
} from "../state/state.ts";

export interface Figure {
  label: string;
  value: string;
  note: string;
  /** How much of its budget is used, from 0 to 1. */
  share?: number | undefined;
  good?: boolean;
}

const compact = (count: number): string => count.toLocaleString("en-US", { notation: "compact" });

/** The numbers at the top of a task's page. */
export const figuresOf = (task: TaskState): Figure[] => [...resultFigures(task), ...spendFigures(task)];

function resultFigures(task: TaskState): Figure[] {
  const { evaluation } = task.settings;
  const [baseline, best, claim] = [baselineOf(task), bestOf(task), claimOf(task)];
  if (!evaluation.metric || baseline === null || best === null) {
    const standing = standingOf(task);
    return [
      {
        label: evaluation.metric && !standing ? `Best ${evaluation.metric}` : "Checks that pass",
        value: standing ? `${countPassed(standing)} of ${standing.checks.length}` : "–",
        note: standing ? "on the task's branch" : "not measured yet",
      },
    ];
  }
  const label = `Best ${evaluation.metric}`;
  const level = (from: string, to: string) => ({ label, value: to, note: `from ${from}` });
  if (!claim) {
    const gain = formatShift(task, oriented(evaluation, best - baseline));
    return [
      level(formatLevel(task, baseline), formatLevel(task, best)),
      { label: "Gain", value: gain, note: "not confirmed" },
    ];
  }
  // The search's own numbers flatter the result, so those from fresh seeds take their place.
  const { gain, confirmed } = claim;
  const range = formatInterval(claim);
  const spread = range ? `${confidenceOf(claim)}: ${range}` : "on fresh seeds";
  return [
    level(...meansOf(claim)),
    {
      label: confirmed ? "Confirmed gain" : claim.worse ? "Worse than the baseline" : "Gain, not confirmed",
      value: formatSigned(gain, uncertaintyOf(claim)),
      note: claim.oneSeed ? "on one seed" : spread,
      good: confirmed,
    },
  ];
}

function spendFigures(task: TaskState): Figure[] {
  const { progress } = task;
  const { spent } = task.cost;
  const budget = { ...task.budget, usd: usdLimitOf(task) };
  // An unknown cost is never shown as none.
  const usd =
    spent.usdUnknown && spent.usd === 0 ? "unknown" : `${spent.usdUnknown ? "≥ " : ""}${formatUsd(spent.usd)}`;
  const tokens =
    spent.tokensUnknown && spent.tokens === 0
      ? "tokens unknown"
      : `${spent.tokensUnknown ? "≥ " : ""}${compact(spent.tokens)}${budget.tokens ? ` of ${compact(budget.tokens)}` : ""} tokens`;
  const shares = [
    budget.usd && (spent.usd + spent.usdHeld) / budget.usd,
    budget.tokens && spent.tokens / budget.tokens,
  ];
  return [
    {
      label: "Rounds",
      value: String(progress.rounds),
      note: `of ${budget.rounds}`,
      share: progress.rounds / budget.rounds,
    },
    {
      label: "Time",
      value: formatSeconds(spent.seconds),
      note: `of ${plural(budget.hours, "hour")}`,
      share: spent.seconds / 3600 / budget.hours,
    },
    {
      label: "Model cost",
      value: usd,
      note: `${budget.usd ? `of ${formatUsd(budget.usd)} · ` : ""}${tokens}`,
      share: budget.usd || budget.tokens ? Math.max(...shares.map((share) => share ?? 0)) : undefined,
    },
  ];
}
