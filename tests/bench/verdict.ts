// The keep rule beside greedy and the three-seed test. Usage: tsx tests/bench/verdict.ts [first seed] [number of tasks]
import { mean, standardError, sum } from "../../src/engine/stats/sample.ts";
import { costsFor, greedy, threeSeeds } from "./verdict-rules.ts";
import { header, row } from "./verdict-table.ts";
import { simulate, WORLDS, type World, wholeTask } from "./verdict-worlds.ts";

const [firstSeed = 100_000, taskCount = 2000] = process.argv.slice(2).map(Number);
const SEEDS = Array.from({ length: taskCount }, (_, i) => firstSeed + i);
const FULL = 150;
const SMALL = [30, 12];
const IDEA_COST = 0.3;

function measure(world: World, budget: number) {
  const allowance = { budget, ideaCost: IDEA_COST };
  const costs = costsFor(allowance);
  const tasks = SEEDS.map((seed) => wholeTask(simulate(world, seed), allowance, costs));
  const scores = (rule: typeof greedy) => SEEDS.map((seed) => rule(simulate(world, seed), allowance).score);
  const total = (key: Exclude<keyof (typeof tasks)[number], "claim">) => sum(tasks.map((task) => task[key]));
  const greedyGains = scores(greedy);
  const ratio = total("gain") / sum(greedyGains);
  const covers = tasks.flatMap(({ claim, gain }) =>
    claim && claim.low !== null && claim.high !== null ? [Number(claim.low <= gain && gain <= claim.high)] : [],
  );
  return {
    world,
    budget,
    ratio,
    ratioError: standardError(tasks.map(({ gain }, i) => gain - ratio * greedyGains[i])) / mean(greedyGains),
    greedy: mean(greedyGains),
    threeSeeds: sum(scores(threeSeeds)) / sum(greedyGains),
    searched: total("searched") / sum(greedyGains),
    preserved: total("gain") / total("searched"),
    removed: total("idleDropped") / total("idle"),
    repeats: total("repeats") / tasks.length,
    covered: mean(covers),
    confirmed: mean(tasks.map(({ claim }) => Number(claim?.confirmed ?? false))),
  };
}

type Cell = ReturnType<typeof measure>;
const cells = [FULL, ...SMALL].flatMap((budget) => WORLDS.map((world) => measure(world, budget)));
const times = (value: number) => (Number.isFinite(value) ? value.toFixed(3) : "–");
const percent = (value: number) => (Number.isFinite(value) ? `${(100 * value).toFixed(1)}%` : "–");

const full = cells.filter(({ budget }) => budget === FULL);
const named = (...names: string[]) => full.filter(({ world }) => names.includes(world.name));
const hasGains = ({ world }: Cell) => world.up > 0;

/** A figure over several worlds is judged by the worst of them. */
function figure(name: string, over: Cell[], key: Exclude<keyof Cell, "world">, bars: number[], sign = 1) {
  const [worst] = over.toSorted((a, b) => sign * (a[key] - b[key]));
  const show = key === "ratio" ? times : percent;
  const [must, aim = ""] = bars.map((bar) => `${show(bar)}: ${sign * (worst[key] - bar) >= 0 ? "met" : "missed"}`);
  const where = over.length > 1 ? ` (${worst.world.name}; ${worst.budget})` : "";
  row(name, `${show(worst[key])}${where}`, must, aim);
}

console.log(`Seeds ${SEEDS[0]} to ${SEEDS.at(-1)}`);
header("Figure", "Worst (world; budget)", "Must reach", "Aim");
figure("Gain ÷ greedy's: exact, quiet, pretrain", named("exact", "quiet", "pretrain"), "ratio", [0.96, 1]);
figure("Gain ÷ greedy's: rl", named("rl"), "ratio", [1.1, 1.3]);
figure("Gain ÷ greedy's: loud", named("loud"), "ratio", [1.35, 1.8]);
const small = cells.filter((cell) => cell.budget !== FULL && hasGains(cell));
figure("Gain ÷ greedy's: every world, budget 12 or 30", small, "ratio", [0.95, 1]);
const noisy = cells.filter(({ world }) => world.name !== "exact");
figure("Interval covers the true gain: every noisy world", noisy, "covered", [0.93]);
const idle = cells.filter((cell) => !hasGains(cell));
figure("Confirmed in the null worlds (at most)", idle, "confirmed", [0.05], -1);
figure("Idle keeps pruned: quiet, pretrain", named("quiet", "pretrain"), "removed", [0.5, 0.8]);
figure("Gain that pruning preserves: every world", cells.filter(hasGains), "preserved", [0.95]);

const withError = (cell: Cell) => `${times(cell.ratio)} ± ${times(cell.ratioError)}`;
header("World", "Greedy's gain", "Three seeds", "Belief", "Belief, pruned", ...SMALL.map((b) => `Budget ${b}`));
for (const cell of full.filter(hasGains)) {
  const budgets = cells.filter(({ world }) => world === cell.world).map(withError);
  row(cell.world.name, cell.greedy.toFixed(1), times(cell.threeSeeds), times(cell.searched), ...budgets);
}

header("World", "Repeats", "Idle keeps pruned", "Gain preserved", "Interval covers", "Confirmed");
for (const { world, repeats, removed, preserved, covered, confirmed } of full)
  row(world.name, repeats.toFixed(1), ...[removed, preserved, covered, confirmed].map(percent));
