import { describe, expect, it } from "vitest";
import type { Value } from "../../../../src/engine/config/tune-space.ts";
import { readParameters, writeParameters } from "../../../../src/engine/search/tune/parameter-file.ts";

const RANGE = { min: 0, max: 1 };

// The file, its text with the value between « and », the name, what is read, what is written, and how that is spelled.
const EDITS: [string, string, string, Value, Value, string][] = [
  ["p.json", '\uFEFF{\r\n\t"b": 1, // why\r\n\t"lr": «0.1»\r\n}\r\n', "lr", 0.1, 0.25, "0.25"],
  ["p.json", '{ "lr": 1, "optim": { "lr": «0.5» } }', "optim.lr", 0.5, 1, "1.0"],
  ["p.json", '{ "optim.kind": «"sgd"» }', "optim.kind", "sgd", 'a"b', '"a\\"b"'],
  ["p.json", '{ "betas": [0.9, «0.99»] }', "betas.1", 0.99, 0.95, "0.95"],
  ["p.yml", "\uFEFF# top\r\noptim:\r\n    lr:   «3e-4»  # why\r\n", "optim.lr", 3e-4, 1e-7, "1.0e-7"],
  ["p.yaml", "optim: { lr: &rate «0.1», other: *rate }", "optim.lr", 0.1, 2, "2.0"],
  ["p.yaml", "steps: «1_000»\n", "steps", 1000, 20, "20"],
  ["p.yaml", "kind: «sgd»\n", "kind", "sgd", "adam", "adam"],
  ["p.yaml", "kind: «sgd»\n", "kind", "sgd", "no", '"no"'],
  ["p.yaml", "kind: «'sgd'»\n", "kind", "sgd", "it's", "'it''s'"],
  ["p.yaml", "amp: «yes»\n", "amp", true, false, "false"],
  ["t.py", "\uFEFFLR = «3e-4»  # was LR = 1\r\nMAX_LR = 1\r\n", "LR", 3e-4, 0.002, "0.002"],
  ["t.py", "LR = «0.1»", "LR", 0.1, 1, "1.0"],
  ["t.py", "@dataclass\nclass C:\n    lr: float = «1»\n", "lr", 1, 2, "2.0"],
  ["t.py", "BATCH = «2**19» # tokens", "BATCH", 524288, 1024, "1024"],
  ["t.py", "BATCH = «64 * 1_024»", "BATCH", 65536, 8, "8"],
  ["t.py", "KIND = «'a#b'»  # it's fine", "KIND", "a#b", "adam", "'adam'"],
  ["t.py", "AMP = «True»", "AMP", true, false, "False"],
  ["t.py", 'MODE = «"off"»', "MODE", "off", true, "True"],
  ["t.py", '"""Try\nLR = 5\n"""\n# LR = 6\nLR = «-.5»\nif LR == 1: pass\n', "LR", -0.5, 0.5, "0.5"],
  ["t.py", "lr = «0.1»\nlr = lr * gpus\nf(\n    lr=config.lr,\n)\n", "lr", 0.1, 0.2, "0.2"],
  ["t.py", "config = dict(\n    lr=«0.1»,\n)\n", "lr", 0.1, 0.2, "0.2"],
  ["t.ts", "/*\nLR = 1\n*/\nexport const LR: number = «0.1»; // why", "LR", 0.1, 1, "1"],
  ["t.mjs", "const AMP = «false»;", "AMP", false, true, "true"],
  ["t.cu", "static const float LR = «0.1f»;", "LR", 0.1, 1, "1.0f"],
  ["t.rs", "pub const LR: f64 = «1e-3»;", "LR", 0.001, 3, "3.0"],
  ["t.R", "amp <- «TRUE»", "amp", true, false, "FALSE"],
  ["t.toml", '[optim]\nkind = «"sgd"» # why', "kind", "sgd", "adam", '"adam"'],
  ["t.sh", "export LR=«0.1» # why", "LR", 0.1, 0.5, "0.5"],
  ["t.sh", 'LR=«"0.1"» python train.py', "LR", 0.1, 0.5, '"0.5"'],
  [".env", "KIND=«sgd»", "KIND", "sgd", "a $b", "'a $b'"],
  [".env", "LEVEL=«1»", "LEVEL", "1", "2", "2"],
];

