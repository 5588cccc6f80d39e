import type { Command } from "commander";
import { Desk } from "../../engine/evaluation/far/desk.ts";
import { doJob } from "../../engine/evaluation/far/job.ts";
import { serve } from "../../engine/evaluation/far/wire.ts";
import type { CommandContext } from "../session/context.ts";

/** What an executor runs on a login node, a compute node or a machine of a pool. */
export function addFarCommands(program: Command, { env, signal }: CommandContext): void {
  const far = program.command("far", { hidden: true });
  far
    .command("desk")
    .action(() =>
      serve(new Desk(env, [process.execPath, process.argv[1] ?? ""]), process.stdin, process.stdout, signal),
    );
  far.command("job <folder>").action((folder: string) => doJob(folder, env, signal));
}
