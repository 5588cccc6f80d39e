import fc from "fast-check";
import { expect, test } from "vitest";
import { readNote } from "../../src/engine/brief/pure/note.ts";
import { linesIn } from "../../src/engine/brief/pure/note-lines.ts";
import { lineEnd, listOf, oneOf, property, sentence, soup, whole, word } from "./support.ts";

const parameter = fc.oneof(
  fc.tuple(whole(1, 9), whole(-7, 3)).map(([m, e]) => ({ min: m * 10 ** e, max: m * 10 ** (e + 1), scale: "log" })),
  listOf(oneOf("a}", '{"b', "**c**", "it's", "#d", "e: f"), 2, 2).map(([a, b]) => ({ choices: [a, `${b}2`, true] })),
);
const request = fc.record({
  file: word.map((name) => `src/${name}.py`),
  parameters: listOf(fc.tuple(word, parameter), 1, 4).map(Object.fromEntries),
  runs: whole(1, 500),
});
const FORMS = [
  (json) => `Sweep: ${json}`,
  (json) => `\`Sweep: ${json}\``,
  (json) => `3. **Sweep:** ${json}`,
  (json) => `- **Sweep:** \`${json}\` (as before)`,
  (json) => `Sweep: the rate and the decay\n\n**SWEEP**:\n\`\`\`json\n${json}\n\`\`\``,
];

property(
  "a sweep is read as it was written, in any Markdown and on any number of lines, and is not taken for the idea",
  fc.tuple(request, oneOf(...FORMS), oneOf(0, 2), sentence, lineEnd, whole(1, 999)),
  ([request, form, indent, idea, end, round]) => {
    const line = form(JSON.stringify(request, null, indent));
    const note = `${idea}\n${line}\nBuilds on: round ${round}, which was close\nNext: {more}`.replaceAll("\n", end);
    expect(linesIn(note)).toEqual({ sweep: { request }, buildsOn: round });
    expect(readNote(`Builds on: ${round}\nSweep: ${JSON.stringify(request)}\n${idea}`).idea).toBe(idea);
  },
);

property(
  "whatever follows the label gives a sweep or one line on what is wrong",
  soup(["{", "}", "[", '"', "'", "file", "parameters", ":", ",", " ", "\n", "&a", "*a", "!!js", "1e999", "\\"], 30),
  (text) => {
    const { sweep } = linesIn(`Sweep: {${text}`);
    expect(sweep).toEqual({ problem: expect.stringMatching(/^.+$/) });
  },
);

test("a sweep in YAML's block form is asked for again, and not passed over", () =>
  expect(linesIn("Idea\nSweep:\n```yaml\nfile: a.py\nparameters: {}\n```").sweep.problem).toContain("no JSON object"));
