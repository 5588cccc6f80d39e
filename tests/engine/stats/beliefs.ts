import { type Belief, startBelief } from "../../../src/engine/stats/belief.ts";
import type { Costs } from "../../../src/engine/stats/plan.ts";
import { observeIncumbent } from "../../../src/engine/stats/repeats.ts";

export const ROOMY: Costs = { runSeconds: 60, ideaSeconds: 120, budgetSeconds: 12 * 3600, budgetRounds: 50 };

let seeds = 0;
export const newSeed = () => ++seeds;

/** One more run of the incumbent, on a new seed. */
export const again = (belief: Belief, value: number | null): Belief =>
  observeIncumbent(belief, { seed: newSeed(), value });

export const believe = (noise: Parameters<typeof startBelief>[0], ...baseline: (number | null)[]): Belief =>
  baseline.reduce(again, startBelief(noise));
