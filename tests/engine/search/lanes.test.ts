import { expect, test } from "vitest";
import { Terminal } from "../../../src/cli/session/terminal.ts";
import { lessonsIn, resultsIn } from "../../../src/engine/memory/pure/dream/harvest.ts";
import { NO_SPEND, nextDay } from "../../../src/engine/records/budget.ts";
import { pullBody } from "../../../src/engine/report/pull.ts";
import { assignment } from "../../../src/engine/search/next.ts";
import { settleCombination, settleRound, settleRun, standingReview } from "../../../src/engine/search/settle.ts";
import { judge, judgeRefusal } from "../../../src/engine/search/verdict.ts";
import { foldAll } from "../../../src/engine/state/fold.ts";
import { inLane, undoneRounds } from "../../../src/engine/state/state.ts";
import { startBelief } from "../../../src/engine/stats/belief.ts";
import { observeIncumbent } from "../../../src/engine/stats/repeats.ts";
import { waitsUntil } from "../../../src/engine/task/leasing.ts";
import { ACTIVE, remark, step } from "../../support/decide.ts";
import { taskFacts } from "../../support/memory.ts";
import { AT, baseline, later, measurement, round, shaOf, started, stateOf } from "../../support/records.ts";

const opening = (config = {}, more = {}) => [started({ lanes: 4, ...config }, more), baseline()];
const dispatched = ({ kinds }) => kinds.filter((kind) => kind === "dispatch").length;

const claimOf = (records, lease: string, at = AT) => ({
  type: "taken",
  at,
  lease,
  runner: "gpu",
  runId: 1,
  ...assignment(inLane(stateOf(...records), lease)),
});

/** Every lease that waits is taken, as a job would. */
function claimAll(records, at = AT) {
  const all = [...records];
  for (const { id } of stateOf(...records).lanes.leases.filter(({ holder }) => !holder)) all.push(claimOf(all, id, at));
  return all;
}
const working = (config = {}) => claimAll(step(opening(config)).all);
const leaseOf = (records, number: number) =>
  stateOf(...records).lanes.leases.find(({ holder }) => holder?.round === number).id;
const ended = (records, number: number, more = {}) => [
  ...records,
  round(number, { lease: leaseOf(records, number), ...more }),
];
function won(records, number: number, more = {}) {
  const winner = round(number, { lease: leaseOf(records, number), verdict: "kept", ...more });
  return [...records, { type: "won", at: AT, lease: winner.lease, spend: winner.spend, round: winner, gain: 1 }];
}

test("the baseline has the task to itself, and then every lane gets a round", () => {
  expect(dispatched(step([started({ lanes: 4 })]))).toBe(1);
  expect(stateOf(...working()).lanes.leases.map(({ holder }) => holder.round)).toEqual([1, 2, 3, 4]);
});

test("rounds in flight count against the round budget, and the task ends only when all are in", () => {
  let records = working({ budget: { rounds: 3 } });
  expect(stateOf(...records).lanes.leases).toHaveLength(3);
  for (const number of [3, 1, 2]) {
    const { after, all } = step(records, { run: ACTIVE });
    expect(after).toMatchObject({ status: "running", lanes: { leases: stateOf(...records).lanes.leases } });
    records = ended(all, number);
  }
  expect(step(records).after).toMatchObject({ status: "done", progress: { rounds: 3, skipped: [] } });
});

test("a lost round's number is given out again", () => {
  const records = ended(working(), 4);
  const lost = { type: "released", at: AT, lease: leaseOf(records, 2), spend: NO_SPEND, fault: null };
  const { lanes } = stateOf(...claimAll(step([...records, lost], { run: ACTIVE }).all));
  expect(lanes.leases.map(({ holder }) => holder.round)).toEqual([1, 3, 2, 5]);
});

