import { durationMs, formatSeconds } from "../base/duration.ts";
import { LIMITS } from "../base/limits.ts";
import { awakeMs } from "../base/system/clock.ts";
import { readFolderInside, writeInside } from "../base/system/disk.ts";
import { readSkill } from "../base/system/host.ts";
import { present } from "../base/text/blocks.ts";
import { CappedLog } from "../base/text/capped-log.ts";
import type { DeviceAccess, StepOutcome } from "../checkout/checkout.ts";
import type { AgentSettings } from "../config/agent.ts";
import { type Allowance, lessSpend, NO_SPEND, NOTHING_LEFT, type Spend, UNKNOWN_SPEND } from "../records/budget.ts";
import { type Denied, describeDenied, merged } from "../records/denied.ts";
import { NOTEBOOK_FILE, NOTES_FOLDER } from "../records/refs.ts";
import type { Port } from "../sandbox/ports.ts";
import { describeEnding, type StepResult } from "../sandbox/step.ts";
import type { Variables } from "../sandbox/variables.ts";
import type { AgentJob, Answer, Tools } from "./agent.ts";
import type { Connection } from "./connect/connection.ts";
import type { Driver, DriverJob, Failure, Outcome, Program } from "./drivers/driver.ts";
import { setbackOf } from "./failures.ts";

const OVERLONG = `. A line of its output was over ${LIMITS.lineLength} characters and was not read, so tell it to print less`;
/** These say that no request was served. */
const UNSERVED: Failure["failure"][] = ["authentication", "no-credit", "usage-limit", "outage", "missing-program"];

export const NO_MONEY: Failure = { kind: "failed", failure: "budget", detail: "the budget ran out" };
export const hasMoney = ({ usd, tokens }: Allowance): boolean => (usd ?? 1) > NOTHING_LEFT && (tokens ?? 1) > 0;

/** How a program gets to its model in this job. */
export interface Route {
  env: Variables;
  args: string[];
  ports: Port[];
  hosts: string[];
  needless: string[];
}

/** One job of an agent program: its limits, what it has spent, and how it ended. */
export class JobRun {
  readonly #id = Symbol();
  readonly #halt = new AbortController();
  #halted: Failure | null = null;
  #activeMs = awakeMs();
  /** Null until a call has been paid for. */
  #spend: Spend | null = null;
  #thread: string | null;
  #state = "working";
  #unread = "";
  readonly #steps: StepOutcome[] = [];
  readonly #deadlineMs: number;
  readonly #windowAtStartMs: number;

  constructor(
    /** `who` names it in a sentence. */
    private readonly agent: {
      who: string;
      key: Denied["key"];
      driver: Driver;
      settings: AgentSettings;
      connection: Connection;
    },
    private readonly asked: AgentJob,
    private readonly given: { home: string; tools: Tools | undefined; devices: DeviceAccess | undefined },
  ) {
    this.#thread = asked.conversation?.thread ?? null;
    this.#deadlineMs = asked.deadlineMs ?? asked.meter.nowMs() + durationMs(agent.settings.timeout);
    this.#windowAtStartMs = this.#windowMs();
  }

