import { expect, test } from "vitest";
import { measuredIn, routesIn } from "../../../src/engine/memory/pure/dream/harvest.ts";
import { studyPrompt } from "../../../src/engine/memory/pure/dream/study.ts";
import { command } from "../../support/ablation.ts";
import { Pages, taskFacts } from "../../support/memory.ts";
import { night } from "../../support/night.ts";
import { baseline, measurement, shaOf } from "../../support/records.ts";

const factsOf = ({ task, history }) => ({ sha: String(task.records), task, history, webUrl: null });
const deadEndsIn = (facts) => routesIn(facts).flatMap(({ entry }) => (entry.kind === "dead-end" ? entry.text : []));

test("a fix that lost to a keep which was reverted later is no evidence, and the dream is shown the revert", () => {
  const run = night(10, [
    { score: 1, idea: "Drop the causal mask" },
    { score: 9, idea: "Put the mask back" },
  ]);
  run.finish();
  const pages = new Pages();
  const entries = () => pages.read().entries.map(({ kind, text }) => [kind, text]);
  pages.dream(0, factsOf(run));
  expect(entries()).toContainEqual(["dead-end", "Put the mask back"]);

  command(run, "revert", "1 the model sees its target");
  const [{ id: order }] = run.task.steering.orders;
  run.add({ ...baseline(10), type: "reverted", order, round: 1, commit: shaOf(9), reopened: [2] });
  run.finish();
  pages.dream(1, factsOf(run));
  expect([entries(), measuredIn(factsOf(run))]).toEqual([[["dead-end", "Drop the causal mask"]], []]);
  const prompt = studyPrompt("", pages.read(), [factsOf(run)]);
  expect(prompt).toContain("round 1: no evidence; kept, and then reverted by writer: the model sees its target");
  expect(prompt).toContain("round 2: no evidence");
});

test("a loss is judged by the noise of its time, and is no dead end if its change was kept later", () => {
  const lost = (noise: number, later = {}) =>
    taskFacts(
      1,
      [
        { idea: "Wider MLP", metric: 10.12, estimate: { noise } },
        { idea: "Warm up", metric: 9 },
        { idea: "Make the MLP wider", metric: 8, ...later },
      ],
      { noise: 0.01 },
    );
  expect([lost(0.1), lost(0.01), lost(0.01, { again: 1 })].map(deadEndsIn)).toEqual([[], ["Wider MLP"], []]);
});

test("a run that was stopped early has no score to learn from", () => {
  const stopped = measurement(null, { stopped: { code: "diverged" } });
  const run = night(10, [9, { score: 30, idea: "Raise the rate", measurement: stopped }]);
  run.finish();
  expect(measuredIn(factsOf(run)).map(({ round }) => round.number)).toEqual([1]);
});