test.each([
  [{ usd: 20 }, "usd", [5, 5, 5, 5]],
  [{ usd: 5 }, "usd", [2.5, 2.5]],
  [{ usd: 0.5 }, "usd", [0.5]],
  [{ usd: 20, daily: { usd: 8 } }, "usd", [2, 2, 2, 2]],
  [{ tokens: 1_200_000 }, "tokens", [400_000, 400_000, 400_000]],
  [{ daily: { rounds: 2 } }, "usd", [25, 25]],
])("the budget %j is split, so that lanes together cannot overspend", (budget, unit, shares) => {
  const { after, all } = step(opening({ agent: { driver: "claude" }, budget }));
  expect(after.lanes.leases.map(({ allowance }) => allowance[unit])).toEqual(shares);
  expect(step(claimAll(all), { run: ACTIVE }).after).toMatchObject({
    lanes: { deferred: null, leases: { length: shares.length } },
  });
});

test("hours count the time in which any lane works", () => {
  const spend = (minutes: number) => ({ at: later(minutes), spend: { ...NO_SPEND, seconds: 60 * minutes } });
  const records = ended(ended(ended(working(), 1, spend(10)), 2, spend(4)), 3, spend(12));
  expect(stateOf(...records).cost.spent.seconds).toBe(1 + 12 * 60);
});

test("a round that has the task to itself is not charged for the night in which it waited for a person", () => {
  const records = ended(working({ budget: { rounds: 1 } }), 1, { at: later(600), spend: { ...NO_SPEND, seconds: 30 } });
  expect(stateOf(...records).cost.spent.seconds).toBe(1 + 30);
});

test("a suspend of 14 hours is not charged to the lanes that it fell into", () => {
  const spend = { at: later(14 * 60 + 10), spend: { ...NO_SPEND, seconds: 600 } };
  const records = ended(ended(ended(working(), 1, spend), 2, spend), 3, spend);
  expect(stateOf(...records).cost.spent.seconds).toBe(1 + 600);
});

test("work after the clock was set back does not hide in the hours and the day that were counted", () => {
  const spend = (at: number, minutes: number) => ({ at: later(at), spend: { ...NO_SPEND, seconds: 60 * minutes } });
  const before = ended(working({ lanes: 2 }), 1, spend(3000, 3000 - 100));
  const roomy = [...before, { type: "budgeted", at: AT, budget: { rounds: 9, hours: 99 }, byHand: true }];
  const { cost } = stateOf(...ended(claimAll(step(roomy, { run: ACTIVE }).all, later(200)), 3, spend(210, 10)));
  expect(cost.spent.seconds).toBe(1 + 60 * 2910);
  expect(cost.latestDay).toMatchObject({ day: later(210).slice(0, 10), rounds: 2 });
});

test.each([
  ["the next day's budget", (at) => ({ type: "deferred", at, until: nextDay(at), reason: "spent" })],
  ["a provider", (at) => ({ type: "lost", at, lease: "gone", fault: { kind: "waiting", reason: "Down", fix: "" } })],
])("a wait for %s that began under a clock which was ahead is over", (_, wait) => {
  expect(waitsUntil(stateOf(...opening(), wait(AT)), AT)).not.toBeNull();
  expect(dispatched(step([...opening(), wait(later(5000))]))).toBe(4);
});

test("lanes that one outage takes down are one failed attempt, and three such waves block the task", () => {
  let records = working();
  for (const failed of [1, 2]) {
    const outcome = step(records, { run: { kind: "ended", how: "failure" } });
    expect(outcome.after).toMatchObject({ status: "running", lanes: { faults: { failed }, leases: { length: 4 } } });
    records = claimAll(outcome.all);
  }
  expect(step(records, { run: { kind: "ended", how: "failure" } }).after.status).toBe("blocked");
});

test("a revert waits until the lanes have run dry, and then runs alone", () => {
  const kept = { verdict: "kept", measurement: measurement(9), belief: observeIncumbent(startBelief("none"), -9) };
  const history = [{ number: 1, verdict: "kept" }];
  const github = { remarks: [remark(1, "/loop revert 1")], history };
  const ordered = step(ended(working({ lanes: 2 }), 1, kept), { run: ACTIVE, github });
  expect(dispatched(ordered)).toBe(0);
  const { lanes } = stateOf(...claimAll(step(ended(ordered.all, 2)).all));
  expect(lanes.leases.map(({ holder }) => holder.purpose)).toEqual(["revert"]);
});

