import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { sizeBytes } from "../../../src/engine/config/fields.ts";
import { parseConfig } from "../../../src/engine/config/file/parse.ts";
import { hostsSchema, lineAllowing } from "../../../src/engine/config/hosts.ts";
import { evaluationSchema, sandboxSchema } from "../../../src/engine/config/schema.ts";

const problemWith = (schema, value) => schema.safeParse(value).error?.issues[0].message;

test.each([
  [" HuggingFace.co. ", "huggingface.co"],
  ["https://huggingface.co/datasets/x", "huggingface.co"],
  ["http://localhost:5000/", "localhost:5000"],
  ["http://localhost", "localhost:80"],
  ["*.hf.co", "*.hf.co"],
  ["bücher.example", "xn--bcher-kva.example"],
  ["[::1]:5000", "[::1]:5000"],
])("the host %j is %j", (written, host) => {
  expect(hostsSchema.parse([written])).toEqual([host]);
});

test.each([
  [{ hosts: ["localhost"] }, "Add the port"],
  [{ hosts: ["*"] }, "network: true"],
  [{ hosts: ["10.0.0.0/8"] }, "Write a host"],
  [{ hosts: ["a.org:70000"] }, "Write a host"],
  [{ hosts: [{ localhost: 5000 }] }, "Write a host"],
  [{ memory: 64 }, "with its unit"],
  [{ disk: "0GB" }, "with its unit"],
])("%j is refused", (sandbox, fix) => {
  expect(problemWith(sandboxSchema, sandbox)).toContain(fix);
});

test("a host parses again to itself, and the line that allows it can be pasted", () => {
  const hosts = fc.oneof(
    fc.domain(),
    fc.ipV4(),
    fc.ipV6().map((it) => `[${it}]:8080`),
    fc.string(),
    fc.constantFrom("true", "null", "1e3"),
  );
  const property = fc.property(hosts, (written) => {
    const parsed = hostsSchema.safeParse([written]).data ?? [];
    expect(hostsSchema.parse(parse(lineAllowing("sandbox", parsed)).sandbox.hosts)).toEqual(parsed);
  });
  fc.assert(property, { seed: 17, numRuns: 300 });
});

test("sizes are read as their tools write them", () => {
  expect(["64GB", "64 gb", "1.5TB", "512MiB", "64G", "2Gi", "25%"].map((size) => sizeBytes(size, 80))).toEqual([
    64e9,
    64e9,
    1.5e12,
    2 ** 29,
    2 ** 36,
    2 ** 31,
    20,
  ]);
});

const withVars = (vars, more = {}) => ({ edit: "a", run: "b", vars, ...more });

test("vars are text, as they were typed", () => {
  const typed = { A: "007", B: "True", C: "", D: "3.10", E: "1e-4", F: "0,1", PAD_TOKEN: "<|endoftext|>" };
  const lines = Object.entries(typed).map(([name, value]) => `      ${name}: ${value}\n`);
  const { evaluations } = parseConfig(
    `evaluations:\n  default:\n    edit: a\n    run: b\n    vars:\n${lines.join("")}`,
  );
  expect(evaluations.default.vars).toEqual(typed);
});

test.each([
  [withVars({ A: [1] }), "one value"],
  [withVars({ WANDB_API_KEY: "abcdef123456789" }), "under env"],
  [withVars(["A=1"]), "names with their values"],
  [withVars({ "A-B": "1" }), "letters, digits"],
  [withVars({ OPENAI_API_KEY: "x" }), "model key"],
  [withVars({ GH_TOKEN: "x" }), "GitHub token"],
  [withVars({ LOOPWRIGHT_SEED: 1 }), "sets this variable itself"],
  [withVars({ DATA: "$HOME/data" }), "Nothing is expanded"],
  [withVars({ A: "1" }, { env: ["A"] }), "under env too"],
])("%j is refused", (evaluation, fix) => {
  expect(problemWith(evaluationSchema, evaluation)).toContain(fix);
});
