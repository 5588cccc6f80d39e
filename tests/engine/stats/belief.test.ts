import { describe, expect, it } from "vitest";
import {
  type Belief,
  beliefSchema,
  levelOf,
  moveIncumbent,
  noiseOf,
  startBelief,
} from "../../../src/engine/stats/belief.ts";
import { nextCheck } from "../../../src/engine/stats/checks.ts";
import { planTask } from "../../../src/engine/stats/plan.ts";
import { observeIncumbent } from "../../../src/engine/stats/repeats.ts";
import { weigh } from "../../../src/engine/stats/weigh.ts";
import { again, believe, newSeed, ROOMY } from "./beliefs.ts";

const id = "1";
const repeats = (belief: Belief) => nextCheck(belief, planTask({ ...ROOMY, budgetRounds: 1000 }, belief)) !== null;
const weighAll = (belief: Belief, values: number[]) =>
  values.reduce((now, value) => weigh(now, value, { id: String(now.rounds + 1), seed: newSeed() }).belief, belief);

describe("exact evaluations", () => {
  it.each([
    ["declared", believe("none", 5)],
    ["observed", believe("auto", 5, 5)],
  ])("keep what is strictly better, when %s", (_, belief) => {
    expect([5 + 1e-12, 5, 4].map((value) => weigh(belief, value, { id, seed: 0 }).keep)).toEqual([true, false, false]);
    expect(weigh(belief, 7, { id, seed: 0 })).toMatchObject({ estimatedGain: 2, doubt: 0 });
    expect([5, 5 - 1e-12].map((value) => weigh(belief, value, { id, seed: 0, lessCode: true }).keep)).toEqual([
      true,
      false,
    ]);
    expect(repeats(belief)).toBe(false);
  });

  it("are never repeated when declared", () => {
    expect(repeats(weighAll(believe("none", 5), Array(200).fill(4)))).toBe(false);
  });

  it("are checked again, so two equal runs of a coarse metric do not hide its noise", () => {
    const stuck = weighAll(believe("auto", 0.83, 0.83), [0.78, 0.8, 0.76, 0.81]);
    expect(repeats(stuck)).toBe(true);
    const corrected = again(again(stuck, 0.76), 0.83);
    expect(noiseOf(corrected)).toBeCloseTo(0.035, 2);
    expect(corrected.odd).toEqual([]);
    expect(repeats(weighAll(again(stuck, 0.83), Array(19).fill(0.8)))).toBe(false);
  });
});

describe("noisy evaluations", () => {
  const belief = believe("auto", 9, 10, 11);

  it("take their noise from repeats alone", () => {
    expect(noiseOf(believe("auto", 9))).toBeNull();
    expect(noiseOf(belief)).toBeCloseTo(1);
    expect(noiseOf(weighAll(belief, [-50, 80, 3]))).toBeCloseTo(1);
    expect(noiseOf(believe(3, 9, 10, 11))).toBe(3);
  });

  it("discount a small lead and trust a large one", () => {
    const [tiny, small, large] = [10.05, 11.5, 30].map((value) => weigh(belief, value, { id, seed: 0 }));
    expect([tiny.keep, small.keep, large.keep]).toEqual([false, true, true]);
    expect(small.estimatedGain).toBeLessThan(0.75);
    expect(small.doubt).toBeGreaterThan(0.3);
    expect(large.estimatedGain).toBeGreaterThan(19);
    expect(large.doubt).toBeLessThan(0.001);
  });

  it("keep less code that is equal within the noise", () => {
    expect(weigh(belief, 9.9, { id, seed: 0 }).keep).toBe(false);
    expect([9.9, 7].map((value) => weigh(belief, value, { id, seed: 0, lessCode: true }).keep)).toEqual([true, false]);
  });

  it("survive results far beyond the noise", () => {
    const tight = believe("auto", 1, 1 + 1e-15);
    expect(levelOf(weighAll(tight, [-1e9]))).toBeCloseTo(1, 5);
    expect(levelOf(weighAll(tight, [-1e9, 2, 1.5]))).toBeCloseTo(2, 5);
  });

  it("recover from a keep that was an outlier", () => {
    const stuck = weighAll(belief, [25, 10, 9, 11, 10, 8, 10, 11]);
    expect(repeats(stuck)).toBe(true);
    expect(levelOf(again(again(stuck, 10), 10.5))).toBe(10.25);
  });

  it("keep the noise and forget the level on a move", () => {
    const moved = moveIncumbent(belief);
    expect([levelOf(moved), repeats(moved)]).toEqual([null, true]);
    const back = again(moved, 500);
    expect([levelOf(back), noiseOf(back), repeats(back)]).toEqual([500, noiseOf(belief), false]);
  });
});

it("stays small, and is plain JSON", () => {
  let belief = believe("auto", 0, 1);
  for (let round = 1; round <= 1000; round++) belief = again(weighAll(belief, [5 * round]), 5 * round + 1);
  const text = JSON.stringify(belief);
  expect(text.length).toBeLessThan(8000);
  expect(beliefSchema.parse(JSON.parse(text))).toEqual(belief);
  expect(beliefSchema.parse(startBelief("auto"))).toEqual(startBelief("auto"));
});

it("takes runs that go back and forth between two levels for noise, and sets none aside", () => {
  // A CartPole learner that succeeds on some seeds only.
  const runs = [439.58, 500, 293.43, 191.73, 141.48, 283.59, 495.83, 495.63, 125.46, 500, 420.96, 129.96, 500];
  const searched = [132, 11, 9, 155, 138, 174, 246.71].reduce(
    (belief, value, round) => weigh(belief, value, { id: String(round), seed: 100 + round, keep: round === 6 }).belief,
    believe("auto", 200, 165, 235),
  );
  const belief = runs.reduce((now, value, index) => observeIncumbent(now, { seed: 200 + index, value }), searched);
  expect([belief.odd, belief.incumbent.runs.filter(({ apart }) => apart)]).toEqual([[], []]);
  expect(levelOf(belief)).toBeCloseTo(335, -2);
  expect(noiseOf(belief)).toBeGreaterThan(100);
});