  begin(route: Route): DriverJob {
    const { checkout, meter, role, conversation, prompt, round, purpose, notebook } = this.asked;
    const { home, tools } = this.given;
    const { secrets, sandbox } = checkout;
    const { settings } = this.agent;
    if (!this.#isMetered) meter.note(this.#id, UNKNOWN_SPEND);
    // Programs print their thread's id, and the transcript goes into git.
    if (this.#thread) secrets.add([this.#thread]);
    const notebookFolder = notebook && sandbox.notebookFor(notebook);
    const env = {
      ...route.env,
      ...tools?.env,
      LOOPWRIGHT_ROUND: String(round),
      LOOPWRIGHT_ROLE: purpose,
      ...(notebookFolder && { LOOPWRIGHT_NOTEBOOK: `${notebookFolder}/${NOTEBOOK_FILE}` }),
    };
    return {
      role,
      prompt: secrets.mask(prompt),
      objective: role === "propose" ? readSkill("goal") : "",
      thread: this.#thread,
      agent: { ...settings, args: [...settings.args, ...route.args], ...(role === "review" && { mode: "headless" }) },
      mcp: tools?.mcp ?? null,
      rework: conversation?.rework ?? false,
      caps: { tokens: this.#left().tokens, windowMs: this.#windowAtStartMs },
      paths: { project: sandbox.paths.project, home: sandbox.homeFor(home) },
      folders: {
        // Without a sandbox, a link leads from the notes to the rounds' files.
        read: checkout.roundsDir
          ? present(`${sandbox.paths.project}/${NOTES_FOLDER}`, sandbox.kind === "none" && checkout.roundsDir)
          : [],
        write: present(notebookFolder),
      },
      isSandboxed: sandbox.kind !== "none",
      env,
      run: (program) => this.#run({ ...program, env: { ...env, ...program.env } }, route),
      newLog: () => new CappedLog(secrets),
      notice: (text) => checkout.context.observer.notice(text),
      writeHome: (path, text) => writeInside(home, path, text),
      readHome: (folder) => readFolderInside(home, folder, LIMITS.agentRecordBytes).map(String),
      noteThread: (id) => {
        secrets.add([id]);
        this.#thread = id;
        this.#report();
      },
      noteState: (state) => {
        this.#state = secrets.mask(state);
        this.#report();
      },
    };
  }

  /** All that this job has cost so far. */
  noteSpend(spend: Spend): void {
    this.#spend = spend;
    this.asked.meter.note(this.#id, spend);
    this.#report();
  }

  /** Why the program may make no further call after so many `replies`, if so. It is then stopped. */
  refusal(replies: number): string | null {
    const { "token-budget": mostTokens, "max-turns": mostTurns } = this.agent.settings;
    const tokens = this.#spend?.tokens ?? 0;
    if (!hasMoney(this.#left())) this.#stop(NO_MONEY);
    else if (mostTokens !== undefined && tokens >= mostTokens)
      this.#stop({ kind: "failed", failure: "turn-cap", detail: `it used ${tokens} tokens, past its token-budget` });
    else if (mostTurns !== undefined && replies >= mostTurns && !this.agent.driver.countsTurns)
      this.#stop({ kind: "failed", failure: "turn-cap", detail: `it took ${mostTurns} turns` });
    return this.#halted?.detail ?? null;
  }

  /** Stops a program that has gone silent. */
  watch(): void {
    const limit = this.agent.settings["silence-timeout"];
    if (this.given.tools?.busy()) this.#activeMs = awakeMs();
    if (this.agent.driver.program && awakeMs() - this.#activeMs > durationMs(limit))
      this.#stop({ kind: "failed", failure: "timeout", detail: `it was silent for ${limit}` });
  }

  conclude(said: Outcome | null): Answer {
    const { checkout, meter, conversation } = this.asked;
    const mask = (text: string) => checkout.secrets.mask(text);
    const transcript = mask(this.#steps.map(({ log }) => log).join("\n"));
    const denied = merged(this.#steps.map((step) => step.denied));
    const isFinished = said?.kind === "finished" && this.#halted?.failure !== "over-cap";
    // A thread that is resumed may have had nothing left to ask.
    const madeNoCall = this.#isMetered && this.#spend === null && !conversation?.thread;
    const wentAround = isFinished && madeNoCall && (!checkout.sandbox.hasOwnNetwork || this.#hasConnected());
    if (wentAround) meter.note(this.#id, UNKNOWN_SPEND);
    else if (isFinished)
      return { kind: "finished", note: mask(said.note), verified: said.verified === true, transcript, denied };

    const found = wentAround ? UNMETERED : this.#failure(said?.kind === "failed" ? said : null);
    if (!this.#isMetered && UNSERVED.includes(found.failure)) meter.note(this.#id, NO_SPEND);
    const failure = { ...found, detail: mask(found.detail) };
    const fix = denied.map(describeDenied).join(" ");
    const { who, driver } = this.agent;
    return { ...failure, setback: setbackOf(who, driver, failure, transcript, fix), transcript, denied };
  }

  /** What the harness did to a program explains more than what the program said as it died. */
  #failure(said: Failure | null): Failure {
    const found = this.#halted ?? this.#ownFailure(said);
    const wasRefused = this.#steps.some(({ denied }) => denied.hosts.length > 0 || denied.wentAround);
    const gotNowhere = !this.#isMetered && !this.#hasConnected();
    const mayFollow = ["error", "outage", "timeout", "authentication"].includes(found.failure);
    return wasRefused && gotNowhere && mayFollow ? { ...found, failure: "cut-off" } : found;
  }

  #ownFailure(said: Failure | null): Failure {
    const ending = this.#steps.at(-1)?.ending;
    if (ending?.kind === "timed-out") {
      if (this.#left().seconds <= 0.05) return NO_MONEY;
      return { kind: "failed", failure: "timeout", detail: `it timed out after ${this.agent.settings.timeout}` };
    }
    if (said) return said;
    const missing = ending?.kind === "exited" && (ending.code === 126 || ending.code === 127);
    const how = ending ? describeEnding(ending, formatSeconds(this.#windowAtStartMs / 1000)) : "ended";
    return {
      kind: "failed",
      failure: missing ? "missing-program" : "error",
      detail: `it ${how}, without a result${this.#unread}`,
    };
  }

  async #run({ argv, env = {}, stdin, onLine, omit, stop, isProgress }: Program, route: Route): Promise<StepResult> {
    const { driver, settings } = this.agent;
    const { checkout, role, meter, notebook } = this.asked;
    const { home, devices } = this.given;
    const active = () => {
      this.#activeMs = awakeMs();
    };
    const result = await checkout.run(
      {
        role: role === "review" ? "reviewer" : "agent",
        argv,
        env,
        stdin,
        omit,
        notebook,
        // With no sandbox, a person's own command expects their own home folder.
        ...((driver.program || checkout.sandbox.kind !== "none") && { home }),
        timeoutMs: this.#windowMs(),
        nowMs: () => meter.nowMs(),
        stop: AbortSignal.any([this.#halt.signal, ...(stop ? [stop] : [])]),
        ...(!isProgress && { onActivity: active }),
        onStdout: (lines) => {
          for (const line of lines.replace(/\r?\n$/, "").split(/\r?\n/)) {
            if (driver.program && line.length > LIMITS.lineLength) this.#unread = OVERLONG;
            if (isProgress?.(line)) active();
            onLine(line);
          }
        },
      },
      { devices, agent: { ...route, key: this.agent.key, hosts: [...route.hosts, ...settings.hosts] } },
    );
    this.#steps.push(result);
    if (result.ending.kind === "over-cap") {
      // Its files are gone, so this outweighs whatever else stopped it, and whatever it said.
      this.#halted = null;
      this.#stop({ kind: "failed", failure: "over-cap", detail: describeEnding(result.ending, "") });
    }
    return result;
  }

  get #isMetered(): boolean {
    return this.agent.connection.kind === "gateway";
  }

  #hasConnected(): boolean {
    return this.#steps.some(({ hasConnected }) => hasConnected);
  }

  #left(): Allowance {
    const left = lessSpend(this.asked.allowance, this.asked.meter.spend);
    // Work that is done and measured is not thrown away for the minutes that its review takes.
    return this.asked.purpose === "review" ? { ...left, seconds: Number.POSITIVE_INFINITY } : left;
  }

  #windowMs(): number {
    return Math.max(1, Math.ceil(Math.min(this.#deadlineMs - this.asked.meter.nowMs(), this.#left().seconds * 1000)));
  }

  #stop(failure: Failure): void {
    this.#halted ??= failure;
    this.#halt.abort();
  }

  #report(): void {
    this.asked.conversation?.onProgress({ thread: this.#thread, tokens: this.#spend?.tokens ?? 0, state: this.#state });
  }
}

const UNMETERED: Failure = { kind: "failed", failure: "unmetered", detail: "no budget could hold it" };
