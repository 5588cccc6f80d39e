import { expect, test } from "vitest";
import { runCrowd } from "../simulation/crowd.ts";
import { describeFailure, runSchedule } from "../simulation/schedule.ts";
import { FAULTS } from "../simulation/world.ts";

const SCHEDULES = 300;
const CROWDS = 60;
const MIXED = 60;
const RECORDS = ["round", "charged", "lost", "blocked", "paused", "reverted", "refreshed", "budgeted", "concluded"];
const LANES = ["record won", "record combined", "conflict", "out of order"];
const STOPS = ["stopped as diverged", "stopped as hopeless"];
const RECOVERIES = ["agent's work used again", "run followed again"];

test(`${SCHEDULES} schedules converge and keep every invariant`, async () => {
  const happened = new Set<string>();
  for (let seed = 0; seed < SCHEDULES; seed++) {
    const world = await runSchedule(seed);
    if (world.violations.length > 0) throw new Error(describeFailure(seed, world, 60));
    for (const what of Object.keys(world.tally)) happened.add(what);
    // A schedule never yields to the event loop, which the test runner needs now and then.
    await new Promise(setImmediate);
  }
  const due = [...Object.keys(FAULTS), ...LANES, ...RECOVERIES, ...STOPS, ...RECORDS.map((type) => `record ${type}`)];
  expect(due.filter((what) => !happened.has(what))).toEqual([]);
});

test(`${CROWDS} schedules of several tasks keep to the daily budget and max-lanes, and none starves`, async () => {
  const happened = new Set<string>();
  for (let seed = 0; seed < CROWDS; seed++) {
    const world = await runCrowd(seed);
    if (world.violations.length > 0) throw new Error(describeFailure(seed, world, 60, "crowd "));
    for (const what of Object.keys(world.tally)) happened.add(what);
    await new Promise(setImmediate);
  }
  const waits = ["lane", "reservation", "bill"].map((what) => `waiting for ${what}`);
  const due = [...waits, "lost the turn to lease", "record deferred", "alarm", "record charged"];
  expect(due.filter((what) => !happened.has(what))).toEqual([]);
});

test(`${MIXED} schedules on mixed hardware, some of which goes, compare like with like`, async () => {
  const happened = new Set<string>();
  for (let seed = 0; seed < MIXED; seed++) {
    const world = await runSchedule(seed, true);
    if (world.violations.length > 0) throw new Error(describeFailure(seed, world, 60, "mixed "));
    for (const what of Object.keys(world.tally)) happened.add(what);
    await new Promise(setImmediate);
  }
  const runs = ["record reference-run", "record measuring", "ran twice", "lost elsewhere", "pairs side by side"];
  const due = [...runs, "run refused", "moved", "stopped as too-slow"];
  expect(due.filter((what) => !happened.has(what))).toEqual([]);
});

test("a seed replays the same trace", async () => {
  const traceOf = async (seed: number) => (await runSchedule(seed)).time.trace;
  const first = await traceOf(7);
  expect(await traceOf(8)).not.toEqual(first);
  expect(await traceOf(7)).toEqual(first);
});
