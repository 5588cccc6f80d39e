// What the search loses on bad nights by not seeing the scores of stopped runs. Usage: tsx tests/bench/stopping-nights.ts [tasks]
import { sketchesOf } from "../../src/engine/records/sketch.ts";
import { inHindsight, isSpared, shouldStop } from "../../src/engine/search/stopping/rule.ts";
import { mean, standardError } from "../../src/engine/stats/sample.ts";
import { wholeTask } from "./verdict-rules.ts";
import { header, row } from "./verdict-table.ts";
import { NIGHTS, simulate, trueGain, VARIANTS, WORLDS } from "./verdict-worlds.ts";

const SEEDS = Array.from({ length: Number(process.argv[2] ?? 200) }, (_, index) => 100_000 + index);
const NAMES = ["pretrain", "bad seeds", "slower", "unstable", "unstable runs crash"];
const STEPS = 20;
const CLIMB = 30;

/** A run climbs to its score. One that crashes is NaN after two steps. Stopping saves no time here, so only its cost shows. */
function draw(run, lane, count) {
  const loss = Array.from({ length: STEPS }, (_, index) => {
    const [step, left] = [index + 1, 1 - (index + 1) / STEPS];
    return {
      step,
      seconds: 50 * step,
      value: run.metric === null && step > 2 ? null : (run.metric ?? -50) - CLIMB * left ** 6,
    };
  });
  const whole = { ...run, sketches: sketchesOf({ loss }) };
  if (!lane) return whole;
  for (const { step, seconds } of loss.slice(0, -1)) {
    const stopped = shouldStop(lane, { loss: loss.slice(0, step) }, seconds);
    if (!stopped || (stopped.code === "hopeless" && isSpared(lane, run.seed))) continue;
    count.stopped++;
    return { ...run, metric: null, stopped, checks: [{ ...run.checks[0], status: "stopped" }] };
  }
  return { ...whole, foreseen: inHindsight(lane, whole, { loss }) ?? undefined };
}

header("World", "Gain with every run whole", "With stops", "Difference", "Runs stopped in a task");
for (const world of [...WORLDS, ...NIGHTS, ...VARIANTS].filter(({ name }) => NAMES.includes(name))) {
  const count = { stopped: 0 };
  const gains = (more) =>
    SEEDS.map((seed) => {
      const project = { ...simulate(world, seed), ...more };
      return trueGain(world, wholeTask(project, { budget: 150, ideaCost: 0.3 }, `task-${seed}`).held);
    });
  const [whole, stopping] = [gains({}), gains({ draw: (run, lane) => draw(run, lane, count) })];
  const differences = stopping.map((gain, index) => gain - whole[index]);
  const difference = `${mean(differences).toFixed(1)} ± ${standardError(differences).toFixed(1)}`;
  row(
    world.name,
    mean(whole).toFixed(1),
    mean(stopping).toFixed(1),
    difference,
    (count.stopped / SEEDS.length).toFixed(1),
  );
}
