import { type Edits, editsFromTo } from "../../checkout/edits.ts";
import { LostCommitError, type Project, type Snapshot } from "../../checkout/project.ts";
import { type Candidate, commitEdits } from "../../job/candidate.ts";
import type { Job } from "../../job/job.ts";
import { isFailure } from "../../records/measurement.ts";
import type { RecordOf } from "../../records/records.ts";
import { runSetFolder } from "../../records/refs.ts";
import { firstTries } from "../../search/keeps.ts";
import { changeOf } from "../../search/settle.ts";
import { undoingOf, undoneRounds } from "../../state/state.ts";

/**
 * Puts an earlier round's change beneath the agent's edits, unless they hold it already. Null if that round was kept,
 * so that there is nothing to do.
 */
export async function buildOn(
  job: Job,
  base: Snapshot,
  edited: Candidate,
  { round, idea }: { round: number; idea: string },
): Promise<{ candidate: Candidate } | { problem: string } | null> {
  const { task, stored, checkout } = job;
  const { project } = checkout;
  const record = await stored.recordIn(runSetFolder(round));
  const change = record?.type === "round" && changeOf(record);
  if (!change)
    return { problem: `Round ${round} has no change to continue. Name another, or write "Builds on: none".` };
  if (record.verdict === "kept" && !undoingOf(task, round)) return null;
  const objection = objectionTo(job, record);
  if (objection) return { problem: `${objection} Do not bring it back: write "Builds on: none".` };

  try {
    await project.snapshot(change.to);
  } catch (error) {
    if (!(error instanceof LostCommitError)) throw error;
    return { problem: `The commit of round ${round} is gone. ${BY_HAND}` };
  }
  await project.snapshot(change.from);
  const own = { from: base.commit, to: edited.commit ?? base.commit, byLine: "over" } as const;
  const [ownEdits = [], theirs = []] = await Promise.all(
    [own, change].map((it) => editsFromTo(project.git, it.from, it.to)),
  );
  if (await hasApplied(project, base, ownEdits, theirs, change.from)) return { candidate: edited };
  const moved = await project.replay(base.commit, [{ ...change, byLine: "apart" }, ...(edited.commit ? [own] : [])]);
  if (moved.kind === "conflict") {
    const other = moved.index === 0 ? "the code as it is now" : "your edits";
    return { problem: `The change of round ${round} conflicts with ${other}. ${BY_HAND}` };
  }
  await checkout.prepare(base.commit, await editsFromTo(project.git, base.commit, moved.tree));
  return { candidate: await commitEdits(checkout, task, base, idea) };
}

const BY_HAND = 'Make the change yourself, from its diff.patch, and write "Builds on: none".';

/** The harness does not put back what a person, the reviewer or the verifier has turned down. */
function objectionTo({ task, history }: Job, { number, why, measurement }: RecordOf<"round">): string | null {
  const firstOf = firstTries(history);
  const reverted = undoneRounds(task, "reverted").find((round) => firstOf(round) === firstOf(number));
  if (reverted !== undefined) return `The change of round ${number} was reverted with round ${reverted}.`;
  const isRefused = measurement?.checks.some((check) => check.kind === "review" && isFailure(check));
  return isRefused || why.some(({ code }) => code === "unverified") ? `Round ${number} did not pass its review.` : null;
}

const textOf = (base64: string | null): string => Buffer.from(base64 ?? "", "base64").toString("latin1");

async function textAt({ git }: Project, commit: string, path: string): Promise<string> {
  return (await git.read([`${commit}:${path}`]))[0]?.toString("latin1") ?? "";
}

/**
 * Whether most of the lines that `theirs` added are in the agent's edits. What it then left out, it meant to. Removed
 * lines are no evidence, since any rewrite of the same code removes them too.
 */
async function hasApplied(project: Project, base: Snapshot, own: Edits, theirs: Edits, from: string): Promise<boolean> {
  const linesOf = (text: string) => new Set(text.split("\n").map((line) => line.trim()));
  let [added, held] = [0, 0];
  for (const { path, base64 } of theirs) {
    const old = linesOf(`${await textAt(project, from, path)}\n${await textAt(project, base.commit, path)}`);
    const agents = linesOf(textOf(own.find((edit) => edit.path === path)?.base64 ?? null));
    const fresh = [...linesOf(textOf(base64))].filter((line) => line !== "" && !old.has(line));
    added += fresh.length;
    held += fresh.filter((line) => agents.has(line)).length;
  }
  return held > 0 && 2 * held >= added;
}
