/** Amounts convert into each other if their units are of one family. */
export interface Unit {
  text: string;
  family: string;
  /** In the family's base unit, such as seconds or bytes. */
  scale: number;
  /** False for a word that may just as well be a remark, as in "0.41 saved". */
  certain: boolean;
}

export const NO_UNIT: Unit = { text: "", family: "", scale: 1, certain: false };

const SECONDS: [RegExp, number][] = [
  [/^(ps|picoseconds?)$/, 1e-12],
  [/^(ns|nsecs?|nanoseconds?)$/, 1e-9],
  [/^([uµμ]s|[uµμ]secs?|microseconds?)$/, 1e-6],
  [/^(ms|msecs?|millis|milliseconds?)$/, 1e-3],
  [/^(s|secs?|seconds?)$/, 1],
  [/^(m|mins?|minutes?)$/, 60],
  [/^(h|hrs?|hours?)$/, 3600],
  [/^(d|days?)$/, 86_400],
];
const PREFIXES = "kmgtp";
const SIZE = /^(?:([kmgtp])(i?)b|b|bytes?)$/i;
const PREFIXED = /^([kKMGTP])?(flops?|ops?|hz|bps|bits?|elem|tok(?:ens)?|it|w|wh|j)$/i;
const MAGNITUDES = new Map([
  ["k", 1e3],
  ["K", 1e3],
  ["thousand", 1e3],
  ["M", 1e6],
  ["million", 1e6],
  ["G", 1e9],
  ["bn", 1e9],
  ["billion", 1e9],
  ["T", 1e12],
  ["trillion", 1e12],
]);

export const magnitudeOf = (word: string): number | undefined => MAGNITUDES.get(word);

const powerOf = (prefix = ""): number => (prefix === "" ? 0 : PREFIXES.indexOf(prefix.toLowerCase()) + 1);

export const secondsIn = (word: string): number | undefined =>
  SECONDS.find(([name]) => name.test(word.toLowerCase()))?.[1];

function simpleUnit(text: string): Unit {
  const known = (family: string, scale: number): Unit => ({ text, family, scale, certain: true });
  const magnitude = magnitudeOf(text);
  if (magnitude !== undefined) return known("", magnitude);
  const seconds = secondsIn(text);
  if (seconds !== undefined) return known("time", seconds);
  if (/^[KMGT]b$/.test(text)) return known("bit", 1000 ** powerOf(text[0]));
  const size = SIZE.exec(text);
  if (size) return known("size", (size[2] ? 1024 : 1000) ** powerOf(size[1]));
  const prefixed = PREFIXED.exec(text);
  // A small m is a thousandth, as in mW.
  const scale = prefixed?.[1] === "m" ? 1e-3 : 1000 ** powerOf(prefixed?.[1]);
  if (prefixed) return known(singular(prefixed[2] ?? ""), scale);
  return { text, family: singular(text), scale: 1, certain: text === "%" };
}

const singular = (word: string): string => word.toLowerCase().replace(/(?<=..)s$/, "");

/** Such as "ms", "MiB", "%" or "tokens/s". */
export function unitOf(text: string): Unit {
  if (text === "") return NO_UNIT;
  const [first = "", ...divisors] = text.split("/");
  return divisors.map(simpleUnit).reduce(
    (unit, divisor) => ({
      text,
      family: `${unit.family}/${divisor.family}`,
      scale: unit.scale / divisor.scale,
      certain: true,
    }),
    simpleUnit(first),
  );
}

/** Rounds the product, so that 0.98 s equals 980 ms despite floating-point error. */
export const scaled = (value: number, factor: number): number =>
  factor === 1 ? value : Number((value * factor).toPrecision(15));

/** What turns an amount in `from` into one in `to`. Null if they measure different things. */
export function factorBetween(from: Unit, to: Unit): number | null {
  if (from.family === to.family) return from.scale / to.scale;
  const isRemark = !from.certain && !to.certain && (from.text === "" || to.text === "");
  return isRemark ? 1 : null;
}
