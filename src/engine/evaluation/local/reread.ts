import { z } from "zod";
import { hashOf } from "../../base/text/hash.ts";
import { jsonIn } from "../../base/text/json.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import type { Settings } from "../../config/settings.ts";
import { isOfNumber, planChecks } from "../../records/checks.ts";
import { type Check, isFailure, sameTestbed, type Testbed } from "../../records/measurement.ts";
import { type Run, runSchema } from "../executor.ts";
import { metricOf } from "./evaluate.ts";
import { NumberChecks } from "./numbers.ts";
import { type Recorded, recordedSchema } from "./recording.ts";

// A baseline can take hours. If only the reading of its numbers failed, the corrected reading is tried on its output.

const storedSchema = runSchema.pick({ measurement: true, log: true }).extend({
  /** Digests of all that decides what a run does, and of all that decides how it is read. */
  run: z.string(),
  reading: z.string(),
  outputs: z.array(z.string()),
  recorded: recordedSchema,
});

async function digestsOf({ project, settings }: Checkout, commit: string): Promise<{ run: string; reading: string }> {
  const { evaluation, setup, sandbox } = settings;
  const { metric, direction, read, curves, limits, bounds, target: _, noise: __, ...rest } = evaluation;
  const { files } = await project.snapshot(commit);
  const code = [...files].filter(([path]) => !path.startsWith(".github/"));
  return {
    run: hashOf(JSON.stringify([code, rest, setup, sandbox])),
    reading: hashOf(JSON.stringify([metric, direction, read, curves, limits, bounds])),
  };
}

/** The content of OUTPUT_FILE, which is empty unless every command passed and a number did not. */
export async function outputToStore(
  checkout: Checkout,
  { commit, measurement, log, outputs }: Run,
  recorded: Recorded,
): Promise<string> {
  const failures = measurement.checks.filter(isFailure);
  if (failures.length === 0 || !failures.every(isOfNumber)) return "";
  return JSON.stringify({ ...(await digestsOf(checkout, commit)), measurement, log, outputs, recorded });
}

/** Whether the output is all that a reading needs. Artifacts, result files and samples are not stored with it. */
function needsOnlyOutput({ evaluation: { read, limits, artifacts } }: Settings, isWhole: boolean): boolean {
  const reads = [read, ...Object.values(limits).map((limit) => limit.read)];
  return artifacts.length === 0 && reads.every((it) => !it?.file && (isWhole || (it?.take ?? "last") === "last"));
}

/** The stored run, read as the configuration says now. Null if the commit has to be run again. */
export async function reread(
  checkout: Checkout,
  commit: string,
  testbed: Testbed,
  text: string | null,
): Promise<{ run: Run; recorded: Recorded } | null> {
  const stored = storedSchema.safeParse(jsonIn(text ?? "")).data;
  if (!stored || !needsOnlyOutput(checkout.settings, stored.recorded.isWhole)) return null;
  const { measurement, recorded } = stored;
  const digests = await digestsOf(checkout, commit);
  const isSameRun = digests.run === stored.run && sameTestbed(measurement.testbed, testbed);
  if (!isSameRun || digests.reading === stored.reading) return null;

  const { evaluation } = checkout.settings;
  const numberChecks = new NumberChecks(evaluation, {}, null, (plain) => checkout.secrets.mask(plain));
  const seconds = measurement.checks.find(({ kind }) => kind === "run")?.seconds;
  numberChecks.measured = { ...measurement.metrics, ...(seconds !== undefined && { "measured.seconds": seconds }) };
  if (numberChecks.wantsMeasured.some((name) => numberChecks.measured[name] === undefined)) return null;
  for (const { source, pieces } of recorded.streams) {
    const sink = numberChecks.readings.follow(source);
    for (const piece of pieces) sink.text(piece.text, piece.seconds);
    sink.end();
  }
  const checks = [
    ...measurement.checks.filter((check) => !isOfNumber(check)),
    ...planChecks(evaluation)
      .filter(isOfNumber)
      .map((planned): Check => ({ ...planned, ...numberChecks.check(planned), seconds: 0 })),
  ];
  const fails = checks.some(isFailure);
  if (fails && !recorded.isWhole) return null;
  const { metrics, readings, ...numbers } = numberChecks.numbers();
  const failureLog = fails ? measurement.failureLog : "";
  const run = {
    commit,
    holdout: null,
    output: "",
    measurement: { ...measurement, checks, metric: metricOf(checks, metrics), metrics, readings, failureLog },
    log: stored.log,
    outputs: stored.outputs,
    ...numbers,
  };
  return { run, recorded };
}
