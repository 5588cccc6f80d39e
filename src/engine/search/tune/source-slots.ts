import type { Scan, Slot } from "./slots.ts";
import { type Language, readLiteral } from "./source-literal.ts";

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
