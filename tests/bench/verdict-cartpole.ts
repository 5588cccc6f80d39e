// The search beside greedy on the CartPole example. Usage: tsx tests/bench/verdict-cartpole.ts [first seed] [tasks] [rule]
//
// Proposals come from the `tune` driver. Runs are those of the search, without the claim's. Each result is then
// trained and scored on ten other seeds.
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { trainPolicy } from "../../examples/cartpole/experiment.mjs";
import { meanReturn } from "../../examples/cartpole/mean-return.mjs";
import { type Point, tuneSchema } from "../../src/engine/config/tune-space.ts";
import { choosePoint } from "../../src/engine/search/tune/choose.ts";
import type { TunedRun } from "../../src/engine/search/tune/model.ts";
import { suggest } from "../../src/engine/search/tune/suggest.ts";
import { claimOf } from "../../src/engine/state/state.ts";
import { mean, standardError } from "../../src/engine/stats/sample.ts";
import { greedy, wholeTask } from "./verdict-rules.ts";
import { header, row } from "./verdict-table.ts";

const [firstSeed = 1000, taskCount = 40] = process.argv.slice(2, 4).map(Number);
const FRESH_SEEDS = 10;
/** A run that scores less than this share of the most that is possible has not learnt the task. The baseline is one. */
const FAILED = 0.5;

const read = (path: string) => parse(readFileSync(new URL(`../../examples/cartpole/${path}`, import.meta.url), "utf8"));
const config = read(".github/loopwright.yml");
const space = tuneSchema.parse(config.agent.tune).parameters;
const { bounds } = config.evaluations.default;
const baseline: Point = read("params.json");

const known = new Map<string, number>();
function measure(held: Point[], seed: number): number {
  const point = held.at(-1) ?? baseline;
  const key = JSON.stringify([point, seed]);
  if (!known.has(key)) {
    const weights = trainPolicy(point, seed);
    known.set(key, weights.every(Number.isFinite) ? meanReturn(weights, seed) : 0);
  }
  return known.get(key) as number;
}

function byGreedy(task: number, budget: number) {
  const runs: TunedRun[] = [];
  const project = {
    propose: () => suggest({ space, runs, direction: "maximize", seed: task }) as Point,
    run(held: Point[], seed: number) {
      runs.push({ point: held.at(-1) ?? baseline, value: measure(held, seed) });
      return runs.at(-1).value;
    },
  };
  return { held: greedy(project, { budget, ideaCost: 0 }, task * 1000), rounds: budget - 1, runs: budget };
}

function bySearch(seed: number, allowance) {
  const project = {
    overwrites: true,
    propose: (held: Point[], task, history) =>
      choosePoint(task, { space, original: baseline, current: held.at(-1) ?? baseline, history, remembered: [] }).point,
    run: measure,
  };
  const { task, held, runs } = wholeTask(project, { ideaCost: 0, ...allowance }, `task-${seed}`, {
    agent: config.agent,
    edit: config.evaluations.default.edit,
    bounds,
  });
  const confirmed = claimOf(task)?.confirmed === true;
  return { held, rounds: task.progress.rounds, runs: runs - 2 * task.search.claimRuns, confirmed };
}

const RULES = {
  "Loopwright, as the example is set up": (task: number) =>
    bySearch(task, { budget: 1000, rounds: config.budget.rounds }),
  "Loopwright, with time for 20 runs": (task: number) => bySearch(task, { budget: 20 }),
  "Greedy, with the example's rounds": (task: number) => byGreedy(task, 1 + config.budget.rounds),
  "Greedy, with 35 runs": (task: number) => byGreedy(task, 35),
};

const withError = (values: number[]) => `${mean(values).toFixed(0)} ± ${standardError(values).toFixed(0)}`;
const percent = (shares: number[]) => `${withError(shares.map((share) => 100 * share))}%`;
console.log(`Tasks ${firstSeed} to ${firstSeed + taskCount - 1}`);
header("Rule", "Rounds", "Runs", "On fresh seeds", "Seeds under 250", "Seeds below the baseline");
for (const [name, rule] of Object.entries(RULES).filter(([name]) => name.includes(process.argv[4] ?? ""))) {
  const tasks = Array.from({ length: taskCount }, (_, i) => {
    const result = rule(firstSeed + i);
    const seeds = Array.from({ length: FRESH_SEEDS }, (_, run) => (firstSeed + i) * 1000 + 900 + run);
    const share = (test: (seed: number) => boolean) => seeds.filter(test).length / FRESH_SEEDS;
    return {
      ...result,
      fresh: mean(seeds.map((seed) => measure(result.held, seed))),
      failed: share((seed) => measure(result.held, seed) < FAILED * bounds.max),
      lost: share((seed) => measure(result.held, seed) < measure([], seed)),
    };
  });
  const column = (key: string, those = tasks) => those.map((task) => Number(task[key]));
  const [rounds, runs] = ["rounds", "runs"].map((key) => mean(column(key)).toFixed(1));
  row(name, rounds, runs, withError(column("fresh")), percent(column("failed")), percent(column("lost")));
  const offered = tasks.filter(({ confirmed }) => confirmed);
  const of = (key: string) => column(key, offered);
  if (offered.length > 1)
    row(
      `… the ${offered.length} that were confirmed`,
      "",
      "",
      withError(of("fresh")),
      percent(of("failed")),
      percent(of("lost")),
    );
}
