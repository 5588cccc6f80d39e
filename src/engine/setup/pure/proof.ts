import { formatSeconds } from "../../base/duration.ts";
import { formatMetric } from "../../base/text/numbers.ts";
import { listSome, oneLine, tail } from "../../base/text/text.ts";
import type { Point } from "../../reading/series.ts";
import { type Check, describeFailure, isFailure, type Measurement } from "../../records/measurement.ts";
import { baselineFix } from "../../report/advice.ts";
import { table } from "./report.ts";

const LOG_BYTES = 1200;

export interface ShortRun {
  measurement: Measurement;
  /** The metric's. */
  curve: Point[];
  /** Which editable files the run opened. Null where that cannot be observed. */
  files: { opened: string[]; unopened: string[] } | null;
}

export type SeedEffect = "changes" | "none" | "drowned";

export type Verdict =
  | { kind: "proved"; value: number; line: string }
  /** It ran to its end, with no metric to look for. */
  | { kind: "no-metric" }
  | { kind: "too-slow" }
  | { kind: "failed"; check: Check }
  | { kind: "unreadable"; check: Check }
  | { kind: "edits-unused" };

/** What a short run showed of a proposal, or why this machine could not make one. */
export type Proof =
  /** `isRefused`: the executor could not be reached or would not take the run, so no task could start either. */
  | { kind: "impossible"; why: string; isRefused?: boolean }
  | (Verdict & { run: ShortRun; command: string; metric: string; seed: SeedEffect | null; usesWandb: boolean });

const wasCut = ({ checks }: Measurement): boolean => checks.some(({ status }) => status === "timed-out");

/** The check that shows that `measurement` ran to its end and its metric could not be read. */
export const unreadMetric = ({ checks }: Measurement): Check | undefined =>
  checks.find(({ kind, status }) => kind === "metric" && status === "failed");

export function verdictOn({ measurement, files }: ShortRun, metric: string): Verdict {
  const unread = unreadMetric(measurement);
  if (unread) return { kind: "unreadable", check: unread };
  const failure = measurement.checks.find(isFailure);
  if (failure && (failure.status !== "timed-out" || failure.kind === "setup"))
    return { kind: "failed", check: failure };
  const reading = measurement.readings?.[metric];
  const value = reading?.value ?? measurement.metric;
  if (value === null) return { kind: failure ? "too-slow" : "no-metric" };
  if (files?.opened.length === 0) return { kind: "edits-unused" };
  return { kind: "proved", value, line: reading?.line ?? "" };
}

/** Whether two runs reported the same. Those that were cut short are compared as far as both got. Null if that is nowhere. */
export function agree(a: ShortRun, b: ShortRun): boolean | null {
  const [first, second] = [a.measurement.metric, b.measurement.metric];
  if (first !== null && second !== null) return first === second;
  const pairs = a.curve.flatMap(({ step, value }, index) => {
    // Without steps, only the first points are sure to correspond, since a long curve is thinned.
    const other = step === undefined ? index === 0 && b.curve[0] : b.curve.find((point) => point.step === step);
    return other ? [value === other.value] : [];
  });
  // A first value is often the same for every seed.
  return pairs.includes(false) ? false : pairs.length > 1 ? true : null;
}

const SEED_EFFECTS: Record<SeedEffect, string> = {
  changes: "changes the result, and the same seed repeats it",
  none: "does not change the result, so no gain can be confirmed on fresh seeds",
  drowned: "could not be told from chance: the result differs even with the same seed",
};

export function describeProof(proof: Proof): string {
  if (proof.kind === "impossible") return `Unproved: ${proof.why}`;
  const { measurement, files } = proof.run;
  const seconds = measurement.checks.find(({ kind }) => kind === "run")?.seconds;
  const numbers = Object.entries(measurement.metrics).map(([name, value]) => `${name} = ${formatMetric(value)}`);
  const isRead = proof.kind === "proved" || proof.kind === "edits-unused";
  const rows = table([
    [
      "Ran",
      !!seconds && `${proof.command} (${wasCut(measurement) ? "cut short after " : ""}${formatSeconds(seconds)})`,
    ],
    ["Numbers", proof.kind !== "failed" && listSome(numbers, 24)],
    ["Chosen", proof.kind === "proved" && `${proof.metric} = ${formatMetric(proof.value)}`],
    ["Its line", proof.kind === "proved" && oneLine(proof.line, 200)],
    ["Seed", proof.kind === "proved" && (proof.seed ? SEED_EFFECTS[proof.seed] : "its effect was not seen")],
    ["Loaded", isRead && (files ? listSome(files.opened, 8) : "could not be observed")],
    ["Not loaded", isRead && listSome(files?.unopened ?? [], 8)],
  ]);
  return [rows, conclusionOf(proof, measurement)].filter(Boolean).join("\n");
}

function conclusionOf(verdict: Verdict, measurement: Measurement): string {
  switch (verdict.kind) {
    case "proved":
      return "Proved: the run reports its metric.";
    case "no-metric":
      return "The command succeeds. There is no metric to prove.";
    case "too-slow":
      return "Unproved: the run was cut short before it reported a metric. --proof-time gives it longer.";
    case "failed":
      return `Unproved: the ${describeFailure(verdict.check)}.\n${tail(measurement.failureLog, LOG_BYTES).trimEnd()}\n${baselineFix(measurement)}`.trimEnd();
    case "unreadable":
      return `Disproved: the ${describeFailure(verdict.check)}.\n${verdict.check.fix ?? ""}`.trimEnd();
    case "edits-unused":
      return "Disproved: the run opened none of the editable files, so no change to them would have an effect.";
  }
}
