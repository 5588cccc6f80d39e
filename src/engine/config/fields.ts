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

/** The numbers that the harness takes of the `run` command by itself. */
export const MEASURED = [
  "measured.seconds",
  "measured.cpu_seconds",
  "measured.memory_mb",
  "measured.gpu_memory_mb",
] as const;
export type MeasuredName = (typeof MEASURED)[number];
export type Measured = Partial<Record<MeasuredName, number>>;

export const isMeasured = (name: string | undefined): name is MeasuredName => MEASURED.some((known) => known === name);

const START_UP_SECONDS = 0.5;
const TIMING_NOISE = 0.05;

/** How far a run may pass a limit. Two runs of the same code differ in their times, and short ones by a large share. */
export const slackOf = (name: string, limit: number): number =>
  isMeasured(name) && name.endsWith("seconds") ? START_UP_SECONDS + TIMING_NOISE * Math.abs(limit) : 0;

/** The harness's own number that a name which is not printed may stand for. */
export function measuredFor(name: string): MeasuredName | undefined {
  if (/vram|gpu.*mem/i.test(name)) return "measured.gpu_memory_mb";
  if (/mem|rss|(^|_)ram/i.test(name)) return "measured.memory_mb";
  if (/cpu/i.test(name)) return "measured.cpu_seconds";
  return /sec|time|duration|elapsed|wall|minutes/i.test(name) ? "measured.seconds" : undefined;
}

const PATTERN_FIX = "Write a regular expression with one group, in single quotes, such as 'val loss (\\S+)'.";
const TAKES = ["last", "best", "mean", "median"] as const;

function problemWith(pattern: string): string | null {
  try {
    // The empty alternative always matches, and the match has a place for each group.
    const groups = (new RegExp(`${new RegExp(pattern).source}|`).exec("")?.length ?? 1) - 1;
    if (groups !== 1) return `It has ${groups} groups. Put one around the number, and write (?:...) for any other.`;
  } catch (error) {
    return `${String(Object(error).message).replace(/^.*: /, "")}. ${PATTERN_FIX}`;
  }
  return /\n|(?<![\\^])\\n/.test(pattern) ? "A pattern sees one line at a time. Take the line break out." : null;
}

const patternSchema = z
  .string(PATTERN_FIX)
  .max(LIMITS.patternLength, `Write it in at most ${LIMITS.patternLength} characters.`)
  .superRefine((pattern, context) => {
    const message = pattern.length > LIMITS.patternLength ? null : problemWith(pattern);
    if (message) context.addIssue({ code: "custom", message });
  });

export const readSchema = z
  .strictObject(
    {
      file: glob
        .optional()
        .describe("A file or glob that the run writes: JSON, JSON Lines, CSV, TSV, TensorBoard events or a log"),
      pattern: patternSchema
        .optional()
        .describe("A regular expression with one group, over each line of the output or of `file`"),
      key: text("Write a key, a dotted path, a column or a tag, such as eval.loss.")
        .max(200, "Write it in at most 200 characters.")
        .optional()
        .describe("The key, dotted path, column or tag to look for, if that is not the number's own name"),
      take: choice(TAKES).optional().describe("Which of the reported values counts. Unset, the last"),
      window: whole(1)
        .max(LIMITS.seriesValues, `Write at most ${LIMITS.seriesValues}.`)
        .optional()
        .describe("`take` looks only at this many values from the end"),
      decimal: choice([".", ","])
        .optional()
        .describe("The decimal mark, where a number such as 1,234 could be read in two ways"),
    },
    "Write where the number is, such as { file: out/metrics.json } or { pattern: 'val loss (\\S+)' }.",
  )
  .superRefine(({ pattern, key, take = "last", window }, context) => {
    const refuse = (path: string, message: string) => context.addIssue({ code: "custom", path: [path], message });
    if (pattern !== undefined && key !== undefined) refuse("key", "Remove it or the pattern: each says where to look.");
    if (window !== undefined && take === "last") refuse("window", 'Add "take: mean", "take: median" or "take: best".');
  });
export type Read = z.infer<typeof readSchema>;
