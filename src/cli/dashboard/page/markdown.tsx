import type { Nodes, Root } from "mdast";
import { type ComponentChildren, h, type JSX } from "preact";

/** All that Markdown can make here. A link, an image or HTML stays text, so nothing is loaded or run. */
const ELEMENTS: Partial<Record<Nodes["type"], string>> = {
  paragraph: "p",
  heading: "h3",
  strong: "strong",
  emphasis: "em",
  delete: "del",
  inlineCode: "code",
  code: "pre",
  blockquote: "blockquote",
  listItem: "li",
  tableRow: "tr",
  tableCell: "td",
};

function draw(node: Nodes): ComponentChildren {
  if (node.type === "break") return <br />;
  if (node.type === "image") return `${node.alt ?? "image"} (${node.url})`;
  const content = "children" in node ? node.children.map(draw) : "value" in node ? node.value : null;
  if (node.type === "list") return h(node.ordered ? "ol" : "ul", null, content);
  if (node.type === "table")
    return (
      <table>
        <tbody>{content}</tbody>
      </table>
    );
  const element = ELEMENTS[node.type];
  return element ? h(element, null, content) : content;
}

export function Markdown({ tree }: { tree: Root }): JSX.Element {
  return <div class="markdown">{draw(tree)}</div>;
}
