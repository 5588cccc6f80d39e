import { allowanceOf, type DayUse, dayOf, leftOf, nextDay, spentReason, useOn } from "./budget.ts";
import type { Obstacle } from "./errors.ts";
import { foldAll } from "./fold.ts";
import type { Cursors, Guidance, LedgerRecord } from "./records.ts";
import { claimOf } from "./search/values.ts";
import { advance, nextWork, secondsForAgent } from "./search/work.ts";
import type { TaskState, UnpostedCheck } from "./state.ts";
import { oneLine } from "./text/inert.ts";

const MAX_UNCHANGED = 5;
const MAX_FAILED = 3;
/** With the back-off below, about a day. */
const MAX_WAITS = 32;
const FIRST_WAIT_MS = 10_000;
const LONGEST_RESET_MS = 8 * 86_400_000;
const LONGEST_WAIT_MS = 3_600_000;
/** A dispatched run takes a moment to be listed. */
const DISPATCH_GRACE_MS = 5 * 60_000;

const UNLIMITED = { seconds: Number.MAX_SAFE_INTEGER, usd: null, tokens: null };

/** What became of the job for the current lease. */
export type RunStatus = { kind: "active" } | { kind: "missing" } | { kind: "ended"; how: string };

export interface GitHubFacts {
  issueOpen: boolean;
  labelled: boolean;
  /** The last time that a writer added the label. Read only for a task that is stopped. */
  relabelled: { id: number; by: string } | null;
  pull: "none" | "open" | "closed" | "merged";
  guidance: Guidance[];
  cursors: Cursors;
  /** A job found that it could not write even the ledger, and left a check run that says so. */
  refusal: Obstacle | null;
}

export interface Snapshot {
  now: string;
  task: TaskState;
  run: RunStatus | null;
  /** What the repository's other tasks have used lately. Read only when there is a daily budget. */
  otherTasks: DayUse[];
  /** Null for a local task. */
  github: GitHubFacts | null;
}

/** Each effect is safe to repeat. They are applied in order. */
export type Effect =
  | { kind: "open-pull" }
  | { kind: "post-check"; check: UnpostedCheck }
  | { kind: "ready-pull" }
  | { kind: "record"; records: LedgerRecord[] }
  /** Takes in what has changed on the default branch while the task was blocked. `fresh`: all of it, the base too. */
  | { kind: "repin"; fresh: boolean }
  | { kind: "dispatch"; lease: string }
  | { kind: "wait"; until: string }
  /** Brings the status comment and the pull request's body up to date. `unrecorded` is a block that the ledger lacks. */
  | { kind: "show"; unrecorded?: Obstacle };

type Step = (task: TaskState, snapshot: Snapshot) => LedgerRecord[];

export function decide(snapshot: Snapshot): Effect[] {
  const { github } = snapshot;
  const publish: Effect[] = snapshot.task.unposted.map((check) => ({ kind: "post-check", check }));
  if (github?.refusal && !isRelabelled(snapshot.task, github)) {
    return [{ kind: "show", unrecorded: github.refusal }];
  }

  let task = snapshot.task;
  const records: LedgerRecord[] = [];
  // An ending with nothing to run opens and closes at once, and a failed try at the target may be followed by the end.
  for (const step of [
    releaseLostLease,
    followGitHub,
    hearGuidance,
    endIfDue,
    endIfDue,
    endIfDue,
    blockIfStuck,
    leaseIfIdle,
  ]) {
    const added = step(task, snapshot);
    records.push(...added);
    task = foldAll(task, added);
  }

  const effects: Effect[] = [];
  if (github?.pull === "none" && github.issueOpen && (task.status !== "done" || task.tally.kept > 0))
    effects.push({ kind: "open-pull" });
  effects.push(...publish);
  if (records.length > 0) effects.push({ kind: "record", records });
  // A claim that this very decision concluded has to be in the ledger before it is shown.
  effects.push(
    ...task.unposted
      .filter((check) => !snapshot.task.unposted.includes(check))
      .map((check): Effect => ({ kind: "post-check", check })),
  );
  if (snapshot.task.status === "blocked" && task.status === "running")
    effects.push({ kind: "repin", fresh: canRepin(snapshot.task) });
  if (task.lease && task.lease.id !== snapshot.task.lease?.id) effects.push({ kind: "dispatch", lease: task.lease.id });
  if (github?.pull === "open" && task.status === "done" && claimOf(task)?.confirmed && !task.pull?.readied)
    effects.push({ kind: "ready-pull" });
  const until = retryAt(task);
  if (until && !task.lease) effects.push({ kind: "wait", until });
  if (github) effects.push({ kind: "show" });
  return effects;
}

/** Until two commits have been compared, a blocked task loses nothing by starting over from a corrected base. */
export const canRepin = ({ status, tally, pushedByOthers, lease, stop }: TaskState): boolean =>
  status === "blocked" && tally.kept + tally.discarded === 0 && !pushedByOthers && !lease && !stop?.resultWaits;

