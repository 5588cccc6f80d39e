import { Meter } from "../agents/meter.ts";
import { type Context, SILENT } from "../base/system/host.ts";
import type { Executor } from "../evaluation/executor.ts";
import { NO_SPEND } from "../records/budget.ts";
import { isFailure, type Measurement } from "../records/measurement.ts";
import { isTimed } from "../search/one-seed.ts";
import { isCrash } from "../search/verdict.ts";
import type { LaneState } from "../state/state.ts";
import type { Job } from "./job.ts";

/** Work for one device, to be done through the job that it is given. That job's meter knows the turn's waits. */
export type Turn = (job: Job) => Promise<void>;

/** In place of a turn: there are no more, or none for this device while the others are at work. */
export type Rest = "end" | "fewer";

/** Runs that together want a little more than all the processors hardly slow each other. */
const MOST_CPU_SHARE = 1.1;

/** How many of this task's runs may go on at once, if each takes this much memory. */
async function widthOf({ task: { settings }, executor }: Job, memoryMb: number | undefined): Promise<number> {
  const width = await executor.width(memoryMb);
  // Runs would share these folders. Whoever has asked for lanes has allowed for that.
  const sharing = settings.sandbox.write.length > 0 ? settings.lanes : width;
  return Math.min(width, sharing, settings.maxLanes ?? width);
}

/**
 * How many runs that prove a result may go on at once. On one machine they slow each other down. That would pass for a
 * gain or a loss in a time or a speed, and in any score of a script that trains until its time is up.
 */
export async function provingWidth(job: Job): Promise<number> {
  const { task } = job;
  const { metric = "", limits } = task.settings.evaluation;
  // The baseline's code is run too, and may need far more than the result.
  const most = (key: "peakMemoryMb" | "cpuShare") =>
    Math.max(...[task.branch.baseline, task.branch.incumbent].map((run) => run?.resources?.[key] ?? 0));
  const width = await widthOf(job, most("peakMemoryMb"));
  if (job.executor.keepsApart) return width;
  const limited = Object.keys(limits).filter((name) => !name.endsWith("memory_mb"));
  if ([metric, ...limited].some((name) => isTimed(task, name))) return 1;
  return Math.max(1, Math.min(width, Math.floor(MOST_CPU_SHARE / most("cpuShare"))));
}

/** Whether a run failed in a way that the runs beside it may have caused, by taking its time, its memory or its port. */
export function mayBeCrowded({ executor }: Job, { measurement }: { measurement: Measurement }): boolean {
  const failure = measurement.checks.find(isFailure);
  if (!failure || executor.keepsApart) return false;
  return failure.kind === "limit" || failure.status === "timed-out" || (isCrash(failure) && !failure.diverged);
}

/** Whether a person has paused, ended or given an order to the task since it was as `before`. */
export function isWantedBack(before: LaneState, now: LaneState): boolean {
  const isOrdered = now.steering.orders.some(({ id }) => !before.steering.orders.some((order) => order.id === id));
  return now.status !== "running" || !now.lease || isOrdered;
}

/**
 * Takes turns from `next` until it ends them, on as many devices of the hardware `on` as are free, and at most `most` at
 * once. `next` is called when a device has been found, one call at a time. The time on every device counts as the job's,
 * and the time in a queue does not.
 */
export async function sideBySide(
  job: Job,
  { most, on }: { most: number; on: string | undefined },
  next: () => Promise<Turn | Rest>,
): Promise<void> {
  const { context } = job.checkout;
  const over = new AbortController();
  const waiting = AbortSignal.any([over.signal, context.signal]);
  let asked: Promise<Turn | Rest> = Promise.resolve("end");

  /** `begin` gives a turn its meter, and what stops that. */
  const takeTurns = async (executor: Executor, begin: () => { meter: Meter; end?(): void }): Promise<void> => {
    while (!waiting.aborted) {
      const devices = await executor.reserve(waiting, on).catch((error: unknown) => {
        if (!waiting.aborted) throw error;
      });
      if (!devices) return;
      const { meter, end } = begin();
      try {
        asked = asked.then(() => (waiting.aborted ? "end" : next()));
        const turn = await asked;
        if (turn === "fewer") return;
        if (turn === "end") over.abort();
        else await turn({ ...job, executor, meter });
      } finally {
        end?.();
        await devices.release();
      }
    }
  };
  const beside = async (place: number): Promise<void> => {
    let current: Meter | undefined;
    const timed: Context = {
      host: context.host,
      signal: context.signal,
      observer: SILENT,
      begin: (phase) => current?.begin(phase),
      charge: (seconds) => job.meter.note(Symbol(), { ...NO_SPEND, seconds }),
    };
    const executor = await job.executor.beside(place, timed);
    const begin = () => {
      const key = Symbol();
      const meter = new Meter((spend) => job.meter.note(key, spend));
      current = meter;
      const end = () => {
        job.meter.note(key, meter.spend);
        meter.stop();
      };
      return { meter, end };
    };
    await takeTurns(executor, begin).finally(() => executor.close());
  };

  // After a failure the runs that have begun still finish, since they are paid for and a later attempt can use them.
  const endingAll = (work: Promise<void>) =>
    work.catch((error: unknown) => {
      over.abort();
      throw error;
    });
  const width = await widthOf(job, job.task.branch.incumbent?.resources?.peakMemoryMb);
  const places = Array.from({ length: Math.min(most, width) - 1 }, (_, index) => index + 1);
  const others = Promise.allSettled(places.map((place) => endingAll(beside(place))));
  const first = await Promise.allSettled([endingAll(takeTurns(job.executor, () => job))]);
  const endWait = places.length > 0 ? job.meter.begin("waiting") : undefined;
  const failure = [...first, ...(await others.finally(endWait))].find((it) => it.status === "rejected");
  if (failure) throw failure.reason;
  context.signal.throwIfAborted();
}
