import { describe, expect, test } from "vitest";
import { watchFor } from "../../../src/engine/job/watch.ts";
import { NO_SPEND } from "../../../src/engine/records/budget.ts";
import { summarise } from "../../../src/engine/records/records.ts";
import { roundReport } from "../../../src/engine/report/evaluation.ts";
import { pairsOf } from "../../../src/engine/search/claim.ts";
import { incumbentOn, mayRunAnywhere, needsReference, screen, seenOn } from "../../../src/engine/search/hardware.ts";
import { pairsAtOnce, secondsForAgent } from "../../../src/engine/search/plan.ts";
import { AGENT_SEARCH } from "../../../src/engine/search/search.ts";
import { beliefAfresh, settleRound } from "../../../src/engine/search/settle.ts";
import { judge } from "../../../src/engine/search/verdict.ts";
import { foldAll } from "../../../src/engine/state/fold.ts";
import { onOneScale } from "../../../src/engine/state/one-scale.ts";
import { baselineOf, bestOf } from "../../../src/engine/state/state.ts";
import { startBelief } from "../../../src/engine/stats/belief.ts";
import { observeIncumbent } from "../../../src/engine/stats/repeats.ts";
import { AT, baseline, measurement, round, shaOf, started, stateOf } from "../../support/records.ts";

const SECONDS = "measured.seconds";
const A = measurement(0).testbed;
const B = { ...A, gpus: ["Card B"] };
const WORK = { at: AT, lease: "lease", spend: NO_SPEND };

/** A run as the executor returns it, which holds its time against the 150 seconds that are allowed on A. */
function ran(testbed, metric, seconds, more = {}) {
  const check = { layer: "L1", detail: "", status: "passed" };
  const checks = [
    { ...check, kind: "run", name: "sh eval.sh", seconds },
    { ...check, kind: "limit", name: SECONDS, seconds: 0, status: seconds > 150 ? "failed" : "passed" },
  ];
  return measurement(metric, { testbed, checks, metrics: { [SECONDS]: seconds }, ...more });
}
const passing = (run) => ({ ...run, checks: run.checks.map((check) => ({ ...check, status: "passed" })) });
const ended = (status, seconds = 1) => ({
  ...ran(B, null, seconds),
  checks: [{ ...ran(B, null, seconds).checks[0], status }],
});

/** Its baseline scores 10 in 100 seconds on A. */
function taskOnA(noise = "none") {
  const evaluation = { noise, timeout: "1h", limits: { [SECONDS]: { max: "150%" } } };
  const belief = observeIncumbent(startBelief(noise), { seed: 1, value: -10 });
  return stateOf(started({ evaluation }), { ...baseline(10), measurement: ran(A, 10, 100), belief });
}
const withReference = (task, run) =>
  foldAll(task, [{ type: "reference-run", at: AT, lease: "lease", commit: task.branch.head, measurement: run }]);
const onB = (metric, seconds) => withReference(taskOnA(), passing(ran(B, metric, seconds)));
const keeping = (task, run, more = {}) =>
  round(task.progress.rounds + 1, { parent: task.branch.head, measurement: run, ...judge(task, run, false), ...more });
const movedTo = (task, run) => ({
  ...baseline(),
  commit: task.branch.head,
  measurement: passing(run),
  belief: beliefAfresh(task, task.branch.head, [passing(run)]),
});
const verdictOn = (task, run) => screen(task, run, {}, false).judgement?.verdict ?? "run again";

