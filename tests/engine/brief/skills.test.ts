import { expect, test } from "vitest";
import { byteLength } from "../../../src/engine/base/text/text.ts";
import { readCatalogue } from "../../../src/engine/brief/catalogue.ts";
import { outlineOf, SPEC_BYTES, specData, specPointers } from "../../../src/engine/brief/pure/outline.ts";
import {
  BODY_BYTES,
  fitting,
  parseSkill,
  SKILL_BYTES,
  scaffold,
  skillsText,
} from "../../../src/engine/brief/pure/skill.ts";

const { skills: pack, problems } = await readCatalogue({ files: new Map(), read: async () => [] }, "drl");
const PATH = "skills/data/SKILL.md";

test("each skill of the pack fits a brief whole, beside a line for every other", () => {
  expect([pack.length, problems]).toEqual([7, []]);
  for (const skill of pack) {
    const text = skillsText(pack, [skill]);
    expect(byteLength(skill.body)).toBeLessThanOrEqual(BODY_BYTES);
    expect(byteLength(text)).toBeLessThanOrEqual(SKILL_BYTES);
    expect(text).toContain(skill.body);
    expect(text.match(/^- [a-z-]+: /gm)).toHaveLength(6);
  }
});

test.each([
  ["Tune PPO's clip fraction", "ppo-tuning"],
  ["ValueError: loss is NaN", "diagnose-training"],
  ["Our SAC agent's Q values blow up", "off-policy-tuning"],
  ["The maze has sparse rewards", "exploration"],
  ["Results vary between seeds", "seeds-and-evaluation"],
  ["Support the finance team's sack of nanograms", undefined],
])("%j calls for %s", (text, name) => {
  expect(fitting(pack, [{ text, weight: 1 }], 0)[0]?.name).toBe(name);
});

test("skills that fit equally take turns, and hundreds stay within the cap", () => {
  const focus = [{ text: "plateau", weight: 1 }];
  expect([0, 1].map((round) => fitting(pack, focus, round)[0]?.name)).toEqual(["ablation", "exploration"]);
  const many = Array.from({ length: 200 }, (_, index) => ({
    name: `s${index}`,
    description: "é".repeat(150),
    when: ["plateau"],
    always: false,
    path: "",
    body: index === 0 ? "x".repeat(9000) : "y".repeat(2500),
  }));
  const text = skillsText(many, fitting(many, focus, 0));
  expect(byteLength(text)).toBeLessThanOrEqual(SKILL_BYTES);
  expect(text.match(/^### .*|^- More.*|^- s0/gm)).toEqual(["- s0", expect.stringContaining("skills.md"), "### s1"]);
});

test.each([
  ["Just text", ":1: it has no front matter"],
  ["---\nname: data\n---\nText", "Add a description"],
  ["---\nname: other\ndescription: d\n---\nText", 'name is "other"'],
  ["---\nname: data\ndescription: Read this: now\n---\nText", ":3: this is not YAML"],
  ["---\ndescription: *loud*\n---\nText", "Put quotes"],
  ["---\ndescription: d\nalways: sometimes\n---\nText", "true or false"],
  [scaffold("data", "a: b", []), "not written yet"],
])("%j is refused with its place and fix", (text, words) => {
  expect(parseSkill(PATH, text)).toEqual({ problem: expect.stringContaining(words) });
});

test("a skill is read as editors and other agents write it", () => {
  const text =
    "\uFEFF---\r\ndescription: >\r\n  Two\r\n  lines\r\nwhen: 404, loss spike\r\nalways: Yes\r\nlicense: MIT\r\n---\r\nText\r\n";
  expect(parseSkill(PATH, text)).toEqual({
    name: "data",
    description: "Two lines",
    when: ["404", "loss spike"],
    always: true,
    body: "Text",
    path: PATH,
  });
});

test.each([
  [
    "a.md",
    "---\ntitle: x\n---\nTop\n===\n```sh\n# no\n```\n### `Deep` *one*\ntext\n## Next\n",
    "1 Top 4-11, 2 Deep one 9-10, 2 Next 11-11",
  ],
  [
    "a.rst",
    "=====\n Top\n=====\n\nOne\n---\ntext\n\n----\n\nSub\n~~~\n\nTwo\n---\n",
    "1 Top 2-15, 2 One 5-13, 3 Sub 11-13, 2 Two 14-15",
  ],
  [
    "a.tex",
    "\\section{The \\emph{task}}\n% \\section{No}\n\\subsection*{Reward}\\label{r}\n",
    "1 The task 1-3, 2 Reward 3-3",
  ],
  ["a.adoc", "= Top\n----\n== no\n----\n== One\n", "1 Top 1-5, 2 One 5-5"],
  ["a.txt", "1. Task\n\n1. go\n2. stop\n\n1.1 Reward\ntext\n", "1 1. Task 1-7, 2 1.1 Reward 6-7"],
  ["docs/a.md", "No headings.\nAt all.\n", "1 a.md 1-2"],
])("the outline of %s follows its own structure", (path, text, outline) => {
  expect(
    outlineOf(path, text)
      .map(({ depth, title, line, end }) => `${depth} ${title} ${line}-${end}`)
      .join(", "),
  ).toBe(outline);
});

test("the brief points first to the sections that bear on the round, and quotes none", () => {
  const filler = Array.from({ length: 300 }, (_, index) => `## Part ${index}\nThe robot moves.\n`).join("");
  const text = `# Spec\n${filler}## Limits\nThe robot overheats above a torque of 40.\n`;
  const index = { documents: [{ path: "SPEC.md", sections: outlineOf("SPEC.md", text) }], skipped: [] };
  const pointers = specPointers(index, [{ text: "Stop the robot overheating", weight: 1 }]);
  expect(pointers.split("\n")[2]).toBe("- SPEC.md:602-603 Limits");
  expect(pointers).not.toContain("torque");
  expect(byteLength(pointers)).toBeLessThanOrEqual(SPEC_BYTES);
  expect(specData(index).documents[0]?.sections[0]?.sections.at(-1)).toEqual({
    title: "Limits",
    pointer: "SPEC.md:602",
    line: 602,
    end: 603,
    sections: [],
  });
});
