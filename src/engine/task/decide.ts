import type { Obstacle } from "../base/errors.ts";
import { runsHere } from "../config/executor.ts";
import { dayOf, type Spend } from "../records/budget.ts";
import { wasClosed } from "../records/reasons.ts";
import type { LedgerRecord, RoundSummary } from "../records/records.ts";
import type { Cursors } from "../records/steering.ts";
import { searchingOn } from "../search/finish.ts";
import { advance } from "../search/next.ts";
import { isSolved } from "../search/plan.ts";
import { dropWinners } from "../search/settle.ts";
import { stuckOn } from "../search/stuck.ts";
import { foldAll } from "../state/fold.ts";
import {
  type Notice,
  owesCreation,
  type Publishing,
  turnIsFree,
  type UnpostedCheck,
} from "../state/parts/publishing.ts";
import { claimOf, hasKept, leaseOf, type TaskState } from "../state/state.ts";
import { leaseLanes, tasksToWake, waitsUntil, wakesAt } from "./leasing.ts";
import type { Others } from "./sharing.ts";
import type { Ceiling } from "./steering/budget.ts";
import { type IssueEdit, resuming } from "./steering/command-facts.ts";
import { hear, type MemoryCommand, type Remark } from "./steering/hear.ts";

/** Each effect is safe to repeat. They are applied in order. */
export type Effect =
  | { kind: "memory"; command: MemoryCommand }
  | { kind: "cancel"; runs: number[] }
  | { kind: "open-pull" }
  /** With a `lastLease`, the decision is void if any task has been given a lease since that one. */
  | { kind: "record"; records: LedgerRecord[]; lastLease?: string | undefined }
  /** Takes in what has changed on the default branch while the task was blocked. `fresh`: all of it, the base too. */
  | { kind: "repin"; fresh: boolean }
  | { kind: "dispatch"; lease: string }
  /** Has a runner cancel what a killed job may have left on a cluster, which only a runner can reach. */
  | { kind: "clear-up" }
  /** Another task has waited for a place, or a part of the daily budget, that is free now. */
  | { kind: "wake"; issue: number }
  | { kind: "wait"; until: string }
  | { kind: "acknowledge"; commands: Publishing["unacknowledged"] }
  | { kind: "post-check"; check: UnpostedCheck }
  | { kind: "ready-pull" }
  /** A task that once succeeded has gone on, and ended without success. */
  | { kind: "draft-pull" }
  /** Brings the status comment and the pull request's body up to date. `unrecorded` is a block that the ledger lacks. */
  | { kind: "show"; unrecorded?: Obstacle }
  | { kind: "post-notice"; notice: Notice };

/** A dispatched run takes a moment to be listed. */
const DISPATCH_GRACE_MS = 5 * 60_000;
const RUNNER_PATIENCE_MS = { idle: 10 * 60_000, busy: 6 * 3_600_000 };
/** One step of a decision. It sees the task as the earlier steps left it. */
export type Step = (task: TaskState, snapshot: Snapshot) => LedgerRecord[];

