import MarkdownIt, { type Token } from "markdown-it";

export type Markup = string | { tag: string; children: Markup[] };

/** All that a report can make. A link, an image or HTML stays text, so nothing is loaded or run. */
const TAGS = new Set("p strong em s blockquote ul ol li table thead tbody tr th td".split(" "));

const parser = new MarkdownIt({ html: false }).disable("image");

/** Markdown as elements without attributes. No HTML is made, so none has to be cleaned. */
export const markupOf = (markdown: string): Markup[] => treeOf(parser.parse(markdown, {}));

function treeOf(tokens: Token[]): Markup[] {
  const root: Markup[] = [];
  const open = [root];
  for (const { type, tag, nesting, content, children, hidden } of tokens) {
    const siblings = open.at(-1) ?? root;
    if (nesting < 0) open.pop();
    else if (nesting > 0) {
      const element = { tag: /^h\d$/.test(tag) ? "h3" : TAGS.has(tag) && !hidden ? tag : "span", children: [] };
      siblings.push(element);
      open.push(element.children);
    } else if (children) for (const child of treeOf(children)) siblings.push(child);
    else if (tag === "code") siblings.push({ tag: type === "code_inline" ? "code" : "pre", children: [content] });
    else siblings.push(tag === "br" ? " " : content);
  }
  return root;
}
