import { NO_SPEND } from "../../src/engine/records/budget.ts";
import { summarise } from "../../src/engine/records/records.ts";
import { judge } from "../../src/engine/search/verdict.ts";
import { foldAll } from "../../src/engine/state/fold.ts";
import { oriented } from "../../src/engine/state/state.ts";
import { observeIncumbent } from "../../src/engine/stats/repeats.ts";
import { AT, baseline, measurement, round, shaOf, started } from "./records.ts";

export const REQUEUED = { verdict: "discarded", belief: undefined, requeued: true };

/**
 * A task whose rounds the real keep rule has judged. A try is a score, null for a crash, or `{ score, ...fields }`.
 * `first` is the baseline's score.
 */
export function night(first, tries, { evaluation = {}, start = {} } = {}) {
  const records = [started({ evaluation, budget: { rounds: Math.max(50, tries.length) } }, start)];
  let task = foldAll(null, records);
  const add = (...more) => {
    records.push(...more);
    task = foldAll(task, more);
  };
  const belief = observeIncumbent(task.search.belief, { seed: 0, value: oriented(task.settings.evaluation, first) });
  add({ ...baseline(first), belief });
  for (const [index, attempt] of tries.entries()) {
    const { score, ...fields } = typeof attempt === "object" && attempt ? attempt : { score: attempt };
    const measured = measurement(score ?? null, { metrics: score == null ? {} : { loss: score } });
    if (score == null) Object.assign(measured.checks[0], { status: "failed", detail: "exited with 1" });
    const spend = { ...NO_SPEND, seconds: 330, usd: 0.12, tokens: 41_000 };
    const judged = judge(task, measured, false);
    add(round(index + 1, { parent: task.branch.head, measurement: measured, spend, ...judged, ...fields }));
  }
  return {
    records,
    add,
    revert(number) {
      const work = { at: AT, lease: "lease", spend: NO_SPEND };
      add({ type: "reverted", ...work, order: 1, round: number, commit: shaOf(9), measurement: task.branch.incumbent });
    },
    /** Ends the task, after five pairs of runs if there is a `claim`. */
    finish(claim = null) {
      const work = { at: AT, lease: "lease", spend: NO_SPEND };
      const cause = { code: "budget", budget: "round" };
      if (claim) {
        const runs = Array(5).fill({ type: "claim-run", ...work, runs: [], measurements: [], seedReaders: [] });
        const pairs = [1, 3, 5, 7, 9].map((seed) => ({ seed, baseline: claim.baseline, result: claim.result }));
        const plain = { confidence: 0.95, lost: 0, worse: false, byOthers: null, unchanged: false, price: null, pairs };
        const made = {
          commit: task.branch.head,
          seeds: 5,
          oneSeed: false,
          failures: 0,
          holdout: null,
          ...plain,
          ...claim,
        };
        add({ type: "ending", at: AT, cause, pairs: 5 }, ...runs);
        add({ type: "concluded", at: AT, reached: false, belief: task.search.belief, claim: made });
      }
      add({ type: "finished", at: AT, cause });
    },
    get task() {
      return task;
    },
    get history() {
      return records.filter(({ type }) => type === "round").map(summarise);
    },
  };
}

/** Rounds 1 and 2 are kept alone, 3 crashes, 4 is worse, 5 is requeued, and 6 and 7 are kept together. */
export function mixedNight(options = {}) {
  const together = { rounds: [6, 7], first: { parent: shaOf(1), commit: shaOf(8), metric: 6.5 } };
  const run = night(
    10,
    [
      { score: 9, idea: "Warm up", hypothesis: "Early steps diverge", files: ["train.py"] },
      { score: 7, idea: "Widen", hypothesis: "It underfits", files: ["model.py"] },
      { score: null, idea: "Double the batch" },
      { score: 8, idea: "Add dropout" },
      { score: 6, idea: "Tie weights", ...REQUEUED },
      { score: 4, idea: "Deepen", hypothesis: "Depth helps", combined: together },
    ],
    options,
  );
  run.add({ ...run.records.at(-1), number: 7, idea: "Normalise", hypothesis: "Scales drift" });
  return run;
}