describe("a candidate on other hardware", () => {
  test("loses to the incumbent's run there, though it beats the task's own number", () => {
    const { judgement } = screen(onB(5, 100), ran(B, 6, 100), {}, false);
    expect(judgement).toMatchObject({
      verdict: "discarded",
      why: [
        { code: "score", value: 6, level: 5 },
        { code: "elsewhere", machine: "Card B", offset: -5 },
      ],
    });
  });

  test("is run again if it wins there, and also if nothing there can be compared with it", () => {
    expect(verdictOn(onB(20, 100), ran(B, 19, 100))).toBe("run again");
    expect(verdictOn(taskOnA(), ran(B, 99, 100))).toBe("run again");
    expect(verdictOn(withReference(taskOnA(), ended("failed")), ran(B, 99, 100))).toBe("run again");
  });

  test("has its limit in per cent on that hardware's scale", () => {
    expect(verdictOn(onB(10, 400), ran(B, 9, 590))).toBe("run again");
    const failures = [screen(onB(10, 400), ran(B, 9, 700), {}, false), screen(onB(10, 40), ran(B, 9, 100), {}, false)];
    expect(failures.map(({ judgement }) => judgement.why[0].check.detail)).toEqual([
      "is 700, above the maximum of 600 (150% of the baseline's)",
      "is 100, above the maximum of 60 (150% of the baseline's)",
    ]);
  });

  test("needs no reference if it crashes, but is not blamed for what the hardware does", () => {
    expect([ended("failed"), ended("timed-out"), ran(B, 9, 700)].map(needsReference)).toEqual([false, true, true]);
    expect(verdictOn(taskOnA(), ended("failed"))).toBe("crashed");
    expect(verdictOn(withReference(taskOnA(), ended("failed")), ended("failed"))).toBe("run again");
    expect(verdictOn(onB(10, 3000), ended("timed-out", 3600))).toBe("run again");
    expect(verdictOn(onB(10, 40), ended("timed-out", 3600))).toBe("crashed");
  });

  test("is stopped as too slow only by the incumbent's time there", async () => {
    const stops = async (task, testbed) => {
      const watch = await watchFor({ task: { ...task, lease: {} }, search: AGENT_SEARCH }, 2);
      return [100, 200, 700].map((seconds) => watch({}, seconds, testbed)?.code ?? null);
    };
    expect(await stops(taskOnA(), A)).toEqual([null, "too-slow", "too-slow"]);
    expect(await stops(taskOnA(), B)).toEqual([null, null, null]);
    expect(await stops(onB(10, 400), B)).toEqual([null, null, "too-slow"]);
  });

  test("is not held to the luck of the incumbent's seed", () => {
    const task = taskOnA(1);
    const belief = observeIncumbent(task.search.belief, { seed: 2, value: -11 });
    const repeated = foldAll(task, [
      { type: "repeated", ...WORK, commit: shaOf(1), measurement: ran(A, 11, 100), belief },
    ]);
    expect(bestOf(repeated)).toBe(10.5);
    expect(bestOf(seenOn(withReference(repeated, ran(B, 20, 100)), B))).toBe(20.5);
  });

  test("leaves the level alone, and is reported and drawn against its own hardware", () => {
    const task = onB(5, 40);
    const { measurement, judgement } = screen(task, ran(B, 6, 50), {}, false);
    const record = settleRound(task, round(1, { measurement, ...judgement }), 0);
    const after = foldAll(task, [record]);
    expect([bestOf(after), after.search.belief.incumbent]).toEqual([10, task.search.belief.incumbent]);
    expect(onOneScale(after, [summarise(record)])).toMatchObject([{ metric: 11, against: 10 }]);
    const report = roundReport(task, record, "");
    expect(report).toContain("It ran on other hardware, Card B, and is compared with the incumbent's run there.");
    expect(report).toContain("| 50 | 40 | +25% |");
  });
});

test("a keep's first run is the next reference, and the keep moves no limit", () => {
  const task = onB(20, 400);
  const after = foldAll(task, [keeping(task, ran(A, 9, 140), { firstRun: passing(ran(B, 19, 560)) })]);
  expect(incumbentOn(after, B).metric).toBe(19);
  expect([after, seenOn(after, B)].map(({ branch }) => branch.baseline.metrics[SECONDS])).toEqual([100, 400]);
  expect(incumbentOn(foldAll(task, [keeping(task, ran(A, 9, 140))]), B)).toBeNull();
});

test("a candidate stays on the task's hardware if the incumbent fails elsewhere, or the claim's hours are near", () => {
  const task = taskOnA();
  expect(mayRunAnywhere(task, 0)).toBe(true);
  expect(mayRunAnywhere(task, secondsForAgent(task) - 300)).toBe(false);
  expect(mayRunAnywhere(withReference(task, ended("failed")), 0)).toBe(false);
});

describe("a task that moves to other hardware", () => {
  const first = keeping(taskOnA(), ran(A, 9, 100));
  const kept = foldAll(taskOnA(), [first]);
  const moved = foldAll(kept, [movedTo(kept, ran(B, 29, 400))]);

  test("has gained what it had, and needs no reference on the hardware that it left", () => {
    expect([baselineOf(moved), bestOf(moved), incumbentOn(moved, A).metric]).toEqual([30, 29, 9]);
    expect(onOneScale(moved, [summarise(first)])).toMatchObject([{ metric: 29, estimate: { level: -29 } }]);
  });

  test("takes its limit and its baseline back with a keep that was judged before the move", () => {
    const back = foldAll(moved, [settleRound(moved, keeping(kept, ran(A, 8, 100)), 1)]);
    expect([baselineOf(back), bestOf(back), back.branch.baseline.metrics[SECONDS]]).toEqual([10, 8, 100]);
  });

  test("does not take the claim's pairs from before the move for failures", () => {
    const task = taskOnA(0.01);
    const pair = (testbed, seed, score) => ({
      type: "claim-run",
      ...WORK,
      runs: [{ commit: shaOf(1), value: score, holdout: null }],
      measurements: [ran(testbed, score, 100, { seed })],
      seedReaders: [],
    });
    const ending = { type: "ending", at: AT, cause: null, pairs: 5 };
    const claimed = foldAll(task, [ending, pair(A, 1, 10), pair(A, 3, 10.01), pair(B, 5, 30)]);
    expect(pairsOf(claimed, claimed.search.ending).map(({ failed }) => failed)).toEqual(Array(3).fill(undefined));
    expect(pairsAtOnce(claimed)).toBe(2);
  });
});