export function decide(snapshot: Snapshot): Effect[] {
  const { github, runs, others, now } = snapshot;
  let task = snapshot.task;
  const records: LedgerRecord[] = [];
  const memory: MemoryCommand[] = [];
  const hearWriters: Step = (task) => {
    if (!github) return [];
    const { remarks, deleted, history, ceiling, edit } = github;
    const hindrance = hindranceOf(task, github);
    const heard = hear(task, remarks, deleted, { at: now, hindrance, history, ceiling, edit });
    memory.push(...heard.memory);
    return heard.records;
  };
  for (const step of [
    releaseLostLeases,
    followGitHub,
    followIssueText,
    hearWriters,
    missRunner,
    dropNeedlessWinners,
    // Three times, since a failed try at the target may lead to the final ending, which may open and close at once.
    endIfDue,
    endIfDue,
    endIfDue,
    blockIfStuck,
    leaseLanes,
    takeTurn,
    moveCursors,
  ]) {
    const added = step(task, snapshot);
    records.push(...added);
    task = foldAll(task, added);
  }
  // The remote refuses every push, so none is tried until a person says that this is mended.
  if (github?.refusal && !records.some(({ type }) => ["labelled", "resumed", "commanded"].includes(type)))
    return [{ kind: "show", unrecorded: github.refusal }];

  const effects: Effect[] = memory.map((command) => ({ kind: "memory", command }));
  // Runs are cancelled before the record is written, since afterwards nothing names a run that has not taken its lease.
  const going = Object.values(runs).flatMap((run) => ("ids" in run ? run.ids : []));
  if (going.length > 0 && task.status === "done" && wasClosed(task.stop?.cause))
    effects.push({ kind: "cancel", runs: going });
  const lastLease = records.some(({ type }) => type === "leased") ? others?.lastLease : undefined;
  if (records.length > 0) effects.push({ kind: "record", records, lastLease });
  const isCutShort = wasClosed(task.stop?.cause) || task.stop?.cause?.code === "by-hand";
  if (github && !runsHere(task.settings) && isCutShort && records.some(({ type }) => type === "finished"))
    effects.push({ kind: "clear-up" });
  const hasTurn = records.some(({ type }) => type === "turn-taken");
  // GitHub refuses a second pull request only while the first is open, so it is left to whoever has the turn. No turn
  // is taken for it alone, or a repository that forbids them would get a record at every poll.
  if (github && lacksPull(task, github) && (hasTurn || turnIsFree(task.publishing, now)))
    effects.push({ kind: "open-pull" });
  const { repinDue } = task.steering;
  if (github && repinDue && task.status === "running") effects.push({ kind: "repin", fresh: repinDue === "fresh" });
  for (const { id } of task.lanes.leases)
    if (!leaseOf(snapshot.task, id)) effects.push({ kind: "dispatch", lease: id });
  effects.push(...tasksToWake(task, snapshot).map((issue): Effect => ({ kind: "wake", issue })));
  // A local task that waits for a bill looks for it every second.
  const until = github ? wakesAt(task, now) : waitsUntil(task, now);
  if (until) effects.push({ kind: "wait", until });
  return github ? [...effects, ...viewEffects(task, github, hasTurn)] : effects;
}

/** Until the status comment is recorded, an earlier try may have opened one that the ledger does not name. */
const lacksPull = (task: TaskState, { pull, issueOpen }: GitHubFacts): boolean =>
  pull === "none" && issueOpen && (task.status !== "done" || hasKept(task) || task.publishing.statusComment === null);

function viewEffects(task: TaskState, { pull }: GitHubFacts, hasTurn: boolean): Effect[] {
  const { notices, unacknowledged: commands } = task.publishing;
  const effects: Effect[] = commands.length > 0 ? [{ kind: "acknowledge", commands }] : [];
  if (hasTurn) effects.push(...task.publishing.unposted.map((check): Effect => ({ kind: "post-check", check })));
  const succeeded = claimOf(task)?.confirmed === true || (isSolved(task) && hasKept(task));
  if (pull === "open" && task.status === "done" && succeeded !== (task.publishing.pull?.readied ?? false))
    effects.push({ kind: succeeded ? "ready-pull" : "draft-pull" });
  effects.push({ kind: "show" });
  if (hasTurn) effects.push(...notices.map((notice): Effect => ({ kind: "post-notice", notice })));
  return effects;
}

function hindranceOf({ settings }: TaskState, { pull, issueOpen, labelled }: GitHubFacts): string | null {
  if (pull === "merged") return "The pull request is merged. To go further, label a new issue.";
  if (pull === "closed" || !issueOpen) return `The ${issueOpen ? "pull request" : "issue"} is closed. Reopen it first.`;
  return labelled ? null : `The task runs only while the issue has the ${settings.label} label. Add it again.`;
}

const isIdle = ({ status, steering, lanes }: TaskState): boolean =>
  status === "running" && lanes.leases.length === 0 && !steering.repinDue;

