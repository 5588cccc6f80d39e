// Whole tasks in worlds where each change's true effect is known, and how often the credit's interval holds it.
import { creditOf, heldRounds } from "../../src/engine/search/credit.ts";
import { mean } from "../../src/engine/stats/sample.ts";
import { wholeTask } from "./verdict-rules.ts";
import { simulate, type World } from "./verdict-worlds.ts";

/** The rounds run out with hours to spare, and an idea takes the agent as long as a run. */
const SPARE = { budget: 1000, ideaCost: 1, rounds: 40 };

export function coverage(world: World, tasks: number) {
  const keeps = Array.from({ length: tasks }, (_, seed) => {
    const { task, changes } = wholeTask(simulate(world, seed), SPARE, `task-${seed}`);
    const unablated = {
      ...task,
      credit: { ...task.credit, ablation: null, lastFigures: [] },
      search: { ...task.search, claim: null },
    };
    return heldRounds(task).map((round) => ({
      truth: changes.get(round).effect,
      search: creditOf(unablated, round),
      ablation: creditOf(task, round),
    }));
  }).flat();
  const of = (source: "search" | "ablation") => {
    const judged = keeps.flatMap(({ truth, [source]: credit }) =>
      credit.source === source && credit.low !== null ? { truth, ...credit } : [],
    );
    return {
      keeps: judged.length,
      covered: mean(judged.map(({ truth, low, high }) => Number(low <= truth && truth <= high))),
      error: mean(judged.map(({ truth, gain }) => Math.abs(gain - truth))),
      margin: mean(judged.map(({ gain, high }) => high - gain)),
    };
  };
  return { search: of("search"), ablation: of("ablation") };
}
