import { ticks } from "d3-array";
import { present } from "../../base/text/blocks.ts";
import { plural, xmlText } from "../../base/text/text.ts";
import { countPassed } from "../../records/measurement.ts";
import type { RoundSummary } from "../../records/records.ts";
import type { Claim } from "../../records/search.ts";
import { onOneScale } from "../../state/one-scale.ts";
import { baselineOf, bestOf, claimOf, formatLevel, oriented, type TaskState } from "../../state/state.ts";
import { noiseOf } from "../../stats/belief.ts";
import { fateOf } from "../parts/changes.ts";
import { meansOf } from "../parts/claim.ts";
import {
  arrow,
  COLOURS,
  countingScale,
  diamond,
  LOOKS,
  type Look,
  label,
  pathAt,
  px,
  type Scale,
  scaleFor,
  shareOf,
  tickText,
} from "./scale.ts";

export const CHART_FILE = "chart.svg";

const WIDTH = 820;
/** A narrower chart has no right margin, and names its landmarks in the legend. */
const NARROW = 520;
const PLOT = { top: 40, bottom: 300 };
/** The row under the plot, for rounds that have no score. */
const STRIP_Y = 316;
const AXIS_Y = 342;
const LEGEND_Y = 372;
/** Nineteen in twenty runs of the incumbent fall within so many standard deviations. */
const BAND = 2;
/** The chart is behind by at most about one part in so many of the rounds. */
const FRESHNESS = 50;

/** Drawing takes time in proportion to the rounds, so it is done more seldom as they grow, and a round's share stays the same. */
export const isChartDue = (rounds: number): boolean => rounds % Math.max(1, Math.round(rounds / FRESHNESS)) === 0;

/** The incumbent from round `after` on. */
interface Step {
  after: number;
  level: number;
  noise: number;
}

interface Frame {
  scale: Scale;
  width: number;
  left: number;
  right: number;
  x: (round: number) => number;
  y: (value: number) => number;
}

