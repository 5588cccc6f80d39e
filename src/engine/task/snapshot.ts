import type { Obstacle } from "../base/errors.ts";
import type { DayUse } from "../records/budget.ts";
import type { RoundSummary } from "../records/records.ts";
import type { Cursors } from "../records/steering.ts";
import type { TaskState } from "../state/state.ts";
import type { Ceiling } from "./steering/budget.ts";
import type { IssueEdit } from "./steering/command-facts.ts";
import type { Remark } from "./steering/hear.ts";

/** What became of the job for a lease. */
export type RunStatus =
  | { kind: "active"; ids: number[] }
  /** No runner has taken it. `othersRun`: another round is running, so its runner may only be busy. */
  | { kind: "queued"; ids: number[]; othersRun: boolean }
  | { kind: "missing" }
  | { kind: "ended"; how: string }
  /** It was left by a local driver that died. */
  | { kind: "abandoned" };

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
  /** What the repository's other tasks have used lately. Read only when there is a daily budget. */
  otherTasks: DayUse[];
  /** The other tasks that use the repository's runners. Read only when there is a cap on lanes. */
  rivals?: TaskState[];
  /** For a caller that wants fewer lanes than the task may have. */
  mostLanes?: number | undefined;
  /** Null for a local task. */
  github: GitHubFacts | null;
}
