// The search beside greedy, on good nights and bad. Usage: tsx tests/bench/verdict.ts [first seed] [tasks] [good|bad|variants]
//
// Each task goes through the product's own Search and fold, from baseline to claim. Only the making and running of
// commits is simulated. A run costs 1 and an idea 0.3. The budget pays for the search, baseline runs and repeats
// included. Pruning (15, 3 or 1 runs at most) and the claim are paid for on top. No rule is told the noise.
// Gains are true gains after pruning. Pruning can preserve more than 100%, because it also removes keeps that hurt.
// "Checks" are the runs that go into repeats and surprises. An idle keep is one whose true effect is zero. Exact runs
// confirm nothing, since these tasks do not set `noise: none`. Over 1,000 tasks, coverage has a standard error of 0.7
// points or more, and the worlds share their seeds, so their errors go the same way.
import { claimOf, holdsKeep } from "../../src/engine/state/state.ts";
import { mean, standardError, sum } from "../../src/engine/stats/sample.ts";
import { greedy, threeSeeds, wholeTask } from "./verdict-rules.ts";
import { header, row } from "./verdict-table.ts";
import { NIGHTS, simulate, trueGain, VARIANTS, WORLDS, type World } from "./verdict-worlds.ts";

const [firstSeed = 100_000, taskCount = 400] = process.argv.slice(2, 4).map(Number);
const part = process.argv[4];
const SEEDS = Array.from({ length: taskCount }, (_, i) => firstSeed + i);
const FULL = 150;
const SMALL = [30, 12];
const IDEA_COST = 0.3;

function play(world: World, seed: number, allowance) {
  const { task, searched, held } = wholeTask(simulate(world, seed), allowance, `task-${seed}`);
  const claim = holdsKeep(task) ? claimOf(task) : null;
  const gain = trueGain(world, held);
  const idleIn = (changes) => changes.filter(({ effect }) => effect === 0).length;
  return {
    gain,
    searched: trueGain(world, searched),
    idle: idleIn(searched),
    idleDropped: idleIn(searched) - idleIn(held),
    checks: task.search.runs - task.progress.rounds - task.search.pruneRuns - task.search.claimRuns - 1,
    below: Number(gain < 0),
    confirmed: Number(claim?.confirmed === true),
    falseWin: Number(claim?.confirmed === true && gain <= 0),
    covers: claim && claim.low !== null ? Number(claim.low <= gain && gain <= claim.high) : null,
  };
}

function measure(world: World, budget: number) {
  const allowance = { budget, ideaCost: IDEA_COST };
  const tasks = SEEDS.map((seed) => play(world, seed, allowance));
  const gainsBy = (rule: typeof greedy) => SEEDS.map((seed) => trueGain(world, rule(simulate(world, seed), allowance)));
  const column = (key: keyof (typeof tasks)[number]) => tasks.flatMap((task) => task[key] ?? []);
  const [gains, greedyGains] = [column("gain"), gainsBy(greedy)];
  const ratio = sum(gains) / sum(greedyGains);
  const error = standardError(gains.map((gain, i) => gain - ratio * greedyGains[i])) / mean(greedyGains);
  return {
    world,
    greedy: mean(greedyGains).toFixed(1),
    gain: `${mean(gains).toFixed(1)} ± ${standardError(gains).toFixed(1)}`,
    ratio: world.up > 0 ? `${times(ratio)} ± ${times(error)}` : "–",
    threeSeeds: () => times(sum(gainsBy(threeSeeds)) / sum(greedyGains)),
    checks: mean(column("checks")).toFixed(1),
    removed: percent(sum(column("idleDropped")) / sum(column("idle"))),
    preserved: percent(sum(gains) / sum(column("searched"))),
    share: (key: "below" | "confirmed" | "falseWin" | "covers") => percent(mean(column(key))),
  };
}

const times = (value: number) => (Number.isFinite(value) ? value.toFixed(3) : "–");
const percent = (value: number) => (Number.isFinite(value) ? `${(100 * value).toFixed(1)}%` : "–");

function goodNights() {
  const cells = WORLDS.map((world) => [FULL, ...SMALL].map((budget) => measure(world, budget)));
  header("World", "Greedy's gain", "Three seeds", ...[FULL, ...SMALL].map((budget) => `Budget ${budget}`));
  for (const budgets of cells.filter(([{ world }]) => world.up > 0))
    row(budgets[0].world.name, budgets[0].greedy, budgets[0].threeSeeds(), ...budgets.map(({ ratio }) => ratio));

  header("World", "Checks", "Idle keeps pruned", "Gain preserved", "Interval covers", "Confirmed");
  for (const budgets of cells) {
    const [{ world, checks, removed, preserved }] = budgets;
    const each = (key) => budgets.map(({ share }) => share(key)).join(", ");
    row(world.name, checks, removed, preserved, each("covers"), each("confirmed"));
  }
}

function badNights(worlds: World[]) {
  header("World", "Greedy's gain", "Loopwright's", "Checks", "Ends below its baseline", "Confirmed", "Falsely");
  for (const world of worlds) {
    const { greedy, gain, checks, share } = measure(world, FULL);
    row(world.name, greedy, gain, checks, share("below"), share("confirmed"), share("falseWin"));
  }
}

console.log(`Seeds ${SEEDS[0]} to ${SEEDS.at(-1)}`);
if (!part || part === "good") goodNights();
if (!part || part === "bad") badNights(NIGHTS);
if (!part || part === "variants") badNights(VARIANTS);
