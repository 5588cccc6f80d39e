import type { Value } from "../../config/tune-space.ts";
import { looksFloat, readNumber, type Scan, type Slot, spellBoolean, spellNumber } from "./slots.ts";

const LANGUAGES: [RegExp, Language][] = [
  [/\.(py|pyx|gin)$/i, { comment: "#", truth: "True" }],
  [/\.r$/i, { comment: "#", truth: "TRUE" }],
  [/\.(toml|jl|rb)$/i, { comment: "#", truth: "true" }],
  [/\.lua$/i, { comment: "--", truth: "true" }],
  [/\.[cm]?[jt]sx?$/i, { comment: "//", truth: "true", oneNumberType: true }],
  [
    /(\.((ba|z)?sh|sbatch|slurm|env|ini|cfg|conf|properties|mk|txt)|(^|\/)([^./]+|\.env\.[^/]+))$/i,
    { comment: "#", truth: "true", untyped: true },
  ],
];
const C_FAMILY: Language = { comment: "//", truth: "true" };

// Any words may come first (`export const`, `static final double`), then the name, perhaps a type, then the sign.
const ASSIGNMENT = /^[ \t]*(?:[\w-]+[ \t]+)*([A-Za-z_$][\w$.]*)[ \t]*(?::[^=]+)?(?:[:?]?=(?!=)|<-)[ \t]*/;
// What follows `if big:` on the same line is an assignment like any other.
const INLINE_BRANCH = /^\s*(?:(?:if|elif|else)\b.*?[:)]|else) +(?=[\w.]+ *=(?!=))/;
// `for i = 1` and `echo LR=1` have the shape of a declaration.
const CONTROL_FLOW = /^\s*(if|elif|else|for|while|try|except|finally|case|echo|return)\b/;

/** Finds `NAME = value` lines, outside comments and strings. */
export function scanSource(fileName: string, text: string): Scan {
  const language = LANGUAGES.find(([pattern]) => pattern.test(fileName))?.[1] ?? C_FAMILY;
  const slots: Slot[] = [];
  const names = new Set<string>();
  for (const { 0: line, index } of blankProse(text, language).matchAll(/[^\r\n]+/g)) {
    const code = line.replace(INLINE_BRANCH, (branch) => " ".repeat(branch.length));
    const [declaration, name] = ASSIGNMENT.exec(code) ?? [];
    if (!declaration || !name || CONTROL_FLOW.test(code)) continue;
    const start = index + declaration.length;
    const { length, ...literal } = readLiteral(text.slice(start, index + code.length), declaration, language);
    const repeated = names.has(name);
    if (passesOn(name, declaration, code.slice(declaration.length)) && (repeated || isArgument(declaration))) continue;
    names.add(name);
    slots.push({ name, start, end: start + length, ...literal });
  }
  return { ok: true, slots };
}

const isArgument = (declaration: string) => /^\s+\w+=$/.test(declaration);

/** `LR = LR * scale`, and the argument `lr=config.lr`, use the tuned value rather than replace it. */
function passesOn(name: string, declaration: string, expression: string): boolean {
  const words: string[] = expression.match(/[\w.]+/g) ?? [];
  return words.some((word) => word === name || (isArgument(declaration) && word.endsWith(`.${name}`)));
}

