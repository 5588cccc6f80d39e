// GitHub has no timer that can be relied on: a schedule fires hours late, or not at all. So a task's long wait is seen out
// by an alarm, which is a run of the round workflow with no lease. It sleeps on the person's own runner, and goes to the
// back of the queue whenever another job wants that runner.
import { setTimeout as sleep } from "node:timers/promises";
import type { Ledger } from "../engine/ledger/ledger.ts";
import type { TaskState } from "../engine/state/state.ts";
import { type Repository, statusOf, unlessPassing } from "./github/client.ts";
import { dispatchJob, dispatchOf } from "./github/runs.ts";

const NAP_MS = 20_000;
/** Another repository's job cannot be seen in the queue, so an alarm also gives way after this long. */
const TURN_MS = 5 * 60_000;
/** While an older job is queued. It probably wants another runner, but GitHub promises no order. */
const SHORT_TURN_MS = 60_000;
/** An alarm that was queued for longer has found the runner in demand. */
const LONG_QUEUE_MS = 90_000;

export interface Alarm {
  untilMs: number;
  /** It follows one that died. If it dies in its first turn too it gets no successor, since each death costs a hosted job. */
  replaces?: boolean;
}

/** An alarm stands where a lease's id would, so the title of its run tells other alarms when it is due. */
export function alarmIn(lease: string): Alarm | null {
  const [, until, again] = /^wait-(\d{4}-\d\d-\d\dT[\d:]{8}Z)(-again)?$/.exec(lease) ?? [];
  return until ? { untilMs: Date.parse(until), replaces: !!again } : null;
}

export const alarmName = ({ untilMs, replaces }: Alarm): string =>
  `wait-${new Date(untilMs).toISOString().slice(0, 19)}Z${replaces ? "-again" : ""}`;

/** False if GitHub refuses, or cannot be asked now. The caller then sees the wait out itself. */
export async function setAlarm(repository: Repository, task: TaskState, untilMs: number): Promise<boolean> {
  return (await unlessPassing(dispatchJob(repository, task, alarmName({ untilMs })))) === null;
}

export interface Watch {
  repository: Repository;
  ledger: Ledger;
  runId: number | null;
  signal: AbortSignal;
}

/** What an alarm does. True when the time has come or the task has changed, and false once another alarm has taken over. */
export async function standWatch({ repository, ledger, runId, signal }: Watch, untilMs: number): Promise<boolean> {
  const { sha } = ledger.commit;
  const startMs = Date.now();
  const listRuns = runLister(repository);
  for (let naps = 0; Date.now() < untilMs && !signal.aborted; naps++) {
    const listing = await unlessPassing(listRuns());
    const queue = listing && queueIn(listing, ledger.task, runId);
    if (queue?.isReplaced) return false;
    const turnMs = queue?.hasOlder ? SHORT_TURN_MS : TURN_MS;
    const givesWay = queue?.isWanted || (naps === 0 && queue?.wasBusy) || Date.now() - startMs >= turnMs;
    const isNearlyDue = untilMs - Date.now() <= NAP_MS;
    if (givesWay && !isNearlyDue && (await setAlarm(repository, ledger.state, untilMs))) return false;
    await sleepUntil(Math.min(untilMs, Date.now() + NAP_MS), signal);
    await unlessPassing(ledger.refresh());
    if (ledger.lastSeen === null) return false;
    if (ledger.commit.sha !== sha) break;
  }
  return true;
}

/** It ends early, and without an error, when `signal` aborts. A timer may fire a moment before its time. */
export const sleepUntil = (untilMs: number, signal: AbortSignal): Promise<void> =>
  sleep(Math.max(0, untilMs - Date.now()) + 10, undefined, { signal }).catch(() => {});

interface Queue {
  /** A newer alarm has been set for the same task. */
  isReplaced: boolean;
  /** A job has begun to wait for a runner since this one was dispatched. */
  isWanted: boolean;
  /** An older job, which is no alarm, is still queued. */
  hasOlder: boolean;
  /** This job had to wait, and not for another alarm. */
  wasBusy: boolean;
}

interface Listing {
  runs: { id: number; status: string | null; display_title: string; created_at: string }[];
  /** By GitHub's clock, since the runner's may be ahead. */
  nowMs: number;
}

/** Lists the repository's newest runs. An answer of "not modified" does not count against the rate limit. */
function runLister({ octokit, name }: Repository): () => Promise<Listing> {
  let known: (Listing & { etag: string | undefined; readMs: number }) | undefined;
  return async () => {
    const headers = known?.etag ? { "if-none-match": known.etag } : {};
    try {
      const reply = await octokit.rest.actions.listWorkflowRunsForRepo({ ...name, per_page: 50, headers });
      const { etag, date = "" } = reply.headers;
      known = { runs: reply.data.workflow_runs, nowMs: Date.parse(date) || Date.now(), etag, readMs: Date.now() };
    } catch (error) {
      if (!known || statusOf(error) !== 304) throw error;
    }
    return { runs: known.runs, nowMs: known.nowMs + Date.now() - known.readMs };
  };
}

function queueIn({ runs, nowMs }: Listing, task: string, runId: number | null): Queue {
  const own = runs.find(({ id }) => id === runId);
  if (!own) return { isReplaced: false, isWanted: true, hasOlder: false, wasBusy: false };
  const dispatchedMs = Date.parse(own.created_at);
  const others = runs
    .filter((run) => run !== own && run.status !== "completed")
    .map((run) => {
      const { task: of, lease } = dispatchOf(run);
      return { of, alarm: alarmIn(lease), isNewer: run.id > own.id, isQueued: run.status === "queued" };
    });
  return {
    isReplaced: others.some(({ of, alarm, isNewer }) => alarm && of === task && isNewer),
    isWanted: others.some(
      ({ alarm, isNewer, isQueued }) =>
        isQueued && (alarm ? alarm.untilMs <= nowMs && (isNewer || alarm.untilMs > dispatchedMs) : isNewer),
    ),
    hasOlder: others.some(({ alarm, isQueued }) => isQueued && !alarm),
    wasBusy: nowMs - dispatchedMs > LONG_QUEUE_MS && !others.some(({ alarm }) => alarm),
  };
}
