import { describe, expect, it } from "vitest";
import { seededRandom, standardNormal } from "../../../src/engine/search/tune/axis.ts";
import { claimGain, confirmsTarget, worthConfirming } from "../../../src/engine/stats/claim.ts";
import { believe } from "./beliefs.ts";

const [exact, unknown, noisy] = [believe("none", 10), believe("auto", 10), believe("auto", 9, 10, 11)];

describe("a claim", () => {
  it("is the paired t interval", () => {
    const claim = claimGain([1, 2, 3, 4, 5], noisy);
    expect(claim).toMatchObject({ gain: 3, confirmed: true });
    expect(claim?.low).toBeCloseTo(1.0368, 4);
    expect(claim?.high).toBeCloseTo(4.9632, 4);
    expect(claimGain([1, 2, 3], noisy)?.confirmed).toBe(false);
    expect(claimGain([-1, -2, -3, -4, -5], noisy)?.confirmed).toBe(false);
  });

  it("has an interval from one pair only if the evaluation is exact", () => {
    expect(claimGain([2], exact)).toEqual({ gain: 2, low: 2, high: 2, confirmed: true });
    expect(claimGain([0], exact)?.confirmed).toBe(false);
    for (const belief of [unknown, noisy])
      expect(claimGain([2], belief)).toEqual({ gain: 2, low: null, high: null, confirmed: false });
    expect(claimGain([], exact)).toBeNull();
  });

  it("needs three equal gains where noise has been seen", () => {
    expect(claimGain([2, 2], noisy)?.low).toBeNull();
    expect(claimGain([2, 2, 2], noisy)).toEqual({ gain: 2, low: 2, high: 2, confirmed: true });
  });
});

describe("a target", () => {
  it("is reached by an exact result that equals it", () => {
    expect(confirmsTarget([0.1, 0.1, 0.1], exact, { target: 0.1, tries: 3 })).toBe(true);
    expect(confirmsTarget([], exact, { target: 0.1, tries: 0 })).toBe(false);
    expect(worthConfirming(exact, { target: 10, tries: 0 }, 1)).toBe(true);
    expect(worthConfirming(exact, { target: 10.1, tries: 0 }, 1)).toBe(false);
  });

  it("just out of reach is confirmed in at most 5% of tasks, however often they try", () => {
    const random = seededRandom(1);
    const passes = (tries: number) =>
      confirmsTarget(
        Array.from({ length: 5 }, () => standardNormal(random)),
        noisy,
        { target: 0, tries },
      );
    const tasks = Array.from({ length: 3000 }, () => Array.from({ length: 10 }, (_, tries) => tries).some(passes));
    const rate = tasks.filter(Boolean).length / tasks.length;
    expect(rate).toBeGreaterThan(0.03);
    // Two standard errors of this simulation above the bound.
    expect(rate).toBeLessThan(0.058);
  });

  it("is worth a try only with a lead, and a larger one after each failure", () => {
    expect(worthConfirming(noisy, { target: 9.8, tries: 0 }, 5)).toBe(false);
    expect(worthConfirming(noisy, { target: 8.5, tries: 0 }, 5)).toBe(true);
    expect(worthConfirming(noisy, { target: 8.5, tries: 2 }, 5)).toBe(false);
    expect(worthConfirming(noisy, { target: 0, tries: 0 }, 1)).toBe(false);
  });
});
