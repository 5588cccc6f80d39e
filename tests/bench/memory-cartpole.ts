// Does memory shorten a second, different CartPole task? Usage: tsx tests/bench/memory-cartpole.ts [first seed] [pairs]
//
// A first task plays the example's 16 rounds and makes its claim, whose result is the level. The dream's fixed rules
// make the memory. The second task gets other physics, and is played twice on the same seeds, with the memory and
// without. It has got there when its incumbent's mean on five fresh seeds reaches the goal, and one that has not after
// 32 rounds counts as 32. The interval is a bootstrap over pairs, and no pair is left out. All of it is the product's
// code in one process, without git or pruning.

import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";
import { type Point, tuneSchema } from "../../src/engine/config/tune-space.ts";
import { pointsIn } from "../../src/engine/memory/pure/recall/parameters.ts";
import { MEMORY_BYTES, queryOf, recall, recallable } from "../../src/engine/memory/pure/recall/recall.ts";
import { seededRandom } from "../../src/engine/search/tune/axis.ts";
import { rememberedPoint } from "../../src/engine/search/tune/choose.ts";
import { suggest } from "../../src/engine/search/tune/suggest.ts";
import { levelOf, noiseOf, startBelief } from "../../src/engine/stats/belief.ts";
import { nextCheck } from "../../src/engine/stats/checks.ts";
import { claimGain } from "../../src/engine/stats/claim.ts";
import { planTask } from "../../src/engine/stats/plan.ts";
import { observeIncumbent } from "../../src/engine/stats/repeats.ts";
import { mean, sum } from "../../src/engine/stats/sample.ts";
import { weigh } from "../../src/engine/stats/weigh.ts";
import { Pages, taskFacts } from "../support/memory.ts";
import { header, row } from "./verdict-table.ts";

const [firstSeed = 5000, pairCount = 40] = process.argv.slice(2).map(Number);
const MOST_ROUNDS = 32;
const FRESH_SEEDS = 5;
const SHARES = [1, 0.9];
/** Each variant multiplies every one of these by a factor drawn between the two, evenly in its logarithm. */
const FACTORS = {
  "GRAVITY = 9.8": [0.5, 2],
  "CART_MASS = 1": [0.5, 2],
  "POLE_MASS = 0.1": [0.5, 5],
  "POLE_HALF_LENGTH = 0.5": [0.5, 2],
  "FORCE = 10": [0.7, 1.5],
  "stepsLeft = 100_000": [0.5, 2],
};

const EXAMPLE = fileURLToPath(new URL("../../examples/cartpole", import.meta.url));
const text = (path: string) => readFileSync(join(EXAMPLE, path), "utf8");
const config = parse(text(".github/loopwright.yml"));
const space = tuneSchema.parse(config.agent.tune).parameters;
const baseline: Point = parse(text("params.json"));
const ABOUT = { title: "Keep the pole up for longer", metric: "return", direction: "maximize" };

type Measure = (point: Point, seed: number) => number;

/** The example's own code, with other constants if `seed` is given. */
async function cartpole(seed?: number): Promise<Measure> {
  const dir = mkdtempSync(join(tmpdir(), "loopwright-bench-"));
  cpSync(EXAMPLE, dir, { recursive: true });
  const random = seededRandom(seed ?? 0, 1);
  let source = text("cartpole.mjs");
  for (const [constant, [low, high]] of seed === undefined ? [] : Object.entries(FACTORS)) {
    if (!source.includes(`${constant};`)) throw new Error(`The example no longer has ${constant}.`);
    source = source.replace(`${constant};`, `${constant} * ${low * (high / low) ** random()};`);
  }
  writeFileSync(join(dir, "cartpole.mjs"), source);
  const { trainPolicy } = await import(join(dir, "experiment.mjs"));
  const { meanReturn } = await import(join(dir, "mean-return.mjs"));
  rmSync(dir, { recursive: true });
  const known = new Map<string, number>();
  return (point, runSeed) => {
    const key = JSON.stringify([point, runSeed]);
    if (!known.has(key)) {
      const weights = trainPolicy(point, runSeed);
      known.set(key, weights.every(Number.isFinite) ? meanReturn(weights, runSeed) : 0);
    }
    return known.get(key) as number;
  };
}

