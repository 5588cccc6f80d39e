import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { describe, expect, test } from "vitest";
import { readWebhook } from "../../src/app/hosted/webhook.ts";
import { time } from "../../src/cli/session/context.ts";
import { readIntentFile } from "../../src/cli/session/pin.ts";
import { LIMITS } from "../../src/engine/base/limits.ts";
import { readFolderInside } from "../../src/engine/base/system/disk.ts";
import { formatBytes } from "../../src/engine/base/text/text.ts";
import { readCatalogue } from "../../src/engine/brief/catalogue.ts";
import { linesIn } from "../../src/engine/brief/pure/note-lines.ts";
import { parseSkill } from "../../src/engine/brief/pure/skill.ts";
import { buildSpecIndex } from "../../src/engine/brief/spec.ts";
import { labelIn, parseConfig } from "../../src/engine/config/file/parse.ts";
import { intentOfIssue, typedGuidance } from "../../src/engine/config/intent/intent.ts";
import { remember } from "../../src/engine/memory/pure/commands.ts";
import { decodeFile } from "../../src/engine/memory/store/branch.ts";
import { checkScope } from "../../src/engine/policy/scope.ts";
import { noticeText } from "../../src/engine/report/views.ts";
import { readParameters } from "../../src/engine/search/tune/parameter-file.ts";
import { readMessage } from "../../src/engine/task/steering/commands.ts";
import { ACTIVE, remark, step } from "../support/decide.ts";
import { Pages } from "../support/memory.ts";
import { scratchDir, writeFiles } from "../support/project.ts";
import { readFrom } from "../support/reading.ts";
import { baseline, started } from "../support/records.ts";

test("the manual's tables have every limit, with its value", () => {
  const rows = readFileSync("docs/limits.md", "utf8").matchAll(/^\|[^|]+\| ([^|]+?) +\| `(\w+)`/gm);
  const shown = ([name, value]) => [name, name.endsWith("Bytes") ? formatBytes(value) : value.toLocaleString("en")];
  expect([...rows].map(([, value, name]) => [name, value])).toEqual(Object.entries(LIMITS).map(shown));
});

const many = (count: number, each: (at: number) => unknown) => Array.from({ length: count }, (_, at) => each(at));
const nested = (depth: number) => "[".repeat(depth) + "]".repeat(depth);
const treeOf = (texts: [string, string][]) => ({
  files: new Map(texts),
  read: async (contents: string[]) => contents.map((text) => Buffer.from(text)),
});
const diff = (sizes: number[]) =>
  checkScope(
    sizes.map((bytes, at) => ({ path: `${at}.py`, status: "modified", regular: true, bytes })),
    { editable: () => true, ignored: () => false, isOutput: () => false },
  ).reason;
const SKILL = "---\ndescription: a\n---\na";
const skill = (front: string) => parseSkill("a/SKILL.md", SKILL.replace("\n", `\n${front}\n`)).problem;
const parameters = (file: string, text: string) => readParameters(file, text, { a: { min: 0, max: 1 } }).problem;
const settings = (data: object) => void parseConfig(JSON.stringify(data));
const evaluation = (more: object) =>
  settings({ evaluations: { default: { edit: "a", run: "b", metric: "c", direction: "minimize", ...more } } });
const skipped = async (texts) => (await buildSpecIndex(treeOf(texts), ["**"])).skipped[0];
const delivery = (bytes: number) =>
  Object.assign(Readable.from([Buffer.from("{}".padEnd(bytes))]), {
    method: "POST",
    headers: { "x-github-delivery": "a", "x-github-event": "issues", "x-hub-signature-256": "a" },
  });

