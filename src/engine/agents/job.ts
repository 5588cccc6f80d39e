import { durationMs, formatSeconds } from "../base/duration.ts";
import type { FailureKind } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { readFolderInside, writeInside } from "../base/system/disk.ts";
import type { Snapshot } from "../checkout/project.ts";
import type { Hold } from "../evaluation/devices/devices.ts";
import type { Workbench } from "../evaluation/workbench.ts";
import type { LedgerCommit } from "../ledger/layout.ts";
import { type Allowance, lessSpend } from "../records/budget.ts";
import type { RoundSummary } from "../records/records.ts";
import { NO_USAGE, spendOf, tokensOf, type Usage } from "../records/spend.ts";
import { describeEnding, type StepResult } from "../sandbox/step.ts";
import { type LaneState, roundOf } from "../state/lane.ts";
import type { Receipts } from "../work/receipts.ts";
import type { Agent } from "./choose.ts";
import type { Answer, Job, Program, RecalledEntry } from "./drivers/driver.ts";
import { LentLogin } from "./login.ts";
import type { Meter } from "./meter.ts";

/** A program reports its usage just before its last words, which should not be lost for that. */
const BUDGET_GRACE_MS = 1000;
const WATCH_EVERY_MS = 250;
const OVERLONG = `. A line of its output was over ${LIMITS.lineLength} characters and was not read, so tell it to print less`;
/** These say that no request was served, so silence about usage means that there was none. */
const UNSERVED: FailureKind[] = ["authentication", "usage-limit", "outage", "missing-program"];

/** The round that a job belongs to. */
export interface Round {
  bench: Workbench;
  meter: Meter;
  task: LaneState;
  /** What its agents may spend. */
  allowance: Allowance;
  stored: LedgerCommit;
  history: RoundSummary[];
  intent: string;
  /** The entries of the memory that its brief lists, best first. */
  recalled?: RecalledEntry[];
  incumbent: Snapshot;
  receipts: Receipts;
  /** Whether the budget and the job have room for one more turn of the agent and its evaluation. */
  hasRoom(): boolean;
}

export interface Assignment extends Pick<Job, "role" | "prompt" | "objective" | "thread"> {
  agent: Agent;
  /** Its LOOPWRIGHT_ROLE, where that says more than `role`. */
  purpose?: string;
  rework?: boolean;
  /** On the host. */
  home: string;
  /** The end of the agent's window, on the clock of `Meter.nowMs`. */
  deadlineMs: number;
  tools?: { mcp: NonNullable<Job["mcp"]>; env: Record<string, string>; busy(): boolean } | undefined;
  /** Called whenever the thread, its usage or the host's state changes. */
  onProgress?(progress: { thread: string | null; usage: Usage; state: string }): void;
}

/** The same for every driver. All text has its secrets masked. */
export type JobResult = Answer & { transcript: string };

/** Runs one job of an agent within its window and the budget, and meters it however it ends. */
export async function runJob(round: Round, assignment: Assignment): Promise<JobResult> {
  const holds = assignment.role === "propose" && assignment.agent.settings["hold-devices"];
  const hold = holds ? await round.bench.devices.hold() : undefined;
  // The wait, if there was one, is over, and the observer should not go on showing it.
  if (hold) round.bench.around.observer.phase(`agent, on ${hold.devices.map(({ name }) => name).join(", ")}`);
  try {
    return await watchJob(round, assignment, new JobRun(round, assignment, hold));
  } finally {
    await hold?.release();
  }
}

async function watchJob(round: Round, assignment: Assignment, run: JobRun): Promise<JobResult> {
  const { agent, home } = assignment;
  const { loginFile } = agent;
  const login = loginFile && new LentLogin(loginFile.source, home, loginFile.file, round.bench.secrets);
  login?.lend();
  const watch = setInterval(() => {
    run.watch();
    try {
      login?.keepInStep();
    } catch {
      // The last try, below, reports it.
    }
  }, WATCH_EVERY_MS);
  let answer: Answer | null;
  try {
    answer = await agent.driver.run(run.job);
  } finally {
    clearInterval(watch);
    login?.takeBack();
  }
  return run.conclude(answer);
}

class JobRun {
  readonly job: Job;
  readonly #id = Symbol();
  readonly #halt = new AbortController();
  #halted: { failure: FailureKind; detail: string } | null = null;
  #overBudgetMs: number | null = null;
  #activeMs = performance.now();
  #usage: Usage | null = null;
  #thread: string | null;
  #state = "working";
  #unread = "";
  readonly #steps: StepResult[] = [];

