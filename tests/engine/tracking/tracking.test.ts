import fc from "fast-check";
import { expect, test } from "vitest";
import { parseConfig } from "../../../src/engine/config/file/parse.ts";
import { workSettingsSchema } from "../../../src/engine/config/settings.ts";
import { Recovery } from "../../../src/engine/job/recovery.ts";
import { recordSchema } from "../../../src/engine/records/records.ts";
import { inLane } from "../../../src/engine/state/state.ts";
import { childView, namer } from "../../../src/engine/tracking/pure/mlflow-view.ts";
import { curvesFileOf, runsIn } from "../../../src/engine/tracking/pure/runs.ts";
import { curveScalars, progressScalars } from "../../../src/engine/tracking/pure/series.ts";
import { repositoryNameOf, siteOf } from "../../../src/engine/tracking/pure/site.ts";
import { storedRuns } from "../../../src/engine/tracking/stored-runs.ts";
import { entryOf } from "../../../src/engine/work/entries.ts";
import { leased, taken } from "../../support/decide.ts";
import { scratchDir, toyConfig } from "../../support/project.ts";
import { AT, baseline, measurement, round, shaOf, started, stateOf } from "../../support/records.ts";

const task = stateOf(started(), baseline());
const addressOf = (mlflow: string) => parseConfig(toyConfig({ tracking: { mlflow } })).tracking.mlflow;

test.each([
  ["http://localhost:5000/", "http://localhost:5000"],
  ["https://lab.example/mlflow/#/experiments/3?searchFilter=a@b", "https://lab.example/mlflow"],
])("the address %s is %s", (written, address) => expect(addressOf(written)).toBe(address));

test.each(["localhost:5000", "databricks", "file:///mlruns", ""])("%j is no server's address", (written) =>
  expect(() => addressOf(written)).toThrow("http://localhost:5000"),
);

test.each([
  "https://ada:hunter2@lab.example",
  "https://ada:hunter2#1@lab.example",
  "ada:hunter2@lab.example",
  "https://lab.example/?token=hunter2",
])("the secret in %s is refused, and not repeated", (written) => {
  expect(() => addressOf(written)).toThrow(/^(?!.*hunter2).*MLFLOW_TRACKING_TOKEN/s);
});

test("a tracker can be added and taken away, and a paid result outlasts both", () => {
  const change = (toy) => ({ type: "reconfigured", at: AT, settings: workSettingsSchema.parse(started(toy).settings) });
  const lane = (...records) => inLane(stateOf(started(), baseline(), ...records, leased, taken), "lease");
  const added = change({ tracking: { mlflow: "http://localhost:5000" } });
  const recovery = new Recovery(scratchDir(), "7");
  recovery.holdResult(lane(), { record: round(1), logs: {} });
  expect(lane(added).settings.tracking).toEqual({ mlflow: "http://localhost:5000" });
  expect(recovery.heldResult(lane(added))?.record.type).toBe("round");
  expect(lane(added, change({})).settings.tracking).toBeUndefined();
});

test("any names become distinct ones that follow MLflow's rules", () => {
  const name = fc.string({ unit: fc.constantFrom(..."aA./ @é😀\n", "a".repeat(200)), maxLength: 6 });
  fc.assert(
    fc.property(fc.uniqueArray(name, { maxLength: 20 }), (names) => {
      const given = names.map(namer());
      expect(new Set(given.map((it) => it.toLowerCase())).size).toBe(names.length);
      for (const it of given) expect(it).toMatch(/^(?!\.\.|\/)(?!(.*\/)?\.{0,2}(\/|$))[\wé ./-]{1,250}$/);
    }),
    { seed: 1 },
  );
});

test.each([
  ["https://x-access-token:secret@github.com/lab/model.git", "https://github.com/lab/model"],
  ["git@github.com:lab/model.git", "https://github.com/lab/model"],
  ["ssh://git@git.example:2222/lab/model", "https://git.example/lab/model"],
  ["/home/ada/model/.git", null],
])("the remote %s has the page %s", (remote, site) => {
  expect([siteOf(remote), repositoryNameOf(remote)]).toEqual([site, "model"]);
});

test("a winner that waited has two runs, each with its own commit, score and curves", () => {
  const combined = { rounds: [2], first: { parent: shaOf(1), commit: shaOf(50), metric: 8 } };
  const record = round(2, { verdict: "kept", combined, measurement: measurement(7, { metrics: { loss: 7 } }) });
  expect(
    runsIn(task, record, 9).map(({ place, commit, numbers, curves }) => [place, commit, numbers.loss, curves.file]),
  ).toEqual([
    [[9, 0], shaOf(102), 7, "combined-curves.csv"],
    [[9, 1], shaOf(50), 8, "curves.csv"],
  ]);
});

test("a prune run's record leads to its curves", () => {
  const reduction = { without: ["3"], commit: shaOf(60), measurement: measurement(9) };
  const made = { type: "prune-run", at: AT, conflicts: [], reduction };
  const { records, files, refs } = entryOf(task, made, { "curves.csv": "drawn" });
  const [run] = runsIn(task, recordSchema.parse({ ...baseline(), ...records[0] }), 5);
  expect([files[curvesFileOf(run)[0]], Object.values(refs)]).toEqual(["drawn", [run.commit]]);
});

test.each([
  [3, [8]],
  [null, []],
])("a score of 11 on hardware where the incumbent scores %j more is drawn as %j", (offset, drawn) => {
  const record = round(1, { why: [{ code: "elsewhere", machine: "CPU", offset }] });
  expect(progressScalars(task, record).map(({ value }) => value)).toEqual(drawn);
  expect(childView(task, null, runsIn(task, record, 5)[0], []).tags["loopwright.hardware"]).toBe("CPU");
});

test("the score of a run that failed a check is not the metric", () => {
  const checks = [
    { layer: "L1", kind: "guard", name: "pytest", status: "failed", detail: "exited with 1", seconds: 1 },
  ];
  const [run] = runsIn(task, round(1, { measurement: measurement(0, { checks, metrics: { loss: 0 } }) }), 5);
  const { status, metrics } = childView(task, null, run, []);
  expect([status, metrics.map(({ name }) => name)]).toEqual(["FAILED", ["checks passed", "failed/loss"]]);
});

test.each([
  [
    [10, 20],
    [10, 20],
  ],
  [
    [0.5, 1],
    [1, 2],
  ],
  [
    [5, 5],
    [1, 2],
  ],
  [
    [undefined, undefined],
    [1, 2],
  ],
])("a curve with the steps %j is drawn at %j", (steps, drawn) => {
  const [run] = runsIn(task, round(1), 5);
  const loss = steps.map((step) => ({ step, seconds: 0, value: 1 }));
  expect(curveScalars(run, { loss }).map(({ step }) => step)).toEqual(drawn);
});

test("at round 1,000 only the new records and their curves are read", async () => {
  const read = [];
  const commit = {
    recordsBetween: async (...range) => read.push(range) && [leased, taken, round(1000)],
    files: async (paths) => read.push(paths) && [Buffer.from('name,step,seconds,value\n"a,b",3,0.5,\n')],
  };
  const pages = [];
  for await (const page of storedRuns(commit, { ...task, records: 3003 }, 3000)) pages.push(page);
  expect(read).toEqual([[3000, 3003], ["run-sets/run-1000/curves.csv"]]);
  expect(pages).toMatchObject([{ through: 3003, runs: [{ curves: [{ name: "a,b", step: 3, value: Number.NaN }] }] }]);
});
