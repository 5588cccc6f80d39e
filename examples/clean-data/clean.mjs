// Usage: node clean.mjs INPUT OUTPUT
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

const [input, output] = process.argv.slice(2);
const [, ...lines] = readFileSync(input, "utf8").split("\n");
const rows = lines.filter((line) => line.trim() !== "");

mkdirSync(dirname(output), { recursive: true });
writeFileSync(output, `${["id,site,date,celsius", ...rows].join("\n")}\n`);
