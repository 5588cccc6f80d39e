import { z } from "zod";
import { shortHash } from "../base/text/hash.ts";
import { formatMetric } from "../base/text/numbers.ts";
import { oneLine } from "../base/text/text.ts";
import { slackOf } from "../config/numbers.ts";
import type { Evaluation } from "../config/schema.ts";
import { shapeSchema } from "../reading/settle.ts";
import { artifactsSchema } from "./artifacts.ts";
import { deniedSchema } from "./denied.ts";
import { sketchSchema } from "./sketch.ts";
import { stopSchema } from "./stop.ts";

/** Where a round's wall time went, in seconds. `waiting` is for a device, and `harness` is all that is left. */
export const phasesSchema = z.partialRecord(
  z.enum(["agent", "waiting", "setup", "evaluation", "review", "harness"]),
  z.number(),
);
export type Phases = z.infer<typeof phasesSchema>;

/** What an evaluation ran on. A reading is null where the machine gives none. */
const resourcesSchema = z.object({
  /** Such as "GPU 0" or "CPU slot 1". */
  devices: z.array(z.string()),
  peakGpuMib: z.number().nullable(),
  /** What one of its cards holds. */
  totalGpuMib: z.number().optional(),
  meanGpuPercent: z.number().nullable(),
  /** Of the `run` command's processes together. */
  peakMemoryMb: z.number().optional(),
  /** The share of the machine's processors that they kept busy. */
  cpuShare: z.number().optional(),
});
export type Resources = z.infer<typeof resourcesSchema>;

export const checkSchema = z.object({
  layer: z.enum(["L0", "L1", "L2"]),
  kind: z.enum(["setup", "precondition", "run", "score", "metric", "bound", "guard", "test", "limit", "review"]),
  /** The command, or the name of the number or the test. */
  name: z.string(),
  status: z.enum(["passed", "failed", "timed-out", "over-cap", "stopped", "tampered", "skipped"]),
  detail: z.string(),
  seconds: z.number(),
  /** The protected files that it changed, where that looks like the project's own doing and not the candidate's. */
  rewritten: z.array(z.string()).optional(),
  /** What a person can do about a failure. Any lines after the first are settings to choose from. */
  fix: z.string().optional(),
  /** The machine's variables that a failed command seems to need, and was not given. */
  withheld: z.array(z.string()).optional(),
  denied: deniedSchema.optional(),
  /** The run reported a number that is not finite, or an error beside it. */
  diverged: z.boolean().optional(),
});

export const testbedSchema = z.object({
  cpu: z.string(),
  memoryGb: z.number(),
  gpus: z.array(z.string()),
  gpuDriver: z.string().nullable(),
  /** Tells apart the copies of the project's data on the machines of a pool. Another copy counts as other hardware. */
  data: z.string().optional(),
  /** The fingerprint of what setup built. */
  setup: z.string().nullable(),
  sandbox: z.string(),
});

/** One evaluation of one commit. */
export const measurementSchema = z.object({
  checks: z.array(checkSchema),
  metric: z.number().nullable(),
  metrics: z.record(z.string(), z.number()),
  /** The line that the metric, and each limited number, was read from. */
  readings: z.record(z.string(), z.object({ value: z.number(), line: z.string() })).optional(),
  sketches: z.array(sketchSchema).optional(),
  /** Why it was stopped early. It then has no metric, and does not pass. */
  stopped: stopSchema.optional(),
  /** Why it could have been, if it went on to its end. */
  foreseen: stopSchema.optional(),
  seed: z.int(),
  /** Its LOOPWRIGHT_RUN, by which a tracker knows what the script logged. */
  id: z.string().optional(),
  testbed: testbedSchema,
  /** The end of each failed check's output. */
  failureLog: z.string(),
  artifacts: artifactsSchema.optional(),
  resources: resourcesSchema.optional(),
  /** The public hosts that setup and the commands used. Only a baseline's are kept. */
  hosts: z.array(z.string()).optional(),
});

/** The reviewer's answer. */
export const reviewSchema = z.object({
  pass: z.boolean(),
  score: z.number().min(0).max(1),
  findings: z.array(
    z.preprocess(
      (finding) => (typeof finding === "string" ? { message: finding } : finding),
      z.object({ file: z.string().nullish(), line: z.int().min(1).nullish(), message: z.string() }),
    ),
  ),
});

export type Check = z.infer<typeof checkSchema>;
export type Testbed = z.infer<typeof testbedSchema>;
export type Measurement = z.infer<typeof measurementSchema>;
export type Review = z.infer<typeof reviewSchema>;

export const allPassed = ({ checks }: Measurement): boolean => checks.every(({ status }) => status === "passed");
export const isFailure = ({ status }: Check): boolean => status !== "passed" && status !== "skipped";
/** The metric, if it can be trusted. */
export const validMetric = (measurement: Measurement): number | null =>
  allPassed(measurement) ? measurement.metric : null;

