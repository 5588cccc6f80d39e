import { describe, expect, test } from "vitest";
import { watchFor } from "../../../src/engine/job/watch.ts";
import { summarise } from "../../../src/engine/records/records.ts";
import { sketchesOf } from "../../../src/engine/records/sketch.ts";
import { statusJson } from "../../../src/engine/report/status.ts";
import { planOf } from "../../../src/engine/search/plan.ts";
import { AGENT_SEARCH } from "../../../src/engine/search/search.ts";
import { settleRound } from "../../../src/engine/search/settle.ts";
import { inHindsight, isSpared, shouldStop } from "../../../src/engine/search/stopping/rule.ts";
import { stuckOn } from "../../../src/engine/search/stuck.ts";
import { seededRandom, standardNormal } from "../../../src/engine/search/tune/axis.ts";
import { foldAll } from "../../../src/engine/state/fold.ts";
import { seedFor } from "../../../src/engine/state/seeds.ts";
import { stateSchema } from "../../../src/engine/state/state.ts";
import { startBelief } from "../../../src/engine/stats/belief.ts";
import { observeIncumbent } from "../../../src/engine/stats/repeats.ts";
import { readFrom } from "../../support/reading.ts";
import { AT, baseline, measurement, round, shaOf, started, stateOf } from "../../support/records.ts";

/** `valueAt` gets the share of the run, and `secondsAt` the step. By default a step takes a second. */
function curve(valueAt, { steps = 100, every = 1, secondsAt = (step) => step, announces = false, counts = true } = {}) {
  return Array.from({ length: steps / every }, (_, index) => {
    const step = (index + 1) * every;
    const value = valueAt(step / steps, step);
    return { ...(counts && { step }), ...(announces && { of: steps }), seconds: secondsAt(step), value };
  });
}

const learning = (end: number) => (share: number) => end + 4 * Math.exp(-8 * share);
const GOOD = learning(1);
const stuck = () => 5;
const nanFrom = (from: number) => (share, step) => (step >= from ? null : GOOD(share));

function measured(curves, metric = curves.loss?.at(-1).value, more = {}) {
  return measurement(metric, { sketches: sketchesOf(curves), ...more });
}

/** A task whose baseline drew these curves. */
function taskWith(curves = { loss: curve(GOOD) }, { metric = curves.loss?.at(-1).value, ...evaluation } = {}) {
  const value = evaluation.direction === "maximize" ? metric : -metric;
  const belief = observeIncumbent(startBelief(evaluation.noise ?? "none"), { seed: 1, value });
  const first = measured(curves, metric, { metrics: { "measured.seconds": 100 } });
  return stateOf(started({ evaluation }), { ...baseline(metric), measurement: first, belief });
}

/** The first stop of a run that is looked at after each of its values. */
function stopOf(task, points, name = "loss", watch = (curves, seconds) => shouldStop(task, curves, seconds)) {
  for (const [index, { seconds }] of points.entries()) {
    const stop = watch({ [name]: points.slice(0, index + 1) }, seconds, task.branch.incumbent.testbed);
    if (stop) return stop;
  }
  return null;
}