/** When a task that waits for a provider, or for the next day's budget, tries again. */
export function retryAt({ faults, status, deferred, search }: TaskState): string | null {
  if (status !== "running") return null;
  if (deferred) return deferred.until;
  if (faults?.last.kind !== "waiting" || search.ending) return null;
  const backOffMs = Math.min(LONGEST_WAIT_MS, FIRST_WAIT_MS * 2 ** (faults.waiting - 1));
  const resetMs = Math.min(LONGEST_RESET_MS, Date.parse(faults.last.resetAt ?? faults.at) - Date.parse(faults.at));
  return new Date(Date.parse(faults.at) + Math.max(backOffMs, resetMs)).toISOString();
}

const releaseLostLease: Step = ({ lease, issue }, { run, now }) => {
  if (!lease || !run || run.kind === "active") return [];
  if (run.kind === "missing" && Date.parse(now) - Date.parse(lease.at) < DISPATCH_GRACE_MS) return [];
  const fault = {
    // A local process that died was restarted by a person, so it cannot loop.
    kind: issue === null ? ("interrupted" as const) : ("failed" as const),
    reason:
      run.kind === "ended"
        ? `The round's job ended (${run.how}) without a result.`
        : "The dispatched job never appeared.",
    fix: "Read the job's log, and check that the runner is healthy.",
  };
  return [{ type: "lost", at: now, lease: lease.id, fault }];
};

const followGitHub: Step = (task, { github, now: at }) => {
  const { status, settings } = task;
  if (!github || status === "done") return [];
  if (github.pull === "merged" || github.pull === "closed")
    return [{ type: "finished", at, reason: `pull request ${github.pull}` }];
  if (!github.issueOpen) return [{ type: "finished", at, reason: "issue closed" }];
  if (!github.labelled)
    return status === "running" ? [{ type: "paused", at, reason: `the ${settings.label} label was removed` }] : [];
  const { relabelled } = github;
  return relabelled && isRelabelled(task, github)
    ? [{ type: "resumed", at, by: relabelled.by, labelling: relabelled.id }]
    : [];
};

/** Events are told apart by id, since a runner's clock and GitHub's need not agree. */
const isRelabelled = (task: TaskState, { relabelled }: GitHubFacts): boolean => (relabelled?.id ?? 0) > task.labelling;

const hearGuidance: Step = (task, { github, now: at, task: before }) => {
  if (!github || task.status === "done" || Object.keys(github.cursors).length === 0) return [];
  // Strangers' comments only move the cursor, which is not worth a push of its own.
  const pushing = task.records > before.records || task.unposted.length > 0;
  return github.guidance.length > 0 || pushing
    ? [{ type: "guided", at, guidance: github.guidance, cursors: github.cursors }]
    : [];
};

const endIfDue: Step = (task, { now }) => (task.status === "running" && !task.lease ? advance(task, now) : []);

const blockIfStuck: Step = (task, { now: at }) => {
  if (task.status !== "running" || task.lease) return [];
  if (task.unchangedInARow >= MAX_UNCHANGED && !task.search.ending) {
    const reason = `The agent changed nothing in ${MAX_UNCHANGED} rounds in a row. ${task.lastNote ? `Its last words: "${oneLine(task.lastNote, 400)}"` : "It said nothing."}`;
    return [{ type: "blocked", at, reason, fix: "Check its log, give it guidance, and resume." }];
  }
  const { faults } = task;
  if (faults && (faults.failed >= MAX_FAILED || faults.waiting >= MAX_WAITS)) {
    const { reason, fix, log } = faults.last;
    return [
      {
        type: "blocked",
        at,
        reason: `${faults.failed + faults.waiting} attempts in a row failed. ${reason}`,
        fix,
        log,
      },
    ];
  }
  return [];
};

const leaseIfIdle: Step = (task, { now: at, otherTasks }) => {
  if (task.status !== "running" || task.lease || (retryAt(task) ?? at) > at) return [];
  const today = useOn(dayOf(at), [task.latestDay, ...otherTasks]);
  const { kind } = nextWork(task);
  // Pruning and the claim cost only time, and theirs is reserved.
  const closing = kind === "prune" || kind === "drop" || kind === "claim";
  const { daily = {} } = task.budget;
  const leftToday = leftOf(closing ? { hours: daily.hours } : daily, today.rounds, today.spend);
  const reason = spentReason(leftToday);
  if (reason)
    return [
      {
        type: "deferred",
        at,
        until: nextDay(at),
        reason: `the repository's daily ${reason.replace("spent", "is spent")}`,
      },
    ];
  const allowance = closing
    ? UNLIMITED
    : allowanceOf(leftToday, { ...leftOf(task.budget, task.rounds, task.spent), hour: secondsForAgent(task) });
  // Named after its place in the ledger and its second, so it is unique even if the ledger is deleted and begun again.
  return [
    { type: "leased", at, lease: `${task.records}-${Math.floor(Date.parse(at) / 1000).toString(36)}`, allowance },
  ];
};
