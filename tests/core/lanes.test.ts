import { expect, test } from "vitest";
import { foldAll } from "../../src/core/fold.ts";
import { assignment } from "../../src/core/lanes/assign.ts";
import { settleRound, settleRun } from "../../src/core/lanes/settle.ts";
import { NO_SPEND } from "../../src/core/spend.ts";
import { observeIncumbent, startBelief } from "../../src/core/stats/belief.ts";
import { judge } from "../../src/core/verdict.ts";
import { ACTIVE, remark, step } from "../support/decide.ts";
import { AT, baseline, later, measurement, round, shaOf, started, stateOf } from "../support/records.ts";

const opening = (config = {}, more = {}) => [started({ lanes: 4, ...config }, more), baseline()];
const dispatched = ({ kinds }) => kinds.filter((kind) => kind === "dispatch").length;

/** Every lease that waits is claimed, as a job would. */
function claimAll(records, at = AT) {
  const all = [...records];
  for (const { id } of stateOf(...records).leases.filter(({ claim }) => !claim))
    all.push({ type: "claimed", at, lease: id, runner: "gpu", runId: 1, ...assignment(stateOf(...all)) });
  return all;
}
const working = (config = {}) => claimAll(step(opening(config)).all);
const leaseOf = (records, number: number) => stateOf(...records).leases.find(({ claim }) => claim?.round === number).id;
const ended = (records, number: number, more = {}) => [
  ...records,
  round(number, { lease: leaseOf(records, number), ...more }),
];

test("the baseline has the task to itself, and then every lane gets a round", () => {
  expect(dispatched(step([started({ lanes: 4 })]))).toBe(1);
  expect(stateOf(...working()).leases.map(({ claim }) => claim.round)).toEqual([1, 2, 3, 4]);
});

test("rounds in flight count against the round budget, and the task ends only when all are in", () => {
  let records = working({ budget: { rounds: 3 } });
  expect(stateOf(...records).leases).toHaveLength(3);
  for (const number of [3, 1, 2]) {
    const { after, all } = step(records, { run: ACTIVE });
    expect(after).toMatchObject({ status: "running", leases: stateOf(...records).leases });
    records = ended(all, number);
  }
  expect(step(records).after).toMatchObject({ status: "done", rounds: 3, skipped: [] });
});

test("a lost round's number is given out again", () => {
  const records = ended(working(), 4);
  const lost = { type: "released", at: AT, lease: leaseOf(records, 2), spend: NO_SPEND, fault: null };
  const { leases } = stateOf(...claimAll(step([...records, lost], { run: ACTIVE }).all));
  expect(leases.map(({ claim }) => claim.round)).toEqual([1, 3, 2, 5]);
});

test.each([
  [{ usd: 20 }, "usd", [5, 5, 5, 5]],
  [{ usd: 5 }, "usd", [2.5, 2.5]],
  [{ usd: 0.5 }, "usd", [0.5]],
  [{ usd: 20, daily: { usd: 8 } }, "usd", [2, 2, 2, 2]],
  [{ tokens: 1_200_000 }, "tokens", [400_000, 400_000, 400_000]],
  [{ daily: { rounds: 2 } }, "usd", [null, null]],
])("the budget %j is split, so that lanes together cannot overspend", (budget, unit, shares) => {
  const { after, all } = step(opening({ budget }));
  expect(after.leases.map(({ allowance }) => allowance[unit])).toEqual(shares);
  expect(step(claimAll(all), { run: ACTIVE }).after).toMatchObject({
    deferred: null,
    leases: { length: shares.length },
  });
});

test("hours count the time in which any lane works", () => {
  const spend = (minutes: number) => ({ at: later(minutes), spend: { ...NO_SPEND, seconds: 60 * minutes } });
  const records = ended(ended(ended(working(), 1, spend(10)), 2, spend(4)), 3, spend(12));
  expect(stateOf(...records).spent.seconds).toBe(1 + 12 * 60);
});

test("lanes that one outage takes down are one failed attempt, and three such waves block the task", () => {
  let records = working();
  for (const failed of [1, 2]) {
    const outcome = step(records, { run: { kind: "ended", how: "failure" } });
    expect(outcome.after).toMatchObject({ status: "running", faults: { failed }, leases: { length: 4 } });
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
  const { leases } = stateOf(...claimAll(step(ended(ordered.all, 2)).all));
  expect(leases.map(({ claim }) => claim.kind)).toEqual(["revert"]);
});

test("a job that gets its runner after the search is over does no work", () => {
  const records = step(opening({ lanes: 2 })).all;
  const stopped = stateOf(...records, { type: "stopping", at: AT, reason: "stopped by a writer" });
  expect(assignment(stateOf(...records)).kind).toBe("round");
  expect(assignment(stopped).kind).toBeNull();
});

test("a result is fitted to the task as it is when it is recorded", () => {
  const before = stateOf(...working());
  const judged = (number: number, metric: number) => {
    const run = measurement(metric);
    return round(number, { measurement: run, ...judge(before, before.incumbent, run, false) });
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
  const records = working({ lanes: 2 });
  const winner = round(1, { lease: leaseOf(records, 1), verdict: "kept", spend: { ...NO_SPEND, usd: 2 } });
  const won = { type: "won", at: AT, lease: winner.lease, spend: winner.spend, round: winner, gain: 1 };
  const { after } = step([...records, won], { run: ACTIVE, github: { issueOpen: false } });
  expect(after).toMatchObject({ winners: [], head: shaOf(1), spent: { usd: 2 }, recent: [{ verdict: "discarded" }] });
});

test("under a cap, a free place goes to the task that holds fewest, and then to the one that has waited longest", () => {
  const capped = { "max-lanes": 4 };
  const rival = (issue: number, at = AT) => stateOf(...opening(capped, { task: String(issue), issue, at }));
  const woken = ({ effects }) => effects.flatMap(({ kind, issue }) => (kind === "wake" ? issue : []));

  const together = step(opening(capped), { rivals: [rival(8)] });
  expect([dispatched(together), woken(together)]).toEqual([2, [8]]);

  const full = working(capped);
  expect(dispatched(step(opening(capped), { rivals: [stateOf(...full)] }))).toBe(0);
  const yielding = step(ended(full, 1), { run: ACTIVE, rivals: [rival(8, later(5)), rival(9, later(2))] });
  expect([dispatched(yielding), woken(yielding)]).toEqual([0, [9]]);
  expect(dispatched(step(ended(full, 1), { run: ACTIVE, rivals: [{ ...rival(8), status: "paused" }] }))).toBe(1);
});
