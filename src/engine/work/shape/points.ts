import { z } from "zod";
import { awakeMs } from "../../base/system/clock.ts";
import { oneLine } from "../../base/text/text.ts";
import { type Point, pointSchema } from "../../config/tune-space.ts";
import type { Candidate } from "../../job/candidate.ts";
import { ownHardware } from "../../job/hardware.ts";
import { type Job, runOnce, specOf } from "../../job/job.ts";
import { isWantedBack, type Rest, sideBySide, type Turn } from "../../job/side-by-side.ts";
import { watchFor } from "../../job/watch.ts";
import { type Curves, curvesSchema } from "../../reading/series.ts";
import { describeFailure, isFailure, type Measurement, validMetric } from "../../records/measurement.ts";
import { INTERRUPTED, SetbackError } from "../../records/setback.ts";
import { describeStop } from "../../records/stop.ts";
import { describeValues, type SweepCut, type SweepPoint, sweepPointSchema } from "../../records/sweep.ts";
import { secondsForAgent } from "../../search/plan.ts";
import { gainOver } from "../../search/settle.ts";
import { nextPoint, type Opening, seedOfPoint } from "../../search/sweep.ts";
import { isCrash } from "../../search/verdict.ts";
import { formatLevel, type LaneState, roundOf } from "../../state/state.ts";
import { sum } from "../../stats/sample.ts";

/** How often the ledger is read for what a person has said. */
const LISTEN_MS = 2000;

const ranSchema = z.object({ point: sweepPointSchema, failureLog: z.string(), curves: curvesSchema });

export interface Plan {
  /** Tells this sweep's steps from another's in the checkpoint. */
  key: string;
  opening: Opening;
  seconds: number;
  /** The ids of the guidance that the agent had. */
  given: string[];
  /** Whether the code is other than the incumbent's. */
  isEdited: boolean;
  candidateWith(values: Point): Promise<Candidate>;
}

export interface Swept {
  points: SweepPoint[];
  /** Of each point. */
  curves: Curves[];
  cut: SweepCut | undefined;
  /** The end of the first crash's output. */
  failureLog: string;
  /** Values that the policy does not allow. */
  refused: Point | undefined;
}

