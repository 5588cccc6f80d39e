import { type ComponentChild, h, type JSX } from "preact";
import type { Markup } from "../api.ts";

const draw = (part: Markup): ComponentChild =>
  typeof part === "string" ? part : h(part.tag, null, part.children.map(draw));

export function Markdown({ tree }: { tree: Markup[] }): JSX.Element {
  return <div class="markdown">{tree.map(draw)}</div>;
}
