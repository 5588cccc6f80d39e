import { formatSeconds } from "../../base/duration.ts";
import { present, sentences } from "../../base/text/blocks.ts";
import { formatUsd, listSome, plural } from "../../base/text/text.ts";
import { UNITS, type Unit } from "../../config/amount.ts";
import { limitsOf, usdLimitOf } from "../../config/limits.ts";
import type { Budget } from "../../config/schema.ts";
import { budgetLeft, type Spend } from "../../records/budget.ts";
import type { Purpose, Wait } from "../../records/lease.ts";
import { countPassed, type Measurement, passedOf } from "../../records/measurement.ts";
import { budgetIn } from "../../records/reasons.ts";
import { nextWork } from "../../search/next.ts";
import { pairsWanted } from "../../search/plan.ts";
import {
  baselineOf,
  bestOf,
  cooldownOf,
  formatLevel,
  formatShift,
  holdsKeep,
  isDrafting,
  type LaneState,
  oriented,
  overwrittenIn,
  phaseOf,
  retryAt,
  roundOf,
  spell,
  type TaskState,
  undoneRounds,
} from "../../state/state.ts";
import { sum } from "../../stats/sample.ts";

// Plain sentences about a task, shared by the terminal and GitHub.

export function resultLine(task: TaskState): string {
  const { baseline, incumbent } = task.branch;
  if (isDrafting(task)) return "No round runs until a writer has approved an evaluator.";
  if (!baseline || !incumbent)
    return task.build ? `The project is being built: ${passedOf(task.build.measurement)}.` : "No baseline yet.";
  const built = task.build ? `Built in ${plural(task.build.kept, "kept round")}. ` : "";
  return built + searchLine(task, baseline, incumbent);
}

function searchLine(task: TaskState, baseline: Measurement, incumbent: Measurement): string {
  const { settings } = task;
  const { tally } = task.progress;
  const { movedByOthers } = task.branch;
  const { metric, direction, target } = settings.evaluation;
  if (!metric) return `${passedOf(incumbent)}; at the baseline, ${countPassed(baseline)} of ${baseline.checks.length}.`;
  const aim = `${direction === "minimize" ? "lower" : "higher"} is better${target === undefined ? "" : `, target ${target}`}`;
  if (tally.kept === 0) {
    const fates = failuresOf(task);
    return `${metric} is ${formatLevel(task, baselineOf(task))} at the baseline (${aim}). Nothing is kept${fates.length > 0 ? `: ${fates.join(", ")}` : ""}.`;
  }
  const [reverted, pruned] = [undoneRounds(task, "reverted"), undoneRounds(task, "pruned")];
  const overwritten = [...overwrittenIn(task).keys()];
  const gone = Object.entries({ reverted, pruned, overwritten }).flatMap(([how, { length }]) =>
    length > 0 ? [`${length} ${how}`] : [],
  );
  const undone = gone.length > 0 ? `, of which ${gone.join(" and ")}` : "";
  const theirs =
    movedByOthers === 0
      ? ""
      : ` That includes a change of ${formatShift(task, movedByOthers)} that people made, not the agent.`;
  const shifted = oriented(settings.evaluation, sum(task.search.belief.shifts.map(({ by }) => by)));
  const machine = shifted === 0 ? "" : ` That includes the machine's shift of ${formatShift(task, shifted)}.`;
  if (!holdsKeep(task))
    return `${metric} was ${formatLevel(task, baselineOf(task))} at the baseline (${aim}), with ${plural(tally.kept, "kept round")}${undone}.`;
  return `By the search's estimate, ${metric} went from ${formatLevel(task, baselineOf(task))} to ${formatLevel(task, bestOf(task))} (${aim}), with ${plural(tally.kept, "kept round")}${undone}.${theirs}${machine}`;
}

/** Such as "3 discarded" and "1 crashed". A round that was requeued has not failed. */
export function failuresOf({ progress }: TaskState): string[] {
  const counts = { ...progress.tally, kept: 0, discarded: progress.tally.discarded - progress.requeued };
  return Object.entries(counts).flatMap(([verdict, count]) => (count > 0 ? [`${count} ${verdict}`] : []));
}

/** An unknown cost is never shown as none. Empty if no model was used. */
export function costLine(
  { usd, tokens, usdUnknown, usdHeld }: Spend,
  budget: Pick<Budget, "usd" | "tokens"> = {},
): string {
  const count = (amount: number) => amount.toLocaleString("en-US");
  const money = usdUnknown && usd === 0 ? "model cost unknown" : `${usdUnknown ? "at least " : ""}${formatUsd(usd)}`;
  const held = usdHeld > 0 ? `, counted as ${formatUsd(usd + usdHeld)}` : "";
  return present(
    (tokens > 0 || budget.tokens) && `${count(tokens)}${budget.tokens ? ` of ${count(budget.tokens)}` : ""} tokens`,
    (usd > 0 || usdUnknown || budget.usd) && `${money}${budget.usd ? `${held} of ${formatUsd(budget.usd)}` : ""}`,
  ).join(", ");
}

export function spendLine(task: TaskState): string {
  const { budget, progress, cost } = task;
  const limits = { usd: usdLimitOf(task), tokens: budget.tokens };
  const time = `${formatSeconds(cost.spent.seconds)} of ${plural(budget.hours, "hour")}`;
  return present(`${progress.rounds} of ${plural(budget.rounds, "round")}`, time, costLine(cost.spent, limits)).join(
    ", ",
  );
}

