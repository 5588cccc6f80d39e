import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { attempt, InputError } from "../../src/engine/base/errors.ts";
import { decodeText } from "../../src/engine/base/text/formats.ts";
import { oneLine } from "../../src/engine/base/text/text.ts";
import { outlineOf } from "../../src/engine/brief/pure/outline.ts";
import { parseSkill, scaffold } from "../../src/engine/brief/pure/skill.ts";
import { splitNames } from "../../src/engine/config/fields.ts";
import { labelIn, parseConfig } from "../../src/engine/config/file/parse.ts";
import { editableBy } from "../../src/engine/config/globs.ts";
import { configSchema } from "../../src/engine/config/schema.ts";
import { readParameters, writeParameters } from "../../src/engine/search/tune/parameter-file.ts";
import { finite, hostile, lineEnd, listOf, MARKDOWN, oneOf, property, sentence, soup, whole, word } from "./support.ts";

const YAML = [
  ..."-:[]{},&*!|>'\"#%@? \t\n",
  "\n  ",
  ": ",
  "- ",
  "<<: ",
  "&a ",
  "*a",
  "a",
  "1",
  "null",
  "---\n",
  "__proto__",
  "!!binary ",
  "!!set ",
];

describe("a configuration", () => {
  const command = fc.tuple(word, soup([...YAML, "$A", "\\"], 4), word).map((parts) => parts.join(""));
  const config = fc.record({
    label: word,
    evaluations: fc.record({
      default: fc.record({
        edit: listOf(oneOf("*.py", "src/{a,b}/**", "a b.py"), 1, 3),
        run: command,
        metric: word,
        direction: oneOf("minimize", "maximize"),
        target: finite,
      }),
    }),
    budget: fc.record({ rounds: whole(1, 1e6), usd: whole(1, 1e5).map((cents) => cents / 100) }, { requiredKeys: [] }),
  });
  const style = fc.record({
    indent: whole(1, 8),
    collectionStyle: oneOf("block", "flow"),
    defaultStringType: oneOf("PLAIN", "QUOTE_SINGLE", "QUOTE_DOUBLE"),
  });

  property(
    "is the same in any style and encoding, and again from its stored form",
    fc.tuple(config, style, lineEnd, oneOf("utf8", "utf16le")),
    ([data, options, end, encoding]) => {
      const bytes = Buffer.from(`\uFEFF${stringify(data, options).replaceAll("\n", end)}`, encoding);
      const parsed = parseConfig(decodeText(bytes));
      expect(parsed).toEqual(configSchema.parse(data));
      expect([labelIn(bytes), parseConfig(JSON.stringify(parsed))]).toEqual([data.label, parsed]);
    },
    100,
  );

  property(
    "with any damage is usable, or is refused with lines that it has",
    fc.tuple(config, fc.nat(200), fc.nat(9), soup(YAML, 4)),
    ([data, at, removed, added]) => {
      const clean = stringify(data);
      const source = clean.slice(0, at) + added + clean.slice(at + removed);
      expect(labelIn(Buffer.from(source))).not.toBe("");
      const result = attempt(() => parseConfig(source, "file"));
      if (!(result instanceof InputError)) return expect(configSchema.parse(result)).toEqual(result);
      for (const line of result.message.split("\n"))
        expect(Number(/^file:(\d+): \S/.exec(line)?.[1])).toBeLessThanOrEqual(source.split("\n").length);
    },
    400,
  );

  property(
    "lists names with commas or lines",
    fc.tuple(listOf(oneOf("a.py", "b c", "{a,b}.py", "x/{a,{b,c}}/*"), 1, 5), oneOf(",", ", ", "\n", " ,\n")),
    ([names, gap]) => expect(splitNames(` ${names.join(gap)}\n`)).toEqual(names),
  );

  const path = listOf(oneOf("src", "a.py", ".hidden", "b c", ".github", "AGENTS.md", ".git"), 1, 4).map((names) =>
    names.join("/"),
  );
  property("makes a folder's files editable, less what it takes out, and never what holds a token", path, (file) => {
    const own = !/^\.github(\/|$)|(^|\/)\.git(\/|$)|AGENTS\.md$/.test(file);
    expect(editableBy(["**"])(file)).toBe(own);
    expect(editableBy(["./src/", "!src/a.py"])(file)).toBe(
      own && /^src(\/|$)/.test(file) && !/^src\/a\.py(\/|$)/.test(file),
    );
  });
});

describe("a skill", () => {
  const path = "skills/a-skill/SKILL.md";
  const phrase = fc.tuple(soup(YAML, 3), word).map((parts) => oneLine(parts.join(""), 99));

  property(
    "reads back from its scaffold once it has a body",
    fc.tuple(phrase, listOf(phrase, 0, 3), sentence, lineEnd),
    ([description, when, body, end]) => {
      const text = scaffold("a-skill", description, when)
        .replace(/Replace this.*/, `${body}\n---\n${body}`)
        .replaceAll("\n", end);
      expect(parseSkill(path, text)).toEqual({
        name: "a-skill",
        description,
        when,
        always: false,
        body: `${body}\n---\n${body}`,
        path,
      });
    },
  );

  test("may have been copied from a web page", () =>
    expect(parseSkill(path, "---\ndescription:\u00a0Spikes\n---\nBody").description).toBe("Spikes"));

  property(
    "with any front matter has a description, or a problem with its line",
    soup([...YAML, "\ndescription: ", "\nwhen: ", "\nalways: "]),
    (front) => {
      const skill = parseSkill(path, `---\n${front}\n---\nBody`);
      if ("problem" in skill) expect(skill.problem).toMatch(/^skills\/a-skill\/SKILL\.md:\d+: .+\.$/);
      else
        expect(skill).toMatchObject({
          description: expect.stringMatching(/^.+$/),
          body: expect.stringMatching(/Body$/),
        });
    },
    500,
  );
});