  constructor(
    private readonly round: Round,
    private readonly assignment: Assignment,
    private readonly hold: Hold | undefined,
  ) {
    const { bench, meter, task, history } = round;
    const { role, prompt, objective, thread, agent, home, tools } = assignment;
    this.#thread = thread?.id ?? null;
    // Programs print their thread's id, and the transcript goes into git.
    if (thread) bench.secrets.add([thread.id]);
    const left = this.#left();
    this.job = {
      role,
      prompt,
      objective,
      thread,
      agent: agent.settings,
      mcp: tools?.mcp ?? null,
      rework: assignment.rework ?? false,
      caps: { usd: left.usd, tokens: left.tokens, windowMs: this.#windowMs() },
      paths: { project: bench.sandbox.paths.project, home: bench.sandbox.homeFor(home) },
      env: {
        ...agent.env,
        ...tools?.env,
        LOOPWRIGHT_ROUND: String(roundOf(task)),
        LOOPWRIGHT_ROLE: assignment.purpose ?? role,
      },
      round: { bench, task, history, recalled: this.round.recalled ?? [] },
      run: (program) => this.#run(program),
      writeHome: (path, text) => writeInside(home, path, text),
      readHome: (folder) => readFolderInside(home, folder, LIMITS.agentRecordBytes).map(String),
      noteThread: (id) => {
        bench.secrets.add([id]);
        this.#thread = id;
        this.#report();
      },
      noteState: (state) => {
        this.#state = bench.secrets.mask(state);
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
    const now = performance.now();
    const { settings } = this.assignment.agent;
    if (this.assignment.tools?.busy()) this.#activeMs = now;
    const { usd, tokens } = this.#left();
    const used = this.#usage ? tokensOf(this.#usage) : 0;
    const spent = (usd !== null && usd <= 0) || (tokens !== null && tokens <= 0);
    const capped = settings["token-budget"] !== undefined && used >= settings["token-budget"];
    if (spent || capped) this.#overBudgetMs ??= now;

    if (this.#overBudgetMs !== null && now - this.#overBudgetMs >= BUDGET_GRACE_MS) {
      this.#stop(
        spent ? "budget" : "turn-cap",
        spent ? "the budget ran out" : `it used ${used} tokens, past its token-budget`,
      );
    } else if (this.assignment.agent.driver.program && now - this.#activeMs > durationMs(settings["silence-timeout"])) {
      this.#stop("timeout", `it was silent for ${settings["silence-timeout"]}`);
    }
  }

  conclude(answer: Answer | null): JobResult {
    const mask = (text: string) => this.round.bench.secrets.mask(text);
    const transcript = mask(this.#steps.map(({ log }) => log).join("\n"));
    const final = answer && answer.kind !== "failed" ? answer : this.#failure(answer);
    if (final.kind === "failed" && this.#usage === null && UNSERVED.includes(final.failure))
      this.job.noteUsage(NO_USAGE);
    if (final.kind === "finished") return { ...final, note: mask(final.note), transcript };
    return final.kind === "failed" ? { ...final, detail: mask(final.detail), transcript } : { ...final, transcript };
  }

  /** What the harness did to a program explains more than what the program said as it died. */
  #failure(said: Extract<Answer, { kind: "failed" }> | null): Answer {
    const ending = this.#steps.at(-1)?.ending;
    if (this.#halted) return { kind: "failed", ...this.#halted };
    if (ending?.kind === "timed-out") {
      if (this.#left().seconds <= 0.05) return { kind: "failed", failure: "budget", detail: "the budget ran out" };
      return {
        kind: "failed",
        failure: "timeout",
        detail: `it timed out after ${this.assignment.agent.settings.timeout}`,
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
    const { role, home, agent } = this.assignment;
    const active = () => {
      this.#activeMs = performance.now();
    };
    const result = await this.round.bench.run(
      {
        role: role === "review" ? "reviewer" : "agent",
        argv,
        env: { ...this.job.env, ...env },
        stdin,
        omit,
        // With no sandbox, a person's own command expects their own home folder.
        ...((agent.driver.program || this.round.bench.sandbox.kind !== "none") && { home }),
        timeoutMs: this.#windowMs(),
        nowMs: () => this.round.meter.nowMs(),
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
      [],
      this.hold,
    );
    this.#steps.push(result);
    return result;
  }

  #left(): Allowance {
    const left = lessSpend(this.round.allowance, this.round.meter.spend);
    // Work that is done and measured is not thrown away for the minutes that its review takes.
    const { role, purpose = role } = this.assignment;
    return purpose === "review" ? { ...left, seconds: Number.POSITIVE_INFINITY } : left;
  }

  #windowMs(): number {
    return Math.max(
      1,
      Math.ceil(Math.min(this.assignment.deadlineMs - this.round.meter.nowMs(), this.#left().seconds * 1000)),
    );
  }

  #stop(failure: FailureKind, detail: string): void {
    this.#halted ??= { failure, detail };
    this.#halt.abort();
  }

  #report(): void {
    this.assignment.onProgress?.({ thread: this.#thread, usage: this.#usage ?? NO_USAGE, state: this.#state });
  }
}
