import { readFileSync } from "node:fs";

const FILE = "out/readings.csv";
const SHOWN = 10;

const cellsOf = (line) =>
  [...`${line},`.matchAll(/("(?:[^"]|"")*"|[^,]*),/g)].map(([, cell]) =>
    cell.replace(/^"(.*)"$/, (_, quoted) => quoted.replaceAll('""', '"')),
  );

/** Every line of the cleaned file, the header first. */
export const lines = readFileSync(FILE, "utf8")
  .trimEnd()
  .split(/\r?\n/)
  .map((text, index) => ({ place: `${FILE}:${index + 1}`, cells: cellsOf(text) }));

export const rows = lines
  .slice(1)
  .map(({ place, cells: [id, site, date, celsius] }) => ({ place, id, site, date, celsius }));

/** Problems with `column`: values of the wrong form, and known readings whose value is wrong or lost. */
export function checkColumn(column, { form, fix, known }) {
  const wrong = rows.flatMap((row) => {
    const expected = known[row.id];
    if (expected === undefined ? form.test(row[column] ?? "") : row[column] === expected) return [];
    const advice = expected === undefined ? fix : `Reading ${row.id} should have ${JSON.stringify(expected)}. ${fix}`;
    return [`${row.place}: ${column} is ${JSON.stringify(row[column] ?? "")}. ${advice}`];
  });
  const lost = Object.keys(known).filter((id) => !rows.some((row) => row.id === id));
  return [...wrong, ...lost.map((id) => `${FILE}: reading ${id} is missing. Keep every reading.`)];
}

export function report(problems) {
  for (const problem of problems.slice(0, SHOWN)) console.error(problem);
  if (problems.length > SHOWN) console.error(`And ${problems.length - SHOWN} more.`);
  process.exitCode = problems.length > 0 ? 1 : 0;
}
