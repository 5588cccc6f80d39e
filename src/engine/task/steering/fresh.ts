import { InputError } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { hashOf } from "../../base/text/hash.ts";
import type { TaskState } from "../../state/state.ts";
import { spell } from "../../state/values.ts";
import { subjectOf } from "./approve.ts";
import type { Command } from "./commands.ts";

// A comment is heard again after each edit. These say which of its commands are new, and which of those may run.

/** By key, the commands that are not among those that `ran`. */
export const freshCommands = (commands: Command[], ran: string[]): Map<string, Command> =>
  new Map(commands.map((command) => [keyOf(command), command] as const).filter(([key]) => !ran.includes(key)));

/** An edit that only rewords a person's reason is not a second command. */
function keyOf({ verb, argument, typo, written }: Command): string {
  if (typo) return hashOf(written).slice(0, 10);
  if (verb === "budget" || verb === "remember" || verb === "forget")
    return `${verb}-${hashOf(argument.toLowerCase()).slice(0, 10)}`;
  return verb + (["approve", "revert", "revisit", "unpin"].includes(verb) ? subjectOf(argument) : "");
}

/** Throws an InputError if a comment's fresh command, at `index` among them, may not run. */
export function checkFresh(task: TaskState, { verb, argument, typo }: Command, index: number, ran: string[]): void {
  if (index >= LIMITS.commentCommands)
    throw new InputError(
      `A comment may hold ${LIMITS.commentCommands} commands. This one, and those after it, did not run.`,
    );
  if (typo)
    throw new InputError(
      `That is no command, so nothing was done. Did you mean ${spell(task, verb)}? ${spell(task, "help")} lists them all.`,
    );
  if (verb === "budget" && /\+|\bmore\b/i.test(argument) && ran.some((key) => key.startsWith("budget")))
    throw new InputError(
      "This comment's budget command has run once, and would add twice. Write a total, or a new comment.",
    );
}
