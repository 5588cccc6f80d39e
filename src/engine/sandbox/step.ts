import { once } from "node:events";
import { constants } from "node:os";
import type { Readable, Writable } from "node:stream";
import { LIMITS } from "../base/limits.ts";
import { awakeMs, sleepAwake } from "../base/system/clock.ts";
import { CappedLog } from "../base/text/capped-log.ts";
import type { Secrets } from "../base/text/secrets.ts";
import { formatBytes, oneLine, plural } from "../base/text/text.ts";
import type { Launch, Sandbox, Started } from "./sandbox.ts";

const DRAIN_MS = 2000;

export interface Step extends Launch {
  timeoutMs: number;
  /** The clock that `timeoutMs` is counted on, if not `awakeMs`. */
  nowMs?: () => number;
  /** Its whole input, or a function that goes on writing to it. */
  stdin?: string | ((input: Writable) => void) | undefined;
  /** Ends the step early. */
  stop?: AbortSignal;
  /** Called on any output. */
  onActivity?: () => void;
  /** Gets standard output in whole lines, unmasked. */
  onStdout?: (lines: string) => void;
  onStderr?: (lines: string) => void;
  onStart?: (started: Started) => void;
  /** True for a line of standard output that the log leaves out. */
  omit?: ((line: string) => boolean) | undefined;
}

/** What a step wrote to a disk that it filled. `mostlyIn` is a file, if one holds most of it. */
export interface Filling {
  unit: "bytes" | "files";
  amount: number;
  mostlyIn: string | null;
}

/** The cap that a step passed. The disk's has no `limit` where the disk filled up first. */
export type Excess =
  { cap: "memory" | "processes" | "threads"; limit: number } | ({ cap: "disk"; limit: number | null } & Filling);

export type Ending =
  | { kind: "exited"; code: number }
  | { kind: "killed"; signal: string }
  | { kind: "timed-out" }
  | { kind: "stopped" }
  | ({ kind: "over-cap" } & Excess);

export interface StepResult {
  ending: Ending;
  /** Without the time in which the machine was suspended or the harness stopped. */
  seconds: number;
  /** With the time in which only the harness stood still, so it is never less than the step really took. */
  elapsedSeconds: number;
  /** Both streams, capped and masked. */
  log: string;
  /** Whether it tried a port of its own loopback on which nothing listened. */
  hasMissedPort: boolean;
}

export const shell = (command: string): string[] => ["sh", "-c", command];
export const succeeded = ({ ending }: Pick<StepResult, "ending">): boolean =>
  ending.kind === "exited" && ending.code === 0;

const SIGNALS: Record<string, number> = { ...constants.signals };
/** A shell and bubblewrap report a signal as 128 and its number. */
const HINTS: Record<number, string> = {
  126: "not executable",
  127: "command not found",
  [128 + constants.signals.SIGILL]: "illegal instruction",
  [128 + constants.signals.SIGABRT]: "aborted",
  [128 + constants.signals.SIGBUS]: "bus error, perhaps out of shared memory",
  [128 + constants.signals.SIGFPE]: "arithmetic error",
  [128 + constants.signals.SIGKILL]: "killed, perhaps out of memory",
  [128 + constants.signals.SIGSEGV]: "segmentation fault",
};

export function describeEnding(ending: Ending, timeout: string): string {
  if (ending.kind === "timed-out") return `timed out after ${timeout}`;
  if (ending.kind === "stopped") return "was stopped";
  if (ending.kind === "over-cap") return describeExcess(ending);
  const code = ending.kind === "killed" ? 128 + (SIGNALS[ending.signal] ?? 0) : ending.code;
  const how = ending.kind === "killed" ? `was killed by ${ending.signal}` : `exited with code ${code}`;
  return HINTS[code] ? `${how} (${HINTS[code]})` : how;
}

function describeExcess(excess: Excess): string {
  switch (excess.cap) {
    case "memory":
      return `passed its cap of ${formatBytes(excess.limit)} of memory (sandbox.memory)`;
    case "processes":
    case "threads":
      return `passed its cap of ${excess.limit} ${excess.cap} (sandbox.processes)`;
    case "disk": {
      const { unit, amount, mostlyIn, limit } = excess;
      const most = mostlyIn ? `, most of it in ${oneLine(mostlyIn, 120)}` : "";
      const what =
        limit === null ? "filled the disk" : `passed its cap of ${formatBytes(limit)} of disk (sandbox.disk)`;
      return `${what} with ${unit === "bytes" ? formatBytes(amount) : plural(amount, "file")}${most}`;
    }
  }
}

