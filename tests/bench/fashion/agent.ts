// The two scripted agents of the Fashion-MNIST benchmark, as a program for the `command` driver.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import type { Space } from "../../../src/engine/config/tune-space.ts";
import { readParameters, writeParameters } from "../../../src/engine/search/tune/parameter-file.ts";
import { oneAtATime } from "../sweep-agents.ts";

const FILE = "train.py";
const SPACE: Space = {
  LR: { min: 0.001, max: 1, scale: "log" },
  MOMENTUM: { min: 0, max: 0.98 },
  BATCH: { min: 32, max: 512, scale: "log", type: "integer" },
  HIDDEN: { min: 16, max: 256, scale: "log", type: "integer" },
  DECAY: { min: 1e-6, max: 0.01, scale: "log" },
  DROPOUT: { min: 0, max: 0.5 },
  INIT: { min: 0.1, max: 4, scale: "log" },
  WARMUP: { min: 0, max: 0.5 },
  FINAL_LR: { min: 0, max: 1 },
  SMOOTHING: { min: 0, max: 0.3 },
};

if (process.argv[2] === "sweeps") {
  console.log(`Tune it all\nSweep: ${JSON.stringify({ file: FILE, parameters: SPACE, runs: 12 })}`);
} else {
  const notebook = String(process.env.LOOPWRIGHT_NOTEBOOK);
  const text = readFileSync(FILE, "utf8");
  const before = JSON.parse((existsSync(notebook) && readFileSync(notebook, "utf8").trim()) || "null");
  const { point, memory } = oneAtATime(SPACE, readParameters(FILE, text, SPACE).point, before);
  writeFileSync(FILE, writeParameters(FILE, text, point).text);
  writeFileSync(notebook, `${JSON.stringify(memory)}\n`);
  console.log(`Change ${Object.keys(SPACE)[memory.turn]}`);
}