/** Each reads an input of the given size, and throws or returns its refusal. */
const CASES: [keyof typeof LIMITS, string, (size: number) => unknown][] = [
  ["configBytes", ":1: the file is over 256 KB. Move", (size) => void parseConfig("label: a\n#".padEnd(size))],
  ["globBytes", "at most 500 bytes", (size) => void parseConfig(`spec: ${"a".repeat(size)}`)],
  ["globWildcards", "at most 4 stars", (size) => void parseConfig(`spec: ${"a*".repeat(size)}`)],
  ["globWildcards", 'and 4 of "**"', (size) => void parseConfig(`spec: ${"a/**/".repeat(size)}`)],
  ["intentBytes", "The issue is over 300 KB. Shorten", (size) => void intentOfIssue("Go", "a".repeat(size))],
  ["commentBytes", "is over 300 KB. Shorten", (size) => readMessage("a".repeat(size)).problem],
  ["commentBytes", "The message is over 300 KB", (size) => void typedGuidance("a".repeat(size))],
  [
    "commentCommands",
    "may hold 10 commands",
    (size) =>
      say(many(size, (at) => `/loop remember ${at}`).join("\n")).after.steering.replies.find(({ ok }) => !ok)?.reply,
  ],
  [
    "webhookBytes",
    "over 5 MB",
    async (size) => (await readWebhook({ webhooks: { verify: async () => true } }, delivery(size))).reason,
  ],
  ["diffFiles", "the limit is 500", (size) => diff(many(size, () => 1))],
  ["diffFileBytes", "5 MB a file: 0.py", (size) => diff([size])],
  ["diffBytes", "over 50 MB together", (size) => diff([...many(10, () => 4_900_000), size - 49_000_000])],
  ["memoryPageBytes", "ACTIVE.md is over 1 MB. Shorten", (size) => void decodeFile("ACTIVE.md", Buffer.alloc(size))],
  [
    "memoryPageEntries",
    "ACTIVE.md cannot be read. It is over 2000 entries",
    (size) => void new Pages({ "ACTIVE.md": many(size, (at) => `- ${at}\n`).join("") }).read(),
  ],
  ["memoryDataBytes", "memory.json is over 20 MB", (size) => void decodeFile("memory.json", Buffer.alloc(size))],
  ["skillBytes", "over 100 KB. Split", (size) => parseSkill("a/SKILL.md", SKILL.padEnd(size)).problem],
  [
    "skills",
    "only 200 are read",
    async (size) =>
      (await readCatalogue(treeOf(many(size, (at) => [`.github/loopwright/skills/s${at}/SKILL.md`, SKILL])), "custom"))
        .problems[0],
  ],
  ["waitHours", "of at most 48h", (size) => void time(`${size}h`)],
  ["patternLength", "at most 500 characters", (size) => evaluation({ read: { pattern: "(a)".padEnd(size, "b") } })],
  ["curves", "List at most 16", (size) => evaluation({ curves: many(size, String) })],
  ["seriesValues", "at most 1000000", (size) => evaluation({ read: { take: "mean", window: size } })],
  ["hosts", "List at most 200", (size) => settings({ sandbox: { hosts: many(size, (at) => `h${at}.org`) } })],
  ["executorPlaces", "at most 64", (size) => settings({ executor: { kind: "slurm", jobs: size } })],
  ["executorPlaces", "at most 64", (size) => settings({ executor: { kind: "ssh", hosts: many(size, String) } })],
  [
    "sweepParameters",
    "at most 32",
    (size) =>
      linesIn(`Sweep: { file: a.py, parameters: { ${many(size, (at) => `p${at}: { min: 0, max: 1 }`)} } }`).sweep
        .problem,
  ],
  ["specBytes", "a.md", (size) => skipped([["a.md", "a".padEnd(size)]])],
  ["specDocuments", ".md", (size) => skipped(many(size, (at) => [`${at}.md`, "a"]))],
  ["parameterFileBytes", "a.py:1: the file is over 1 MB. Move", (size) => parameters("a.py", "a = 1\n#".padEnd(size))],
  [
    "markdownDepth",
    "The issue cannot be read. Its Markdown nests more than 50",
    (size) => void intentOfIssue("Go", `${">".repeat(size)} a`),
  ],
  ["markdownDepth", "nests more than 50", (size) => readMessage(`${"*a ".repeat(size)}${" a*".repeat(size)}`).problem],
  ["markdownDepth", "nests more than 50", (size) => readMessage(`${"[".repeat(size)}a](b)`).problem],
  ["markdownDepth", "a.md", (size) => skipped([["a.md", `${">".repeat(size)} a`]])],
  [
    "jsonDepth",
    "a.json:2: it nests more than 100",
    (size) => parameters("a.json", `{"a": 1,\n"b": ${nested(size - 1)}}`),
  ],
  ["yamlDepth", "a.yml:2: it nests more than 100", (size) => parameters("a.yml", `a: 1\nb: ${nested(size - 1)}`)],
  ["yamlDepth", "SKILL.md:3: it nests more than 100", (size) => skill(`b:\n  ${"- ".repeat(size - 1)}a`)],
  ["yamlAliases", "more than 100 aliases", (size) => parameters("a.yml", `a: &a 1\nb: [${many(size, () => "*a")}]`)],
  [
    "yamlTokens",
    "more than 20000 keys, values and signs",
    (size) => parameters("a.yml", `a: 1\nb:\n${"-\n".repeat(size - 5)}`),
  ],
];

