import { isatty } from "node:tty";
import { setFlagsFromString } from "node:v8";
import { CommanderError } from "commander";
import { BlockedError, InputError, messageOf } from "../engine/base/errors.ts";
import { visible } from "../engine/base/text/text.ts";
import { DAMAGED, isDamaged } from "../engine/local/damage.ts";
import { LocalRepository } from "../engine/local/repository.ts";
import { createProgram } from "./program.ts";
import { EXIT } from "./session/drive.ts";

// By default V8 lets garbage grow to four times the live heap. Each lane would carry that, and each spawn copy its page tables.
setFlagsFromString("--heap-growing-percent=25");

const interruption = new AbortController();
for (const name of ["SIGINT", "SIGTERM"] as const) {
  // The first signal stops the work and records that. A second one does not wait.
  process.on(name, () => (interruption.signal.aborted ? process.exit(EXIT.interrupted) : interruption.abort()));
}
// Node undoes the ignoring of SIGHUP that it inherits, so `nohup` is known by its other effect: it takes the standard
// streams off the terminal. On macOS it leaves the input. A terminal that closes may send the signal twice.
const isOnTerminal = (process.platform === "darwin" ? [1, 2] : [0, 1, 2]).some(isatty);
process.on("SIGHUP", () => isOnTerminal && interruption.abort());
// A closed pipe or terminal must not cost a round.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const program = createProgram(process.env, interruption.signal, (code) => {
  process.exitCode = code;
});

/** Git has many words for a lost object, so after any fault the repository itself is looked at. */
async function explain(error: unknown): Promise<never> {
  if (![CommanderError, InputError, BlockedError].some((kind) => error instanceof kind)) {
    const { projectDir = "." } = program.opts<{ projectDir?: string }>();
    const damaged = await LocalRepository.open(projectDir, process.env)
      .then(isDamaged)
      .catch(() => false);
    if (damaged) throw new InputError(`${messageOf(error)}\n${DAMAGED}`);
  }
  throw error;
}

try {
  await program.parseAsync().catch(explain);
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.badInput;
  else {
    process.stderr.write(`${visible(messageOf(error))}\n`);
    process.exitCode =
      error instanceof InputError ? EXIT.badInput : error instanceof BlockedError ? EXIT.blocked : EXIT.fault;
  }
}
