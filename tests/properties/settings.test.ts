import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { alarmIn, alarmName } from "../../src/app/alarm.ts";
import { attempt, InputError } from "../../src/engine/base/errors.ts";
import { sizeBytes } from "../../src/engine/config/fields.ts";
import { parseConfig } from "../../src/engine/config/file/parse.ts";
import { configSchema } from "../../src/engine/config/schema.ts";
import { partitionsIn } from "../../src/engine/setup/cluster/pure/slurm.ts";
import { lineEnd, listOf, oneOf, property, soup, whole } from "./support.ts";

const EVALUATION = "evaluations:\n  default:\n    edit: a\n    run: b\n    metric: loss\n    direction: minimize\n";
const configWith = (lines: string) => parseConfig(`${EVALUATION}${lines}\n`, "file");

describe("a setting", () => {
  const typed = oneOf("007", "3.10", "1e-4", "0x1F", "2024", "True", "gpu");

  property(
    "that is text is kept as it was typed, whatever YAML would make of it",
    fc.tuple(typed, oneOf("", '"', "'")),
    ([text, quote]) => {
      const it = quote + text + quote;
      const { evaluations, agent, executor, tracking } = configWith(
        `    vars: { A: ${it} }\n    read: { key: ${it} }\nagent: { args: [-t, ${it}] }\n` +
          `executor: { kind: slurm, host: ${it}, args: [-A, ${it}] }\ntracking: { mlflow: "http://a", experiment: ${it} }`,
      );
      const { vars, read } = evaluations.default;
      const all = [vars.A, read.key, agent.args[1], executor.host, executor.args[1], tracking.experiment];
      expect(all).toEqual(all.map(() => text));
    },
    40,
  );

  const PLACES = [
    "executor: { kind: slurm, args: [%] }",
    "executor: { kind: ssh, hosts: [%] }",
    "tracking: { mlflow: % }",
    "sandbox: { hosts: [%] }",
    "sandbox: { memory: % }",
    "budget: { daily: { hours: % } }",
    "    read: { pattern: % }",
    "    read: { file: % }",
    "    curves: %",
    "    vars: { A: % }",
  ];
  const text = soup([..."-=:/@?#*()[]\\$%., \n", "--mem", "--wait", "http://", "a.org", "5", "GB", "h", "(\\S+)"], 5);

  property(
    "of any text parses again to itself, or is refused by its name",
    fc.tuple(oneOf(...PLACES), text),
    ([place, value]) => {
      const result = attempt(() => configWith(place.replace("%", () => JSON.stringify(value))));
      if (result instanceof InputError) expect(result.message).toMatch(new RegExp(`^file:7: \\S*${/\w+/.exec(place)}`));
      else expect(configSchema.parse(result)).toEqual(result);
    },
    600,
  );

  property(
    "is a size in any case and spacing, decimal only with a plain B",
    fc.tuple(whole(1, 9999), whole(0, 3), oneOf("B", "iB", "i", ""), oneOf("", " "), fc.boolean()),
    ([amount, power, unit, gap, isLower]) => {
      const written = `${amount}${gap}${"KMGT"[power]}${unit}`;
      const { memory } = configWith(`sandbox: { memory: ${isLower ? written.toLowerCase() : written} }`).sandbox;
      expect(sizeBytes(memory, 1)).toBe(amount * (unit === "B" ? 1000 : 1024) ** (power + 1));
    },
    50,
  );

  test.each([
    ['    read: { pattern: "loss (\\S+)" }', "in single quotes"],
    ['    read: { pattern: "\\bloss ([0-9.]+)" }', "is a backspace"],
    ["    read:\n      pattern: r'loss (\\S+)'", "Take the r away"],
    ["    read: { pattern: 'loss (?P<value>\\S+)' }", "without a name"],
    ["    read: { pattern: '(?i)loss (\\S+)' }", "takes no flags"],
    ["    read: { pattern: '\\Aloss (\\S+)' }", "Write ^ and $"],
    ["    read: { pattern: 'loss ([[:digit:].]+)' }", "in place of a class"],
    ["    read: { file: out/$LOOPWRIGHT_SEED/result.json }", "Nothing is expanded"],
  ])("%j, which would never find the metric, is refused", (line, fix) => expect(() => configWith(line)).toThrow(fix));

  test.each([
    "    vars: { WANDB_API_KEY: % }",
    "    vars: { HF_TOKEN: [%] }",
    "    env: [HF_TOKEN=%]",
    "    env: { HF_TOKEN: % }",
    "agent: { env: [OPENAI_API_KEY=%] }",
    "tracking: https://ada:%@lab.example",
    'tracking: { mlflow: { uri: "https://ada:%@lab.example" } }',
  ])("the secret in %j is not repeated", (line) =>
    expect(() => configWith(line.replace("%", "0123456789abcdef"))).toThrow(/^(?!.*0123).*may hold a secret/s),
  );

  test("a time-out may be in days", () => {
    expect(configWith("    timeout: 14 days").evaluations.default.timeout).toBe("14 days");
    expect(() => configWith("    timeout: 15d")).toThrow("at most 14 days");
  });
});

property(
  "sinfo's listing gives each partition that is up, with the GPUs of all its kinds of node",
  fc.tuple(listOf(fc.tuple(oneOf("up", "down"), listOf(oneOf("gpu:a100:4", "gpu:8"), 0, 2)), 0, 4), lineEnd),
  ([partitions, end]) => {
    const lines = partitions.flatMap(([state, gpus], at) =>
      ["(null)", ...gpus.map((it) => `${it}(S:0-1),mps:100`)].map(
        (it) => `p${at}${at ? "" : "*"}|${state}|${it}${end}`,
      ),
    );
    expect(partitionsIn(lines.join(""))).toEqual(
      partitions.flatMap(([state, gpus], at) =>
        state === "up" ? { name: `p${at}`, isDefault: at === 0, gpus: [...new Set(gpus)] } : [],
      ),
    );
  },
);

property("an alarm reads back from its name", fc.tuple(whole(0, 2 ** 31 - 1), fc.boolean()), ([seconds, replaces]) => {
  const alarm = { untilMs: seconds * 1000, replaces };
  expect(alarmIn(alarmName(alarm))).toEqual(alarm);
});
