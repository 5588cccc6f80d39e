import { parseConfig } from "../../src/engine/config/file/parse.ts";
import { freezeSettings } from "../../src/engine/config/settings.ts";
import { NO_SPEND } from "../../src/engine/records/budget.ts";
import { NO_FOOTPRINT } from "../../src/engine/records/measurement.ts";
import { foldAll } from "../../src/engine/state/fold.ts";
import { startBelief } from "../../src/engine/stats/belief.ts";
import { observeIncumbent } from "../../src/engine/stats/repeats.ts";
import { toyConfig } from "./project.ts";

export const AT = "2026-01-01T00:00:00.000Z";
export const later = (minutes: number) => new Date(Date.parse(AT) + minutes * 60_000).toISOString();
export const shaOf = (number: number) => number.toString(16).padStart(40, "a");
const work = {
  at: AT,
  lease: "lease",
  spend: { ...NO_SPEND, seconds: 1 },
};

export const measurement = (metric: number | null, more = {}) => ({
  checks: [{ layer: "L1", kind: "run", name: "sh eval.sh", status: "passed", detail: "", seconds: 1 }],
  metric,
  metrics: {},
  seed: 1,
  testbed: { cpu: "CPU", memoryGb: 8, gpus: [], gpuDriver: null, setup: null, sandbox: "none" },
  failureLog: "",
  ...more,
});

export function started(toy = {}, more = {}) {
  const config = parseConfig(toyConfig(toy));
  return {
    type: "started",
    at: AT,
    task: "7",
    title: "Lower the loss",
    by: "writer",
    issue: 7,
    bot: null,
    base: { branch: "main", sha: shaOf(0) },
    head: shaOf(1),
    settings: freezeSettings(config, undefined),
    budget: config.budget,
    ...more,
  };
}

export const baseline = (metric = 10) => ({
  type: "baseline",
  ...work,
  commit: shaOf(1),
  measurement: measurement(metric),
  footprint: NO_FOOTPRINT,
  belief: observeIncumbent(startBelief("none"), { seed: 1, value: -metric }),
});

export const round = (number: number, more = {}) => ({
  type: "round",
  ...work,
  number,
  verdict: "discarded",
  why: [{ code: "words", text: "Worse.", byScore: true }],
  reason: "Worse.",
  idea: `Idea ${number}`,
  note: "",
  parent: shaOf(1),
  hypothesis: null,
  driver: "command",
  todo: null,
  followUps: [],
  trials: [],
  responses: [],
  rulings: [],
  trees: [],
  repairs: [],
  commit: shaOf(100 + number),
  files: [],
  leftOut: [],
  measurement: measurement(11),
  guidance: [],
  briefBytes: 1,
  ...more,
});

export const stateOf = (...records) => foldAll(null, records);
