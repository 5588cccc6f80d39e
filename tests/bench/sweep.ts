// An agent with sweeps against one that changes one setting a round. Usage: tsx tests/bench/sweep.ts [first world] [worlds]
//
// Both agents are scripts with the same ranges, and go through the product's own search, sweep and fold. One asks for
// 12 runs over all the settings in every round. The 60 runs include the baseline, the repeats, the points and the runs
// that judge them. Pruning and the claim come on top. Distance is the true loss above the best there is, at the task's
// result. The optimiser's constants were chosen on worlds 0 to 21.
import type { Point } from "../../src/engine/config/tune-space.ts";
import type { SweepPoint } from "../../src/engine/records/sweep.ts";
import { conclude, nextPoint, openSweep, seedOfPoint, sweepSeconds } from "../../src/engine/search/sweep.ts";
import { mean } from "../../src/engine/stats/sample.ts";
import { oneAtATime } from "./sweep-agents.ts";
import { SHAPES, SPACE, type World, worldOf } from "./sweep-worlds.ts";
import { RUN_SECONDS, wholeTask } from "./verdict-rules.ts";
import { header, row } from "./verdict-table.ts";

const [firstWorld = 1000, worldCount = 20] = process.argv.slice(2).map(Number);
const RUNS = 60;

const BY_HAND = (world: World) => {
  let memory = null;
  return (held: Point[]) => {
    const step = oneAtATime(SPACE, held.at(-1) ?? world.start, memory);
    memory = step.memory;
    return step.point;
  };
};

/** Asks for the same sweep in every round. This stands in for the worker, which makes each point's commit and runs it. */
const WITH_SWEEPS = (world: World) => {
  const rounds = [];
  return (held: Point[], task, _history, { pay, last }) => {
    if (last && rounds.length > 0) Object.assign(rounds.at(-1), last, { trees: ["chosen"] });
    const settings = held.at(-1) ?? world.start;
    const subject = { request: { file: "", parameters: SPACE, runs: 12 }, conditions: "", settings };
    const opening = openSweep(task, { ...subject, isIncumbent: true }, rounds);
    const points: SweepPoint[] = [];
    for (;;) {
      const secondsLeft = sweepSeconds(task) - points.length * RUN_SECONDS;
      const values = nextPoint(task, opening, { points, pending: [], secondsLeft, searchSecondsLeft: Infinity });
      if (values === null || typeof values === "string" || !pay(1)) break;
      const seed = seedOfPoint(task, points.length);
      const loss = world.run(values, seed);
      const ending = loss === null ? "crashed" : "measured";
      points.push({ values, seed, ending, metric: loss === null ? null : -loss, seconds: RUN_SECONDS });
    }
    const { chosen } = conclude(task, opening, points);
    rounds.push({ sweep: { ...subject, level: opening.level, points, chosen, tree: "chosen" } });
    return chosen;
  };
};

function play(world: World, agent, name: string) {
  const propose = agent(world);
  let calls = 0;
  const project = {
    overwrites: true,
    propose(...given) {
      calls++;
      return propose(...given);
    },
    run(held: Point[], seed: number) {
      const loss = world.run(held.at(-1) ?? world.start, seed);
      return loss === null ? null : -loss;
    },
  };
  const { held } = wholeTask(project, { budget: RUNS, ideaCost: 0 }, name);
  return { distance: world.distance(held.at(-1) ?? world.start), calls };
}

console.log(`Worlds ${firstWorld} to ${firstWorld + worldCount - 1}`);
header("World", "Distance left: sweeps : by hand", "Ratio", "Won–lost", "Agent calls", "Ratio");
const all = [];
function show(name: string, pairs) {
  const both = (key: string) => [0, 1].map((side) => mean(pairs.map((pair) => pair[side][key])));
  const cells = (key: string, digits: number) => {
    const [ours, theirs] = both(key);
    return [`${ours.toFixed(digits)} : ${theirs.toFixed(digits)}`, (ours / theirs).toFixed(2)];
  };
  const won = pairs.filter(([ours, theirs]) => ours.distance < theirs.distance).length;
  row(name, ...cells("distance", 2), `${won}–${pairs.length - won}`, ...cells("calls", 1));
}
for (const [name, shape] of Object.entries(SHAPES)) {
  const pairs = Array.from({ length: worldCount }, (_, i) =>
    [WITH_SWEEPS, BY_HAND].map((agent) => play(worldOf(shape, firstWorld + i), agent, `task-${firstWorld + i}`)),
  );
  all.push(...pairs);
  show(name, pairs);
}
show("All", all);
