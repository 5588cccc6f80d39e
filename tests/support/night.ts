import { foldAll } from "../../src/core/fold.ts";
import { summarise } from "../../src/core/records.ts";
import { oriented } from "../../src/core/search/values.ts";
import { NO_SPEND } from "../../src/core/spend.ts";
import { observeIncumbent } from "../../src/core/stats/belief.ts";
import { judge } from "../../src/core/verdict.ts";
import { baseline, measurement, round, started } from "./records.ts";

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
  const belief = observeIncumbent(task.search.belief, oriented(task.settings.evaluation, first));
  add({ ...baseline(first), belief });
  for (const [index, attempt] of tries.entries()) {
    const { score, ...fields } = typeof attempt === "object" && attempt ? attempt : { score: attempt };
    const measured = measurement(score ?? null, { metrics: score == null ? {} : { loss: score } });
    if (score == null) Object.assign(measured.checks[0], { status: "failed", detail: "exited with 1" });
    const spend = { ...NO_SPEND, seconds: 330, usd: 0.12, tokens: 41_000 };
    const judged = judge(task, task.incumbent, measured, false);
    add(round(index + 1, { parent: task.head, measurement: measured, spend, ...judged, ...fields }));
  }
  return {
    records,
    add,
    get task() {
      return task;
    },
    get history() {
      return records.filter(({ type }) => type === "round").map(summarise);
    },
  };
}
