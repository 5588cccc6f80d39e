import { least } from "d3-array";
import { section, sentences, table } from "../../base/text/blocks.ts";
import { formatPercentChange, formatReading, formatRough } from "../../base/text/numbers.ts";
import { code } from "../../base/text/text.ts";
import type { Measurement } from "../../records/measurement.ts";
import type { Sketch } from "../../records/sketch.ts";

const ROWS = 8;

interface Point {
  /** Its step, or its place in the run from 0 to 100. */
  x: number;
  value: number | null;
}

/** Five digits in at most nine characters or so, so that four columns fit a phone. */
function short(value: number | null): string {
  if (value === null) return "not finite";
  const size = Math.abs(value);
  if (value === 0 || (size >= 1e-3 && size < 1e6)) return formatReading(value);
  // A line may break after a hyphen, and not after a minus sign.
  return value
    .toExponential(3)
    .replace(/\.?0*e\+?/, "e")
    .replace("e-", "e−");
}

const stepText = (step: number): string =>
  Number.isInteger(step) && Math.abs(step) < 1e7 ? String(step) : short(step);

function change(from: number | null, to: number | null): string {
  if (from === null || to === null) return "";
  if (from === to) return "0";
  const share = formatPercentChange(from, to);
  return share && share.length <= 7 ? share : `${to > from ? "+" : ""}${short(Number(formatRough(to - from)))}`;
}

/** `whole` is the count of a run that went to its end. */
const pointsOf = ({ values, steps, count, stride }: Sketch, byStep: boolean, whole = count): Point[] =>
  values.map((value, index) => ({
    x: (byStep ? steps?.[index] : undefined) ?? (100 * Math.min(index * stride, count - 1)) / (whole - 1),
    value,
  }));

/** At most `most` of the items, evenly spaced, with the first and the last. */
export function spread<Item>(items: Item[], most: number): Item[] {
  const stride = Math.max(1, Math.ceil((items.length - 1) / (most - 1)));
  return items.filter((_, index) => index % stride === 0 || index === items.length - 1);
}

/** Each number is one that a run reported. Where the incumbent has none at a row's place, its nearest is given, with its own. */
function rowsOf(own: Point[], theirs: Point[], place: (x: number) => string, isStopped: boolean): string[][] {
  const [ownEnd, theirEnd] = [own.at(-1), theirs.at(-1)];
  if (!ownEnd) return [];
  if (!theirEnd) return spread(own, ROWS).map(({ x, value }) => [place(x), short(value)]);
  const isInside = ({ x }: Point) => x <= theirEnd.x && x >= (theirs[0]?.x ?? 0);
  const inside = own.filter(isInside);
  const shared = inside.filter(({ x }) => theirs.some((other) => place(other.x) === place(x)));
  const compared = shared.length >= Math.min(ROWS / 2, inside.length) ? shared : inside;
  const shown = spread(
    own.filter((point) => compared.includes(point) || !isInside(point) || point === ownEnd),
    ROWS,
  );
  const rows = shown.map((point) => {
    const other = isInside(point) ? least(theirs, ({ x }) => Math.abs(x - point.x)) : undefined;
    if (!other) return [place(point.x), short(point.value), "", ""];
    return place(other.x) === place(point.x)
      ? [place(point.x), short(point.value), short(other.value), change(other.value, point.value)]
      : [place(point.x), short(point.value), `${short(other.value)} at ${place(other.x)}`, ""];
  });
  if (isStopped || place(ownEnd.x) === place(theirEnd.x)) return rows;
  return [
    ...(isInside(ownEnd) ? rows : rows.slice(0, -1)),
    ["End", short(ownEnd.value), short(theirEnd.value), change(theirEnd.value, ownEnd.value)],
  ];
}

/** What the table's rows may have stepped over. */
function remarks({ steps, values, lowest, highest, broke }: Sketch): string {
  const at = (step: number | undefined) => (step === undefined ? "" : ` at step ${stepText(step)}`);
  const extremes = Object.entries({ Lowest: lowest, Highest: highest }).flatMap(([name, point]) =>
    point && point.value !== values[0] && point.value !== values.at(-1)
      ? `${name}: ${short(point.value)}${at(steps && point.step)}.`
      : [],
  );
  return sentences(...extremes, broke && `It was first not finite${at(steps && broke.step) || " in this run"}.`);
}

function curveBlock(own: Sketch, incumbent: Sketch | undefined, isStopped: boolean): string[] {
  const byStep = own.steps !== undefined && (!incumbent || incumbent.steps !== undefined);
  const place = byStep ? stepText : (x: number) => `${Math.round(x)}%`;
  const [ownEnd, theirEnd] = [own.steps?.at(-1), incumbent?.steps?.at(-1)];
  const lengths = byStep
    ? ownEnd !== undefined &&
      theirEnd !== undefined &&
      ownEnd !== theirEnd &&
      `This run ${isStopped ? "was stopped" : "ended"} at step ${stepText(ownEnd)}, and the incumbent's ${isStopped ? "ended " : ""}at ${stepText(theirEnd)}.`
    : incumbent &&
      `The rows are shares of ${isStopped ? "the incumbent's" : "each"} run, since there are no steps to match.`;
  return [
    `**${code(own.name)}**`,
    table(
      [byStep ? "Step" : "At", "This run", ...(incumbent ? ["Incumbent", "Change"] : [])],
      rowsOf(
        pointsOf(own, byStep, isStopped ? incumbent?.count : undefined),
        incumbent ? pointsOf(incumbent, byStep) : [],
        place,
        isStopped,
      ),
    ),
    sentences(lengths, remarks(own)),
  ];
}

/** A run's curves as tables, since a check run draws no chart. */
export function curvesSection({ sketches = [], stopped }: Measurement, incumbent: Measurement | null): string {
  const blocks = sketches.flatMap((own) =>
    curveBlock(
      own,
      incumbent?.sketches?.find(({ name }) => name === own.name),
      stopped !== undefined,
    ),
  );
  return section("Curves", ...blocks);
}
