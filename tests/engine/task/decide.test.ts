import { expect, test } from "vitest";
import { NO_SPEND } from "../../../src/engine/records/budget.ts";
import { planLine } from "../../../src/engine/report/parts/claim.ts";
import { activity } from "../../../src/engine/report/views.ts";
import { foldAll } from "../../../src/engine/state/fold.ts";
import { startBelief } from "../../../src/engine/stats/belief.ts";
import { observeIncumbent } from "../../../src/engine/stats/repeats.ts";
import { ACTIVE, leased, remark, step, taken } from "../../support/decide.ts";
import { AT, baseline, later, measurement, round, started, stateOf } from "../../support/records.ts";

const fault = (kind: string) => ({
  type: "released",
  at: AT,
  lease: "lease",
  spend: { ...NO_SPEND, seconds: 1, usd: 1 },
  fault: { kind, reason: "Lost.", fix: "" },
});

test("a new task opens its pull request, and records its lease before it dispatches", () => {
  expect(step([started()], { github: { pull: "none" } }).kinds).toEqual(["record", "open-pull", "dispatch", "show"]);
});

test("the pull request is left to the holder of the turn, until that is taken for dead", () => {
  const shown = { type: "status-posted", at: AT, comment: 1 };
  const { all } = step([started()], { github: { pull: "none" } });
  const again = (now: string) => step([...all, shown], { github: { pull: "none" }, run: ACTIVE, now }).kinds;
  expect([again(later(9)), again(later(11))]).toEqual([["show"], ["open-pull", "show"]]);
});

test("a task that ended before anything of it was shown still looks for its pull request", () => {
  const ended = [started(), { type: "finished", at: AT, cause: { code: "budget", budget: "round" } }];
  const looks = (...more) => step([...ended, ...more], { github: { pull: "none" } }).kinds.includes("open-pull");
  expect([looks(), looks({ type: "status-posted", at: AT, comment: 1 })]).toEqual([true, false]);
});

test("a burst of comments during a round is recorded and starts nothing", () => {
  const remarks = Array.from({ length: 50 }, (_, id) => remark(id, "x"));
  const { kinds, after } = step([started(), leased, taken], {
    run: ACTIVE,
    github: { remarks },
  });
  expect(kinds).toEqual(["record", "show"]);
  expect(foldAll(after, [round(1, { guidance: [after.steering.guidance[0].id] })]).steering.guidance).toHaveLength(49);
});

test.each([
  [{ budget: { rounds: 1 } }, {}, "round budget spent"],
  [{ budget: { hours: 1 } }, { seconds: 3600 }, "hour budget spent"],
  [{ budget: { usd: 1 } }, { usd: 1 }, "dollar budget spent"],
  [{ budget: { usd: 1 } }, { usd: 0.5, usdHeld: 0.5, usdUnknown: true }, "dollar budget spent"],
  [{ budget: { tokens: 100 } }, { tokens: 100 }, "token budget spent"],
  [{ budget: { tokens: 100 } }, { tokens: 99 }, undefined],
])("%j after spending %j ends with %s", (config, spend, reason) => {
  const outcome = step([started(config), baseline(), round(1, { spend: { ...NO_SPEND, ...spend } })]);
  expect(outcome.reason).toBe(reason);
  expect(outcome.kinds.includes("dispatch")).toBe(reason === undefined);
  expect(outcome.kinds.filter((kind) => kind === "post-check")).toHaveLength(2);
});

test("a lease may spend the least that the task and the day have left", () => {
  const records = [
    started({ agent: { driver: "claude" }, budget: { usd: 10, tokens: 500, daily: { usd: 6 } } }),
    baseline(),
    round(1, { spend: { ...NO_SPEND, usd: 1, tokens: 100 } }),
  ];
  const others = (usd: number, day = AT.slice(0, 10)) => ({
    copied: [{ day, rounds: 1, spend: { ...NO_SPEND, usd } }],
  });
  expect(step(records, others(2)).after.lanes.leases[0].allowance).toMatchObject({ usd: 3, tokens: 400 });
  expect(step(records, others(5, "2025-12-31")).after.lanes.leases[0].allowance.usd).toBe(5);
  expect(step(records, others(5)).effects).toContainEqual({ kind: "wait", until: later(24 * 60) });
});

test("a plan with no room for pruning says so in words", () => {
  const belief = observeIncumbent(startBelief("auto"), { seed: 1, value: -10 });
  const start = started({ budget: { rounds: 2 }, evaluation: { noise: "auto" } });
  const first = round(1, { spend: { ...NO_SPEND, seconds: 1 } });
  expect(planLine(stateOf(start, { ...baseline(), belief }, first))).toMatch(/the claim and none for pruning\.$/);
});

test("a run that measures the noise does not read like a second attempt", () => {
  const belief = observeIncumbent(startBelief("auto"), { seed: 1, value: -10 });
  const { after } = step([started({ evaluation: { noise: "auto" } }), { ...baseline(), belief }]);
  expect(activity(after)).toMatch(/^Dispatched the repeat of the baseline to/);
});

