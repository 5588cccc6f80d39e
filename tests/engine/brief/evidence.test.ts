import { describe, expect, test } from "vitest";
import { Terminal } from "../../../src/cli/session/terminal.ts";
import { byteLength } from "../../../src/engine/base/text/text.ts";
import { buildBrief, MAX_BRIEF_BYTES } from "../../../src/engine/brief/pure/brief.ts";
import { curvesText } from "../../../src/engine/brief/pure/curves.ts";
import { nearMisses } from "../../../src/engine/brief/pure/near-misses.ts";
import { outlineOf, specPointers } from "../../../src/engine/brief/pure/outline.ts";
import { summarise } from "../../../src/engine/records/records.ts";
import { sketchesOf } from "../../../src/engine/records/sketch.ts";
import { judge } from "../../../src/engine/search/verdict.ts";
import { night, REQUEUED } from "../../support/night.ts";
import { baseline, measurement, round, shaOf, started, stateOf } from "../../support/records.ts";

const curve = (steps: number[], at: (step: number) => number | null, withSteps = true) =>
  sketchesOf({ loss: steps.map((step) => ({ step: withSteps ? step : undefined, seconds: step, value: at(step) })) });
const upTo = (last: number, every: number) => Array.from({ length: last / every + 1 }, (_, index) => index * every);
const run = (name: string, sketches) => ({ name, measurement: measurement(1, { sketches }) });
const roundsIn = (records) => records.filter(({ type }) => type === "round");

function briefOf(records, more = {}) {
  const rounds = roundsIn(records);
  const input = { method: "Go", intent: "Lower it", task: stateOf(...records), todo: null };
  return buildBrief({ ...input, history: rounds.map(summarise), latest: rounds.slice(-7), ...more });
}

describe("curves", () => {
  const incumbent = run(
    "incumbent",
    curve(upTo(600, 100), (step) => 1000 - step),
  );

  test("runs are set on the incumbent's steps, and a value that a run did not report is marked", () => {
    const rows = curvesText(
      [
        incumbent,
        run(
          "coarse",
          curve(upTo(900, 300), (step) => 2000 - step),
        ),
        run(
          "broke",
          curve(upTo(200, 100), (step) => (step < 200 ? 5 : null)),
        ),
      ],
      2000,
    ).split("\n");
    expect(rows).toEqual([
      "| `loss` at step | 0 | 100 | 200 | 300 | 400 | 500 | 600 | last |",
      "| --- | --- | --- | --- | --- | --- | --- | --- | --- |",
      "| incumbent | 1000 | 900 | 800 | 700 | 600 | 500 | 400 | 400 at 600 |",
      "| coarse | 2000 | ~1900 | ~1800 | 1700 | ~1600 | ~1500 | 1400 | 1100 at 900 |",
      "| broke | 5 | 5 | not finite |  |  |  |  | not finite at 200 |",
      "",
      "A value with ~ lies between two that were reported.",
    ]);
  });

  test("a long curve takes a few columns, and runs without steps are matched by their reports", () => {
    const long = curvesText(
      [
        run(
          "incumbent",
          curve(upTo(25_000, 100), (step) => step),
        ),
      ],
      2000,
    ).split("\n");
    expect([long.length, long[0].split("|").length <= 10, long[2].endsWith("| 25000 |")]).toEqual([3, true, true]);
    const text = curvesText(
      [
        incumbent,
        run(
          "bare",
          curve([5, 6], (step) => step, false),
        ),
      ],
      2000,
    );
    expect(text).toContain("at report | 1 | 2 | 3 |");
    expect(text).toContain("| bare | 5 | 6 |  |");
  });
});

test("the brief says so when a keep has stopped reporting the metric's curve, and echoes no setting", () => {
  const sketches = curve(upTo(600, 100), (step) => 1000 - step);
  const first = { ...baseline(), measurement: measurement(10, { sketches, metrics: { num_workers: 4, rng: 1 } }) };
  const briefAfter = (more) =>
    briefOf([started(), first, round(1, { verdict: "kept", measurement: measurement(9, more) })]).text;
  expect(briefAfter({})).toContain("The incumbent no longer reports loss as it goes");
  expect(briefAfter({ sketches, seed: 8, metrics: { num_workers: 4, rng: 8 } })).not.toMatch(
    /no longer reports|num_workers|rng/,
  );
});

