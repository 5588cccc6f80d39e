import type { Command } from "commander";
import {
  applyVerb,
  dreamByHand,
  latestChanges,
  listEntries,
  type MemoryVerb,
  memoryOf,
  previewRecall,
  showEntry,
  undoChange,
  writerAt,
} from "../../engine/memory/commands.ts";
import type { MemoryBranch } from "../../engine/memory/store/branch.ts";
import { type CommandContext, count } from "../session/context.ts";
import type { Session } from "../session/drive.ts";

interface Options {
  remote?: string;
  json?: boolean;
  entry?: string;
  dryRun?: boolean;
}
type Action = (branch: MemoryBranch, session: Session, command: Command) => Promise<string>;

export function addMemoryCommands(program: Command, { open, openToWrite }: CommandContext): void {
  const add = (command: Command, description: string, opens: () => Promise<Session>, action: Action) =>
    command
      .description(description)
      .option("--remote <name>", "the memory of a git remote, such as origin, in place of this repository's own")
      .action(async () => {
        const session = await opens();
        const { remote, json } = command.opts<Options>();
        if (remote === undefined && !json) await pointToRemote(session);
        const text = await action(await memoryOf(session.repo, remote), session, command);
        if (json) process.stdout.write(`${text}\n`);
        else session.terminal.say(text);
      });
  const addVerb = (command: Command, description: string, verb: MemoryVerb) =>
    add(command, description, openToWrite, async (branch, { repo }, { args }) =>
      applyVerb(branch, verb, args.join(" "), await writerAt(repo)),
    );

  const memory = program.command("memory").description("show or change what earlier tasks learned");
  add(memory.command("list", { isDefault: true }), "list the entries", open, (branch, _, command) =>
    listEntries(branch, command.opts<Options>().json === true),
  ).option("--json", "print JSON");
  add(memory.command("show <id>"), "show an entry with its evidence", open, (branch, _, { args }) =>
    showEntry(branch, args.join(" ")),
  );
  add(
    memory.command("recall <goal...>"),
    "show what a task with this goal would be given",
    open,
    (branch, { repo, terminal }, { args }) => previewRecall(branch, repo, terminal, args.join(" ")),
  );
  addVerb(memory.command("add <text...>"), 'remember a rule, or with "Try:" or "Dead end:" a learning', "remember");
  addVerb(memory.command("forget <id>"), "archive an entry", "forget");
  addVerb(memory.command("promote <id>"), "take an entry out of the inbox, so that briefs can recall it", "promote");
  add(memory.command("log"), "show the latest changes", open, latestChanges);
  add(memory.command("rollback"), "undo a change", openToWrite, async (branch, { repo }, command) =>
    undoChange(branch, await writerAt(repo), command.processedArgs[0], command.opts<Options>().entry),
  )
    .argument("[change]", "its number in the log (default: the latest)", count)
    .option("--entry <id>", "undo it for this entry alone");

  // A comment has these two verbs too.
  addVerb(program.command("remember <text...>"), 'the same as "memory add"', "remember");
  addVerb(program.command("forget <id...>"), 'the same as "memory forget"', "forget");
  add(
    program.command("dream").option("--dry-run", "show the report; write nothing and call no model"),
    "consolidate the memory and audit the tasks, as the nightly automation does",
    openToWrite,
    (branch, { repo, terminal, signal }, command) =>
      dreamByHand(branch, repo, terminal, signal, command.opts<Options>().dryRun === true).finally(() =>
        terminal.rest(),
      ),
  );
}

/** Tasks on GitHub read the remote's memory, and somebody who has fetched one probably means that. */
async function pointToRemote({ repo, terminal }: Session): Promise<void> {
  const refs = await repo.git.text(["for-each-ref", "--format=%(refname:lstrip=2)", "refs/remotes/*/loopwright/**"]);
  const name = /^(.+?)\/loopwright\//.exec(refs)?.[1];
  if (name) terminal.notice(`This is the memory of local tasks. For tasks on GitHub, add --remote ${name}.`);
}
