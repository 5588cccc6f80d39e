import type { Writable } from "node:stream";
import type { z } from "zod";
import type { FailureKind } from "../../base/errors.ts";
import { type Environment, findProgram } from "../../base/system/process.ts";
import type { CappedLog } from "../../base/text/capped-log.ts";
import { jsonIn } from "../../base/text/formats.ts";
import type { AgentSettings } from "../../config/agent.ts";
import type { StepResult } from "../../sandbox/step.ts";
import type { Variables } from "../../sandbox/variables.ts";
import type { Connection, Given } from "../connect/connection.ts";

/** How long a program waits for one of our tools. A trial may queue for a device, and the harness keeps the real limits. */
export const TOOL_TIMEOUT_MS = 24 * 3_600_000;
/** Google words a passing rate limit as OpenAI does an empty account, and only their links differ. */
const NO_CREDIT =
  /requires more credits|credit balance|insufficient[ _](credits?|balance|funds|quota)|credits are depleted|no credits remaining|used all available credits|payment required|(HTTP|status|error|code)\W{1,3}402\b|^quota exceeded\. check your plan|exceeded your current quota.*openai\.com/i;
const USAGE_LIMIT = /\b429\b|usage limit|rate.?limit|too many requests|hit your .*limit|quota/i;
const SIGNED_OUT =
  /\b40[13]\b|unauthori[sz]ed|\/login|not logged in|(invalid|incorrect) api key|api key (is invalid|not valid)|not authenticated/i;
const OUTAGE =
  /\b5\d\d\b|overloaded|internal server error|unavailable|high demand|unable to connect|connection (error|refused|reset)|ECONN|fetch failed|timed out/i;

// A driver knows one program's command line and output. Time limits, budgets, prices, the journal, logins and the
// masking of secrets are the harness's, and the same for all.

export interface Driver {
  /** The program to find on PATH, and how to get it. */
  program?: {
    name: string;
    install: string;
    /** Its path, for a program whose name is not enough to know it by. */
    find?(env: Environment): string | null;
  };
  /** The host's variables that it needs, beside its keys, the basics and `agent.env`. */
  variables?: (string | RegExp)[];
  login?: {
    /** Under the home folder: the subscription login that it reads, and may refresh. */
    file?: string;
    /** How to sign in, naming the secret to set. */
    fix: string;
    /** True if it cannot start without one of its keys, the file or a variable from `agent.env`. */
    required: boolean;
  };
  /** How it gets to its model. Without this it holds its own credential, and reaches `agent.hosts`. Throws a BlockedError. */
  connect?(given: Given): Connection;
  /** True if it keeps to `max-turns` by itself. Otherwise the gateway counts its model's replies. */
  countsTurns?: boolean;
  /** Null if the program ended without saying how it went; the harness then goes by how it ended. */
  run(job: DriverJob): Promise<Outcome | null>;
}

/** `detail` is the program's own words. */
export interface Failure {
  kind: "failed";
  failure: FailureKind;
  detail: string;
  resetAt?: Date | undefined;
}

/** A program that finished stopped by itself, and the checkout holds its changes. `verified`: its own verifier passed them. */
export type Outcome = { kind: "finished"; note: string; verified?: boolean } | Failure;

export interface DriverJob {
  role: "propose" | "review";
  prompt: string;
  /** In a goal mode, when the goal is met. It fits in a line; the prompt has the rest. */
  objective: string;
  agent: AgentSettings;
  /** What is left, for the program's own caps. The harness holds it to them in any case. */
  caps: { tokens: number | null; windowMs: number };
  /** The id of the conversation to go on with. */
  thread: string | null;
  /** True if the prompt sends finished work back, so a goal that the host holds complete must run again. */
  rework: boolean;
  /** How to start the round's MCP server, which speaks on standard input and output. */
  mcp: { name: string; command: string; args: string[] } | null;
  /** As the program sees them. The home folder is private, and lasts as long as the thread. */
  paths: { project: string; home: string };
  /** What its own permissions must let it into, beside the project: the files that a brief points to, and the notebook. */
  folders: { read: string[]; write: string[] };
  /** What the program will get. A key in it is a placeholder, where the gateway holds the real one. */
  env: Readonly<Variables>;
  isSandboxed: boolean;

  /** Runs the program in the sandbox. It is dead, with all that it started, when this returns. */
  run(program: Program): Promise<StepResult>;
  /** A log that stays within the limit, and masks secrets. */
  newLog(): CappedLog;
  /** Tells the person who watches. */
  notice(text: string): void;
  /** Writes a file under the home folder. Call it before `run`. */
  writeHome(path: string, text: string): void;
  /** The text of each file at any depth in a folder under the home folder, for a program that records more than it prints. */
  readHome(folder: string): string[];
  /** Call these as soon as the facts are known, since the job may be killed at any moment. */
  noteThread(id: string): void;
  /** The host's own word for where it stands, such as a goal's status. */
  noteState(state: string): void;
}

export interface Program {
  argv: string[];
  /** Added to `job.env`, and winning over it. */
  env?: Variables;
  stdin?: string | ((input: Writable) => void);
  /** Each line of standard output. */
  onLine(line: string): void;
  /** True for a line of standard output that the transcript leaves out. */
  omit?(line: string): boolean;
  /** Ends the program, for one that does not exit by itself. */
  stop?: AbortSignal;
  /** Called on each line, for a program that is polled: false if the line shows no progress. */
  isProgress?(line: string): boolean;
}

/** Null if it is not installed. */
export const pathOf = ({ name, find }: NonNullable<Driver["program"]>, env: Environment): string | null =>
  find ? find(env) : findProgram(name, env);

/** A line of a program's event stream, if it is an event that `schema` knows. */
export function eventIn<Schema extends z.ZodType>(line: string, schema: Schema): z.infer<Schema> | undefined {
  return line.startsWith("{") ? schema.safeParse(jsonIn(line)).data : undefined;
}

/** What a provider's refusal means, from its HTTP status where there is one, and otherwise from its words. */
export function failureKindOf(text: string, status?: number | null): FailureKind {
  // OpenRouter's 402 may only mean that the requests in flight have reserved the balance.
  if (/in[-_]flight/i.test(text) && (status === 402 || NO_CREDIT.test(text))) return "usage-limit";
  // Providers also tell of an empty account with 400, 401, 403 and 429.
  if (status === 402 || NO_CREDIT.test(text)) return "no-credit";
  if (status === 401 || status === 403) return "authentication";
  if (status === 429) return "usage-limit";
  if (status && status >= 500) return "outage";
  if (USAGE_LIMIT.test(text)) return "usage-limit";
  if (SIGNED_OUT.test(text)) return "authentication";
  return OUTAGE.test(text) ? "outage" : "error";
}

/** A failure whose kind is read from the program's own words. */
export const failureFrom = (detail: string): Failure => ({ kind: "failed", failure: failureKindOf(detail), detail });

/** For a program that says why it failed in plain words, after its events. Null if it did not fail, or said nothing known. */
export function failureInWords({ ending, log }: StepResult): Outcome | null {
  if (ending.kind !== "exited" || ending.code === 0) return null;
  const words = log.split("\n").filter((line) => line.trim() !== "" && !line.startsWith("{"));
  const failed = failureFrom(words.slice(-3).join(" "));
  return failed.failure === "error" ? null : failed;
}

/** A flag with its value, or nothing if the value is not set. */
export const option = (flag: string, value: string | number | null | undefined): string[] =>
  value === null || value === undefined ? [] : [flag, String(value)];