/** The raise that all advice suggests for a spent budget. Work in flight may have passed the limit, so it covers that too. */
export function raiseOf(task: TaskState, cause = task.stop?.cause): { amount: string; flag: string } | null {
  const spent = budgetIn(cause);
  if (!spent) return null;
  const { name, key, raise } = spent;
  const over = Math.max(0, -budgetLeft(task)[name]) / (name === "hour" ? 3600 : 1);
  const by = raise * (1 + Math.round(over / raise));
  const total = Number(((limitsOf(task.budget)[key] ?? 0) + by).toPrecision(12));
  return { amount: `+${by} ${key}`, flag: `--${key} ${total}` };
}

/** Follows the advice to raise a spent budget, which a comment cannot do by default. */
export function ceilingHint({ issue, stop, budget }: TaskState): string {
  const unit = budgetIn(stop?.cause)?.key;
  if (issue === null || !unit || (budget.ceiling?.[unit] ?? 0) > (limitsOf(budget)[unit] ?? 0)) return "";
  return ` That works only once the configuration on the default branch has a higher budget.ceiling.${unit}.`;
}

/** Why a running task is idle, and until when. Empty if it is not. */
export function waitLine(task: TaskState): string {
  const until = task.lanes.leases.length > 0 ? null : retryAt(task);
  const wait = waitOf(task);
  if (!until) return wait ? describeWait(wait) : "";
  const why = task.lanes.deferred?.reason ?? task.lanes.faults?.last.reason.replace(/\.$/, "");
  return `Waiting until ${until.slice(0, 10)} ${until.slice(11, 19)} UTC: ${why}.`;
}

/** What a running task with no job waits for, among the limits that it shares with others. */
export const waitOf = ({ status, lanes }: TaskState): Wait | null =>
  status === "running" && lanes.leases.length === 0 ? lanes.waiting : null;

function describeWait(wait: Wait): string {
  switch (wait.for) {
    case "lane":
      return "Waiting for a place under max-lanes. The repository's other tasks hold them all.";
    case "reservation":
      return `Waiting for another task's round to end: what is left of the repository's daily ${wait.budget} budget is reserved for it.`;
    case "bill":
      return `Waiting until midnight UTC, or until the cost of a lost job or of the dream is known: what is left of the repository's daily ${wait.budget} budget is held for it.`;
  }
}

/** What a lane is doing. Of a task as a whole, what its lanes are doing, or what comes next. */
export function workName(task: LaneState): string {
  const named = (task.lease ? [task.lease] : task.lanes.leases).flatMap(({ holder }) => holder?.work ?? []);
  if (named.length > 0) return listSome(named, 6);
  const purpose = task.lease?.holder?.purpose ?? nextWork(task).purpose;
  const { ending } = task.search;
  const names: Record<Purpose, string> = {
    clarify: "the intent",
    draft: "the evaluator's draft",
    "plan-build": "the build's plan",
    "end-build": "the build's end",
    baseline: "the baseline",
    repeat: `the repeat of the ${task.progress.tally.kept === 0 ? "baseline" : "incumbent"}`,
    round: `round ${roundOf(task)}`,
    revisit: `round ${roundOf(task)}`,
    combine: "the winners together",
    revert: "the revert",
    refresh: "the new plan",
    prune: ending && !task.search.belief.inquiry ? "the pruning" : "the check on the keeps",
    audit: "the review of the result",
    drop: "the pruning",
    ablate: "the ablation",
    claim: `the claim's seed ${(ending?.pairs.length ?? 0) + 1} of ${ending && pairsWanted(task, ending)}`,
  };
  return names[purpose];
}

/** Where the task is on the ladder. */
export function phaseLine(task: TaskState): string {
  const { dry, refresh } = task.ladder;
  const cooldown = cooldownOf(task);
  return sentences(
    `Phase: ${phaseOf(task)}${dry > 0 ? `, with no keep in ${plural(dry, "round")}` : ""}.`,
    refresh && `The last new plan came after round ${refresh.afterRound} (${refresh.reason}).`,
    cooldown > 0 && `Cooldown: ${plural(cooldown, "round")} until the next may come.`,
  );
}

/** A fix is one line of advice. Any further lines are settings to choose from. */
export function fixOf({ stop }: TaskState): { advice: string; settings: string } {
  const [advice = "", ...settings] = (stop?.fix ?? "").split("\n");
  return { advice, settings: settings.join("\n") };
}

export function standingLine(task: TaskState): string {
  if (task.stop) return `The task is ${task.status}: ${task.stop.reason.replace(/\.$/, "")}.`;
  return `${waitLine(task) || `Working on ${workName(task)}.`} ${phaseLine(task)}`;
}

export const describeBudget = (budget: Budget): string =>
  UNITS.flatMap((unit) => (budget[unit] === undefined ? [] : describeAmount(unit, budget[unit]))).join(", ");

export function describeAmount(unit: Unit, amount: number): string {
  return unit === "usd" ? formatUsd(amount) : plural(Number(amount.toFixed(2)), unit.slice(0, -1));
}

/** The two answers to a task that has paused because an agent withdrew a keep. Empty for any other task. */
export function withdrawalAdvice(task: TaskState): string {
  const cause = task.stop?.cause;
  if (cause?.code !== "withdrawal") return "";
  return `Read round ${cause.round}. If the agent is right, undo it with ${spell(task, `revert ${cause.round}`)}. If not, go on with ${spell(task, "resume")}.`;
}
