import { describe, expect, test } from "vitest";
import { noteIn } from "../../../src/engine/agents/agent.ts";
import { linesIn } from "../../../src/engine/brief/pure/note-lines.ts";
import { conclude, nextPoint, openSweep, sweepSeconds } from "../../../src/engine/search/sweep.ts";
import { seededRandom, standardNormal } from "../../../src/engine/search/tune/axis.ts";
import { splitSettings } from "../../../src/engine/search/tune/parameter-file.ts";
import { baseline, measurement, round, started, stateOf } from "../../support/records.ts";

const RANGE = { min: 0, max: 1 };
const SETTINGS = { A: 0.5, B: 0.5, C: 0.5, D: 0.5 };
const rangesOf = (...names: string[]) => Object.fromEntries(names.map((name) => [name, RANGE]));
const subjectOf = (parameters: object, more = {}) => ({
  request: { file: "f", parameters, runs: 16 },
  conditions: "same",
  settings: SETTINGS,
  isIncumbent: false,
  ...more,
});
const pointOf = (values: object, metric: number | null, seconds = 1) => ({
  values,
  metric,
  seconds,
  seed: 0,
  ending: metric === null ? "crashed" : "measured",
});

const TASK = stateOf(started({ budget: { hours: 4 } }), baseline());
const NOISY = { ...TASK, search: { ...TASK.search, belief: { ...TASK.search.belief, declaredNoise: 1 } } };

function sweep(task, subject, lossOf, secondsLeft = 1e9) {
  const opening = openSweep(task, subject, []);
  const points = [];
  for (;;) {
    const values = nextPoint(task, opening, {
      points,
      pending: [],
      searchSecondsLeft: 1e9,
      secondsLeft: secondsLeft - 100 * points.length,
    });
    if (values === null || typeof values === "string")
      return { ...conclude(task, opening, points), points, cut: values };
    points.push(pointOf(values, lossOf(values), 100));
  }
}

describe("the Sweep line", () => {
  test.each([
    ["{'file': 'a.py', parameters: {LR: {min: 1e-4, max: .1,},}}", { request: { file: "a.py", runs: 12 } }],
    ["none", null],
    ["not needed this round", null],
    ['{"file": "a.py", "parameters": {"LR": {"min": 2, "max": 1}}}', /parameters\.LR\.max: Write a max above/],
    ['{"file": "../a.py", "parameters": {"LR": {"min": 0, "max": 1}}}', /^file: Write a path from/],
    ['{"file": "a.py", "parameters": {"LR": {"min": 0, "max": 1}}, "runs": 0}', /^runs: Write a whole number/],
    ['{"file": "a.py", "params": {}}', /"params"/],
    [JSON.stringify({ file: "a.py", parameters: rangesOf(...Array(33).keys()) }), /at most 32/],
  ])("%s", (text, expected) => {
    const wanted = expected instanceof RegExp ? { problem: expect.stringMatching(expected) } : expected;
    expect(linesIn(`An idea\nSweep: ${text}`)).toMatchObject({ sweep: wanted });
  });

  test("is found at the end of a note that is too long to keep whole", () => {
    const note = `An idea\n${"Thoughts.\n".repeat(900)}Sweep: {"file": "a", "parameters": {"A": {"min": 0, "max": 1}}}`;
    expect(linesIn(noteIn({ note })).sweep).toHaveProperty("request.file", "a");
  });
});

describe("the hours", () => {
  test("a sweep gets a quarter of them, and with lanes its part of what the others have not set aside", () => {
    expect(sweepSeconds(TASK)).toBe(3600);
    const sweeping = { id: "other", holder: { purpose: "round" }, trying: { sweepSeconds: 8000 } };
    const shared = { ...TASK, settings: { ...TASK.settings, lanes: 4 }, lanes: { ...TASK.lanes, leases: [sweeping] } };
    expect(sweepSeconds(shared)).toSatisfy((seconds: number) => seconds > 1000 && seconds < (14_400 - 8000) / 4);
  });

  test("no point is begun that would not fit, by what the points have taken", () => {
    const { points, cut } = sweep(TASK, subjectOf(rangesOf("A")), ({ A }) => A, 550);
    expect([points.length, cut]).toEqual([5, "hours"]);
  });
});

