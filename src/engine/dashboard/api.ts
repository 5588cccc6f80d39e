import type { RecordOf } from "../records/records.ts";
import type { Fate } from "../report/parts/fate.ts";
import type { TaskState } from "../state/state.ts";

// What the server tells the page. Both come from one bundle, so none of this is a public contract.

/** What each path under /api/ answers. */
export interface Api {
  overview: Overview;
  task: TaskView;
  step: StepView;
  diff: DiffView;
  text: { text: string };
  report: Markup[];
  memory: MemoryView[];
}

/** All that the page polls. The rest is asked for again only when a `version` has changed. */
export interface Overview {
  project: string;
  tasks: TaskEntry[];
  remotes: RemoteState[];
  memoryVersion: string;
}

export interface RemoteState {
  name: string;
  state: "connecting" | "online" | "offline";
  /** While offline: git's reason, and when the copy was last up to date. */
  reason: string | null;
  syncedMs: number | null;
}

export type Standing = TaskState["status"] | "idle" | "unreadable";

export interface TaskEntry {
  /** Such as `local-1` or `origin/12`. */
  key: string;
  remote: string | null;
  version: string;
  writtenMs: number;
  title: string;
  standing: Standing;
  /** Its progress in a few words, or why it cannot be read. */
  summary: string;
}

export interface Figure {
  label: string;
  value: string;
  note: string;
  /** How much of its budget is used, from 0 to 1. */
  share?: number | undefined;
  good?: boolean;
}

export interface ActiveWork {
  id: string;
  work: string;
  /** Null until a runner has taken it. */
  runner: string | null;
  idea: string | null;
  since: string;
}

export interface RoundLine {
  number: number;
  fate: Fate;
  metric: number | null;
  idea: string;
  seconds: number | null;
  usd: number | null;
}

export interface TaskView {
  /** Why it is not at work. */
  halt: { reason: string; fix: string | null; log: string | null } | null;
  active: ActiveWork[];
  /** Rounds that won on an older incumbent, and wait to be measured on the newest. */
  winners: { number: number; idea: string }[];
  result: string;
  caveats: string[];
  /** What waits for a person. */
  requests: string[];
  figures: Figure[];
  facts: { label: string; value: string }[];
  branch: string;
  pull: { number: number; url: string } | null;
  metric: string | null;
  chart: string;
  /** Newest first. */
  rounds: RoundLine[];
  /** The ledger's folders for work other than rounds. */
  steps: string[];
  queue: { text: string; from: string }[];
  intent: string;
}

export interface StepView {
  round: RecordOf<"round"> | null;
  /** With paths from the step's folder. */
  files: { path: string; size: string }[];
  artifacts: {
    name: string;
    /** Its size, and where it is if the ledger does not have it. */
    note: string;
    /** Its path in the ledger. */
    path: string | null;
    isImage: boolean;
  }[];
}

export type Markup = string | { tag: string; children: Markup[] };

export interface DiffView {
  patch: string;
  /** What is not shown, and how to see it. */
  note: string | null;
}

export interface MemoryView {
  remote: string | null;
  problem: string | null;
  dreamt: string | null;
  entries: {
    id: string;
    place: "active" | "learnings" | "inbox";
    kind: string;
    text: string;
    fields: { label: string; value: string }[];
    evidence: { task: string; round: number; text: string }[];
  }[];
}
