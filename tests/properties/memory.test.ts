import fc from "fast-check";
import { expect } from "vitest";
import { attempt, InputError } from "../../src/engine/base/errors.ts";
import { gistOf } from "../../src/engine/base/text/words.ts";
import { forget, remember } from "../../src/engine/memory/pure/commands.ts";
import { formatPoint, pointIn } from "../../src/engine/memory/pure/recall/parameters.ts";
import { Pages } from "../support/memory.ts";
import { hostile, lineEnd, listOf, MARKDOWN, oneOf, property, sentence, soup, whole, word } from "./support.ts";

const WRITER = { by: "writer" };
const meaning = (pages: Pages) =>
  pages.read().entries.map(({ kind, text, fits, why, place }) => ({ kind, text, fits, why, place }));
/** A page that differs from what was written is parsed again. */
const touched = ({ files }: Pages) =>
  new Pages({ ...files, "ACTIVE.md": `${files["ACTIVE.md"]}\n`, "LEARNINGS.md": `${files["LEARNINGS.md"]}\n` });

property(
  "each item or paragraph of a person's page is one entry",
  fc.tuple(listOf(sentence, 1, 6), oneOf("- %\n", "* [ ] %\n", "1. %\n", "•\t%\n", "%\n\n", "> %\n\n"), lineEnd),
  ([texts, form, end]) => {
    const page = `# Rules\n\n${texts.map((text) => form.replace("%", text)).join("")}`.replaceAll("\n", end);
    expect(meaning(new Pages({ "ACTIVE.md": page })).map(({ text }) => text)).toEqual(texts);
  },
);

property(
  "whatever is remembered is one entry, which the pages give back unchanged",
  listOf(fc.tuple(oneOf("", "Try: ", "Dead end: "), hostile), 1, 3),
  (said) => {
    const pages = new Pages();
    for (const [at, [label, text]] of said.entries())
      pages.update(0, (draft) => remember(draft, `${label}rule${at} ${text}`, WRITER));
    expect(meaning(pages)).toHaveLength(said.length);
    expect(touched(pages).read().changes).toEqual([]);
  },
);

property(
  "on any page, remembering and forgetting leave a person's lines and entries as they were",
  soup([...MARKDOWN, "\n- rule", "\nNever:\n", "\n## Dead ends\n", "\nWhy: b", "\n\nrule"], 14),
  (page) => {
    const pages = new Pages({ "ACTIVE.md": page });
    const before = meaning(pages);
    const reply = attempt(() => pages.update(0, (draft) => remember(draft, "Log every run", WRITER)));
    if (reply instanceof InputError) return expect(reply.message).toContain("Close it");
    expect(meaning(touched(pages)).map(({ text }) => text)).toEqual([
      ...before.map(({ text }) => text),
      "Log every run",
    ]);
    pages.update(1, (draft) => forget(draft, /m-\w{8}/.exec(reply)[0], WRITER));
    expect(meaning(touched(pages))).toEqual(before);
    expect(pages.files["ACTIVE.md"].startsWith(page.trimEnd())).toBe(true);
  },
  400,
);

property(
  "a route's values read back from its text",
  fc.tuple(whole(1, 512), fc.oneof(word, soup([...'a"\\=, -.', "n=3"], 4)), fc.boolean()),
  ([n, kind, flag]) => {
    const space = {
      n: { min: 1, max: 512, type: "integer" },
      "opt.kind": { choices: ["sgd", kind] },
      flag: { choices: [true, false] },
    };
    const point = { n, "opt.kind": kind, flag };
    expect(pointIn(formatPoint(point), space)).toEqual(point);
  },
);

property(
  "a gist overlooks case and punctuation, and never a number",
  fc.tuple(sentence, whole(0, 999), whole(1, 99)),
  ([text, number, more]) => {
    expect(gistOf(`Use **${text.replaceAll(" ", "_")}**: ${number}.`)).toBe(gistOf(`${text} ${number}`));
    for (const other of [number + more, -number - more, `${number}.${more}`])
      expect(gistOf(`${text} ${other}`)).not.toBe(gistOf(`${text} ${number}`));
  },
);
