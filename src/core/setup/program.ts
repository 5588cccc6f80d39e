import { toString as plainText } from "mdast-util-to-string";
import { type Direction, directionOf } from "../direction.ts";
import { oneLine } from "../text/inert.ts";
import { parseMarkdown, spanOf } from "../text/markdown.ts";
import { asRendered } from "../text/rendered.ts";

/** What a program.md in the manner of karpathy/autoresearch tells its agent. */
export interface Program {
  metric: string | undefined;
  direction: Direction | undefined;
  /** The files that the agent is told to modify. */
  edit: string[];
  forbidden: string[];
  /** When a run is to be killed. */
  timeout: string | undefined;
  usesUv: boolean;
}

export function readProgram(source: string): Program {
  const text = asRendered(source);
  const { children } = parseMarkdown(text);
  const itemsAfter = (heading: RegExp): string[] => {
    const list = children.find((node, index) => node.type === "list" && heading.test(plainText(children[index - 1])));
    const spans = list?.type === "list" ? list.children.map(spanOf) : [];
    return spans.map(({ start, end }) => oneLine(text.slice(start, end).replace(/^\S+\s+/, ""), 600));
  };
  const [, extreme = "", named] =
    /\bgoal\b.{0,500}?\b(lowest|highest|m(?:in|ax)imi[sz]e) (?:the )?`?([\w/@-]+)/i.exec(text) ?? [];
  const minutes = /\bexceeds (\d+) minutes/i.exec(text)?.[1];
  return {
    metric: named ?? /grep ["']\^([\w/@-]+):/.exec(text)?.[1],
    direction: directionOf(extreme),
    edit: itemsAfter(/what you can (do|modify|edit)/i).flatMap(
      (item) => /^(?:(?:Modify|Edit) )?`([\w./-]+)`/.exec(item)?.[1] ?? [],
    ),
    forbidden: itemsAfter(/what you (cannot|can't|must not)/i).map((item) =>
      /^(do not|don't|never)\b/i.test(item)
        ? item
        : `Do not ${item.startsWith("`") ? "change " : ""}${item.replace(/^./, (letter) => letter.toLowerCase())}`,
    ),
    timeout: minutes && `${minutes}m`,
    usesUv: /\buv run\b/.test(text),
  };
}