describe("a document's outline", () => {
  const HEADINGS = {
    md: [(title, level) => `${"#".repeat(level)} ${title}`, "```\n# no\n```"],
    rst: [(title, level) => `${title}\n${" =-~"[level].repeat(40)}`, "::\n\n    no\n    ==="],
    org: [(title, level) => `${"*".repeat(level)} ${title}`, "#+begin_src\n* no\n#+end_src"],
    adoc: [(title, level) => `${"=".repeat(level)} ${title}`, "----\n= no\n----"],
    tex: [(title, level) => `\\${"sub".repeat(level - 1)}section{${title}}`, "% \\section{no}"],
  };

  property(
    "has each heading with its depth and line, and none from code",
    fc.tuple(oneOf(...Object.keys(HEADINGS)), listOf(fc.tuple(sentence, whole(1, 3), sentence), 1, 8)),
    ([ending, sections]) => {
      const [heading, decoy] = HEADINGS[ending];
      let [text, depth] = ["", 0];
      const expected = sections.map(([title, wanted, body]) => {
        depth = Math.min(wanted, depth + 1);
        const line = text.split("\n").length;
        text += `${heading(title, depth)}\n\n${body}\n\n${decoy}\n\n`;
        return { title, depth, line };
      });
      expect(outlineOf(`a.${ending}`, text)).toMatchObject(expected);
    },
  );

  property(
    "of any text nests its sections inside the file",
    fc.tuple(
      oneOf("txt", ...Object.keys(HEADINGS)),
      soup([...MARKDOWN, "\n# a", "\n== a", "\n** a", "\n===\n", "\n\n1.2 ab\n", "\n\\section{a}"], 20),
    ),
    ([ending, text]) => {
      const sections = outlineOf(`a.${ending}`, text);
      for (const [at, { line, end, depth }] of sections.entries()) {
        const next = sections.slice(at + 1).find((other) => other.depth <= depth);
        expect([line <= end, depth <= (sections[at - 1]?.depth ?? 0) + 1]).toEqual([true, true]);
        expect(end).toBe(next ? next.line - 1 : text.trimEnd().split("\n").length);
      }
    },
    500,
  );
});

describe("a parameter file", () => {
  const FILES = {
    "a.json": ['{"note": "lr: 5", "lr": %, "kind": "sgd", "end": [1]}', JSON.parse],
    "a.yaml": ["# lr: 5\nlr: % # rate\nkind: sgd\nend: [1]\n", (text) => parse(text, { version: "1.1" })],
    "a.js": [
      "/* lr = 5 */\nconst lr = %; // rate\nconst kind = 'sgd';\n",
      (text) => new Function(`${text}; return { lr, kind }`)(),
    ],
    "a.py": ['"""\nlr = 5\n"""\nlr = %  # rate\nkind: str = "sgd"\n'],
    "a.sh": ["# lr=5\nexport lr=% # rate\nkind=sgd\n"],
    "a.cpp": ['static const double lr = %; // rate\nauto kind = "sgd";\n'],
  };
  const kind = fc.oneof(word, oneOf("no", "null", "1e3", "1_000"), soup([..."'\"\\$#: \n;,)/*", "a"], 4));

  property(
    "holds what is written, for its own language too, and changes nowhere else",
    fc.tuple(oneOf(...Object.keys(FILES)), oneOf("1", "0.5", "3.0e-4"), finite, kind, lineEnd),
    ([file, old, lr, choice, end]) => {
      const [form, readAsItsLanguage] = FILES[file];
      const before = form.replace("%", old).replaceAll("\n", end);
      const written = writeParameters(file, before, { lr, kind: choice });
      if (!written.ok)
        return expect([file, written.problem]).toEqual(["a.sh", expect.stringContaining("kind cannot hold")]);
      const point = { lr, kind: choice };
      expect(
        readParameters(file, written.text, { lr: { min: 0, max: 1 }, kind: { choices: ["sgd", choice] } }),
      ).toEqual({ ok: true, point });
      if (readAsItsLanguage) expect(readAsItsLanguage(written.text)).toMatchObject(point);
      const [start, middle] = form.replaceAll("\n", end).split(/%|['"]?sgd/);
      expect([written.text.startsWith(start), written.text.includes(middle)]).toEqual([true, true]);
    },
    600,
  );

  property(
    "of any kind is refused with its name, or can be written and read again",
    fc.tuple(oneOf(...Object.keys(FILES)), hostile, oneOf("\nlr = 1", "\nlr: 1", '{"lr":1}'), soup(YAML, 3)),
    ([file, ...parts]) => {
      const space = { lr: { min: 0, max: 1 } };
      const written = writeParameters(file, parts.join(""), { lr: 0.25 });
      if (written.ok) expect(readParameters(file, written.text, space)).toEqual({ ok: true, point: { lr: 0.25 } });
      else expect(written.problem.startsWith(`${file}:`)).toBe(true);
    },
    500,
  );
});
