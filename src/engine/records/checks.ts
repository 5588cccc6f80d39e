import { formatMetric } from "../base/text/number.ts";
import { slackOf } from "../config/measured.ts";
import type { Evaluation } from "../config/schema.ts";
import type { Check } from "./measurement.ts";

export type PlannedCheck = Pick<Check, "layer" | "kind" | "name">;
export type Finding = Pick<Check, "status" | "detail" | "fix">;

/** Every check of an evaluation, in the order in which they run. */
export function planChecks({ preconditions, run, score, metric, bounds, guards, limits }: Evaluation): PlannedCheck[] {
  const each = (layer: Check["layer"], kind: Check["kind"], names: (string | undefined)[]) =>
    names.flatMap((name) => (name === undefined ? [] : [{ layer, kind, name }]));
  return [
    ...each("L0", "precondition", preconditions),
    ...each("L1", "run", [run]),
    ...each("L1", "score", [score]),
    ...each("L1", "metric", [metric]),
    ...each("L1", "bound", [bounds && metric]),
    ...each("L1", "guard", guards),
    ...each("L1", "limit", Object.keys(limits)),
  ];
}

/** Whether a check is of a number, and runs no command. */
export const isOfNumber = ({ kind }: PlannedCheck): boolean =>
  kind === "metric" || kind === "bound" || kind === "limit";

type Range = Pick<Evaluation["limits"][string], "min" | "max">;

/** Whether `value` is within `range`. A share of the baseline's value does not bind the baseline. */
export function checkRange(name: string, value: number, range: Range, atBaseline: number | undefined): Finding {
  const amountOf = (bound: number | string | undefined) => {
    if (typeof bound !== "string") return bound;
    return atBaseline === undefined
      ? undefined
      : Number((atBaseline + (Math.abs(atBaseline) * (Number.parseFloat(bound) - 100)) / 100).toPrecision(12));
  };
  const failed = (relation: string, amount: number, bound: Range["max"]): Finding => ({
    status: "failed",
    detail: `is ${formatMetric(value)}, ${relation} of ${amount}${typeof bound === "string" ? ` (${bound} of the baseline's)` : ""}`,
  });
  const [min, max] = [amountOf(range.min), amountOf(range.max)];
  if (max !== undefined && value > max + slackOf(name, max)) return failed("above the maximum", max, range.max);
  if (min !== undefined && value < min - slackOf(name, min)) return failed("below the minimum", min, range.min);
  return { status: "passed", detail: formatMetric(value) };
}
