import { describe, expect, test } from "vitest";
import { parseConfig, pickConfig } from "../../../src/engine/config/file/parse.ts";
import { readFrom } from "../../support/reading.ts";

const CLEAN = `evaluations:
  default:
    edit: [train.py, "src/{a,b}.py"]
    run: python train.py
    metric: acc
    direction: minimize
    target: 0.95
    review: false
    limits: { mb: { max: 60000 } }
budget: { rounds: 1000, hours: 2, usd: 20 }
runs-on: [self-hosted, gpu]
`;

describe("configuration", () => {
  test.each([
    ["a mark and CRLF", Buffer.from(`\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`)],
    ["UTF-16", Buffer.from(`\uFEFF${CLEAN}`, "utf16le")],
    ["no-break spaces", Buffer.from(CLEAN.replaceAll(" ", "\u00a0"))],
  ])("is the same in a .yaml file with %s", (_, bytes) =>
    expect(pickConfig(new Map([[".github/loopwright.yaml", bytes]]), "here")).toEqual(parseConfig(CLEAN)),
  );

  test.each([
    ["minimize", "Minimise"],
    ["minimize", "MIN"],
    ["0.95", '"0.95"'],
    ["false", "No"],
    ["60000", '"60,000"'],
    ["{ rounds: 1000, hours: 2, usd: 20 }", "\n  rounds: 1,000\n  hours: 2 hours\n  usd: $20"],
    ["[self-hosted, gpu]", "self-hosted, gpu"],
    ['[train.py, "src/{a,b}.py"]', "train.py, src/{a,b}.py"],
    ['[train.py, "src/{a,b}.py"]', "|\n      train.py\n      src/{a,b}.py"],
  ])("reads %j when it is written %j", (clean, written) =>
    expect(parseConfig(CLEAN.replace(clean, () => written))).toEqual(parseConfig(CLEAN)),
  );

  test.each([
    ["1000", "1,000", ":10: 000 reads as a key without a value"],
    ["60000", "60,000", ":9: 000 reads as a key without a value"],
    ["usd: 20", "usd:20", "usd:20 reads as a key without a value"],
    ["1000", "1.000", "rounds is 1.000. Its point is ambiguous"],
    ["hours: 2", 'hours: "1,5"', 'budget.hours is "1,5". Its comma is ambiguous'],
    ["0.95", "95%", "95 if it prints 95%, or else 0.95"],
    ["python train.py", "“python train.py”", ":4: “python train.py” is in curly quotes"],
    ["evaluations:", "```yaml\nevaluations:", "Remove the ``` lines"],
  ])("names the ambiguity when %j is written %j", (clean, written, message) =>
    expect(() => parseConfig(CLEAN.replace(clean, written))).toThrow(message),
  );
});

test.each([
  ["\x1b[1meval/return\x1b(B\x1b[m:   \x1b[32m1e-3\x1b(B\x1b[m\r\n", 0.001],
  [" 10%|█ | eval/return=1\r100%|██| eval/return=2\r\x1b[Keval/return: tensor(0.53)\n", 0.53],
  ["1/2 - eval/return: 1\b\b\b\beval/return: 93.1%\n", 93.1],
  ["eval/return: −12.5±0.3\n", -12.5],
  ["eval/return: Decimal('0.5')\n", 0.5],
  ["INFO:root:eval/return: 4\n", 4],
  ["12:00:01 INFO eval/return: 4\n", 4],
  ["[rank0]: eval/return: 4\n", 4],
  ["INFO:root:eval/return: 4\nINFO:root:eval/return: 5\n", 5],
])("the log %j reports %d", (log, value) => {
  expect(readFrom(log, "eval/return").value).toBe(value);
});
