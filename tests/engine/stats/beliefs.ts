import { type Belief, observeIncumbent, startBelief } from "../../../src/engine/stats/belief.ts";
import type { Costs } from "../../../src/engine/stats/plan.ts";

export const ROOMY: Costs = { runSeconds: 60, ideaSeconds: 120, budgetSeconds: 12 * 3600, budgetRounds: 50 };

export const believe = (noise: Parameters<typeof startBelief>[0], ...baseline: number[]): Belief =>
  baseline.reduce(observeIncumbent, startBelief(noise));
