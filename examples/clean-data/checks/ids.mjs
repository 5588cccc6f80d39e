import { report, rows } from "./table.mjs";

const ids = Array.from({ length: 14 }, (_, index) => String(index + 1));
const unseen = new Set(ids);
const problems = [];
for (const { place, id } of rows) {
  if (!ids.includes(id)) problems.push(`${place}: id is "${id}", which is not a reading. Drop the line.`);
  else if (!unseen.delete(id)) problems.push(`${place}: reading ${id} is here again. Keep only its first line.`);
}
report([...problems, ...[...unseen].map((id) => `Reading ${id} is missing. Keep it, even with no temperature.`)]);
