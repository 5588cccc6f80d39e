import { once } from "node:events";
import { join } from "node:path";
import { Command, Option } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { shippedPath } from "../engine/base/system/host.ts";
import { type Environment, start } from "../engine/base/system/process.ts";
import { makeRoom } from "../engine/checkout/slots.ts";
import { DRIVERS } from "../engine/config/agent.ts";
import { ArtifactStore } from "../engine/evaluation/artifacts/store.ts";
import { requireWholeBranches } from "../engine/local/damage.ts";
import { LocalRepository } from "../engine/local/repository.ts";
import { RELAY_VARIABLE } from "../engine/work/tools/round-tools.ts";
import { addAblateCommand } from "./commands/ablate.ts";
import { addDashboardCommand } from "./commands/dashboard.ts";
import { addExampleCommand, copyExample } from "./commands/demo.ts";
import { addExportCommand } from "./commands/export.ts";
import { addFarCommands } from "./commands/far.ts";
import { addMeasureCommand } from "./commands/measure.ts";
import { addMemoryCommands } from "./commands/memory.ts";
import { type ResumeOptions, type RunOptions, resume, run } from "./commands/run.ts";
import type { ServeOptions } from "./commands/serve.ts";
import { addSkillCommands } from "./commands/skills.ts";
import { type StatusOptions, status } from "./commands/status.ts";
import { addSteeringCommands } from "./commands/steer.ts";
import { addDoctorCommand } from "./doctor/command.ts";
import { addInitCommands } from "./init/index.ts";
import { installMcp, MCP_HOSTS, uninstallMcp } from "./mcp-hosts/index.ts";
import { amountOf, type CommandContext, count, lanes, port } from "./session/context.ts";
import { driveDetached } from "./session/detach.ts";
import { EXIT, type Session } from "./session/drive.ts";
import { serveLane } from "./session/lane-process.ts";
import type { LoopOptions } from "./session/pin.ts";
import { Terminal } from "./session/terminal.ts";

