import fc from "fast-check";
import { fromMarkdown } from "mdast-util-from-markdown";
import { parseFragment } from "parse5";
import { describe, expect, test } from "vitest";
import { parseMarkdown } from "../../src/engine/base/text/markdown.ts";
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
  const shape = (root, source: string) =>
    flat(root)
      .slice(1)
      .map(({ type, position: { start, end }, value, url, lang, depth }) => ({
        type,
        url,
        lang,
        depth,
        value: type === "html" ? undefined : value?.trim(),
        // The parsers differ on who owns white space, and the marks of a quote, at the ends.
        source: source.slice(start.offset, end.offset).replace(/^[\s>]+|[\s>]+$/g, ""),
        ...(type === "text" || { line: start.line }),
      }));

  property("has the nodes and the places that micromark finds", blocks, (source) =>
    expect(shape(parseMarkdown(source), source)).toEqual(shape(fromMarkdown(source), source)),
  );

  property(
    "of any text puts each node on its own marks, inside its parent and after its sibling",
    soup(MARKDOWN, 30),
    (source) => {
      const MARKS = {
        emphasis: /^[*_].*[*_]$/s,
        strong: /^(\*\*|__).*\1$/s,
        inlineCode: /^`.*`$/s,
        html: /^</,
        link: /^[[<].*[)>]$/s,
        image: /^!\[.*\)$/s,
      };
      for (const { type, position, children = [] } of flat(parseMarkdown(source)).slice(1)) {
        expect(source.slice(position.start.offset, position.end.offset)).toMatch(MARKS[type] ?? /^/);
        const offsets = [
          position.start,
          ...children.flatMap((it) => [it.position.start, it.position.end]),
          position.end,
        ];
        expect(offsets).toEqual(offsets.toSorted((a, b) => a.offset - b.offset));
      }
    },
    1000,
  );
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
