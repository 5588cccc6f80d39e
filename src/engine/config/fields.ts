import { z } from "zod";
import { DAY_MS, durationMs } from "../base/duration.ts";
import { LIMITS } from "../base/limits.ts";
import { GITHUB_TOKEN_NAMES } from "../base/text/secrets.ts";
import { byteLength } from "../base/text/text.ts";

// Every message is the fix, in a sentence; the parser puts the place and the value before it.
// Parsed output parses again to itself, because a task stores it in its ledger.

const LONGEST_TIMEOUT_MS = 14 * DAY_MS;

export const oneOf = (words: readonly string[]): string =>
  `Write ${words
    .map((word) => `"${word}"`)
    .join(", ")
    .replace(/, (?!.*, )/, " or ")}.`;

export const choice = <const Words extends readonly string[]>(words: Words) => z.enum(words, oneOf(words));
export const flag = z.boolean("Write true or false.");
export const text = (fix: string) => z.string(fix).trim().min(1, fix);
export const command = text('Write a shell command, in quotes if it holds ": " or is a bare word such as true.');
export const number = z.number("Write a number, such as 0.95.");
export const positive = z.number("Write a number above 0.").positive("Write a number above 0.");
export const whole = (least: number) =>
  z.int(`Write a whole number from ${least}.`).min(least, `Write a whole number from ${least}.`);

/** A lone string stands for a list of one. */
export const list = <Item extends z.ZodType>(item: Item, fix = "Write a list, such as [a, b].") =>
  z.preprocess((value) => (typeof value === "string" ? [value] : value), z.array(item, fix));

/** "a, b", or one a line. A glob keeps the commas of its braces. */
export const splitNames = (written: string): string[] =>
  (written.match(/(?:\{[^{}\n]*(?:\{[^{}\n]*\}[^{}\n]*)*\}|[^,\n])+/g) ?? []).flatMap((name) => name.trim() || []);

/** A list of names or paths, where one string may hold several. */
export const names = <Item extends z.ZodType>(item: Item, fix = "Write a list, such as [a, b].") =>
  z.preprocess((value) => (typeof value === "string" ? splitNames(value) : value), z.array(item, fix));

const DURATION_FIX = "Write a time with its unit, such as 90s, 10m or 2h, of at most 14 days.";
export const duration = z.string(DURATION_FIX).refine((value) => durationMs(value) <= LONGEST_TIMEOUT_MS, DURATION_FIX);

const SIZE = /^(\d+(?:\.\d+)?) ?([KMGT])(i?B|i)?$/i;
const SIZE_FIX = "Write a size with its unit, such as 512MB, 64GB or 1.5TB, or a share such as 25%.";

/** "GB" is decimal. "GiB" is binary, and so is a bare "G", as it is for Slurm and Docker. A share is of `whole`. */
export function sizeBytes(written: string, whole: number): number {
  if (/^(100|\d\d?(\.\d+)?) ?%$/.test(written)) return (Number.parseFloat(written) / 100) * whole;
  const [, amount, prefix = "", unit = ""] = SIZE.exec(written) ?? [];
  return Number(amount) * (unit.toUpperCase() === "B" ? 1000 : 1024) ** ("KMGT".indexOf(prefix.toUpperCase()) + 1);
}

export const size = z
  .string(SIZE_FIX)
  .trim()
  .refine((value) => sizeBytes(value, 1) > 0, SIZE_FIX);

const GLOB_FIX = `Write it in at most ${LIMITS.globBytes} bytes, with at most ${LIMITS.globWildcards} stars in a name and ${LIMITS.globWildcards} of "**". Split it into several.`;

function isSimple(glob: string): boolean {
  const names = glob.split("/");
  const counts = [names.filter((name) => name.includes("**")), ...names.map((name) => name.match(/\*+/g) ?? [])];
  return byteLength(glob) <= LIMITS.globBytes && counts.every(({ length }) => length <= LIMITS.globWildcards);
}

export const glob = text('Write a path or a glob, such as train.py or "src/**".')
  .refine((value) => !/^!?[/~]|(^|\/)\.\.(\/|$)/.test(value), 'Write a path from the repository\'s root, without "..".')
  .refine((value) => !value.includes("\\") || /\\[^\w]/.test(value), "Write paths with forward slashes.")
  .refine(isSimple, GLOB_FIX);

export const variable = z
  .string("Write the name of an environment variable.")
  .regex(/^[A-Za-z_]\w*$/, "Write only the variable's name. Its value comes from the environment.")
  .refine((name) => !GITHUB_TOKEN_NAMES.test(name), "Remove it: agent-written code never gets a GitHub token.");

/** A name such as HF_TOKEN, and then a value that could be one, as in `NAME=value` or in JSON. */
export const SECRET_SETTING = /(API_?KEY|ACCESS_KEY|SECRET|PASSWORD|_TOKEN)"?[=:]\[?"?[\w+=.-][\w+/=.-]{11,}("|$)/i;

export const NAMES_FIX =
  "List names, such as [WANDB_API_KEY], whose values come from the environment. Put a plain value under vars.";

export const path = text("Write a path, such as ~/.cache/datasets.");

export type Direction = "minimize" | "maximize";

const WORDS: [Direction, RegExp][] = [
  ["minimize", /^(min|minimi[sz]e|minimum|down|decrease|reduce|↓|(low(er|est)?|less|smaller)( is better)?)$/],
  ["maximize", /^(max|maximi[sz]e|maximum|up|increase|raise|↑|(high(er|est)?|more|larger|greater)( is better)?)$/],
];

/** A direction as people write it: "Minimise", "max", "lower is better". */
export function directionOf(written: string): Direction | undefined {
  const text = written
    .replace(/[\s_-]+/g, " ")
    .trim()
    .toLowerCase();
  return WORDS.find(([, words]) => words.test(text))?.[0];
}
