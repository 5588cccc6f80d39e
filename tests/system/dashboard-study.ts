import { curvesCsv } from "../../src/engine/records/curves.ts";
import { runSetFolder } from "../../src/engine/records/refs.ts";
import { command, runAblation } from "../support/ablation.ts";
import { night } from "../support/night.ts";

/** A run's two curves, which fall to `last` in `steps`. From step `broke` on they are not finite. */
export function curvesTo(last: number, { steps = 200, broke = Number.POSITIVE_INFINITY } = {}) {
  const curve = (below: number) =>
    Array.from({ length: steps }, (_, at) => ({
      step: 10 * (at + 1),
      seconds: at + 1,
      value: 10 * (at + 1) >= broke ? null : last - below + (20 * (steps - 1 - at)) / (steps + 8 * at),
    }));
  return curvesCsv({ loss: curve(0), "train <b>loss</b>": curve(0.5) });
}

const tried = (LR: number, optimiser: string, metric: number | null) => ({
  values: { LR, optimiser },
  seed: 2,
  ending: metric === null ? "crashed" : "measured",
  metric,
  seconds: 300,
});

const SWEEP = {
  request: {
    file: "train.py",
    parameters: { LR: { min: 1e-4, max: 1, scale: "log" }, optimiser: { choices: ["sgd", "adam"] } },
    runs: 5,
  },
  conditions: "c",
  settings: { LR: 0.001, optimiser: "sgd" },
  points: [
    tried(1e-4, "sgd", 8.5),
    tried(0.001, "adam", 7),
    tried(0.01, "adam", 6),
    tried(0.1, "sgd", 7.5),
    tried(1, "sgd", null),
  ],
  reused: 0,
  chosen: { LR: 0.01, optimiser: "adam" },
  tree: "t",
  effects: [{ name: "LR", worth: 2.5, fails: true }],
  runs: 5,
  seconds: 1500,
};

/** A finished task with curves, a sweep in round 3, a claim with a lost and a failed seed, and an ablation. */
export function study() {
  const run = night(
    10,
    [
      { score: 9, idea: "Warm up the learning rate" },
      { score: null, idea: "Double the batch" },
      { score: 6, idea: "Tune the optimiser", sweep: SWEEP },
      { score: 7, idea: "Add dropout" },
    ],
    { evaluation: { noise: 0.1 } },
  );
  const pairs = [
    { seed: 1, baseline: 10.5, result: 5.5 },
    { seed: 3, baseline: 11.5, result: 4 },
    { seed: 5, baseline: 8, result: 8.5 },
    { seed: 7, baseline: null, result: 6, failed: "baseline" },
  ];
  run.finish({ baseline: 10, result: 6, gain: 4, low: 1, high: 7, confirmed: true, seeds: 3, lost: 1, pairs });
  command(run, "ablate");
  runAblation(run, (without, seed) => (without === undefined ? 6 : 6 + without * (0.8 + (seed % 7) / 50)));
  const curves = [curvesTo(9), curvesTo(12, { broke: 900 }), curvesTo(6), curvesTo(7, { steps: 100 })];
  const files = Object.fromEntries(curves.map((csv, at) => [`${runSetFolder(at + 1)}/curves.csv`, csv]));
  return { run, files: { ...files, "run-sets/baseline/curves.csv": curvesTo(10) } };
}
