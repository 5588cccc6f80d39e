import { parse } from "yaml";
import { messageOf } from "../../base/errors.ts";
import { tidiedYaml, yamlExcess } from "../../base/text/formats.ts";
import { oneLine } from "../../base/text/text.ts";
import { type SweepRequest, sweepRequestSchema } from "../../records/sweep.ts";
import { labelledIn } from "./note.ts";

// The lines with which an agent has the harness work on its change: `Builds on:` and `Sweep:`.

export type SweepLine = { request: SweepRequest } | { problem: string };

/** A line is missing if the note has none, and null if it says that there is nothing to do. */
export interface NoteLines {
  buildsOn?: number | null;
  sweep?: SweepLine | null;
}

export const SWEEP_EXAMPLE =
  'Sweep: {"file": "train.py", "parameters": {"LR": {"min": 1e-4, "max": 1e-2, "scale": "log"}}, "runs": 12}';

export function linesIn(note: string): NoteLines {
  const [buildsOn, sweep] = [buildsOnIn(note), sweepIn(note)];
  return { ...(buildsOn !== undefined && { buildsOn }), ...(sweep !== undefined && { sweep }) };
}

/** What a round is called whose note has only these lines. */
export function ideaOfLines({ buildsOn, sweep }: NoteLines): string {
  if (buildsOn) return `Continue round ${buildsOn}`;
  return sweep && "request" in sweep ? oneLine(`Tune ${sweep.request.file}`, 200) : "";
}

/** Words that name no round, such as "the incumbent" or "round 3's finding", ask for nothing. */
function buildsOnIn(note: string): NoteLines["buildsOn"] {
  const text = labelledIn(note, "builds on").at(-1);
  if (text === undefined) return undefined;
  const [, round] = /^(?:round\s*)?#?(\d{1,9})(?![\w%'’]|\.\d)/i.exec(text.replaceAll("`", "")) ?? [];
  return Number(round) || null;
}

/** The label, with any Markdown, and all that may stand between it and its object. */
const SWEEP_OBJECT = /^(?:\d{1,2}[.)] )?[#>*•` \t-]*sweep[*` \t]*:[*`\s]*(?:(?:json|ya?ml)\s*)?(?=\{|file:)/gim;
const NO_SWEEP = /^\W*(no|none|not|n\/a|null|skip\w*)\b/i;

function sweepIn(note: string): NoteLines["sweep"] {
  const label = [...note.matchAll(SWEEP_OBJECT)].at(-1);
  const rest = label && note.slice(label.index + label[0].length);
  if (rest?.startsWith("{")) return requestIn(objectAt(rest));
  const words = rest ?? labelledIn(note, "sweep").at(-1);
  if (words === undefined) return undefined;
  return NO_SWEEP.test(words) ? null : { problem: `It holds no JSON object. Write it like ${SWEEP_EXAMPLE}` };
}

/** Up to the brace that closes the first, or else the first line. */
function objectAt(text: string): string {
  let depth = 0;
  for (const { 0: mark, index } of text.matchAll(/"(?:[^"\\\n]|\\.)*"|[{}]/g)) {
    depth += Number(mark === "{") - Number(mark === "}");
    if (depth === 0) return text.slice(0, index + 1);
  }
  return text.split("\n", 1)[0] ?? "";
}

/** It is read as YAML, which takes JSON and also the single quotes, bare keys and last commas that agents write. */
function requestIn(source: string): SweepLine {
  const unreadable = (why: string) => ({ problem: `It is not valid JSON (${why}). Write it like ${SWEEP_EXAMPLE}` });
  if (yamlExcess(source)) return unreadable("it is nested too deeply");
  let data: unknown;
  try {
    data = parse(tidiedYaml(source), { logLevel: "error", prettyErrors: false });
  } catch (error) {
    return unreadable(oneLine(messageOf(error), 120));
  }
  const { data: request, error } = sweepRequestSchema.safeParse(data);
  if (request) return { request };
  const problems = error.issues.map(({ path, message }) =>
    oneLine(`${path.join(".") || "The object"}: ${message}`, 200),
  );
  return {
    problem: problems
      .slice(0, 3)
      .map((text) => text.replace(/\.?$/, "."))
      .join(" "),
  };
}
