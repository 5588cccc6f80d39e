import { join } from "node:path";
import { checkReport, type Finding, type PlannedCheck, planChecks } from "../../core/checks.ts";
import { durationMs } from "../../core/duration.ts";
import type { Report } from "../../core/metrics.ts";
import { type Check, isFailure, type Measurement } from "../../core/records.ts";
import { editableBy, isOutput, isPlanted, protectedScorer } from "../../core/scope.ts";
import { byteLength, fairShares, listSome, tail } from "../../core/text/cut.ts";
import { oneLine } from "../../core/text/inert.ts";
import { describeEnding, type StepResult, shell, succeeded } from "../step.ts";
import { SETUP_TIMEOUT, type Workbench } from "../workbench.ts";
import { emptyFolder, remove } from "../workspace/disk.ts";
import type { Snapshot } from "../workspace/project.ts";
import { Readings } from "./readings.ts";

const FAILURE_LOG_BYTES = 4000;
const LOG_BYTES = 128_000;
const MAX_OUTPUTS = 200;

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

/**
 * Measures a clean checkout of `commit`. `knownOutputs` is what the baseline's evaluation wrote, or null when the
 * commit is one that people wrote and may write what it likes.
 */
export async function evaluate(
  bench: Workbench,
  commit: string,
  seed: number,
  knownOutputs: string[] | null,
): Promise<Evaluated> {
  const { evaluation, setup } = bench.settings;
  const prepared = await bench.prepare(commit);
  const trial = prepared.kind === "ready" ? new Trial(bench, prepared.snapshot, seed, knownOutputs) : null;
  const ran: Ran[] = [];
  if (prepared.kind === "setup-failed")
    ran.push(ranOf({ layer: "L0", kind: "setup", name: setup ?? "" }, prepared.result, SETUP_TIMEOUT));

  for (const planned of planChecks(evaluation)) {
    // With a metric the first failure settles it. Without one, the agent is shown all that fails in a layer.
    const settled = ran.some(
      ({ check }) =>
        isFailure(check) && (evaluation.metric || check.layer !== planned.layer || check.status === "tampered"),
    );
    ran.push(
      trial && !settled
        ? await trial.perform(planned)
        : { check: { ...planned, status: "skipped", detail: "", seconds: 0 }, log: "" },
    );
  }

  const checks = ran.map(({ check }) => check);
  const counted =
    checks.some(({ kind, status }) => kind === "metric" && status === "passed") &&
    !checks.some(({ status }) => status === "tampered");
  const metric = counted && evaluation.metric ? (trial?.reports.get(evaluation.metric)?.value ?? null) : null;
  const outputs = knownOutputs ?? (await trial?.outputs()) ?? [];
  const failureLog = joinLogs(
    ran.filter(({ check }) => isFailure(check)),
    FAILURE_LOG_BYTES,
  );
  const commands = ran.filter(({ check }) => check.seconds > 0);
  return {
    measurement: { checks, metric, metrics: trial?.metrics ?? {}, seed, failureLog },
    log: joinLogs(commands, LOG_BYTES),
    outputs,
  };
}

/** The commands of one evaluation, which share a checkout and /tmp, and what they have reported so far. */
class Trial {
  readonly reports = new Map<string, Report>();
  readonly metrics: Record<string, number> = {};
  /** The command whose output counts, to show when a number is missing from it. */
  #reporter = { log: "", names: [] as string[] };

  constructor(
    private readonly bench: Workbench,
    private readonly snapshot: Snapshot,
    private readonly seed: number,
    private readonly knownOutputs: string[] | null,
  ) {}

  async perform(planned: PlannedCheck): Promise<Ran> {
    const { evaluation } = this.bench.settings;
    if (planned.kind === "metric" || planned.kind === "limit") {
      const bounds = planned.kind === "limit" ? (evaluation.limits[planned.name] ?? {}) : {};
      const finding = checkReport(planned.name, this.reports.get(planned.name), bounds, this.#reporter.names);
      return { check: { ...planned, ...finding, seconds: 0 }, log: this.#reporter.log };
    }

    const { observer } = this.bench.around;
    observer.phase(planned.kind === "run" ? "evaluating" : planned.kind);
    const reporting = planned.kind === "run" || planned.kind === "score";
    // With a scorer, what the editable code says of the metric does not count.
    const metric = planned.kind === "run" && evaluation.score ? undefined : evaluation.metric;
    const limited = Object.keys(evaluation.limits).filter((name) => name !== evaluation.metric);
    const readings = new Readings(reporting ? [...limited, ...(metric ? [metric] : [])] : []);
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

  async outputs(): Promise<string[]> {
    const { changes, strays } = await this.bench.differences();
    const rewritten = changes.filter(({ status }) => status !== "added").map(({ path }) => path);
    const made = strays.map(({ path, type }) => (type === "folder" ? `${path}/` : path));
    return [...rewritten, ...made].slice(0, MAX_OUTPUTS).map((path) => this.bench.secrets.mask(path));
  }

  #take(readings: Readings, log: string): void {
    const mask = (text: string) => this.bench.secrets.mask(text);
    const others = readings.others(mask);
    for (const [name, value] of Object.entries(others)) {
      if (name !== this.bench.settings.evaluation.metric) this.metrics[name] = value;
    }
    for (const [name, { value, text }] of readings.reports) {
      this.reports.set(name, { value, text: oneLine(mask(text), 60) });
      if (value === null) delete this.metrics[name];
      else this.metrics[name] = value;
    }
    this.#reporter = { log, names: Object.keys(others) };
  }

  /** Evaluated code runs before the scorer and the guards, in their folder. It must not get to change what they do. */
  async #undoTampering(passed: boolean): Promise<Finding | null> {
    const { workspace, settings, secrets } = this.bench;
    emptyFolder(workspace.dirs.home);
    workspace.writeScratchGit();
    const outputs = this.knownOutputs;
    if (outputs === null) return null;

    const editable = editableBy(settings.evaluation.edit);
    const scorer = protectedScorer(settings.evaluation, (path) => this.snapshot.files.has(path));
    const { changes, strays } = await this.bench.differences();
    const topmost = new Set(strays.map(({ path }) => path));
    const planted = changes
      .filter((change) => change.status === "added" && isPlanted(change, topmost.has(change.path), outputs))
      .map(({ path }) => path);
    for (const path of planted) remove(join(workspace.dirs.checkout, path));
    const touched = changes
      .filter(
        ({ path, status }) => status !== "added" && (!editable(path) || path === scorer) && !isOutput(path, outputs),
      )
      .map(({ path }) => path);
    if (touched.length > 0)
      return { status: "tampered", detail: secrets.mask(`changed protected files as it ran: ${listSome(touched)}`) };
    const code = planted.filter((path) => !path.includes("__pycache__/"));
    return code.length > 0 && passed
      ? { status: "passed", detail: secrets.mask(`code that it wrote was removed: ${listSome(code)}`) }
      : null;
  }
}

function ranOf(planned: PlannedCheck, result: StepResult, timeout: string): Ran {
  const status = succeeded(result) ? "passed" : result.ending.kind === "timed-out" ? "timed-out" : "failed";
  const detail = succeeded(result) ? "" : describeEnding(result.ending, timeout);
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
