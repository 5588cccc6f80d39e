import type { Fate } from "../parts/fate.ts";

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
  reverted: { shape: diamond, paint: outline(COLOURS.kept), size: 1.6 },
  kept: { shape: dot, paint: solid(COLOURS.kept), size: 1.5 },
};

export const pathAt = ({ x, y }: Point, shape: string): string => `M${px(x)} ${px(y)}${shape}`;

/** `words` is XML already. */
export const label = ({ x, y }: Point, words: string, more = ""): string =>
  `<text x="${px(x)}" y="${px(y)}"${more && ` ${more}`}>${words}</text>`;