test("a job that gets its runner after the search is over does no work", () => {
  const records = step(opening({ lanes: 2 })).all;
  const stopped = stateOf(...records, { type: "stopping", at: AT, cause: { code: "by-hand" } });
  expect(assignment(stateOf(...records)).purpose).toBe("round");
  expect(assignment(stopped).purpose).toBeNull();
});

test("a result is fitted to the task as it is when it is recorded", () => {
  const before = stateOf(...working());
  const judged = (number: number, metric: number) => {
    const run = measurement(metric);
    return round(number, { measurement: run, ...judge(before, run, false) });
  };
  const afterLoss = foldAll(before, [settleRound(before, judged(1, 12), -2)]);
  const keep = settleRound(afterLoss, judged(2, 9), 1);
  expect(keep).toMatchObject({ verdict: "kept", belief: { rounds: 2, incumbent: { keep: { id: "2" } } } });

  const moved = foldAll(afterLoss, [keep]);
  expect(settleRound(moved, judged(3, 5), 5)).toMatchObject({ type: "won", gain: 5 });
  expect(settleRound(moved, judged(4, 11), -1)).toMatchObject({ verdict: "discarded", belief: undefined });
  expect(settleRun(moved, baseline(), shaOf(1))).toBeNull();
});

test("a winner that still waits when the issue is closed is recorded, and not kept", () => {
  const records = won(working({ lanes: 2 }), 1, { spend: { ...NO_SPEND, usd: 2 } });
  const { after } = step(records, { run: ACTIVE, github: { issueOpen: false } });
  expect(after).toMatchObject({
    lanes: { winners: [] },
    branch: { head: shaOf(1) },
    cost: { spent: { usd: 2 } },
    progress: { recent: [{ verdict: "discarded" }] },
  });
});

test("a winner whose job fails three times is given up, so that the task can go on", () => {
  const first = working({ lanes: 2, budget: { rounds: 1 } });
  const winner = round(1, { lease: leaseOf(first, 1), verdict: "kept" });
  let outcome = step([...first, { type: "won", at: AT, lease: winner.lease, spend: NO_SPEND, round: winner, gain: 1 }]);
  for (const waiting of [1, 1, 0]) {
    outcome = step(claimAll(outcome.all), { run: { kind: "ended", how: "failure" } });
    expect(outcome.after.lanes.winners).toHaveLength(waiting);
  }
  expect(outcome.after).toMatchObject({
    status: "done",
    progress: { recent: [{ reason: expect.stringContaining("3 tries") }] },
  });
});

test("under a cap, a free place goes to the task that holds fewest, and then to the one that has waited longest", () => {
  const capped = { "max-lanes": 4 };
  const rival = (issue: number, at = AT) =>
    stateOf(...opening(capped, { task: String(issue), issue, at }), { type: "waiting", at, wait: { for: "lane" } });
  const woken = ({ effects }) => effects.flatMap(({ kind, issue }) => (kind === "wake" ? issue : []));

  const together = step(opening(capped), { rivals: [rival(8)] });
  expect([dispatched(together), woken(together)]).toEqual([2, [8]]);

  const full = working(capped);
  expect(dispatched(step(opening(capped), { rivals: [stateOf(...full)] }))).toBe(0);
  const yielding = step(ended(full, 1), { run: ACTIVE, rivals: [rival(8, later(5)), rival(9, later(2))] });
  expect([dispatched(yielding), woken(yielding)]).toEqual([0, [9]]);
  expect(dispatched(step(ended(full, 1), { run: ACTIVE, rivals: [{ ...rival(8), status: "paused" }] }))).toBe(1);
});

test("a combination has money for its reviewer, and no round runs under its lease, whichever job starts first", () => {
  const { all, after } = step(
    won(ended(working({ agent: { driver: "claude" }, lanes: 2, budget: { usd: 20 } }), 2), 1),
  );
  expect(after.lanes.leases.map(({ allowance }) => allowance.usd)).toEqual([10, 10]);
  const first = claimOf(all, after.lanes.leases[1].id);
  expect([first.purpose, claimOf([...all, first], after.lanes.leases[0].id).purpose]).toEqual(["combine", null]);
});

