import type { Command } from "commander";
import type { CommandContext } from "../session/context.ts";
import { count } from "../session/options.ts";

const REMOTE = [
  "--remote <name>",
  "the memory of a git remote, such as origin, in place of this repository's own",
] as const;

export interface Where {
  remote?: string;
}

export function addMemoryCommands(program: Command, { open, openToWrite }: CommandContext): void {
  const commands = () => import("./commands.ts");
  const memory = program.command("memory").description("show or change what earlier tasks learned");
  const command = (usage: string, description: string, isDefault = false) =>
    memory
      .command(usage, { isDefault })
      .description(description)
      .option(...REMOTE);

  command("list", "list the entries", true)
    .option("--json", "print JSON")
    .action(async (options: Where & { json?: boolean }) => (await commands()).list(await open(), options));
  command("show <id>", "show an entry with its evidence").action(async (id: string, where: Where) =>
    (await commands()).show(await open(), id, where),
  );
  command("recall <goal...>", "show what a task with this goal would be given").action(
    async (goal: string[], where: Where) => (await commands()).preview(await open(), goal.join(" "), where),
  );
  command("add <text...>", 'remember a rule, or with "Try:" or "Dead end:" a learning').action(
    async (text: string[], where: Where) =>
      (await commands()).write(await openToWrite(), "remember", text.join(" "), where),
  );
  command("forget <id>", "archive an entry").action(async (id: string, where: Where) =>
    (await commands()).write(await openToWrite(), "forget", id, where),
  );
  command("promote <id>", "take an entry out of the inbox, so that briefs can recall it").action(
    async (id: string, where: Where) => (await commands()).write(await openToWrite(), "promote", id, where),
  );
  command("log", "show the latest changes").action(async (where: Where) => (await commands()).log(await open(), where));
  command("rollback", "undo a change")
    .argument("[change]", "its number in the log (default: the latest)", count)
    .option("--entry <id>", "undo it for this entry alone")
    .action(async (change: number | undefined, options: Where & { entry?: string }) =>
      (await commands()).rollback(await openToWrite(), change, options),
    );

  // The same verbs as in a comment.
  for (const [verb, usage, same] of [
    ["remember", "<text...>", "add"],
    ["forget", "<id...>", "forget"],
  ] as const) {
    program
      .command(`${verb} ${usage}`)
      .description(`the same as "memory ${same}"`)
      .option(...REMOTE)
      .action(async (words: string[], where: Where) =>
        (await commands()).write(await openToWrite(), verb, words.join(" "), where),
      );
  }

  program
    .command("dream")
    .description("consolidate the memory and audit the tasks, as the nightly automation does")
    .option("--dry-run", "show the report; write nothing and call no model")
    .option(...REMOTE)
    .action(async (options: Where & { dryRun?: boolean }) =>
      (await import("./dream.ts")).dreamByHand(await openToWrite(), options),
    );
}
