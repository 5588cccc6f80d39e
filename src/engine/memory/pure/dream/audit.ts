import { formatSeconds, HOUR_MS } from "../../../base/duration.ts";
import { sentences } from "../../../base/text/blocks.ts";
import { oneLine } from "../../../base/text/text.ts";
import { limitsOf } from "../../../config/limits.ts";
import { BUDGETS, budgetLeft, leftOf } from "../../../records/budget.ts";
import { holdersOf, type TaskState } from "../../../state/state.ts";
import type { Draft, Entry } from "../entries/draft.ts";
import { awaitsNoTask, daysBetween, describeExpiry, readExpiry } from "../entries/expiry.ts";
import { describeEvidence } from "../entries/render.ts";
import { hasStoppedWinning } from "../entries/standing.ts";
import { queryOf, rank, recallable } from "../recall/recall.ts";
import type { TaskFacts } from "./harvest.ts";
import { contradictionsIn } from "./maintain.ts";

// What the dream tells people. It acts on none of it.

const IDLE_HOURS = 3;
/** A job's token expires after 24 hours, so no job holds a lease for longer. */
const LEASED_HOURS = 24;
/** The step in flight may pass a budget a little. */
const OVERRUN = 1.1;
const REVALIDATE_DAYS = 180;

export interface OpenTask extends TaskFacts {
  intent: string;
  /** When its ledger was last written. */
  writtenMs: number;
  /** Its pull request, while that is open. `conflicts` is null while GitHub has not worked it out. */
  pull: { number: number; conflicts: boolean | null } | null;
}

export interface Finding {
  task: string;
  kind: "stalled" | "waiting for a person" | "conflicting" | "over budget";
  detail: string;
}

export function auditTask({ task, writtenMs, pull }: OpenTask, at: string): Finding[] {
  const findings: Finding[] = [];
  const find = (kind: Finding["kind"], detail: string) => findings.push({ task: task.id, kind, detail });
  const { status, stop } = task;
  const { deferred } = task.lanes;
  const idleMs = Date.parse(at) - Math.max(writtenMs, deferred ? Date.parse(deferred.until) : 0);
  if (status === "running" && idleMs > (holdersOf(task).length > 0 ? LEASED_HOURS : IDLE_HOURS) * HOUR_MS) {
    const fix =
      task.issue === null
        ? `Run "loopwright resume --task ${task.id}".`
        : `Check the runner (${task.settings.runsOn.join(", ")}) and the sweep.`;
    find("stalled", `Nothing has been recorded for ${formatSeconds(idleMs / 1000)}. ${fix}`);
  }
  if (status === "blocked" || status === "paused")
    find("waiting for a person", `It is ${status}: ${sentences(stop?.reason, stop?.fix)}`);
  if (status === "done" && pull)
    find("waiting for a person", `It is done. Merge or close pull request ${pull.number}.`);
  if (pull?.conflicts) find("conflicting", `Pull request ${pull.number} conflicts with ${task.base.branch}.`);
  for (const overrun of overrunsOf(task)) find("over budget", overrun);
  return findings;
}

function overrunsOf(task: TaskState): string[] {
  const whole = leftOf(limitsOf(task.budget));
  const left = budgetLeft(task);
  return BUDGETS.flatMap(({ name }) => {
    const share = 1 - left[name] / whole[name];
    return share > OVERRUN ? `It has used ${Math.round(100 * share)}% of its ${name} budget.` : [];
  });
}

/** What is amiss with people's entries, which only they may change. */
export function auditEntries(draft: Draft): string[] {
  const theirs = draft.entries.filter(({ keeper }) => keeper !== null);
  return [
    ...contradictionsIn(draft).map(
      ([route, deadEnd]) => `${route.id} and ${deadEnd.id} contradict each other. Forget one.`,
    ),
    ...theirs
      .filter(({ results }) => hasStoppedWinning(results))
      .map(({ id }) => `${id} has stopped winning. Forget it if you agree.`),
    ...theirs
      .filter((entry) => awaitsNoTask(entry, draft))
      .map(
        (entry) =>
          `${entry.id} holds ${describeExpiry(entry)}, but no such task has started. Name a task by its issue, or as local-1.`,
      ),
    ...theirs.flatMap(({ id, until, written, text }) => {
      const problem = !until && written && readExpiry(text, draft.today).problem;
      return problem ? `${id}: ${problem}` : [];
    }),
  ];
}

/** The one round that would teach the most for the least, with its evidence. */
export function recommend(draft: Draft, open: OpenTask[]): string {
  const cite = ({ id, text, evidence, source }: Entry) =>
    `"${oneLine(text, 200)}" (${id}; ${evidence.map(describeEvidence).join("; ") || `the word of ${source.name}`})`;
  const entries = recallable(draft);
  for (const { task, intent, history } of open.filter(({ task }) => task.status !== "done")) {
    const route = rank(entries, queryOf(task, intent, history)).find(
      ({ kind, evidence }) => kind === "route" && evidence.every((piece) => piece.task !== task.id),
    );
    if (route) return `In task ${task.id}, try ${cite(route)}. It fits, and has not been tried there.`;
  }
  const routes = draft.entries.filter(({ kind }) => kind === "route").reverse();
  const unproven = routes.find(({ place }) => place === "inbox");
  if (unproven)
    return `In a task like "${unproven.fits}", try ${cite(unproven)}. A gain in a second task would promote it.`;
  const aged = routes.findLast(
    ({ validated }) => validated !== null && daysBetween(validated, draft.today) > REVALIDATE_DAYS,
  );
  if (aged)
    return `In a task like "${aged.fits}", try ${cite(aged)} again. It was last validated on ${aged.validated}.`;
  return "None. No open task has a fitting route left to try, and no route waits for a second measurement.";
}
