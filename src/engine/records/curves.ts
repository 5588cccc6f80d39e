// How a ledger's folders hold curves. Where runs share a file, each curve's name ends in its run's mark.
import { toCsv } from "../base/text/cells.ts";
import type { Curves } from "../reading/series.ts";
import { titleOf } from "./ablation.ts";
import { shortSha } from "./refs.ts";

export const CURVES_FILE = "curves.csv";
/** Of a round's second run, on a newer incumbent. */
export const COMBINED_CURVES_FILE = "combined-curves.csv";
/** Of a round's run on other hardware, before the one on the task's own. */
export const FIRST_CURVES_FILE = "first-run-curves.csv";
export const SWEEP_CURVES_FILE = "sweep-curves.csv";

export const ofClaimRun = (commit: string): string => ` at ${shortSha(commit)}`;
export const ofAblationRun = (without: number[]): string => `, ${titleOf(without)}`;
export const ofPoint = (index: number): string => `, run ${index + 1}`;

/** The curves of several runs, for one file. */
export const together = (runs: [mark: string, curves: Curves][]): Curves =>
  Object.fromEntries(
    runs.flatMap(([mark, curves]) => Object.entries(curves).map(([name, points]) => [name + mark, points])),
  );

/** Empty if there are none. */
export function curvesCsv(curves: Curves): string {
  const rows = Object.entries(curves).flatMap(([name, points]) =>
    points.map(({ step = null, seconds, value }) => [name, step, Number(seconds.toFixed(3)), value]),
  );
  return rows.length > 0 ? toCsv([["name", "step", "seconds", "value"], ...rows]) : "";
}