/** A task as the tune driver and the keep rule play it. It yields after the baseline and after each round. */
function* play(measure: Measure, seed: number, budgetRounds: number, pages: Pages) {
  const costs = { runSeconds: 1, ideaSeconds: 0, budgetSeconds: 12 * 3600, budgetRounds };
  const known = recallable(pages.read(1));
  const task = { belief: startBelief("auto"), incumbent: baseline, baselines: [] as number[], rounds: [], costs };
  for (let repeats = 0; ; ) {
    // This is about where the optimiser starts, so no run goes into checking a keep.
    while (nextCheck(task.belief, { ...planTask(costs, task.belief), checks: 0 })) {
      const runSeed = seed * 1000 + 500 + repeats++;
      const value = measure(task.incumbent, runSeed);
      if (task.incumbent === baseline) task.baselines.push(value);
      task.belief = observeIncumbent(task.belief, { seed: runSeed, value });
    }
    yield task;
    if (task.rounds.length === budgetRounds) return;
    const { task: state, history } = taskFacts(2, task.rounds, ABOUT);
    const { given } = recall(known, queryOf(state, text("INTENT.md"), history), MEMORY_BYTES);
    const runs = [
      { point: baseline, value: mean(task.baselines) },
      ...task.rounds.map(({ parameters, metric }) => ({ point: parameters, value: metric })),
    ];
    const remembered = rememberedPoint(
      { space, current: task.incumbent, history, remembered: pointsIn(given, space) },
      runs,
    );
    const parameters = remembered?.point ?? (suggest({ space, runs, direction: "maximize", seed }) as Point);
    const metric = measure(parameters, seed * 1000 + task.rounds.length);
    const { keep, belief } = weigh(task.belief, metric, {
      id: String(task.rounds.length + 1),
      seed: task.rounds.length,
    });
    task.rounds.push({
      parameters,
      metric,
      verdict: keep ? "kept" : "discarded",
      level: levelOf(task.belief),
      used: remembered ? [remembered.id] : [],
    });
    task.belief = belief;
    if (keep) task.incumbent = parameters;
  }
}

/** The stock example, its claim and a dream. */
function firstTask(measure: Measure, seed: number) {
  const [{ belief, incumbent, baselines, rounds, costs }] = [...play(measure, seed, config.budget.rounds, new Pages())];
  const pairs = Array.from({ length: Math.min(planTask(costs, belief).claimPairs, rounds.length) }, (_, run) => ({
    baseline: measure(baseline, seed * 1000 + 700 + run),
    result: measure(incumbent, seed * 1000 + 700 + run),
  }));
  const pages = new Pages();
  pages.dream(
    0,
    taskFacts(1, rounds, {
      ...ABOUT,
      baseline: mean(baselines),
      noise: noiseOf(belief),
      claim: claimGain(
        pairs.map(({ baseline, result }) => result - baseline),
        belief,
      ),
    }),
  );
  return { pages, level: mean(pairs.map(({ result }) => result)) };
}

/** For each share of the level, the first round after which the incumbent reaches it on fresh seeds, or null. */
function roundsTo(level: number, measure: Measure, seed: number, pages: Pages): (number | null)[] {
  const reached: (number | null)[] = SHARES.map(() => null);
  for (const { incumbent, rounds } of play(measure, seed, MOST_ROUNDS, pages)) {
    const fresh = mean(Array.from({ length: FRESH_SEEDS }, (_, run) => measure(incumbent, seed * 1000 + 900 + run)));
    for (const [at, share] of SHARES.entries()) if (fresh >= share * level) reached[at] ??= rounds.length;
    if (!reached.includes(null)) break;
  }
  return reached;
}

const stock = await cartpole();
const pairs = [];
for (let seed = firstSeed; seed < firstSeed + pairCount; seed++) {
  const { pages, level } = firstTask(stock, seed);
  const variant = await cartpole(seed);
  // Another seed than the first task's, or the search without memory would walk the same path again.
  const [remembering, alone] = [pages, new Pages()].map((memory) => roundsTo(level, variant, seed + 100_000, memory));
  pairs.push({
    level,
    remembering,
    alone,
    hasRoute: pages
      .read()
      .in("learnings")
      .some(({ kind }) => kind === "route"),
  });
  console.error(`seed ${seed}: ${JSON.stringify(pairs.at(-1))}`);
}

const median = (values: number[]) =>
  mean([Math.floor, Math.ceil].map((round) => values.toSorted((a, b) => a - b)[round((values.length - 1) / 2)]));
console.log(
  `Seeds ${firstSeed} to ${firstSeed + pairCount - 1}. The first task's level: ${mean(pairs.map(({ level }) => level)).toFixed(0)} on average.`,
);
console.log(
  `${pairs.filter(({ hasRoute }) => hasRoute).length} first tasks left a route. A task that never gets there counts as ${MOST_ROUNDS} rounds.`,
);
header("Goal", "Mean rounds, with : without", "Ratio (95% interval)", "Median", "Got there", "Fewer–more rounds");
for (const [at, share] of SHARES.entries()) {
  const counts = pairs.map((pair) => [pair.remembering, pair.alone].map((rounds) => rounds[at] ?? MOST_ROUNDS));
  const sides = [0, 1].map((side) => counts.map((pair) => pair[side]));
  const ratioOf = (sample: number[][]) => sum(sample.map(([a]) => a)) / sum(sample.map(([, b]) => b));
  const random = seededRandom(1);
  const resampled = Array.from({ length: 2000 }, () =>
    ratioOf(counts.map(() => counts[Math.floor(random() * counts.length)])),
  ).sort((a, b) => a - b);
  row(
    `${100 * share}% of the level`,
    sides.map((side) => mean(side).toFixed(1)).join(" : "),
    `${ratioOf(counts).toFixed(2)} (${resampled[50].toFixed(2)} to ${resampled[1949].toFixed(2)})`,
    sides.map(median).join(" : "),
    ["remembering", "alone"].map((side) => pairs.filter((pair) => pair[side][at] !== null).length).join(" : "),
    `${counts.filter(([a, b]) => a < b).length}–${counts.filter(([a, b]) => a > b).length}`,
  );
}
