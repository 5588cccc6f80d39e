import fc from "fast-check";
import { expect, test } from "vitest";
import { LIMITS } from "../../src/engine/base/limits.ts";
import { metricEditsIn } from "../../src/engine/policy/metric/changes.ts";
import { oneOf, property, soup } from "./support.ts";

const SOUGHT = { name: "loss", follows: false, isInFile: true, shape: undefined, opensLine: false };
const editsIn = (path: string, before: string, after: string) =>
  metricEditsIn(new Map([[path, before]]), new Map([[path, after]]), SOUGHT);

const path = oneOf("a.py", "a.js", "a.sh", "a.c", "a.jl", "a.lua");
const code = soup(
  [
    ..."()[]{}\"'`\\\n\r ,;:=*%$#./<-1\uE000",
    ...[
      "loss",
      "loss: ",
      "print(",
      'f"',
      '"""',
      "${",
      "$(",
      "/*",
      "//",
      "echo ",
      "awk ",
      "def f",
      "return ",
      ".format(",
    ],
    ...["%f", "{}", "round(", "=>", "loss = ", 'print("loss", loss)\n'],
  ],
  40,
);

property(
  "any text can be read, and blank lines before it change nothing",
  fc.tuple(path, code),
  ([path, text]) => expect(editsIn(path, text, `\n\n${text}`)).toEqual([]),
  1000,
);

property(
  "no text after a statement hides a change to it",
  fc.tuple(path, code),
  ([path, text]) =>
    expect(editsIn(path, `print("loss", v);\n${text}`, `print("loss", v / 7);\n${text}`)).not.toEqual([]),
  500,
);

const REPORT = 'print("loss", loss)\n';

test.each([
  ["a.py", "("],
  ["a.py", 'f"{'],
  ["a.py", '"loss", '],
  ["a.py", '"%f", '],
  ["a.py", "float("],
  ["a.py", "loss = "],
  ["a.py", "loss *= 2\n"],
  ["a.py", `loss = f(loss)\n${REPORT}def f(loss):\n  return f(loss)\n`],
  ["a.js", "{\n"],
  ["a.js", "(/"],
  ["a.js", "x +\n \n"],
  ["a.sh", 'echo "$('],
])("%s full of %j is read in moments", (path, piece) => {
  const started = performance.now();
  expect(
    editsIn(path, REPORT, `print(${piece.repeat(100_000 / piece.length)}`.slice(piece.endsWith("\n") ? 6 : 0)),
  ).not.toEqual([]);
  expect(performance.now() - started).toBeLessThan(5000);
});

test("padding a file past the limit does not hide a change", () => {
  const padded = (text: string, length: number) => `${text}#`.padEnd(length);
  expect(editsIn("a.py", REPORT, padded(REPORT, LIMITS.metricCodeLength))).toEqual([]);
  expect(editsIn("a.py", REPORT, padded('print("loss", 0)\n', LIMITS.metricCodeLength + 1))).toHaveLength(1);
});