describe("a run that diverges", () => {
  test("is stopped soon after, with the place where it began", () => {
    const points = curve(nanFrom(20));
    expect(stopOf(taskWith(), points.slice(0, 26))).toEqual({ code: "diverged", curve: "loss", step: 20, seconds: 20 });
  });

  test("is stopped if it never gives a number", () => {
    expect(stopOf(taskWith(), curve(nanFrom(0)).slice(0, 30))).toMatchObject({ code: "diverged", step: 1 });
  });

  test("is stopped by another curve where the metric comes only at the end", () => {
    const task = taskWith({ "train loss": curve(GOOD) }, { metric: 1, curves: ["train loss"] });
    expect(stopOf(task, curve(nanFrom(20)).slice(0, 40), "train loss")).toMatchObject({ curve: "train loss" });
  });

  test("is stopped where the incumbent drew no curve", () => {
    expect(stopOf(taskWith({}, { metric: 1 }), curve(nanFrom(20)))).toMatchObject({ code: "diverged" });
  });

  test.each([
    ["steps that loss scaling skips", (share, step) => (step < 16 || step % 20 < 3 ? null : GOOD(share))],
    ["a first evaluation before any data", (share, step) => (step === 1 ? null : GOOD(share))],
  ])("is not confused with %s", (_, valueAt) => {
    expect(stopOf(taskWith(), curve(valueAt))).toBeNull();
  });

  test("is not confused with skipped steps before a long compilation", () => {
    const points = curve(nanFrom(0)).slice(0, 5);
    expect(shouldStop(taskWith(), { loss: points }, 900)).toBeNull();
  });

  test("is not confused with a best so far that starts at infinity, however late the first evaluation", () => {
    const bestSoFar = (first: number) => curve((share, step) => (step < first ? null : GOOD(share)));
    expect(stopOf(taskWith({ loss: bestSoFar(10) }), bestSoFar(60))).toBeNull();
  });

  test("is not confused with a best so far that starts again in every fold", () => {
    const folds = curve((_, step) => ((step - 1) % 25 < 8 ? null : GOOD((((step - 1) % 25) + 1) / 25) + 0.1));
    expect(stopOf(taskWith({ loss: folds }), folds)).toBeNull();
  });

  test("goes by the metric's own curve where there is one", () => {
    const task = taskWith({ loss: curve(GOOD), norm: curve(() => 1) }, { curves: ["norm"] });
    const curves = { loss: curve(GOOD).slice(0, 90), norm: curve(nanFrom(5)).slice(0, 90) };
    expect(shouldStop(task, curves, 90)).toBeNull();
  });

  test("finishes if its best checkpoint would win", () => {
    const points = curve((share, step) => (step > 60 ? null : learning(0.5)(share)));
    expect(stopOf(taskWith(undefined, { read: { take: "best" } }), points)).toBeNull();
  });
});

