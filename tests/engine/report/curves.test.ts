import { expect, test } from "vitest";
import { sketchesOf } from "../../../src/engine/records/sketch.ts";
import { curvesSection } from "../../../src/engine/report/parts/curves.ts";
import { measurement } from "../../support/records.ts";

const curve = (steps: (number | undefined)[], valueAt: (step: number, index: number) => number | null) =>
  steps.map((step, index) => ({ step, seconds: index, value: valueAt(step, index) }));
const every = (stride: number, count: number) => Array.from({ length: count }, (_, index) => stride * index);
const runOf = (points, name = "loss") => measurement(1, { sketches: sketchesOf({ [name]: points }) });
const shown = (own, incumbent?) => curvesSection(runOf(own), incumbent ? runOf(incumbent) : null);
const rowsIn = (text: string) =>
  text
    .split("\n")
    .filter((line) => /^\| (?!---)/.test(line))
    .map((line) => line.slice(2, -2).split(" | "));

test("runs of different lengths are compared at the same steps, and at their ends", () => {
  const text = shown(
    curve(every(10, 201), (step) => 4000 - step),
    curve(every(10, 101), (step) => 5000 - step),
  );
  const [header, ...rows] = rowsIn(text);
  expect(header).toEqual(["Step", "This run", "Incumbent", "Change"]);
  expect(rows.pop()).toEqual(["End", "2000", "4000", "-50%"]);
  expect(rows.filter(([step]) => Number(step) <= 1000).length).toBeGreaterThan(2);
  for (const [step, own, theirs] of rows)
    expect([own, theirs]).toEqual([
      String(4000 - Number(step)),
      Number(step) > 1000 ? "" : String(5000 - Number(step)),
    ]);
  expect(text).toContain("This run ended at step 2000, and the incumbent's at 1000.");
});

test("a value from another step says so, and is not compared", () => {
  const rows = rowsIn(
    shown(
      curve([7, 14, 21], (step) => step),
      curve([5, 10, 15, 20, 25], (step) => step),
    ),
  );
  expect(rows.slice(1)).toEqual([
    ["7", "7", "5 at 5", ""],
    ["14", "14", "15 at 15", ""],
    ["21", "21", "20 at 20", ""],
    ["End", "21", "25", "-16%"],
  ]);
});

test.each([
  ["none", [undefined, undefined, undefined]],
  ["steps that start again", [1, 2, 1]],
])("with %s for steps, the rows are shares of the run", (_, steps) => {
  const points = curve(steps, (_, index) => 3 - index);
  expect(rowsIn(shown(points, points)).slice(1)).toEqual([
    ["0%", "3", "3", "0"],
    ["50%", "2", "2", "0"],
    ["100%", "1", "1", "0"],
  ]);
});

test("a spike or a divergence between two rows is named", () => {
  const points = curve(every(1, 250), (step) => (step === 33 ? 900 : step >= 201 ? null : 300 - step));
  expect(shown(points)).toContain(
    "Lowest: 100 at step 200. Highest: 900 at step 33. It was first not finite at step 201.",
  );
  expect(rowsIn(shown(points)).at(-1)).toEqual(["249", "not finite"]);
});

test.each([1e-300, 1e-7, 1, -1, 1e6, 1e15, -1e300])("at a scale of %d it stays small and narrow", (scale) => {
  for (const count of [2, 9, 33, 256]) {
    const steps = every(123_457, count);
    const rows = rowsIn(
      shown(
        curve(steps, (_, index) => scale * Math.PI ** (1 - index / count)),
        curve(steps, () => -scale / 7),
      ),
    );
    expect(rows.length).toBeLessThanOrEqual(10);
    expect(rows.length).toBeGreaterThan(Math.min(count, 5));
    expect(Math.max(...rows.map((row) => row.join("").length))).toBeLessThanOrEqual(40);
  }
});

test("one value is no curve, and an incumbent without that curve has no column", () => {
  const points = curve([1, 2], (step) => step);
  expect(shown(points.slice(1), points)).toBe("");
  expect(rowsIn(curvesSection(runOf(points), runOf(points, "other")))[0]).toEqual(["Step", "This run"]);
});

test("a run that was stopped is not set against the incumbent's end", () => {
  const stopped = (points) => ({ ...runOf(points), stopped: { code: "diverged", curve: "loss", seconds: 1 } });
  const byStep = curvesSection(stopped(curve([1, 2], () => 5)), runOf(curve([1, 2, 3, 4, 5], (step) => -step)));
  expect(rowsIn(byStep).map(([step]) => step)).toEqual(["Step", "1", "2"]);
  expect(byStep).toContain("This run was stopped at step 2");
  const uncounted = (count: number) => curve(Array(count).fill(undefined), (_, index) => index);
  expect(rowsIn(curvesSection(stopped(uncounted(2)), runOf(uncounted(5)))).at(-1)).toEqual(["25%", "1", "1", "0"]);
});
