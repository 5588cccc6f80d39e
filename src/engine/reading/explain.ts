import { LIMITS } from "../base/limits.ts";
import { formatMetric } from "../base/text/numbers.ts";
import { listSome } from "../base/text/text.ts";
import { measuredFor } from "../config/numbers.ts";
import { type Choice, spellRead } from "./choices.ts";
import { looseName } from "./formats/report.ts";
import { Reader, type Reading } from "./reader.ts";

export type Problem = Exclude<Reading, { kind: "read" }>;

/** `detail` goes on from 'The metric "loss"'. `fix` is for whoever can change the configuration. */
export interface Explanation {
  detail: string;
  fix: string;
}

export interface Subject {
  name: string;
  isLimit: boolean;
  /** The other names that the output has. */
  seen: string[];
}

export function explain(problem: Problem, { name, isLimit, seen }: Subject): Explanation {
  const place = isLimit ? `to the limit on ${name}` : "to the evaluation";
  const offer = (choices: Choice[], lead: string): string =>
    choices.some(({ read }) => read)
      ? `${lead} ${place}:\n${choices.map(describeChoice).join("\n")}`
      : `Add read: { pattern: '...' } ${place}, with a regular expression whose one group is the number.`;
  switch (problem.kind) {
    case "missing": {
      if (seen.includes(name))
        return {
          detail: "was not reported: its file has the name, but no value for it was found",
          fix: "Check that the run writes a value there, and that read fits the file.",
        };
      const [near] = problem.choices;
      const isLike = (other: string) => Number(looseName(other).includes(looseName(name)));
      const likeFirst = seen.toSorted((a, b) => isLike(b) - isLike(a));
      const others = seen.length > 0 ? `; it did report ${listSome(likeFirst, 8)}` : "";
      const own = measuredFor(name);
      const fixes = [
        own && `To have the harness measure it, write ${own} in place of ${name}.`,
        `Write the name as the run prints it, or have it print "${name}: <number>".`,
        "If it is in a file, add read: { file: PATH }.",
        offer(problem.choices, "Or add one of these"),
      ];
      return {
        detail: `was not reported${others || (near ? `; "${near.line}" is not in a form that is read by name` : "")}`,
        fix: fixes.filter(Boolean).join(" "),
      };
    }
    case "moved":
      return {
        detail: `was not reported as in the baseline, which printed "${problem.baseline}"${problem.line ? `; this run printed "${problem.line}"` : ""}`,
        fix: "Print that line as the baseline did.",
      };
    case "unclear":
      return {
        detail: `is unclear: it could be ${[...new Set(problem.choices.map(({ line }) => `"${line}"`))].join(" or ")}`,
        fix: offer(problem.choices, "Add the line that you mean"),
      };
    case "partly":
      return {
        detail: `was last reported in "${problem.line}", where it is not one plain number`,
        fix: offer(problem.choices, "Add the line that you mean"),
      };
    case "not-finite":
      return { detail: `was reported as "${problem.line}", which is not a finite number`, fix: "Correct the run." };
    case "other-unit":
      return {
        detail: `changed its unit: this run printed "${problem.line}", and the baseline "${problem.baseline}"`,
        fix: "Print it in the baseline's unit.",
      };
    case "error":
      return {
        detail: `came with an error, so it is no result: "${problem.error}", beside "${problem.line}"`,
        fix: "Correct what the error names.",
      };
    case "too-many":
      return {
        detail: `was reported more than ${LIMITS.seriesValues.toLocaleString("en")} times`,
        fix: "Add a window to read, such as window: 1000.",
      };
    case "slow-pattern":
      return {
        detail: "could not be read, since read.pattern took too long over the output",
        fix: "Start the pattern with fixed text, and take out repeats inside repeats, such as (a+)+.",
      };
    case "no-file":
      return {
        detail: `was not reported: the run wrote no result to ${problem.file}`,
        fix: "Correct read.file. It is a path from the repository's root, and counts only if run, or else score, has written it.",
      };
    case "bad-file":
      return { detail: `could not be read from ${problem.file}: ${problem.why}`, fix: "Correct how it is written." };
  }
}

function describeChoice({ line, read, value }: Choice): string {
  const reads = value === null ? `"${line}"` : `${formatMetric(value)} from "${line}"`;
  return read ? `  read: ${spellRead(read)}  # ${reads}` : `  # Nothing tells ${reads} from the other lines.`;
}

const MAX_NAMES = 24;
const MAX_TRIED = 48;
const NUMBER_AHEAD = String.raw`(?=["'[(\s]*(?:[\w.]{1,20}\(\[?)?[-+]?(?:\.?\d|nan))`;
const WORD = String.raw`[\p{L}_][\p{L}\d_./@-]{0,62}`;
const NAMES = [
  // A key, a field, or a name of up to three words that opens its line or its field.
  String.raw`["']([^"'\n]{1,64})["'] *:${NUMBER_AHEAD}`,
  String.raw`(?:^|[,;|│:\t[] ?| - ) *((?:${WORD} ){0,2}${WORD}) *[:=|│ ]${NUMBER_AHEAD}`,
  // Within a line, only the name of a split can be told from the words before it.
  String.raw`(?<=\s)((?:(?:[Tt]rain(?:ing)?|[Vv]al(?:id(?:ation)?)?|[Tt]est|[Ee]val) )?${WORD})[:=]${NUMBER_AHEAD}`,
].join("|");

/** The names that `text` seems to give numbers, with the latest last. */
export function namesIn(text: string): string[] {
  const names = new Set<string>();
  for (const [, ...groups] of text.matchAll(new RegExp(NAMES, "gmu"))) {
    const name = groups.find(Boolean)?.replace(/^METRIC /, "") ?? "";
    names.delete(name);
    if (/\p{L}/u.test(name)) names.add(name);
  }
  return [...names];
}

/** The numbers that the end of an output reports clearly, by name. They are for the record, and decide nothing. */
export function numbersIn(text: string, except: string[] = []): Record<string, number> {
  const names = namesIn(text).filter((name) => !except.includes(name));
  const found = names.slice(-MAX_TRIED).flatMap((name) => {
    const reader = new Reader({ name, read: {} });
    const sink = reader.open({ command: "run", stream: "stdout" });
    sink.text(text, 0);
    sink.end();
    const reading = reader.reading(["run"], true);
    return reading.kind === "read" ? [[name, reading.value] as const] : [];
  });
  return Object.fromEntries(found.slice(-MAX_NAMES));
}
