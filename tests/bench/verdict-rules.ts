// The keep rules, each driving a task that it sees only through noisy runs.
import { type Belief, observeIncumbent, startBelief, weigh } from "../../src/engine/stats/belief.ts";
import { claimGain } from "../../src/engine/stats/claim.ts";
import { type Costs, type Plan, planTask, wantsRepeat } from "../../src/engine/stats/plan.ts";
import { nextPruneStep, type PruneRun } from "../../src/engine/stats/prune.ts";
import { mean, standardError } from "../../src/engine/stats/sample.ts";

export interface Task<Commit> {
  baseline: Commit;
  propose(incumbent: Commit): Commit;
  /** On a fresh seed. */
  run(commit: Commit): number;
}

/** What the search may spend, where a run costs 1. */
export interface Allowance {
  budget: number;
  ideaCost: number;
}

function purse(budget: number) {
  let left = budget + 1e-9;
  return (cost: number) => {
    if (cost > left) return false;
    left -= cost;
    return true;
  };
}

export function greedy<Commit>(task: Task<Commit>, { budget, ideaCost }: Allowance): Commit {
  const pay = purse(budget - 1);
  let best = { commit: task.baseline, value: task.run(task.baseline) };
  while (pay(1 + ideaCost)) {
    const commit = task.propose(best.commit);
    const value = task.run(commit);
    if (value > best.value) best = { commit, value };
  }
  return best.commit;
}

/** Keeps a candidate whose mean of three runs is ahead by more than one standard error of the difference. */
export function threeSeeds<Commit>(task: Task<Commit>, { budget, ideaCost }: Allowance): Commit {
  const pay = purse(budget - 3);
  const measure = (commit: Commit) => {
    const values = [task.run(commit), task.run(commit), task.run(commit)];
    return { commit, value: mean(values), error: standardError(values) };
  };
  let best = measure(task.baseline);
  while (pay(3 + ideaCost)) {
    const next = measure(task.propose(best.commit));
    if (next.value - best.value > Math.hypot(next.error, best.error)) best = next;
  }
  return best.commit;
}

/** The smallest whole budget whose plan leaves the search its allowance, after the claim and the pruning. */
export function costsFor({ budget, ideaCost }: Allowance): Costs {
  const costs = { runSeconds: 1, ideaSeconds: ideaCost, budgetSeconds: budget, budgetRounds: 1e6 };
  while (planTask(costs, startBelief("auto")).searchSeconds < budget) costs.budgetSeconds++;
  return costs;
}

export function searchByBelief<Commit>(task: Task<Commit>, { budget, ideaCost }: Allowance, costs: Costs) {
  const pay = purse(budget);
  const keeps = new Map<string, Commit>();
  let belief = startBelief("auto");
  let commit = task.baseline;
  for (;;) {
    const plan = planTask(costs, belief);
    if (wantsRepeat(belief, plan) && pay(1)) {
      belief = observeIncumbent(belief, task.run(commit));
      continue;
    }
    if (!pay(1 + ideaCost)) return { commit, belief, plan, keeps };
    const candidate = task.propose(commit);
    const id = String(belief.rounds + 1);
    const weighing = weigh(belief, task.run(candidate), { id });
    belief = weighing.belief;
    if (!weighing.keep) continue;
    commit = candidate;
    keeps.set(id, commit);
  }
}

/** The ids to drop. */
export function prune(belief: Belief, plan: Plan, runWithout: (ids: string[]) => number | null): string[] {
  const history: PruneRun[] = [];
  for (;;) {
    const step = nextPruneStep({ belief, allowance: plan.pruneRuns, history, skip: [] });
    if ("drop" in step) return step.drop;
    history.push({ without: step.measure, value: runWithout(step.measure) });
  }
}

export function claim<Commit>(task: Task<Commit>, result: Commit, belief: Belief, plan: Plan) {
  const pair = () => ({ baseline: task.run(task.baseline), result: task.run(result) });
  return claimGain(Array.from({ length: plan.claimPairs }, pair), belief);
}