/** Every round above its number, the incumbent's line and the noise around it. It needs no style sheet or script. */
export function chartSvg(task: TaskState, rounds: RoundSummary[], width = WIDTH): string {
  const history = onOneScale(task, rounds);
  const { metric, direction } = task.settings.evaluation;
  const steps = stepsOf(task, history);
  const scale = scaleOf(task, history, steps);
  const slots = Math.max(lastOf(history), 5) + 0.5;
  const [left, right] = width < NARROW ? [66, width - 10] : [72, width - 90];
  const frame: Frame = {
    scale,
    width,
    left,
    right,
    x: (round) => left + ((right - left) * round) / slots,
    y: (value) => PLOT.bottom - (PLOT.bottom - PLOT.top) * shareOf(scale, value),
  };
  const subject = metric ? xmlText(metric, 60) : "Checks that pass";
  const aim = `${metric && direction === "minimize" ? "lower" : "higher"} is better`;
  const count = history.length === 0 ? "no rounds yet" : plural(history.length, "round");
  const { drawing, height } = legend(task, history, steps, frame);
  return `${[
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img" aria-label="${subject} by round, ${count}" font-family="system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif" font-size="13" fill="${COLOURS.text}" stroke-width="1.5">`,
    label(
      { x: width < NARROW ? 0 : left, y: 22 },
      `<tspan font-size="15" font-weight="600">${subject}</tspan> · ${aim}`,
    ),
    ...present(width >= NARROW && label({ x: right, y: 22 }, count, 'text-anchor="end"')),
    ...axes(task, history, frame),
    ...incumbent(steps, frame),
    ...whisker(task, frame),
    ...landmarks(task, frame),
    ...marks(task, history, frame),
    ...drawing,
    "</svg>",
  ].join("\n")}\n`;
}

const lastOf = (history: RoundSummary[]): number => history.reduce((last, { number }) => Math.max(last, number), 0);

const scoreOf = ({ settings }: TaskState, { metric, passed }: RoundSummary): number | null =>
  settings.evaluation.metric ? metric : (passed ?? null);

const isOff = ({ low, high }: Scale, value: number | null): boolean => value !== null && (value > high || value < low);

function lookOf(task: TaskState, round: RoundSummary): Look {
  const fate = fateOf(task, round);
  return fate === "discarded" && !round.valid && round.metric !== null ? "failed a check" : fate;
}

/** Where each verdict moves the incumbent's line. Lanes end rounds out of order, and the line steps at the keeps without going back. */
function placesOf(history: RoundSummary[]): number[] {
  const places: number[] = [];
  let lastKeep = 0;
  for (const { number, verdict } of history) {
    if (verdict === "kept") {
      lastKeep = Math.max(lastKeep, number);
      places.fill(lastKeep, places.findLastIndex((place) => place <= lastKeep) + 1);
    }
    places.push(Math.max(number, places.at(-1) ?? 0));
  }
  return places;
}

function stepsOf(task: TaskState, history: RoundSummary[]): Step[] {
  const { evaluation } = task.settings;
  const noiseNow = noiseOf(task.search.belief) ?? 0;
  const passing = task.branch.baseline && countPassed(task.branch.baseline);
  const start = evaluation.metric ? baselineOf(task) : passing;
  const places = placesOf(history);
  const steps = history.flatMap(({ verdict, estimate, passed }, index): Step[] => {
    const after = places[index] ?? 0;
    if (!evaluation.metric)
      return verdict === "kept" && passed !== undefined ? [{ after, level: passed, noise: 0 }] : [];
    if (!estimate) return [];
    return [{ after, level: oriented(evaluation, estimate.level), noise: estimate.noise ?? noiseNow }];
  });
  // In build mode, the baseline is measured when the build ends.
  const first = task.build ? (steps[0]?.after ?? lastOf(history) + 1) - 1 : 0;
  if (start !== null && (evaluation.metric || !task.build))
    steps.unshift({ after: first, level: start, noise: steps[0]?.noise ?? noiseNow });
  // Repeats, reverts and pruning move the level between rounds.
  const best = evaluation.metric ? bestOf(task) : null;
  if (best !== null) steps.push({ after: lastOf(history) + 0.25, level: best, noise: steps.at(-1)?.noise ?? noiseNow });
  return steps;
}

function scaleOf(task: TaskState, history: RoundSummary[], steps: Step[]): Scale {
  const { metric, target } = task.settings.evaluation;
  const scores = history.flatMap((round) => scoreOf(task, round) ?? []);
  const checks = (task.branch.incumbent ?? task.build?.measurement)?.checks.length ?? 1;
  if (!metric) return countingScale(scores.reduce((a, b) => Math.max(a, b), checks));
  const last = steps.at(-1);
  const claim = claimOf(task);
  const levels = [...steps.map(({ level }) => level), ...(claim ? [claim.baseline] : [])];
  const result = [
    ...(last ? [-BAND, BAND].map((sds) => last.level + sds * last.noise) : []),
    ...(claim ? [claim.result, ...intervalOf(claim)] : []),
  ];
  const scale = scaleFor({ scores, landmarks: levels, result });
  // A target is worth at most half of the plot.
  const near = target !== undefined && Math.max(scale.low - target, target - scale.high) < scale.high - scale.low;
  return near ? scaleFor({ scores, landmarks: levels, result: [...result, target] }) : scale;
}

function axes(task: TaskState, history: RoundSummary[], { scale, left, right, x, y }: Frame): string[] {
  const rule = (at: number, opacity: number) =>
    `<path d="M${left} ${px(at)}H${right}" stroke="${COLOURS.text}" stroke-opacity="${opacity}" stroke-width="1"/>`;
  const atLeft = (at: number, words: string) => label({ x: left - 8, y: at + 4 }, words, 'text-anchor="end"');
  const last = lastOf(history);
  const rounds = ticks(0, Math.max(last, 5), Math.min(10, (right - left) / 60)).filter(
    (round) => round > 0 && round <= last && Number.isInteger(round),
  );
  return [
    ...scale.ticks.flatMap((value) => [rule(y(value), 0.2), atLeft(y(value), tickText(value, scale.ticks))]),
    history.some((round) => scoreOf(task, round) === null) ? atLeft(STRIP_Y, "no score") : "",
    rule(AXIS_Y - 16, 0.6),
    atLeft(AXIS_Y - 4, "round"),
    ...rounds.map((round) => label({ x: x(round), y: AXIS_Y }, String(round), 'text-anchor="middle"')),
  ].filter(Boolean);
}

function incumbent(all: Step[], { scale, right, x, y }: Frame): string[] {
  // Levels off the scale are not drawn along the plot's edge, which would show a value that the incumbent never had.
  const entry = all.findIndex(({ level }) => !isOff(scale, level));
  const steps = all.map((step, index) => ({
    ...step,
    after: Math.max(step.after, index < entry ? (all[entry]?.after ?? 0) : 0),
  }));
  if (steps.length === 0) return [];
  const edge = (sds: number) =>
    steps
      .map(({ after, level, noise }) => ({ x: px(x(after)), y: px(y(level + sds * noise)) }))
      .filter((point, index, all) => point.y !== all[index - 1]?.y);
  const forth = (sds: number) =>
    `${edge(sds)
      .map((point, index) => (index === 0 ? `M${point.x} ${point.y}` : `H${point.x}V${point.y}`))
      .join("")}H${right}`;
  const back = edge(-BAND)
    .toReversed()
    .map((point) => `V${point.y}H${point.x}`);
  return [
    ...(steps.some(({ noise }) => noise > 0)
      ? [`<path data-part="noise" d="${forth(BAND)}${back.join("")}z" fill="${COLOURS.line}" fill-opacity=".17"/>`]
      : []),
    `<path data-part="incumbent" d="${forth(0)}" fill="none" stroke="${COLOURS.line}" stroke-width="2"/>`,
  ];
}

/** The 95% interval of the claim's gain, laid around its result. */
function intervalOf(claim: Claim | null): number[] {
  if (!claim || claim.high === null) return [];
  const margin = claim.high - claim.gain;
  return [claim.result - margin, claim.result + margin];
}

function whisker(task: TaskState, { right, y }: Frame): string[] {
  const [from, to] = intervalOf(claimOf(task)).map((end) => px(y(end)));
  if (from === to) return [];
  return [`<path d="M${right - 4} ${from}h8m-4 0V${to}m-4 0h8" fill="none" stroke="${COLOURS.claim}"/>`];
}

/** The baseline, the target and the claim. Once there is a claim, the baseline is the one that its gain is over. */
function landmarksOf(task: TaskState, scale: Scale) {
  const { metric, target } = task.settings.evaluation;
  if (!metric) return [];
  const claim = claimOf(task);
  const [from, to] = claim ? meansOf(claim) : [formatLevel(task, baselineOf(task)), ""];
  return [
    { name: "baseline", value: claim?.baseline ?? baselineOf(task), text: from, isClaim: false },
    { name: "target", value: target ?? null, text: String(target), isClaim: false },
    { name: claim?.oneSeed ? "one seed" : "fresh seeds", value: claim?.result ?? null, text: to, isClaim: true },
  ].flatMap(({ name, value, text, isClaim }) => {
    if (value === null) return [];
    const off = value > scale.high ? " ↑" : value < scale.low ? " ↓" : "";
    // It reads as in the text beside the chart, unless an exponent saves room.
    const short = tickText(Number(text));
    return { name: name + off, value, isClaim, figure: short.includes("e") ? short : text };
  });
}

function landmarks(task: TaskState, { scale, width, left, right, y }: Frame): string[] {
  let below = 0;
  return landmarksOf(task, scale)
    .sort((a, b) => y(a.value) - y(b.value))
    .flatMap(({ name, value, isClaim, figure }) => {
      const at = y(value);
      const top = Math.max(at - 2, below);
      below = top + 31;
      const paint = isClaim ? `fill="${COLOURS.claim}"` : "";
      return present(
        isClaim
          ? `<path data-part="claim" d="${pathAt({ x: right, y: at }, diamond(6))}" ${paint}/>`
          : !isOff(scale, value) &&
              `<path d="M${left} ${px(at)}H${right}" stroke="${COLOURS.text}" stroke-width="1" stroke-dasharray="4 4"/>`,
        width >= NARROW && label({ x: right + 10, y: top }, name, paint),
        width >= NARROW && label({ x: right + 10, y: top + 14 }, figure, paint),
      );
    });
}

function marks(task: TaskState, history: RoundSummary[], { scale, x, y }: Frame): string[] {
  const radius = history.length > 400 ? 2 : history.length > 60 ? 3 : 4;
  const placed = history.map((round) => ({ round, look: lookOf(task, round) }));
  // The keeps come last, so that nothing hides them.
  return Object.entries(LOOKS).flatMap(([name, { shape, paint, size }]) => {
    const paths = placed
      .filter(({ look }) => look === name)
      .map(({ round }) => {
        const score = scoreOf(task, round);
        const off = score === null ? 0 : Number(score > scale.high) - Number(score < scale.low);
        const point = { x: x(round.number), y: score === null ? STRIP_Y : y(score) - off * 3 };
        const path = pathAt(point, off ? arrow(off * (radius + 1)) : shape(px(radius * size)));
        const words = `Round ${round.number}, ${name}${score === null ? "" : `, ${formatLevel(task, score)}`}: ${round.idea}`;
        return `<path data-round="${round.number}" d="${path}"><title>${xmlText(words, 120)}</title></path>`;
      });
    return paths.length > 0 ? [`<g data-fate="${name}" ${paint}>`, ...paths, "</g>"] : [];
  });
}

/** The legend lists only the kinds of mark that the chart has. */
function legend(
  task: TaskState,
  history: RoundSummary[],
  steps: Step[],
  { scale, width, left }: Frame,
): { drawing: string[]; height: number } {
  const looks = new Set<string>(history.map((round) => lookOf(task, round)));
  const shown = Object.entries(LOOKS).filter(([name]) => looks.has(name));
  const entries = [
    steps.length > 0 && { name: "incumbent", path: "m-7 0h14", paint: `stroke="${COLOURS.line}" stroke-width="2"` },
    steps.some(({ noise }) => noise > 0) && {
      name: `noise, ±${BAND} sd`,
      path: "m-7 -6h14v12h-14z",
      paint: `fill="${COLOURS.line}" fill-opacity=".25"`,
    },
    ...[...shown.filter(([name]) => name === "kept"), ...shown.filter(([name]) => name !== "kept")].map(
      ([name, { shape, paint, size }]) => ({ name, path: shape(px(3.5 * size)), paint }),
    ),
    history.some((round) => isOff(scale, scoreOf(task, round))) && {
      name: "off the scale",
      path: arrow(4),
      paint: LOOKS.discarded.paint,
    },
    ...(width < NARROW ? landmarksOf(task, scale) : []).map(({ name, figure, isClaim }) => ({
      name: `${name} ${figure}`,
      path: isClaim ? diamond(5) : "m-7 0h5m4 0h5",
      paint: isClaim ? `fill="${COLOURS.claim}"` : `stroke="${COLOURS.text}"`,
    })),
  ].filter((entry) => entry !== false);
  const start = (width < NARROW ? 0 : left) + 7;
  const next = { x: start, y: LEGEND_Y };
  const drawing = entries.flatMap(({ name, path, paint }) => {
    const room = 36 + name.length * 6.8;
    if (next.x + room > width + 14) Object.assign(next, { x: start, y: next.y + 22 });
    const { x, y } = next;
    next.x += room;
    return [`<path d="${pathAt({ x, y: y - 4 }, path)}" ${paint}/>`, label({ x: x + 12, y }, name)];
  });
  return { drawing, height: next.y + 12 };
}
