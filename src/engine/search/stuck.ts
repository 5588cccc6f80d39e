import { oneLine } from "../base/text/inert.ts";
import type { RecordOf } from "../records/records.ts";
import { draftObstacle } from "../state/draft.ts";
import { hasNewWishes } from "../state/ladder.ts";
import type { TaskState } from "../state/state.ts";
import { spell } from "../state/values.ts";
import { pipelineObstacle } from "./pipeline.ts";

const MAX_UNCHANGED = 5;
const MAX_NO_EFFECT = 4;
const MAX_HELD = 3;
const MAX_FAILED = 3;
/** With the back-off, about a day. */
const MAX_WAITS = 32;

/** A count or a rounded score stays where it is under many real changes. It is trusted once any edit has moved it. */
function mayTie({ ladder, incumbent }: TaskState): boolean {
  const value = incumbent?.metric ?? 0;
  return ladder.hasMoved && (Number.isInteger(value) || Number(value.toPrecision(4)) === value);
}

/** Why the task cannot go on without a person, if so. */
export function stuckOn(task: TaskState): Omit<RecordOf<"blocked">, "type" | "at"> | null {
  const { faults, ladder, lastNote, recent, lastFailure } = task;
  if (faults && (faults.failed >= MAX_FAILED || faults.waiting >= MAX_WAITS)) {
    const { reason, fix, log } = faults.last;
    return { reason: `${faults.failed + faults.waiting} attempts in a row failed. ${reason}`, fix, log };
  }
  const drafting = draftObstacle(task, (command) => spell(task, command));
  if (drafting) return drafting;
  // What a person wrote during the last round may be the way out. So may a winner that is still to be measured.
  if (task.search.ending || hasNewWishes(task) || task.winners.length > 0) return null;
  const pipeline = pipelineObstacle(task);
  if (pipeline) return pipeline;
  if (task.unchangedInARow >= MAX_UNCHANGED) {
    const words = lastNote ? `Its last words: "${oneLine(lastNote, 400)}"` : "It said nothing.";
    const reason = `The agent changed nothing in ${task.unchangedInARow} rounds in a row. ${words}`;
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
