import { z } from "zod";
import { jsonIn } from "../../base/text/formats.ts";
import { hashOf } from "../../base/text/hash.ts";
import { visible } from "../../base/text/text.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import type { Settings } from "../../config/settings.ts";
import type { Source } from "../../reading/reader.ts";
import { shapeSchema } from "../../reading/settle.ts";
import { type Check, isFailure, isOfNumber, planChecks, sameTestbed, type Testbed } from "../../records/measurement.ts";
import { type Run, runSchema } from "../executor.ts";
import { metricOf } from "./evaluate.ts";
import { NumberChecks } from "./numbers.ts";
import type { TextSink } from "./readings.ts";

// A baseline can take hours. If only the reading of its numbers failed, the corrected reading is tried on its output.

const STREAM_LENGTH = 500_000;
const MAX_STREAMS = 8;

const recordedSchema = z.object({
  /** False if the start of a stream is missing. */
  isWhole: z.boolean(),
  streams: z.array(
    z.object({
      source: shapeSchema.pick({ command: true, stream: true }).extend({ path: z.string().exactOptional() }),
      pieces: z.array(z.object({ seconds: z.number(), text: z.string() })),
    }),
  ),
});
export type Recorded = z.infer<typeof recordedSchema>;

const storedSchema = runSchema.pick({ measurement: true, log: true }).extend({
  /** Digests of all that decides what a run does, and of all that decides how it is read. */
  run: z.string(),
  reading: z.string(),
  outputs: z.array(z.string()),
  recorded: recordedSchema,
});

/** Keeps the end of each stream of a run apart, with its times, so that the run can be read again in another way. */
export class Recording {
  readonly #recorded: Recorded = { isWhole: true, streams: [] };

  follow(source: Source): TextSink {
    const pieces: Recorded["streams"][number]["pieces"] = [];
    if (this.#recorded.streams.length < MAX_STREAMS) this.#recorded.streams.push({ source, pieces });
    else this.#recorded.isWhole = false;
    let length = 0;
    return {
      text: (text, seconds) => {
        const last = pieces.at(-1);
        if (last && seconds - last.seconds < 0.1 && last.text.length < STREAM_LENGTH / 20) last.text += text;
        else pieces.push({ seconds, text });
        for (length += text.length; length > STREAM_LENGTH; length -= pieces.shift()?.text.length ?? length)
          this.#recorded.isWhole = false;
      },
      end: () => {},
    };
  }

  masked(mask: (text: string) => string): Recorded {
    const clean = (text: string) => mask(visible(text.replace(/[\b]+/g, "\n")));
    const streams = this.#recorded.streams.map(({ source, pieces }) => ({
      source: { ...source, ...(source.path && { path: mask(source.path) }) },
      pieces: pieces.map(({ seconds, text }) => ({ seconds, text: clean(text) })),
    }));
    return { ...this.#recorded, streams };
  }
}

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
  const { metrics, readings, sketches, ...numbers } = numberChecks.numbers();
  const failureLog = fails ? measurement.failureLog : "";
  const run = {
    commit,
    holdout: null,
    output: "",
    measurement: { ...measurement, checks, metric: metricOf(checks, metrics), metrics, readings, sketches, failureLog },
    log: stored.log,
    outputs: stored.outputs,
    ...numbers,
  };
  return { run, recorded };
}
