import { expect, test } from "vitest";
import { Readings } from "../../src/action/evaluation/readings.ts";
import { metricsIn, reportIn } from "../../src/core/metrics.ts";

test.each([
  ["loss: 1.5", 1.5],
  ["loss=1.5", 1.5],
  ["METRIC loss=1.5", 1.5],
  ['{"step": 3, "loss": 1.5}', 1.5],
  ['{"grad": NaN, "loss": 0}', 0],
  ["{'loss': 0.25, 'epoch': 1.0}", 0.25],
  ["   loss   :     -2e-3  ", -0.002],
  ["\x1b[1;32mloss\x1b[0m: \x1b[33m.5\x1b[0m", 0.5],
  ["loss: tensor(0.53, device='cuda:0')", 0.53],
  ["loss: np.float64(0.53)", 0.53],
  ["loss: 93.1%", 93.1],
  ["loss: 12 ms", 12],
  ["step 10 | loss: 0.5 | lr: 0.1", 0.5],
  ["step=3 loss=0.5 acc=0.9", 0.5],
  ["epoch 3 loss: 0.5", 0.5],
  ["[INFO] loss: 0.5.", 0.5],
])("%j reports %d", (line, value) => expect(reportIn(line, "loss")?.value).toBe(value));

test.each([
  "nan",
  "NaN",
  "inf",
  "-Infinity",
  "1e999",
  "",
  "None",
  "1,000",
  "0,5",
  "3/10",
  "1.2.3",
  "1.5k",
  "0x10",
  "tensor([1., 2.])",
])("%j is a report, and no number", (text) => expect(reportIn(`loss: ${text}`, "loss")).toMatchObject({ value: null }));

test.each(['{"loss": NaN}', '{"loss": null}', '{"loss": true}', '{"loss": [1]}'])("%s is no number", (line) =>
  expect(reportIn(line, "loss")).toMatchObject({ value: null }),
);

test.each([
  "val_loss: 1",
  "loss_ema: 1",
  "train/loss=1",
  "val-loss: 1",
  "Loss: 1",
  "the loss is 1",
  '{"train": {"loss": 1}}',
  "top5loss: 1",
])("%j does not report loss", (line) => expect(reportIn(line, "loss")).toBeUndefined());

test("names are literal", () => {
  expect(reportIn("eval/return: 3", "eval/return")?.value).toBe(3);
  expect(reportIn("pass@1 (%): 3", "pass@1 (%)")?.value).toBe(3);
});

test("the last report counts, also when it is no number or follows a progress bar", () => {
  const readings = new Readings(["loss"]);
  readings.add("loss: 3\n 50%|██\rloss: 2\n");
  expect(readings.reports.get("loss")?.value).toBe(2);
  readings.add("loss: nan\nval_loss: 1\n");
  expect(readings.reports.get("loss")?.value).toBeNull();
});

test("other numbers are collected, within a cap", () => {
  expect(metricsIn('a: 1\nb=2\n{"c": 3, "d": "x"}\nplain text: 4\na: nan\n', 10)).toEqual({ b: 2, c: 3 });
  expect(metricsIn("a: 1\nb: 2\nc: 3", 2)).toEqual({ b: 2, c: 3 });
});

test.each([
  ["loss: 2\nEpoch 3: train loss: 0.5\n", 2],
  ["loss: 2, l2 loss: 0.1\n", 2],
  ["loss: 2\n100%|██| 5/5 [00:01, loss=0.5]\n", 2],
  ["loss: 2\nstep 9 | loss: nan\n", null],
  ["epoch 1 loss: 0.9\nepoch 2 loss: 0.8\n", 0.8],
  ["epoch 1 loss: 0.05\nFinal loss: nan\n", null],
  ["epoch 1 loss: 0.9\nBest loss: 0.01\n", null],
  ["Best loss: 0.01\n", undefined],
])("%j comes to %s", (output, value) => {
  const readings = new Readings(["loss"]);
  readings.add(output);
  expect(readings.reports.get("loss")?.value).toBe(value);
});
