import fc from "fast-check";
import { parseFragment } from "parse5";
import { describe, expect } from "vitest";
import { Secrets } from "../../src/engine/base/text/secrets.ts";
import {
  code,
  commitSubject,
  escapeMarkup,
  fairShares,
  fenced,
  head,
  inline,
  logSafe,
  oneLine,
  tail,
  visible,
} from "../../src/engine/base/text/text.ts";
import { prose } from "../../src/engine/report/parts/steering.ts";
import { flat, gfmTree, hostile, listOf, oneOf, property, whole } from "./support.ts";

/** A mention, or a reference to an issue, which is all that a closing keyword needs. */
const ACTED_ON = /@[a-z\d]|#\d|\bGH-\d|https?:\/\//i;
const PLACES = ["% end", "Start %", "- %", "> %", "1. % end", "**Start** % `end`", "| a | b |\n| - | - |\n| % | end |"];
const placed = (place: string, text: string) => gfmTree(place.replace("%", () => text));
const kinds = (tree) => flat(tree).flatMap(({ type }) => (type === "text" ? [] : type));
const values = (tree, kind: string) => flat(tree).flatMap(({ type, value }) => (type === kind ? value : []));
const said = hostile.filter((text) => oneLine(text, 300) !== "");

describe("in Markdown, foreign text", () => {
  property(
    "adds no link, image, HTML, list, heading, cell, mention or reference, and reads as it was written",
    fc.tuple(oneOf(...PLACES), said),
    ([place, text]) => {
      const tree = placed(place, inline(text));
      expect(kinds(tree)).toEqual(kinds(placed(place, "word")));
      const shown = values(tree, "text").join(" ");
      expect(shown).not.toMatch(ACTED_ON);
      expect(shown.replaceAll("\u2060", "")).toContain(oneLine(text, 300));
    },
    700,
  );

  property("quoted in a reply adds only the commands' code", fc.tuple(said, said), (texts) => {
    const tree = gfmTree(prose(`It says ${texts[0]} "/loop help" ${texts[1]}`));
    expect([kinds(tree), values(tree, "inlineCode")]).toEqual([["root", "paragraph", "inlineCode"], ["/loop help"]]);
  });

  property(
    "as code is one span that holds it all",
    fc.tuple(oneOf(...PLACES), hostile),
    ([place, text]) => {
      const tree = placed(place, code(text));
      expect(kinds(tree)).toEqual(kinds(placed(place, "`word`")));
      const plain = (span: string) => span.replace(/\\+\|/g, "|").trim();
      expect(plain(values(tree, "inlineCode")[0])).toBe(plain(oneLine(text, 200)));
    },
    400,
  );

  property("cannot close its fence", hostile, (text) => {
    expect(gfmTree(`${fenced(text)}\n\nend`).children).toMatchObject([
      { type: "code", value: visible(text).replace(/`{8,}/g, "```````").trimEnd() },
      { type: "paragraph" },
    ]);
  });
});

property("in HTML, it is the same text, in an element and in either kind of attribute", hostile, (written) => {
  const text = visible(written);
  const safe = escapeMarkup(text);
  const [element, ...others] = parseFragment(`<p a="${safe}" b='${safe}'>.${safe}</p>`).childNodes;
  expect(others).toEqual([]);
  expect(element).toMatchObject({ attrs: [{ value: text }, { value: text }], childNodes: [{ value: `.${text}` }] });
});

property(
  "in a commit's subject, it is one line that closes no issue, calls nobody and skips no workflow",
  hostile,
  (text) => {
    const subject = commitSubject(text);
    expect(subject).not.toMatch(ACTED_ON);
    expect(subject).not.toMatch(
      /[\p{Cc}\u2028]|\[(skip ci|ci skip|no ci|skip actions|actions skip)\]|skip-checks: ?true/iu,
    );
  },
  2000,
);

property(
  "in a workflow's log, it gives the runner no command, and loses only what is invisible",
  hostile,
  (text) => {
    const log = logSafe(text);
    // The runner trims a line as .NET does, and looks for the older form anywhere in it.
    for (const line of log.split(/\r|\n/)) expect(line).not.toMatch(/^[\s\x85]*::|##\[/);
    expect(log.replaceAll(" ", "")).toBe(visible(text).replaceAll(" ", ""));
  },
  2000,
);

property(
  "a cut fits its bytes, wastes fewer than one character's, and splits none",
  fc.tuple(fc.string({ unit: "binary" }), whole(3, 30)),
  ([text, most]) => {
    const [start, end] = [head(text, most), tail(text, most)];
    if (Buffer.byteLength(text) <= most) return expect([start, end]).toEqual([text, text]);
    for (const cut of [start, end]) expect([0, 1, 2, 3]).toContain(most - Buffer.byteLength(cut));
    expect([text.startsWith(start.slice(0, -1)), text.endsWith(end.slice(1))]).toEqual([true, true]);
  },
);

property(
  "shares use all that is claimed or all that there is",
  fc.tuple(listOf(whole(0, 99), 0, 8), whole(0, 400)),
  ([claims, total]) => {
    const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);
    const shares = fairShares(claims, total);
    expect(sum(shares)).toBe(Math.min(total, sum(claims)));
    expect(shares.filter((share, at) => share > claims[at])).toEqual([]);
  },
);

property(
  "a secret is masked and found in any surroundings, also in base64",
  fc.tuple(fc.stringMatching(/^sk-[\w+/"]{12,40}$/), hostile, hostile, oneOf("utf8", "base64", "base64url")),
  ([secret, before, after, encoding]) => {
    const secrets = new Secrets([secret]);
    const text = Buffer.from(before + secret + after).toString(encoding);
    expect(secrets.addedIn(Buffer.from(text))).toBe(true);
    expect(Buffer.from(secrets.mask(text), encoding).toString()).not.toContain(secret);
  },
);
