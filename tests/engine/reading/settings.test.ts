import { expect, test } from "vitest";
import { parseConfig } from "../../../src/engine/config/file/parse.ts";
import { NumberChecks } from "../../../src/engine/evaluation/local/numbers.ts";
import { checkRange } from "../../../src/engine/records/measurement.ts";

const configWith = (line: string) =>
  parseConfig(
    `evaluations:\n  default:\n    edit: [a]\n    run: a\n    metric: loss\n    direction: minimize\n    ${line}\n`,
  );

test.each([
  ["read: { pattern: 'loss \\S+' }", "It has 0 groups"],
  ["read: { pattern: '(val|test) loss (\\S+)' }", "It has 2 groups"],
  ["read: { pattern: 'loss (\\S+' }", "Unterminated group"],
  ["read: { pattern: 'Test\\nloss (\\S+)' }", "one line at a time"],
  [`read: { pattern: '${"a".repeat(500)}(b)' }`, "at most 500 characters"],
  ["read: { pattern: '(a)', key: b }", "each says where to look"],
  ["read: { window: 20 }", "take: mean"],
  ["read: { take: max }", '"last", "best", "mean" or "median"'],
  ["read: { file: ../metrics.json }", "from the repository's root"],
  ["read: metrics.json", "{ file: out/metrics.json }"],
  [`curves: [${[..."abcdefghijklmnopq"]}]`, "at most 16"],
  ["limits: { measured.second: { max: 1 } }", '"measured.seconds"'],
  ["limits: { measured.seconds: { max: 1, read: { take: best } } }", "measures this number itself"],
])("%s is refused with its line and the fix", (line, fix) => {
  expect(() => configWith(line)).toThrow(fix);
  expect(() => configWith(line)).toThrow("loopwright.yml:7:");
});

test.each([
  ["measured.seconds", 0.02, 0.4, "passed"],
  ["measured.seconds", 100, 157, "passed"],
  ["measured.seconds", 100, 159, "failed"],
  ["measured.seconds", 1, 3, "failed"],
  ["measured.memory_mb", 100, 151, "failed"],
  ["seconds", 100, 151, "failed"],
])("at 150%% of a baseline, %s from %d to %d has %s", (name, baseline, value, status) =>
  expect(checkRange(name, value, { max: "150%" }, baseline).status).toBe(status),
);

test.each([
  ["max: 0", 0],
  ["max: 5", 0],
  ["min: 0", 3],
])("the best value under a limit of %s is %d", (bound, best) => {
  const evaluation = configWith(`limits: { misses: { ${bound}, read: { take: best } } }`).evaluations.default;
  const checks = new NumberChecks(evaluation, {}, null, String);
  checks.readings.follow({ command: "run", stream: "stdout" }).text("misses: 3\nmisses: 0\nmisses: 1\n", 0);
  expect(checks.numbers().metrics.misses).toBe(best);
});
