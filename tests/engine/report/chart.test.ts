import fc from "fast-check";
import { expect, test } from "vitest";
import { summarise } from "../../../src/engine/records/records.ts";
import { chartSvg, isChartDue } from "../../../src/engine/report/chart/chart.ts";
import { night } from "../../support/night.ts";
import { AT, baseline, measurement, round, shaOf, started, stateOf } from "../../support/records.ts";

const draw = ({ task, history }) => chartSvg(task, history);
const marksOf = (svg) =>
  Object.fromEntries(
    [...svg.matchAll(/data-round="(\d+)" d="M([\d.]+) ([\d.]+)/g)].map(([, round, x, y]) => [round, { x: +x, y: +y }]),
  );
const roundsIn = (svg, fate) => Object.keys(marksOf(svg.split(`data-fate="${fate}"`)[1].split("</g>")[0])).map(Number);

test("the axis names no round that was not run", () => {
  const labels = draw(night(10, [9, 8, 7])).matchAll(/text-anchor="middle"[^>]*>(\d+)</g);
  expect([...labels].map(([, round]) => round)).toEqual(["1", "2", "3"]);
});

test("rounds that end out of order stand above their own numbers, and the line steps at the keeps", () => {
  const svg = draw(
    night(10, [
      { score: 11, number: 5 },
      { score: 9, number: 2 },
      { score: 12, number: 1 },
      { score: 7, number: 4 },
    ]),
  );
  const marks = marksOf(svg);
  const labels = [...svg.matchAll(/<text x="([\d.]+)"[^>]*text-anchor="middle">(\d+)</g)];
  for (const round of [1, 2, 4, 5]) expect(marks[round].x).toBe(Number(labels[round - 1][1]));
  expect(svg).toMatch(
    new RegExp(`"incumbent" d="M[\\d. ]+H${marks[2].x}V${marks[2].y}H${marks[4].x}V${marks[4].y}H\\d+"`),
  );
});

test("every round has a mark of its fate, measured or not", () => {
  const unmeasured = { measurement: null, belief: undefined, commit: null };
  const run = night(10, [
    9,
    11,
    null,
    { verdict: "rejected", ...unmeasured },
    { score: 8, verdict: "discarded", belief: undefined, requeued: true },
    7,
  ]);
  run.add({
    type: "reverted",
    at: AT,
    lease: "l",
    spend: run.task.cost.spent,
    order: 1,
    round: 6,
    commit: shaOf(9),
    measurement: measurement(9),
  });
  const svg = draw(run);
  expect(
    ["kept", "discarded", "crashed", "rejected", "requeued", "reverted"].map((fate) => roundsIn(svg, fate)),
  ).toEqual([[1], [2], [3], [4], [5], [6]]);
  const marks = marksOf(svg);
  expect(marks[2].y).toBeLessThan(marks[1].y);
  expect(marks[3].y).toBe(marks[4].y);
});

test("the incumbent's line steps at the keeps, and only a noisy task has a band", () => {
  const svg = draw(night(10, [9, 11, 7]));
  const { 1: first, 3: third } = marksOf(svg);
  expect(svg).toMatch(new RegExp(`"incumbent" d="M[\\d. ]+H${first.x}V${first.y}H${third.x}V${third.y}H\\d+"`));
  expect(svg).not.toContain('data-part="noise"');
  expect(draw(night(10, [9, 11, 7], { evaluation: { noise: 0.2 } }))).toContain('data-part="noise"');
});

test.each([
  ["among three", 0.99, [0.98, 3.2, 0.97]],
  ["among many", 0.99, [0.98, 1e9, 0.97, ...Array.from({ length: 30 }, (_, index) => 0.971 + index / 2000)]],
  ["at the baseline", 500, [0.98, 0.99, 0.97]],
])("one wild score %s does not flatten it", (_, first, scores) => {
  const marks = marksOf(draw(night(first, scores)));
  expect(Object.keys(marks)).toHaveLength(scores.length);
  expect(marks[3].y - marks[1].y).toBeGreaterThan(80);
});

test("a task without a metric shows how many checks pass", () => {
  const checks = (passed) =>
    measurement(null, {
      checks: [0, 1, 2].map((index) => ({ ...measurement(0).checks[0], status: index < passed ? "passed" : "failed" })),
    });
  const rounds = [1, 0, 3].map((passed, index) =>
    round(index + 1, { verdict: passed ? "kept" : "discarded", measurement: checks(passed) }),
  );
  const evaluation = { metric: undefined, direction: undefined, noise: undefined };
  const task = stateOf(
    started({ evaluation }),
    { ...baseline(), belief: undefined, measurement: checks(0) },
    ...rounds,
  );
  const svg = chartSvg(task, rounds.map(summarise));
  const { 1: one, 2: none, 3: all } = marksOf(svg);
  expect(svg).toContain("Checks that pass");
  expect((none.y - all.y) / (none.y - one.y)).toBeCloseTo(3, 1);
});

test("any scores and any text give marks inside the picture, and no markup", () => {
  const score = fc.option(fc.double({ noNaN: true, noDefaultInfinity: true }));
  const idea = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("</title><script>", "&amp", "\ud800\uffff"));
  fc.assert(
    fc.property(fc.array(fc.record({ score, idea }), { maxLength: 14 }), (tries) => {
      const svg = draw(night(1, tries));
      const marks = Object.values(marksOf(svg));
      expect(marks).toHaveLength(tries.length);
      expect(marks.filter(({ x, y }) => x > 820 || y > 330)).toEqual([]);
      expect(svg.replace(/<title>.*/g, "")).not.toMatch(/NaN|Infinity|undefined/);
      expect(svg).not.toMatch(/<title>[^<]*<(?!\/title><\/path>$)|&(?!#\d+;)|[\p{Cs}\uffff]/mu);
    }),
    { seed: 8, numRuns: 150 },
  );
});

test("a round's share of the drawing is the same at 1,000 rounds as at 100", () => {
  const marksARound = (last) =>
    Array.from({ length: 100 }, (_, index) => last - 49 + index).reduce(
      (sum, rounds) => sum + (isChartDue(rounds) ? rounds : 0),
      0,
    ) / 100;
  expect([1, 2, 49, 50].every(isChartDue)).toBe(true);
  expect(marksARound(1000) / marksARound(100)).toBeLessThan(1.25);
});

test("the chart rounds scores as the text beside it does", () => {
  const svg = draw(night(0.62801, [0.51234], { evaluation: { noise: 0.004 } }));
  expect(svg).toContain(">0.6280</text>");
  expect(svg).toContain("<title>Round 1, kept, 0.5123:");
});
