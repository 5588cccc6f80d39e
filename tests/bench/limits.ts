// Searches for the input that each reader is slowest on, and times that input at the reader's limit.
// Each reader gets 50 to 400 texts that repeat one piece, such as "- " or "[a](", and the slowest grows to the limit.
// CPU seconds of one run, bundled as the product is, on a busy two-core machine with Node 20: under 0.3 for a
// configuration, a skill or an agent's event, up to 1 for a parameter file, 2.1 for a spec document, 4.0 for a memory
// page (the slowest at 250 KB, timed alone at 1 MB), 4.1 for an issue or a comment, and 4.5 for a log or a diff's file.
// Usage: tsx tests/bench/limits.ts [READER...]

import { z } from "zod";
import { eventIn } from "../../src/engine/agents/drivers/driver.ts";
import { attempt } from "../../src/engine/base/errors.ts";
import { LIMITS } from "../../src/engine/base/limits.ts";
import { outlineOf } from "../../src/engine/brief/pure/outline.ts";
import { parseSkill } from "../../src/engine/brief/pure/skill.ts";
import { parseConfig } from "../../src/engine/config/file/parse.ts";
import { checkIntent, intentOfText } from "../../src/engine/config/intent/intent.ts";
import { MemoryFiles } from "../../src/engine/memory/pure/pages/files.ts";
import { rulingsOn } from "../../src/engine/policy/classify.ts";
import { readParameters } from "../../src/engine/search/tune/parameter-file.ts";
import { readMessage } from "../../src/engine/task/steering/commands.ts";
import { readFrom } from "../support/reading.ts";

const SMALLEST = "evaluations:\n  default:\n    edit: [a]\n    run: a\n    metric: loss\n    direction: minimize\n";
const { policy, evaluations } = parseConfig(SMALLEST);
const words = (text: string) => text.split("¦");
const ANYWHERE = words(" ¦\n¦a¦1¦a ¦a\n¦.¦,¦=¦:¦\\¦\"¦'¦[¦{¦(¦-¦#¦*¦a=¦1.¦\t");
const MARKDOWN = words(
  '- ¦> ¦- a\n¦a\n=\n¦*a ¦*a_ ¦![¦[a](¦[a]¦[a] ¦`¦`a``¦<¦<a¦<a ¦<a b="¦<!--¦<?¦&shy;¦|¦$\\phantom¦[^a]:b c\n¦[a]: b\n¦\u200d¦# a\n',
);
const YAML = words("- ¦a: 1\n¦? ¦*a ¦&a ¦!a ¦a,¦]¦\n---");
const SOURCE = words('a = 1\n¦/*¦"\\¦`\\¦if ¦a.¦1*¦) ');

interface Reader {
  bytes: number;
  read(text: string): unknown;
  /** What may stand before the repeated piece. */
  openings: string[];
  pieces: string[];
}
const spec = (ending: string, openings: string[], pieces: string[]): Reader => ({
  bytes: LIMITS.specBytes,
  read: (text) => outlineOf(`a.${ending}`, text),
  openings,
  pieces,
});
const parameters = (ending: string, openings: string[], pieces: string[]): Reader => ({
  bytes: LIMITS.parameterFileBytes,
  openings,
  pieces,
  read: (text) => readParameters(`a.${ending}`, text, { lr: { min: 0, max: 1 } }),
});
const diff = (path: string, openings: string[], pieces: string[]): Reader => ({
  bytes: LIMITS.diffFileBytes,
  openings,
  pieces,
  read(text) {
    // Only the start of a line is looked at, so the worst file has many different ones.
    const lines = Array.from({ length: text.length / 2000 }, (_, line) => `${text.slice(0, 1990)}!${line}`);
    return rulingsOn([{ path, before: null, after: lines.join("\n") }], policy, evaluations.default, {});
  },
});

