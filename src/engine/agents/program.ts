import { join } from "node:path";
import { durationMs, formatSeconds } from "../base/duration.ts";
import type { FailureKind } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { awakeMs } from "../base/system/clock.ts";
import { emptyFolder, readFolderInside, remove, writeInside } from "../base/system/disk.ts";
import { readSkill } from "../base/system/host.ts";
import { CappedLog } from "../base/text/capped-log.ts";
import type { Secrets } from "../base/text/secrets.ts";
import type { DeviceAccess } from "../checkout/checkout.ts";
import { type AgentSettings, DRIVER_FACTS, type DriverName } from "../config/agent.ts";
import { needsVerifier } from "../config/settings.ts";
import { type Allowance, lessSpend, NO_USAGE, spendOf, tokensOf, type Usage } from "../records/budget.ts";
import { describeEnding, type StepResult } from "../sandbox/step.ts";
import type { Variables } from "../sandbox/variables.ts";
import type { Agent, AgentJob, Answer, Tools } from "./agent.ts";
import { claude } from "./drivers/claude.ts";
import { codex } from "./drivers/codex/codex.ts";
import { command } from "./drivers/command.ts";
import { cursor } from "./drivers/cursor.ts";
import type { Driver, DriverJob, Failure, Outcome, Program } from "./drivers/driver.ts";
import { flick } from "./drivers/flick.ts";
import { gemini } from "./drivers/gemini.ts";
import { kunlun } from "./drivers/kunlun/kunlun.ts";
import { opencode } from "./drivers/opencode.ts";
import { setbackOf } from "./failures.ts";
import { LentLogin, type LoginFile } from "./login.ts";

/** A program reports its usage just before its last words, which should not be lost for that. */
const BUDGET_GRACE_MS = 1000;
const WATCH_EVERY_MS = 250;
const OVERLONG = `. A line of its output was over ${LIMITS.lineLength} characters and was not read, so tell it to print less`;
/** These say that no request was served, so silence about usage means that there was none. */
const UNSERVED: FailureKind[] = ["authentication", "usage-limit", "outage", "missing-program"];

const hasMoney = ({ usd, tokens }: Allowance): boolean => (usd ?? 1) > 0 && (tokens ?? 1) > 0;

/** An agent program behind its driver, with what this machine has for it. */
export class ProgramAgent implements Agent {
  readonly isOurs = true;
  readonly driver: Driver;
  readonly needsVerifier: boolean;
  readonly isSignedIn: boolean;

  constructor(
    readonly name: AgentDriver,
    readonly settings: AgentSettings,
    readonly env: Variables,
    /** Used only when there is no key. */
    readonly loginFile: LoginFile | null,
  ) {
    this.driver = DRIVER_BY_NAME[name];
    this.needsVerifier = needsVerifier(settings, name);
    this.isSignedIn = loginFile !== null || DRIVER_FACTS[name].keys.some((key) => env[key]);
  }

  /** Runs within the job's window and allowance, and is metered however it ends. */
  async run(job: AgentJob): Promise<Answer> {
    const { checkout, role, conversation } = job;
    // A review follows work under the same allowance, which may have left nothing for it.
    if (job.purpose === "review" && !hasMoney(lessSpend(job.allowance, job.meter.spend))) {
      const failure = { kind: "failed", failure: "budget", detail: "the budget ran out" } as const;
      return { ...failure, setback: setbackOf(`${this.name} review`, this.driver, failure, ""), transcript: "" };
    }
    const devices = role === "propose" && this.settings["hold-devices"] ? await job.reserve?.() : undefined;
    // The wait, if there was one, is over, and the observer should not go on showing it.
    if (devices) checkout.context.observer.phase(`agent, on ${devices.names.join(", ")}`);
    const home = conversation?.home ?? join(checkout.slot.dir, "job-home");
    let tools: Tools | undefined;
    try {
      if (!conversation) emptyFolder(home);
      tools = await job.openTools?.();
      return await this.#watch(new JobRun(this, job, { home, tools, devices }), home, checkout.secrets);
    } finally {
      await tools?.close();
      if (!conversation) remove(home);
      await devices?.release();
    }
  }

