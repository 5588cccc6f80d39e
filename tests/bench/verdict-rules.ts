// The keep rules, each driving a project that it sees only through runs. Higher is better, and a run costs 1.
import { NO_SPEND } from "../../src/engine/records/budget.ts";
import { NO_FOOTPRINT } from "../../src/engine/records/measurement.ts";
import { summarise } from "../../src/engine/records/records.ts";
import { nextAblation } from "../../src/engine/search/ablation.ts";
import { advance, assignment, isClosing } from "../../src/engine/search/next.ts";
import { AGENT_SEARCH } from "../../src/engine/search/search.ts";
import { beliefAfresh, dropped, reduced, repeated } from "../../src/engine/search/settle.ts";
import { foldAll } from "../../src/engine/state/fold.ts";
import { nextClaimSeed, nextSeed } from "../../src/engine/state/seeds.ts";
import type { TaskState } from "../../src/engine/state/state.ts";
import { startBelief } from "../../src/engine/stats/belief.ts";
import { planTask } from "../../src/engine/stats/plan.ts";
import { mean, standardError } from "../../src/engine/stats/sample.ts";
import { AT, measurement, round, shaOf, started } from "../support/records.ts";

/** A commit is the list of the changes that it holds. The baseline holds none. */
export interface Project<Change> {
  /** With `pay` it makes runs of its own, while the budget lasts. `last` is the record of its previous proposal. */
  propose(held: Change[], task?: TaskState, history?: ReturnType<typeof summarise>[], own?: { pay; last }): Change;
  /** Null if the run crashes. */
  run(held: Change[], seed: number): number | null;
  /** Each change overwrites the one before, so only the latest ones can be taken out. */
  overwrites?: boolean;
  /** Gives a run its curves. It may stop a candidate's, whose `lane` is given. */
  draw?(run: ReturnType<typeof measurement>, lane?: TaskState): ReturnType<typeof measurement>;
}

/** What the search may spend. Without `rounds`, its budget is in runs, and pruning and the claim are paid for on top. */
export interface Allowance {
  budget: number;
  ideaCost: number;
  /** As most tasks are: the rounds run out, and there are hours to spare. */
  rounds?: number;
}

function purse(budget: number) {
  let left = budget + 1e-9;
  return (cost: number) => {
    if (cost > left) return false;
    left -= cost;
    return true;
  };
}

function onNewSeeds<Change>(project: Project<Change>, first: number) {
  let seed = first;
  return (held: Change[]) => project.run(held, seed++) ?? Number.NEGATIVE_INFINITY;
}

export function greedy<Change>(project: Project<Change>, { budget, ideaCost }: Allowance, firstSeed = 0): Change[] {
  const [pay, run] = [purse(budget - 1), onNewSeeds(project, firstSeed)];
  let best = { held: [], value: run([]) };
  while (pay(1 + ideaCost)) {
    const held = [...best.held, project.propose(best.held)];
    const value = run(held);
    if (value > best.value) best = { held, value };
  }
  return best.held;
}

/** Keeps a candidate whose mean of three runs is ahead by more than one standard error of the difference. */
export function threeSeeds<Change>(project: Project<Change>, { budget, ideaCost }: Allowance): Change[] {
  const [pay, run] = [purse(budget - 3), onNewSeeds(project, 0)];
  const measure = (held: Change[]) => {
    const values = [run(held), run(held), run(held)];
    return { held, value: mean(values), error: standardError(values) };
  };
  let best = measure([]);
  while (pay(3 + ideaCost)) {
    const next = measure([...best.held, project.propose(best.held)]);
    if (next.value - best.value > Math.hypot(next.error, best.error)) best = next;
  }
  return best.held;
}

export const RUN_SECONDS = 1000;
/** What the plan adds to a run for the harness's own time. */
const OVERHEAD_SECONDS = 0.3;
const NEVER = 10_000;

/** The smallest whole number of runs whose plan leaves the search its allowance, after the claim and the pruning. */
function runsFor({ budget, ideaCost }: Allowance, prunes: boolean): number {
  const costs = { runSeconds: 1, ideaSeconds: ideaCost, budgetSeconds: budget, budgetRounds: NEVER, prunes };
  while (planTask(costs, startBelief("auto")).searchSeconds < budget) costs.budgetSeconds++;
  return costs.budgetSeconds;
}

const ALLOWED = { seconds: 1e9, usd: null, tokens: null };
const starts = new Map();

function startOf(allowance: Allowance, { agent, reviewer, ...evaluation }) {
  const key = JSON.stringify([allowance, agent, reviewer, evaluation]);
  if (!starts.has(key)) {
    const first = started(
      { agent, reviewer, evaluation: { direction: "maximize", noise: "auto", ...evaluation } },
      { issue: null },
    );
    first.budget = {
      rounds: allowance.rounds ?? NEVER,
      hours: (runsFor(allowance, agent === undefined) * RUN_SECONDS + 1) / 3600,
    };
    first.settings.stuck = { ...first.settings.stuck, patience: NEVER, pivot: NEVER };
    starts.set(key, first);
  }
  return starts.get(key);
}

