import type { Json } from "../http.ts";
import type { ProcessTree } from "../processes.ts";
import type { Machine } from "./machine.ts";
import type { Workflow } from "./workflow.ts";

export type Conclusion = "success" | "failure" | "cancelled" | "skipped";

/** All that a runner is given. */
export interface Job {
  machine: Machine;
  workflow: Workflow;
  /** The `github` context, without the token. */
  github: Json;
  token: string;
  secrets: Record<string, string>;
}

/** A job on its way, under act or on the real runner. */
export interface Execution {
  tree: ProcessTree;
  done: Promise<Conclusion>;
  log(): string;
  cancel(): void;
}

export type Executor = (job: Job) => Promise<Execution> | Execution;
