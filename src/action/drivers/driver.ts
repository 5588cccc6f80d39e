import type { Obstacle } from "../../core/errors.ts";
import type { RoundSummary } from "../../core/records.ts";
import type { TaskState } from "../../core/state.ts";
import type { Point } from "../../core/tune/space.ts";
import type { Workbench } from "../workbench.ts";

/** One turn of an agent, in a clean checkout of the incumbent. */
export interface Assignment {
  bench: Workbench;
  brief: string;
  task: TaskState;
  history: RoundSummary[];
}

export type FailureKind = "authentication" | "missing-program" | "usage-limit" | "outage" | "timeout" | "error";

export type Proposal =
  /** The agent stopped by itself, and the workspace holds its changes. */
  | { kind: "finished"; note: string; parameters?: Point }
  /** It can prove that nothing is left to try. */
  | { kind: "exhausted"; reason: string }
  /** No judgement of any idea, so it spends no round. */
  | ({ kind: "failed"; failure: FailureKind } & Obstacle);

/** `usd` is null when the cost is unknown. All text has its secrets masked. */
export type AgentResult = Proposal & { usd: number | null; transcript: string };

export interface Driver {
  /** Finds what would stop every round, before hours go into a baseline. It spends nothing. */
  preflight?(bench: Workbench): Promise<Obstacle | null>;
  propose(assignment: Assignment): Promise<AgentResult>;
}
