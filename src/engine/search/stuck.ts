import type { Obstacle } from "../base/errors.ts";
import { listSome, oneLine } from "../base/text/text.ts";
import type { RecordOf } from "../records/records.ts";
import { shortSha } from "../records/refs.ts";
import { hasNews, hasNewWishes, spell, type TaskState } from "../state/state.ts";

const MAX_UNCHANGED = 5;
const MAX_NO_EFFECT = 4;
const MAX_HELD = 3;
const MAX_FAILED_DRAFTS = 3;
export const MAX_FAILED = 3;
/** With the back-off, about a day. */
const MAX_WAITS = 32;

/** A count or a rounded score stays where it is under many real changes. It is trusted once any edit has moved it. */
function mayTie({ ladder, branch }: TaskState): boolean {
  const value = branch.incumbent?.metric ?? 0;
  return ladder.hasMoved && (Number.isInteger(value) || Number(value.toPrecision(4)) === value);
}

/** Why the task cannot go on without a person, if so. */
export function stuckOn(task: TaskState): Omit<RecordOf<"blocked">, "type" | "at"> | null {
  const { ladder } = task;
  const { faults } = task.lanes;
  const { lastNote, recent, lastFailure } = task.progress;
  if (faults && (faults.failed >= MAX_FAILED || faults.waiting >= MAX_WAITS)) {
    const { reason, fix, log } = faults.last;
    return { reason: `${faults.failed + faults.waiting} attempts in a row failed. ${reason}`, fix, log };
  }
  const drafting = draftObstacle(task);
  if (drafting) return drafting;
  // What a person wrote during the last round may be the way out. So may a winner that is still to be measured.
  if (task.search.ending || hasNewWishes(task) || task.lanes.winners.length > 0) return null;
  const pipeline = pipelineObstacle(task);
  if (pipeline) return pipeline;
  if (task.progress.unchangedInARow >= MAX_UNCHANGED) {
    const words = lastNote ? `Its last words: "${oneLine(lastNote, 400)}"` : "It said nothing.";
    const reason = `The agent changed nothing in ${task.progress.unchangedInARow} rounds in a row. ${words}`;
    return { reason, fix: `Give it guidance, or ask for new ideas with ${spell(task, "research")}.`, wakes: true };
  }
  if (ladder.heldInARow >= MAX_HELD) {
    const reason = `The changes of the last ${ladder.heldInARow} rounds all wait for approval.`;
    const approve = spell(task, `approve ${recent.at(-1)?.number}`);
    return { reason, fix: `Grant one by its round, such as ${approve}, or guide the agent elsewhere.`, wakes: true };
  }
  if (ladder.noEffectInARow >= MAX_NO_EFFECT && !mayTie(task)) {
    const reason = `The last ${ladder.noEffectInARow} edits had no effect: each scored what the incumbent did, to the digit.`;
    const fix =
      "Check that the run loads the editable files: a config file or a flag may override them, and PYTHONPATH or an installed copy may lead to another checkout. If all is well, give the agent guidance.";
    return { reason, fix, wakes: true };
  }
  if (ladder.crashesInARow < task.settings.stuck.crashes) return null;
  const reason = `${ladder.crashesInARow} candidates in a row crashed. In the last: ${oneLine(recent.at(-1)?.reason ?? "", 400)}`;
  const fix = "If the machine is at fault (a full disk, a busy GPU), correct that. Otherwise give the agent guidance.";
  return { reason, fix, log: lastFailure?.log };
}

/** Once candidates have been compared, one odd change is no reason to stop the night. */
const MAX_REWRITING_IN_A_ROW = 3;

/**
 * A pipeline that is up to date writes nothing at the baseline, and rewrites committed files after any change. The
 * harness cannot tell a file of results from one of labels, so a person has to say which they are.
 */
function pipelineObstacle(task: TaskState): Obstacle | null {
  const { ladder, settings, issue } = task;
  const { tally } = task.progress;
  const { rewriting } = ladder;
  if (!rewriting || rewriting.inARow < (tally.kept + tally.discarded === 0 ? 1 : MAX_REWRITING_IN_A_ROW)) return null;
  const outputs = JSON.stringify([...settings.evaluation.outputs, ...rewriting.paths]).replaceAll('","', '", "');
  const where = issue === null ? "" : " on the default branch";
  return {
    reason: `After a change, the evaluation rewrote ${listSome(rewriting.paths)}. The baseline did not, so that is protected, and the round was rejected.`,
    fix: `If these are results, and not data that the scorer or a guard trusts, add outputs: ${outputs} to the evaluation${where}. Then ${spell(task, "resume")}.`,
  };
}

/** What drafting needs a person for. */
function draftObstacle(task: TaskState): Obstacle | null {
  const { draft } = task;
  if (!draft || draft.stage === "approved" || hasNews(task, draft)) return null;
  const say = task.issue === null ? spell(task, "resume --message TEXT") : "a comment";
  if (draft.stage === "questions") {
    return {
      reason: "The agent has questions before it drafts an evaluator.",
      log: draft.questions.map((question, index) => `${index + 1}. ${question}`).join("\n"),
      fix: `Answer with ${say}, or let it choose with ${spell(task, "resume")}.`,
      wakes: true,
    };
  }
  if (draft.stage === "approval") {
    return {
      reason: `The evaluator in commit ${shortSha(task.branch.head)} has passed its proof, and waits for a writer's approval.`,
      fix: `Read it. Accept it with ${spell(task, "approve")}, or say what to change with ${say}.`,
      wakes: true,
    };
  }
  if (draft.failuresInARow < MAX_FAILED_DRAFTS) return null;
  return {
    reason: `${draft.failuresInARow} drafts of the evaluator in a row failed their proof. In the last: ${draft.latest?.problem}`,
    fix: `Say more about how to judge the work with ${say}, or try again with ${spell(task, "resume")}.`,
    wakes: true,
  };
}
