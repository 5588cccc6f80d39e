import { ticks } from "d3-array";
import type { Fate } from "../parts/changes.ts";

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

// An image cannot tell which theme its page has, so every colour stands out from both white and near black.
export const COLOURS = { text: "#737c87", kept: "#2a9d4b", bad: "#e5534b", line: "#3584f0", claim: "#a66bf0" };

export type Look = Fate | "failed a check";

export interface Point {
  x: number;
  y: number;
}

/** A tenth of a pixel is as fine as anybody sees. */
export const px = (value: number): number => Math.round(value * 10) / 10;

const dot = (r: number): string => `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const cross = (r: number): string => `m${-r} ${-r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`;
const square = (r: number): string => `m${-r} ${-r}h${2 * r}v${2 * r}h${-2 * r}z`;
const bar = (r: number): string => `m0 ${-r}v${2 * r}`;
const chevron = (r: number): string => `m${r / 2} ${-r}l${-r} ${r}l${r} ${r}`;
export const diamond = (r: number): string => `m0 ${-r}l${r} ${r}l${-r} ${r}l${-r} ${-r}z`;
/** Points off the top of the scale, or with a negative size off the bottom. */
export const arrow = (r: number): string => `m0 ${-r}l${r} ${2 * r}h${-2 * r}z`;

const solid = (colour: string): string => `fill="${colour}"`;
// A transparent fill, unlike none, still answers the pointer.
const outline = (colour: string): string => `fill-opacity="0" stroke="${colour}"`;

/** Shapes differ as well as colours, for those who cannot tell red from green. */
export const LOOKS: Record<Look, { shape: (radius: number) => string; paint: string; size: number }> = {
  discarded: { shape: dot, paint: `${solid(COLOURS.text)} fill-opacity=".75"`, size: 1 },
  "failed a check": { shape: square, paint: outline(COLOURS.text), size: 1 },
  crashed: { shape: cross, paint: outline(COLOURS.bad), size: 1 },
  rejected: { shape: square, paint: outline(COLOURS.bad), size: 1 },
  unchanged: { shape: bar, paint: outline(COLOURS.text), size: 1 },
  requeued: { shape: chevron, paint: outline(COLOURS.line), size: 1 },
  pruned: { shape: dot, paint: outline(COLOURS.kept), size: 1.3 },
  overwritten: { shape: square, paint: outline(COLOURS.kept), size: 1.2 },
  reverted: { shape: diamond, paint: outline(COLOURS.kept), size: 1.6 },
  kept: { shape: dot, paint: solid(COLOURS.kept), size: 1.5 },
};

export const pathAt = ({ x, y }: Point, shape: string): string => `M${px(x)} ${px(y)}${shape}`;

/** `words` is XML already. */
export const label = ({ x, y }: Point, words: string, more = ""): string =>
  `<text x="${px(x)}" y="${px(y)}"${more && ` ${more}`}>${words}</text>`;

/** With as many decimals as any of its neighbours, or with an exponent where that is much shorter. */
export function tickText(value: number, neighbours = [value]): string {
  const withExponent = (number: number) => number.toExponential().replace("+", "");
  const isLong = (number: number) =>
    String(number).includes("e") || (String(number).length > 7 && withExponent(number).length < String(number).length);
  if (neighbours.some(isLong)) return value === 0 ? "0" : withExponent(value);
  return value.toFixed(Math.max(...neighbours.map((number) => String(number).split(".")[1]?.length ?? 0)));
}
