import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { durationMs } from "../../../src/engine/base/duration.ts";
import { decodeText } from "../../../src/engine/base/text/formats.ts";
import { labelIn, parseConfig, pickConfig } from "../../../src/engine/config/file/parse.ts";
import { checkPlan, freezeSettings, settingsSchema } from "../../../src/engine/config/settings.ts";
import { ROOT } from "../../support/project.ts";

const SMALLEST = "evaluations:\n  default:\n    edit: [train.py]\n    run: python train.py\n";
const problem = (text: string) => {
  try {
    parseConfig(text, "c.yml");
  } catch (error) {
    return error.message;
  }
  return "accepted";
};

test("edit and one way to judge are enough", () => {
  expect(parseConfig(SMALLEST)).toMatchObject({
    label: "research",
    budget: { rounds: 50, hours: 12 },
    sandbox: { kind: "auto" },
  });
  expect(parseConfig("evaluations: { tests: { edit: src, guards: pytest } }").evaluations.tests).toMatchObject({
    edit: ["src"],
    guards: ["pytest"],
  });
});

describe("a problem gives file, line, value and fix", () => {
  test.each([
    [
      "    metric: loss\n    direction: lower\n",
      'c.yml:6: evaluations.default.direction is "lower". Write "minimize" or "maximize".',
    ],
    ["    metirc: loss\n", 'c.yml:5: evaluations.default.metirc is not a known key. Did you mean "metric"?'],
    ["runs_on: gpu\n", 'c.yml:5: runs_on is not a known key. Did you mean "runs-on"?'],
    ["metric: loss\n", "c.yml:5: metric is not a known key. Move it under evaluations.<name>."],
    ["    metric: loss\n", 'c.yml:5: evaluations.default.metric is "loss". Add "direction: minimize"'],
    ["    timeout: 600\n", "c.yml:5: evaluations.default.timeout is 600. Write a time with its unit"],
    ["    timeout: soon\n", 'timeout is "soon". Write a time'],
    ["    target: 1\n", "c.yml:5: evaluations.default.target is 1. Add the metric"],
    [
      "    guards:\n      - ok\n      - true\n",
      "c.yml:7: evaluations.default.guards[1] is true. Write a shell command",
    ],
    ["    limits: { mb: 5 }\n", "c.yml:5: evaluations.default.limits.mb is 5. Write a bound"],
    ["    env: [GITHUB_TOKEN]\n", "never gets a GitHub token"],
    ["    env: [ANTHROPIC_API_KEY]\n", "never gets a model key"],
    ["budget: { rounds: 0 }\n", "c.yml:5: budget.rounds is 0. Write a whole number from 1."],
    ["budget: { hours: .inf }\n", "budget.hours is Infinity. Write a number above 0."],
    ["budget: 5\n", "c.yml:5: budget is 5. Write keys under it: rounds, hours, usd"],
    ["agent: { driver: command }\n", 'c.yml:5: agent.driver is "command". Add the key command'],
    [
      "agent:\n  tune:\n    file: p.json\n    parameters:\n      lr: { min: 0, mx: 1 }\n",
      'c.yml:9: agent.tune.parameters.lr.mx is not a known key. Did you mean "max"?',
    ],
    ["version: 2\n", "c.yml:5: version is 2. Write 1, or update Loopwright."],
    ["    run: again\n", 'c.yml:5: "run: again" is not valid YAML'],
    ["\tlabel: x\n", "Indent with spaces."],
    ["    guards: [*.py]\n", 'c.yml:5: *.py reads as a YAML alias. Write "*.py", in quotes.'],
  ])("%j", (tail, message) => expect(problem(SMALLEST + tail)).toContain(message));

  test("an empty file, a missing edit list, and paths that leave the repository", () => {
    expect(problem("")).toContain("c.yml:1: the file sets nothing");
    expect(problem("evaluations:\n  default:\n    run: x\n")).toContain(
      "c.yml:2: evaluations.default.edit is missing. List the files",
    );
    expect(problem(SMALLEST.replace("train.py", "../x"))).toContain('c.yml:3: evaluations.default.edit[0] is "../x"');
  });

  test("every problem is listed, in the file's order", () => {
    expect(problem(`lable: x\n${SMALLEST}budget: { rounds: -1 }\n`).match(/^c.yml:\d/gm)).toEqual([
      "c.yml:1",
      "c.yml:6",
    ]);
  });

  test("an alias bomb is refused", () => {
    const levels = Array.from({ length: 9 }, (_, n) => `k${n + 1}: &k${n + 1} [${`*k${n}, `.repeat(9)}*k${n}]`);
    expect(problem(["k0: &k0 [x]", ...levels].join("\n"))).toContain("without aliases");
  });
});

test("files read the same as editors save them", () => {
  const windows = `\uFEFF${SMALLEST.replaceAll("\n", "\r\n")}sandbox:\r\n`;
  for (const bytes of [Buffer.from(windows), Buffer.from(windows, "utf16le")])
    expect(parseConfig(decodeText(bytes))).toEqual(parseConfig(SMALLEST));
  const file = Buffer.from(SMALLEST);
  expect(() =>
    pickConfig(
      new Map([
        ["a.yml", file],
        ["a.yaml", file],
      ]),
      "here",
    ),
  ).toThrow("Delete one");
  expect(() => pickConfig(new Map(), "here")).toThrow("is missing from here");
});

test("the label is known even when the rest is broken", () => {
  expect(labelIn(Buffer.from("label: tune\nbudget: [\n"))).toBe("tune");
  expect(labelIn(undefined)).toBe("research");
});

test("an evaluation is chosen by name, and an unclear choice is refused", () => {
  const config = parseConfig("evaluations: { fast: { edit: a, run: a }, full: { edit: b, run: b } }");
  expect(freezeSettings(config, "full").evaluation.run).toBe("b");
  expect(() => freezeSettings(config, undefined)).toThrow('"evaluation: fast"');
  expect(() => freezeSettings(config, "ful")).toThrow('Did you mean "full"');
  expect(() => freezeSettings(config, "constructor")).toThrow("no evaluation called");
});

test("a dollar budget that cannot be enforced is refused", () => {
  const config = parseConfig(`${SMALLEST}agent: { command: x }\nbudget: { usd: 5 }`);
  expect(() => checkPlan(freezeSettings(config, undefined), config.budget)).toThrow("cannot be enforced");
});

test.each(readdirSync(`${ROOT}/examples`))("the example %s is valid, and its settings survive the ledger", (name) => {
  const config = parseConfig(readFileSync(`${ROOT}/examples/${name}/.github/loopwright.yml`, "utf8"));
  const settings = freezeSettings(config, undefined);
  checkPlan(settings, config.budget);
  expect(settingsSchema.parse(JSON.parse(JSON.stringify(settings)))).toEqual(settings);
});

test("durations", () => {
  expect(["90s", "1h30m", "2 hours", "1.5m"].map(durationMs)).toEqual([90_000, 5_400_000, 7_200_000, 90_000]);
  expect(["10", "0s", "-1m", "3 weeks", ""].map(durationMs)).toEqual(Array(5).fill(Number.NaN));
});
