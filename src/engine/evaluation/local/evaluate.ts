import { lstatSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { toCsv } from "../../base/text/cells.ts";
import { byteLength, fairShares, listSome, tail } from "../../base/text/cut.ts";
import { curvesSchema } from "../../reading/curve.ts";
import type { Shape } from "../../reading/settle.ts";
import { isOfNumber, planChecks } from "../../records/checks.ts";
import {
  type Check,
  type Footprint,
  isFailure,
  type Measurement,
  measurementSchema,
  NO_FOOTPRINT,
} from "../../records/measurement.ts";
import type { Resources } from "../../records/resources.ts";
import { collectArtifacts, type Keeping } from "../artifacts/collect.ts";
import { Gauge } from "../devices/gauge.ts";
import { SETUP_TIMEOUT, type Workbench } from "../workbench.ts";
import { Checker, type Ran, ranOf } from "./checker.ts";
import { Integrity } from "./integrity.ts";
import { NumberChecks } from "./numbers.ts";
import type { Recording } from "./recording.ts";

const FAILURE_LOG_BYTES = 4000;
const LOG_BYTES = 128_000;

/** What the ledger keeps of a run. */
export const runSchema = z.object({
  measurement: measurementSchema,
  log: z.string(),
  curves: curvesSchema.default({}),
});
export type Run = z.infer<typeof runSchema>;

export interface Evaluated extends Run {
  /** What the commands wrote into the project. A folder ends in a slash. */
  outputs: string[];
  /** Where each number was read. */
  shapes: Record<string, Shape>;
}

export interface Conditions {
  seed: number;
  /** Null when the commit is one that people wrote. */
  footprint: Footprint | null;
  /** What says where the numbers are to be read, if `footprint` does not. */
  settled?: Footprint | undefined;
  /** What limits in per cent are shares of. */
  baseline: Measurement | null;
  /** Given if the run's artifacts are to be kept. */
  keeping?: Keeping;
  /** Given if the run may be read again. Its guards then run even if its numbers fail. */
  recording?: Recording | undefined;
}

/** A run's files, for its folder in the ledger. */
export function filesOf({ log, curves }: Pick<Run, "log" | "curves">): Record<string, string> {
  const rows = Object.entries(curves).flatMap(([name, points]) =>
    points.map(({ step = null, seconds, value }) => [name, step, Number(seconds.toFixed(3)), value]),
  );
  return {
    "evaluation.log": log,
    "curves.csv": rows.length > 0 ? toCsv([["name", "step", "seconds", "value"], ...rows]) : "",
  };
}

/** The metric, if its check passed and nothing was tampered with. */
export function metricOf(checks: Check[], metrics: Measurement["metrics"]): number | null {
  const passed = checks.find(({ kind, status }) => kind === "metric" && status === "passed");
  return passed && !checks.some(({ status }) => status === "tampered") ? (metrics[passed.name] ?? null) : null;
}

/** Measures a clean checkout of `commit`, and leaves the workspace as its commands left it. */
export async function evaluate(bench: Workbench, commit: string, conditions: Conditions): Promise<Evaluated> {
  const { seed, footprint, baseline, keeping, recording } = conditions;
  const { evaluation, setup } = bench.settings;
  const prepared = await bench.prepare(commit);
  const integrity = prepared.kind === "ready" ? new Integrity(bench, prepared.snapshot, footprint) : null;
  const { shapes } = conditions.settled ?? footprint ?? NO_FOOTPRINT;
  const numberChecks = new NumberChecks(evaluation, shapes, baseline, (text) => bench.secrets.mask(text));
  const checker = integrity && new Checker(bench, integrity, numberChecks, conditions);
  const ran: Ran[] = [];
  if (prepared.kind === "setup-failed")
    ran.push(ranOf({ layer: "L0", kind: "setup", name: setup ?? "" }, prepared.result, SETUP_TIMEOUT));

  const resources = await holding(bench, checker !== null, async (gauge) => {
    for (const planned of planChecks(evaluation)) {
      // With a metric the first failure settles it. Without one, the agent is shown all that fails in a layer.
      const settled = ran.some(
        ({ check }) =>
          isFailure(check) &&
          !(recording && isOfNumber(check) && planned.kind !== "bound") &&
          (evaluation.metric || check.layer !== planned.layer || check.status === "tampered"),
      );
      if (checker && !settled) ran.push(...(await checker.perform(planned, gauge)));
      else ran.push({ check: { ...planned, status: "skipped", detail: "", seconds: 0 }, log: "" });
    }
  });
  if (!ran.some(({ check }) => isFailure(check)))
    failIfStale(bench, ran, footprint?.results ?? [], integrity?.unsaved() ?? []);

  const checks = ran.map(({ check }) => check);
  const { metrics, readings, ...numbers } = numberChecks.numbers();
  const outputs = footprint?.outputs ?? (await integrity?.outputs()) ?? [];
  const failureLog = joinLogs(
    ran.filter(({ check }) => isFailure(check) && check.kind !== "test"),
    FAILURE_LOG_BYTES,
  );
  const artifacts =
    keeping && prepared.kind === "ready" && evaluation.artifacts.length > 0
      ? await collectArtifacts(bench, prepared.snapshot, keeping, !checks.some(isFailure))
      : null;
  const commands = ran.filter(({ check }) => check.seconds > 0);
  return {
    measurement: {
      checks,
      metric: metricOf(checks, metrics),
      metrics,
      readings,
      seed,
      testbed: await bench.testbedFor(commit),
      failureLog,
      ...(artifacts && { artifacts }),
      ...(resources && { resources }),
    },
    log: joinLogs(commands, LOG_BYTES),
    outputs,
    ...numbers,
  };
}

/** A committed result that the run did not write again would give it the number of whoever committed the file. */
function failIfStale({ workspace }: Workbench, ran: Ran[], results: string[], unsaved: string[]): void {
  const writtenMs = (path: string) =>
    lstatSync(join(workspace.dirs.checkout, path), { throwIfNoEntry: false })?.ctimeMs;
  const stale = results.filter((path) => (writtenMs(path) ?? Number.POSITIVE_INFINITY) <= workspace.checkedOutMs);
  const metric = ran.find(({ check }) => check.kind === "metric");
  if (!metric || stale.length + unsaved.length === 0) return;
  const left = stale.length > 0 ? `${listSome(stale)} as committed` : `${listSome(unsaved)} as it was`;
  const detail = `is an old one: the run wrote no result, and left ${left}`;
  metric.check = { ...metric.check, status: "failed", detail };
}

/** One hold for all of an evaluation's commands, so that none of them waits or moves to another card. */
async function holding(
  bench: Workbench,
  needed: boolean,
  work: (gauge: Gauge | null) => Promise<void>,
): Promise<Resources | null> {
  if (!needed) return work(null).then(() => null);
  const hold = await bench.devices.hold();
  const gauge = new Gauge(hold.devices, bench.around.host.env);
  try {
    await work(gauge);
    return gauge.stop();
  } finally {
    gauge.stop();
    await hold.release();
  }
}

function joinLogs(ran: Ran[], maxBytes: number): string {
  const titles = ran.map(({ check }) => `[${check.kind}] ${tail(check.name, 200)}\n`);
  const shares = fairShares(
    ran.map(({ log }) => byteLength(log)),
    maxBytes - byteLength(titles.join("\n")),
  );
  return tail(
    ran.map(({ log }, index) => titles[index] + tail(log, shares[index] ?? 0).trimEnd()).join("\n"),
    maxBytes,
  );
}
