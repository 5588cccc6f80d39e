// Where a run's numbers come from: the harness's own measuring, or the place that `read` names.

import { z } from "zod";
import { LIMITS } from "../base/limits.ts";
import { choice, glob, text, whole } from "./fields.ts";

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

/** What Python and grep take, and JavaScript refuses or reads as something else. The baseline would be run in vain. */
const FOREIGN: [RegExp, string][] = [
  [/^r(['"]).*\1$/, "Take the r away from before its quotes."],
  [/(?<!\\)\(\?P</, "Write its group as (...), without a name."],
  [/^\(\?[a-z]+\)/, "It takes no flags. For either case, write such as [Ll]oss."],
  [/(?<!\\)\\[AZ]/, "Write ^ and $ for the ends of the line."],
  [/\[:[a-z]+:\]/, "Write \\d, \\s or \\w in place of a class such as [:digit:]."],
  [/[\b]/, "Put it in single quotes, since \\b is a backspace in double ones."],
];

function problemWith(pattern: string): string | null {
  const foreign = FOREIGN.find(([form]) => form.test(pattern));
  if (foreign) return foreign[1];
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
        .refine(
          (value) => !/\$\{|\$[A-Z_]{3}/.test(value),
          "Nothing is expanded here. Write * for the part that varies.",
        )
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
