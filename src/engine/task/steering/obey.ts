import { InputError } from "../../base/errors.ts";
import { hashOf } from "../../base/text/hash.ts";
import { oneLine, plural } from "../../base/text/text.ts";
import { usdLimitOf } from "../../config/limits.ts";
import { checkPlan } from "../../config/settings.ts";
import type { LedgerRecord } from "../../records/records.ts";
import type { Guidance } from "../../records/steering.ts";
import { describeBudget, resultLine, spendLine, standingLine } from "../../report/parts/progress.ts";
import { closeAblation } from "../../search/ablation.ts";
import { searchingOn } from "../../search/finish.ts";
import { foldAll } from "../../state/fold.ts";
import { sourceOf } from "../../state/parts/steering.ts";
import { ablationOrderOf, hasEnded, holdersOf, pinnedOf, spell, type TaskState } from "../../state/state.ts";
import { ablate } from "./ablate.ts";
import { changedBudget, checkCeiling } from "./budget.ts";
import { type CommandFacts, type Obeyed, overReason, restarting, resuming } from "./command-facts.ts";
import { COMMANDS, type Command, VERBS } from "./commands.ts";
import { approve, refresh, revert, revisit } from "./orders.ts";

const MAX_PINNED = 20;

const only = (reply: string): Obeyed => ({ records: [], reply });

/** What a writer's command changes, the same from a comment and the command line. A refusal is an InputError. */
export function obey(
  task: TaskState,
  { verb, argument }: Pick<Command, "verb" | "argument">,
  facts: CommandFacts,
): Obeyed {
  switch (verb) {
    case "status":
      return only(`${standingLine(task)} ${resultLine(task)} Spent: ${spendLine(task)}.`);
    case "help":
      return only(
        VERBS.map((name) => `${spell(task, `${name} ${COMMANDS[name][0]}`.trim())} ${COMMANDS[name][1]}.`).join("\n"),
      );
    case "pause":
      return pause(task, argument, facts);
    case "resume":
      return resume(task, facts);
    case "stop":
      return stop(task, facts);
    case "budget":
      return budget(task, argument, facts);
    case "approve":
      return approve(task, argument, facts);
    case "revert":
      return revert(task, argument, facts);
    case "revisit":
      return revisit(task, argument, facts);
    case "ablate":
      return ablate(task, argument, facts);
    case "plan":
    case "research":
      return refresh(task, verb, argument, facts);
    case "pin":
      return pin(task, argument, facts);
    case "unpin":
      return unpin(task, argument, facts);
    case "remember":
    case "forget":
      // The memory is not part of the task. Whoever applies the decision writes it, and gives the reply.
      if (argument === "") throw new InputError(`Say what to ${verb}: ${spell(task, `${verb} ${COMMANDS[verb][0]}`)}.`);
      return only("");
  }
}

function pause(task: TaskState, why: string, { by, at }: CommandFacts): Obeyed {
  if (task.status === "done" || task.status === "paused") return only(`The task is ${task.status} already.`);
  // A block that the next comment would lift does not keep the task still, so such a task can be paused.
  if (task.status === "blocked" && !task.stop?.wakes) return only("The task is blocked, so nothing runs.");
  const cause = { code: "asked", by, note: oneLine(why, 200) } as const;
  const inFlight = holdersOf(task).length > 0 ? " The work in flight is finished and recorded first." : "";
  return { records: [{ type: "paused", at, cause }], reply: `Paused.${inFlight}` };
}

function resume(task: TaskState, facts: CommandFacts): Obeyed {
  const { stopping, ending } = task.search;
  const goingOn = searchingOn(task, facts.by, facts.at);
  if (task.status !== "running") return { records: [restarting(task, facts), ...goingOn], reply: "Resumed." };
  if (goingOn.length > 0) return { records: goingOn, reply: `The search goes on${ending ? ", after the claim" : ""}.` };
  if (ending?.cause || hasEnded(task))
    throw new InputError("The result is being confirmed. Write it again when the task has finished.");
  if (stopping?.code !== "by-hand") return only("The task is running already.");
  return {
    records: [{ type: "resumed", at: facts.at, by: facts.by, unstops: true }],
    reply: "The stop is taken back, and the search goes on.",
  };
}

