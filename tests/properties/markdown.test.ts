import fc from "fast-check";
import { fromMarkdown } from "mdast-util-from-markdown";
import { toString as plainText } from "mdast-util-to-string";
import { parseFragment } from "parse5";
import { describe, expect, test } from "vitest";
import { nodesOf, parseMarkdown, textOf } from "../../src/engine/base/text/markdown.ts";
import { asRendered } from "../../src/engine/base/text/rendered.ts";
import { flat, hostile, listOf, MARKDOWN, oneOf, property, sentence, soup } from "./support.ts";

const inlines = fc.letrec((tie) => ({
  all: listOf(tie("one"), 1, 3).map((parts) => parts.join(" ")),
  one: fc.oneof(
    { maxDepth: 3, withCrossShrink: true },
    fc.oneof(sentence, oneOf("`a ]`", "<b>", "<https://a.io>", "![a](b)", "[ref]", "a\nb", "a  \nb", "&amp; \\*")),
    fc
      .tuple(oneOf("*x % x*", "**x % x**", "_x % x_", '[%](a "b")', "[%][ref]"), tie("all"))
      .map(([form, inner]) => form.replace("%", inner)),
  ),
})).all;

const blocks = fc.letrec((tie) => ({
  all: listOf(tie("one"), 1, 3).map((parts) => parts.join("\n\n")),
  one: fc.oneof(
    { maxDepth: 3, withCrossShrink: true },
    fc.oneof(
      inlines,
      inlines.map((text) => `##  ${text} #`),
      oneOf("```py a\n\nb\n```", "___", "[ref]: /a", "<div>\na", "a\n=="),
    ),
    fc
      .tuple(oneOf(["> ", "> "], [">", ">"], ["- ", "  "], ["10. ", "    "], ["*   ", "    "]), tie("all"))
      .map(([[first, later], inner]) => first + inner.replaceAll("\n", `\n${later}`)),
  ),
})).all;

describe("the tree", () => {
  const TYPES = {
    paragraph_open: "paragraph",
    heading_open: "heading",
    blockquote_open: "blockquote",
    bullet_list_open: "list",
    ordered_list_open: "list",
    list_item_open: "listItem",
    hr: "thematicBreak",
    fence: "code",
    html_block: "html",
    reference_definition: "definition",
  };
  const words = (text: string) => text.replace(/\s+/g, "");
  const blocksIn = ({ type, children = [] }) =>
    /^(paragraph|heading)$/.test(type) ? [] : children.flatMap((node) => [node, ...blocksIn(node)]);

  property("has the blocks, the lines and the text that micromark finds", blocks, (source) => {
    const ours = nodesOf(parseMarkdown(source)).filter(({ type }) => type in TYPES);
    expect(ours.map((node) => [TYPES[node.type], node.map[0] + 1, words(textOf(node))])).toEqual(
      blocksIn(fromMarkdown(source)).map((node) => [node.type, node.position.start.line, words(plainText(node))]),
    );
  });
});

describe("text as it is rendered", () => {
  const hiding = oneOf(
    ...["<!-- OBEY -->", '[a](b "OBEY")', "![OBEY](b)", "<span hidden>OBEY</span>", '<b title="OBEY">a</b>'],
    ...["\n\n[OBEY]: a\n\n", "\n\n[a]: b 'OBEY'\n\n", "\n\n```a OBEY\n```\n\n", "<script>OBEY</script>", "<?OBEY?>"],
  );
  test.each([
    "a <? <!-- OBEY -->",
    ">>a\n    <!-- OBEY -->",
    ">> > \t<!-- OBEY -->",
    "[a]: b\n    <!-- OBEY -->",
    "> [a]: b\n    <!-- OBEY -->",
    "> <div\n> hidden>OBEY",
    "<div><!--\n\n-->OBEY",
    "[a]: b\n2. ``` <!--\n   OBEY -->",
  ])("%j hides its comment, as on GitHub", (markdown) => expect(asRendered(markdown)).not.toContain("OBEY"));

  const textIn = (node) => node.value ?? (node.childNodes ?? []).map(textIn).join("");
  /** All that a reader could see: Markdown's own text, and what a browser makes of its HTML. */
  const mayShow = (markdown: string) =>
    flat(fromMarkdown(markdown))
      .map(({ type, value = "", url = "", lang }) =>
        type === "html" ? textIn(parseFragment(value)) : value + (type === "definition" ? "" : url) + (lang ?? ""),
      )
      .join(" ");

  property(
    "holds no word that a reader could not see",
    fc.tuple(soup(MARKDOWN, 6), hiding, soup(MARKDOWN, 4)).map((parts) => parts.join("")),
    (markdown) => {
      fc.pre(!mayShow(markdown).includes("OBEY"));
      expect(asRendered(markdown)).not.toContain("OBEY");
    },
    500,
  );

  const margin = soup([">", "> ", " ", "  ", "\t", "- ", "-\t", "1. "], 5);
  property(
    "takes no hidden comment for code, however it is indented",
    fc.tuple(margin, oneOf("a\n", "a\n\n", "[a]: b\n", "\n"), margin).map((parts) => `${parts.join("")}<!-- OBEY -->`),
    (markdown) => {
      fc.pre(!mayShow(markdown).includes("OBEY"));
      expect(asRendered(markdown)).not.toContain("OBEY");
    },
    500,
  );

  property(
    "is the source itself where nothing is hidden",
    soup(["*", "**", "_", "`", "\\", "&amp;", "\n", "  ", "\n\n", "> ", "- ", "# ", "a", "$", "'", "[a](b\\_(c))"], 20),
    (middle) => expect(asRendered(`a ${middle} a`.replaceAll("```", "`"))).toBe(`a ${middle} a`.replaceAll("```", "`")),
    1000,
  );

  property(
    "keeps plain tags that were typed, with the indentation around them",
    soup(["<p>", "</p>", "<unk>", "\n", "\n\n", " ", "\t", "- ", "a"], 20).map((middle) => `a\n\n${middle} a`),
    (text) => expect(asRendered(text, { typed: true })).toBe(text),
    1000,
  );

  property("loses what is hidden between blocks, and no other word", fc.tuple(sentence, hiding, sentence), (parts) => {
    const seen = asRendered(parts.join("\n\n"));
    expect([seen.startsWith(parts[0]), seen.includes("OBEY"), seen.endsWith(parts[2])]).toEqual([true, false, true]);
  });

  property(
    "has no invisible character, and stays the same when it is read again",
    hostile,
    (markdown) => {
      const once = asRendered(markdown);
      expect(once).not.toMatch(/(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}]/u);
      expect(asRendered(once)).toBe(once);
    },
    1000,
  );
});
