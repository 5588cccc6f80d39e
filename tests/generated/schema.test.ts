import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { configJsonSchema, schemaText } from "../../src/engine/config/file/json-schema.ts";
import { parseConfig } from "../../src/engine/config/file/parse.ts";
import { ROOT } from "../support/project.ts";
import { configKeys, STALE } from "./sources.ts";

const validate = new Ajv({ strict: true, allowUnionTypes: true }).compile(configJsonSchema());
const faultsOf = (text: string) => (validate(parse(text)) ? [] : validate.errors.map(({ keyword }) => keyword));
const evaluation = (keys: string) => `evaluations: { default: { edit: [a.py], run: sh a.sh, ${keys} } }`;

test("loopwright.schema.json is fresh", async () => {
  await expect(schemaText(), STALE).toMatchFileSnapshot(join(ROOT, "loopwright.schema.json"));
});

test("every key has a description", () => {
  expect(configKeys().flatMap(({ path, node }) => (node.description ? [] : [path]))).toEqual([]);
});

test.each(readdirSync(join(ROOT, "examples")))("the %s example is valid", (name) => {
  expect(faultsOf(readFileSync(join(ROOT, "examples", name, ".github/loopwright.yml"), "utf8"))).toEqual([]);
});

test.each([
  "evaluations: { default: { edit: 'a.py, b.py', guards: pytest -q } }",
  "budget: { hours: 90 minutes, usd: $20, daily: { tokens: 2M } }",
  "runs-on: gpu",
  "agent: { args: [--depth, 3] }",
  "policy: { actions: { edit-reward: deny }, paths: { edit-reward: a.py } }",
  evaluation("metric: loss, direction: minimize, noise: 0.1, limits: { seconds: { max: 110% } }"),
])("the schema and the parser both accept %s", (text) => {
  expect(() => parseConfig(text)).not.toThrow();
  expect(faultsOf(text)).toEqual([]);
});

test.each([
  ["evaluation: {}", "additionalProperties"],
  ["evaluations: { default: { run: sh a.sh } }", "required"],
  [evaluation("metric: loss, direction: sideways"), "enum"],
  [evaluation("timeout: 600"), "type"],
  [evaluation("gpus: -1"), "minimum"],
  [evaluation("env: [KEY=1]"), "pattern"],
  ["agent: claude", "type"],
  ["agent: { tune: { file: a.json, parameters: { a: { choices: sgd } } } }", "type"],
  ["budget: { rounds: 1.5 }", "type"],
  ["policy: { actions: { edit-rewards: deny } }", "enum"],
  ["version: 2", "const"],
])("the schema and the parser both refuse %s", (text, keyword) => {
  expect(() => parseConfig(text)).toThrow(/loopwright.yml:1/);
  expect(faultsOf(text)).toContain(keyword);
});

test.each(["actions: { edit-rewards: deny }", "paths: { edit-rewards: a.py }"])(
  "policy.%s gets a suggestion",
  (text) => {
    expect(() => parseConfig(`policy: { ${text} }`)).toThrow('Did you mean "edit-reward"?');
  },
);
