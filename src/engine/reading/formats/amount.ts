/** `grouped` is a decimal point that was inferred and not configured. With it, only commas separate thousands. */
export type DecimalMark = "." | "," | "grouped";

export interface Amount {
  kind: "amount";
  value: number;
  unit: Unit;
  /** The place value of its last printed digit, such as 0.01 for 1.25. */
  resolution: number;
  /** Whether commas set off its thousands. */
  grouped: boolean;
}

export type Value =
  | Amount
  | { kind: "list"; items: string[] }
  /** It starts as a number and goes on as something else: 3/10, 0,412 or 1.2.3. */
  | { kind: "partly" }
  | { kind: "not-finite" }
  | { kind: "text" };

/** What Python and its libraries print around a number: tensor(, np.float64(, array([ and quotes. */
const WRAPPING = /^(?:<tf\.Tensor:[^>]{0,80}numpy=|[A-Za-z][\w.]*\(|[[("'`*$~≈]|\s)*/;
const NOT_FINITE = /^[-+]?(?:nan|inf(?:inity)?|∞)(?![\p{L}\d])/iu;
const EXPONENT = String.raw`(?:[eE][-+]?\d+|[dD][-+]\d+|f-?\d+)?`;
const numeral = (digits: string): RegExp => new RegExp(`^[-+]?(?:${digits})${EXPONENT}`);
const PLAIN = String.raw`\d+(?:_\d{3})*(?:\.\d+|\.(?![.A-DF-Za-df-z]))?|\.\d+`;
const NUMERALS = {
  // One comma alone, as in 1,234, may be either mark.
  unknown: numeral(String.raw`[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,}(?!\d))|${PLAIN}`),
  ".": numeral(String.raw`[1-9]\d{0,2}(?:[,' \u00a0\u202f]\d{3})+(?!\d)(?:\.\d+)?|${PLAIN}`),
  grouped: numeral(String.raw`[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?|${PLAIN}`),
  ",": numeral(String.raw`(?:[1-9]\d{0,2}(?:[.' \u00a0\u202f]\d{3})+(?!\d)|\d+)(?:,\d+)?`),
};
const CLOCK = /^(?:(\d+) days?, )?(?:(\d+):|(?=\d+:\d\d\.\d))([0-5]?\d):([0-5]\d(?:\.\d+)?)(?![\d:])/;
const SPAN_PART = /(\d+(?:\.\d+)?) ?([a-zµμ]+),? ?/y;
const WORD = /^([ \u00a0\u202f]*)(%|[\p{L}°×]+(?:\/\p{L}+)*|\/\p{L}+)(?![\p{L}\d_])/u;
const REMARK = /^(\w+ed|best|better|worse|new|same|ok|done)$/i;
const ENDS_FIELD = /^(?:\s*$|\s*[,;|│)\]}"'(±]|\t| {2}|\.(?:\s|$)|\s+[-+])/;
/** What makes a number a part of something larger. */
const GOES_ON = /^(?:[\p{L}\d_/]|[.,:'-]\d|\s*(?:-+>|→|=>)\s*[-+.\d]|%\|[^\s\w]|%\| +\|)/u;
const SPACED_THOUSANDS = /^[ \u00a0\u202f]\d{3}(?![\d%/:])/;
const ANOTHER_NUMBER = /^\s+[-+]?[\d.]+(?:e[-+]?\d+)?%?(?:\s|$)/i;

/** A point that cannot set off thousands shows that a comma on the same line is not the decimal mark. */
export const decimalMarkOn = (line: string): DecimalMark | undefined =>
  /\d,\d{3}/.test(line) && /(?<![\w.:,])\d+\.(\d\d?|\d{4,})(?![\d.])/.test(line) ? "grouped" : undefined;

/** `value` in a unit that is given apart from it, as in a column or a key of its own. */
export function withUnit(value: Value, text = ""): Value {
  const unit = unitOf(text);
  return value.kind === "amount" && unit.certain && !value.unit.certain ? { ...value, unit } : value;
}

/** The offset in `text` at which its number starts. */
export const numberStartIn = (text: string): number => WRAPPING.exec(text)?.[0].length ?? 0;

/** The value that `text` opens with. If it must stand `alone`, a second number after it makes it unclear. */
export function valueIn(written: string, decimal?: DecimalMark, alone = false): Value {
  const start = numberStartIn(written);
  const text = written.slice(start).replace("−", "-");
  if (written.lastIndexOf("[", start) >= 0) {
    const items = (/^([^[\]]*)\]/.exec(text)?.[1] ?? text).trim().split(/\s*,\s*|\s+(?=[-+.\d]|nan|inf)/i);
    if (items.length > 1 && items.every((item) => item === "" || valueIn(item).kind !== "text"))
      return text.includes("]") ? { kind: "list", items: items.filter(Boolean) } : { kind: "partly" };
  }
  if (NOT_FINITE.test(text)) return { kind: "not-finite" };
  const span = spanIn(text);
  if (span) return span;

  const digits = NUMERALS[decimal ?? "unknown"].exec(text)?.[0];
  if (digits === undefined) return { kind: "text" };
  const plain = (decimal === "," ? digits.replaceAll(".", "").replace(",", ".") : digits)
    .replace(/[,_'\s]/g, "")
    .replace(/[df]/i, "e");
  const after = text.slice(digits.length);
  // It is a part of a file's name.
  if (/^\.[a-z]{2}/.test(after)) return { kind: "text" };
  const { unit, magnitude, rest } = unitIn(after);
  const mayGoOn = /^[-+]?\d{1,3}$/.test(digits) && SPACED_THOUSANDS.test(after);
  if (mayGoOn || GOES_ON.test(after.startsWith("%|") ? after : rest) || (alone && ANOTHER_NUMBER.test(rest)))
    return { kind: "partly" };
  const value = scaled(Number(plain), magnitude);
  if (!Number.isFinite(value)) return { kind: "not-finite" };
  const grouped = decimal !== "," && digits.includes(",");
  return { kind: "amount", value, unit, resolution: resolutionOf(plain) * magnitude, grouped };
}

function resolutionOf(plain: string): number {
  const [mantissa = "", exponent = "0"] = plain.split(/e/i);
  return 10 ** (Number(exponent) - (mantissa.split(".")[1]?.length ?? 0));
}

/** A time in several parts, such as 0:01:30.20, 1m2.5s or 1 min 2.5 s, in seconds. */
function spanIn(text: string): Amount | null {
  const parts: [digits: string, seconds: number][] = [];
  const clock = CLOCK.exec(text);
  if (clock) parts.push(...[86_400, 3600, 60, 1].map((worth, at): [string, number] => [clock[at + 1] ?? "0", worth]));
  SPAN_PART.lastIndex = 0;
  for (let part = SPAN_PART.exec(text); part; part = SPAN_PART.exec(text)) {
    const [, digits = "", word = ""] = part;
    const seconds = secondsIn(word);
    const [before = "", larger = Number.POSITIVE_INFINITY] = parts.at(-1) ?? [];
    if (seconds === undefined || seconds >= larger || before.includes(".")) break;
    parts.push([digits, seconds]);
  }
  const [digits = "", worth = 1] = parts.at(-1) ?? [];
  // Keras's "1s 9ms/step" is two times.
  if (parts.length < 2 || /^\S+ \S+\//.test(text)) return null;
  const total = parts.reduce((sum, [amount, seconds]) => sum + Number(amount) * seconds, 0);
  const value = Number(total.toPrecision(15));
  return { kind: "amount", value, unit: unitOf("s"), resolution: resolutionOf(digits) * worth, grouped: false };
}

/** The magnitude and the unit that follow a number, and what is left after them. */
function unitIn(after: string, magnitude = 1): { unit: Unit; magnitude: number; rest: string } {
  const [bracketed = "", inBrackets = ""] = /^ ?[([]([^()[\]\s\d]{1,20})[)\]]/.exec(after) ?? [];
  if (unitOf(inBrackets).certain) return { unit: unitOf(inBrackets), magnitude, rest: after.slice(bracketed.length) };
  const [whole = "", gap = "", word = ""] = WORD.exec(after) ?? [];
  const rest = after.slice(whole.length);
  const none = { unit: NO_UNIT, magnitude, rest: after };
  const unit = unitOf(word);
  if (word === "") return none;
  if (gap !== "") {
    // The word may be the next field's name, as in "loss 0.5 min 0.3" or "acc=0.9 k=5".
    const isName = /^\s*[:=]/.test(rest) || (/^ [-+.]?\d/.test(rest) && /^(min|[a-zA-Z]|it|tok.*|.*\/.*)$/.test(word));
    if (isName || REMARK.test(word) || !(unit.certain || ENDS_FIELD.test(rest))) return none;
  }
  const factor = magnitude === 1 ? magnitudeOf(word) : undefined;
  if (factor !== undefined) return unitIn(rest, factor);
  return { unit: gap === "" ? { ...unit, certain: true } : unit, magnitude, rest };
}

/** Whether two amounts could be one number, printed with more or fewer digits. */
export function agree(a: Amount, b: Amount): boolean {
  const [first, second] = a.unit.family === b.unit.family ? [a.unit.scale, b.unit.scale] : [1, 1];
  // A whole number is taken as exact: 2 and 1.6 are two results.
  const slack = ({ resolution }: Amount, scale: number) => (resolution < 1 ? resolution * scale : 0);
  const distance = Math.abs(a.value * first - b.value * second);
  return distance <= Math.max(slack(a, first), slack(b, second)) * 0.500001;
}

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

const magnitudeOf = (word: string): number | undefined => MAGNITUDES.get(word);

const powerOf = (prefix = ""): number => (prefix === "" ? 0 : PREFIXES.indexOf(prefix.toLowerCase()) + 1);

const secondsIn = (word: string): number | undefined => SECONDS.find(([name]) => name.test(word.toLowerCase()))?.[1];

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
