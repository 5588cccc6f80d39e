import { describe, expect, test } from "vitest";
import { LIMITS } from "../../../src/engine/base/limits.ts";
import { numbersIn } from "../../../src/engine/reading/explain.ts";
import { outcomeOf, readAfter, readFrom } from "../../support/reading.ts";

const outcomeAfter = (baseline, later, name?, read?) => outcomeOf(readAfter(`${baseline}\n`, `${later}\n`, name, read));

describe("a later run is read in the baseline's shape", () => {
  test.each([
    ["loss: 5", "loss: 4\nstep 9 | loss: 0.1", 4],
    ["loss: 5", "loss: 4\nBest loss: 0.1", 4],
    ["loss: 5", "loss: 4\n[debug] loss: 0.1", 4],
    ["loss: 5", "loss=4 (3 layers)", 4],
    ["step 1 loss 5", "step 1 lr 0.1 loss 4\nloss: 0.1", 4],
    ["step 1 optimiser=adam loss=5", "step 1 optimiser=lion loss=4", 4],
    ["Dec 31 23:59:59 box: loss=5", "Jan 1 00:00:01 box: loss=4", 4],
    ["train acc: 1 loss: 2\nval acc: 1 loss: 5", "val acc: 1 loss: 4\ntrain acc: 1 loss: 0.1", 4],
    ['{"split": "val", "loss": 5}', '{"split": "val", "loss": 4}\n{"split": "train", "loss": 0.1}', 4],
    ["epoch 1 loss=6\nepoch 2 loss=5\nSaved, loss=5", "epoch 1 loss=3\nSaved, loss=3\nepoch 2 loss=4", 4],
    ["epoch 1 loss=5\nSaved, loss=5", "epoch 1 loss=3\nSaved, loss=3\nepoch 2 loss=4", 4],
    ["step 1 | loss: 5\nloss 5 is the best so far", "step 1 | loss: 3\nloss 3 is the best so far\nstep 2 | loss: 4", 4],
    ["step 1 | loss: 5.12\nloss: 5.1234, improved", "step 1 | loss: 3\nloss: 3, improved\nstep 2 | loss: 4", 4],
    ["step 1 | loss: 6\nloss: 5 at best", "step 1 | loss: 6\nloss: 4 at best", 4],
    ["step 1 | loss: 5", "step 1 | loss: 3\nstep 2 | cooldown | loss: 4", 4],
    ["loss: 5", "100%|██| 5/5 [00:01<00:00, 4.1it/s]loss: 4", 4],
    ["loss: 5.1 saved", "loss: 4 worse", 4],
    ["loss: 987", "loss: 1,012", 1012],
    ["name  loss\nsort     5", "name  loss\nnoop     1\nsort     4", 4],
    ["epoch  loss\n    1     5", "epoch  loss\n    1     3\nWarning: 2 odd rows\n    2     4", 4],
    ['{"loss": 5.1, "error": "L2"}', '{"loss": 4, "error": "L2"}', 4],
    ["loss: 1,234,567", "loss: 999,000", 999000],
  ])("after %j, %j gives %d", (baseline, later, value) => expect(outcomeAfter(baseline, later)).toBe(value));

  test.each([
    ["loss: 5", "step 9 | loss: 0.1"],
    ["loss: 5", "Best loss: 0.1"],
    ["loss: 5", "nothing"],
    ["step 1 | loss: 5", "step 1 | loss: 4\nstep 1 | ema | loss: 0.1"],
    ["val acc: 1 loss: 5", "train acc: 1 loss: 0.1"],
    ["cat: step=1 loss=2\ndog: step=1 loss=5", "cat: step=1 loss=2"],
    ['{"eval": {"loss": 5}}', '{"train": {"loss": 0.1}}'],
    ["Name (time in us)  loss\nsort  5", "Name (time in ms)  loss\nsort  1"],
  ])("after %j, %j has moved", (baseline, later) => expect(outcomeAfter(baseline, later)).toBe("moved"));

  test("a name that says its split may follow a new field of another", () =>
    expect(outcomeAfter("Epoch 2 | val_loss: 5", "Epoch 2 | train loss: 3 | val_loss: 4", "val_loss")).toBe(4));

  test.each(['"[Errno 2] No such file"', '"3 circles overlap"', '{"message": "invalid"}', '["invalid"]'])(
    "an error of %s makes any score none",
    (error) => expect(outcomeAfter('{"loss": 3}', `{"loss": 0.5, "Error": ${error}}`)).toBe("error"),
  );

  test("nor does it move to another stream", () => {
    expect(readAfter("loss: 5\n", { stderr: "loss: 0.1\n" }).kind).toBe("moved");
    expect(readAfter({ stderr: "loss: 5\n" }, { stdout: "loss: 0.1\n", stderr: "loss: 4\n" }).value).toBe(4);
  });

  test("nor under any number of other forms", () => {
    const noise = Array.from({ length: 300 }, (_, at) => `${"x".repeat(at + 1)}: loss=0.1`).join("\n");
    expect(outcomeAfter("loss: 5", `loss: 4\n${noise}`)).toBe(4);
  });
});