function stop(task: TaskState, { by, at, hindrance }: CommandFacts): Obeyed {
  if (task.status === "done") return only("The task is done already.");
  const ablation = ablationOrderOf(task);
  const closed = ablation ? closeAblation(task, ablation, at) : [];
  if (ablation?.ends) return { records: closed, reply: "The ablation is ended, with what it has measured so far." };
  const resumed = task.status === "running" || hindrance ? [] : [resuming(task, by, at)];
  return {
    records: [...closed, ...resumed, { type: "stopping", at, cause: { code: "by-hand" } }],
    reply: `The task will confirm its result and end, after the work in flight. ${hindrance ?? ""}`.trim(),
  };
}

function budget(task: TaskState, argument: string, { at, ceiling }: CommandFacts): Obeyed {
  if (argument === "") return only(`Spent: ${spendLine(task)}. To change it: ${spell(task, "budget 80 rounds")}.`);
  const changed = changedBudget(task.budget, argument);
  if (ceiling) checkCeiling(task.budget, changed, ceiling);
  checkPlan(task.settings, changed);
  const records: LedgerRecord[] = [{ type: "budgeted", at, budget: changed, byHand: true }];
  const canGoOn = task.status !== "running" && (task.status !== "done" || !overReason(foldAll(task, records)));
  const waitsForResume = searchingOn(foldAll(task, records), "", at).length > 0;
  const isConfirming = task.search.ending?.cause || ablationOrderOf(task)?.ends;
  const ending = isConfirming && !waitsForResume ? " The result is being confirmed first." : "";
  const next =
    canGoOn || waitsForResume || ending
      ? `${ending} To go on${ending && " afterwards"}: ${spell(task, "resume")}.`
      : "";
  return {
    records,
    reply: `The budget is now ${describeBudget({ ...changed, usd: usdLimitOf({ ...task, budget: changed }) })}.${next}`,
  };
}

/** Without a text of its own, the command means the newest guidance. */
export function pin(task: TaskState, text: string, { by: author, at }: CommandFacts): Obeyed {
  const id = `pin-${hashOf(text)}`;
  const guidance = text === "" ? task.steering.latest : { id, source: id, author, text, at };
  if (!guidance)
    throw new InputError(`There is no guidance to pin. Write it after the command: ${spell(task, "pin TEXT")}.`);
  return pinGuidance(task, guidance, at);
}

export function pinGuidance(task: TaskState, guidance: Guidance, at: string): Obeyed {
  if (pinnedOf(task).filter(({ source }) => source !== guidance.source).length >= MAX_PINNED)
    throw new InputError(
      `${MAX_PINNED} pieces of guidance are pinned. Take one back first, with ${spell(task, "unpin N")}.`,
    );
  return {
    records: [{ type: "guided", at, guidance: [{ ...guidance, pinned: true }], cursors: {} }],
    reply: `Every round now gets "${oneLine(guidance.text, 100)}". To take it back: ${spell(task, "unpin")}.`,
  };
}

export function unpin(task: TaskState, argument: string, { at }: CommandFacts): Obeyed {
  const pinned = pinnedOf(task);
  if (pinned.length === 0) throw new InputError("Nothing is pinned.");
  const all = /^all\b/i.test(argument) || (argument === "" && pinned.length === 1);
  const chosen = all
    ? pinned
    : pinned.filter((_, index) => index + 1 === Number.parseInt(argument.replace("#", ""), 10));
  if (chosen.length === 0) {
    const list = pinned.map(({ text }, index) => `${index + 1} is "${oneLine(text, 60)}"`).join(", ");
    throw new InputError(`Write ${spell(task, "unpin all")}, or name one by its number: ${list}.`);
  }
  return {
    records: [{ type: "guided", at, guidance: [], withdrawn: chosen.map(sourceOf), cursors: {} }],
    reply: `Unpinned ${plural(chosen.length, "piece")} of guidance.`,
  };
}
