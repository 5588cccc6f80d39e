import { InputError } from "../../base/errors.ts";
import { oneLine } from "../../base/text/inert.ts";
import { checkPlan } from "../../config/settings.ts";
import type { LedgerRecord } from "../../records/records.ts";
import { describeBudget, resultLine, spendLine, standingLine } from "../../report/parts/progress.ts";
import { foldAll } from "../../state/fold.ts";
import { holdersOf } from "../../state/lane.ts";
import type { TaskState } from "../../state/state.ts";
import { spell } from "../../state/values.ts";
import { approve } from "./approve.ts";
import { changedBudget, checkCeiling } from "./budget.ts";
import { COMMANDS, type Command, VERBS } from "./commands.ts";
import { type Obeyed, type Occasion, overReason, restarting, resuming } from "./occasion.ts";
import { refresh, revert, revisit } from "./orders.ts";
import { pin, unpin } from "./pin.ts";

const only = (reply: string): Obeyed => ({ records: [], reply });

/** What a writer's command changes, the same from a comment and the command line. A refusal is an InputError. */
export function obey(
  task: TaskState,
  { verb, argument }: Pick<Command, "verb" | "argument">,
  occasion: Occasion,
): Obeyed {
  switch (verb) {
    case "status":
      return only(`${standingLine(task)} ${resultLine(task)} Spent: ${spendLine(task)}.`);
    case "help":
      return only(
        VERBS.map((name) => `${spell(task, `${name} ${COMMANDS[name][0]}`.trim())} ${COMMANDS[name][1]}.`).join("\n"),
      );
    case "pause":
      return pause(task, argument, occasion);
    case "resume":
      return resume(task, occasion);
    case "stop":
      return stop(task, occasion);
    case "budget":
      return budget(task, argument, occasion);
    case "approve":
      return approve(task, argument, occasion);
    case "revert":
      return revert(task, argument, occasion);
    case "revisit":
      return revisit(task, argument, occasion);
    case "plan":
    case "research":
      return refresh(task, verb, argument, occasion);
    case "pin":
      return pin(task, argument, occasion);
    case "unpin":
      return unpin(task, argument, occasion);
    case "remember":
    case "forget":
      // The memory is not part of the task. Whoever applies the decision writes it, and gives the reply.
      if (argument === "") throw new InputError(`Say what to ${verb}: ${spell(task, `${verb} ${COMMANDS[verb][0]}`)}.`);
      return only("");
  }
}

function pause(task: TaskState, why: string, { by, at }: Occasion): Obeyed {
  if (task.status === "done" || task.status === "paused") return only(`The task is ${task.status} already.`);
  // A block that any comment would end is no hold.
  if (task.status === "blocked" && !task.stop?.wakes) return only("The task is blocked, so nothing runs.");
  const cause = { code: "asked", by, note: oneLine(why, 200) } as const;
  const inFlight = holdersOf(task).length > 0 ? " The work in flight is finished and recorded first." : "";
  return { records: [{ type: "paused", at, cause }], reply: `Paused.${inFlight}` };
}

function resume(task: TaskState, occasion: Occasion): Obeyed {
  const { stopping, ending } = task.search;
  if (task.status !== "running") return { records: [restarting(task, occasion)], reply: "Resumed." };
  if (ending?.cause) throw new InputError("The result is being confirmed. Write it again when the task has finished.");
  if (stopping?.code !== "by-hand") return only("The task is running already.");
  return {
    records: [{ type: "resumed", at: occasion.at, by: occasion.by, unstops: true }],
    reply: "The stop is taken back, and the search goes on.",
  };
}

function stop(task: TaskState, { by, at, hindrance }: Occasion): Obeyed {
  if (task.status === "done") return only("The task is done already.");
  const resumed = task.status === "running" || hindrance ? [] : [resuming(task, by, at)];
  return {
    records: [...resumed, { type: "stopping", at, cause: { code: "by-hand" } }],
    reply: `The task will confirm its result and end, after the work in flight. ${hindrance ?? ""}`.trim(),
  };
}

function budget(task: TaskState, argument: string, { at, ceiling }: Occasion): Obeyed {
  if (argument === "") return only(`Spent: ${spendLine(task)}. To change it: ${spell(task, "budget 80 rounds")}.`);
  const changed = changedBudget(task.budget, argument);
  if (ceiling) checkCeiling(task.budget, changed, ceiling);
  checkPlan(task.settings, changed);
  const records: LedgerRecord[] = [{ type: "budgeted", at, budget: changed, byHand: true }];
  const canGoOn = task.status !== "running" && (task.status !== "done" || !overReason(foldAll(task, records)));
  const ending = task.search.ending?.cause ? " The result is being confirmed first." : "";
  const next = canGoOn || ending ? `${ending} To go on${ending && " afterwards"}: ${spell(task, "resume")}.` : "";
  return { records, reply: `The budget is now ${describeBudget(changed)}.${next}` };
}
