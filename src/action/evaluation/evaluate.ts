import { checkReport, type Finding, type PlannedCheck, planChecks, rangeOf } from "../../core/checks.ts";
import { durationMs } from "../../core/duration.ts";
import type { Footprint } from "../../core/footprint.ts";
import { type Check, isFailure, type Measurement } from "../../core/measurement.ts";
import type { Report } from "../../core/metrics.ts";
import type { Resources } from "../../core/resources.ts";
import { byteLength, fairShares, listSome, tail } from "../../core/text/cut.ts";
import { oneLine } from "../../core/text/inert.ts";
import { collectArtifacts, type Keeping } from "../artifacts/collect.ts";
import { Gauge } from "../devices/gauge.ts";
import { describeEnding, type StepResult, shell, succeeded } from "../step.ts";
import { SETUP_TIMEOUT, type Workbench } from "../workbench.ts";
import { Integrity } from "./integrity.ts";
import { Readings } from "./readings.ts";

const FAILURE_LOG_BYTES = 4000;
const LOG_BYTES = 128_000;

export interface Evaluated {
  measurement: Measurement;
  log: string;
  /** What the commands wrote into the project. A folder ends in a slash. */
  outputs: string[];
}

interface Ran {
  check: Check;
  log: string;
}

export interface Conditions {
  seed: number;
  /** Null when the commit is one that people wrote. */
  footprint: Footprint | null;
  /** What limits in per cent are shares of. */
  baseline: Measurement | null;
  /** Given if the run's artifacts are to be kept. */
  keeping?: Keeping;
}

/** Measures a clean checkout of `commit`, and leaves the workspace as its commands left it. */
export async function evaluate(
  bench: Workbench,
  commit: string,
  { seed, footprint, baseline, keeping }: Conditions,
): Promise<Evaluated> {
  const { evaluation, setup } = bench.settings;
  const prepared = await bench.prepare(commit);
  const integrity = prepared.kind === "ready" ? new Integrity(bench, prepared.snapshot, footprint) : null;
  const checker = integrity && new Checks(bench, integrity, seed, baseline);
  const ran: Ran[] = [];
  if (prepared.kind === "setup-failed")
    ran.push(ranOf({ layer: "L0", kind: "setup", name: setup ?? "" }, prepared.result, SETUP_TIMEOUT));

  const resources = await holding(bench, checker !== null, async () => {
    for (const planned of planChecks(evaluation)) {
      // With a metric the first failure settles it. Without one, the agent is shown all that fails in a layer.
      const settled = ran.some(
        ({ check }) =>
          isFailure(check) && (evaluation.metric || check.layer !== planned.layer || check.status === "tampered"),
      );
      ran.push(
        checker && !settled
          ? await checker.perform(planned)
          : { check: { ...planned, status: "skipped", detail: "", seconds: 0 }, log: "" },
      );
    }
  });

  const checks = ran.map(({ check }) => check);
  const counted =
    checks.some(({ kind, status }) => kind === "metric" && status === "passed") &&
    !checks.some(({ status }) => status === "tampered");
  const metric = counted && evaluation.metric ? (checker?.reports.get(evaluation.metric)?.value ?? null) : null;
  const outputs = footprint?.outputs ?? (await integrity?.outputs()) ?? [];
  const failureLog = joinLogs(
    ran.filter(({ check }) => isFailure(check)),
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
      metric,
      metrics: checker?.metrics ?? {},
      seed,
      testbed: await bench.testbedFor(commit),
      failureLog,
      ...(artifacts && { artifacts }),
      ...(resources && { resources }),
    },
    log: joinLogs(commands, LOG_BYTES),
    outputs,
  };
}

/** One hold for all of an evaluation's commands, so that none of them waits or moves to another card. */
async function holding(bench: Workbench, needed: boolean, work: () => Promise<void>): Promise<Resources | null> {
  if (!needed) return work().then(() => null);
  const hold = await bench.devices.hold();
  const gauge = new Gauge(hold.devices, bench.around.host.env);
  try {
    await work();
    return gauge.stop();
  } finally {
    gauge.stop();
    await hold.release();
  }
}

/** The commands of one evaluation, which share a checkout and /tmp, and what they have reported so far. */
class Checks {
  readonly reports = new Map<string, Report>();
  readonly metrics: Record<string, number> = {};
  /** The command whose output counts, to show when a number is missing from it. */
  #reporter = { log: "", names: [] as string[] };

  constructor(
    private readonly bench: Workbench,
    private readonly integrity: Integrity,
    private readonly seed: number,
    private readonly baseline: Measurement | null,
  ) {}

  async perform(planned: PlannedCheck): Promise<Ran> {
    const { evaluation } = this.bench.settings;
    if (planned.kind === "metric" || planned.kind === "bound" || planned.kind === "limit") {
      const limit =
        planned.kind === "limit" ? evaluation.limits[planned.name] : planned.kind === "bound" ? evaluation.bounds : {};
      const bounds = rangeOf(limit ?? {}, this.baseline?.metrics[planned.name]);
      const finding = checkReport(planned.name, this.reports.get(planned.name), bounds, this.#reporter);
      const shares = Object.values(limit ?? {}).filter((bound) => typeof bound === "string");
      if (shares.length > 0 && /imum of/.test(finding.detail))
        finding.detail += ` (${shares.join(" to ")} of the baseline's)`;
      return { check: { ...planned, ...finding, seconds: 0 }, log: this.#reporter.log };
    }

    const { observer } = this.bench.around;
    observer.phase(planned.kind === "run" ? "evaluating" : planned.kind);
    const reporting = planned.kind === "run" || planned.kind === "score";
    // With a scorer, what the editable code says of the metric does not count.
    const metric = planned.kind === "run" && evaluation.score ? undefined : evaluation.metric;
    const limited = Object.keys(evaluation.limits).filter((name) => name !== evaluation.metric);
    const readings = new Readings(reporting ? [...limited, ...(metric ? [metric] : [])] : []);
    if (planned.kind === "score") await this.integrity.beforeScore();
    const result = await this.bench.run({
      role: "evaluation",
      argv: shell(planned.name),
      env: { ...this.bench.evaluationVariables, LOOPWRIGHT_SEED: String(this.seed) },
      timeoutMs: durationMs(evaluation.timeout),
      onStdout: (lines) => readings.add(lines),
    });
    observer.output(planned.name, result.log);
    if (reporting) this.#take(readings, result.log);
    const ran = ranOf(planned, result, evaluation.timeout);
    return { ...ran, check: { ...ran.check, ...(await this.#undoTampering(succeeded(result))) } };
  }

  #take(readings: Readings, log: string): void {
    const mask = (text: string) => this.bench.secrets.mask(text);
    const others = readings.others(mask);
    for (const [name, value] of Object.entries(others)) {
      if (name !== this.bench.settings.evaluation.metric) this.metrics[name] = value;
    }
    for (const [name, { value, text, place }] of readings.reports) {
      this.reports.set(name, { value, text: oneLine(mask(text), 60), place });
      if (value === null) delete this.metrics[name];
      else this.metrics[name] = value;
    }
    this.#reporter = { log, names: Object.keys(others) };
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
