import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { trainPolicy } from "./experiment.mjs";

const params = JSON.parse(readFileSync("params.json", "utf8"));
const weights = trainPolicy(params, process.env.LOOPWRIGHT_SEED ?? 0);
mkdirSync("out", { recursive: true });
writeFileSync("out/policy.json", JSON.stringify({ weights }));
console.log(`Saved ${weights.length} weights to out/policy.json`);
