import fc from "fast-check";
import { expect, test } from "vitest";
import type { Evaluation } from "../../../src/engine/config/schema.ts";
import { oriented } from "../../../src/engine/state/state.ts";
import { beliefSchema, levelOf } from "../../../src/engine/stats/belief.ts";
import { claimGain, gainClaimSchema } from "../../../src/engine/stats/claim.ts";
import { weigh } from "../../../src/engine/stats/weigh.ts";
import { again, believe } from "./beliefs.ts";

const scoreOf = (metric: number) => oriented({ direction: "maximize" } as Evaluation, metric);
const EDGES = [Number.MAX_VALUE, -Number.MAX_VALUE, Number.MIN_VALUE, 0, 1e200, 1, 1.001];
const score = fc.oneof(fc.constantFrom(...EDGES), fc.double({ noNaN: true, noDefaultInfinity: true })).map(scoreOf);
const noise = fc.constantFrom("auto", "none", Number.MIN_VALUE, 0.01, Number.MAX_VALUE);

test("any finite metrics leave a belief that can be stored", () => {
  const runs = fc.array(fc.record({ value: score, isRepeat: fc.boolean() }), { maxLength: 30 });
  fc.assert(
    fc.property(noise, score, runs, (declared, baseline, later) => {
      let belief = believe(declared, baseline);
      for (const { value, isRepeat } of later) {
        belief = isRepeat ? again(belief, value) : weigh(belief, value, { id: "1", seed: 0 }).belief;
        expect(beliefSchema.safeParse(belief).error).toBeUndefined();
      }
    }),
    { numRuns: 1000 },
  );
});

test("any finite metrics give a claim that can be stored", () => {
  const pairs = fc.array(fc.record({ baseline: score, result: score }), { minLength: 1, maxLength: 10 });
  fc.assert(
    fc.property(
      pairs,
      (each) =>
        gainClaimSchema.safeParse(
          claimGain(
            each.map(({ baseline, result }) => result - baseline),
            believe("auto"),
          ),
        ).success,
    ),
    { numRuns: 1000 },
  );
});

test.each([1e20, 1e200, Number.MAX_VALUE])("a penalty of %d tells no more of the level than any large loss", (size) => {
  const belief = believe(0.01, 5);
  const penalised = weigh(belief, scoreOf(-size), { id: "1", seed: 0 });
  expect(penalised.keep).toBe(false);
  const { incumbent, ideas, gaps } = weigh(belief, -1000, { id: "1", seed: 0 }).belief;
  expect(penalised.belief).toMatchObject({ ideas, gaps, incumbent: { level: incumbent.level } });
});

test.each([1e20, Number.MAX_VALUE])("a keep over a baseline of minus %d sets the level to its own score", (size) => {
  const { keep, belief } = weigh(believe(0.01, scoreOf(-size)), 5, { id: "1", seed: 0 });
  expect(keep).toBe(true);
  expect(levelOf(belief)).toBeCloseTo(5, 2);
});
