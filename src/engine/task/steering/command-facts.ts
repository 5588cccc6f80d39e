import { InputError } from "../../base/errors.ts";
import { type Cause, describeCause } from "../../records/reasons.ts";
import type { LedgerRecord, RoundSummary } from "../../records/records.ts";
import { ceilingHint, raiseOf } from "../../report/parts/progress.ts";
import { planOf, searchEnd } from "../../search/plan.ts";
import { foldAll } from "../../state/fold.ts";
import { holdsKeep, spell, type TaskState } from "../../state/state.ts";
import type { Ceiling } from "./budget.ts";

/** The issue's text, when it is no longer what a writer approved. */
export interface IssueEdit {
  digest: string;
  title: string;
  body: string | null;
  at: string;
}

/** Who gives a command, and what it is judged against. */
export interface CommandFacts {
  by: string;
  at: string;
  /** When the person wrote it, which may be long before it is read. */
  writtenAt: string;
  /** Why the task cannot run now, with the fix. */
  hindrance: string | null;
  history: RoundSummary[];
  /** Null on the command line, where the budget is the person's own word. */
  ceiling: Ceiling | null;
  edit: IssueEdit | null;
}

export interface Obeyed {
  records: LedgerRecord[];
  reply: string;
  /** What follows the reply where the work waits for a resume, unless the caller resumes the task itself. */
  waits?: string;
}

export const wholeReply = ({ reply, waits = "" }: Obeyed): string => reply + waits;

/** Until two commits have been compared, a blocked task loses nothing by starting over from a corrected base. */
export function canRepin({ status, stop, draft, build, progress, branch, lanes }: TaskState): boolean {
  const branchHoldsWork =
    branch.pushedByOthers || Boolean(draft?.proven) || (build !== null && (build.stage !== "plan" || build.kept > 0));
  return (
    status === "blocked" &&
    progress.tally.kept + progress.tally.discarded === 0 &&
    !branchHoldsWork &&
    lanes.leases.length === 0 &&
    !stop?.resultWaits
  );
}

/** The record of a resume. A stopped task on GitHub first takes in what has changed on the default branch. */
export function resuming(task: TaskState, by: string, at: string, labelling?: number): LedgerRecord {
  const repins = task.issue !== null && task.status !== "running";
  return { type: "resumed", at, by, labelling, ...(repins && { repin: canRepin(task) ? "fresh" : "work" }) };
}

/** Why a finished task would end again at once if it were resumed. Null if it can go on, as after a stop by hand. */
export function overReason(task: TaskState): Cause | null {
  if (task.branch.movedTo) return null;
  if (task.stop?.cause?.code === "target") return task.stop.cause;
  const claimIsDue =
    holdsKeep(task) &&
    task.search.triedCommit !== task.branch.head &&
    task.settings.evaluation.metric !== undefined &&
    planOf(task).claimPairs > 0;
  return claimIsDue ? null : searchEnd(foldAll(task, [resuming(task, "", task.startedAt)]));
}

/** The record that sets a stopped task going. Throws an InputError if it could not run. */
export function restarting(task: TaskState, { by, at, hindrance }: CommandFacts): LedgerRecord {
  if (hindrance) throw new InputError(hindrance);
  const over = task.status === "done" && overReason(task);
  if (!over) return resuming(task, by, at);
  const raise = raiseOf(task, over)?.amount;
  const fix = raise
    ? `Raise the budget first, such as with ${spell(task, `budget ${raise}`)}.${ceilingHint(task)}`
    : "To go further, start a new one.";
  throw new InputError(`The task is over: ${describeCause(over)}. ${fix}`);
}

/** What to add to a reply when the task is not running. */
export const onceResumed = (task: TaskState): string =>
  task.status === "running" ? "" : ` The task is ${task.status}, so this waits for ${spell(task, "resume")}.`;