/** When a step returns or throws, nothing that it started is alive. It throws when `signal` aborts. */
export async function runStep(
  step: Step,
  sandbox: Sandbox,
  secrets: Secrets,
  signal: AbortSignal,
): Promise<StepResult> {
  signal.throwIfAborted();
  let [startedMs, startedAwakeMs] = [performance.now(), awakeMs()];
  const { child, started, missedPort, killAll } = sandbox.launch(step);
  const finished = new AbortController();
  void started.then((processes) => {
    if (!processes || finished.signal.aborted) return;
    // Opening the ports is not the command's time.
    if (step.ports.length > 0) [startedMs, startedAwakeMs] = [performance.now(), awakeMs()];
    step.onStart?.(processes);
  });
  const log = new CappedLog(secrets);
  const drained = Promise.all([
    readLines(child.stdout, (lines) => {
      for (const text of step.omit ? lines.split(/(?<=\n)/) : [lines]) if (!step.omit?.(text)) log.add(text);
      step.onStdout?.(lines);
    }),
    readLines(child.stderr, (lines) => {
      log.add(lines);
      step.onStderr?.(lines);
    }),
  ]);
  // A program need not read its input.
  const input = child.stdin?.on("error", () => {});
  if (typeof step.stdin !== "function") input?.end(step.stdin);
  else if (input) step.stdin(input);
  for (const stream of [child.stdout, child.stderr]) stream?.on("data", () => step.onActivity?.());

  let ending: Ending;
  let seconds: number;
  let elapsedSeconds: number;
  let hasMissedPort: boolean;
  try {
    const timers = AbortSignal.any([signal, finished.signal]);
    ending = await Promise.race([
      once(child, "exit").then(
        ([code, name]): Ending => (code === null ? { kind: "killed", signal: name } : { kind: "exited", code }),
      ),
      sleepAwake(step.timeoutMs, timers, step.nowMs).then((): Ending => ({ kind: "timed-out" })),
      ...(step.stop ? [aborted(step.stop, timers).then((): Ending => ({ kind: "stopped" }))] : []),
    ]);
  } finally {
    elapsedSeconds = (performance.now() - startedMs) / 1000;
    seconds = (awakeMs() - startedAwakeMs) / 1000;
    finished.abort();
    await killAll();
    hasMissedPort = missedPort();
    const draining = new AbortController();
    await Promise.race([drained, sleepAwake(DRAIN_MS, draining.signal)]).finally(() => draining.abort());
    for (const stream of child.stdio) stream?.destroy();
  }
  signal.throwIfAborted();
  return { ending, seconds, elapsedSeconds, log: log.text(), hasMissedPort };
}

const aborted = (watched: AbortSignal, signal: AbortSignal): Promise<unknown> =>
  watched.aborted ? Promise.resolve() : once(watched, "abort", { signal });

/**
 * Hands on text that ends at a line break, so that two streams never interleave inside a line. A line past the limit
 * goes in parts, so memory stays flat.
 */
export function wholeLines(onLines: (lines: string) => void): { add(chunk: string): void; end(): void } {
  let pending = "";
  return {
    add(chunk) {
      // A carriage return at the very end may be the first half of CRLF.
      const end = 1 + Math.max(chunk.lastIndexOf("\n"), chunk.slice(0, -1).lastIndexOf("\r"));
      const flush = end > 0 ? end : pending.length > LIMITS.lineLength ? chunk.length : 0;
      if (flush > 0) onLines(pending + chunk.slice(0, flush));
      pending = flush > 0 ? chunk.slice(flush) : pending + chunk;
    },
    end() {
      if (pending) onLines(`${pending}\n`);
    },
  };
}

function readLines(stream: Readable | null, onLines: (lines: string) => void): Promise<void> {
  if (!stream) return Promise.resolve();
  const lines = wholeLines(onLines);
  stream.setEncoding("utf8").on("data", lines.add);
  return new Promise((resolve) => stream.once("close", resolve)).then(lines.end);
}
