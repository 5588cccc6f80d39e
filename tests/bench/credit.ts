// How often a keep's 95% interval holds its true effect, by the search's estimate and by the ablation.
// Usage: tsx tests/bench/credit.ts [tasks]
//
// Error is the mean distance from the true effect, and margin the mean half-width of the interval, both in units of
// the baseline's noise. Effects add in these worlds. Where changes interact, an estimate is the gain when the change
// was made, and an ablation the gain in the result.

import { coverage } from "./credit-worlds.ts";
import { NIGHTS, WORLDS } from "./verdict-worlds.ts";

const TASKS = Number(process.argv[2] ?? 300);
const NAMES = ["quiet", "pretrain", "rl", "null", "pretrain, heavy tails", "pretrain, growing noise", "slower"];

console.log("| World | Estimates: covered | Error | Margin | Ablation: covered | Error | Margin |");
for (const world of [...WORLDS, ...NIGHTS].filter(({ name }) => NAMES.includes(name))) {
  const cells = Object.values(coverage(world, TASKS)).flatMap(({ keeps, covered, error, margin }) => [
    `${(100 * covered).toFixed(1)}% of ${keeps}`,
    error.toFixed(2),
    margin.toFixed(1),
  ]);
  console.log(`| ${[world.name, ...cells].join(" | ")} |`);
}
