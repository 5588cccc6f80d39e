// Estimates of how far work has come, for progress bars. Nothing is decided by them.
import { greatest } from "d3-array";
import { formatSeconds } from "../base/duration.ts";
import { present } from "../base/text/blocks.ts";
import { formatReading } from "../base/text/numbers.ts";
import { oneLine } from "../base/text/text.ts";
import { pairsWanted, planOf, secondsLeft } from "../search/plan.ts";
import { hasEnded, type TaskState } from "../state/state.ts";
import type { Doing } from "./activity.ts";

export interface Outlook {
  /** From 0 to 1. */
  share: number;
  /** Null once it has taken longer than expected. */
  secondsLeft: number | null;
}

const after = (seconds: number, whole: number): Outlook => ({
  share: Math.min(1, seconds / whole),
  secondsLeft: seconds < whole ? whole - seconds : null,
});

/** By the run's own pace where it says how many steps it has, and else by the incumbent's time. */
function runOutlook(task: TaskState, { curves, seconds, atMs }: Doing["runs"][string], nowMs: number): Outlook | null {
  const paced = Object.values(curves).flatMap((points) => {
    const [first, last] = [points[0], points.at(-1)];
    if (first?.step === undefined || last?.step === undefined || !last.of || last.step <= first.step) return [];
    return last.seconds + ((last.seconds - first.seconds) * (last.of - last.step)) / (last.step - first.step);
  });
  const whole = paced[0] || task.branch.incumbent?.checks.find(({ kind }) => kind === "run")?.seconds;
  return whole ? after(seconds + (nowMs - atMs) / 1000, whole) : null;
}

/** Of the lane's slowest run, or of its agent by the earlier rounds'. Null where nothing says how long it takes. */
export function laneOutlook(task: TaskState, doing: Doing, nowMs: number): Outlook | null {
  const runs = Object.values(doing.runs).flatMap((run) => runOutlook(task, run, nowMs) ?? []);
  // Nothing says how long a wait for a device will take.
  const usual =
    doing.isThinking && doing.phase.startsWith("agent") && task.progress.rounds > 0 && planOf(task).ideaSeconds;
  if (usual) return after((nowMs - doing.sinceMs) / 1000, usual);
  return greatest(runs, (run) => run.secondsLeft ?? 0) ?? null;
}

/** Until the claim has ended, if the whole budget is used. Null before the first round, and after the claim. */
export function taskOutlook(task: TaskState): Outlook | null {
  const { budget, progress, search, cost, settings } = task;
  if (progress.rounds === 0 || hasEnded(task)) return null;
  const { claimPairs, claimRunSeconds } = planOf(task);
  // Lanes that overlap are counted once, so this is the pace of all of them together.
  const spent = cost.spent.seconds;
  const rounds = search.ending || search.stopping ? 0 : Math.max(0, budget.rounds - progress.rounds);
  const pairs = search.ending ? pairsWanted(task, search.ending) - search.ending.pairs.length : claimPairs;
  const claim = settings.evaluation.metric ? 2 * Math.max(0, pairs) * claimRunSeconds : 0;
  const searching = Math.max(0, Math.min((rounds * spent) / progress.rounds, secondsLeft(task) - claim));
  return { share: spent / (spent + searching + claim || 1), secondsLeft: searching + claim || null };
}

export const timeLeft = (outlook: Outlook | null): string =>
  outlook?.secondsLeft ? `${formatSeconds(Math.ceil(outlook.secondsLeft))} left` : "";

/** Such as "evaluating, val loss 3.41 at step 1200 of 5000". */
export function describeDoing(task: TaskState | null, { phase, runs }: Doing): string {
  const [run, ...others] = Object.values(runs);
  if (others.length > 0) return `${others.length + 1} runs side by side`;
  const curves = Object.entries(run?.curves ?? {});
  const [name = "", points] = curves.find(([it]) => it === task?.settings.evaluation.metric) ?? curves[0] ?? [];
  const last = points?.at(-1);
  const value = last && `${oneLine(name, 40)} ${last.value === null ? "not finite" : formatReading(last.value)}`;
  const step = last?.step === undefined ? "" : ` at step ${last.step}${last.of ? ` of ${last.of}` : ""}`;
  return present(oneLine(phase, 300), value && value + step).join(", ");
}