describe("the incumbent and the last rounds", () => {
  const measured = (loss: number, seconds: number, gpuMib: number, metrics: object) =>
    measurement(loss, {
      checks: [{ layer: "L1", kind: "run", name: "train", status: "passed", detail: "", seconds }],
      metrics: { loss, ...metrics },
      sketches: curve([0, 100], (step) => loss + (100 - step)),
      resources: { devices: [], peakGpuMib: gpuMib, totalGpuMib: 81_559, meanGpuPercent: 93, peakMemoryMb: 2000 },
    });
  const evaluation = { timeout: "10m", noise: 0.25, limits: { params: { max: "150%" } } };
  const start = [
    started({ evaluation }),
    { ...baseline(), measurement: measured(10, 200, 40_000, { params: 100, batch: 64 }) },
  ];
  start[1].belief = { ...start[1].belief, declaredNoise: 0.25 };
  const judged = (number: number, run, more = {}) =>
    round(number, { measurement: run, ...judge(stateOf(...start), run, false), ...more });

  test("time, memory and limited numbers stand against their limits, beside the noise", () => {
    const { text } = briefOf(start, { memoryCap: 64e9 });
    expect(text).toContain(
      "3m 20s of the 10m time-out, memory 2.1 GB of 64 GB, GPU memory 41.9 GB of 85.5 GB, GPU 93% busy, on CPU.",
    );
    expect(text).toContain("- params is 100, and must be at most 150.");
    expect(text).toContain("The noise of one run is about 0.25");
    expect(text).not.toContain("Each command may take");
  });

  test("a round has its hypothesis, its shortfall, its curve, and only the numbers that changed", () => {
    const wider = measured(12, 300, 40_100, { params: 140, batch: 64 });
    const { text } = briefOf([...start, judged(1, wider, { idea: "Widen it", hypothesis: "It underfits" })]);
    expect(text).toContain(
      "- Round 1, discarded at 12, 2 worse: Widen it\n  Hypothesis: It underfits\n  Also changed: run time 3m 20s → 5m 0s, params 100 → 140.\n",
    );
    expect(text).toContain("| incumbent | 110 | 10 |\n| round 1, discarded | 112 | 12 |");
  });

  test("a run that was stopped early shows why, with no score and no numbers from its short life", () => {
    const stop = { code: "diverged", curve: "loss", step: 100, seconds: 5 };
    const cut = { ...measured(12, 5, 100, { params: 7 }), metric: null, stopped: stop };
    cut.checks[0].status = "stopped";
    const records = [...start, judged(1, cut)];
    const { text } = briefOf(records);
    expect(text).toContain(
      "- Round 1, discarded: Idea 1\n  Stopped early, as the run diverged: loss was not a finite number from step 100 on.\n\n",
    );
    expect(text).toContain("| round 1, stopped early |");
    const later = briefOf([...records, ...[2, 3, 4, 5, 6, 7].map((number) => round(number))]);
    expect(later.text).toContain("- 1 discarded: Idea 1 | Stopped early, as the run diverged");
  });

  test("a failure's log leaves the brief once two rounds have followed it", () => {
    const crash = round(1, { verdict: "crashed", measurement: measurement(null, { failureLog: "Traceback" }) });
    const shows = (...later: number[]) =>
      briefOf([...start, crash, ...later.map((n) => round(n))]).text.includes("Traceback");
    expect([shows(), shows(2), shows(2, 3)]).toEqual([true, true, false]);
  });

  test("with every part at its largest, the brief keeps its limit, its curves and the intent", () => {
    const curves = Object.fromEntries(
      ["a", "b", "c", "d"].map((name) => [
        name.repeat(60),
        upTo(1e6, 1e4).map((step) => ({ step, seconds: 1, value: -1e-9 / (3 + step) })),
      ]),
    );
    const metrics = Object.fromEntries(upTo(200, 1).map((index) => [`${"é".repeat(60)}${index}`, index]));
    const rounds = upTo(200, 1)
      .slice(1)
      .map((number) =>
        round(number, {
          idea: "漢".repeat(66),
          hypothesis: "ü".repeat(250),
          reason: "é".repeat(900),
          measurement: measurement(11, { metrics, sketches: sketchesOf(curves), failureLog: "🙂".repeat(1000) }),
        }),
      );
    const parts = upTo(5, 1).map((index) => ({ title: `Part ${index}`, body: "line\n".repeat(2000), maxBytes: 7000 }));
    const todo = { id: 1, text: "x".repeat(1500), source: "person" };
    const { text } = briefOf([...start, ...rounds], {
      method: "m".repeat(9000),
      intent: "ß".repeat(60_000),
      parts,
      todo,
    });
    expect(byteLength(text)).toBeLessThanOrEqual(MAX_BRIEF_BYTES);
    for (const piece of ["## Curves", "- Round 200,", "ß".repeat(2500)]) expect(text).toContain(piece);
  });
});