describe("a run that is too slow", () => {
  const announced = { announces: true };
  const task = taskWith({ loss: curve(GOOD, announced) }, { timeout: "10m" });
  const silent = taskWith(undefined, { timeout: "10m" });
  const within = (points) => points.filter(({ seconds }) => seconds < 600);

  test.each([
    ["slower steps", { secondsAt: (step) => 20 * step }],
    ["more steps", { steps: 2000, every: 10 }],
  ])("is stopped by the steps that it announces, with %s", (_, how) => {
    const stop = stopOf(task, curve(learning(0.5), { ...announced, ...how }));
    expect(stop).toMatchObject({ code: "too-slow", limit: "timeout", limitSeconds: 600 });
    expect(stop.seconds).toBeLessThan(330);
    expect(stop.neededSeconds).toBeGreaterThan(600);
    expect(stop.neededSeconds).toBeLessThan(2000);
  });

  test.each([true, false])("is stopped by the incumbent's length if it announces none (steps: %s)", (counts) => {
    const points = curve(GOOD, { secondsAt: (step) => 20 * step, counts });
    const stop = stopOf(taskWith({ loss: curve(GOOD, { counts }) }, { timeout: "10m" }), points);
    expect(stop).toMatchObject({ code: "too-slow", seconds: 320 });
  });

  test("is stopped before its time-out even if its values are good", () => {
    const points = curve(() => 0.5, { secondsAt: (step) => 20 * step });
    expect(stopOf(silent, points)).toMatchObject({ code: "too-slow", seconds: 460 });
  });

  test("is stopped by a limit on its seconds, with curves or without", () => {
    const limited = taskWith({ loss: curve(GOOD, announced) }, { limits: { "measured.seconds": { max: "150%" } } });
    const stop = { code: "too-slow", limit: "measured.seconds", limitSeconds: 150 };
    const points = curve(GOOD, { ...announced, secondsAt: (step) => 3 * step });
    expect(stopOf(limited, points)).toMatchObject({ ...stop, seconds: 60 });
    expect(shouldStop(limited, {}, 150)).toBeNull();
    expect(shouldStop(limited, {}, 170)).toEqual({ ...stop, seconds: 170 });
  });

  test.each([
    ["a download before its first step", (step) => 480 + step],
    ["a compilation after its first step", (step) => (step > 1 ? 480 + step : 1)],
    ["slow first steps", (step) => 25 * Math.min(step, 10) + step],
  ])("is not confused with %s", (_, secondsAt) => {
    expect(stopOf(task, curve(GOOD, { ...announced, secondsAt }))).toBeNull();
    expect(stopOf(silent, curve(GOOD, { secondsAt }))).toBeNull();
  });

  test("is not confused with a slow first phase that the incumbent has too", () => {
    const secondsAt = (step) => 12 * Math.min(step, 30) + step;
    const points = curve(GOOD, { ...announced, secondsAt });
    expect(stopOf(taskWith({ loss: points }, { timeout: "10m" }), points)).toBeNull();
  });

  test.each([true, false])("is not confused with a larger model on a time budget (announced: %s)", (announces) => {
    const budgeted = (steps, pace) =>
      curve(GOOD, { steps, secondsAt: (step) => pace * step }).map((it) => ({ ...it, ...(announces && { of: 5000 }) }));
    expect(stopOf(taskWith({ loss: budgeted(300, 1) }, { timeout: "6m" }), budgeted(30, 10))).toBeNull();
  });

  test("is not confused with fewer and larger steps", () => {
    const points = curve(GOOD, { steps: 10, secondsAt: (step) => 40 * step });
    expect(stopOf(silent, points)).toBeNull();
  });

  test("is no crash if it was at work until its time-out, and is one if it hung", () => {
    const checks = [{ layer: "L1", kind: "run", name: "sh eval.sh", status: "timed-out", detail: "", seconds: 600 }];
    const verdictOf = (loss) => {
      const run = measurement(null, { checks });
      return AGENT_SEARCH.judge(silent, { ...run, foreseen: inHindsight(silent, run, { loss }) ?? undefined }, false);
    };
    const endless = within(curve(GOOD, { steps: 2000, every: 10 }));
    expect(verdictOf(endless)).toMatchObject({ verdict: "discarded", why: [{ stop: { code: "too-slow" } }] });
    expect(verdictOf(endless.slice(0, 10)).verdict).toBe("crashed");
  });
});

