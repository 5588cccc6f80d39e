import { expect, test } from "vitest";
import { intentOfText, lowerBudget } from "../../../src/engine/config/intent/intent.ts";
import { lessSpend, NO_SPEND, spendOf } from "../../../src/engine/records/budget.ts";
import { moneyLine } from "../../../src/engine/report/parts/money.ts";
import { waitLine } from "../../../src/engine/report/parts/progress.ts";
import { statusJson } from "../../../src/engine/report/status.ts";
import { statusComment, stopNotice } from "../../../src/engine/report/views.ts";
import { assignment } from "../../../src/engine/search/next.ts";
import { foldAll } from "../../../src/engine/state/fold.ts";
import { inLane } from "../../../src/engine/state/state.ts";
import { grantFor } from "../../../src/engine/task/allowance.ts";
import { NO_OTHERS } from "../../../src/engine/task/sharing.ts";
import { ceilingOf } from "../../../src/engine/task/steering/budget.ts";
import { ACTIVE, remark, step, taken } from "../../support/decide.ts";
import { AT, baseline, later, round, started, stateOf } from "../../support/records.ts";

const CLAUDE = { driver: "claude" };
const TUNE = { driver: "tune", tune: { file: "value.txt", parameters: { x: { min: 0, max: 1 } } } };
const DAILY = { budget: { daily: { usd: 10 } } };
const TOMORROW = later(24 * 60);
const DEAD = { kind: "ended", how: "failure" };

const opening = (config = {}, issue = 7) => [
  started({ agent: CLAUDE, ...config }, { task: String(issue), issue }),
  baseline(),
];
const costing = (usd: number, number = 1, more = {}) => round(number, { spend: { ...NO_SPEND, usd }, ...more });
const shares = ({ after }) => after.lanes.leases.map(({ allowance }) => allowance.usd);
const woken = ({ effects }) => effects.flatMap(({ kind, issue }) => (kind === "wake" ? issue : []));
const leaseIn = (records) => stateOf(...records).lanes.leases[0].id;
function taking(records, at = AT) {
  const lease = leaseIn(records);
  return [...records, { ...taken, at, lease, ...assignment(inLane(stateOf(...records), lease)) }];
}
const working = (records) => taking(step(records).all);

test.each([{}, { tokens: 1e9 }])("with the budget %j, $40 a round stops at $100, which is not stored", (budget) => {
  const two = [...opening({ budget }), costing(40), costing(40, 2)];
  expect(shares(step(two))).toEqual([20]);
  const { after } = step([...two, costing(20, 3)]);
  expect(after).toMatchObject({ status: "done", stop: { cause: { code: "budget", budget: "dollar" } } });
  expect([after.budget.usd, statusJson(after, []).budget.usd]).toEqual([undefined, 100]);
  expect(stopNotice(after)).toMatch(/100\.00 is the limit when budget\.usd is not set/);
});

test("tokens of unknown price count against the dollars, and the stop says how to price them", () => {
  const usage = { inputTokens: 7e6, cachedTokens: 0, outputTokens: 0, usd: null };
  const spend = spendOf(usage, undefined);
  expect(lessSpend({ seconds: 1, usd: 100, tokens: null }, spend).usd).toBe(-5);
  const { after } = step([...opening(), round(1, { spend })]);
  expect(stopNotice(after)).toMatch(/unknown price were counted as .*105\.00.*agent\.prices \(0 for a local model\)/);
  const free = spendOf(usage, { input: 0, output: 0 });
  expect(shares(step([...opening(), round(1, { spend: free })]))).toEqual([100]);
});

test.each([
  ["command", { agent: "true" }, null],
  ["tune", { agent: TUNE }, null],
  ["command with a reviewer", { agent: "true", reviewer: CLAUDE }, 100 / 64],
])("the default closes none of 64 lanes of %s", (_, config, usd) => {
  expect(shares(step(opening({ ...config, lanes: 64, budget: { rounds: 500 } })))).toEqual(
    Array(64).fill(usd && expect.closeTo(usd)),
  );
});

