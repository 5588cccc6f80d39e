import type { Obstacle } from "../base/errors.ts";
import type { LedgerRecord } from "../records/records.ts";
import { wasClosed } from "../records/stops.ts";
import { isSolved } from "../search/plan.ts";
import { hasKept } from "../state/build.ts";
import { foldAll } from "../state/fold.ts";
import { leaseOf } from "../state/lane.ts";
import { type Notice, type Publishing, turnIsFree, type UnpostedCheck } from "../state/parts/publishing.ts";
import { retryAt } from "../state/retry.ts";
import type { TaskState } from "../state/state.ts";
import { claimOf } from "../state/values.ts";
import { demandOf, leaseLanes } from "./leasing.ts";
import { shareOut } from "./share.ts";
import type { GitHubFacts, Snapshot } from "./snapshot.ts";
import { hear, type MemoryCommand } from "./steering/hear.ts";
import * as steps from "./steps.ts";

/** Each effect is safe to repeat. They are applied in order. */
export type Effect =
  | { kind: "memory"; command: MemoryCommand }
  | { kind: "cancel"; runs: number[] }
  | { kind: "open-pull" }
  | { kind: "record"; records: LedgerRecord[] }
  /** Takes in what has changed on the default branch while the task was blocked. `fresh`: all of it, the base too. */
  | { kind: "repin"; fresh: boolean }
  | { kind: "dispatch"; lease: string }
  /** Another task has waited for the place that is free now. */
  | { kind: "wake"; issue: number }
  | { kind: "wait"; until: string }
  | { kind: "acknowledge"; commands: Publishing["unacknowledged"] }
  | { kind: "post-check"; check: UnpostedCheck }
  | { kind: "ready-pull" }
  /** Brings the status comment and the pull request's body up to date. `unrecorded` is a block that the ledger lacks. */
  | { kind: "show"; unrecorded?: Obstacle }
  | { kind: "post-notice"; notice: Notice };

export function decide(snapshot: Snapshot): Effect[] {
  const { github, runs, rivals = [], now } = snapshot;
  let task = snapshot.task;
  const records: LedgerRecord[] = [];
  const memory: MemoryCommand[] = [];
  const hearWriters: steps.Step = (task) => {
    if (!github) return [];
    const { remarks, deleted, history, ceiling, edit } = github;
    const heard = hear(task, remarks, deleted, {
      at: now,
      hindrance: hindranceOf(task, github),
      history,
      ceiling,
      edit,
    });
    memory.push(...heard.memory);
    return heard.records;
  };
  for (const step of [
    steps.releaseLostLeases,
    steps.followGitHub,
    steps.followIssueText,
    hearWriters,
    steps.missRunner,
    steps.dropNeedlessWinners,
    // An ending with nothing to run opens and closes at once, and a failed try at the target may be followed by the end.
    steps.endIfDue,
    steps.endIfDue,
    steps.endIfDue,
    steps.blockIfStuck,
    leaseLanes,
    steps.takeTurn,
    steps.moveCursors,
  ]) {
    const added = step(task, snapshot);
    records.push(...added);
    task = foldAll(task, added);
  }
  // The remote refuses every push, so none is tried until a person says that this is mended.
  if (github?.refusal && !records.some(({ type }) => ["labelled", "resumed", "commanded"].includes(type)))
    return [{ kind: "show", unrecorded: github.refusal }];

  const effects: Effect[] = memory.map((command) => ({ kind: "memory", command }));
  // Before the record, after which nothing would name a run that had not taken its lease.
  const going = Object.values(runs).flatMap((run) => ("ids" in run ? run.ids : []));
  if (going.length > 0 && task.status === "done" && wasClosed(task.stop?.cause))
    effects.push({ kind: "cancel", runs: going });
  if (records.length > 0) effects.push({ kind: "record", records });
  const hasTurn = records.some(({ type }) => type === "turn-taken");
  // GitHub refuses a second pull request only while the first is open, so it is left to whoever has the turn. No turn
  // is taken for it alone, or a repository that forbids them would get a record at every sweep.
  if (github && lacksPull(task, github) && (hasTurn || turnIsFree(task.publishing, now)))
    effects.push({ kind: "open-pull" });
  const { repinDue } = task.steering;
  if (github && repinDue && task.status === "running") effects.push({ kind: "repin", fresh: repinDue === "fresh" });
  for (const { id } of task.lanes.leases)
    if (!leaseOf(snapshot.task, id)) effects.push({ kind: "dispatch", lease: id });
  const { due } = shareOut(task, rivals, (it) => demandOf(it, now).length);
  effects.push(...due.map((issue): Effect => ({ kind: "wake", issue })));
  const until = retryAt(task);
  if (until && until > now) effects.push({ kind: "wait", until });
  return github ? [...effects, ...viewEffects(task, github, hasTurn)] : effects;
}

/** Until the status comment is recorded, an earlier try may have opened one that the ledger does not name. */
const lacksPull = (task: TaskState, { pull, issueOpen }: GitHubFacts): boolean =>
  pull === "none" && issueOpen && (task.status !== "done" || hasKept(task) || task.publishing.statusComment === null);

function viewEffects(task: TaskState, { pull }: GitHubFacts, hasTurn: boolean): Effect[] {
  const { notices, unacknowledged: commands } = task.publishing;
  const effects: Effect[] = commands.length > 0 ? [{ kind: "acknowledge", commands }] : [];
  if (hasTurn) effects.push(...task.publishing.unposted.map((check): Effect => ({ kind: "post-check", check })));
  const succeeded = claimOf(task)?.confirmed || (isSolved(task) && hasKept(task));
  if (pull === "open" && task.status === "done" && succeeded && !task.publishing.pull?.readied)
    effects.push({ kind: "ready-pull" });
  effects.push({ kind: "show" });
  if (hasTurn) effects.push(...notices.map((notice): Effect => ({ kind: "post-notice", notice })));
  return effects;
}

function hindranceOf({ settings }: TaskState, { pull, issueOpen, labelled }: GitHubFacts): string | null {
  if (pull === "merged") return "The pull request is merged. To go further, label a new issue.";
  if (pull === "closed" || !issueOpen) return `The ${issueOpen ? "pull request" : "issue"} is closed. Reopen it first.`;
  return labelled ? null : `The task runs only while the issue has the ${settings.label} label. Add it again.`;
}
