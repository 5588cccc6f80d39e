import { awakeMs } from "../base/system/clock.ts";
import { followed, type Handle, type Run, type Watch } from "../evaluation/executor.ts";
import { INTERRUPTED, SetbackError } from "../records/setback.ts";
import type { Job } from "./job.ts";

/** How often the ledger is read while a run is queued: at first, and after a long wait. */
const [FIRST_LISTEN_MS, SLOWEST_LISTEN_MS] = [2000, 60_000];
/** A runner's job that is short of time hands a queued run on, but not so soon that jobs do nothing else. */
const LEAST_STAY_MS = 10 * 60_000;

const GLIMPSE_MS = 1000;

/** Waits for one of a job's runs, which `judge` may stop. */
export function followRun(job: Job, handle: Handle, judge: Watch | undefined): Promise<Run | null> {
  let shownMs = Number.NEGATIVE_INFINITY;
  const showing: Watch = (curves, seconds, testbed) => {
    if (awakeMs() - shownMs >= GLIMPSE_MS) {
      shownMs = awakeMs();
      job.onRun?.(handle.id, { curves, seconds });
    }
    return judge?.(curves, seconds, testbed) ?? null;
  };
  // Reading a run's curves takes processor time from it, so that is done only for somebody who looks.
  const watch = job.onRun ? showing : judge;
  const run = handle.far
    ? followFar(job, handle, watch)
    : followed(job.executor, handle, job.checkout.context.signal, { watch });
  return run.finally(() => job.onRun?.(handle.id, null));
}

/** A run that is still queued is called off when a person stops or pauses the task. */
async function followFar(job: Job, handle: Handle, watch: Watch | undefined): Promise<Run | null> {
  const { executor, task, outstanding } = job;
  const { signal } = job.checkout.context;
  const startMs = awakeMs();
  let heard = { atMs: startMs, what: "" };
  const off = new AbortController();
  const onNews = async (what: string, hasBegun: boolean): Promise<void> => {
    const waitedMs = awakeMs() - startMs;
    if (what !== heard.what) outstanding.note(task, handle, what);
    heard.what = what;
    if (hasBegun) return;
    if (awakeMs() - heard.atMs < Math.min(SLOWEST_LISTEN_MS, Math.max(FIRST_LISTEN_MS, waitedMs / 10))) return;
    heard = { atMs: awakeMs(), what };
    const latest = await job.lane.latest();
    // What closes a task goes on after a stop.
    const isStopped = latest.search.stopping?.code === "by-hand" && !job.search.next(latest);
    if (latest.status !== "running" || isStopped) off.abort();
    // The next job on this runner goes on waiting, and the run keeps its place in the queue.
    if (off.signal.aborted || (waitedMs > LEAST_STAY_MS && !job.hasTime("runs"))) throw new SetbackError(INTERRUPTED);
  };
  outstanding.note(task, handle);
  const run = await followed(executor, handle, AbortSignal.any([signal, off.signal]), { watch, onNews });
  // A lost run may still be going on, on a machine that is out of reach.
  if (run) outstanding.forget(handle);
  return run;
}
