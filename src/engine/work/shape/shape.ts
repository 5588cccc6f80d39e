import { oneLine } from "../../base/text/text.ts";
import type { NoteLines } from "../../brief/pure/note-lines.ts";
import type { Snapshot } from "../../checkout/project.ts";
import type { Candidate, Ready } from "../../job/candidate.ts";
import type { Job } from "../../job/job.ts";
import type { Curves } from "../../reading/series.ts";
import { describeValues, type Sweep } from "../../records/sweep.ts";
import { buildOn } from "./build-on.ts";
import { sweepOn } from "./sweep.ts";

/** An agent's change, once the harness has done to it what the note's lines ask. */
export interface Shaped {
  candidate: Candidate;
  /** The lines that could not be carried out, or were not reached. A repair tries them again. */
  left: NoteLines;
  /** The ids of the guidance that the agent had. Any other ends a sweep. */
  given: string[];
  /** The edit, if its sweep failed before any run. */
  untuned?: Ready | undefined;
  /** The output behind a line's failure. */
  log?: string | undefined;
  buildsOn?: number | undefined;
  sweep?: Sweep | undefined;
  /** Of each of the sweep's points. */
  curves?: Curves[] | undefined;
}

const mayGoOn = (candidate: Candidate): boolean => candidate.kind === "ready" || candidate.refusal.code === "unchanged";

/** Carries out the lines that are `left`. What is refused as it stands is not worked on, since no point of it may run. */
export async function shape(job: Job, base: Snapshot, start: Shaped, idea: string): Promise<Shaped> {
  const { buildsOn: round, sweep: line } = start.left;
  let shaped: Shaped = { ...start, log: undefined, untuned: undefined };
  const failed = (name: "Sweep" | "Builds on", problem: string, log?: string): Shaped => {
    const refusal = { code: "bad-line", line: name, detail: job.checkout.secrets.mask(problem) } as const;
    const { candidate } = shaped;
    const untuned = name === "Sweep" && log === undefined && candidate.kind === "ready" ? candidate : undefined;
    return { ...shaped, log, untuned, candidate: { ...candidate, kind: "refused", refusal } };
  };

  if (round && mayGoOn(shaped.candidate)) {
    const built = await buildOn(job, base, shaped.candidate, { round, idea });
    if (built && "problem" in built) return failed("Builds on", built.problem);
    shaped = { ...shaped, ...(built && { ...built, buildsOn: round }), left: { ...shaped.left, buildsOn: null } };
  }
  if (line && mayGoOn(shaped.candidate)) {
    if ("problem" in line) return failed("Sweep", line.problem);
    const tuned = await sweepOn(job, base, shaped.candidate, {
      ...line,
      idea,
      given: shaped.given,
      before: shaped.sweep,
    });
    shaped = { ...shaped, sweep: tuned.sweep ?? shaped.sweep, curves: tuned.curves ?? shaped.curves };
    if ("problem" in tuned) return failed("Sweep", tuned.problem, tuned.log);
    shaped = { ...shaped, candidate: tuned.candidate };
  }
  return { ...shaped, left: {} };
}

/** The idea with the values that its sweep set, which the agent could not know when it named it. */
export function withValues(idea: string, { sweep, candidate }: Shaped): string {
  const changed = Object.entries(sweep?.chosen ?? {}).filter(([name, value]) => value !== sweep?.settings[name]);
  if (changed.length === 0 || !("tree" in candidate) || candidate.tree !== sweep?.tree) return idea;
  return oneLine(`${oneLine(idea.replace(/\.$/, ""), 120)}: ${describeValues(Object.fromEntries(changed))}`, 280);
}