test.each([
  [{ agent: CLAUDE }, /^The task stops at \$100\.00 .*default.*budget\.usd.*6\.7 million input or 1\.3 million output/],
  [
    { agent: { ...CLAUDE, prices: { input: 1, output: 2 } }, budget: { usd: 5 } },
    /^The task stops at \$5\.00 of model cost\.$/,
  ],
  [{ agent: "true" }, /^What the command driver spends cannot be metered, so only rounds and hours bound it\.$/],
  [{ agent: "true", reviewer: CLAUDE }, /cannot be metered.*\$100\.00 of its reviewer's cost/],
  [{ agent: TUNE }, /^$/],
])("the first lines of %j say what bounds its cost", (config, line) => {
  expect(moneyLine(stateOf(started(config)))).toMatch(line);
});

test("the first comment on an issue has the limit", () => {
  expect(statusComment(stateOf(started({ agent: CLAUDE })), "", null)).toMatch(/stops at .*100\.00.*is the default/);
});

test("a goal can lower the default, and not raise it", () => {
  const usdAfter = (usd: number) => lowerBudget({ rounds: 5, hours: 1 }, intentOfText(`Go\nusd: ${usd}`)).usd;
  expect([usdAfter(20), usdAfter(500)]).toEqual([20, undefined]);
});

test.each([
  ["+10 usd", {}, false, undefined],
  ["+10 usd", { usd: 200 }, true, 110],
  ["60 usd", {}, true, 60],
  ["3 rounds", {}, true, undefined],
])("/loop budget %s under the ceiling %j starts from the default", (amount, ceiling, ok, usd) => {
  const github = {
    remarks: [remark(1, `/loop budget ${amount}`)],
    ceiling: ceilingOf({ rounds: 50, hours: 12, ceiling }),
  };
  const { after, reply } = step(opening(), { github });
  expect([reply.ok, after.budget.usd]).toEqual([ok, usd]);
});

test("a lease for work that asks no agent has no money, and is given no work that does", () => {
  const { all, after } = step([started({ agent: CLAUDE })]);
  expect(after.lanes.leases).toMatchObject([{ withoutAgent: true, allowance: { usd: 0, tokens: 0 } }]);
  expect(assignment(inLane(stateOf(...all, baseline()), leaseIn(all))).purpose).toBeNull();
});

test.each([
  ["what the task has left", {}, 30, [], { kind: "lease", allowance: { usd: 70 } }],
  ["what the day has left", DAILY, 4, [], { kind: "lease", allowance: { usd: 6 } }],
  ["tomorrow, if the day is spent", DAILY, 10, [], { kind: "spent", budget: "dollar" }],
  [
    "nothing, if a person has stopped the task",
    DAILY,
    10,
    [{ type: "stopping", at: AT, cause: { code: "by-hand" } }],
    { kind: "lease", allowance: { usd: 0 } },
  ],
  ["nothing, if the task is spent", DAILY, 100, [], { kind: "lease", allowance: { usd: 0 } }],
])("the review of the result gets %s", (_, config, usd, more, grant) => {
  const task = stateOf(...opening(config), costing(usd), ...more);
  const work = { kind: "ask", purpose: "audit" } as const;
  expect(grantFor(task, { now: AT, work, lanes: 1, askers: [], others: NO_OTHERS })).toMatchObject(grant);
});

test("tasks that want the day's money together each get a part, and a lease names the last that it saw", () => {
  const outcome = step(opening(DAILY), { rivals: [stateOf(...opening(DAILY, 8)), stateOf(...opening(DAILY, 9))] });
  expect([shares(outcome), woken(outcome)]).toEqual([[10 / 3], [8, 9]]);
  expect(outcome.effects[0]).toMatchObject({ kind: "record", lastLease: "" });
});

test.each([
  [{ usd: 10 }, "dollar"],
  [{ tokens: 1000 }, "token"],
  [{ rounds: 1 }, "round"],
  [{ hours: 0.5 }, "hour"],
])("a task waits while another has reserved the daily %j, and is woken when that is freed", (daily, budget) => {
  const first = working(opening({ budget: { daily } }, 8));
  const rivals = [stateOf(...first)];
  const second = step(opening({ budget: { daily } }), { rivals });
  expect(statusJson(second.after, [])).toMatchObject({ waitingFor: { for: "reservation", budget }, active: [] });
  expect(waitLine(second.after)).toContain(`daily ${budget} budget is reserved`);
  expect(step(second.all, { rivals }).added).toEqual([]);

  const released = { type: "released", at: AT, lease: leaseIn(first), spend: NO_SPEND, fault: null };
  expect(woken(step([...first, released], { rivals: [second.after], github: { labelled: false } }))).toEqual([7]);
});

test("a baseline waits for no reservation, and keeps nobody waiting", () => {
  const measuring = step([started({ agent: CLAUDE, ...DAILY })], { rivals: [stateOf(...working(opening(DAILY, 8)))] });
  expect(shares(measuring)).toEqual([0]);
  expect(shares(step(opening(DAILY, 8), { rivals: [measuring.after] }))).toEqual([10]);
});

test("money for one more round goes to the task that has waited longest", () => {
  const first = working(opening(DAILY));
  const done = [...first, costing(4, 1, { lease: leaseIn(first) })];
  const waiting = stateOf(...opening(DAILY, 6));
  const outcome = step(done, { rivals: [waiting] });
  expect([shares(outcome), woken(outcome)]).toEqual([[], [6]]);
  expect(shares(step(opening(DAILY, 6), { rivals: [outcome.after] }))).toEqual([6]);
});

test("once a round's cost is known, a lease leaves the rest of the day to others", () => {
  expect(shares(step([...opening({ budget: { daily: { usd: 50 } } }), costing(2)]))).toEqual([10]);
});

test("a lost job's money is held until its bill is found, and then counted once", () => {
  const first = working(opening(DAILY));
  const lost = step(first, { run: DEAD });
  expect(lost.after.lanes.leases).toMatchObject([{ withoutAgent: true }]);
  expect(step(opening(DAILY, 8), { rivals: [lost.after] }).after.lanes.waiting).toEqual({
    for: "bill",
    budget: "dollar",
  });

  const seeker = leaseIn(lost.all);
  const bill = { type: "charged", at: AT, lease: leaseIn(first), against: seeker, spend: { ...NO_SPEND, usd: 3 } };
  const left = { type: "released", at: AT, lease: seeker, spend: NO_SPEND, fault: null };
  expect(shares(step([...taking([...lost.all, bill]), left]))).toEqual([7]);

  const notFound = step([...taking(lost.all), left]);
  expect(notFound.after.lanes).toMatchObject({ leases: [], waiting: { for: "bill" } });
  expect(shares(step(notFound.all, { now: TOMORROW }))).toEqual([10]);
  const late = foldAll(notFound.after, [{ ...bill, at: TOMORROW }]);
  expect([
    late.cost.spent.usd,
    shares(step(opening(DAILY, 8), { rivals: [{ ...late, status: "paused" }], now: TOMORROW })),
  ]).toEqual([3, [10]]);
});

test("a bill that the decider can read is charged with the loss, so nothing is held", () => {
  const run = { kind: "abandoned", bill: { ...NO_SPEND, usd: 3 } };
  const outcome = step(working(opening(DAILY)), { run });
  expect([shares(outcome), outcome.after.lanes.unbilled]).toEqual([[7], []]);
});

test("a lease from yesterday still holds its part of today", () => {
  const rivals = [stateOf(...working(opening(DAILY, 8)))];
  expect(shares(step(opening(DAILY), { rivals, now: TOMORROW, run: ACTIVE }))).toEqual([]);
});

test("what the dream has spent or booked is not given to a task", () => {
  const dream = (spent: number, booked: number) => ({
    dream: {
      day: AT.slice(0, 10),
      rounds: 0,
      spend: { ...NO_SPEND, usd: spent },
      booked: { ...NO_SPEND, usd: booked },
    },
  });
  expect(shares(step(opening(DAILY), dream(1, 5)))).toEqual([4]);
  expect(step(opening(DAILY), dream(5, 5)).after.lanes).toMatchObject({ deferred: null, waiting: { for: "bill" } });
});
