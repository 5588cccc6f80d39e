import { basename, join } from "node:path";
import { durationMs } from "../base/duration.ts";
import { emptyFolder, remove } from "../base/system/disk.ts";
import { readSkill } from "../base/system/skills.ts";
import { head, tail } from "../base/text/cut.ts";
import { visible } from "../base/text/inert.ts";
import { type Brief, NOTES_FOLDER } from "../brief/pure/brief.ts";
import { type Edits, editsIn } from "../checkout/edits.ts";
import type { Workbench } from "../evaluation/workbench.ts";
import type { Agent } from "./choose.ts";
import { type JobResult, type Round, runJob } from "./job.ts";

export const NOTE_BYTES = 4000;
export const TRANSCRIPT_BYTES = 128_000;

export type Edited =
  | { kind: "edited"; note: string; transcript: string; edits: Edits; verified: boolean }
  | Extract<JobResult, { kind: "failed" }>;

/** Puts the files that a brief points to where the agent can read them. */
export function writeNotes({ workspace }: Workbench, { notes }: Pick<Brief, "notes">): void {
  workspace.writeScratchGit(
    Object.fromEntries(Object.entries(notes).map(([name, text]) => [`${basename(NOTES_FOLDER)}/${name}`, text])),
  );
}

/** One job in a fresh context that changes the workspace as it stands. `purpose` is its LOOPWRIGHT_ROLE. */
export async function runEditingJob(
  round: Round,
  agent: Agent,
  purpose: string,
  brief: Pick<Brief, "text" | "notes">,
): Promise<Edited> {
  const { bench } = round;
  const home = join(bench.slot.dir, "job-home");
  emptyFolder(home);
  writeNotes(bench, brief);
  bench.around.observer.phase(`agent, ${purpose}`);
  const result = await runJob(round, {
    role: "propose",
    purpose,
    agent,
    home,
    thread: null,
    prompt: bench.secrets.mask(brief.text),
    objective: await readSkill("goal"),
    deadlineMs: round.meter.nowMs() + durationMs(agent.settings.timeout),
  }).finally(() => remove(home));
  bench.around.observer.output(purpose, result.transcript);
  if (result.kind === "failed") return result;
  return {
    kind: "edited",
    note: result.kind === "finished" ? head(visible(result.note).trim(), NOTE_BYTES) : result.reason,
    transcript: tail(result.transcript, TRANSCRIPT_BYTES),
    edits: await editsIn(bench.workspace, (await bench.differences()).changes),
    verified: result.kind === "finished" && result.verified === true,
  };
}
