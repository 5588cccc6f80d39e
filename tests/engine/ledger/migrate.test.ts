import { expect, test } from "vitest";
import { migrate, migrateOutline } from "../../../src/engine/ledger/migrate.ts";
import { describeCause } from "../../../src/engine/records/reasons.ts";
import { recordSchema } from "../../../src/engine/records/records.ts";
import { NO_IDEAS } from "../../../src/engine/stats/effects.ts";
import { weigh } from "../../../src/engine/stats/weigh.ts";
import { leased } from "../../support/decide.ts";
import { AT, baseline, round, shaOf, started, stateOf } from "../../support/records.ts";

const read = (record) => recordSchema.parse(migrate({ format: 1, at: AT, ...record }));
const oldRound = (number, more) => read({ ...round(number, more), why: undefined });

test.each([
  ["all checks pass", { code: "solved" }],
  ["target reached", { code: "target", oneSeed: false }],
  ["target reached, on one seed", { code: "target", oneSeed: true }],
  ["the target was met, but the gain failed on the holdout", { code: "holdout-failed" }],
  ["round budget spent", { code: "budget", budget: "round" }],
  ["hour budget spent", { code: "budget", budget: "hour" }],
  ["dollar budget spent", { code: "budget", budget: "dollar" }],
  ["token budget spent", { code: "budget", budget: "token" }],
  ["stopped by hand", { code: "by-hand" }],
  ["issue closed", { code: "issue-closed" }],
  ["pull request closed", { code: "pull-closed" }],
  ["pull request merged", { code: "pull-merged" }],
  ["the night shift label was removed", { code: "unlabelled", label: "night shift" }],
  ["ada asked (the GPU is needed)", { code: "words", text: "ada asked (the GPU is needed)" }],
  ["constructor", { code: "words", text: "constructor" }],
])("the stop %j gets its code, and reads as it did", (reason, cause) => {
  for (const type of ["paused", "finished", "stopping", "ending"])
    expect(read({ type, reason, pairs: 5 }).cause).toEqual(cause);
  expect(describeCause(cause)).toBe(reason);
});

test("a try at the target has no cause, and a stop without its reason is damaged", () => {
  expect(read({ type: "ending", reason: null, pairs: 5 }).cause).toBeNull();
  expect(() => read({ type: "finished" })).toThrow();
});

test("a claimed lease is a taken one", () => {
  const claimed = { type: "claimed", lease: "lease", runner: "gpu", runId: 1, kind: "round", round: 1, todo: null };
  expect(stateOf(started(), leased, read(claimed)).lanes.leases[0].holder).toMatchObject({
    purpose: "round",
    round: 1,
  });
});

test("a round keeps its words, also inside a win, and one that was overruled still shows them", () => {
  const overruled = "loss 9 is better than 10. But the task had ended, so it stays at refs/loopwright/7/2.";
  const { progress } = stateOf(started(), baseline(), oldRound(1, {}), oldRound(2, { reason: overruled }));
  expect(progress.recent).toMatchObject([
    { reason: "Worse.", byScore: true },
    { reason: overruled, byScore: false },
  ]);
  const { lease, spend } = round(3);
  const won = read({ type: "won", lease, spend, gain: 1, round: { ...round(3), why: undefined } });
  expect(won.round.why).toEqual([{ code: "words", text: "Worse.", byScore: true }]);
});

test("an idea that meets a second conflict is told of that one alone, and a revisit names its round", () => {
  const text = "Warm up (Round 1 made this change to a.py, but it conflicted with a newer incumbent. Make it again.)";
  const again = oldRound(2, { requeued: true, files: ["b.py"], todo: { id: 1, text, source: "person" } });
  expect(stateOf(started(), baseline(), again).queue.todos[0].text).toBe(
    "Warm up (Round 2 made this change to b.py, but it conflicted with a newer incumbent. Make it again.)",
  );
  expect(oldRound(3, { driver: "revisit", idea: "Round 2 again: Warm up" }).again).toBe(2);
  expect(oldRound(3, { idea: "Round 2 again: an agent's own words" }).again).toBeUndefined();
});

test("a pruned task keeps the commit that pruning measured", () => {
  const { lease, spend, measurement } = baseline();
  const level = { mean: -10, variance: 1 };
  const incumbent = { level, since: level, runs: 1, meanOfRuns: -10, clearLosses: 0, keep: null };
  const belief = { declaredNoise: 0, deviations: [], repeats: 0, ideas: [], rounds: 0, incumbent, steps: [], gain: 0 };
  const trial = { without: ["1"], commit: shaOf(7), measurement };
  expect(read({ type: "prune-run", lease, spend, conflicts: ["2"], trial: null }).reduction).toBeNull();
  const task = stateOf(started(), baseline(), read({ type: "pruned", lease, spend, trial, belief }));
  expect(task).toMatchObject({ branch: { head: shaOf(7) }, search: { undone: [{ round: 1, why: { code: "idle" } }] } });
});

test("a poll finds the leases and the pull request in an old cache", () => {
  const cache = { format: 1, leases: [{ id: "4" }], unposted: [], pull: { number: 2 } };
  expect(migrateOutline(cache)).toMatchObject({
    lanes: { leases: [{ id: "4" }] },
    publishing: { pull: { number: 2 } },
  });
});

test("a gain like those that the task had before is no jump, and a far larger one still is", () => {
  const at = (mean) => ({ mean, variance: 1 });
  const keep = { id: "3", before: at(-0.72) };
  const incumbent = { level: at(-0.63), since: at(-0.63), runs: 1, meanOfRuns: -0.63, clearLosses: 0, keep };
  const steps = [{ id: "1", ...at(0.08) }];
  const stored = {
    declaredNoise: 0.003,
    deviations: [],
    repeats: 2,
    ideas: NO_IDEAS,
    rounds: 3,
    incumbent,
    steps,
    gain: 0.17,
  };
  const { belief } = oldRound(3, { belief: stored });
  expect([-0.53, -0.1].map((value) => weigh(belief, value, { id: "4", seed: 1 }).isJump)).toEqual([false, true]);
});

test("a claim without its pairs does not say on how many seeds it lost", () => {
  const claim = { commit: shaOf(1), gain: 1, low: -1, high: 3, confirmed: false, seeds: 5, failures: 0 };
  expect(migrate({ format: 1, type: "concluded", claim }).claim).toMatchObject({ pairs: [], lost: null });
});