test("the claim's hours are reserved, also when a run takes three of them", () => {
  const hours = (count: number) => ({ ...NO_SPEND, seconds: count * 3600 });
  const slow = (metric: number) =>
    measurement(metric, { checks: [{ ...measurement(0).checks[0], seconds: 3 * 3600 }] });
  const records = [started({ budget: { hours: 36 }, evaluation: { noise: "auto" } })];
  records.push({
    ...baseline(),
    measurement: slow(10),
    spend: hours(3),
    belief: observeIncumbent(startBelief("auto"), { seed: 1, value: -10 }),
  });
  expect(planLine(stateOf(...records))).toMatch(
    /At 3h 0m a run .* about 6 rounds will fit, with 2 pairs of runs for the claim/,
  );
  while (!step(records).after.search.ending) {
    records.push(round(records.length - 1, { verdict: "kept", measurement: slow(1), spend: hours(3.05) }));
  }
  const { after } = step(records);
  expect(after).toMatchObject({
    search: { ending: { cause: { code: "budget", budget: "hour" }, pairsWanted: 2 } },
    progress: { rounds: 6 },
  });
  expect(after.cost.spent.seconds / 3600 + 2 * 2 * 3).toBeLessThanOrEqual(36);
});

test("a lease whose run is gone is issued again, and one that is only slow to appear is not", () => {
  expect(step([started(), leased], { run: { kind: "missing" }, now: later(1) }).kinds).not.toContain("dispatch");
  expect(step([started(), leased], { run: { kind: "missing" }, now: later(6) }).kinds).toContain("dispatch");
  expect(step([started(), leased, taken], { run: { kind: "ended", how: "cancelled" } }).after).toMatchObject({
    progress: { rounds: 0 },
    lanes: { leases: [{ holder: null }] },
  });
});

test("faults spend money but no round, and three in a row block", () => {
  expect(step([started(), fault("failed"), fault("failed")]).after).toMatchObject({
    status: "running",
    progress: { rounds: 0 },
    cost: { spent: { usd: 2 } },
  });
  expect(step([started(), fault("failed"), fault("failed"), fault("failed")]).reason).toBe(
    "3 attempts in a row failed. Lost.",
  );
  expect(step([started(), fault("failed"), fault("failed"), baseline(), fault("failed")]).after.status).toBe("running");
});

test("a provider's limit is waited out, for longer each time", () => {
  const records = [started(), fault("waiting"), fault("waiting"), fault("waiting")];
  expect(step(records, { now: later(0.5) }).effects).toContainEqual({ kind: "wait", until: later(40 / 60) });
  expect(step(records, { now: later(40 / 60) }).kinds).toContain("dispatch");
});

test("removing the label pauses, and only a writer's label resumes", () => {
  expect(step([started(), leased], { run: ACTIVE, github: { labelled: false } }).after).toMatchObject({
    status: "paused",
    lanes: { leases: [] },
  });
  const blocked = [started(), { type: "blocked", at: later(1), reason: "r", fix: "f" }];
  expect(step(blocked).after.status).toBe("blocked");
  expect(step(blocked, { github: { relabelled: { id: 0, by: "writer" } } }).after.status).toBe("blocked");
  expect(step(blocked, { github: { relabelled: { id: 2, by: "writer" } } }).kinds.slice(0, 3)).toEqual([
    "record",
    "repin",
    "show",
  ]);
});

test("after a merge, a label event that arrives again starts nothing", () => {
  expect(step([started()], { github: { pull: "merged" } }).reason).toBe("pull request merged");
  const done = [started(), { type: "finished", at: AT, cause: { code: "pull-merged" } }];
  expect(step(done, { github: { pull: "merged", relabelled: { id: 5, by: "writer" } } })).toMatchObject({
    kinds: ["record", "show"],
    after: { status: "done", lanes: { leases: [] } },
  });
});

test("a job that could not push blocks the task without another push", () => {
  const refusal = { reason: "GH013", fix: "f" };
  expect(step([started(), leased], { run: { kind: "ended", how: "failure" }, github: { refusal } }).effects).toEqual([
    { kind: "show", unrecorded: refusal },
  ]);
});

test("a task without a metric has its pull request marked ready only when a round has made every check pass", () => {
  const task = started({ evaluation: { metric: undefined, direction: undefined }, budget: { rounds: 1 } });
  const passing = measurement(null);
  const failing = { ...passing, checks: passing.checks.map((check) => ({ ...check, status: "failed" })) };
  const ending = (first, ...rounds) => {
    const { after, kinds } = step([task, { ...baseline(), measurement: first, belief: undefined }, ...rounds]);
    return [after.status, kinds.includes("ready-pull")];
  };
  expect(ending(failing, round(1, { verdict: "kept", measurement: passing }))).toEqual(["done", true]);
  expect(ending(failing, round(1, { verdict: "kept", measurement: failing }))).toEqual(["done", false]);
  expect(ending(passing)).toEqual(["done", false]);
});
