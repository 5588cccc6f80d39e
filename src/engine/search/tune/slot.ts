import type { Value } from "../../config/tune-space.ts";

/** A place in a file where a name is given a value. */
export interface Slot {
  name: string;
  /** Offsets of the value's text. */
  start: number;
  end: number;
  /** What the text can mean, likeliest first: `1` in a shell script is a number or a string. Empty for an expression. */
  readings: Value[];
  /** The text for a new value, in the style of the old one. */
  spell(value: Value): string;
}

export type Scan = { ok: true; slots: Slot[] } | { ok: false; offset: number; text: string };

/** A float keeps its point, because 1 and 1.0 have different types in most languages. */
export function spellNumber(value: number, asFloat: boolean): string {
  const [digits = "", exponent] = String(value).split("e");
  // PyYAML reads 1e-7 as a string, and 1.0e-7 as the float that everything else reads too.
  const point = (asFloat || exponent) && !digits.includes(".") ? ".0" : "";
  return digits + point + (exponent ? `e${exponent}` : "");
}

export const looksFloat = (text: string) => /^[-+]?[\d_]*(\.|\de)/i.test(text);

/** Reads `3e-4`, `.5` or `1_000`. */
export function readNumber(text: string): number | undefined {
  const value = Number(text.replaceAll("_", ""));
  return /^[-+]?(\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)(e[-+]?\d+)?$/i.test(text) && Number.isFinite(value)
    ? value
    : undefined;
}

export function spellBoolean(value: boolean, likeThis: string): string {
  if (/^(True|False)$/.test(likeThis)) return value ? "True" : "False";
  return /^(TRUE|FALSE)$/.test(likeThis) ? String(value).toUpperCase() : String(value);
}