test("each earlier idea has its hypothesis and what came of it, up to today", () => {
  const overwrites = { marks: "", erases: "", overwritten: [{ round: 3, by: [4] }] };
  const task = night(10, [
    { score: 9, hypothesis: "Too small" },
    { score: 9.5, hypothesis: "Too large", buildsOn: 1 },
    8,
    { score: 6, trace: overwrites },
    5,
    null,
    ...Array(6).fill(20),
  ]);
  task.revert(1);
  const reduction = { without: ["5"], commit: shaOf(9), measurement: measurement(6) };
  task.add({
    ...round(0),
    type: "pruned",
    reduction,
    why: { code: "idle" },
    belief: stateOf(...task.records).search.belief,
  });
  const { text, notes } = briefOf(task.records);
  expect(/## Earlier ideas\n\n(.*)/s.exec(text)[1].trim().split("\n")).toEqual([
    "- 1 kept at 9, then reverted by a person: Idea 1 | Hypothesis: Too small",
    "- 2 discarded at 9.5, 0.5 worse, built on 1: Idea 2 | Hypothesis: Too large",
    "- 3 kept at 8, then overwritten by 4: Idea 3",
    "- 4 kept at 6, worth 3: Idea 4",
    "- 5 kept at 5, then pruned, as it did nothing measurable: Idea 5",
    '- 6 crashed: Idea 6 | The run "sh eval.sh" exited with 1.',
  ]);
  expect(notes["history.tsv"]).toContain("1\tkept\t9\tIdea 1\tToo small\treverted by a person\n");
});

test.each([
  ["the nearest three", [10.4, 10.1, 10.3, 10.2], [2, 4, 3]],
  ["none that is hopeless, crashed or without effect", [50, null, 10, 11], [4]],
  ["none that went back into the queue", [{ score: 9, ...REQUEUED }], []],
  ["the best of a line of continuations", [10.3, { score: 10.1, buildsOn: 1 }, { score: 10.2, buildsOn: 2 }], [2]],
  ["none whose continuation was kept", [10.1, 10.2, { score: 9.9, buildsOn: 1 }, 10.5], [2, 4]],
  ["by the incumbent of its own time", [10.1, 8, 8.5], [1, 3]],
])("near misses are %s", (_, tries, expected) => {
  const { records } = night(10, tries);
  const found = nearMisses(stateOf(...records), roundsIn(records).map(summarise));
  expect(found.map(({ number }) => number)).toEqual(expected);
});

test("near misses follow the direction of the metric", () => {
  const { records } = night(10, [9, 9.9, 2], { evaluation: { direction: "maximize" } });
  expect(nearMisses(stateOf(...records), roundsIn(records).map(summarise)).map(({ number }) => number)).toEqual([2, 1]);
});

test("a search gets a README's headings only for a request or a failure that names them", () => {
  const text = "# Tiny\n## Install\nRun pip.\n## Training\nLower the loss.\n## Tokenizer\nIt is BPE.\n";
  const index = { documents: [{ path: "README.md", sections: outlineOf("README.md", text) }], skipped: [] };
  const intent = { text: "Lower the loss in training", weight: 2 };
  expect(specPointers(index, [intent], true)).toBe("");
  expect(
    specPointers(index, [intent, { text: "Change the tokenizer", weight: 6 }], true)
      .split("\n")
      .slice(2),
  ).toEqual(["- README.md:6-7 Tokenizer"]);
  expect(specPointers(index, [intent], false)).toContain("Install");
});

test("the terminal shows the agent's answer to each piece of guidance, as plain text", () => {
  const responses = [
    { author: "writer", text: "Add dropout", response: "Added \x1b[31m0.1" },
    { author: "owner", text: "Keep it small", response: null },
  ];
  const record = round(1, { responses });
  const written: string[] = [];
  const terminal = new Terminal({ write: (text) => written.push(text) });
  terminal.done({ kind: "recorded", record, also: [] }, stateOf(started(), baseline(), record));
  expect(
    written
      .join("")
      .split("\n")
      .map((line) => line.trim())
      .slice(1, 5),
  ).toEqual([
    "Guidance from writer: Add dropout",
    "Answer: Added 0.1",
    "Guidance from owner: Keep it small",
    "No answer.",
  ]);
});
