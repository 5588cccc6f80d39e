import { type Command, InvalidArgumentError, Option } from "commander";
import { DRIVERS } from "../../engine/config/agent.ts";
import { directionOf, splitNames } from "../../engine/config/fields.ts";
import { POLICY_MODES } from "../../engine/config/policy.ts";
import { SKILL_PACKS } from "../../engine/config/schema.ts";
import { QUEUE_WAIT } from "../../engine/setup/cluster/cluster.ts";
import { Folder } from "../../engine/setup/init/folder.ts";
import { type InitOptions, init } from "../../engine/setup/init/init.ts";
import { uninstall } from "../../engine/setup/init/install.ts";
import { type Answers, answersSchema, EXECUTORS, PYTHONS } from "../../engine/setup/pure/installed/answers.ts";
import { HOSTINGS, PLUGINS } from "../../engine/setup/pure/installed/manifest.ts";
import { amountOf, type CommandContext, time } from "../session/context.ts";
import { EXIT } from "../session/drive.ts";
import { Terminal } from "../session/terminal.ts";

type Flags = Omit<InitOptions, "said" | "interview"> &
  Partial<Answers & Record<"rule" | "constraint" | "quirk", string[]>>;

const EXIT_CODES = { done: EXIT.ok, cancelled: EXIT.interrupted, unproved: EXIT.blocked };

const each = (text: string, earlier: string[] = []): string[] => [...earlier, text];
const several = (text: string, earlier: string[] = []): string[] => [...earlier, ...splitNames(text)];
const oneOf = (flags: string, description: string, values: readonly string[]) =>
  new Option(flags, description).choices(values);

function direction(text: string): string {
  const meant = directionOf(text);
  if (!meant) throw new InvalidArgumentError('Write "minimize" or "maximize".');
  return meant;
}

function gpus(text: string): number {
  if (!/^\d{1,3}$/.test(text)) throw new InvalidArgumentError("Write a whole number from 0.");
  return Number(text);
}

export function addInitCommands(program: Command, { env, signal, exit, projectDir }: CommandContext): void {
  const terminal = () => new Terminal(process.stdout, { env });
  program
    .command("init")
    .description("look at the project and set Loopwright up in it")
    .option("--auto", "put no question to you, and say what could not be told")
    .option("--dry-run", "show what would be written, with no agent asked and nothing run")
    .option("--refresh", "bring the files that init wrote up to date, but for those you edited")
    .option("--no-ask-agent", "do not have an agent read the project")
    .option("--prove", "try the configuration with a short run, also if it exists already")
    .option("--no-prove", "run none of the project's code")
    .option("--proof-time <time>", "when a run of the proof is cut short", time, "1m")
    .option("--wait <time>", "how long a job of the proof may wait in a queue", time, QUEUE_WAIT)
    .option("--patch-seed", "make a fixed seed follow LOOPWRIGHT_SEED")
    .option("--no-patch-seed", "leave a fixed seed in the source alone")
    .addOption(
      oneOf(
        "--hosting <kind>",
        "what receives GitHub's events; none is for local tasks alone (default: workflow)",
        HOSTINGS,
      ),
    )
    .option("--action <owner/repo@ref>", 'use a published action, or "vendor" to copy it in (default: vendor)')
    .addOption(oneOf("--plugin <host>", "commands for Claude Code or Codex (default: what the project uses)", PLUGINS))
    .optionsGroup("Answers:")
    .option("--objective <text>", "what the research should achieve")
    .option("--run <command>", "runs one experiment")
    .option("--score <command>", "prints the metric from what the run wrote")
    .option("--metric <name>", "the printed number that judges a run")
    .option("--direction <way>", "minimize or maximize", direction)
    .option("--edit <globs>", "what the agent may change", several)
    .option("--timeout <time>", "when a run is killed, such as 10m")
    .option("--constraint <text>", "a limit on solutions; repeatable", each)
    .option("--quirk <text>", "something that the agent should know; repeatable", each)
    .option("--rule <text>", "a rule that must never be broken; repeatable", each)
    .option("--rounds <n>", "a task's most rounds", amountOf("rounds"))
    .option("--hours <n>", "a task's most hours of work", amountOf("hours"))
    .option("--usd <n>", "a task's most model cost", amountOf("usd"))
    .option("--gpus <n>", "the GPUs that one run needs", gpus)
    .option("--runs-on <labels>", "the runner's labels", several)
    .addOption(oneOf("--executor <kind>", "where runs happen (default: slurm where it answers, or local)", EXECUTORS))
    .option("--partition <name>", "the Slurm partition")
    .option("--sbatch <option>", "an option for sbatch, such as --sbatch=--account=lab; repeatable", each)
    .option("--host <names>", "the machines for ssh, or Slurm's login node if it is elsewhere", several)
    .option("--prelude <command>", 'runs first on those machines, such as "module load nodejs"')
    .option("--checkout <folder>", "your own copy of the project on those machines, for its untracked data")
    .addOption(oneOf("--python <kind>", "the Python environment", PYTHONS))
    .option("--setup <command>", "builds the environment")
    .option("--read <paths>", "more data that the sandbox must show", several)
    .option("--env <names>", "variables that setup and the run get, such as WANDB_API_KEY", several)
    .addOption(oneOf("--policy <mode>", "what the agent may do unasked", POLICY_MODES))
    .addOption(oneOf("--mode <mode>", "whether the project is yet to be built", ["improve", "build"]))
    .addOption(
      oneOf(
        "--agent <name>",
        "the driver",
        DRIVERS.filter((name) => name !== "tune"),
      ),
    )
    .option("--agent-command <command>", "your own agent, for the command driver")
    .addOption(oneOf("--skill-pack <name>", "the agent's domain skills", SKILL_PACKS))
    .action(async (flags: Flags) => {
      const { rule, constraint, quirk } = flags;
      const said = answersSchema.partial().parse({
        ...flags,
        ...(rule && { rules: rule }),
        ...(constraint && { constraints: constraint }),
        ...(quirk && { quirks: quirk }),
      });
      const canAsk = process.stdin.isTTY === true && process.stdout.isTTY === true;
      const interview = canAsk ? (await import("./questions.ts")).interview : null;
      const folder = await Folder.open(projectDir(), env);
      exit(EXIT_CODES[await init(folder, terminal(), signal, { ...flags, said, interview })]);
    });

  program
    .command("uninstall")
    .description("remove the files that init wrote, but for those you edited")
    .option("--dry-run", "show what would be removed")
    .action(async ({ dryRun = false }: { dryRun?: boolean }) =>
      uninstall(await Folder.open(projectDir(), env), terminal(), dryRun),
    );
}