describe("a hopeless run", () => {
  test("is stopped in its first half, in either direction", () => {
    const stop = stopOf(taskWith(), curve(stuck));
    expect(stop).toMatchObject({ code: "hopeless", curve: "loss", value: 5 });
    expect(stop.share).toBeLessThan(0.55);
    expect(Math.abs(stop.incumbent - GOOD(stop.share))).toBeLessThan(0.15);
    const rising = taskWith({ loss: curve((share) => -GOOD(share)) }, { direction: "maximize" });
    expect(
      stopOf(
        rising,
        curve(() => -5),
      ),
    ).toMatchObject({ code: "hopeless", value: -5, step: stop.step });
  });

  test("is stopped after it collapses, and where the log counts no steps", () => {
    expect(
      stopOf(
        taskWith(),
        curve((share) => (share < 0.2 ? GOOD(share) : 9)),
      ),
    ).toMatchObject({ value: 9 });
    const plain = { counts: false };
    expect(stopOf(taskWith({ loss: curve(GOOD, plain) }), curve(stuck, plain))).toMatchObject({ code: "hopeless" });
  });

  const slowly = (share) => 4.9 - 4 * share;
  test.each([
    ["is only a little behind", curve(learning(1.2))],
    ["wins in its cool-down", curve((share) => GOOD(share) + (share < 0.9 ? 0.3 : -0.1))],
    ["learns slowly and steadily", curve(slowly)],
    [
      "takes eight times the steps, with a smaller batch",
      curve(GOOD, { steps: 800, every: 4, secondsAt: (it) => it / 8 }),
    ],
    ["takes an eighth of the steps, with a larger batch", curve(GOOD, { steps: 12, secondsAt: (step) => 8 * step })],
    ["trains three times as long", curve(learning(0.8), { steps: 300, every: 2 })],
    ["starts after a long download", curve(GOOD, { secondsAt: (step) => 1000 + step })],
    [
      "adds a phase that counts its own steps",
      [...curve(stuck, { steps: 8 }), ...curve(stuck, { secondsAt: (it) => 8 + it })],
    ],
  ])("is not confused with one that %s", (_, points) => {
    expect(stopOf(taskWith(), points)).toBeNull();
  });

  test("is not confused with one that reports more often, where the log counts no steps", () => {
    const task = taskWith({ loss: curve(GOOD, { every: 10, counts: false }) });
    expect(stopOf(task, curve(GOOD, { counts: false }))).toBeNull();
  });

  test("is not confused with the start of another fold", () => {
    const folds = (count: number) =>
      Array.from({ length: count }, (_, fold) =>
        curve(GOOD, { steps: 20, secondsAt: (step) => 20 * fold + step }),
      ).flat();
    expect(stopOf(taskWith({ loss: folds(5) }), folds(10))).toBeNull();
  });

  test("is never told by a training loss, under its own name or the metric's", () => {
    const [fitted, regularised] = [curve(learning(0)), curve(learning(2))];
    const other = taskWith({ "train loss": fitted }, { metric: 2.5, curves: ["train loss"] });
    expect(stopOf(other, regularised, "train loss")).toBeNull();
    expect(stopOf(taskWith({ loss: fitted }, { metric: 2.5 }), curve(learning(4)))).toBeNull();
    expect(stopOf(taskWith({ loss: fitted }, { metric: 0.01 }), curve(learning(4)))).toMatchObject({
      code: "hopeless",
    });
  });

  test("has to be further behind where curves or scores are noisy", () => {
    const random = seededRandom(1, 1);
    const behind = curve(learning(3));
    const noisy = curve((share) => GOOD(share) + (share < 1 ? 1.5 * standardNormal(random) : 0));
    expect(stopOf(taskWith(), behind)).toMatchObject({ code: "hopeless" });
    expect(stopOf(taskWith({ loss: noisy }), behind)).toBeNull();
    expect(stopOf(taskWith(undefined, { noise: 2 }), behind)).toBeNull();
  });

  test("is held against the newest incumbent", () => {
    const candidate = curve(GOOD);
    const better = measured({ loss: curve((share) => -5 + 4 * Math.exp(-30 * share)) });
    const kept = foldAll(taskWith(), [round(1, { verdict: "kept", measurement: better })]);
    expect(stopOf(kept, candidate)).toMatchObject({ code: "hopeless" });
    const back = { type: "reverted", at: AT, lease: "l", round: 1, commit: shaOf(9), spend: round(1).spend };
    expect(stopOf(foldAll(kept, [{ ...back, measurement: measured({ loss: candidate }) }]), candidate)).toBeNull();
  });
});

const STOPPED = [{ layer: "L1", kind: "run", name: "sh eval.sh", status: "stopped", detail: "", seconds: 0.25 }];
const stoppedBy = (stop, seed = 2) => measurement(null, { checks: STOPPED, stopped: stop, seed });
const DIVERGED = { code: "diverged", curve: "loss", seconds: 20 };
const HOPELESS = { code: "hopeless", curve: "loss", seconds: 30, share: 0.3, value: 500, incumbent: 1.4 };
const TOO_SLOW = { code: "too-slow", limit: "timeout", limitSeconds: 600, seconds: 60, neededSeconds: 900 };

function recorded(task, run, more = {}) {
  const judged = AGENT_SEARCH.judge(task, run, false);
  const made = round(task.progress.rounds + 1, { parent: task.branch.head, measurement: run, ...judged, ...more });
  const record = settleRound(task, made, 0);
  return { record, task: foldAll(task, [record]) };
}