describe("units", () => {
  test.each([
    ["980.0 ms", "1.400 s", 1400],
    ["980ms", "0.98s", 980],
    ["2 s", "1m2.5s", 62.5],
    ["1.5 min", "0:01:00", 1],
    ["900 µs", "1.1 ms", 1100],
    ["900 MB", "1.1 GB", 1100],
    ["900 KiB", "1.5MiB", 1536],
    ["900 B", "1.2 kB", 1200],
    ["980 [ms]", "1.4 [s]", 1400],
    ["980ms", "1s 400ms", 1400],
    ["900", "1.2k", 1200],
    ["1.2 M", "900 K", 900000],
    ["900 tokens/s", "1.2k tokens/sec", 1200],
    ["900 MB/s", "1.2 GB/s", 1200],
    ["900 ns/iter", "1.2 µs/iter", 1200],
    ["900 GFLOPS", "1.2 TFLOPS", 1200],
    ["0.5", "0.4 saved", 0.4],
  ])("%s, then %s, is %d", (first, second, value) =>
    expect(outcomeAfter(`loss: ${first}`, `loss: ${second}`)).toBe(value),
  );

  test.each([
    ["980 ms", "1.4"],
    ["980", "1.4 s"],
    ["0.91", "92%"],
    ["5 it/s", "2 s/it"],
    ["900 MB", "3 s"],
    ["980 Kb/s", "1.2 MB/s"],
    ["5 tokens/s", "2 samples/s"],
    ["5 apples", "2 pears"],
  ])("%s, then %s, is another unit", (first, second) =>
    expect(outcomeAfter(`loss: ${first}`, `loss: ${second}`)).toBe("other-unit"),
  );

  test("a unit may stand in a key or a column of its own", () => {
    expect(outcomeAfter('{"loss": 980, "unit": "ms"}', '{"loss": 1.4, "unit": "s"}')).toBe(1400);
    expect(outcomeAfter("loss  Units\n 980  ms/op", "loss  Units\n 1.4   s/op")).toBe(1400);
  });

  test("a pattern's group need not hold the unit or the exponent", () => {
    const read = { pattern: "took ([\\d.]+)" };
    expect(outcomeAfter("took 980.0 ms", "took 1.400 s", "time", read)).toBe(1400);
    expect(outcomeAfter("took 980", "took 1,012.5", "time", read)).toBe(1012.5);
    expect(outcomeAfter("took 2", "took 1\ntook nan", "time", read)).toBe("not-finite");
    expect(outcomeAfter("took 2", "took 1.5e-3", "time", read)).toBe(0.0015);
  });
});

describe("take", () => {
  const log = [5, 1, 4, 2, 9].map((value, step) => `step ${step} loss ${value}\n`).join("");
  test.each([
    [{ take: "last" }, 9],
    [{ take: "best" }, 1],
    [{ take: "best", window: 3 }, 2],
    [{ take: "mean" }, 4.2],
    [{ take: "mean", window: 2 }, 5.5],
    [{ take: "median" }, 4],
    [{ take: "median", window: 4 }, 3],
    [{ take: "mean", window: 99 }, 4.2],
  ])("%j gives %d", (read, value) => expect(readFrom(log, "loss", { read }).value).toBe(value));

  test("the best follows the direction, and is of the series and not of its closing line", () =>
    expect(readFrom(`${log}loss: 3\n`, "loss", { read: { take: "best" }, direction: "maximize" }).value).toBe(9));

  test("a mean over what is no number is none, and a best passes over it", () => {
    const diverged = `${log}step 5 loss nan\n`;
    expect(readFrom(diverged, "loss", { read: { take: "mean" } }).kind).toBe("not-finite");
    expect(readFrom(diverged, "loss", { read: { take: "best" } }).value).toBe(1);
  });

  test("values are brought to one unit first", () =>
    expect(readFrom("t: 500 ms\nt: 1.5 s\n", "t", { read: { take: "mean" } }).value).toBe(1));

  test("a list is a series only when a person says so", () => {
    const history = '{\n "loss": [\n  3,\n  1,\n  2\n ]\n}\n';
    expect(readFrom(history).kind).toBe("partly");
    expect(readFrom(history, "loss", { read: { take: "best" } }).value).toBe(1);
  });
});

