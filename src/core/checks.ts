import type { Evaluation } from "./config/schema.ts";
import type { Check } from "./measurement.ts";
import { nearMissIn, type Report, reportIn } from "./metrics.ts";
import { listSome } from "./text/cut.ts";
import { oneLine } from "./text/inert.ts";
import { formatMetric } from "./text/number.ts";

export type PlannedCheck = Pick<Check, "layer" | "kind" | "name">;
export type Finding = Pick<Check, "status" | "detail">;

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

interface Range {
  min?: number | undefined;
  max?: number | undefined;
}

/** A limit in numbers. A share of the baseline's value does not bind the baseline. */
export function rangeOf({ min, max }: Evaluation["limits"][string], atBaseline: number | undefined): Range {
  const amount = (bound: number | string | undefined) => {
    if (typeof bound !== "string") return bound;
    return atBaseline === undefined
      ? undefined
      : Number((atBaseline + (Math.abs(atBaseline) * (Number.parseFloat(bound) - 100)) / 100).toPrecision(12));
  };
  return { min: amount(min), max: amount(max) };
}

/** Whether `name` was reported as a finite number within `bounds`. `output` is what was printed instead. */
export function checkReport(
  name: string,
  report: Report | undefined,
  { min, max }: Range,
  output: { names: string[]; log: string },
): Finding {
  const failed = (detail: string): Finding => ({ status: "failed", detail });
  if (!report) {
    const line = nearMissIn(output.log, name);
    const others = output.names.length > 0 ? `; it did report ${listSome(output.names, 8)}` : "";
    const why =
      line && reportIn(line, name)?.place === "own"
        ? "went to standard error"
        : "is not in that form, or went to standard error";
    return failed(
      `was not reported as "${name}: <number>" on standard output${others || (line ? `; "${oneLine(line, 100)}" ${why}` : "")}`,
    );
  }
  const { value, text, place } = report;
  if (place === "near")
    return failed("is unclear: after its last progress line it follows another word, as in a longer name");
  if (value === null) return failed(`was last reported as "${text}", which is not a finite number`);
  if (max !== undefined && value > max) return failed(`is ${formatMetric(value)}, above the maximum of ${max}`);
  if (min !== undefined && value < min) return failed(`is ${formatMetric(value)}, below the minimum of ${min}`);
  return { status: "passed", detail: formatMetric(value) };
}
