import { present } from "../../engine/base/text/blocks.ts";
import { plural } from "../../engine/base/text/text.ts";
import {
  baselineFolder,
  CLAIM_FOLDER,
  draftFolder,
  experimentBranch,
  ledgerBranch,
  runSetFolder,
  shortSha,
} from "../../engine/records/refs.ts";
import { caveatsOf } from "../../engine/report/parts/caveats.ts";
import { holdsChange } from "../../engine/report/parts/changes.ts";
import { claimLine, hasFailedClaim } from "../../engine/report/parts/claim.ts";
import { ablationLines } from "../../engine/report/parts/credit.ts";
import { filesLine } from "../../engine/report/parts/files.ts";
import { moneyStopLine } from "../../engine/report/parts/money.ts";
import {
  phaseLine,
  raiseOf,
  resultLine,
  spendLine,
  waitLine,
  withdrawalAdvice,
  workName,
} from "../../engine/report/parts/progress.ts";
import { describeRequest, handleOf, ordersLine } from "../../engine/report/parts/steering.ts";
import { indent } from "../../engine/report/work-line.ts";
import { ablationOf, claimOf, pinnedOf, spell, type TaskState } from "../../engine/state/state.ts";

// Where a task stands and what to do next, as the terminal says it.

/** What follows "Task 3 is paused: ". */
export function standingReason(task: TaskState): string {
  if (task.stop) return task.stop.reason.replace(/(?<![."])$/, ".");
  return `${workName(task)}${task.lanes.leases.length > 0 ? "" : ", waiting"}.`;
}

/** A fetched task's branches are named with its `remoteName`. `filesAt` is where this machine has the result's files. */
export function summaryLines(task: TaskState, remoteName: string | null, filesAt: string | null): string[] {
  const { id, status, stop, base, draft } = task;
  const here = (branch: string) => (remoteName === null ? branch : `${remoteName}/${branch}`);
  const ledger = here(ledgerBranch(id));
  const failed = status === "done" && hasFailedClaim(task) ? ", which failed their claim" : "";
  return present(
    status !== "done" && task.branch.incumbent && phaseLine(task),
    waitLine(task),
    stop?.log && indent(stop.log),
    stop?.fix && `To fix: ${stop.fix}`,
    claimLine(task),
    task.branch.baseline && resultLine(task),
    ...caveatsOf(task),
    ablationOf(task) && ["What each keep is worth:", ...ablationLines(task)].join("\n  "),
    `Spent: ${spendLine(task)}.`,
    moneyStopLine(task),
    holdsChange(task) && `Changes${failed}: git diff ${shortSha(base.sha)} ${here(experimentBranch(id))}`,
    filesLine(task, filesAt),
    draft?.latest && `The draft and its proof: git show ${ledger}:${draftFolder(draft.attempts)}/report.md`,
    draft?.stage === "approval" && `Its files: git show ${shortSha(task.branch.head)}`,
    task.branch.baselines > 0 && `Latest report: git show ${ledger}:${latestFolder(task)}/report.md`,
    ...task.steering.requests.map(
      (request) =>
        `Waiting for approval: ${describeRequest(request)}. To grant it: ${spell(task, `approve ${handleOf(request)}`)}`,
    ),
    ...(status === "done" ? unheededLines(task) : []),
    ...nextSteps(task),
  );
}

/** What a person said or ordered too late for any round. */
function unheededLines(task: TaskState): string[] {
  const messages = task.steering.guidance.length - pinnedOf(task).length;
  return present(messages > 0 && `${plural(messages, "message")} came too late for any round.`, ordersLine(task));
}

function latestFolder(task: TaskState): string {
  if (task.status === "done" && claimOf(task)) return CLAIM_FOLDER;
  if (task.progress.rounds > 0) return runSetFolder(task.progress.recent.at(-1)?.number ?? 1);
  return baselineFolder({ baselines: task.branch.baselines - 1 });
}

function nextSteps(task: TaskState): string[] {
  const { status, draft } = task;
  const advice = withdrawalAdvice(task);
  if (task.issue !== null || advice) return present(advice);
  const raise = raiseOf(task);
  return present(
    status === "done" && task.branch.movedTo && "Measure it with: loopwright resume",
    (status === "paused" || (status === "blocked" && draft?.stage !== "approval")) && "Go on with: loopwright resume",
    raise && `Go further with: loopwright resume ${raise.flag}`,
  );
}
