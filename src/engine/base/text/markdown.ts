import type { Token } from "markdown-it";
import type { Heading, Nodes, Parent, Root, RootContent } from "mdast";
import { checkDepth, type Placed, placeOf, type Span, tokensOf } from "./markdown-tokens.ts";

type Point = NonNullable<Nodes["position"]>["start"];
type Branch = RootContent & Parent;

/** The tree of a CommonMark text with Unix line ends. One that is nested too deeply is an InputError. */
export function parseMarkdown(source: string): Root {
  const { tokens, references } = tokensOf(source);
  const lines = new Lines(source.replaceAll("\0", "\uFFFD"));
  const root: Root = { type: "root", children: [] };
  const open: Parent[] = [root];
  let aroundProse: Parent[] = [];
  for (const token of tokens as Placed[]) {
    const parent = (token.continues ? aroundProse : open).at(-1) ?? root;
    const [first = 0, after = 0] = token.map ?? [];
    if (token.nesting < 0) open.pop();
    else if (token.type === "inline") fillIn(parent, token, lines.locator(token.content, first, spanOf(parent).start));
    else {
      const node = blockOf(token, (label) => references[label]?.href ?? "");
      // No rule of its own reads an item, so its marker is looked for.
      const start =
        node.type === "listItem"
          ? source.indexOf(token.info + token.markup, Math.max(lines.startOf(first), spanOf(parent).start))
          : placeOf(token).start;
      node.position = { start: lines.point(first, start), end: lines.endBefore(after, first) };
      parent.children.push(node);
      for (const { position } of token.continues ? aroundProse : [])
        if (position && position.end.line < node.position.end.line) position.end = node.position.end;
      if (!token.continues && (node.type === "definition" || node.type === "paragraph")) aroundProse = [...open];
      if ("children" in node) open.push(node);
    }
  }
  return root;
}

/** Every node in the order of the text. */
export function nodesOf(root: Nodes, enters: (node: Nodes) => boolean = () => true): Nodes[] {
  const [found, waiting]: [Nodes[], Nodes[]] = [[], [root]];
  for (let node = waiting.pop(); node; node = waiting.pop()) {
    found.push(node);
    if ("children" in node && enters(node)) for (const child of node.children.toReversed()) waiting.push(child);
  }
  return found;
}

export const spanOf = ({ position }: Pick<Nodes, "position">): Span => ({
  start: position?.start.offset ?? 0,
  end: position?.end.offset ?? 0,
});

const labelOf = ({ meta }: Token): string => String(meta?.label ?? "");

function blockOf(token: Token, urlOf: (label: string) => string): RootContent {
  const value = token.content.replace(/\n$/, "");
  switch (token.type) {
    case "paragraph_open":
      return { type: "paragraph", children: [] };
    case "heading_open":
      return { type: "heading", depth: Number(token.tag.slice(1)) as Heading["depth"], children: [] };
    case "blockquote_open":
      return { type: "blockquote", children: [] };
    case "bullet_list_open":
    case "ordered_list_open":
      return { type: "list", children: [] };
    case "list_item_open":
      return { type: "listItem", children: [] };
    case "hr":
      return { type: "thematicBreak" };
    case "html_block":
      return { type: "html", value };
    case "reference_definition":
      return { type: "definition", identifier: labelOf(token), url: urlOf(labelOf(token)) };
    default: {
      const [, lang, meta] = /^[ \t]*([^ \t]*)[ \t]*(.*)/s.exec(token.info) ?? [];
      return { type: "code", lang: lang || null, meta: meta || null, value };
    }
  }
}

/** Undefined for plain text, and for what closes a node. */
function inlineOf(token: Token): RootContent | undefined {
  const identifier = labelOf(token);
  const reference = { identifier, referenceType: "full" } as const;
  const resource = (url: string) => ({ url: String(token.attrGet(url)), title: token.attrGet("title")?.toString() });
  switch (token.type) {
    case "em_open":
      return { type: "emphasis", children: [] };
    case "strong_open":
      return { type: "strong", children: [] };
    case "link_open":
      return identifier
        ? { type: "linkReference", ...reference, children: [] }
        : { type: "link", ...resource("href"), children: [] };
    case "image": {
      const alt = (token.children ?? []).map(({ content }) => content).join("");
      return identifier ? { type: "imageReference", ...reference, alt } : { type: "image", ...resource("src"), alt };
    }
    case "code_inline":
      return { type: "inlineCode", value: token.content };
    case "html_inline":
      return { type: "html", value: token.content };
    case "hardbreak":
      return { type: "break" };
    default:
      return undefined;
  }
}

/** Gives a paragraph or a heading its content. Text is what lies between the other nodes. */
function fillIn(block: Parent, { children, content }: Token, pointAt: (offset: number) => Point): void {
  const open: Branch[] = [];
  const add = (node: RootContent, start: number, end: number) => {
    (open.at(-1) ?? block).children.push({ ...node, position: { start: pointAt(start), end: pointAt(end) } });
  };
  let [value, at] = ["", 0];
  for (const token of children ?? []) {
    const node = inlineOf(token);
    if (!node && token.nesting === 0) {
      value += token.type === "softbreak" ? "\n" : token.content;
      continue;
    }
    // Of two stars, only the inner one has become the token.
    const start = placeOf(token).start - Number(token.type === "strong_open");
    const end = placeOf(token).end + Number(token.type === "strong_close");
    if (value) add({ type: "text", value }, at, Math.max(at, start));
    [value, at] = ["", end];
    if (node) {
      add(node, start, end);
      const added = (open.at(-1) ?? block).children.at(-1);
      if (added && "children" in added) checkDepth(open.push(added));
    } else Object.assign(open.pop()?.position ?? {}, { end: pointAt(end) });
  }
  if (value) add({ type: "text", value }, at, content.length);
}

class Lines {
  readonly #texts: string[];
  readonly #starts: number[] = [0];

  constructor(source: string) {
    this.#texts = source.split("\n");
    for (const [line, { length }] of this.#texts.entries()) this.#starts.push(this.startOf(line) + length + 1);
  }

  startOf(line: number): number {
    return this.#starts[line] ?? 0;
  }

  point(line: number, offset: number): Point {
    return { line: line + 1, column: offset - this.startOf(line) + 1, offset };
  }

  /** The end of the last line from `first` up to `after` that is not blank. */
  endBefore(after: number, first: number): Point {
    let line = after - 1;
    while (line > first && /^[ \t]*$/.test(this.#texts[line] ?? "")) line--;
    return this.point(line, this.startOf(line + 1) - 1);
  }

  /** Turns offsets in a block's content, which lacks the marks of its quotes and lists, into points. They may not fall. */
  locator(content: string, firstLine: number, blockStart: number): (offset: number) => Point {
    const parts = content.split("\n");
    let [index, partStart] = [0, 0];
    const shiftOf = (part = ""): number => {
      const [text, start] = [this.#texts[firstLine + index] ?? "", this.startOf(firstLine + index)];
      const words = part.replace(/^[ \t]+/, "");
      const marks = /^(#{1,6}[ \t]+)?/.exec(text.slice(blockStart - start))?.[0] ?? "";
      if (index === 0) return blockStart + marks.length;
      return start + text.lastIndexOf(words) - (part.length - words.length) - partStart;
    };
    let shift = shiftOf();
    return (offset) => {
      while (offset > partStart + (parts[index]?.length ?? offset)) {
        partStart += (parts[index++]?.length ?? 0) + 1;
        shift = shiftOf(parts[index]);
      }
      return this.point(firstLine + index, offset + shift);
    };
  }
}
