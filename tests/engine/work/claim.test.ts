import { join } from "node:path";
import { expect, test } from "vitest";
import { Meter } from "../../../src/engine/agents/meter.ts";
import { Checkpoint } from "../../../src/engine/base/system/checkpoint.ts";
import { SILENT } from "../../../src/engine/base/system/host.ts";
import { NO_SPEND } from "../../../src/engine/records/budget.ts";
import { INTERRUPTED } from "../../../src/engine/records/setback.ts";
import { pairsAtOnce } from "../../../src/engine/search/plan.ts";
import { foldAll } from "../../../src/engine/state/fold.ts";
import { nextClaimSeed } from "../../../src/engine/state/seeds.ts";
import { runPairs } from "../../../src/engine/work/claim.ts";
import { scratchDir } from "../../support/project.ts";
import { AT, baseline, measurement, started, stateOf } from "../../support/records.ts";

const CRASH = { layer: "L1", kind: "run", name: "sh eval.sh", status: "failed", detail: "", seconds: 1 };

/** A claim of five pairs on three devices. The pair at `crashes` fails in its first run. `ran` lists each run's pair. */
function claimOf({ crashes = -1, evaluation = {}, keepsApart = false, cpuShare = 0, sparesAreFree = true } = {}) {
  const resources = { devices: [], peakGpuMib: null, meanGpuPercent: null, cpuShare };
  const first = { ...baseline(10), measurement: measurement(10, { resources }) };
  const ending = { type: "ending", at: AT, cause: null, pairs: 5 };
  const state = stateOf(started({ evaluation }), first, ending);
  const task = { ...state, lease: { id: "lease" } };
  const seeds = [0, 1, 2, 3, 4].map((index) => nextClaimSeed(task, index));
  const [specs, ran] = [[], []];
  const world = { status: "running", hasTime: true, onRun: () => {} };
  const device = (isFree: boolean) => ({
    testbedFor: async (_commit, like) => like,
    width: async () => 3,
    keepsApart,
    beside: async () => ({ ...device(sparesAreFree), close: async () => {} }),
    reserve: (signal) =>
      new Promise((resolve, reject) =>
        isFree ? resolve({ release: async () => {} }) : signal.addEventListener("abort", reject),
      ),
    submit: async (spec) => ({ id: String(specs.push(spec) - 1) }),
    async follow({ id }) {
      const { commit, seed } = specs[Number(id)];
      const index = seeds.indexOf(seed);
      const fails = index === crashes && !ran.includes(index);
      ran.push(index);
      await new Promise(setImmediate);
      world.onRun();
      const run = measurement(1, { seed, ...(fails && { checks: [CRASH] }) });
      return { commit, measurement: run, log: "", outputs: [], holdout: null, output: "", curves: {}, shapes: {} };
    },
    cancel: async () => {},
  });
  const job = {
    task,
    executor: device(true),
    meter: new Meter(),
    checkpoint: new Checkpoint(join(scratchDir(), "steps"), "position"),
    checkout: { context: { signal: new AbortController().signal, observer: SILENT } },
    lane: { latest: async () => ({ ...task, status: world.status }) },
    hasTime: () => world.hasTime,
  };
  const run = async () => {
    const { pairs, crowded } = await runPairs(job, ["baseline", "result"]);
    return { pairs: pairs.map(({ setAside }) => (setAside.length > 0 ? "alone" : "once")), crowded };
  };
  return { task, world, run, runsOf: () => [0, 1, 2].map((index) => ran.filter((it) => it === index).length) };
}

test.each([
  ["all devices", {}, 3],
  ["the processors that the baseline needs", { cpuShare: 0.5 }, 2],
  ["one, for a script that takes every processor", { cpuShare: 0.95 }, 1],
  ["one, with a limit on time", { evaluation: { limits: { "measured.seconds": { max: 9 } } } }, 1],
  ["all devices, with a limit on memory", { evaluation: { limits: { "measured.memory_mb": { max: 9 } } } }, 3],
  ["all that Slurm gives", { cpuShare: 1, keepsApart: true }, 3],
])("pairs at once: %s", async (_, options, count) => {
  expect((await claimOf(options).run()).pairs).toHaveLength(count);
});

test.each([
  ["a pause", { status: "paused" }],
  ["the end of the task", { status: "done" }],
  ["the end of the job's time", { hasTime: false }],
])("after %s the pair in flight is finished, and no other begins", async (_, news) => {
  const { world, run, runsOf } = claimOf({ sparesAreFree: false });
  world.onRun = () => Object.assign(world, news);
  expect((await run()).pairs).toEqual(["once"]);
  expect(runsOf()).toEqual([2, 0, 0]);
});

test("a pause comes before a pair's run alone, and nothing is paid for twice afterwards", async () => {
  const { world, run, runsOf } = claimOf({ crashes: 1 });
  world.onRun = () => Object.assign(world, { status: "paused" });
  await expect(run()).rejects.toMatchObject({ setback: INTERRUPTED });
  expect(runsOf()).toEqual([2, 2, 2]);
  Object.assign(world, { status: "running", onRun: () => {} });
  expect(await run()).toEqual({ pairs: ["once", "alone", "once"], crowded: true });
  expect(runsOf()).toEqual([2, 4, 2]);
});

test("a job without time for a pair's run alone leaves it to the next, which runs one at a time", async () => {
  const { task, world, run } = claimOf({ crashes: 1 });
  world.onRun = () => Object.assign(world, { hasTime: false });
  expect(await run()).toEqual({ pairs: ["once"], crowded: true });
  const record = { type: "claim-run", at: AT, lease: "lease", spend: NO_SPEND, runs: [], measurements: [] };
  const after = (crowded: boolean) => pairsAtOnce(foldAll(task, [{ ...record, seedReaders: [], crowded }]));
  expect([after(false), after(true)]).toEqual([4, 1]);
});

test.each([
  ["the other devices were busy", { sparesAreFree: false }],
  ["Slurm kept the runs apart", { keepsApart: true }],
])("a failed pair gets no second chance if %s", async (_, options) => {
  expect(await claimOf({ crashes: 1, ...options }).run()).toEqual({ pairs: ["once", "once", "once"], crowded: false });
});