test("a job that found nothing to do is not followed by another while it leaves", () => {
  const stopped = [...step(opening({ lanes: 2 })).all, { type: "stopping", at: AT, cause: { code: "by-hand" } }];
  const records = claimAll(stopped);
  const left = {
    type: "released",
    at: AT,
    lease: stateOf(...records).lanes.leases[0].id,
    spend: NO_SPEND,
    fault: null,
  };
  expect(dispatched(step([...records, left], { run: ACTIVE }))).toBe(0);
});

test("a winner's review stands for a combination only where every keep is reviewed", () => {
  const review = { layer: "L2", kind: "review", name: "codex", status: "passed", detail: "", seconds: 1 };
  const task = stateOf(...won(won(working(), 1, { measurement: measurement(9, { checks: [review] }) }), 2));
  const passOrFail = {
    ...task,
    settings: { ...task.settings, evaluation: { ...task.settings.evaluation, metric: undefined } },
  };
  expect(standingReview(task, task.lanes.winners.slice(0, 1))).toEqual(review);
  expect(standingReview(task, task.lanes.winners)).toBeUndefined();
  expect(standingReview(passOrFail, task.lanes.winners.slice(0, 1))).toBeUndefined();
});

test("a loss counts as evidence though its change needed a setup of its own", () => {
  const task = stateOf(...working({ lanes: 1 }));
  const run = measurement(12, { testbed: { ...task.branch.incumbent.testbed, setup: "other" } });
  const lost = round(1, { measurement: run, ...judge(task, run, false) });
  expect(settleRound(task, lost, -2).belief).toEqual(lost.belief);
});

test.each([{}, { setup: "other" }, { cpu: "other" }])(
  "the pruner knows a combined keep by its round, on testbed %j",
  (differs) => {
    const task = stateOf(...won(working(), 2));
    const run = measurement(9, { testbed: { ...task.branch.incumbent.testbed, ...differs } });
    const made = { at: AT, rounds: [2], conflicts: [], parent: task.branch.head, commit: shaOf(9), measurement: run };
    const [, kept] = settleCombination(task, { ...made, ...judge(task, run, false) });
    expect(kept.belief.incumbent.keep.id).toBe("2");
  },
);

test("the memory takes the lessons of a round that ended late, and holds a conflict against no route", () => {
  const late = [2, 3, 1].map((number) => ({ number, metric: 11, lessons: [`Lesson ${number}`] }));
  expect(lessonsIn(taskFacts(1, late), 2).map(({ text }) => text)).toEqual(["Lesson 1"]);
  const conflict = { metric: null, verdict: "discarded", requeued: true, used: ["route"] };
  expect([...resultsIn(taskFacts(1, [conflict]))]).toEqual([]);
});

test("a winner whose change the incumbent already holds shows that as its reason", () => {
  const task = stateOf(...won(working(), 2));
  const held = judgeRefusal({ code: "already-held" });
  const made = { at: AT, rounds: [2], conflicts: [], parent: task.branch.head, commit: null, measurement: null };
  const [, discarded] = settleCombination(task, { ...made, ...held });
  const after = foldAll(task, [discarded]);
  expect(after.progress.recent).toMatchObject([{ verdict: "discarded", valid: true }]);
  expect(pullBody(after, { site: "", ledger: shaOf(5) })).toContain("The incumbent holds this change already.");

  const lines = [];
  new Terminal({ write: (line) => lines.push(line) }).done({ kind: "recorded", record: discarded, also: [] }, after);
  expect(lines.join("")).toContain("The incumbent holds this change already.");
});

test("rounds that were kept together are undone together, however many keeps came after", () => {
  const together = { rounds: [1, 2], first: { parent: shaOf(1), commit: shaOf(8), metric: 9 } };
  const keeps = Array.from({ length: 60 }, (_, index) =>
    round(index + 1, { verdict: "kept", ...(index < 2 && { combined: together, commit: shaOf(9) }) }),
  );
  const reduction = { without: ["1"], commit: shaOf(7), measurement: measurement(1) };
  const { belief, lease, spend } = baseline();
  const task = stateOf(started(), baseline(), ...keeps, {
    type: "pruned",
    why: { code: "idle" },
    at: AT,
    lease,
    spend,
    reduction,
    belief,
  });
  expect(undoneRounds(task, "pruned")).toEqual([1, 2]);
});