const READERS: Record<string, Reader> = {
  configuration: {
    bytes: LIMITS.configBytes,
    read: parseConfig,
    pieces: YAML,
    openings: words(
      `¦a: [¦spec: a¦agent:\n  timeout: 1¦agent:\n  args: a¦budget:\n  hours: a¦lanes: a¦${SMALLEST}    target: 1`,
    ),
  },
  intent: {
    bytes: LIMITS.intentBytes,
    read: (text) => checkIntent(intentOfText(text), { evaluation: evaluations.default, evaluationName: "default" }),
    openings: words("¦a¦```yaml\n¦```a¦rounds: 1¦Budget\n1¦spend at most 1¦### a\n"),
    pieces: MARKDOWN,
  },
  comment: {
    bytes: LIMITS.commentBytes,
    read: readMessage,
    pieces: [...MARKDOWN, "/loop a\n", "/loop pin `a`\n"],
    openings: words(`¦/loop a¦/loop stop\n¦${"> ".repeat(48)}a¦${"- ".repeat(24)}a¦[a]: b\n\n${"[".repeat(48)}`),
  },
  "log line": {
    bytes: LIMITS.lineLength,
    read(text) {
      return readFrom(`${text} loss: 1}\n`).others();
    },
    openings: words('¦loss: 1¦METRIC ¦{"loss":¦{"loss": [¦{"a": "loss¦{"loss": 1, ¦loss: [¦| loss |¦error: '),
    pieces: words(
      `{"loss":1},¦"a":1,¦"loss":1,¦1,¦\\"¦loss¦loss:¦ loss=1¦a=== ¦\x1b]¦\x1b[¦${"\t".repeat(190)}a loss:¦,loss:${"1".repeat(1900)}a`,
    ),
  },
  "agent event": {
    bytes: LIMITS.lineLength,
    read: (text) => eventIn(text, z.object({})),
    openings: words('{"a":¦{"a":"'),
    pieces: words('{"a":¦/*¦//¦[],'),
  },
  "memory page": {
    bytes: LIMITS.memoryPageBytes,
    read: (text) => new MemoryFiles({ "LEARNINGS.md": text }, "2030-01-01T00:00:00Z").changed(),
    openings: words("¦- a¦- until¦| `m-00000000` | note |¦- **¦```\n"),
    pieces: [...MARKDOWN, "a\n\n", "# a\nWhy: b\n"],
  },
  skill: {
    bytes: LIMITS.skillBytes,
    read: (text) => parseSkill("a/SKILL.md", `${text}\n---\na`),
    openings: words("---\n¦---\ndescription: a"),
    pieces: YAML,
  },
  "spec (Markdown)": spec("md", ["", "# a", "---\n"], MARKDOWN),
  "spec (text)": spec("txt", ["", "1", "a\n==="], ["a\n===\n\n", "1 ab\n\n"]),
  "spec (LaTeX)": spec("tex", ["", "\\section{"], ["\\a{", "{}", "\\section{a}\n"]),
  "parameters (Python)": parameters("py", ["", "lr = 1", "lr", "if"], SOURCE),
  "parameters (C)": parameters("c", ["", "lr = 1", "lr:"], SOURCE),
  "parameters (shell)": parameters("sh", ["", "lr=1"], SOURCE),
  "parameters (JSON)": parameters("json", ["", '{"a":['], ['{"a":', "1,", "/*"]),
  "parameters (YAML)": parameters("yaml", ["", "lr: 1"], YAML),
  "diff (code)": diff("a.py", words("¦pip¦npm i"), words("npm i ¦pip install ¦rm -a ¦sudo")),
  "diff (manifest)": diff("environment.yml", words('¦a¦a = {¦a="¦"a'), words('"a[¦"a>¦version = ')),
};

function cpuMs({ read }: Reader, text: string): number {
  const before = process.cpuUsage();
  attempt(() => read(text));
  return process.cpuUsage(before).user / 1000;
}

const filled = (opening: string, piece: string, bytes: number) =>
  `${opening}${piece.repeat(Math.floor((bytes - opening.length - 20) / Buffer.byteLength(piece)))}!x`;

const SEARCH_BYTES = 6000;
const wanted = process.argv.slice(2);
console.log("| Reader | Bytes | Inputs tried | Slowest repeats | CPU seconds | Against a quarter of the size |");
console.log("| --- | --- | --- | --- | --- | --- |");
for (const [name, reader] of Object.entries(READERS)) {
  if (wanted.length > 0 && !wanted.some((part) => name.includes(part))) continue;
  let inputs = reader.openings.flatMap((opening) =>
    [...ANYWHERE, ...reader.pieces].map((piece) => ({ opening, piece, ms: 0, before: 0 })),
  );
  const tried = inputs.length;
  // The slowest few go on to four times the size, unless one is already too slow to wait for.
  let bytes = reader.bytes / 4 ** Math.floor(Math.log2(reader.bytes / SEARCH_BYTES) / 2 + 0.5);
  for (let kept = 8; ; bytes *= 4, kept = Math.max(2, kept / 2)) {
    inputs = inputs
      .map((it) => ({ ...it, before: it.ms, ms: cpuMs(reader, filled(it.opening, it.piece, bytes)) }))
      .sort((a, b) => b.ms - a.ms)
      .slice(0, kept);
    if (bytes >= reader.bytes || inputs[0].ms > 10_000) break;
  }
  for (const { opening, piece, ms, before } of inputs.slice(0, 1)) {
    const input = `${JSON.stringify(piece.slice(0, 20))} after ${JSON.stringify(opening.slice(-20))}`;
    console.log(
      `| ${name} | ${Math.round(bytes)} | ${tried} | ${input} | ${(ms / 1000).toFixed(2)} | ${(ms / before).toFixed(1)}× |`,
    );
  }
}
