import { lstatSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { type Finding, isOfNumber, type PlannedCheck, planChecks } from "../../core/checks.ts";
import { toCsv } from "../../core/export/cells.ts";
import { type Footprint, NO_FOOTPRINT } from "../../core/footprint.ts";
import { LIMITS } from "../../core/limits.ts";
import { type Check, isFailure, type Measurement, measurementSchema } from "../../core/measurement.ts";
import { curvesSchema } from "../../core/reading/curve.ts";
import type { Source } from "../../core/reading/reader.ts";
import type { Shape } from "../../core/reading/settle.ts";
import type { Resources } from "../../core/resources.ts";
import type { TestResult } from "../../core/test-results.ts";
import { byteLength, fairShares, listSome, tail } from "../../core/text/cut.ts";
import { oneLine } from "../../core/text/inert.ts";
import { collectArtifacts, type Keeping } from "../artifacts/collect.ts";
import { Gauge } from "../devices/gauge.ts";
import { describeEnding, type StepResult, succeeded } from "../step.ts";
import { SETUP_TIMEOUT, type Workbench } from "../workbench.ts";
import { runCommand } from "./command.ts";
import { Integrity } from "./integrity.ts";
import { NumberChecks } from "./numbers.ts";
import type { Recording } from "./recording.ts";
import { reportingVariables, TestReports } from "./test-reports.ts";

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

interface Ran {
  check: Check;
  log: string;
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
  const checker = integrity && new Checks(bench, integrity, numberChecks, conditions);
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
  metric.check = { ...metric.check, status: "failed", problem: "no-file", detail };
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

/** The commands of one evaluation, which share a checkout and /tmp. */
class Checks {
  /** Of the command whose output counts, to show when a number is missing from it. */
  #reportLog = "";
  readonly #testNames = new Map<string, number>();

  constructor(
    private readonly bench: Workbench,
    private readonly integrity: Integrity,
    private readonly numbers: NumberChecks,
    private readonly conditions: Conditions,
  ) {}

  /** The check, and after it the tests that its command reported. */
  async perform(planned: PlannedCheck, gauge: Gauge | null): Promise<Ran[]> {
    const { bench, numbers } = this;
    const { metric, timeout } = bench.settings.evaluation;
    const { kind, name } = planned;
    if (isOfNumber(planned))
      return [{ check: { ...planned, ...numbers.check(planned), seconds: 0 }, log: this.#reportLog }];

    const { observer } = bench.around;
    const { seed, recording } = this.conditions;
    observer.phase(kind === "run" ? "evaluating" : kind);
    if (kind === "score") await this.integrity.beforeScore();
    const reports = kind === "run" || kind === "score";
    // Where the metric is how many tests pass, it is no fault of the run that some fail.
    const tests = reports && metric ? null : await TestReports.watch(bench);
    const followers = [
      ...(reports ? [numbers.readings, recording] : []).flatMap((it) =>
        it ? (source: Source) => it.follow(source) : [],
      ),
      ...(tests ? [() => ({ text: (lines: string) => tests.add(lines), end() {} })] : []),
    ];
    const gpuPeak = kind === "run" ? gauge?.peakFromNow() : undefined;
    const result = await runCommand(bench, {
      kind,
      text: name,
      env: {
        ...(!metric && reportingVariables(bench.sandbox.paths.tmp)),
        ...bench.evaluationVariables,
        LOOPWRIGHT_SEED: String(seed),
      },
      followers,
      readings: reports ? numbers.readings : undefined,
      measures: kind === "run" ? numbers.wantsMeasured : [],
    });
    observer.output(name, result.log);
    const gpuMib = gpuPeak?.() ?? null;
    if (kind === "run")
      numbers.measured = { ...result.measured, ...(gpuMib !== null && { "measured.gpu_memory_mb": gpuMib }) };
    if (reports) this.#reportLog = result.log;

    // With a metric every test has to pass, so only those that fail are worth a place in the ledger.
    const reported = ((await tests?.tests()) ?? []).filter(({ passed }) => !(metric && passed));
    const { check, log } = ranOf(planned, result, timeout);
    const tooMany = reported.length > LIMITS.tests ? TOO_MANY_TESTS : null;
    return [
      { check: { ...check, ...tooMany, ...(await this.#undoTampering(succeeded(result) && !tooMany)) }, log },
      ...(tooMany ? [] : reported.map((test) => ({ check: this.#checkOf(planned, test), log: "" }))),
    ];
  }

  #checkOf({ layer }: PlannedCheck, { name, passed, message }: TestResult): Check {
    const { secrets, sandbox } = this.bench;
    // The project's folder differs from run to run, and a test is known by its name.
    const title = oneLine(secrets.mask(name.replaceAll(`${sandbox.paths.project}/`, "")), 200);
    const nth = (this.#testNames.get(title) ?? 0) + 1;
    this.#testNames.set(title, nth);
    return {
      layer,
      kind: "test",
      name: nth > 1 ? `${title} (${nth})` : title,
      status: passed ? "passed" : "failed",
      detail: passed ? "" : `failed${message && ` with "${oneLine(secrets.mask(message), 120)}"`}`,
      seconds: 0,
    };
  }

  async #undoTampering(passed: boolean): Promise<(Finding & Pick<Check, "rewritten">) | null> {
    const { touched, planted } = await this.integrity.afterCommand();
    const about = (what: string, paths: string[]) =>
      this.bench.secrets.mask(`${what}: ${listSome(paths)} (if that is its job, list them under outputs)`);
    if (touched.length > 0) {
      const rewritten = await this.integrity.rewrittenByProject(touched);
      return { status: "tampered", detail: about("changed protected files as it ran", touched), rewritten };
    }
    return planted.length > 0 && passed
      ? { status: "passed", detail: about("wrote code, which was removed", planted) }
      : null;
  }
}

const TOO_MANY_TESTS: Finding = {
  status: "failed",
  detail: `reported more than ${LIMITS.tests.toLocaleString("en")} tests`,
  fix: "Run only the tests that concern the task.",
};

function ranOf(planned: PlannedCheck, result: StepResult, timeout: string): Ran {
  const status = succeeded(result) ? "passed" : result.ending.kind === "timed-out" ? "timed-out" : "failed";
  // An error's own line is usually the last, and it is all that later briefs keep of the log.
  const error = result.log
    .trimEnd()
    .split("\n")
    .slice(-3)
    .findLast((line) => /\w*(Error|Exception)\b|not found/.test(line));
  const detail = succeeded(result)
    ? ""
    : `${describeEnding(result.ending, timeout)}${error ? `, printing "${oneLine(error, 140)}"` : ""}`;
  return {
    check: { ...planned, status, detail, seconds: Math.max(0.001, Number(result.seconds.toFixed(3))) },
    log: result.log,
  };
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
