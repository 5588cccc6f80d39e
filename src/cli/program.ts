import { join } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { DRIVERS } from "../core/drivers.ts";
import type { Environment } from "../ledger/git.ts";
import { Checkout } from "./checkout.ts";
import { createDemo } from "./demo.ts";
import type { Session } from "./drive.ts";
import { type ResumeOptions, resume } from "./resume.ts";
import { type RunOptions, run } from "./run.ts";
import { type StatusOptions, status } from "./status.ts";
import { Terminal } from "./terminal.ts";

function numberOption(fix: string, accepts: (value: number) => boolean): (text: string) => number {
  return (text) => {
    if (/^\d+(\.\d+)?$/.test(text) && accepts(Number(text))) return Number(text);
    throw new InvalidArgumentError(fix);
  };
}

const count = numberOption("Write a whole number from 1.", (value) => Number.isSafeInteger(value) && value >= 1);
const hours = numberOption("Write a number above 0.", (value) => value > 0);
const lanes = numberOption("Write 1: this version of Loopwright runs one round at a time.", (value) => value === 1);
const port = numberOption("Write a port from 0 to 65535.", (value) => Number.isInteger(value) && value <= 65_535);

function withLoopOptions(command: Command): Command {
  return command
    .option("--rounds <n>", "the task's total number of rounds", count)
    .option("--hours <n>", "the task's total hours of work", hours)
    .option("--once", "pause after one round")
    .option("--dry-run", "check the input and show the plan; run and write nothing")
    .option("--lanes <n>", "rounds at a time", lanes)
    .addOption(new Option("--agent <name>", "the driver, in place of the configured one").choices(DRIVERS))
    .option("--verbose", "print the output of each step");
}

/** The command line. Each command hands its exit code to `exit`. */
export function createProgram(env: Environment, signal: AbortSignal, exit: (code: number) => void): Command {
  const program = new Command("loopwright")
    .description("An agent proposes, the harness measures, git keeps the record.")
    .version(manifest.version)
    .option("--project-dir <dir>", "the repository to work on (default: the current folder)")
    .configureHelp({ showGlobalOptions: true })
    .exitOverride();
  const projectDir = (): string | undefined => program.opts<{ projectDir?: string }>().projectDir;
  const open = async (verbose?: boolean, dir = projectDir() ?? "."): Promise<Session> => ({
    checkout: await Checkout.open(dir, env),
    terminal: new Terminal(process.stdout, verbose === true),
    signal,
  });

  withLoopOptions(
    program
      .command("run")
      .description("start a local task from HEAD")
      .addOption(new Option("--goal <text>", "what to work on").conflicts("intent"))
      .option("--intent <file>", "a file that says what to work on"),
  ).action(async (options: RunOptions & { verbose?: boolean }) =>
    exit(await run(await open(options.verbose), options)),
  );

  withLoopOptions(
    program
      .command("resume")
      .description("go on with the latest task")
      .option("--task <id>", "another task")
      .option("--message <text>", "guidance for the next round")
      .option("--no-run", "record the changes without running"),
  ).action(async (options: ResumeOptions & { verbose?: boolean }) =>
    exit(await resume(await open(options.verbose), options)),
  );

  program
    .command("status")
    .description("show the latest task")
    .option("--task <id>", "another task")
    .option("--json", "print JSON")
    .action(async (options: StatusOptions) => exit(await status(await open(), options)));

  program
    .command("demo")
    .description("tune the CartPole example in a scratch repository")
    .option("--rounds <n>", "the number of rounds", count)
    .action(async (options: RunOptions) => {
      const dir = await createDemo(projectDir(), env);
      const session = await open(false, dir);
      session.terminal.say(`Scratch repository: ${dir}`);
      exit(await run(session, { ...options, intent: join(dir, "INTENT.md") }));
      session.terminal.say(`Run these in ${dir}.`);
    });

  program
    .command("serve")
    .description("host the GitHub App")
    .addOption(new Option("--port <n>", "the port for webhooks").argParser(port).default(Number(env.PORT || 3000)))
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .action(async (address: { host: string; port: number }) =>
      (await import("./serve.ts")).serve(env, address, signal),
    );

  program
    .command("action", { hidden: true })
    .action(async () => (await import("../action/entry.ts")).runAction(env, signal));
  return program;
}
