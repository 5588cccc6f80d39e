import { LIMITS } from "../../base/limits.ts";
import { listSome, oneLine, stripEscapes } from "../../base/text/text.ts";
import type { Checkout, DeviceAccess, StepOutcome } from "../../checkout/checkout.ts";
import type { Origins } from "../../reading/series.ts";
import { isDenial } from "../../records/denied.ts";
import { type Check, type Finding, isOfNumber, type PlannedCheck } from "../../records/measurement.ts";
import { describeEnding, type Excess, succeeded } from "../../sandbox/step.ts";
import type { Variables } from "../../sandbox/variables.ts";
import type { Gauge } from "../devices/hardware.ts";
import { errorIn, lastWordsIn } from "../pure/error-line.ts";
import { JUnitReader, TapReader, type TestResult } from "../pure/test-results.ts";
import { runCommand } from "./command.ts";
import type { Integrity } from "./integrity.ts";
import type { NumberChecks } from "./numbers.ts";
import type { TextSink } from "./readings.ts";
import type { Recording } from "./reread.ts";
import type { Watcher } from "./watcher.ts";
import { WrittenFiles } from "./written-files.ts";

export interface Ran {
  check: Check;
  log: string;
  /** The public hosts that its command used. */
  reached?: string[];
}

/** With these a shell reports a command that could not start, or that a signal ended. */
const [FIRST_SHELL_CODE, LAST_SHELL_CODE] = [126, 159];
/** Enough for a runtime's message and its own stack, as when Node runs out of memory. */
const LAST_LINES = 30;

const REPORT_FILES = ["**/*.xml", "/tmp/**/*.xml"];

const CAP_FIXES: Record<Excess["cap"], string> = {
  memory: "Have it use less memory, or raise sandbox.memory.",
  processes: "Have it start fewer processes, or raise sandbox.processes.",
  threads: "Have it start fewer threads, or raise sandbox.processes.",
  disk: "Have it write less, raise sandbox.disk, or set LOOPWRIGHT_CACHE_DIR to a folder on a larger disk.",
};

const TOO_MANY_TESTS: Finding = {
  status: "failed",
  detail: `reported more than ${LIMITS.tests.toLocaleString("en")} tests`,
  fix: "Run only the tests that concern the task.",
};

/** The commands of one evaluation, which share a checkout and /tmp. */
export class Checker {
  /** The log of the last command that reports numbers, which is shown when a number is missing. */
  #reportLog = "";
  readonly #testNames = new Map<string, number>();

  constructor(
    private readonly checkout: Checkout,
    private readonly integrity: Integrity,
    private readonly numbers: NumberChecks,
    private readonly conditions: {
      /** What `runVariables` gives. */
      variables: Variables;
      devices: DeviceAccess;
      signal: AbortSignal;
      recording: Recording | undefined;
      notesMemory: boolean;
      /** Of the `run` command, and of the series that `origins` names. */
      watcher: Watcher;
      origins: Origins;
    },
  ) {}

