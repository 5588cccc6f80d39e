import { InputError } from "../../base/errors.ts";
import { plural } from "../../base/text/cut.ts";
import { hashOf } from "../../base/text/hash.ts";
import { oneLine } from "../../base/text/inert.ts";
import type { Guidance } from "../../records/steering.ts";
import { sourceOf } from "../../state/parts/steering.ts";
import type { TaskState } from "../../state/state.ts";
import { pinnedOf, spell } from "../../state/values.ts";
import type { CommandFacts, Obeyed } from "./command-facts.ts";

const MAX_PINNED = 20;

/** Without a text of its own, the command means the newest guidance. */
export function pin(task: TaskState, text: string, { by: author, at }: CommandFacts): Obeyed {
  const id = `pin-${hashOf(text)}`;
  const guidance = text === "" ? task.steering.latest : { id, source: id, author, text, at };
  if (!guidance)
    throw new InputError(`There is no guidance to pin. Write it after the command: ${spell(task, "pin TEXT")}.`);
  return pinGuidance(task, guidance, at);
}

export function pinGuidance(task: TaskState, guidance: Guidance, at: string): Obeyed {
  if (pinnedOf(task).filter(({ source }) => source !== guidance.source).length >= MAX_PINNED)
    throw new InputError(
      `${MAX_PINNED} pieces of guidance are pinned. Take one back first, with ${spell(task, "unpin N")}.`,
    );
  return {
    records: [{ type: "guided", at, guidance: [{ ...guidance, pinned: true }], cursors: {} }],
    reply: `Every round now gets "${oneLine(guidance.text, 100)}". To take it back: ${spell(task, "unpin")}.`,
  };
}

export function unpin(task: TaskState, argument: string, { at }: CommandFacts): Obeyed {
  const pinned = pinnedOf(task);
  if (pinned.length === 0) throw new InputError("Nothing is pinned.");
  const all = /^all\b/i.test(argument) || (argument === "" && pinned.length === 1);
  const chosen = all
    ? pinned
    : pinned.filter((_, index) => index + 1 === Number.parseInt(argument.replace("#", ""), 10));
  if (chosen.length === 0) {
    const list = pinned.map(({ text }, index) => `${index + 1} is "${oneLine(text, 60)}"`).join(", ");
    throw new InputError(`Write ${spell(task, "unpin all")}, or name one by its number: ${list}.`);
  }
  return {
    records: [{ type: "guided", at, guidance: [], withdrawn: chosen.map(sourceOf), cursors: {} }],
    reply: `Unpinned ${plural(chosen.length, "piece")} of guidance.`,
  };
}
