import { oneLine } from "../../base/text/text.ts";

const MAX_BYTES = 200;
/** Only the start of a line is read, so that one without an end costs nothing. */
const READ_LENGTH = 500;

/** What torchrun puts before each line of a worker, and pytest before an error. */
const PREFIX = /^(\[\w+\]: ?|E {3})/;
const TRACEBACK = "Traceback (most recent call last):";
const EXCEPTION = /^\s*(Exception in thread "[^"]*" )?[\w.$]*(Error|Exception)( \[\w+\])?([:(]|$)/;
/** A launcher raises these after the program that it ran has printed its own error. */
const OF_A_LAUNCHER = /^[\w.]*\b(ChildFailedError|CalledProcessError)\b/;
/** From compilers, runtimes and shells. A number after "error:" is a measurement. */
const DIAGNOSTIC =
  /(^|\s)(error(\[\w+\]| TS\d+)?|fatal|panic|FATAL ERROR|what\(\)): +[^\d\s.-]|panicked at |: (command )?not found$|Signal \d+ \(\w+\) received/;
/** Warnings, progress bars, and the indented lines that continue something else. */
const CHATTER = /warn|%\||^\s|^$/i;

const linesOf = (text: string): string[] => text.split("\n").map((line) => line.replace(PREFIX, "").trimEnd());

/** The last exception that ended a program, whatever follows it. -1 if there is none. */
function exceptionIn(lines: string[]): number {
  let [found, inTraceback, isIgnored] = [-1, false, false];
  for (const [index, line] of lines.entries()) {
    // Python prints these for what fails as it shuts down.
    if (line.startsWith("Exception ignored ")) isIgnored = true;
    // A progress bar may have the start of the line.
    else if (line.endsWith(TRACEBACK)) inTraceback = true;
    else if (inTraceback ? /^[A-Za-z_][\w.<>]*(:|$)/.test(line) : EXCEPTION.test(line.slice(0, READ_LENGTH))) {
      if (!isIgnored && !OF_A_LAUNCHER.test(line)) found = index;
      [inTraceback, isIgnored] = [false, false];
    }
  }
  return found;
}

/** The line of some output that is an error by its form. Of a compiler's errors it is the first, which causes the rest. */
export function errorIn(output: string): string | null {
  const lines = linesOf(output);
  const exception = exceptionIn(lines);
  const index = exception >= 0 ? exception : lines.findIndex((line) => DIAGNOSTIC.test(line.slice(0, READ_LENGTH)));
  const line = lines[index];
  if (line === undefined) return null;
  return oneLine(line.endsWith(":") ? `${line} ${lines[index + 1] ?? ""}` : line, MAX_BYTES);
}

/** The last thing that a program said, which is its error if that has no known form. */
export function lastWordsIn(output: string): string | null {
  const line = linesOf(output).findLast((line) => !CHATTER.test(line));
  return line ? oneLine(line, MAX_BYTES) : null;
}