  /** The check, and after it the tests that its command reported. */
  async perform(planned: PlannedCheck, gauge: Gauge): Promise<Ran[]> {
    const { checkout, numbers } = this;
    const { metric, timeout } = checkout.settings.evaluation;
    const { kind, name } = planned;
    if (isOfNumber(planned)) {
      const finding = numbers.check(planned);
      // A script may catch its error, or a shell go on after it, and exit with 0.
      const error = kind === "metric" && finding.status === "failed" && errorIn(this.#reportLog);
      const detail =
        error && !finding.detail.includes(error) ? `${finding.detail}; the output has "${error}"` : finding.detail;
      return [{ check: { ...planned, ...finding, detail, seconds: 0 }, log: this.#reportLog }];
    }

    const { observer } = checkout.context;
    const { variables, recording, devices, signal, watcher, origins } = this.conditions;
    observer.phase(kind === "run" ? "evaluating" : kind);
    if (kind === "score") await this.integrity.beforeScore();
    const reports = kind === "run" || kind === "score";
    // The metric may count passing tests, so failed tests must not fail a command that reports it.
    const tests = reports && metric ? null : await TestReports.watch(checkout);
    const followers = [...(reports ? [numbers.readings, recording] : []), tests].flatMap((it) => it ?? []);
    const gpuPeak = kind === "run" ? gauge.peakFromNow() : undefined;
    const result = await runCommand(checkout, {
      kind,
      text: name,
      env: {
        ...(!metric && reportingVariables(checkout.sandbox.paths.tmp)),
        ...variables,
        ...checkout.variables,
      },
      followers,
      devices,
      signal,
      readings: reports ? numbers.readings : undefined,
      measures: kind === "run" ? numbers.wantsMeasured : [],
      isSampled: kind === "run" && this.conditions.notesMemory,
      watched: kind === "run" ? { watcher, curves: (ofFiles) => numbers.curvesSoFar(ofFiles, origins) } : undefined,
    });
    observer.output(name, result.log);
    const gpuMib = gpuPeak?.() ?? null;
    if (kind === "run")
      numbers.measured = { ...result.measured, ...(gpuMib !== null && { "measured.gpu_memory_mb": gpuMib }) };
    if (reports) this.#reportLog = result.log;

    // With a metric every test has to pass, so only those that fail are worth a place in the ledger.
    const reported = ((await tests?.tests()) ?? []).filter(({ passed }) => !(metric && passed));
    const { check, ...ran } = ranOf(planned, result, timeout);
    const tooMany = reported.length > LIMITS.tests ? TOO_MANY_TESTS : null;
    return [
      { check: { ...check, ...tooMany, ...(await this.#undoTampering(succeeded(result) && !tooMany)) }, ...ran },
      ...(tooMany ? [] : reported.map((test) => ({ check: this.#checkOf(planned, test), log: "" }))),
    ];
  }

  #checkOf({ layer }: PlannedCheck, { name, passed, message }: TestResult): Check {
    const { secrets, sandbox } = this.checkout;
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
      this.checkout.secrets.mask(`${what}: ${listSome(paths)} (if that is its job, list them under outputs)`);
    if (touched.length > 0) {
      const rewritten = await this.integrity.rewrittenByProject(touched);
      return { status: "tampered", detail: about("changed protected files as it ran", touched), rewritten };
    }
    return planted.length > 0 && passed
      ? { status: "passed", detail: about("wrote code, which was removed", planted) }
      : null;
  }
}

export function ranOf(planned: PlannedCheck, result: Output, timeout: string): Ran {
  const { kind } = result.ending;
  const status = succeeded(result) ? "passed" : kind === "exited" || kind === "killed" ? "failed" : kind;
  const error = succeeded(result) ? null : errorOf(result);
  const detail = succeeded(result)
    ? ""
    : `${describeEnding(result.ending, timeout)}${error ? `, printing "${error}"` : ""}`;
  const { log, reached, denied, ending } = result;
  const seconds = Math.max(0.001, Number(result.seconds.toFixed(3)));
  return {
    check: {
      ...planned,
      status,
      detail,
      seconds,
      ...(isDenial(denied) && { denied }),
      ...(ending.kind === "over-cap" && { fix: CAP_FIXES[ending.cap] }),
    },
    log,
    reached,
  };
}

type Output = StepOutcome & { stderr?: string };

/** The line that says why a command failed. It is all that later briefs keep of the log. */
function errorOf({ ending, log, stderr = "" }: Output): string | null {
  if (ending.kind === "over-cap" || ending.kind === "stopped") return null;
  if (ending.kind === "exited" && (ending.code < FIRST_SHELL_CODE || ending.code > LAST_SHELL_CODE))
    return errorIn(stderr) ?? errorIn(log) ?? lastWordsIn(stderr) ?? lastWordsIn(log);
  // It did not end by its own choice, so an error further up is one that it survived.
  return errorIn((stderr || log).trimEnd().split("\n").slice(-LAST_LINES).join("\n"));
}

/** Makes pytest write a report. Its own --junitxml comes later on the command line, and wins. */
const reportingVariables = (tmp: string) => ({ PYTEST_ADDOPTS: `--junitxml="${tmp}/loopwright-tests.xml"` });

/** The tests that one command reports, as TAP or JUnit XML in its output, or as JUnit XML in files that it writes. */
class TestReports {
  readonly #tap = new TapReader();
  #printed: JUnitReader | null = null;

  private constructor(private readonly files: WrittenFiles) {}

  /** Call it just before the command. */
  static async watch(checkout: Checkout): Promise<TestReports> {
    return new TestReports(await WrittenFiles.watch(checkout, REPORT_FILES, false));
  }

  follow(): TextSink {
    return { text: (lines) => this.#add(lines), end() {} };
  }

  #add(lines: string): void {
    const plain = stripEscapes(lines);
    this.#tap.add(plain);
    const start = this.#printed ? 0 : plain.search(/^<testsuites?\b/m);
    if (start < 0) return;
    this.#printed ??= new JUnitReader();
    this.#printed.add(plain.slice(start));
  }

  /** Only one form of report counts, since a command that gives two would have its tests listed twice. */
  async tests(): Promise<TestResult[]> {
    const written: TestResult[] = [];
    for (const file of await this.files.written()) {
      const report = new JUnitReader();
      for await (const text of file.read(0).setEncoding("utf8")) report.add(text);
      written.push(...report.tests);
    }
    return [written, this.#printed?.tests ?? [], this.#tap.tests].find((tests) => tests.length > 0) ?? [];
  }
}