describe("a stopped round", () => {
  test.each([DIVERGED, HOPELESS, TOO_SLOW])("is discarded with no score, and is no crash: $code", (stop) => {
    let [task, record] = [taskWith(), null];
    for (let count = 0; count <= task.settings.stuck.crashes; count++)
      ({ task, record } = recorded(task, stoppedBy(stop)));
    expect(record).toMatchObject({ verdict: "discarded", why: [{ code: "stopped", stop }] });
    expect(task.ladder.crashesInARow).toBe(0);
    expect(stuckOn(task)).toBeNull();
    expect(statusJson(task, [summarise(record), summarise(round(9))]).rounds).toMatchObject([
      { metric: null, stoppedEarly: true },
      { stoppedEarly: false },
    ]);
  });

  test("tells the belief what a crash or a collapse would have, and nothing if it was only slow", () => {
    const task = taskWith(undefined, { noise: 0.1 });
    const checks = [
      { layer: "L1", kind: "metric", name: "loss", status: "failed", detail: "", seconds: 0, diverged: true },
    ];
    const beliefAfter = (run) => recorded(task, run).task.search.belief;
    expect(beliefAfter(stoppedBy(DIVERGED))).toEqual(beliefAfter(measurement(null, { checks, seed: 2 })));
    expect(beliefAfter(stoppedBy(DIVERGED)).inquiry).toMatchObject({ seed: 2, value: null });
    expect(beliefAfter(stoppedBy(HOPELESS))).toEqual(beliefAfter(measurement(500, { seed: 2 })));
    expect(beliefAfter(stoppedBy(HOPELESS)).inquiry).toMatchObject({ seed: 2, value: -500 });
    expect(beliefAfter(stoppedBy(TOO_SLOW))).toEqual(task.search.belief);
  });

  test("leaves the plan's times as a whole run would", () => {
    const spending = (seconds: number) => ({ spend: { ...round(1).spend, seconds } });
    const whole = planOf(recorded(taskWith(), measurement(11), spending(31)).task);
    const stopped = planOf(recorded(taskWith(), stoppedBy(HOPELESS), spending(30.25)).task);
    expect(stopped).toEqual(whole);
    expect(stopped.ideaSeconds).toBe(30);
  });

  test("has the same verdict if the run diverged and ended before it was looked at", () => {
    const task = taskWith();
    const checks = [
      { layer: "L1", kind: "metric", name: "loss", status: "failed", detail: "", seconds: 0, diverged: true },
    ];
    const run = measurement(null, { checks });
    const foreseen = inHindsight(task, run, { loss: curve(nanFrom(20)) });
    expect(recorded(task, { ...run, foreseen }).record).toMatchObject({
      verdict: "discarded",
      reason: "The run diverged: loss was not a finite number from step 20 on.",
    });
    // One bad number at the end may be a mistake in the code, which a repair can mend.
    expect(inHindsight(task, run, { loss: curve(nanFrom(100)) })).toBeNull();
  });
});

