import { durationMs } from "../base/duration.ts";
import { isMeasured } from "../config/numbers.ts";
import type { Curves } from "../reading/series.ts";
import {
  allPassed,
  type Check,
  checkRange,
  isFailure,
  type Measurement,
  machineName,
  sameHardware,
  type Testbed,
} from "../records/measurement.ts";
import { rescaled } from "../state/parts/branch.ts";
import { referenceIn } from "../state/parts/hardware.ts";
import { type LaneState, lanesOf, oriented, type TaskState } from "../state/state.ts";
import { firstRun, isBeyondNoise, moveIncumbent } from "../stats/belief.ts";
import { capped, sum } from "../stats/sample.ts";
import { planOf, secondsForAgent } from "./plan.ts";
import { inHindsight } from "./stopping/rule.ts";
import { adding, isCrash, type Judgement, judge } from "./verdict.ts";

// A task has one hardware of its own, that of the incumbent's measurement, and all that it believes is about that one.
// A candidate may land on other hardware. There it can lose, to a reference run of the incumbent, but it cannot win:
// a winner is run again on the task's own. So no keep moves a level, a limit or a chart to another scale.

/** How much slower than the task's own any other hardware is taken to be, at worst. */
const SLOWER = 4;

export const isOwnHardware = ({ branch: { incumbent } }: TaskState, testbed: Testbed): boolean =>
  !incumbent || sameHardware(incumbent.testbed, testbed);

/** The incumbent's run on this hardware, if it has had one. */
export const incumbentOn = (task: TaskState, testbed: Testbed): Measurement | null =>
  isOwnHardware(task, testbed)
    ? task.branch.incumbent
    : (referenceIn(task.hardware, task.branch.head, testbed) ?? null);

/** Whether any number is compared with an earlier run's, so that hardware matters. */
export function comparesNumbers({ settings: { evaluation }, branch }: TaskState): boolean {
  const bounds = Object.values(evaluation.limits).flatMap(({ min, max }) => [min, max]);
  return branch.incumbent !== null && (evaluation.metric !== undefined || bounds.some((it) => typeof it === "string"));
}

/** Whether a round's candidate may run on any hardware. `spentSeconds` are the round's so far. */
export function mayRunAnywhere(task: LaneState, spentSeconds: number): boolean {
  const { metric, timeout } = task.settings.evaluation;
  const { references } = task.hardware;
  // No run can be asked to avoid one hardware, so if the incumbent fails on any, candidates stay on the task's own.
  if (!metric || references.some((it) => it.commit === task.branch.head && !allPassed(it.measurement))) return false;
  // One run on the task's own is set aside for each round. The two elsewhere must not come out of the claim's hours.
  const atWorst = Math.min(SLOWER * planOf(task).runSeconds, durationMs(timeout) / 1000);
  return secondsForAgent(task) - spentSeconds >= 2 * atWorst * lanesOf(task);
}

/** The task as it would be on this hardware. Null unless the incumbent has passed there. */
export function seenOn<Task extends TaskState>(task: Task, testbed: Testbed): Task | null {
  if (isOwnHardware(task, testbed)) return task;
  const { branch, search, settings } = task;
  const [reference, level] = [incumbentOn(task, testbed), search.belief.incumbent?.level];
  if (!reference || reference.metric === null || !allPassed(reference) || !level) return null;
  // A seed that was lucky on the task's own hardware was lucky there too. A level that has shifted since is no luck.
  const luck = oriented(settings.evaluation, branch.incumbent?.metric ?? 0) - level.mean;
  const isShared = reference.seed === branch.incumbent?.seed && !isBeyondNoise(search.belief, luck, 1);
  const mean = capped(oriented(settings.evaluation, reference.metric) - (isShared ? luck : 0));
  return {
    ...task,
    branch: { ...branch, incumbent: reference, baseline: rescaled(branch, reference) },
    search: { ...search, belief: { ...moveIncumbent(search.belief), incumbent: firstRun(reference.seed, mean) } },
  };
}

const ranOutOfTime = ({ checks, stopped }: Measurement): boolean =>
  checks.some(({ status }) => status === "timed-out") || (stopped?.code === "too-slow" && stopped.limit === "timeout");

/** Whether the verdict on a run depends on a number that other hardware may change. */
export function needsReference(run: Measurement): boolean {
  const failure = run.checks.find(isFailure);
  if (run.stopped) return run.stopped.code !== "diverged";
  return !failure || failure.kind === "limit" || ranOutOfTime(run);
}

const runSecondsOf = (run: Measurement | null): number =>
  sum(run?.checks.filter(({ kind }) => kind === "run").map(({ seconds }) => seconds) ?? []);

/** The run with its limits checked again, since those in per cent may have been shares of another hardware's numbers. */
export function limitedBy({ settings, branch }: TaskState, run: Measurement): Measurement {
  if (run.checks.some((check) => check.kind !== "limit" && check.status !== "passed")) return run;
  const again = (check: Check): Check => {
    const range = settings.evaluation.limits[check.name];
    // Of all that a run prints, only what was read without doubt may pass a limit.
    const value = isMeasured(check.name) ? run.metrics[check.name] : run.readings?.[check.name]?.value;
    if (check.kind !== "limit" || !range || value === undefined || check.status === "tampered") return check;
    return { ...check, ...checkRange(check.name, value, range, branch.baseline?.metrics[check.name]) };
  };
  return { ...run, checks: run.checks.map(again) };
}

/** What a run on other hardware comes to. Without a `judgement`, only a run on the task's own can decide. */
export interface Screened {
  on: LaneState;
  measurement: Measurement;
  judgement: Judgement | null;
}

/** Judges a candidate's run on other hardware than the task's own. */
export function screen(task: LaneState, ran: Measurement, curves: Curves, lessCode: boolean): Screened {
  const seen = seenOn(task, ran.testbed);
  const reference = incumbentOn(task, ran.testbed);
  const on = seen ?? task;
  // What was foreseen went by the curves of another hardware.
  const { foreseen: _, ...limited } = seen ? limitedBy(seen, ran) : ran;
  const foreseen = ran.stopped ? null : inHindsight(on, limited, curves);
  const measurement = foreseen && (seen || foreseen.code === "diverged") ? { ...limited, foreseen } : limited;

  const isSlower = runSecondsOf(reference) > runSecondsOf(task.branch.incumbent);
  const failsAnyway =
    reference !== null && !allPassed(reference) && ran.checks.some((it) => isFailure(it) && isCrash(it));
  if ((!seen && needsReference(ran)) || failsAnyway || (ranOutOfTime(ran) && isSlower))
    return { on, measurement, judgement: null };
  const judged = judge(on, measurement, lessCode);
  if (judged.verdict === "kept") return { on, measurement, judgement: null };
  const [there, here] = [seen?.branch.incumbent?.metric ?? null, task.branch.incumbent?.metric ?? null];
  const offset = there === null || here === null ? null : capped(there - here);
  const judgement = adding(judged, { code: "elsewhere", machine: machineName(ran.testbed), offset });
  return { on, measurement, judgement };
}
