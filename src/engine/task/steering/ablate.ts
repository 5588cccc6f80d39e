import { formatSeconds } from "../../base/duration.ts";
import { InputError } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { sentences } from "../../base/text/blocks.ts";
import { oneLine, plural } from "../../base/text/text.ts";
import type { LedgerRecord } from "../../records/records.ts";
import { ablationRunSeconds, budgetSecondsLeft, isExact, keepsFor, SEEDS, stillToRun } from "../../search/ablation.ts";
import { heldRounds } from "../../search/credit.ts";
import { ablationOf, ablationOrderOf, spell, type TaskState } from "../../state/state.ts";
import { sum } from "../../stats/sample.ts";
import { type CommandFacts, type Obeyed, onceResumed } from "./command-facts.ts";

/** Throws an InputError unless the task has a result whose keeps can be measured. */
export function requireKeeps(task: TaskState): void {
  if (!task.settings.evaluation.metric)
    throw new InputError("This task has no metric, so there is no gain to share among its keeps.");
  if (task.branch.movedTo)
    throw new InputError(
      `The branch has moved since it was measured. Measure it first, with ${spell(task, "resume")}.`,
    );
  if (heldRounds(task).length === 0)
    throw new InputError("The result holds no kept change, so there is nothing to leave out.");
}

function seedsIn(task: TaskState, argument: string): number | undefined {
  if (argument === "") return undefined;
  const seeds = Number(/^(?:(?:--)?seeds[ =:]*)?(\d{1,9})(?: seeds?)?\.?$/i.exec(argument)?.[1]);
  if (seeds >= 1 && seeds <= LIMITS.seeds) return seeds;
  const example = spell(task, task.issue === null ? "ablate --seeds 5" : "ablate 5 seeds");
  throw new InputError(
    `"${oneLine(argument, 40)}" is no number of seeds from 1 to ${LIMITS.seeds}. Write, say, ${example}.`,
  );
}

/** Orders an ablation. A finished task runs for it alone, and then ends as it had. */
export function ablate(task: TaskState, argument: string, { by, at, hindrance, ceiling }: CommandFacts): Obeyed {
  const asked = seedsIn(task, argument);
  requireKeeps(task);
  const waiting = ablationOrderOf(task);
  const keeps = keepsFor(task).length;
  const runsFor = (seeds: number) => sum(stillToRun(task, { seeds, keeps }).map(({ rounds }) => rounds.length + 1));
  const secondsFor = (seeds: number) => runsFor(seeds) * ablationRunSeconds(task);
  const isDeclaredExact = task.search.belief.declaredNoise === 0;
  const seeds = isDeclaredExact ? 1 : (asked ?? waiting?.seeds ?? (isExact(task) ? 1 : SEEDS.usual));
  if (runsFor(seeds) === 0 && !waiting && ablationOf(task))
    return { records: [], reply: "This result has been ablated, and no run is left to make." };

  // A local task may have lost its driver, so there the order is always given again.
  if (task.issue !== null && waiting?.seeds === seeds && waiting.keeps === keeps)
    return { records: [], reply: `That ablation has been ordered already.${onceResumed(task)}` };

  // On the command line a number of seeds is the person's own word, as a budget is.
  const isOwnWord = ceiling === null && (asked !== undefined || waiting?.pastBudget === true);
  const secondsLeft = budgetSecondsLeft(task);
  const hoursLeft = `${secondsLeft > 0 ? formatSeconds(secondsLeft) : "nothing"} is left of the task's budget of ${plural(task.budget.hours, "hour")}`;
  if (secondsFor(seeds) > secondsLeft && !isOwnWord) {
    const fitting = Array.from({ length: seeds }, (_, fewer) => fewer).findLast(
      (it) => runsFor(it) > 0 && secondsFor(it) <= secondsLeft,
    );
    const fewer = fitting ? `Ask for ${plural(fitting, "seed")}, or raise` : "Raise";
    throw new InputError(
      `On ${plural(seeds, "seed")} that would take about ${formatSeconds(secondsFor(seeds))}, and ${hoursLeft}. ${fewer} that with ${spell(task, "budget")}. To go past it, run "loopwright ablate --seeds ${seeds}" on the command line.`,
    );
  }
  const isDone = task.status === "done";
  if (isDone && hindrance) throw new InputError(hindrance);
  const seconds = isOwnWord ? Math.max(secondsLeft, 2 * secondsFor(seeds)) : secondsLeft;
  const pastBudget = seconds > secondsLeft;
  const ends = isDone ? task.stop?.cause : waiting?.ends;
  const ordered: LedgerRecord = {
    type: "ordered",
    at,
    order: { kind: "ablate", by, seeds, keeps, seconds, pastBudget, ends },
  };
  const left = heldRounds(task).length - keeps;
  const reply = sentences(
    `The result will be run with and without ${keeps === 1 ? "its keep" : `each of ${keeps} keeps`}, on ${plural(seeds, "fresh seed")}${isDeclaredExact ? ", since the evaluation is exact" : ""}.`,
    left > 0 && `The ${plural(left, "keep")} with the smallest estimates will not be.`,
    `That takes about ${plural(runsFor(seeds), "run")} and ${formatSeconds(secondsFor(seeds))}, and is ended after ${formatSeconds(seconds)}.`,
    pastBudget && `Since you gave the number of seeds, it may go past the budget: ${hoursLeft}.`,
    task.search.ending && "The claim comes first.",
  );
  // The resume takes in nothing from the default branch, so the runs are made as the claim's were.
  return isDone
    ? { records: [{ type: "resumed", at, by }, ordered], reply }
    : { records: [ordered], reply, waits: onceResumed(task) };
}