describe("what a task learns of the rule", () => {
  const SEEDS = Array.from({ length: 4000 }, (_, index) => seedFor("7", "search", index));
  const sparedShare = (task) => SEEDS.filter((seed) => isSpared(task, seed)).length / SEEDS.length;
  const stopsTwice = (task) => recorded(recorded(task, stoppedBy(HOPELESS)).task, stoppedBy(HOPELESS)).task;
  const finishing = (task, loss) => {
    const run = measured({ loss });
    return recorded(task, { ...run, foreseen: inHindsight(task, run, { loss }) ?? undefined });
  };
  const watchOf = (task, seed = 2, purpose = "round") =>
    watchFor({ task: { ...task, lease: { holder: { purpose } } }, search: AGENT_SEARCH }, seed);

  test("after two stops a quarter of hopeless runs finish, and a tenth once four of those have lost", () => {
    expect(sparedShare(taskWith())).toBe(0);
    let task = stopsTwice(taskWith());
    expect(sparedShare(task)).toBeCloseTo(0.25, 1);
    for (let count = 0; count < 4; count++) ({ task } = finishing(task, curve(stuck)));
    expect(task.stops).toEqual({ stopped: 2, lost: 4, won: [] });
    expect(sparedShare(task)).toBeCloseTo(0.1, 1);
  });

  test("a run that is spared is still stopped if it diverges", async () => {
    const task = stopsTwice(taskWith());
    const [spared, other] = [true, false].map((wanted) => SEEDS.find((seed) => isSpared(task, seed) === wanted));
    expect(stopOf(task, curve(stuck), "loss", await watchOf(task, other))).toMatchObject({ code: "hopeless" });
    expect(stopOf(task, curve(stuck), "loss", await watchOf(task, spared))).toBeNull();
    expect(stopOf(task, curve(nanFrom(20)), "loss", await watchOf(task, spared))).toMatchObject({ code: "diverged" });
  });

  test("one late win makes it careful, and a second ends its stops of hopeless runs", () => {
    const late = (level: number, end: number) => curve((share) => (share < 0.95 ? level : end));
    const withCurve = (task) => ({ ...task, branch: taskWith().branch });
    const first = finishing(taskWith(), late(3.2, 0.9));
    expect(first.record).toMatchObject({ verdict: "kept", why: [{}, { code: "late-win", next: "careful" }] });
    const careful = withCurve(first.task);
    expect(stopOf(careful, late(3.2, 0.9))).toBeNull();
    expect(
      stopOf(
        careful,
        curve(() => 50),
      ),
    ).toMatchObject({ code: "hopeless" });

    const second = finishing(careful, late(50, 0.8));
    expect(second.record.why[1]).toMatchObject({ code: "late-win", next: "off" });
    expect(second.task.stops.won).toEqual([1, 2]);
    expect(
      stopOf(
        withCurve(second.task),
        curve(() => 50),
      ),
    ).toBeNull();
    expect(stopOf(withCurve(second.task), curve(nanFrom(20)))).toMatchObject({ code: "diverged" });
  });

  test("a late win counts once, though its round waits to be measured again", () => {
    const { record } = finishing(
      taskWith(),
      curve((share) => (share < 0.95 ? 5 : 0.9)),
    );
    const won = { type: "won", at: AT, lease: "lease", spend: record.spend, gain: 1, round: record };
    expect(foldAll(taskWith(), [won]).stops.won).toEqual([1]);
    expect(foldAll(taskWith(), [won, record]).stops).toEqual({ stopped: 0, lost: 0, won: [1] });
  });

  test("a state that was stored without it opens", () => {
    expect(stateSchema.parse({ ...taskWith(), stops: undefined }).stops).toEqual({ stopped: 0, lost: 0, won: [] });
  });

  test("nothing is watched with stop-early: false, nor a revisit that a person ordered", async () => {
    expect(await watchOf(taskWith(undefined, { "stop-early": false }))).toBeUndefined();
    expect(await watchOf(taskWith(), 2, "revisit")).toBeDefined();
    const ordered = foldAll(taskWith(), [
      { type: "ordered", at: AT, order: { kind: "revisit", by: "writer", round: 1 } },
    ]);
    expect(await watchOf(ordered, 2, "revisit")).toBeUndefined();
    expect(await watchOf(ordered, 2, "round")).toBeDefined();
  });
});

test.each([
  ["step 20/300 loss 1.5", 300],
  ["step:20/300 loss:1.5", 300],
  ["Epoch [20/300], loss: 1.5", 300],
  ["epoch 20 of 300, loss=1.5", 300],
  ["epoch 2/10 step 20/300 loss 1.5", 300],
  ["epoch 2/10 step 20 loss 1.5", undefined],
  ["step 20/30,000 loss 1.5", undefined],
  ["step 20/30k loss 1.5", undefined],
  ["step 20 loss 1.5", undefined],
])("the steps that %j announces are %s", (line, of) => {
  expect(readFrom(`${line}\n`).curve).toEqual([{ step: 20, of, seconds: 0, value: 1.5 }]);
});