function withLoopOptions(command: Command): Command {
  return command
    .option("--rounds <n>", "the task's total number of rounds", amountOf("rounds"))
    .option("--hours <n>", "the task's total hours of work", amountOf("hours"))
    .option("--usd <n>", "the task's total model cost (default: budget.usd, or 100)", amountOf("usd"))
    .option("--tokens <n>", "the task's total tokens", amountOf("tokens"))
    .option("--once", "pause after one round")
    .addOption(new Option("--detach", "run in the background, with the output in a log").conflicts("run"))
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
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    .exitOverride();
  const projectDir = (): string | undefined => program.opts<{ projectDir?: string }>().projectDir;
  const open = async (verbose?: boolean, dir = projectDir() ?? "."): Promise<Session> => {
    const repo = await LocalRepository.open(dir, env);
    await requireWholeBranches(repo);
    const artifacts = new ArtifactStore(repo.remote.cacheDir);
    return { repo, terminal: new Terminal(process.stdout, { env, verbose, artifacts }), signal };
  };

  const openToWrite = async (verbose?: boolean): Promise<Session> => {
    const session = await open(verbose);
    session.repo.requireOutsideRound();
    await makeRoom(session.repo.remote.cacheDir);
    return session;
  };
  const context: CommandContext = { env, signal, exit, projectDir: () => projectDir() ?? ".", open, openToWrite };

  program.commandsGroup("Try it:");
  program
    .command("demo")
    .description("tune the CartPole example in a scratch repository")
    .option("--rounds <n>", "the number of rounds", count)
    .action(async (options: RunOptions) => {
      const dir = await copyExample("cartpole", projectDir(), env);
      const session = await open(false, dir);
      session.terminal.say(`Scratch repository: ${dir}`);
      exit(await run(session, { ...options, intent: join(dir, "INTENT.md") }));
      session.terminal.say(`Run these in ${dir}.`);
    });
  addExampleCommand(program, context);

  program.commandsGroup("Set up a project:");
  addInitCommands(program, context);
  addDoctorCommand(program, context);

  program.commandsGroup("Run a task:");
  withLoopOptions(
    program
      .command("run")
      .description("start a local task from HEAD")
      .addOption(new Option("--goal <text>", "what to work on").conflicts("intent"))
      .option("--intent <file>", "a file that says what to work on")
      .option("--no-run", "create the task, and leave it paused")
      .showHelpAfterError('For example: loopwright run --goal "Lower the validation loss" --hours 0.5'),
  ).action(async (options: RunOptions) => exit(await run(await openToWrite(options.verbose), options)));

  withLoopOptions(
    program
      .command("resume")
      .description("go on with the latest task")
      .option("--task <id>", "another task")
      .option("--message <text>", "guidance for the next round")
      .option("--no-run", "record the changes without running"),
  ).action(async (options: ResumeOptions) => exit(await resume(await openToWrite(options.verbose), options)));

  program.commandsGroup("Steer it:");
  addSteeringCommands(program, context);

  program.commandsGroup("See the results, and check them:");
  program
    .command("status")
    .description("show the latest task")
    .option("--task <id>", "another task")
    .option("--json", "print JSON")
    .action(async (options: StatusOptions) => exit(await status(await open(), options)));
  addDashboardCommand(program, context);
  addAblateCommand(program, context);
  addMeasureCommand(program, context);
  addExportCommand(program, context);

  program.commandsGroup("Carry knowledge from task to task:");
  addMemoryCommands(program, context);
  addSkillCommands(program, context);

  program.commandsGroup("Connect other programs:");
  const mcp = program
    .command("mcp")
    .description("serve the task to your own interactive agent, over MCP on standard input and output")
    .option("--task <id>", "another task")
    .action(async (options: { task?: string }) => {
      const relay = env[RELAY_VARIABLE];
      // Inside a round, the round's own server answers.
      if (relay) return exit((await once(start([relay], { env, stdio: "inherit" }), "exit"))[0] ?? EXIT.fault);
      await (await import("./mcp/server.ts")).serveMcp(await openToWrite(), options.task);
    });
  const registration = (verb: string, description: string) =>
    mcp
      .command(verb)
      .description(description)
      .addOption(new Option("--host <name>", "the agent's program").choices(MCP_HOSTS).makeOptionMandatory())
      .option("--name <name>", "the entry's name", "loopwright");
  registration("install", "register the server with an agent")
    .option("--replace", "replace someone else's entry of that name, until uninstall")
    .action(async ({ host, name, replace = false }: { host: string; name: string; replace?: boolean }) => {
      const { repo, terminal } = await openToWrite();
      const server = {
        command: process.execPath,
        args: [shippedPath("dist", "loopwright.mjs"), "mcp", "--project-dir", repo.dir],
      };
      terminal.say(await installMcp({ host, name, replace, server, projectDir: repo.dir, env }));
    });
  registration("uninstall", "undo install").action(async (target: { host: string; name: string }) => {
    const { repo, terminal } = await openToWrite();
    terminal.say(await uninstallMcp({ ...target, projectDir: repo.dir, env }));
  });

  program
    .command("serve")
    .description("host the GitHub App")
    .addOption(new Option("--port <n>", "the port for webhooks").argParser(port).default(Number(env.PORT || 3000)))
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--concurrency <n>", "the most tasks to look at at once", count, 16)
    .option("--credentials <file>", "the app's credentials (default: ~/.config/loopwright/app.json)")
    .option("--register <url>", "create the app on GitHub, for a server at this address, and save its credentials")
    .option("--org <name>", "with --register: the organisation that will own the app")
    .action(async (options: ServeOptions) =>
      exit(await (await import("./commands/serve.ts")).serve(env, options, signal)),
    );

  program.commandsGroup("Learn more:").helpCommand("help [command]", "show a command's arguments and options");

  addFarCommands(program, context);

  program
    .command("lane", { hidden: true })
    .requiredOption("--task <id>")
    .action(({ task }: { task: string }) => serveLane(() => open(), task));

  program
    .command("detached", { hidden: true })
    .requiredOption("--task <id>")
    .option("--once")
    .option("--verbose")
    .action(async (options: LoopOptions & { task: string }) => exit(await driveDetached(open, options.task, options)));

  program
    .command("action", { hidden: true })
    .action(async () => (await import("../action/entry.ts")).runAction(env, signal));
  return program;
}