/** Runs a sweep's points. Each choice and each result is stored at once, so a killed sweep goes on where it was. */
export async function runPoints(job: Job, plan: Plan): Promise<Swept> {
  const { key, opening, seconds, given, isEdited, candidateWith } = plan;
  const { task, checkpoint, meter } = job;
  const { observer } = job.checkout.context;
  const on = await ownHardware(job);
  const stepOf = (what: string, index: number) => `${what} ${index} of sweep ${key}`;
  const chosen: Point[] = [];
  const results = new Map<number, z.infer<typeof ranSchema>>();
  const unfinished: number[] = [];
  for (;;) {
    const values = checkpoint.find(stepOf("values", chosen.length), pointSchema);
    if (!values) break;
    const index = chosen.push(values) - 1;
    const result = checkpoint.find(stepOf("result", index), ranSchema);
    if (result) results.set(index, result);
    else unfinished.push(index);
  }
  if (chosen.length > 0) observer.notice(`Going on with the sweep, of which ${results.size} runs had finished.`);

  const ran = () => chosen.flatMap((_, index) => results.get(index) ?? []);
  const points = () => ran().map(({ point }) => point);
  let heard = { task: await job.lane.latest(), atMs: awakeMs() };
  let cut: SweepCut | undefined;
  let refused: Point | undefined;

  const choose = (): number | SweepCut | null => {
    const values = nextPoint(task, opening, {
      points: points(),
      pending: chosen.filter((_, index) => !results.has(index)),
      secondsLeft: seconds - sum(points().map((point) => point.seconds)),
      searchSecondsLeft: Math.min(task.lease.allowance.seconds, secondsForAgent(heard.task)) - meter.spend.seconds,
    });
    if (values === null || typeof values === "string") return values;
    return chosen.push(checkpoint.put(stepOf("values", chosen.length), values)) - 1;
  };
  const turnFor =
    (index: number, values: Point, commit: string): Turn =>
    async (own) => {
      const [seed, startMs] = [seedOfPoint(task, index), own.meter.nowMs()];
      const spec = { ...specOf(task, commit), seed, on, lineage: { task: task.id, round: roundOf(task) } };
      // A new design may be far behind until it is tuned, and the optimiser can climb only on scores.
      const watch = watchFor(job, seed, isEdited ? ["hopeless"] : []);
      const { measurement, curves } = await runOnce(own, stepOf("run", index), spec, watch);
      // A run that was found finished after a kill has taken no time now.
      const spent = Math.max(
        (own.meter.nowMs() - startMs) / 1000,
        sum(measurement.checks.map((check) => check.seconds)),
      );
      const point = {
        values,
        seed,
        ...outcomeOf(measurement),
        seconds: Number(spent.toFixed(3)),
        hopeless: isEdited ? undefined : fateIfHopeless(task, measurement),
      };
      results.set(
        index,
        checkpoint.put(stepOf("result", index), { point, failureLog: measurement.failureLog, curves }),
      );
      const outcome = point.metric === null ? point.ending : formatLevel(task, point.metric);
      observer.notice(
        `Sweep of round ${roundOf(task)}, run ${index + 1} of ${opening.request.runs}: ${outcome}, with ${describeValues(values)}.`,
      );
    };

  const next = async (): Promise<Turn | Rest> => {
    if (awakeMs() - heard.atMs > LISTEN_MS) heard = { task: await job.lane.latest(), atMs: awakeMs() };
    const held = isSteered(task, heard.task, given) ? "person" : !job.hasTime("runs") && "job";
    const index = held || (unfinished.shift() ?? choose());
    // There may be time for one more once the runs in flight have ended.
    if (index === "hours" && chosen.length > results.size) return "fewer";
    const values = typeof index === "number" ? chosen[index] : undefined;
    if (typeof index === "string") cut = index;
    if (typeof index !== "number" || !values) return "end";
    const candidate = await candidateWith(values);
    if (candidate.kind === "ready") return turnFor(index, values, candidate.commit);
    [cut, refused] = ["policy", values];
    return "end";
  };
  // Nothing is known of an edit's run time, or whether it runs at all, so its first point goes alone.
  if (isEdited) await sideBySide(job, { most: 1, on }, async () => (results.size > 0 ? "end" : next()));
  if (!cut) await sideBySide(job, { most: opening.request.runs - results.size, on }, next);
  // The agent's work stays in the journal, so the sweep is made when the task goes on.
  if (results.size === 0 && heard.task.status === "paused") throw new SetbackError(INTERRUPTED);
  const failureLog = ran().find(({ point }) => point.ending === "crashed")?.failureLog ?? "";
  return { points: points(), curves: ran().map(({ curves }) => curves), cut, failureLog, refused };
}

/** A sweep may take hours, and a person who stops or steers the task is not kept waiting for it. */
function isSteered(before: LaneState, now: LaneState, given: string[]): boolean {
  const hasNews = now.steering.guidance.some(({ id }) => !given.includes(id));
  return hasNews || now.search.stopping !== null || isWantedBack(before, now);
}

function fateIfHopeless(task: LaneState, measurement: Measurement): SweepPoint["hopeless"] {
  if (measurement.stopped?.code === "hopeless") return "stopped";
  if (measurement.foreseen?.code !== "hopeless") return undefined;
  return gainOver(task, measurement) > 0 ? "won" : "lost";
}

function outcomeOf(measurement: Measurement): Pick<SweepPoint, "ending" | "metric" | "detail"> {
  const { checks, foreseen } = measurement;
  const stopped = measurement.stopped ?? (checks.some(isFailure) ? foreseen : undefined);
  if (stopped) return { ending: "stopped", metric: null, detail: describeStop(stopped) };
  const failure = checks.find(isFailure);
  if (!failure) return { ending: "measured", metric: validMetric(measurement) };
  return {
    ending: isCrash(failure) ? "crashed" : "failed",
    metric: null,
    detail: oneLine(describeFailure(failure), 200),
  };
}
