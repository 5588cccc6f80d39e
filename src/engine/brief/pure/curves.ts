import { table } from "../../base/text/blocks.ts";
import { formatReading } from "../../base/text/numbers.ts";
import { byteLength, code } from "../../base/text/text.ts";
import type { Measurement } from "../../records/measurement.ts";
import { reportNumbersOf, type Sketch } from "../../records/sketch.ts";
import { spread } from "../../report/parts/curves.ts";

const COLUMNS = 7;

/** A run, and what its row is called. */
export interface NamedRun {
  name: string;
  measurement: Measurement;
}

interface Point {
  x: number;
  value: number | null;
}

/** Without steps, a point's place is its number among the values that the run reported. */
function pointsOf(sketch: Sketch, byStep: boolean): Point[] {
  const places = (byStep ? sketch.steps : undefined) ?? reportNumbersOf(sketch);
  return places.map((x, index) => ({ x, value: sketch.values[index] ?? null }));
}

const shown = (value: number | null): string => (value === null ? "not finite" : formatReading(value));

function cellAt(points: Point[], x: number): string {
  const next = points.findIndex((point) => point.x >= x);
  const [before, after] = [points[next - 1], points[next]];
  if (after?.x === x) return shown(after.value);
  if (!before || !after) return "";
  if (before.value === null || after.value === null) return shown(null);
  const share = (x - before.x) / (after.x - before.x);
  return `~${shown(before.value * (1 - share) + after.value * share)}`;
}

/** The columns are places at which the first run reported, and all others too if there are enough of those. */
function tableOf(curve: string, runs: { name: string; sketch: Sketch }[]): string {
  const byStep = runs.every(({ sketch }) => sketch.steps);
  const all = runs.map(({ sketch }) => pointsOf(sketch, byStep));
  const places = (all[0] ?? []).map(({ x }) => x);
  const shared = places.filter((x) => all.every((points) => !cellAt(points, x).startsWith("~")));
  const columns = spread(shared.length >= Math.min(COLUMNS - 2, places.length) ? shared : places, COLUMNS);
  const ends = all.map((points) => points.at(-1));
  const endsVary = ends.some((end) => end && !columns.includes(end.x));
  const rows = runs.map(({ name }, index) => {
    const end = ends[index];
    const cells = columns.map((x) => cellAt(all[index] ?? [], x));
    return [name, ...cells, ...(endsVary && end ? [`${shown(end.value)} at ${end.x}`] : [])];
  });
  const header = [
    `${code(curve)} at ${byStep ? "step" : "report"}`,
    ...columns.map(String),
    ...(endsVary ? ["last"] : []),
  ];
  return table(header, rows);
}

/** A table for each curve, with a row for each run, as far as there is room. */
export function curvesText(runs: NamedRun[], maxBytes: number): string {
  const curves = new Set(runs.flatMap(({ measurement }) => measurement.sketches?.map(({ name }) => name) ?? []));
  const legend = "A value with ~ lies between two that were reported.";
  let leftBytes = maxBytes - byteLength(legend);
  const tables = [...curves]
    .map((curve) =>
      tableOf(
        curve,
        runs.flatMap(({ name, measurement }) => {
          const sketch = measurement.sketches?.find((it) => it.name === curve);
          return sketch ? { name, sketch } : [];
        }),
      ),
    )
    .filter((text) => {
      leftBytes -= byteLength(text) + 2;
      return leftBytes >= 0;
    });
  return [...tables, ...(tables.some((text) => text.includes("| ~")) ? [legend] : [])].join("\n\n");
}