describe.each(EDITS)("%s: %j", (file, marked, name, before, after, spelling) => {
  const text = marked.replace(/[«»]/g, "");

  it("reads the value, and changes nothing but it", () => {
    const space = { [name]: typeof before === "number" ? RANGE : { choices: [before, after] } };
    expect(readParameters(file, text, space)).toEqual({ ok: true, point: { [name]: before } });
    const expected = marked.replace(/«.*»/, () => spelling);
    expect(writeParameters(file, text, { [name]: after })).toEqual({ ok: true, text: expected });
    expect(readParameters(file, expected, space)).toEqual({ ok: true, point: { [name]: after } });
    expect(writeParameters(file, text, { [name]: before })).toEqual({ ok: true, text });
  });
});

it("writes several values of other lengths at once", () => {
  expect(writeParameters("t.py", "A = 1\nB = 22222\nC = 3\n", { C: 4, A: 1000, B: 2 })).toEqual({
    ok: true,
    text: "A = 1000\nB = 2\nC = 4\n",
  });
});

it.each([
  ["t.py", "EPOCHS = 1\nLR_ = 1", /^t.py: LR is not set here.*the nearest is LR_\.$/],
  ["p.yml", "x: 1\noptim:\n  LR: 1", /the nearest is optim\.LR\.$/],
  ["p.json", "{}", /^p.json: LR is not set here\. Add it with its starting value\.$/],
  ["t.py", "LR = 1\nif big:\n    LR = 2", /^t.py:3: LR is set here and on line 1\. Set it once/],
  ["t.py", "LR = 1\nif big: LR = 2", /^t.py:2: LR is set here and on line 1/],
  ["t.py", "LR = 1\nLR = args.LR", /^t.py:2: LR is set here and on line 1/],
  ["t.py", 'LR = 1\nLR = float(environ["LR"])', /^t.py:2: LR is set here and on line 1/],
  ["p.json", '{ "LR": 1,\n"LR": 2 }', /^p.json:2: LR is set here and on line 1/],
  ["t.py", "\nLR = 100 // 3", /^t.py:2: LR is 100 \/\/ 3\. Write a plain number/],
  ["t.py", "LR = 1, 2", /LR is 1, 2\. Write a plain/],
  ["t.py", "LR = max(1, 2)", /LR is max\(1, 2\)\. Write a plain/],
  ["t.py", 'LR = "0.1"', /LR is "0.1"\. Write a number, or give it choices\./],
  ["t.sh", "LR=$1", /LR is \$1\. Write a plain/],
  ["p.yml", "a: &a 1\nLR: *a", /^p.yml:2: LR is \*a\. Write a plain/],
  ["p.yml", "LR:\n", /^p.yml:1: LR is empty\. Write a plain/],
  ["p.yml", "LR: 1\n---\nLR: 2", /^p.yml:2: a second YAML document/],
  ["p.yml", "LR: 1\nLR: 2", /^p.yml:2: this is not valid YAML/],
  ["p.json", '{ "LR": 1\n"b": 2 }', /^p.json:2: this is not valid JSON \(comma expected\)/],
])("refuses %s: %j", (file, text, problem) => {
  expect(readParameters(file, text, { LR: RANGE })).toEqual({ ok: false, problem: expect.stringMatching(problem) });
});

it("refuses to write a value that would be read back as another", () => {
  expect(writeParameters("t.sh", "KIND=a", { KIND: "it's" })).toEqual({
    ok: false,
    problem: expect.stringContaining('t.sh:1: KIND cannot hold "it\'s"'),
  });
});
