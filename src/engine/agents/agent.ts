import type { z } from "zod";
import { durationMs } from "../base/duration.ts";
import type { FailureKind } from "../base/errors.ts";
import { lastObjectIn } from "../base/text/formats.ts";
import { byteLength, head, tail, visible } from "../base/text/text.ts";
import type { Checkout } from "../checkout/checkout.ts";
import type { AgentSettings } from "../config/agent.ts";
import type { Reservation } from "../evaluation/executor.ts";
import type { Allowance } from "../records/budget.ts";
import type { Denied } from "../records/denied.ts";
import type { Setback } from "../records/setback.ts";
import type { Meter } from "./meter.ts";

export const TRANSCRIPT_BYTES = 128_000;
const NOTE_BYTES = 4000;
const TRIES = 2;

/** Something that takes a prompt and works in a checkout. It knows nothing of tasks. */
export interface Agent {
  readonly name: string;
  readonly settings: AgentSettings;
  /** False for a person's own agent, which gets one turn a round and is asked nothing else. */
  readonly isOurs: boolean;
  /** Whether our reviewer has to pass its goal. */
  readonly needsVerifier: boolean;
  run(job: AgentJob): Promise<Answer>;
}

export interface Agents {
  /** Null when the search is tuned. */
  proposer: Agent | null;
  /** Null when nothing in the task needs one, or when there is none for the reviews that are made by default. */
  reviewer: Agent | null;
}

/** Where an agent works, and what it may spend. */
export interface Placement {
  checkout: Checkout;
  meter: Meter;
  allowance: Allowance;
  /** Its LOOPWRIGHT_ROUND. */
  round: number;
  /** Gets devices for an agent that is configured to hold them. */
  reserve?: () => Promise<Reservation>;
}

export interface AgentJob extends Placement {
  /** An agent that reviews cannot write to the checkout. */
  role: "propose" | "review";
  /** Its LOOPWRIGHT_ROLE. */
  purpose: string;
  prompt: string;
  /** The end of its window, on the clock of `Meter.nowMs`. By default the window is the agent's timeout. */
  deadlineMs?: number;
  /** The folder, on the host, of the file that is its LOOPWRIGHT_NOTEBOOK. */
  notebook?: string;
  /** Without one, the job has a fresh context and leaves nothing behind. */
  conversation?: Conversation;
  /** For an agent that can use them. It closes them when it is done. */
  openTools?(): Promise<Tools>;
}

/** What lets a later job go on where this one stopped. */
export interface Conversation {
  /** The agent's home folder, on the host. */
  home: string;
  /** The id of the thread so far. */
  thread: string | null;
  /** True if the prompt sends finished work back. */
  rework: boolean;
  /** Called whenever the thread, this job's tokens or the program's state changes. */
  onProgress(progress: { thread: string | null; tokens: number; state: string }): void;
}

/** An MCP server for the agent. While it is `busy`, the agent's silence is no fault. */
export interface Tools {
  mcp: { name: string; command: string; args: string[] };
  env: Record<string, string>;
  busy(): boolean;
  close(): Promise<void>;
}

/** A job that failed says nothing of any idea, so it spends no round. */
export interface Failed {
  kind: "failed";
  failure: FailureKind;
  /** The program's own words. */
  detail: string;
  /** What it means for a task. */
  setback: Setback;
  transcript: string;
  denied: Denied[];
}

/** All text has its secrets masked. `verified`: the program's own verifier passed the work. */
export type Answer =
  { kind: "finished"; note: string; verified: boolean; transcript: string; denied?: Denied[] } | Failed;

export type Asked<Value> = { kind: "answered"; answer: Value | null; transcript: string } | Failed;

/** An agent's last words, as a record keeps them. */
export function noteIn({ note }: { note: string }): string {
  const text = visible(note).trim();
  // The idea opens a note, and lines such as `Sweep:` tend to close it.
  return byteLength(text) <= NOTE_BYTES ? text : `${head(text, NOTE_BYTES / 2 - 1)}\n${tail(text, NOTE_BYTES / 2)}`;
}

/** Puts a question to a read-only agent in a fresh context. An answer that does not fit `schema` is asked for once more, then null. */
export async function ask<Value>(
  agent: Agent,
  job: Placement & Pick<AgentJob, "purpose" | "prompt" | "notebook">,
  schema: z.ZodType<Value>,
): Promise<Asked<Value>> {
  const deadlineMs = job.meter.nowMs() + durationMs(agent.settings.timeout);
  const transcripts: string[] = [];
  let answer: Value | null = null;
  for (let attempt = 1; attempt <= TRIES && answer === null; attempt++) {
    const result = await agent.run({ ...job, role: "review", deadlineMs });
    if (result.kind === "failed") return result;
    transcripts.push(result.transcript);
    answer = lastObjectIn(result.note, schema);
  }
  return { kind: "answered", answer, transcript: tail(transcripts.join("\n"), TRANSCRIPT_BYTES) };
}
