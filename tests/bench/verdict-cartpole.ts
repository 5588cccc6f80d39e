// The keep rule beside greedy on the CartPole example. Usage: tsx tests/bench/verdict-cartpole.ts [first seed] [tasks]
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { trainPolicy } from "../../examples/cartpole/experiment.mjs";
import { meanReturn } from "../../examples/cartpole/mean-return.mjs";
import { type Point, tuneSchema } from "../../src/engine/config/tune-space.ts";
import { suggest, type TunedRun } from "../../src/engine/search/tune/suggest.ts";
import { levelOf } from "../../src/engine/stats/belief.ts";
import { mean, standardError } from "../../src/engine/stats/sample.ts";
import { greedy, searchByBelief, type Task } from "./verdict-rules.ts";
import { header, row } from "./verdict-table.ts";

const [firstSeed = 1000, taskCount = 40] = process.argv.slice(2).map(Number);
const ALLOWANCE = { budget: 20, ideaCost: 0 };
const FRESH_SEEDS = 10;

const read = (path: string) => parse(readFileSync(new URL(`../../examples/cartpole/${path}`, import.meta.url), "utf8"));
const config = read(".github/loopwright.yml");
const space = tuneSchema.parse(config.agent.tune).parameters;
const baseline: Point = read("params.json");
/** The plan that the example gets: its rounds run out long before its hours. */
const COSTS = { runSeconds: 1, ideaSeconds: 0, budgetSeconds: 12 * 3600, budgetRounds: config.budget.rounds };

const known = new Map<string, number>();
function measure(point: Point, seed: number): number {
  const key = JSON.stringify([point, seed]);
  if (!known.has(key)) {
    const weights = trainPolicy(point, seed);
    known.set(key, weights.every(Number.isFinite) ? meanReturn(weights, seed) : 0);
  }
  return known.get(key) as number;
}

/** A first run's seed follows from the round, so rules that change seeds meet the same candidates with the same luck. */
function cartpole(task: number, seeds: "one" | "fresh"): Task<Point> & { runs: TunedRun[] } {
  const runs: TunedRun[] = [];
  let repeats = 0;
  return {
    baseline,
    runs,
    propose: () => suggest({ space, runs, direction: "maximize", seed: task }) as Point,
    run(point) {
      if (runs.some((trial) => trial.point === point)) return measure(point, task * 1000 + 500 + repeats++);
      const value = measure(point, task * 1000 + (seeds === "one" ? 0 : runs.length));
      runs.push({ point, value });
      return value;
    },
  };
}

function byGreedy(task: ReturnType<typeof cartpole>) {
  const point = greedy(task, ALLOWANCE);
  return { point, estimate: Math.max(...task.runs.map(({ value }) => value ?? 0)), rounds: task.runs.length - 1 };
}

function byBelief(task: Task<Point>) {
  const { commit, belief } = searchByBelief(task, ALLOWANCE, COSTS);
  return { point: commit, estimate: levelOf(belief) ?? Number.NaN, rounds: belief.rounds };
}

const RULES = {
  belief: (task: number) => byBelief(cartpole(task, "fresh")),
  "greedy, a new seed each run": (task: number) => byGreedy(cartpole(task, "fresh")),
  "greedy, one seed a task": (task: number) => byGreedy(cartpole(task, "one")),
};

const results = Object.entries(RULES).map(([name, rule]) => ({
  name,
  tasks: Array.from({ length: taskCount }, (_, i) => {
    const task = firstSeed + i;
    const result = rule(task);
    const fresh = Array.from({ length: FRESH_SEEDS }, (_, run) => measure(result.point, task * 1000 + 900 + run));
    return { ...result, fresh: mean(fresh) };
  }),
}));

const withError = (values: number[]) => `${mean(values).toFixed(0)} ± ${standardError(values).toFixed(0)}`;
console.log(`Tasks ${firstSeed} to ${firstSeed + taskCount - 1}, ${ALLOWANCE.budget} runs each`);
header("Rule", "Rounds", "Its own estimate", "On fresh seeds", "Belief's lead", "Belief won–lost");
for (const { name, tasks } of results) {
  const leads = tasks.map(({ fresh }, i) => results[0].tasks[i].fresh - fresh);
  const tally = `${leads.filter((lead) => lead > 0).length}–${leads.filter((lead) => lead < 0).length}`;
  row(
    name,
    mean(tasks.map(({ rounds }) => rounds)).toFixed(1),
    mean(tasks.map(({ estimate }) => estimate)).toFixed(0),
    withError(tasks.map(({ fresh }) => fresh)),
    ...(name === "belief" ? ["", ""] : [withError(leads), tally]),
  );
}
