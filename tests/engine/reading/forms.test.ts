import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { readSchema } from "../../../src/engine/config/numbers.ts";
import { explain } from "../../../src/engine/reading/explain.ts";
import { outcomeOf, readFrom } from "../../support/reading.ts";

// Output in the shapes of common tools, with made-up numbers and model-labelled answers.
const FORMS = readFileSync(new URL("../../fixtures/log-forms.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

/** The values that a person gets by pasting each line that the message offers. */
function offered(output, name, reading) {
  const { fix } = explain(reading, { name, isLimit: false, seen: [] });
  const lines = fix.split("\n").filter((line) => line.startsWith("  read:"));
  return lines.map((line) => readFrom(output, name, { read: readSchema.parse(parse(line).read) }).value);
}

test.each(FORMS)("$id: $tool", (form) => {
  const { metric, right, mayAsk } = form;
  const reading = readFrom(form, metric);
  if (reading.kind === "read" || !mayAsk) {
    expect(reading.value).toBe(right);
    expect(readFrom(form, metric, { shape: reading.shape }).value).toBe(right);
    return;
  }
  const values = offered(form, metric, reading);
  expect(values.length).toBeGreaterThan(0);
  expect(values).toEqual(reading.choices.map(({ value }) => value));
  if (right !== null) expect(values.some((value) => Math.abs(value / right - 1) < 1e-4)).toBe(true);
});

describe("by name", () => {
  test.each([
    ["loss: 1.5", 1.5],
    ["loss=1.5", 1.5],
    ["loss 1.5", 1.5],
    ["loss,1.5", 1.5],
    ["loss -> 1.5", 1.5],
    ["loss ....... 1.5", 1.5],
    ["**loss**: 1.5", 1.5],
    ["METRIC loss=1.5", 1.5],
    ['{"step": 3, "loss": 1.5}', 1.5],
    ['{"grad": NaN, "loss": 0}', 0],
    ['{"note": "loss: 3 }", "loss": 1.5}', 1.5],
    ['{"level": "info", "message": "loss: 1.5"}', 1.5],
    ['[{"epoch": 1, "loss": 2}, {"epoch": 2, "loss": 1.5}]', 1.5],
    ["{'loss': 0.25, 'epoch': 1.0}", 0.25],
    ["{'a': 1,\n 'eval': {'loss': 1.5,\n          'x': 2}}", 1.5],
    ["{ step: 3, loss: 1.5, ok: true }", 1.5],
    ["INFO results: {'loss': tensor(1.5, device='cuda:0'), 'n': 3}", 1.5],
    ["OrderedDict({'loss': 1.5})", 1.5],
    ["Result(loss=1.5, steps=3)", 1.5],
    ["eval:\n  loss: 1.5", 1.5],
    ["   loss   :     -2e-3  ", -0.002],
    ["\x1b[1;32mloss\x1b[0m: \x1b[33m.5\x1b[0m", 0.5],
    ["loss: tensor([0.53], grad_fn=<MeanBackward0>)", 0.53],
    ["loss: Array(0.53, dtype=float32)", 0.53],
    ["loss: 93.1%", 93.1],
    ["loss: 12 ms", 12],
    ["loss (ms): 12", 12],
    ["loss: 1.5k", 1500],
    ["loss: 1,234,567", 1234567],
    ["loss: 1,234.5", 1234.5],
    ["loss: 0.5 min 0.3 max 0.9", 0.5],
    ["loss=0.5 k=3", 0.5],
    ["step 10 | loss: 0.5 | lr: 0.1", 0.5],
    ["step=3 loss=0.5 acc=0.9", 0.5],
    ["epoch 3 loss: 0.5", 0.5],
    ["[INFO] loss: 0.5.", 0.5],
    ["| loss | 0.5 |", 0.5],
    ["| loss | 0.5 | ms |", 0.5],
    ["| step | loss |\n|---|---|\n| 1 | 2 |\n| 2 | 0.5 |", 0.5],
    ["Final loss: 0.5", 0.5],
    ["Loss: 0.5", 0.5],
    ["The loss is 0.5", 0.5],
    ["python train.py --loss=3\nloss: 0.5", 0.5],
    ["loss: mse\nstep 1 loss=0.5", 0.5],
  ])("%j reports %d", (text, value) => expect(outcomeOf(readFrom(`${text}\n`))).toBe(value));

  test.each(["nan", "NaN", "inf", "-Infinity", "1e999", "", "None", "tensor(nan)"])("%j is no finite number", (text) =>
    expect(readFrom(`loss: 1\nloss: ${text}\n`).kind).toBe("not-finite"),
  );
  test.each(["NaN", "null", "true"])("nor is %s in JSON", (text) =>
    expect(readFrom(`{"loss": ${text}}\n`).kind).toBe("not-finite"),
  );
  test.each(["1,000", "0,5", "3/10", "1.2.3", "0x10", "tensor([1., 2.])", "1:30", "0.5 -> 0.4", "2026-03-01"])(
    "%j is only partly a number",
    (text) => expect(readFrom(`loss: ${text}\n`).kind).toBe("partly"),
  );
  test.each([
    "val_loss: 1",
    "loss_ema: 1",
    "train/loss=1",
    "val-loss: 1",
    "top5loss: 1",
    "self.loss = 1",
    "loss:  40%|████      | 4/10",
    "loss improved from 2 to 1",
  ])("%j does not report loss", (line) => expect(readFrom(`${line}\n`).kind).toBe("missing"));

  test("names are literal", () => {
    expect(readFrom("eval/return: 3\n", "eval/return").value).toBe(3);
    expect(readFrom("pass@1 (%): 3\n", "pass@1 (%)").value).toBe(3);
    expect(readFrom("step 5 tok/s 300 loss 2\n", "tok/s").value).toBe(300);
  });

  test("standard error counts only where standard output has no report", () => {
    expect(readFrom({ stdout: "loss: 2\n", stderr: "loss: 1\n" }).value).toBe(2);
    expect(readFrom({ stdout: "done\n", stderr: "loss: 1\n" }).value).toBe(1);
    expect(readFrom({ stdout: "Final loss: 2\n", stderr: "loss: 1\n" }).kind).toBe("unclear");
  });
});

describe("the baseline", () => {
  test.each([
    ["loss: 3\n 50%|██\rloss: 2", 2],
    ["loss: 2\nEpoch 3: train loss: 0.5", 2],
    ["loss: 2, l2 loss: 0.1", 2],
    ["loss: 2\nbest_loss: 0.1", 2],
    ['loss: 2\n{"per_class": {"loss": 7}}', 2],
    ["epoch 1 loss: 0.9\nepoch 2 loss: 0.8", 0.8],
    ["epoch 1 loss: 0.9\nloss: 0.8", 0.8],
    ["epoch 1 loss: 0.9\npolicy loss: 3\nepoch 2 loss: 0.8\npolicy loss: 4", 0.8],
    ["epoch 1 loss: 0.81234\nFinal loss: 0.812", 0.81234],
    ["loss: 0.41234\n100%|██| 5/5 [00:01, loss=0.41]", 0.41234],
    ['epoch 1 loss: 0.9\n{\n  "results": {\n    "loss": 0.8\n  }\n}', 0.8],
  ])("%j is clear", (text, value) => expect(outcomeOf(readFrom(`${text}\n`))).toBe(value));

  test.each([
    ["loss: 2\n100%|██| 5/5 [00:01, loss=0.5]", [2, 0.5]],
    ["loss: 2\nFinal loss: 1", [2, 1]],
    ["epoch 1 loss: 0.9\nBest loss: 0.01", [0.9, 0.01]],
    ["loss: 3\nloss: 2\nEnsemble loss: 1", [2, 1]],
    ["step 9: train loss 1.9, val loss 2.1", [2.1, 1.9]],
    ["train: loss=1 | val: loss=2", [2, 1]],
    ["eval:\n  loss: 2\ntrain:\n  loss: 1", [2, 1]],
    ["│ loss │ 1.5 │ 2.5 │", [1.5, 2.5]],
    ["model  loss\nsmall  2\nlarge  1", [1, 2]],
    ['{"loss": {"train": 1, "val": 2}}', [2, 1]],
  ])("%j is in doubt, and each line that is offered picks its value", (text, values) => {
    expect(offered(`${text}\n`, "loss", readFrom(`${text}\n`))).toEqual(values);
  });

  test.each(["loss: 2\nstep 9 | loss: nan", "epoch 1 loss: 0.05\nFinal loss: nan", "|a|loss|1|\n| |loss|2|"])(
    "%j is in doubt too",
    (text) => expect(readFrom(`${text}\n`).kind).toBe("unclear"),
  );
});

test.each([
  '{"loss": 0.0, "error": "invalid"}',
  '{\n "error": "invalid",\n "metrics": {\n  "loss": 0\n }\n}',
  "loss=0.0 error=invalid",
  "loss: 0.0\nerror: invalid",
])("%j is an error and no result", (text) =>
  expect(readFrom(`${text}\n`)).toMatchObject({ kind: "error", error: "error: invalid" }),
);

test.each([
  '{"loss": 1, "error": null}',
  '{"loss": 1, "error": ""}',
  "{'loss': 1, 'error': np.float64(0.2), 'status': 'ok'}",
  "loss: 1, error: 0.2",
  "loss: 1\n\nerror: could not reach the tracker",
])("%j is a result", (text) => expect(readFrom(`${text}\n`).value).toBe(1));

test("other numbers are collected for the record", () => {
  const log = 'a: 1\nb=2\n{"c": 3, "d": "x"}\nstep 5: train loss 1.9, val loss 2.5\n| fps | 40 |\na: nan\nloss: 7\n';
  expect(readFrom(log).others()).toEqual({ b: 2, c: 3, step: 5, "train loss": 1.9, "val loss": 2.5, fps: 40 });
});
