import type { Parameter, Value } from "../../config/tune-space.ts";

/** A parameter as the model sees it: a coordinate that runs from 0 to 1 over the declared values. */
export interface Axis {
  name: string;
  /** False for choices, which are only equal or different. */
  ordered: boolean;
  /** Always a declared value, whatever the coordinate. */
  decode(coordinate: number): Value;
  /** Outside 0 to 1 for a value that is not declared, as the baseline's may be. */
  encode(value: Value | undefined): number;
  /** `level(0)` to `level(levels - 1)` are all the values, or a fine grid of a continuous range. */
  levels: number;
  level(index: number): Value;
}

const SIGNIFICANT_DIGITS = 4;
const CONTINUOUS_LEVELS = 10 ** SIGNIFICANT_DIGITS;
const UNDECLARED = -1;

export const clamp = (value: number, low: number, high: number) => Math.min(high, Math.max(low, value));

export function axisOf(name: string, parameter: Parameter): Axis {
  if (parameter.choices) {
    const { choices } = parameter;
    const level = (index: number) => choices[clamp(index, 0, choices.length - 1)] as Value;
    return {
      name,
      ordered: false,
      decode: (coordinate) => level(Math.floor(coordinate * choices.length)),
      encode: (value) => (choices.indexOf(value as Value) + 0.5) / choices.length,
      levels: choices.length,
      level,
    };
  }

  const { min, max } = parameter;
  const integer = parameter.type === "integer";
  const [warp, unwarp] = parameter.scale === "log" ? [Math.log, Math.exp] : [Number, Number];
  // Without the half step, rounding would give the two end integers half the share of the others.
  const margin = integer ? 0.5 : 0;
  const low = warp(min - margin);
  const width = warp(max + margin) - low;
  // A range such as 0.9990 to 0.9999 needs its digits after those that both ends share.
  const sharedDigits = Math.floor(Math.log10(Math.max(-min, max) / (max - min)));
  const digits = clamp(SIGNIFICANT_DIGITS + sharedDigits, SIGNIFICANT_DIGITS, 17);
  const decode = (coordinate: number) => {
    const exact = unwarp(low + coordinate * width);
    // Adding 0 turns -0 into 0, which is what a round trip through JSON would do.
    return clamp(integer ? Math.round(exact) : Number(exact.toPrecision(digits)), min, max) + 0;
  };
  return {
    name,
    ordered: true,
    decode,
    encode(value) {
      const coordinate = typeof value === "number" ? (warp(value) - low) / width : Number.NaN;
      return Number.isNaN(coordinate) ? UNDECLARED : clamp(coordinate, -1, 2);
    },
    levels: integer ? max - min + 1 : CONTINUOUS_LEVELS,
    level: (index) => (integer ? min + index : decode(index / (CONTINUOUS_LEVELS - 1))),
  };
}

/** An axis that still tells earlier values apart, and only ever gives `value`. */
export const pinnedAt = (axis: Axis, value: Value | undefined): Axis =>
  value === undefined ? axis : { ...axis, levels: 1, decode: () => value, level: () => value };

/** Uniform on [0, 1). */
export type Random = () => number;

function scramble(word: number): number {
  const a = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const b = Math.imul(a ^ (a >>> 13), 0xc2b2ae35);
  return (b ^ (b >>> 16)) >>> 0;
}

/** A counter passed through MurmurHash3's finaliser, so neighbouring seeds and streams give unrelated numbers. */
export function seededRandom(seed: number, stream = 0): Random {
  let counter = scramble(scramble(seed + 0x9e3779b9) + stream);
  return () => {
    counter = (counter + 0x9e3779b9) >>> 0;
    return scramble(counter) / 2 ** 32;
  };
}

export function standardNormal(random: Random): number {
  return Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
}
