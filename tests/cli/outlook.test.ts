import { expect, test } from "vitest";
import { liveLines } from "../../src/cli/session/live-lines.ts";
import { Terminal } from "../../src/cli/session/terminal.ts";
import { laneOutlook, taskOutlook } from "../../src/engine/local/outlook.ts";
import { night } from "../support/night.ts";

const { task } = night(10, [9, 11]);
const lane = (runs = {}, work = "round 3") => ({ work, phase: "evaluating", sinceMs: 0, isThinking: false, runs });
const runAt = (points, seconds: number) => ({ curves: { loss: points }, seconds, atMs: 0 });

test("a run that says how many steps it has is timed by its own pace, without its start-up", () => {
  const points = [
    { step: 100, seconds: 70, value: 3 },
    { step: 300, seconds: 90, value: 2, of: 1000 },
  ];
  const doing = lane({ a: runAt(points, 90) });
  expect(laneOutlook(task, doing, 30_000)).toEqual({ share: 120 / 160, secondsLeft: 40 });
  expect(liveLines(task, [doing], 30_000, 9)[0]).toBe(
    "█████████░░░ 40s left     round 3: evaluating, loss 2 at step 300 of 1000",
  );
});

test("any other is timed by the incumbent's, and promises nothing once it has taken longer", () => {
  const checks = [{ kind: "run", seconds: 100 }];
  const timed = { ...task, branch: { ...task.branch, incumbent: { ...task.branch.incumbent, checks } } };
  const doing = lane({ a: runAt([], 25), b: runAt([], 60) });
  expect(laneOutlook(timed, doing, 0)).toEqual({ share: 0.25, secondsLeft: 75 });
  expect(liveLines(timed, [doing], 74_000, 9)[0]).toMatch(/^█{11}░ 1s left/);
  expect(liveLines(timed, [doing], 80_000, 9)[0]).toBe("████████████ 1m 20s       round 3: 2 runs side by side");
});

test("the task's line stays when there are more lanes than rows", () => {
  const lanes = [3, 4, 5, 6].map((round) => lane({}, `round ${round}`));
  expect(liveLines(task, lanes, 0, 3).map((line) => line.slice(26))).toEqual([
    "round 3: evaluating",
    "round 4: evaluating",
    "task: 2 of 50 rounds, best 9",
  ]);
});

test("the hours spent already count lanes once, so more lanes do not shorten the time left again", () => {
  const twoLanes = { ...task, settings: { ...task.settings, lanes: 2 } };
  expect(taskOutlook(twoLanes)?.secondsLeft).toBeGreaterThanOrEqual((48 * task.cost.spent.seconds) / 2);
});

test("a phase between two pieces of work leaves no line behind", () => {
  const terminal = new Terminal({ write() {} });
  terminal.begin("round 3", true);
  terminal.done({ kind: "duplicate" }, task);
  terminal.phase("cancelling");
  terminal.begin("round 4", true);
  expect(terminal.activity.lanes.map(({ work }) => work)).toEqual(["round 4"]);
});

test("a round is timed by the earlier ones while its agent works, and not while it waits for a device", () => {
  const thinking = { ...lane(), isThinking: true };
  expect(laneOutlook(task, { ...thinking, phase: "agent" }, 0)?.secondsLeft).toBeGreaterThan(0);
  expect(laneOutlook(task, { ...thinking, phase: "waiting for a GPU" }, 0)).toBeNull();
});
