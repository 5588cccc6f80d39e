import { type Command, Option } from "commander";
import { InputError } from "../../engine/base/errors.ts";
import { QUEUE_WAIT } from "../../engine/setup/cluster/cluster.ts";
import { type CommandContext, time } from "../session/context.ts";
import type { DoctorOptions } from "./doctor.ts";
import type { LiveOptions } from "./live.ts";

export function addDoctorCommand(program: Command, context: CommandContext): void {
  program
    .command("doctor")
    .description("check that this machine and the repository are ready for a task")
    .option("--fix", "restore a damaged ledger, make the project's own environment, and install its dependencies")
    .option("--global", "with --fix: also install what is missing from the machine, if the policy allows")
    .option("--approve", "with --fix: give the approval that the policy asks for")
    .option("--evaluation <name>", "check for this evaluation alone")
    .addOption(
      new Option("--live", "take a task with no model through the repository on GitHub and its runner").conflicts([
        "fix",
        "global",
        "approve",
        "evaluation",
      ]),
    )
    .option("--yes", "with --live: create the task without asking")
    .option(
      "--wait <time>",
      `how long to wait for a job in a queue (default: ${QUEUE_WAIT}), or with --live for a runner or an answer`,
      time,
    )
    .option("--json", "print JSON")
    .action(async (options: DoctorOptions & LiveOptions) => {
      if (options.live) return context.exit(await (await import("./live.ts")).live(context, options));
      if (options.yes) throw new InputError("--yes goes with --live. Add that, or leave it out.");
      context.exit(await (await import("./doctor.ts")).doctor(context, options));
    });
}
