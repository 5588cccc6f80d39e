// tune against random search at equal budgets. Usage: tsx tests/bench/tune.ts [first seed] [number of seeds]
//
// Both start from the same baseline, a random point that does not crash, and a crash spends a round. Random search
// draws from the same linear or log scales. Regret is the true distance from the least value, at the point whose
// observed result is best. The optimiser's constants were chosen on these problems, with seeds below 40.
// To compare the optimisers alone, a CartPole task uses one seed for all its runs and keeps what is strictly better.
// Its final settings are then scored on three other seeds, where the luck that the best of 16 runs collects is lost.
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { trainPolicy } from "../../examples/cartpole/experiment.mjs";
import { meanReturn } from "../../examples/cartpole/mean-return.mjs";
import { type Point, tuneSchema } from "../../src/engine/config/tune-space.ts";
import { seededRandom } from "../../src/engine/search/tune/axis.ts";
import type { TunedRun } from "../../src/engine/search/tune/model.ts";
import { suggest } from "../../src/engine/search/tune/suggest.ts";
import { mixed, type Optimiser, PROBLEMS, randomPoint, randomSearch, solve } from "../engine/search/tune/problems.ts";

const [firstSeed = 1000, seedCount = 20] = process.argv.slice(2).map(Number);
const SEEDS = Array.from({ length: seedCount }, (_, i) => firstSeed + i);
const BUDGETS = [10, 20, 40];
const FRESH_SEEDS = 3;

const mean = (values: number[]) => values.reduce((a, b) => a + b) / values.length;
const show = (value: number) => String(Number(value.toPrecision(3)));
const row = (...cells: string[]) => console.log(`| ${cells.join(" | ")} |`);

function header(...cells: string[]) {
  console.log();
  row(...cells);
  row(...cells.map(() => "---"));
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return mean(sorted.slice(Math.floor((sorted.length - 1) / 2), Math.floor(sorted.length / 2) + 1));
}

/** Seeds won and lost by tune, given its advantage on each. */
const tally = (leads: number[]) => `${leads.filter((d) => d > 0).length}–${leads.filter((d) => d < 0).length}`;

function functions() {
  header("Median regret: tune / random (won–lost)", ...BUDGETS.map((rounds) => `${rounds} rounds`));
  for (const problem of PROBLEMS) {
    const curves = (optimiser: Optimiser) => SEEDS.map((seed) => solve(problem, optimiser, seed, Math.max(...BUDGETS)));
    const both = [curves(suggest), curves(randomSearch)];
    const cells = BUDGETS.map((rounds) => {
      const [tune, random] = both.map((all) => all.map((curve) => curve[rounds]));
      return `${show(median(tune))} / ${show(median(random))} (${tally(random.map((regret, i) => regret - tune[i]))})`;
    });
    row(problem.name, ...cells);
  }
}

function cartpole() {
  const read = (path: string) =>
    parse(readFileSync(new URL(`../../examples/cartpole/${path}`, import.meta.url), "utf8"));
  const config = read(".github/loopwright.yml");
  const space = tuneSchema.parse(config.agent.tune).parameters;
  const start: Point = read("params.json");

  const measure = (point: Point, seed: number): number | null => {
    const weights = trainPolicy(point, seed);
    return weights.every(Number.isFinite) ? meanReturn(weights, seed) : null;
  };
  // The search keeps lucky runs, so its result is trained again on seeds that it never saw.
  const fresh = (point: Point, seed: number) =>
    mean(Array.from({ length: FRESH_SEEDS }, (_, i) => measure(point, seed + (i + 1) * 1e6) ?? 0));
  const task = (optimiser: Optimiser, seed: number, rounds: number) => {
    const baseline = measure(start, seed) ?? 0;
    const runs: TunedRun[] = [{ point: start, value: baseline }];
    let kept = { point: start, best: baseline, keeps: 0 };
    while (runs.length <= rounds) {
      const point = optimiser({ space, runs, direction: "maximize", seed }) as Point;
      const value = measure(point, seed);
      runs.push({ point, value });
      if (value !== null && value > kept.best) kept = { point, best: value, keeps: kept.keeps + 1 };
    }
    return { ...kept, fresh: fresh(kept.point, seed) };
  };

  const { rounds } = config.budget;
  const results = {
    baseline: SEEDS.map((seed) => task(suggest, seed, 0)),
    tune: SEEDS.map((seed) => task(suggest, seed, rounds)),
    random: SEEDS.map((seed) => task(randomSearch, seed, rounds)),
  };
  header(`CartPole, ${rounds} rounds`, "Mean return", "Least", "Mean on fresh seeds", "Median keeps", "Above baseline");
  for (const [name, tasks] of Object.entries(results)) {
    const [best, again, keeps] = (["best", "fresh", "keeps"] as const).map((key) => tasks.map((t) => t[key]));
    const figures = [mean(best), Math.min(...best), mean(again), median(keeps)].map(show);
    row(name, ...figures, `${keeps.filter(Boolean).length} of ${tasks.length}`);
  }
  console.log();
  for (const key of ["best", "fresh"] as const) {
    const leads = results.tune.map((tune, i) => tune[key] - results.random[i][key]);
    const error = Math.sqrt(mean(leads.map((lead) => (lead - mean(leads)) ** 2)) / (leads.length - 1));
    const where = key === "best" ? "the task's seed" : "fresh seeds";
    console.log(`tune minus random on ${where}: ${show(mean(leads))}, standard error ${show(error)} (${tally(leads)})`);
  }
}

function timing() {
  header("Trials so far", "Median ms a suggestion, 5 axes");
  for (const length of [10, 50, 1000]) {
    const random = seededRandom(length);
    const points = Array.from({ length }, () => randomPoint(mixed.space, random));
    const runs = points.map((point) => ({ point, value: mixed.regret(point) }));
    const timesMs = SEEDS.map((seed) => {
      const startMs = performance.now();
      suggest({ space: mixed.space, runs, direction: "minimize", seed });
      return performance.now() - startMs;
    });
    row(String(length), median(timesMs).toFixed(1));
  }
}

console.log(`Seeds ${SEEDS[0]} to ${SEEDS.at(-1)}`);
functions();
cartpole();
timing();
