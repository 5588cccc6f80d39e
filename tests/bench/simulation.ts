import { runCrowd } from "../simulation/crowd.ts";
import { describeFailure, runSchedule } from "../simulation/schedule.ts";

// No argument: 10,000 schedules. SEED: that one, with its trace. FIRST COUNT: those.
// With "crowd" before them, each schedule has several tasks, and with "mixed" several kinds of hardware.

const kind = ["crowd", "mixed"].find((name) => name === process.argv[2]);
const numbers = process.argv.slice(kind ? 3 : 2).map(Number);
const [first = 0, count = numbers.length === 1 ? 1 : 10_000] = numbers;
if (![first, count].every(Number.isInteger)) throw new Error("Write a seed, or the first seed and a count.");

const tally: Record<string, number> = {};
const broken: Record<string, number[]> = {};
const [startMs, startCpu] = [performance.now(), process.cpuUsage()];
for (let seed = first; seed < first + count; seed++) {
  const world = await (kind === "crowd" ? runCrowd(seed) : runSchedule(seed, kind === "mixed"));
  const invariants = new Set(world.violations.map(({ invariant }) => invariant));
  if (count === 1) console.log(world.time.trace.join("\n"));
  else if ([...invariants].some((name) => !broken[name]))
    console.log(describeFailure(seed, world, 20, kind ? `${kind} ` : ""));
  for (const name of invariants) broken[name] = [...(broken[name] ?? []), seed];
  for (const [what, times] of Object.entries(world.tally)) tally[what] = (tally[what] ?? 0) + times;
  const done = seed - first + 1;
  if (done % 250 === 0) console.log(`${done} done, ${new Set(Object.values(broken).flat()).size} failed`);
}

const { user, system } = process.cpuUsage(startCpu);
const each = (totalMs: number) => (totalMs / count).toFixed(1);
const happened = Object.entries(tally).map(([what, times]) => `${what} ${times}`);
console.log(`\n${happened.sort().join(", ")}\n`);
console.log(
  `${count} schedules from seed ${first}: ${each((user + system) / 1000)} ms of CPU each, ${each(performance.now() - startMs)} ms by the clock.`,
);
for (const [name, seeds] of Object.entries(broken))
  console.log(`"${name}" broke in ${seeds.length}: seeds ${seeds.slice(0, 10).join(", ")}`);
if (Object.keys(broken).length > 0) process.exitCode = 1;
else console.log("All converged, and no invariant broke.");
