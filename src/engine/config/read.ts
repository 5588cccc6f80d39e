import { z } from "zod";
import { LIMITS } from "../base/limits.ts";
import { choice, glob, text, whole } from "./fields.ts";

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
