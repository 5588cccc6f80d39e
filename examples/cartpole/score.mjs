// Nothing editable is imported here: the policy arrives as data.
import { readFileSync } from "node:fs";
import { meanReturn } from "./mean-return.mjs";
import { parsePolicy } from "./policy.mjs";

try {
  const weights = parsePolicy(readFileSync("out/policy.json", "utf8"));
  console.log(`return: ${meanReturn(weights, process.env.LOOPWRIGHT_SEED ?? 0)}`);
} catch (error) {
  console.error(`out/policy.json: ${error.message}`);
  process.exitCode = 1;
}
