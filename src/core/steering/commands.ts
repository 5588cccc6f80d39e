import { closest, distance } from "fastest-levenshtein";
import type { Root } from "mdast";
import { fromMarkdown } from "mdast-util-from-markdown";
import { guidanceText } from "../intent.ts";
import { oneLine, visible } from "../text/inert.ts";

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
}

const OPENING = /^[ \t]*\/([a-z]{3,10}):?(?:[ \t\u00a0]+(\S+)(.*))?[ \t\u00a0]*$/i;
const QUOTING_TAG = /<(\/?)(?:blockquote|pre|code|details)\b/gi;

/** Reads a comment. A command opens a line of its own text: never one of a quote, a list, code or HTML. */
export function readMessage(body: string): Message {
  const source = visible(body);
  const lines = source.split("\n");
  const found = lines.map(commandIn);
  const spoken = found.some(Boolean) ? spokenRanges(fromMarkdown(source)) : [];
  const commands: Command[] = [];
  let offset = 0;
  const rest = lines.filter((line, index) => {
    const slash = offset + line.indexOf("/");
    offset += line.length + 1;
    const command = found[index];
    if (!command || !spoken.some(([start, end]) => start <= slash && slash < end)) return true;
    commands.push(command);
    return false;
  });
  return { commands, text: guidanceText(rest.join("\n")) };
}

function commandIn(line: string): Command | null {
  const [, name = "", word = "help", rest = ""] = OPENING.exec(line) ?? [];
  const called = /^loop(wright)?$/i.test(name);
  if (!called && distance(name.toLowerCase(), "loop") > 1) return null;
  // A phone ends a sentence with a full stop.
  const typed = word.toLowerCase().replace(/[.,:;!?]+$/, "");
  const verb = VERBS.find((known) => known === typed);
  if (!called && (!verb || !line.includes(word))) return null;
  return {
    verb: verb ?? nearestVerb(typed),
    argument: guidanceText(rest),
    written: oneLine(guidanceText(line), 120),
    typo: !called || !verb,
  };
}

const MEANT: Record<string, Verb> = {
  ...{ continue: "resume", start: "resume", retry: "resume", unpause: "resume" },
  ...{ cancel: "stop", end: "stop", finish: "stop", undo: "revert", accept: "approve", lgtm: "approve" },
};

function nearestVerb(typed: string): Verb {
  const word = closest(typed.slice(0, 30), [...VERBS, ...Object.keys(MEANT)]);
  return VERBS.find((verb) => verb === word) ?? MEANT[word] ?? "help";
}

/** Where the plain text of top-level paragraphs lies. A heading counts, since a rule under a line makes one of it. */
function spokenRanges({ children }: Root): [number, number][] {
  let quoted = 0;
  return children
    .flatMap((block) => (block.type === "paragraph" || block.type === "heading" ? block.children : [block]))
    .flatMap((node): [number, number][] => {
      if (node.type === "html") {
        for (const [, closes] of node.value.matchAll(QUOTING_TAG)) quoted = Math.max(0, quoted + (closes ? -1 : 1));
      }
      const { start, end } = node.position ?? {};
      return node.type === "text" && quoted === 0 ? [[start?.offset ?? 0, end?.offset ?? 0]] : [];
    });
}
