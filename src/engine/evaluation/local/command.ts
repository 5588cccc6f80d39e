import { durationMs } from "../../base/duration.ts";
import { awakeMs } from "../../base/system/clock.ts";
import { CappedLog } from "../../base/text/capped-log.ts";
import type { Checkout, DeviceAccess, StepOutcome } from "../../checkout/checkout.ts";
import type { Measured, MeasuredName } from "../../config/numbers.ts";
import type { Source } from "../../reading/reader.ts";
import type { Curves } from "../../reading/series.ts";
import type { Provision, Started } from "../../sandbox/sandbox.ts";
import { shell } from "../../sandbox/step.ts";
import type { Variables } from "../../sandbox/variables.ts";
import { redirectsOf, strictShell } from "../pure/shell.ts";
import { readLines } from "./file-formats.ts";
import type { Readings, TextSink } from "./readings.ts";
import { notingUsage, Usage } from "./usage.ts";
import type { Watcher } from "./watcher.ts";
import { WrittenFiles } from "./written-files.ts";

export interface Command {
  /** What it is in the evaluation, such as "run". */
  kind: string;
  text: string;
  env: Variables;
  /** Each is given the command's streams, and the files that it redirects to. */
  followers: { follow(source: Source): TextSink }[];
  /** Gets the result files that the command writes. */
  readings?: Readings | undefined;
  measures?: MeasuredName[];
  /** Has its memory sampled from outside, which the command cannot notice. */
  isSampled?: boolean;
  devices: DeviceAccess;
  signal: AbortSignal;
  /** Given for the holdout's scorer, which alone sees these. */
  holdout?: Provision[];
  /** Given if it may be stopped early. `curves` gets readings of the files that it has written so far. */
  watched?: { watcher: Watcher; curves(ofFiles: Readings): Curves } | undefined;
}

export interface CommandResult extends StepOutcome {
  /** Standard error alone, capped and masked as the log is. */
  stderr: string;
  measured: Measured;
}

/** Runs one command of an evaluation, and hands on all that it reports. */
export async function runCommand(checkout: Checkout, command: Command): Promise<CommandResult> {
  const { kind, text, env, followers, readings, measures = [], holdout, watched, devices, signal } = command;
  const follow = (stream: Source["stream"], path?: string): TextSink => {
    const sinks = followers.map((follower) => follower.follow({ command: kind, stream, ...(path && { path }) }));
    return {
      text: (lines, seconds) => {
        for (const sink of sinks) sink.text(lines, seconds);
      },
      end: () => {
        for (const sink of sinks) sink.end();
      },
    };
  };
  const redirects = await WrittenFiles.watch(checkout, redirectsOf(text));
  const results = new Map<string, WrittenFiles>();
  for (const glob of readings?.files ?? []) results.set(glob, await WrittenFiles.watch(checkout, [glob]));

  const isExact = measures.some((name) => name === "measured.cpu_seconds" || name === "measured.memory_mb");
  const usage = isExact || command.isSampled ? new Usage() : null;
  const argv = shell(strictShell(text));
  const [stdout, stderr] = [follow("stdout"), follow("stderr")];
  const complaints = new CappedLog(checkout.secrets);
  const [startedMs, startedAwakeMs] = [Date.now(), awakeMs()];
  const seconds = () => (awakeMs() - startedAwakeMs) / 1000;
  let hasPrinted = false;
  let used: Measured | undefined;
  let result: StepOutcome;
  const onStart = (started: Started) => {
    usage?.start(started);
    if (!readings) return;
    watched?.watcher.start(async (ended) => {
      // A file may be written anew at any time, so each look reads it from its start.
      const ofFiles = readings.afresh();
      for (const file of await redirects.soFar(ended))
        await readLines(file, ofFiles.follow({ command: kind, stream: "file", path: file.path }).text);
      for (const [glob, files] of results) await ofFiles.readFiles(kind, glob, await files.soFar(ended), startedMs);
      return watched.curves(ofFiles);
    });
  };
  try {
    const step = {
      role: holdout ? ("holdout" as const) : ("evaluation" as const),
      argv: isExact ? notingUsage(argv) : argv,
      env,
      timeoutMs: durationMs(checkout.settings.evaluation.timeout),
      ...(watched && { stop: watched.watcher.signal }),
      onStart,
      onStdout: (lines: string) => {
        hasPrinted = true;
        stdout.text(lines, seconds());
      },
      onStderr: (lines: string) => {
        complaints.add(lines);
        stderr.text(lines, seconds());
      },
    };
    result = await checkout.run(step, { devices, signal, extra: holdout });
  } finally {
    watched?.watcher.end();
    used = usage?.stop(checkout.workspace.dirs.tmp);
    for (const files of [redirects, ...results.values()]) files.stop();
  }
  stdout.end();
  stderr.end();

  const log = new CappedLog(checkout.secrets);
  for (const file of await redirects.written()) {
    const sink = follow("file", file.path);
    log.add(`[${file.path}]\n`);
    await readLines(file, (lines, at) => {
      sink.text(lines, at);
      log.add(lines);
    });
    sink.end();
  }
  for (const [glob, files] of results) await readings?.readFiles(kind, glob, await files.written(), startedMs);
  return {
    ...result,
    // What went to standard error is more likely to say why it failed, so it comes last.
    log: hasPrinted ? result.log : log.text() + result.log,
    stderr: complaints.text(),
    measured: { ...used, "measured.seconds": Number(result.elapsedSeconds.toFixed(3)) },
  };
}
