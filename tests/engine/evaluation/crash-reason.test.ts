import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ranOf } from "../../../src/engine/evaluation/local/checker.ts";
import type { Ending } from "../../../src/engine/sandbox/step.ts";
import { byRound, makeProject, ROOT } from "../../support/project.ts";

const detailOf = (stderr: string, ending: Ending = { kind: "exited", code: 1 }, log = stderr) =>
  ranOf(
    { layer: "L1", kind: "run", name: "train" },
    { ending, seconds: 1, log, stderr, denied: { hosts: [], paths: [] } },
    "1h",
  ).check.detail;
const quoteIn = (detail: string) => /, printing "(.*)"$/.exec(detail)?.[1] ?? null;

const MATRICES = "RuntimeError: mat1 and mat2 shapes cannot be multiplied (2x3 and 4x5)";

// Each file is what that program printed, with shorter paths.
test.each([
  ["torchrun", MATRICES],
  ["torchrun-killed", "traceback : Signal 9 (SIGKILL) received by PID 16627"],
  ["accelerate", MATRICES],
  ["hydra", "omegaconf.errors.ConfigAttributeError: Key 'optimizer' is not in struct"],
  ["hydra-target", "ZeroDivisionError('Fraction(1, 0)')"],
  ["rust-panic", "thread 'main' (16788) panicked at p.rs:1:66: index out of bounds: the len is 0 but the index is 3"],
  ["rustc", "error[E0425]: cannot find value `z` in this scope"],
  ["make", "m.c:1:27: error: ‘x’ undeclared (first use in this function)"],
])("the error of %s is quoted", (name, line) => {
  const output = readFileSync(join(ROOT, `tests/fixtures/crashes/${name}.txt`), "utf8");
  expect(quoteIn(detailOf(output))).toBe(line);
  // As after 2>&1.
  expect(quoteIn(detailOf("", undefined, output))).toBe(line);
});

const traceback = (last: string) =>
  `Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    step()\n${last}\n`;
const NO_MEMORY = `torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 GiB. ${"See the documentation. ".repeat(30)}`;

test.each([
  [
    "a chain",
    `${traceback("KeyError: 'lr'")}\nThe above exception was the direct cause of the following exception:\n\n${traceback("ValueError: no rate")}`,
    "ValueError: no rate",
  ],
  ["a class of the project's", traceback("__main__.Diverged: loss is nan"), "__main__.Diverged: loss is nan"],
  ["a progress bar before it", ` 45%|████      | 45/100 [00:01<00:01]${traceback("StopIteration")}`, "StopIteration"],
  [
    "warnings and a failed destructor after it",
    `${traceback(MATRICES)}Exception ignored in: <function tqdm.__del__>\n${traceback("TypeError: cannot unpack")}${"UserWarning: leaked\n".repeat(9)}`,
    MATRICES,
  ],
  ["a bare message", "val error: 0.31\nthe loss diverged\nUserWarning: leaked\n 45%|██  |\n", "the loss diverged"],
  ["nothing", "", null],
])("with %s", (_, output, line) => {
  expect(quoteIn(detailOf(output))).toBe(line);
});

test("a long error keeps its start", () => {
  expect(quoteIn(detailOf(traceback(NO_MEMORY)))).toBe(`${NO_MEMORY.slice(0, 197)}…`);
});

test("a signal is named, and an error that the run had survived is not blamed for it", () => {
  const output = `${traceback("OSError: retrying")}${"step done\n".repeat(50)}`;
  expect(detailOf(output, { kind: "exited", code: 137 })).toBe("exited with code 137 (killed, perhaps out of memory)");
  expect(detailOf(output, { kind: "killed", signal: "SIGSEGV" })).toBe("was killed by SIGSEGV (segmentation fault)");
  expect(detailOf(output, { kind: "timed-out" })).toBe("timed out after 1h");
});

test.each([
  [`node -e 'null.x'`, /^TypeError: Cannot read properties of null/],
  [`node -e 'require("fs").readFileSync("/no/such")'`, /^Error: ENOENT: no such file/],
  [`node -e 'require("assert").ok(0, "too slow")'`, /^AssertionError \[ERR_ASSERTION\]: too slow/],
  ["trian.py", /trian.py: (command )?not found$/],
])("the error of %s is quoted", (command, line) => {
  const env = { PATH: dirname(process.execPath) };
  const { stderr, status } = spawnSync("/bin/sh", ["-c", command], { env, encoding: "utf8" });
  expect(quoteIn(detailOf(stderr, { kind: "exited", code: status ?? 0 }))).toMatch(line);
});

test("a crash's reason quotes the error in the terminal, the report, the next brief and status, with no secret", async () => {
  const project = makeProject({
    agent: byRound(
      `echo 'throw new RangeError("\\u001b[31mno <b>rate</b> for " + process.env.TRACKER_KEY)' > train.js`,
      `echo 'console.error(new TypeError("caught"))' > train.js`,
    ),
    evaluation: { run: `node main.js --note ${"long-".repeat(30)}`, edit: ["train.js"], env: ["TRACKER_KEY"] },
    stuck: { repairs: 0 },
    files: { "main.js": 'require("./train.js").print?.("loss: 10")', "train.js": "exports.print = console.log" },
  });
  project.env.TRACKER_KEY = "tracker-value-0123456789";
  const task = await project.run(2);
  expect(task.verdicts).toEqual(["crashed", "crashed"]);
  const quote = 'printing "RangeError: no <b>rate</b> for ***"';
  for (const text of [task.out, project.ledger("run-sets/run-002/brief.md"), (await project.cli("status")).out])
    expect(text).toContain(quote);
  expect(project.ledger("run-sets/run-001/report.md")).toContain("RangeError: no \\<b\\>rate\\</b\\> for \\*\\*\\*");
  expect(task.out).toContain('; the output has "TypeError: caught"');
});