  async #watch(run: JobRun, home: string, secrets: Secrets): Promise<Answer> {
    const login = this.loginFile && new LentLogin(this.loginFile.source, home, this.loginFile.file, secrets);
    login?.lend();
    const watch = setInterval(() => {
      run.watch();
      try {
        login?.keepInStep();
      } catch {
        // The last try, below, reports it.
      }
    }, WATCH_EVERY_MS);
    let said: Outcome | null;
    try {
      said = await this.driver.run(run.job);
    } finally {
      clearInterval(watch);
      login?.takeBack();
    }
    // Only now are the tokens of a refreshed login known, and they must be masked.
    return run.conclude(said);
  }
}

class JobRun {
  readonly job: DriverJob;
  readonly #id = Symbol();
  readonly #halt = new AbortController();
  #halted: { failure: FailureKind; detail: string } | null = null;
  #overBudgetMs: number | null = null;
  #activeMs = awakeMs();
  #usage: Usage | null = null;
  #thread: string | null;
  #state = "working";
  #unread = "";
  readonly #steps: StepResult[] = [];

  readonly #deadlineMs: number;

  constructor(
    private readonly agent: ProgramAgent,
    private readonly asked: AgentJob,
    private readonly given: { home: string; tools: Tools | undefined; devices: DeviceAccess | undefined },
  ) {
    const { checkout, meter, role, conversation } = asked;
    const { home, tools } = given;
    const { secrets, sandbox } = checkout;
    const thread = conversation?.thread ?? null;
    this.#thread = thread?.id ?? null;
    this.#deadlineMs = asked.deadlineMs ?? meter.nowMs() + durationMs(agent.settings.timeout);
    // Programs print their thread's id, and the transcript goes into git.
    if (thread) secrets.add([thread.id]);
    const left = this.#left();
    this.job = {
      role,
      prompt: secrets.mask(asked.prompt),
      objective: role === "propose" ? readSkill("goal") : "",
      thread,
      agent: role === "review" ? { ...agent.settings, mode: "headless" } : agent.settings,
      mcp: tools?.mcp ?? null,
      rework: conversation?.rework ?? false,
      caps: { usd: left.usd, tokens: left.tokens, windowMs: this.#windowMs() },
      paths: { project: sandbox.paths.project, home: sandbox.homeFor(home) },
      isSandboxed: sandbox.kind !== "none",
      env: { ...agent.env, ...tools?.env, LOOPWRIGHT_ROUND: String(asked.round), LOOPWRIGHT_ROLE: asked.purpose },
      run: (program) => this.#run(program),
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
      noteUsage: (usage) => {
        this.#usage = usage;
        meter.note(this.#id, spendOf(usage, agent.settings.prices));
        this.#report();
      },
    };
    meter.note(this.#id, spendOf(null, undefined));
  }

  /** Stops a program that has gone silent, or has spent what was left. */
  watch(): void {
    const now = awakeMs();
    const { settings } = this.agent;
    if (this.given.tools?.busy()) this.#activeMs = now;
    const used = this.#usage ? tokensOf(this.#usage) : 0;
    const spent = !hasMoney(this.#left());
    const capped = settings["token-budget"] !== undefined && used >= settings["token-budget"];
    if (spent || capped) this.#overBudgetMs ??= now;

    if (this.#overBudgetMs !== null && now - this.#overBudgetMs >= BUDGET_GRACE_MS) {
      this.#stop(
        spent ? "budget" : "turn-cap",
        spent ? "the budget ran out" : `it used ${used} tokens, past its token-budget`,
      );
    } else if (this.agent.driver.program && now - this.#activeMs > durationMs(settings["silence-timeout"])) {
      this.#stop("timeout", `it was silent for ${settings["silence-timeout"]}`);
    }
  }

  conclude(said: Outcome | null): Answer {
    const mask = (text: string) => this.asked.checkout.secrets.mask(text);
    const transcript = mask(this.#steps.map(({ log }) => log).join("\n"));
    if (said?.kind === "finished" && this.#halted?.failure !== "filled-disk")
      return { kind: "finished", note: mask(said.note), verified: said.verified === true, transcript };
    const found = this.#failure(said?.kind === "failed" ? said : null);
    if (this.#usage === null && UNSERVED.includes(found.failure)) this.job.noteUsage(NO_USAGE);
    const failure = { ...found, detail: mask(found.detail) };
    const { name, driver } = this.agent;
    const who = this.asked.purpose === "review" ? `${name} review` : name;
    return { ...failure, setback: setbackOf(who, driver, failure, transcript), transcript };
  }

  /** What the harness did to a program explains more than what the program said as it died. */
  #failure(said: Failure | null): Failure {
    const ending = this.#steps.at(-1)?.ending;
    if (this.#halted) return { kind: "failed", ...this.#halted };
    if (ending?.kind === "timed-out") {
      if (this.#left().seconds <= 0.05) return { kind: "failed", failure: "budget", detail: "the budget ran out" };
      return {
        kind: "failed",
        failure: "timeout",
        detail: `it timed out after ${this.agent.settings.timeout}`,
      };
    }
    if (said) return said;
    const missing = ending?.kind === "exited" && (ending.code === 126 || ending.code === 127);
    const how = ending ? describeEnding(ending, formatSeconds(this.job.caps.windowMs / 1000)) : "ended";
    return {
      kind: "failed",
      failure: missing ? "missing-program" : "error",
      detail: `it ${how}, without a result${this.#unread}`,
    };
  }

  async #run({ argv, env, stdin, onLine, omit, stop, isProgress }: Program): Promise<StepResult> {
    const { agent, job } = this;
    const { home, devices } = this.given;
    const active = () => {
      this.#activeMs = awakeMs();
    };
    const result = await this.asked.checkout.run(
      {
        role: job.role === "review" ? "reviewer" : "agent",
        argv,
        env: { ...this.job.env, ...env },
        stdin,
        omit,
        // With no sandbox, a person's own command expects their own home folder.
        ...((agent.driver.program || job.isSandboxed) && { home }),
        timeoutMs: this.#windowMs(),
        nowMs: () => this.asked.meter.nowMs(),
        stop: AbortSignal.any([this.#halt.signal, ...(stop ? [stop] : [])]),
        ...(!isProgress && { onActivity: active }),
        onStdout: (lines) => {
          for (const line of lines.replace(/\r?\n$/, "").split(/\r?\n/)) {
            if (agent.driver.program && line.length > LIMITS.lineLength) this.#unread = OVERLONG;
            if (isProgress?.(line)) active();
            onLine(line);
          }
        },
      },
      { devices },
    );
    this.#steps.push(result);
    if (result.ending.kind === "filled-disk") {
      // Its files are gone, so this outweighs whatever else stopped it, and whatever it said.
      this.#halted = null;
      this.#stop("filled-disk", describeEnding(result.ending, ""));
    }
    return result;
  }

  #left(): Allowance {
    const left = lessSpend(this.asked.allowance, this.asked.meter.spend);
    // Work that is done and measured is not thrown away for the minutes that its review takes.
    return this.asked.purpose === "review" ? { ...left, seconds: Number.POSITIVE_INFINITY } : left;
  }

  #windowMs(): number {
    return Math.max(1, Math.ceil(Math.min(this.#deadlineMs - this.asked.meter.nowMs(), this.#left().seconds * 1000)));
  }

  #stop(failure: FailureKind, detail: string): void {
    this.#halted ??= { failure, detail };
    this.#halt.abort();
  }

  #report(): void {
    this.asked.conversation?.onProgress({ thread: this.#thread, usage: this.#usage ?? NO_USAGE, state: this.#state });
  }
}

/** `tune` is a driver only in the configuration. It is a way to search, and runs no agent. */
export type AgentDriver = Exclude<DriverName, "tune">;

export const DRIVER_BY_NAME: Record<AgentDriver, Driver> = {
  claude,
  codex,
  gemini,
  opencode,
  cursor,
  flick,
  kunlun,
  command,
};
