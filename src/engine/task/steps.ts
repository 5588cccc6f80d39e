import { dayOf } from "../records/budget.ts";
import type { LedgerRecord } from "../records/records.ts";
import { advance } from "../search/next.ts";
import { stuckOn } from "../search/stuck.ts";
import { dropWinners } from "../search/winners.ts";
import { owesCreation, turnIsFree } from "../state/parts/publishing.ts";
import type { TaskState } from "../state/state.ts";
import type { Snapshot } from "./snapshot.ts";
import { resuming } from "./steering/command-facts.ts";

// The steps of a decision. Each sees the task as the earlier ones left it.

/** A dispatched run takes a moment to be listed. */
const DISPATCH_GRACE_MS = 5 * 60_000;
const RUNNER_PATIENCE_MS = { idle: 10 * 60_000, busy: 6 * 3_600_000 };

export type Step = (task: TaskState, snapshot: Snapshot) => LedgerRecord[];

const isIdle = ({ status, steering, lanes }: TaskState): boolean =>
  status === "running" && lanes.leases.length === 0 && !steering.repinDue;

export const releaseLostLeases: Step = ({ issue, settings, lanes }, { runs, now }) =>
  lanes.leases.flatMap(({ id, at }): LedgerRecord[] => {
    const run = runs[id];
    if (!run || run.kind === "active" || run.kind === "queued") return [];
    if (run.kind === "missing" && Date.parse(now) - Date.parse(at) < DISPATCH_GRACE_MS) return [];
    const fault = {
      // A local driver that died was restarted by a person, so it cannot loop.
      kind: run.kind === "abandoned" ? ("interrupted" as const) : ("failed" as const),
      reason:
        run.kind === "missing"
          ? "The dispatched job never appeared."
          : `The round's job ended (${run.kind === "ended" ? run.how : "process gone"}) without a result.`,
      fix:
        issue === null
          ? "Check that this machine has the memory for all lanes."
          : `Read the job's log, and check that a runner labelled ${settings.runsOn.join(", ")} is online and healthy.`,
    };
    return [{ type: "lost", at: now, lease: id, fault }];
  });

/** GitHub lets a job wait a day for a runner, and says nothing. */
export const missRunner: Step = ({ publishing, lanes }, { runs, now: at }) => {
  // With more lanes than runners, some jobs always wait.
  const [lease] = lanes.leases.some(({ holder }) => holder) ? [] : lanes.leases;
  const run = lease && runs[lease.id];
  if (!lease || run?.kind !== "queued") return [];
  const key = `no-runner-${dayOf(lease.at)}`;
  const late = Date.parse(at) - Date.parse(lease.at) > RUNNER_PATIENCE_MS[run.othersRun ? "busy" : "idle"];
  return late && !publishing.told.includes(key) ? [{ type: "runner-missed", at, key }] : [];
};

export const followGitHub: Step = (task, { github, now: at }) => {
  const { status, settings } = task;
  if (!github) return [];
  const { pull, issueOpen, labelled, relabelled } = github;
  const closed = pull === "merged" || pull === "closed" ? (`pull-${pull}` as const) : !issueOpen && "issue-closed";
  if (closed) return status === "done" ? [] : [{ type: "finished", at, cause: { code: closed } }];
  if (!labelled)
    return status === "running" ? [{ type: "paused", at, cause: { code: "unlabelled", label: settings.label } }] : [];
  // Events are told apart by id, since a runner's clock and GitHub's need not agree.
  if (!relabelled || relabelled.id <= task.labelling) return [];
  return status === "paused" || status === "blocked"
    ? [resuming(task, relabelled.by, at, relabelled.id)]
    : [{ type: "labelled", at, labelling: relabelled.id }];
};

/** The frozen intent stands until a writer approves the issue's new text. */
export const followIssueText: Step = ({ status, steering }, { github, now: at }) => {
  if (!github || status === "done") return [];
  const pending = steering.requests.find((request) => request.kind === "intent");
  if (!github.edit) return pending ? [{ type: "settled", at, request: pending.id }] : [];
  const { digest } = github.edit;
  return pending?.digest === digest ? [] : [{ type: "requested", at, request: { kind: "intent", digest } }];
};

export const endIfDue: Step = (task, { now }) => (isIdle(task) ? advance(task, now) : []);

export const dropNeedlessWinners: Step = (task, { now }) => dropWinners(task, now);

export const blockIfStuck: Step = (task, { now: at }) => {
  const obstacle = isIdle(task) && stuckOn(task);
  return obstacle ? [{ type: "blocked", at, ...obstacle }] : [];
};

export const takeTurn: Step = (task, { github, now: at }) =>
  github && owesCreation(task.publishing) && turnIsFree(task.publishing, at) ? [{ type: "turn-taken", at }] : [];

/** Strangers' comments only move the cursors, which is not worth a push of its own. */
export const moveCursors: Step = (task, { github, now: at, task: before }) =>
  github && task.records > before.records && Object.keys(github.cursors).length > 0
    ? [{ type: "guided", at, guidance: [], cursors: github.cursors }]
    : [];