test("a further run begins beside others only if the search could pay for those to reach their time-out", () => {
  const task = stateOf(started({ evaluation: { timeout: "100s" } }), baseline());
  const opening = openSweep(task, subjectOf(rangesOf("A")), []);
  const nextWith = (pending: object[]) =>
    nextPoint(task, opening, { points: [], pending, secondsLeft: 1000, searchSecondsLeft: 150 });
  expect(nextWith([{ A: 0.5 }])).toHaveProperty("A");
  expect(nextWith([{ A: 0.5 }, { A: 0.1 }])).toBe("hours");
});

test("points that looked hopeless teach the task whether its rule for stopping is safe", () => {
  const points = ["stopped", "stopped", "lost", "won", undefined].map((hopeless) => ({ hopeless }));
  const { stops } = stateOf(started(), baseline(), round(1, { sweep: { points, runs: 5, seconds: 0 } }));
  expect(stops).toEqual({ stopped: 2, lost: 1, won: [1] });
});

test("words about an earlier round do not bring its change in", () => {
  expect(linesIn("Builds on: round 1's finding that a large B hurts").buildsOn).toBeNull();
});

describe("earlier points", () => {
  const earlier = (parameters: object, values: object, more = {}) =>
    round(1, { sweep: { ...subjectOf(parameters), points: [pointOf(values, 3)], chosen: values, tree: "t", ...more } });
  const runsOf = (...rounds) => openSweep(TASK, subjectOf(rangesOf("A")), rounds).problem.runs;

  test("apply with the values that their own sweep left alone, and with the run that judged them", () => {
    const judged = { ...earlier(rangesOf("B"), { B: 0.1 }), trees: ["t"], measurement: measurement(4) };
    expect(runsOf(judged)).toEqual([3, 4].map((value) => ({ point: { A: 0.5, B: 0.1 }, value })));
  });

  test.each([
    ["other code", { conditions: "other" }],
    ["another value of a setting that no sweep tunes", { settings: { ...SETTINGS, D: 0.7 } }],
  ])("do not apply to %s", (_, more) => {
    expect(runsOf(earlier(rangesOf("A"), { A: 0.1 }, more))).toEqual([]);
  });

  test("are not chosen from outside the ranges that are asked for now", () => {
    const opening = openSweep(TASK, subjectOf({ A: { min: 0.4, max: 1 } }), [earlier(rangesOf("A"), { A: 0.1 })]);
    expect(conclude(TASK, opening, [pointOf({ A: 0.5 }, 9), pointOf({ A: 0.6 }, 8)]).chosen).toEqual({ A: 0.6 });
  });

  test("a file is the same code whatever its plain values are, and however they are spelt", () => {
    const restOf = (text: string) => splitSettings("a.py", text).rest;
    expect(restOf("LR = 1e-3\nrun(LR)\n")).toBe(restOf("LR = 0.25\nrun(LR)\n"));
    expect(restOf("LR = 1e-3\nrun(LR)\n")).not.toBe(restOf("LR = 1e-3\nrun(2 * LR)\n"));
  });
});

describe("under noise", () => {
  const sweeps = (truth) =>
    Array.from({ length: 20 }, (_, seed) => {
      const random = seededRandom(seed);
      const task = { ...NOISY, id: `task-${seed}` };
      return sweep(task, subjectOf(rangesOf("A", "B", "C", "D")), (values) => truth(values) + standardNormal(random));
    });
  const named = (results, names: string) =>
    results
      .flatMap(({ effects }) => effects)
      .filter(({ name, worth, fails }) => names.includes(name) && (worth !== null || fails)).length;

  test("a setting that matters is named, and one that does not is seldom", () => {
    const results = sweeps(({ A }) => 40 * (A - 0.1) ** 2);
    expect(named(results, "A")).toBeGreaterThanOrEqual(18);
    expect(named(results, "BCD")).toBeLessThanOrEqual(6);
    const flat = sweeps(() => 0);
    expect(named(flat, "ABCD")).toBeLessThanOrEqual(8);
  });

  test("the chosen values are truly better than those of the luckiest run", () => {
    const truth = ({ A, B }) => 10 * ((A - 0.2) ** 2 + (B - 0.8) ** 2);
    const leads = sweeps(truth).map(({ chosen, points }) => {
      const [luckiest] = points.toSorted((a, b) => a.metric - b.metric);
      return truth(luckiest.values) - truth(chosen);
    });
    expect(leads.reduce((sum, lead) => sum + lead)).toBeGreaterThan(0);
  });
});
