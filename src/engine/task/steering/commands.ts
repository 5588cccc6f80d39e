import { closest, distance } from "fastest-levenshtein";
import { attempt, InputError } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { parseMarkdown } from "../../base/text/markdown.ts";
import { asRendered } from "../../base/text/rendered.ts";
import { checkSize, oneLine, visible } from "../../base/text/text.ts";

/** Each verb with its argument and what it does. */
export const COMMANDS = {
  status: ["", "says where the task stands"],
  pause: ["", "waits after the work in flight"],
  resume: ["", "goes on"],
  stop: ["", "ends the search and confirms its result"],
  budget: ["80 rounds", "changes the budget"],
  approve: ["", "accepts an edited issue or a pending request"],
  revert: ["N", "undoes round N and measures again"],
  revisit: ["N", "tries round N again on today's best"],
  ablate: ["5 seeds", "measures the result without each keep"],
  pin: ["TEXT", "gives every round this guidance"],
  unpin: ["N", "takes pinned guidance back"],
  remember: ["TEXT", "adds to the memory"],
  forget: ["ID", "archives an entry of the memory"],
  plan: ["", "has the agent write new ideas"],
  research: ["TOPIC", "has it study first, then plan"],
  help: ["", "lists the commands"],
} as const;

export type Verb = keyof typeof COMMANDS;
export const VERBS = Object.keys(COMMANDS) as Verb[];

export interface Command {
  /** For a typo, the nearest verb. */
  verb: Verb;
  argument: string;
  /** The line as it was written. */
  written: string;
  typo: boolean;
}

export interface Message {
  commands: Command[];
  /** What a reader sees of the rest. */
  text: string;
  /** Why none of it could be read, with the fix. */
  problem?: string;
}

const OPENING = /^[ \t]*\/([a-z]{3,10}):?(?:[ \t\u00a0]+(\S+)(?!\S)(.*)|[ \t\u00a0]*)$/i;
const QUOTING_TAG = /<(\/?)(?:blockquote|pre|code|details)\b/gi;

const MEANT: Record<string, Verb> = {
  continue: "resume",
  start: "resume",
  retry: "resume",
  unpause: "resume",
  cancel: "stop",
  end: "stop",
  finish: "stop",
  undo: "revert",
  accept: "approve",
  lgtm: "approve",
};

/** Reads a comment. A command opens a line of its own text: never one of a quote, a list, code or HTML. */
export function readMessage(body: string): Message {
  const message = attempt(() => {
    checkSize("It", body, LIMITS.commentBytes, "Shorten it, and point to files in the repository.");
    return messageIn(visible(body));
  });
  return message instanceof InputError ? { commands: [], text: "", problem: message.message } : message;
}

function messageIn(source: string): Message {
  const lines = source.split("\n");
  const spoken = spokenLines(lines);
  const commands: Command[] = [];
  const rest = lines.filter((line, at) => {
    const command = spoken.has(at) ? commandIn(line) : null;
    if (command) commands.push(command);
    return !command;
  });
  return { commands, text: asRendered(rest.join("\n")) };
}

function commandIn(line: string): Command | null {
  const [, name = "", word = "help", rest = ""] = OPENING.exec(line) ?? [];
  const called = /^loop(wright)?$/i.test(name);
  if (!called && distance(name.toLowerCase(), "loop") > 1) return null;
  // A phone ends a sentence with a full stop.
  const typed = word.toLowerCase().replace(/(?<![.,:;!?])[.,:;!?]+$/, "");
  const verb = VERBS.find((known) => known === typed);
  if (!called && (!verb || !line.includes(word))) return null;
  return {
    verb: verb ?? nearestVerb(typed),
    argument: asRendered(rest),
    written: oneLine(asRendered(line), 120),
    typo: !called || !verb,
  };
}

function nearestVerb(typed: string): Verb {
  const word = closest(typed.slice(0, 30), [...VERBS, ...Object.keys(MEANT)]);
  return VERBS.find((verb) => verb === word) ?? MEANT[word] ?? "help";
}

/**
 * The lines whose slash is in the plain text of a top-level paragraph. A heading counts, since a rule under a line makes
 * one of it. The parser keeps no offsets, so each such line carries its number between two invisible characters.
 */
function spokenLines(lines: string[]): Set<number> {
  const spoken = new Set<number>();
  if (!lines.some((line) => OPENING.test(line))) return spoken;
  let inFootnote = false;
  const marked = lines.map((line, at) => {
    // The parser knows no footnotes. On GitHub one lasts until an empty line, and is hidden unless it is referred to.
    inFootnote = /^ {0,3}\[\^[^\]\s]+\]:/.test(line) || (inFootnote && line.trim() !== "");
    return OPENING.test(line) && !inFootnote ? line.replace("/", `/\u200b${at}\u200b`) : line;
  });
  const nodes = parseMarkdown(marked.join("\n")).flatMap((block) =>
    block.type === "paragraph_open" || block.type === "heading_open" ? (block.children?.[0]?.children ?? []) : [block],
  );
  let quoted = 0;
  for (const { type, content } of nodes) {
    if (type.startsWith("html_"))
      for (const [, closes] of content.matchAll(QUOTING_TAG)) quoted = Math.max(0, quoted + (closes ? -1 : 1));
    if (type === "text" && quoted === 0)
      for (const [, at] of content.matchAll(/\u200b(\d+)\u200b/g)) spoken.add(Number(at));
  }
  return spoken;
}
