import type { Command } from "commander";
import type { CommandContext } from "../session/context.ts";
import type { DoctorOptions } from "./doctor.ts";

export function addDoctorCommand(program: Command, context: CommandContext): void {
  program
    .command("doctor")
    .description("check that this machine and the repository are ready for a task")
    .option("--fix", "restore a damaged ledger, make the project's own environment, and install its dependencies")
    .option("--global", "with --fix: also install what is missing from the machine, if the policy allows")
    .option("--approve", "with --fix: give the approval that the policy asks for")
    .option("--evaluation <name>", "check for this evaluation alone")
    .option("--json", "print JSON")
    .action(async (options: DoctorOptions) =>
      context.exit(await (await import("./doctor.ts")).doctor(context, options)),
    );
}