/**
 * A whole task by the product's own `Search` and fold: search, pruning and claim. This stands in only for the worker,
 * which makes each commit and runs it. `name` chooses the seeds, and `settings` has the agent, the reviewer and keys of the evaluation.
 */
export function wholeTask<Change>(project: Project<Change>, allowance: Allowance, name: string, settings = {}) {
  let task = foldAll(null, [{ ...startOf(allowance, settings), task: name }]);
  const commits = new Map<string, Change[]>([[task.branch.head, []]]);
  const changes = new Map<number, Change>();
  const history = [];
  const pay = purse(allowance.budget);
  let searched: Change[] | null = null;
  let runs = 0;
  let last = null;
  const payForOwn = (cost: number) => {
    const isPaid = pay(cost);
    if (isPaid) runs += cost;
    return isPaid;
  };

  const heldAt = (commit: string) => commits.get(commit) as Change[];
  const commitOf = (held: Change[]) => {
    const commit = shaOf(commits.size + 1);
    commits.set(commit, held);
    return commit;
  };
  const run = (commit: string, seed = nextSeed(task), lane = undefined) => {
    runs++;
    const measured = measurement(project.run(heldAt(commit), seed), { seed });
    const status = measured.metric === null ? "failed" : "passed";
    Object.assign(measured.checks[0], { status, seconds: RUN_SECONDS - OVERHEAD_SECONDS });
    return project.draw?.(measured, lane) ?? measured;
  };

  function perform(work, lane) {
    const { head } = task.branch;
    const held = heldAt(head);
    switch (work.purpose) {
      case "baseline": {
        const measured = run(head);
        const footprint = { ...NO_FOOTPRINT, seedReaders: ["eval.sh"] };
        const belief = beliefAfresh(task, head, [measured]);
        return { type: "baseline", commit: head, measurement: measured, footprint, belief };
      }
      case "repeat": {
        const measured = run(head, work.seed);
        return { type: "repeated", commit: head, measurement: measured, belief: repeated(task, measured) };
      }
      case "round":
      case "revisit": {
        const number = lane.lease.holder.round;
        const change = changes.get(work.round) ?? project.propose(held, task, history, { pay: payForOwn, last });
        changes.set(number, change);
        const commit = commitOf([...held, change]);
        const measured = run(commit, undefined, lane);
        const made = { parent: head, commit, measurement: measured, again: work.round };
        const record = round(number, { ...made, ...AGENT_SEARCH.judge(lane, measured, false) });
        if (work.purpose === "round") last = record;
        if (project.overwrites) history.push(summarise({ ...record, parameters: change }));
        return record;
      }
      case "prune": {
        const leftOut = work.without.map((id) => changes.get(Number(id)));
        const rest = held.filter((change) => !leftOut.includes(change));
        const stuck = project.overwrites && held.findLast((change, i) => leftOut.includes(change) && i < rest.length);
        if (stuck) return reduced(task, work, { conflict: work.without[leftOut.indexOf(stuck)] });
        const commit = commitOf(rest);
        return reduced(task, work, { without: work.without, commit, measurement: run(commit, work.seed) });
      }
      case "ablate": {
        const { seed, rounds } = nextAblation(task);
        const runs = [[], ...rounds.map((number) => [number])].map((without) => {
          const commit = commitOf(held.filter((change) => change !== changes.get(without[0])));
          return { without, commit, measurement: run(commit, seed) };
        });
        const cuts = rounds.map((round) => ({ round, takes: [round], along: [] }));
        return { type: "ablation-run", commit: head, cuts, runs };
      }
      case "audit":
        return { type: "audited", commit: head, review: { pass: true, score: 1, findings: [] }, problem: "" };
      case "drop":
        return dropped(task, work);
      case "claim": {
        const order = task.search.claimRuns % 2 === 0 ? work.commits : work.commits.toReversed();
        const measurements = order.map((commit) => run(commit, nextClaimSeed(task)));
        const values = order.map((commit, i) => ({ commit, value: measurements[i].metric, holdout: null }));
        return { type: "claim-run", runs: values, measurements, seedReaders: ["eval.sh"] };
      }
    }
    throw new Error(`The benchmark cannot do ${work.purpose}.`);
  }

  while (task.status !== "done") {
    const closing = advance(task, AT);
    if (closing.length > 0) {
      searched ??= heldAt(task.branch.head);
      task = foldAll(task, closing);
      continue;
    }
    const lane = { ...task, lease: { id: "lease", allowance: ALLOWED, holder: assignment(task) } };
    const work = AGENT_SEARCH.next(lane);
    const thinking = work.purpose === "round" ? allowance.ideaCost : 0;
    if (!allowance.rounds && !isClosing(work) && !pay(1 + thinking)) {
      task = foldAll(task, [{ type: "stopping", at: AT, cause: { code: "budget", budget: "hour" } }]);
      continue;
    }
    const before = runs;
    const record = perform(work, lane);
    const spend = { ...NO_SPEND, seconds: (runs - before + thinking) * RUN_SECONDS };
    const sweep = record.type === "round" ? { points: [], seconds: (runs - before - 1) * RUN_SECONDS } : undefined;
    task = foldAll(task, [{ ...record, at: AT, lease: "lease", spend, sweep }]);
  }
  return { task, searched, held: heldAt(task.branch.head), runs, changes };
}
