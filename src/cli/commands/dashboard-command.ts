import { type Command, Option } from "commander";
import type { CommandContext } from "../session/context.ts";
import { port } from "../session/options.ts";
import type { DashboardOptions } from "./dashboard.ts";

export function addDashboardCommand(program: Command, context: CommandContext): void {
  program
    .command("dashboard")
    .description("show the tasks on a live page, for this machine's browser")
    .option("--port <n>", "the port on 127.0.0.1 (default: 4780, or a free one)", port)
    .addOption(
      new Option("--clear-offline", "remove the dashboard's copies of remote ledgers, and leave").conflicts("port"),
    )
    .action(async (options: DashboardOptions) =>
      context.exit(await (await import("./dashboard.ts")).dashboard(context, options)),
    );
}