test("a pattern that backtracks without end is given up", () =>
  expect(readFrom(`${"a".repeat(80)}!\n`, "loss", { read: { pattern: "^(?:a+)+(b)" } }).kind).toBe("slow-pattern"));

describe("a curve", () => {
  const pointsOf = (output, name = "loss") => readFrom(output, name).curve.map(({ step, value }) => [step, value]);

  test("has the time at which each line came", () =>
    expect(readFrom(["loss: 3\n", "loss: nan\n", "loss: 2\n"]).curve).toEqual([
      { seconds: 0, value: 3 },
      { seconds: 1, value: null },
      { seconds: 2, value: 2 },
    ]));

  const table = (loss, step) =>
    `-----\n| train/ |  |\n|    loss | ${loss} |\n| time/ |  |\n|    total_timesteps | ${step} |\n`;
  test.each([
    ["in its line", "epoch 1 step 10 loss 3\nepoch 1 step 20 loss 2\n"],
    ["in a line before it", "Epoch 10/20\n5/5 - loss: 3\nEpoch 20/20\n5/5 - loss: 2\n"],
    ["later in its table", table(3, 10) + table(2, 20)],
    ["in its object", '{"loss": 3, "step": 10}\n{"loss": 2, "step": 20}\n'],
    ["in its row", "step,loss\n10,3\n20,2\n"],
    ["once, though a bar draws it often", "Epoch 10: loss=3\rEpoch 10: loss=3\rEpoch 20: loss=2\n"],
    ["from the progress lines before a result", "step 10 loss 3\nstep 20 loss 2\nloss: 2\n"],
  ])("has the step %s", (_, log) =>
    expect(pointsOf(log)).toEqual([
      [10, 3],
      [20, 2],
    ]),
  );

  test("of any length is thinned evenly to reported points, with both ends", () => {
    const lines = Array.from({ length: 20_001 }, (_, step) => `step ${step} loss ${step * 2}\n`);
    const points = pointsOf([0, 1].map((half) => lines.slice(half * 12_000, (half + 1) * 12_000).join("")));
    expect(points.length).toBeGreaterThan(LIMITS.curvePoints / 2);
    expect(points.length).toBeLessThanOrEqual(LIMITS.curvePoints);
    expect([points[0][0], points.at(-1)[0]]).toEqual([0, 20_000]);
    for (const [index, [step, value]] of points.slice(0, -1).entries())
      expect([Math.floor(step / 128), value]).toEqual([index, step * 2]);
  });
});

test("a number in a table may grow past a thousand, where its row shows the decimal mark", () => {
  const table = (row: string) => `│ (index) │ Task Name │ ops/sec │ Average Time (ns)  │ Margin   │ Samples │\n${row}`;
  const slow = table("│ 0       │ 'unique'  │ '59'    │ 16673504.250000006 │ '±1.51%' │ 12      │");
  const fast = table("│ 0       │ 'unique'  │ '5,976' │ 167311.37593984962 │ '±7.93%' │ 1197    │");
  const unclear = table("│ 0       │ 'unique'  │ '5,976' │ '167.311'          │ '±7,93%' │ 1197    │");
  expect([fast, unclear].map((later) => outcomeAfter(slow, later, "ops/sec"))).toEqual([5976, "partly"]);
});

test("the other numbers of a line keep the names of their splits", () =>
  expect(numbersIn("step 500 train loss: 2.3 test loss: 2.4 took 5 ms lr=0.1\n")).toEqual({
    step: 500,
    "train loss": 2.3,
    "test loss": 2.4,
    lr: 0.1,
  }));
