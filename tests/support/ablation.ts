import { NO_SPEND } from "../../src/engine/records/budget.ts";
import { endOfAblation, nextAblation } from "../../src/engine/search/ablation.ts";
import { obey } from "../../src/engine/task/steering/obey.ts";
import type { night } from "./night.ts";
import { AT, measurement } from "./records.ts";

type Night = ReturnType<typeof night>;

/** A writer's command, as from a comment. Returns the reply. */
export function command(run: Night, verb: string, argument = "", more = {}) {
  const facts = { by: "writer", at: AT, writtenAt: AT, hindrance: null, history: run.history, ceiling: {}, edit: null };
  const { records, reply } = obey(run.task, { verb, argument }, { ...facts, ...more });
  run.add(...records);
  return reply;
}

/** Does the ordered ablation's jobs, or the first few. `score` gives the run without a round, or the result's, and null for a crash. */
export function runAblation(
  run: Night,
  score: (without: number | undefined, seed: number) => number | null,
  jobs = 99,
) {
  const made = [];
  for (let next = nextAblation(run.task); next && jobs-- > 0; next = nextAblation(run.task)) {
    const { seed, rounds } = next;
    const commit = run.task.branch.head;
    const runs = [[], ...rounds.map((round) => [round])].map((without) => {
      const measured = measurement(score(without[0], seed), { seed });
      if (measured.metric === null) measured.checks[0].status = "failed";
      return { without, commit, measurement: measured };
    });
    const cuts = rounds.map((round) => ({ round, takes: [round], along: [] }));
    run.add({
      type: "ablation-run",
      at: AT,
      lease: "lease",
      spend: { ...NO_SPEND, seconds: runs.length },
      commit,
      cuts,
      runs,
    });
    run.add(...endOfAblation(run.task, AT));
    made.push(next);
  }
  return made;
}
