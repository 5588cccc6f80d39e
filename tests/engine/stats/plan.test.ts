import { expect, it } from "vitest";
import { planTask } from "../../../src/engine/stats/plan.ts";
import { believe, ROOMY } from "./beliefs.ts";

const unknown = believe("auto", 1);

it("spends spare hours on repeats and the claim", () => {
  expect(planTask(ROOMY, unknown)).toMatchObject({ baselineRuns: 3, rounds: 50, claimPairs: 10, pruneRuns: 15 });
});

it("spends next to nothing on an exact evaluation", () => {
  expect(planTask(ROOMY, believe("none", 1))).toMatchObject({
    baselineRuns: 1,
    repeats: 0,
    claimPairs: 1,
    pruneRuns: 0,
  });
  expect(planTask(ROOMY, believe("auto", 1, 1))).toMatchObject({ baselineRuns: 2, claimPairs: 2, pruneRuns: 0 });
});

it("gives twelve hours of three-hour evaluations to ideas", () => {
  const plan = planTask({ ...ROOMY, runSeconds: 3 * 3600 }, unknown);
  expect(plan).toMatchObject({ baselineRuns: 1, repeats: 0, rounds: 2, claimPairs: 0, pruneRuns: 0 });
});

it("plans no round when the baseline took the whole budget", () => {
  expect(planTask({ ...ROOMY, runSeconds: 13 * 3600 }, unknown)).toMatchObject({ rounds: 0, claimPairs: 0 });
});

it("fits every budget, with at most a tenth for pruning", () => {
  for (const belief of [unknown, believe("none", 1), believe("auto", 1, 1), believe(2, 1)])
    for (const budgetRounds of [1, 3, 16, 1000])
      for (let runSeconds = 0.5; runSeconds < 5 * 3600; runSeconds *= 1.2) {
        const plan = planTask({ ...ROOMY, runSeconds, budgetRounds }, belief);
        const runs = plan.baselineRuns + plan.rounds + plan.pruneRuns + 2 * plan.claimPairs;
        expect(runs * runSeconds + plan.rounds * ROOMY.ideaSeconds).toBeLessThanOrEqual(ROOMY.budgetSeconds + 1e-6);
        expect(plan.pruneRuns * runSeconds).toBeLessThanOrEqual(ROOMY.budgetSeconds / 10);
        expect(plan.rounds).toBeGreaterThan(0);
      }
});
