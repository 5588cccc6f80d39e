import fc from "fast-check";
import { fromMarkdown } from "mdast-util-from-markdown";
import { gfmFromMarkdown } from "mdast-util-gfm";
import { gfm } from "micromark-extension-gfm";
import { test } from "vitest";

// Every run tries the same inputs. PROPERTY_SEED picks others, and PROPERTY_SCALE multiplies how many.
const seed = Number(process.env.PROPERTY_SEED ?? 1);
const scale = Number(process.env.PROPERTY_SCALE ?? 1);

/** A test that `check` passes for generated inputs. A failure prints the smallest input that it can find. */
export function property<Input>(
  name: string,
  inputs: fc.Arbitrary<Input>,
  check: (input: Input) => unknown,
  runs = 200,
) {
  const holds = fc.asyncProperty(inputs, async (input) => void (await check(input)));
  test(name, () => fc.assert(holds, { seed, numRuns: runs * scale, includeErrorInReport: true }), 60_000 * scale);
}

export const oneOf = fc.constantFrom;
export const whole = (min: number, max: number) => fc.integer({ min, max });
export const listOf = <Item>(item: fc.Arbitrary<Item>, minLength: number, maxLength: number) =>
  fc.array(item, { minLength, maxLength, size: "max" });

/** Text of up to `most` of these pieces, which reaches a parser's corners far sooner than random characters do. */
export const soup = (pieces: string[], most = 12) => listOf(oneOf(...pieces), 0, most).map((some) => some.join(""));

/** A text or bytes, as a stream might hand them on. */
export function inPieces(content: string | Uint8Array, size: number): Buffer[] {
  const bytes = Buffer.from(content);
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.subarray(at * size, (at + 1) * size));
}

export const word = oneOf("alpha", "beta", "gamma", "delta", "warmup", "größe", "学习", "dropout");
export const sentence = listOf(word, 1, 5).map((words) => words.join(" "));
export const lineEnd = oneOf("\n", "\r\n");
export const finite = fc.oneof(
  whole(-1000, 1000),
  fc.double({ min: -1e3, max: 1e3, noNaN: true }).map((value) => value + 0),
  fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value + 0),
);

export const MARKDOWN = [
  ..."*_`[]()<>!#|~&$\\\"'-+=:@. \t\n",
  ...[
    "\n\n",
    "**",
    "```",
    "~~~",
    "- ",
    "1. ",
    "> ",
    "# ",
    "    ",
    "---",
    "](",
    "![",
    "[^a]",
    "[a]: ",
    "&amp;",
    "&#64;",
  ],
  ...["<b>", "</b>", "<!--", "-->", "<img src=x>", "<?", "<!A", "<![CDATA[", "a", "b", "7", "é", "😀"],
];

/** What an agent, a log or a stranger might write to make GitHub, a terminal or a runner act. */
export const hostile = fc.oneof(
  { weight: 1, arbitrary: fc.string({ unit: "binary", maxLength: 30 }) },
  {
    weight: 6,
    arbitrary: soup([
      ...MARKDOWN,
      ...[
        "@octo",
        "@org/team",
        "fixes #12",
        "closes o/r#3",
        "GH-4",
        "https://a.io/b",
        "www.a.io",
        "me@a.io",
        "me@-a.io",
      ],
      ...["mailto:", "[skip ci]", "[", "ci skip", "]", "[no ci]", "skip-checks: true", "::", "::error::", "##[", "##"],
      ...["\r", "\r\n", "\0", "\x1b[31m", "\x1b", "\x85", "\u200b", "\u200d", "\u2028", "\u202e", "\ufeff", "\u00a0"],
    ]),
  },
);

/** GitHub's Markdown, by a parser that the product does not use for it. */
export const gfmTree = (markdown: string) =>
  fromMarkdown(markdown, { extensions: [gfm()], mdastExtensions: [gfmFromMarkdown()] });

export const flat = (node) => [node, ...(node.children ?? []).flatMap(flat)];