test.each(CASES)("%s: the limit itself is read, and one more gets %j", async (name, message, read) => {
  const refusalOf = async (size: number) =>
    Promise.resolve(size)
      .then(read)
      .catch((error) => error.message);
  expect(await refusalOf(LIMITS[name])).toBeUndefined();
  expect(await refusalOf(LIMITS[name] + 1)).toContain(message);
});

const say = (body: string, records = [started(), baseline()]) =>
  step(records, { run: ACTIVE, github: { remarks: [remark(1, body)] } });

test("a comment past a limit gets one reply, runs nothing, keeps its earlier guidance, and can be corrected", () => {
  const deep = `/loop pause\n\n${"- ".repeat(30_000)}a`;
  const refused = say(deep, say("Try dropout").all);
  expect(refused.after).toMatchObject({ status: "running", steering: { guidance: [{ text: "Try dropout" }] } });
  const [notice] = refused.after.publishing.notices;
  expect(noticeText(refused.after, notice)).toMatch(
    /Nothing in this comment was read.*nests more than 50.*Put pasted output/,
  );
  expect(say(deep, refused.all).after.publishing.notices).toHaveLength(1);
  expect(say("/loop pause", refused.all).after.status).toBe("paused");
});

test("a full memory page refuses one more entry, so it stays readable", () => {
  const page = many(LIMITS.memoryPageEntries, (at) => `- ${at}\n`).join("");
  const pages = new Pages({ "LEARNINGS.md": page });
  expect(() => pages.update(0, (draft) => remember(draft, "Try: dropout", { by: "a" }))).toThrow("Remove some");
});

test("an agent's session files are read up to the limit in all", () => {
  const home = scratchDir();
  writeFiles(home, { "sessions/a": Buffer.alloc(LIMITS.agentRecordBytes - 1), "sessions/b": "1" });
  const read = () => readFolderInside(home, "sessions", LIMITS.agentRecordBytes);
  expect(read()).toHaveLength(2);
  writeFiles(home, { "sessions/b": "12" });
  expect(read()).toHaveLength(1);
});

test("an intent file without an end is refused", () =>
  expect(readIntentFile("/dev/zero", ".")).rejects.toThrow("/dev/zero is over 300 KB"));

describe("a small input that stands for a huge one is refused", () => {
  const doubling = (form: string) =>
    `a0: &a0 { b: 1 }\n${many(45, (at) => `a${at + 1}: &a${at + 1} ${form.replaceAll("%", `*a${at}`)}`).join("\n")}`;

  test.each([doubling("[%, %]"), doubling("{ <<: [%, %] }"), "a: &a [*a]", "a: &a { <<: *a }"])(
    "in YAML (%#)",
    (source) => {
      expect(() => parseConfig(source)).toThrow("Write the values out");
      expect(labelIn(Buffer.from(source))).toBe("research");
    },
  );

  test("in Markdown", () =>
    expect(readMessage(`[a]: ${"b".repeat(30_000)}\n\n${"![a] ".repeat(7000)}`).problem).toContain(
      "Use fewer or shorter links",
    ));
});

describe("what once took minutes, or ended the process, is read", () => {
  const filled = (piece: string) => piece.repeat(65_536 / piece.length);

  test.each(["a\n=\n", "- a\n", "a [32m ", "![", "1 - *a_ "])("a comment full of %j", (piece) => {
    const body = `/loop stop\n\n${filled(piece)}`.trim();
    expect(readMessage(body)).toMatchObject({ commands: [{ verb: "stop" }], text: filled(piece).trim() });
  });

  test.each([
    `METRIC ${"a====== ".repeat(23)}b loss=7`,
    `{"loss": ${nested(100_000)}}`,
    `{"loss":${" ".repeat(1e6)}7}`,
  ])("a log line (%#)", (line) => {
    expect(readFrom(`${line}\nloss: 1\n`).value).toBe(1);
  });
});
