import { draftObstacle } from "./bootstrap/draft.ts";
import { allowanceOf, dayOf, leftOf, nextDay, spentReason, useOn } from "./budget.ts";
import { hasNewWishes } from "./ladder.ts";
import { owesCreation, turnIsFree } from "./publishing.ts";
import type { LedgerRecord } from "./records.ts";
import { retryAt } from "./retry.ts";
import { advance, isClosing, nextWork, secondsForAgent } from "./search/work.ts";
import type { Snapshot } from "./snapshot.ts";
import type { TaskState } from "./state.ts";
import { resuming, spell } from "./steering/occasion.ts";
import { oneLine } from "./text/inert.ts";

// The steps of a decision. Each sees the task as the earlier ones left it.

const MAX_UNCHANGED = 5;
const MAX_HELD = 3;
const MAX_FAILED = 3;
/** With the back-off, about a day. */
const MAX_WAITS = 32;
/** A dispatched run takes a moment to be listed. */
const DISPATCH_GRACE_MS = 5 * 60_000;
const RUNNER_PATIENCE_MS = { idle: 10 * 60_000, busy: 6 * 3_600_000 };

const UNLIMITED = { seconds: Number.MAX_SAFE_INTEGER, usd: null, tokens: null };

export type Step = (task: TaskState, snapshot: Snapshot) => LedgerRecord[];

const isIdle = ({ status, lease, steering }: TaskState): boolean =>
  status === "running" && !lease && !steering.repinDue;

export const releaseLostLease: Step = ({ lease, issue, settings }, { run, now }) => {
  if (!lease || !run || run.kind === "active" || run.kind === "queued") return [];
  if (run.kind === "missing" && Date.parse(now) - Date.parse(lease.at) < DISPATCH_GRACE_MS) return [];
  const fault = {
    // A local process that died was restarted by a person, so it cannot loop.
    kind: issue === null ? ("interrupted" as const) : ("failed" as const),
    reason:
      run.kind === "ended"
        ? `The round's job ended (${run.how}) without a result.`
        : "The dispatched job never appeared.",
    fix: `Read the job's log, and check that a runner labelled ${settings.runsOn.join(", ")} is online and healthy.`,
  };
  return [{ type: "lost", at: now, lease: lease.id, fault }];
};

/** GitHub lets a job wait a day for a runner, and says nothing. */
export const missRunner: Step = ({ lease, publishing }, { run, now: at }) => {
  if (!lease || lease.claim || run?.kind !== "queued") return [];
  const key = `no-runner-${dayOf(lease.at)}`;
  const late = Date.parse(at) - Date.parse(lease.at) > RUNNER_PATIENCE_MS[run.othersRun ? "busy" : "idle"];
  return late && !publishing.told.includes(key) ? [{ type: "runner-missed", at, key }] : [];
};

export const followGitHub: Step = (task, { github, now: at }) => {
  const { status, settings } = task;
  if (!github) return [];
  const { pull, issueOpen, labelled, relabelled } = github;
  const closed = pull === "merged" || pull === "closed" ? `pull request ${pull}` : issueOpen ? null : "issue closed";
  if (closed) return status === "done" ? [] : [{ type: "finished", at, reason: closed }];
  if (!labelled) return status === "running" ? [{ type: "paused", at, reason: labelRemoved(settings.label) }] : [];
  // Events are told apart by id, since a runner's clock and GitHub's need not agree.
  if (!relabelled || relabelled.id <= task.labelling) return [];
  return status === "paused" || status === "blocked"
    ? [resuming(task, relabelled.by, at, relabelled.id)]
    : [{ type: "labelled", at, labelling: relabelled.id }];
};

export const labelRemoved = (label: string): string => `the ${label} label was removed`;

/** The frozen intent stands until a writer approves the issue's new text. */
export const followIssueText: Step = ({ status, steering }, { github, now: at }) => {
  if (!github || status === "done") return [];
  const pending = steering.requests.find((request) => request.kind === "intent");
  if (!github.edit) return pending ? [{ type: "settled", at, request: pending.id }] : [];
  const { digest } = github.edit;
  return pending?.digest === digest ? [] : [{ type: "requested", at, request: { kind: "intent", digest } }];
};

export const endIfDue: Step = (task, { now }) => (isIdle(task) ? advance(task, now) : []);

export const blockIfStuck: Step = (task, { now: at }) => {
  if (!isIdle(task)) return [];
  const { faults, ladder, lastNote, recent, lastFailure } = task;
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
  const drafting = draftObstacle(task, (command) => spell(task, command));
  if (drafting) return [{ type: "blocked", at, ...drafting }];
  // What a person wrote during the last round may be the way out.
  if (task.search.ending || hasNewWishes(task)) return [];
  if (task.unchangedInARow >= MAX_UNCHANGED) {
    const words = lastNote ? `Its last words: "${oneLine(lastNote, 400)}"` : "It said nothing.";
    const reason = `The agent changed nothing in ${task.unchangedInARow} rounds in a row. ${words}`;
    return [
      {
        type: "blocked",
        at,
        reason,
        fix: `Give it guidance, or ask for new ideas with ${spell(task, "research")}.`,
        wakes: true,
      },
    ];
  }
  if (ladder.heldInARow >= MAX_HELD) {
    const reason = `The changes of the last ${ladder.heldInARow} rounds all wait for approval.`;
    return [
      {
        type: "blocked",
        at,
        reason,
        fix: `Grant one by its round, such as ${spell(task, `approve ${task.rounds}`)}, or guide the agent elsewhere.`,
        wakes: true,
      },
    ];
  }
  if (ladder.crashesInARow < task.settings.stuck.crashes) return [];
  const reason = `${ladder.crashesInARow} candidates in a row crashed. In the last: ${oneLine(recent.at(-1)?.reason ?? "", 400)}`;
  const fix = "If the machine is at fault (a full disk, a busy GPU), correct that. Otherwise give the agent guidance.";
  return [{ type: "blocked", at, reason, fix, log: lastFailure?.log }];
};

export const leaseIfIdle: Step = (task, { now: at, otherTasks }) => {
  if (!isIdle(task) || (retryAt(task) ?? at) > at) return [];
  const today = useOn(dayOf(at), [task.latestDay, ...otherTasks]);
  const closing = isClosing(nextWork(task));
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

export const takeTurn: Step = (task, { github, now: at }) =>
  github && owesCreation(task) && turnIsFree(task, at) ? [{ type: "turn-taken", at }] : [];

/** Strangers' comments only move the cursors, which is not worth a push of its own. */
export const moveCursors: Step = (task, { github, now: at, task: before }) =>
  github && task.records > before.records && Object.keys(github.cursors).length > 0
    ? [{ type: "guided", at, guidance: [], cursors: github.cursors }]
    : [];
