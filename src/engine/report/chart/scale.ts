import { ticks } from "d3-array";

/** With fewer scores than this, no share of them can be called the tail. */
const MANY = 10;
const TAIL = 0.1;
/** How far past the bulk of the scores a value may lie, in widths of that bulk. */
const REACH = { score: 1.5, landmark: 10 };

export interface Scale {
  low: number;
  high: number;
  ticks: number[];
}

export interface Plotted {
  scores: number[];
  /** The baseline, the incumbent's levels and the target, which are worth more room than a discard. */
  landmarks: number[];
  /** What is on the scale wherever it lies. */
  result: number[];
}

/** A scale that holds the result and the bulk of the scores. What lies far from those is left off. */
export function scaleFor({ scores, landmarks, result }: Plotted): Scale {
  const sorted = [...new Set([...scores, ...landmarks.slice(0, 1)])].sort((a, b) => a - b);
  const [from, to] = bulkOf(sorted);
  const within = (widths: number) => (value: number) =>
    sorted.length < 3 || (value >= from - widths * (to - from) && value <= to + widths * (to - from));
  const shown = [
    ...scores.filter(within(sorted.length < MANY ? REACH.landmark : REACH.score)),
    ...landmarks.filter(within(REACH.landmark)),
    ...result,
  ].filter(Number.isFinite);
  if (shown.length === 0) return { low: 0, high: 1, ticks: [] };
  const least = shown.reduce((a, b) => Math.min(a, b));
  const most = shown.reduce((a, b) => Math.max(a, b));
  const wanted = most / 25 - least / 25 || Math.abs(most) / 20 || 1;
  // Floating point has no ticks for a narrower scale.
  const margin = Math.max(wanted, Math.abs(most) * 1e-12, 1e-300);
  const [low, high] = [Math.max(least - margin, -Number.MAX_VALUE), Math.min(most + margin, Number.MAX_VALUE)];
  return { low, high, ticks: ticks(low, high, 6).filter(Number.isFinite) };
}

function bulkOf(sorted: number[]): [number, number] {
  const at = (index: number) => sorted.at(index) ?? 0;
  const tail = Math.floor(sorted.length * TAIL);
  if (sorted.length >= MANY) return [at(tail), at(-1 - tail)];
  return at(-2) - at(0) < at(-1) - at(1) ? [at(0), at(-2)] : [at(1), at(-1)];
}

/** From nothing to `most`, for things that are counted. */
export function countingScale(most: number): Scale {
  const whole = ticks(0, Math.max(1, most), 6).filter(Number.isInteger);
  return { low: -most / 20, high: Math.max(1, most) * 1.05, ticks: whole };
}

/** Where a value lies, from 0 to 1. Halved first, since the width of a scale may overflow. */
export const shareOf = ({ low, high }: Scale, value: number): number =>
  Math.max(0, Math.min(1, (value / 2 - low / 2) / (high / 2 - low / 2) || 0));