/** Whether a run failed in a way that its seed may be to blame for: it crashed, or its number is no result. */
export function mayBeBadLuck({ checks }: Measurement): boolean {
  const failure = checks.find(isFailure);
  return (
    failure?.status === "failed" && (failure.diverged === true || ["run", "score", "bound"].includes(failure.kind))
  );
}

/** The same for testbeds that differ only in what setup installed, which is part of the code that is measured. */
export const hardwareOf = ({
  cpu,
  gpus,
  gpuDriver,
  data,
}: Pick<Testbed, "cpu" | "gpus" | "gpuDriver" | "data">): string =>
  shortHash(JSON.stringify([cpu, gpus, gpuDriver, ...(data ? [data] : [])]));

export const sameHardware = (a: Testbed, b: Testbed): boolean => hardwareOf(a) === hardwareOf(b);

/** What people call the hardware. */
export const machineName = ({ cpu, gpus }: Testbed): string => oneLine(gpus[0] ?? cpu, 60);

/** Whether two measurements may be compared. */
export const sameTestbed = (a: Testbed, b: Testbed): boolean => sameHardware(a, b) && a.setup === b.setup;

/** The protected files that the project's own commands seem to have rewritten in this run. */
export const rewrittenIn = (measurement: Measurement | null): string[] =>
  measurement?.checks.flatMap(({ rewritten = [] }) => rewritten) ?? [];

/** What the baseline showed about the evaluation. */
export const footprintSchema = z.object({
  commit: z.string(),
  /** What it wrote into the project. A folder ends in a slash. */
  outputs: z.array(z.string()),
  /** The scripts that judge, and what the scorer imports, where a wide glob in `edit` would cover them. */
  shielded: z.array(z.string()),
  /** The folders that the scorer imports from, when it loads nothing editable. New modules there are kept from it. */
  sealed: z.array(z.string()),
  /** Whether editable code has a hand in printing the metric. */
  selfReported: z.boolean(),
  /** The files that read the seed. `.github/` stands for the configured commands. */
  seedReaders: z.array(z.string()),
  /** Where it reported each number. Missing in a ledger whose baseline recorded none. */
  shapes: z.record(z.string(), shapeSchema).optional(),
  /** The committed files that it wrote again and took its result from, so that every run has to write them. */
  results: z.array(z.string()).optional(),
  /** The public hosts that people's own code used, which candidates may too. Missing if no gateway saw it run. */
  hosts: z.array(z.string()).optional(),
});
export type Footprint = z.infer<typeof footprintSchema>;
export const NO_FOOTPRINT: Footprint = {
  commit: "",
  outputs: [],
  shielded: [],
  sealed: [],
  selfReported: false,
  seedReaders: [],
  shapes: {},
};

export const describeFailure = ({ kind, name, detail }: Pick<Check, "kind" | "name" | "detail">): string =>
  `${kind} "${oneLine(name, 120)}" ${detail}`;

export const passedOf = (measurement: Measurement): string =>
  `${countPassed(measurement)} of ${measurement.checks.length} checks pass`;

export const countPassed = ({ checks }: Measurement): number =>
  checks.filter(({ status }) => status === "passed").length;

export type PlannedCheck = Pick<Check, "layer" | "kind" | "name">;
export type Finding = Pick<Check, "status" | "detail" | "fix" | "diverged">;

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

/** A bound as a number. One in per cent is a share of the baseline's value. */
export function amountOf(bound: Range["max"], atBaseline: number | undefined): number | undefined {
  if (typeof bound !== "string") return bound;
  return atBaseline === undefined
    ? undefined
    : Number((atBaseline + (Math.abs(atBaseline) * (Number.parseFloat(bound) - 100)) / 100).toPrecision(12));
}

/** Whether `value` is within `range`. A share of the baseline's value does not bind the baseline. */
export function checkRange(name: string, value: number, range: Range, atBaseline: number | undefined): Finding {
  const failed = (relation: string, amount: number, bound: Range["max"]): Finding => ({
    status: "failed",
    detail: `is ${formatMetric(value)}, ${relation} of ${amount}${typeof bound === "string" ? ` (${bound} of the baseline's)` : ""}`,
  });
  const [min, max] = [amountOf(range.min, atBaseline), amountOf(range.max, atBaseline)];
  if (max !== undefined && value > max + slackOf(name, max)) return failed("above the maximum", max, range.max);
  if (min !== undefined && value < min - slackOf(name, min)) return failed("below the minimum", min, range.min);
  return { status: "passed", detail: formatMetric(value) };
}

export const describeFinding = ({ file, line, message }: Review["findings"][number]): string =>
  `${file ? `${file}${line ? `:${line}` : ""}: ` : ""}${message}`;