/** Overwrites comments and strings with `~`, keeping every offset, so that a docstring's example is not taken for code. */
function blankProse(text: string, { comment, untyped }: Language): string {
  const prose = [
    ...(comment === "//" ? [/\/\*[\s\S]*?(?:\*\/|$)/, /(?<!\\)`(?:[^`\\]|\\[\s\S])*`/] : []),
    ...(untyped ? [] : [/"""[\s\S]*?"""/, /'''[\s\S]*?'''/]),
    /(?<!\\)"(?:[^"\\\n]|\\.)*"/,
    /(?<!\\)'(?:[^'\\\n]|\\.)*'/,
    new RegExp(`${comment}.*`),
  ];
  const pattern = new RegExp(prose.map(({ source }) => source).join("|"), "g");
  return text.replace(pattern, (found) => found.replace(/[^\r\n]/g, "~"));
}

export interface Language {
  comment: "#" | "//" | "--";
  /** How it writes true. */
  truth: string;
  /** Shell scripts and .env files: every value is text, and quotes are optional. */
  untyped?: boolean;
  /** JavaScript: 1 and 1.0 are the same. */
  oneNumberType?: boolean;
}

type Literal = Pick<Slot, "readings" | "spell"> & { length: number };

const QUOTED = /^(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')/;
const TYPE_SUFFIX = /(?<=[\d.])_?(?:[fiu](?:8|16|32|64|size)|[fFdDLuU])$/;
const FLOAT_TYPE = /\b(float\d*|double|f32|f64)\b/i;

/** Reads the value at the start of `rest`, the line after its `=`. `declaration` is the line before it. */
function readLiteral(rest: string, declaration: string, language: Language): Literal {
  const bare = language.untyped
    ? /^[^\s;]*/
    : new RegExp(`^.*?(?<!\\s)(?=\\s*(?:[,;)]|${language.comment}|/\\*| as const|$))`);
  const old = QUOTED.exec(rest)?.[0] ?? bare.exec(rest)?.[0] ?? "";
  // Anything else after the value, as in `1, 2` or `"a" + b`, makes it part of a larger expression.
  const ending = language.untyped ? /^(\s+[^\s*+/-].*|;.*|\s*)$/ : endingOf(language);
  if (!ending.test(rest.slice(old.length))) return { length: rest.trimEnd().length, readings: [], spell: String };
  return language.untyped ? untypedLiteral(old) : typedLiteral(old, declaration, language);
}

const endingOf = ({ comment }: Language) => new RegExp(`^( as const)?[\\s,)]*($|;|${comment}|/\\*)`);

function typedLiteral(old: string, declaration: string, language: Language): Literal {
  const suffix = TYPE_SUFFIX.exec(old)?.[0] ?? "";
  const digits = old.slice(0, old.length - suffix.length);
  const number = readArithmetic(digits);
  const wasFloat = digits.split(/[\s*]+/).some(looksFloat) || /\*\*\s*-/.test(digits) || /f/i.test(suffix);
  const asFloat = !language.oneNumberType && ((number !== undefined && wasFloat) || FLOAT_TYPE.test(declaration));
  const reading = QUOTED.test(old) ? readString(old) : (number ?? readBoolean(old));
  return {
    length: old.length,
    readings: reading === undefined ? [] : [reading],
    spell(value) {
      if (typeof value === "number") return spellNumber(value, asFloat) + suffix;
      if (typeof value === "boolean") return spellBoolean(value, typeof reading === "boolean" ? old : language.truth);
      const quoted = JSON.stringify(value);
      return old.startsWith("'") && !/['\\]/.test(quoted) ? `'${value}'` : quoted;
    },
  };
}

function untypedLiteral(old: string): Literal {
  const quote = QUOTED.test(old) ? old.charAt(0) : "";
  const word = quote ? old.slice(1, -1) : old;
  const expands = quote !== "'" && (quote ? /[$`\\]/ : /[$`\\('"]/).test(word);
  const readings: (Value | undefined)[] = expands ? [] : [readNumber(word), readBoolean(word), word];
  return {
    length: old.length,
    readings: readings.filter((reading) => reading !== undefined),
    spell(value) {
      // No added ".0": the same text may go to shell arithmetic or to a flag that takes an integer.
      const text = typeof value === "boolean" ? spellBoolean(value, word) : String(value);
      return /^[\w./+:,-]+$/.test(text) ? quote + text + quote : `'${text}'`;
    },
  };
}

/** Products and powers of numbers, such as `2**19` or `64 * 1024`. Division is left out: languages disagree on it. */
function readArithmetic(text: string): number | undefined {
  let product = 1;
  for (const factor of text.split(/(?<!\*)\*(?!\*)/)) {
    const terms = factor.split("**").map((term) => readNumber(term.trim()) ?? Number.NaN);
    const [base = Number.NaN, exponent = 1] = terms;
    if (terms.length > 2 || terms.some(Number.isNaN)) return undefined;
    product *= Math.sign(base) * Math.abs(base) ** exponent;
  }
  return Number.isFinite(product) ? product : undefined;
}

const readBoolean = (text: string) => (/^(true|false)$/i.test(text) ? /^t/i.test(text) : undefined);

function readString(quoted: string): string {
  const controls: Record<string, string> = { n: "\n", r: "\r", t: "\t" };
  return quoted.slice(1, -1).replace(/\\([nrt\\'"])/g, (_, escaped: string) => controls[escaped] ?? escaped);
}