export const releaseLostLeases = (
  { issue, settings, lanes }: TaskState,
  { runs, now }: Pick<Snapshot, "runs" | "now">,
): LedgerRecord[] =>
  lanes.leases.flatMap(({ id, at }): LedgerRecord[] => {
    const run = runs[id];
    if (!run || run.kind === "active" || run.kind === "queued") return [];
    if (run.kind === "missing" && Date.parse(now) - Date.parse(at) < DISPATCH_GRACE_MS) return [];
    if (run.kind === "cut-off") {
      const fault = { kind: "waiting", reason: run.reason, fix: "Check that the runner can reach GitHub." } as const;
      return [{ type: "lost", at: now, lease: id, fault }];
    }
    const fault = {
      // A local process that died does not count as a failure, since only a person restarts it and so it cannot loop.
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
    const lost = { type: "lost", at: now, lease: id, fault } as const;
    const spend = "bill" in run && run.bill;
    return spend ? [lost, { type: "charged", at: now, lease: id, spend, against: id }] : [lost];
  });

/** Notes that no runner has taken a job, since GitHub lets it wait for a day without telling anyone. */
const missRunner: Step = ({ publishing, lanes }, { runs, now: at }) => {
  // With more lanes than runners, some jobs always wait.
  const [lease] = lanes.leases.some(({ holder }) => holder) ? [] : lanes.leases;
  const run = lease && runs[lease.id];
  if (!lease || run?.kind !== "queued") return [];
  const key = `no-runner-${dayOf(lease.at)}`;
  const late = Date.parse(at) - Date.parse(lease.at) > RUNNER_PATIENCE_MS[run.othersRun ? "busy" : "idle"];
  return late && !publishing.told.includes(key) ? [{ type: "runner-missed", at, key }] : [];
};

const followGitHub: Step = (task, { github, now: at }) => {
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
    ? [resuming(task, relabelled.by, at, relabelled.id), ...searchingOn(task, relabelled.by, at)]
    : [{ type: "labelled", at, labelling: relabelled.id }];
};

/** The frozen intent stands until a writer approves the issue's new text. */
const followIssueText: Step = ({ status, steering }, { github, now: at }) => {
  if (!github || status === "done") return [];
  const pending = steering.requests.find((request) => request.kind === "intent");
  if (!github.edit) return pending ? [{ type: "settled", at, request: pending.id }] : [];
  const { digest } = github.edit;
  return pending?.digest === digest ? [] : [{ type: "requested", at, request: { kind: "intent", digest } }];
};

const endIfDue: Step = (task, { now }) => (isIdle(task) ? advance(task, now) : []);

const dropNeedlessWinners: Step = (task, { now }) => dropWinners(task, now);

const blockIfStuck: Step = (task, { now: at }) => {
  const obstacle = isIdle(task) && stuckOn(task);
  return obstacle ? [{ type: "blocked", at, ...obstacle }] : [];
};

export const takeTurn: Step = (task, { github, now: at }) =>
  github && owesCreation(task.publishing) && turnIsFree(task.publishing, at) ? [{ type: "turn-taken", at }] : [];

/** Strangers' comments only move the cursors, which is not worth a push of its own. */
const moveCursors: Step = (task, { github, now: at, task: before }) =>
  github && task.records > before.records && Object.keys(github.cursors).length > 0
    ? [{ type: "guided", at, guidance: [], cursors: github.cursors }]
    : [];

/** What became of the job for a lease. `bill` is what it had spent, where the one who decides can see that. */
export type RunStatus =
  | { kind: "active"; ids: number[] }
  /** No runner has taken it. `othersRun`: another round is running, so its runner may only be busy. */
  | { kind: "queued"; ids: number[]; othersRun: boolean }
  | { kind: "missing" }
  | { kind: "ended"; how: string; bill?: Spend | undefined }
  /** Its job lives, but the remote was down when the work began or ended. */
  | { kind: "cut-off"; reason: string }
  /** It was left by a local driver that died. */
  | { kind: "abandoned"; bill?: Spend | undefined };

/** What has been written, edited or deleted on the issue and its pull request since the cursors. */
export interface Conversation {
  remarks: Remark[];
  deleted: string[];
  /** Only those that moved. */
  cursors: Cursors;
}

export interface GitHubFacts extends Conversation {
  issueOpen: boolean;
  labelled: boolean;
  /** A writer's label event that the task has not acted on. */
  relabelled: { id: number; by: string } | null;
  pull: "none" | "open" | "closed" | "merged";
  edit: IssueEdit | null;
  /** These two are read only for a command that needs them. */
  history: RoundSummary[];
  ceiling: Ceiling;
  /** A job found that it could not write even the ledger, and left a check run that says so. */
  refusal: Obstacle | null;
}

/** All that `decide` knows. */
export interface Snapshot {
  now: string;
  task: TaskState;
  /** By lease. */
  runs: Record<string, RunStatus>;
  /** Null if the task has neither a daily budget nor a cap on lanes. */
  others: Others | null;
  /** For a caller that wants fewer lanes than the task may have. */
  mostLanes?: number | undefined;
  /** Null for a local task. */
  github: GitHubFacts | null;
}
