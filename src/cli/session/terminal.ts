import type { Observer } from "../../engine/base/system/host.ts";
import { formatMetric } from "../../engine/base/text/numbers.ts";
import { oneLine, tail, visible } from "../../engine/base/text/text.ts";
import { limitsOf } from "../../engine/config/limits.ts";
import type { ArtifactStore } from "../../engine/evaluation/artifacts/store.ts";
import { passedOf } from "../../engine/records/measurement.ts";
import { budgetIn, isByScore } from "../../engine/records/reasons.ts";
import type { WorkRecord } from "../../engine/records/records.ts";
import {
  baselineFolder,
  CLAIM_FOLDER,
  draftFolder,
  experimentBranch,
  ledgerBranch,
  runSetFolder,
  shortSha,
} from "../../engine/records/refs.ts";
import { caveatsOf, seedLine } from "../../engine/report/parts/caveats.ts";
import { holdsChange } from "../../engine/report/parts/changes.ts";
import { claimLine, hasFailedClaim, planLine } from "../../engine/report/parts/claim.ts";
import { ablationLines } from "../../engine/report/parts/credit.ts";
import { filesLine } from "../../engine/report/parts/files.ts";
import { moneyStopLine } from "../../engine/report/parts/money.ts";
import {
  phaseLine,
  resultLine,
  spendLine,
  waitLine,
  withdrawalAdvice,
  workName,
} from "../../engine/report/parts/progress.ts";
import { describeRequest, handleOf } from "../../engine/report/parts/steering.ts";
import { indent, workLine } from "../../engine/report/work-line.ts";
import {
  ablationOf,
  bestOf,
  claimOf,
  formatLevel,
  spell,
  standingOf,
  type TaskState,
} from "../../engine/state/state.ts";
import { noiseOf } from "../../engine/stats/belief.ts";
import type { Done } from "../../engine/work/worker.ts";

const FAILURE_BYTES = 600;
const CLEAR_LINE = "\r\x1b[K";
const COLOURS: Record<string, number> = { kept: 32, crashed: 31, rejected: 33, blocked: 31 };

type Output = Partial<Pick<NodeJS.WriteStream, "isTTY" | "columns" | "hasColors">> & { write(text: string): unknown };

/** Progress for a person. On a terminal the phase is one line that ticks; in a file, each phase gets a line. */
export class Terminal implements Observer {
  readonly #live: boolean;
  readonly #colour: boolean;
  readonly #startedMs = performance.now();
  #task: TaskState | null = null;
  #work = "";
  /** The current phase of each lane, keyed by the name of its work. */
  readonly #phases = new Map<string, string>();
  readonly #noticed = new Set<string>();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly out: Output,
    private readonly verbose: boolean,
    private readonly artifacts?: ArtifactStore,
  ) {
    this.#live = out.isTTY === true;
    this.#colour = this.#live && out.hasColors?.() === true;
  }

  /** Control characters are removed, so that text from agents and programs cannot control the terminal. */
  say(text: string): void {
    this.#write(visible(text));
  }

  follow(task: TaskState): void {
    this.#task = task;
  }

  /** Names the work of the lane in this process. */
  begin(work: string): void {
    this.#work = work;
  }

  phase(name: string, work = this.#work): void {
    const phase = work ? `${work.replace("the ", "")}: ${name}` : name;
    this.#phases.set(work, phase);
    if (this.#live) {
      this.#timer ??= setInterval(() => this.#tick(), 1000).unref();
      this.#tick();
    } else this.#write(`${this.#clock()} ${phase}`);
  }

  end(work: string): void {
    this.#phases.delete(work);
  }

  /** Takes the ticking line away, so that something else can write to the terminal. */
  rest(): void {
    this.#phases.clear();
    if (this.#live) this.out.write(CLEAR_LINE);
  }

  notice(text: string): void {
    this.say(`Note: ${text}`);
  }

  /** Skips repeats, since every lane gives the same notices about the machine. */
  noticeOnce(text: string): void {
    if (!this.#noticed.has(text)) this.notice(text);
    this.#noticed.add(text);
  }

  output(title: string, text: string): void {
    if (this.verbose && text.trim() !== "") this.say(indent(`[${title}]\n${text}`));
  }

  done(done: Done, task: TaskState): void {
    this.end(this.#work);
    if (done.kind === "fault" && done.fault.kind !== "interrupted")
      this.say(`${this.#clock()} No round was spent: ${done.fault.reason}`);
    if (done.kind === "recorded") for (const record of [done.record, ...done.also]) this.#recorded(record, task);
  }

  #recorded(record: WorkRecord, task: TaskState): void {
    const { metric } = task.settings.evaluation;
    const standing = standingOf(task);
    const best =
      metric && task.branch.incumbent
        ? `best ${noiseOf(task.search.belief) ? "~" : ""}${formatLevel(task, bestOf(task))}`
        : standing && passedOf(standing);
    if (record.type === "baseline" && !task.branch.incumbent) {
      if (task.build) this.say(`${this.#clock()} no baseline yet, so the project is built first: ${best}`);
      return;
    }
    if (record.type === "baseline") {
      this.say(
        `${this.#clock()} ${task.progress.tally.kept > 0 ? "the branch, measured again" : "baseline"}: ${metric ? `${metric} ${formatMetric(record.measurement.metric)}` : best}`,
      );
      const read = metric && record.measurement.readings?.[metric];
      const { take = "last" } = task.settings.evaluation.read ?? {};
      if (read) this.say(indent(`${take === "last" ? "read from" : `the ${take} of lines such as`}: ${read.line}`));
      if (task.progress.rounds === 0)
        for (const line of [planLine(task), ...caveatsOf(task)].filter(Boolean)) this.noticeOnce(line);
      return;
    }
    if (record.type !== "round") {
      this.say(`${this.#clock()} ${workLine(task, record)}`);
      const failed = record.type === "ablation-run" && record.runs.find((run) => run.measurement.failureLog);
      if (failed) this.say(indent(tail(failed.measurement.failureLog ?? "", FAILURE_BYTES)));
      // Only a repeat shows that the seed has no effect, and that is worth knowing before the night.
      const seeds = record.type === "repeated" && task.progress.rounds === 0 && seedLine(task);
      if (seeds) this.noticeOnce(seeds);
      return;
    }
    const value = record.measurement?.metric ?? null;
    const facts = [value !== null && `${metric} ${formatLevel(task, value)}`, best].filter(Boolean).join(", ");
    const start = `${this.#clock()} round ${record.number}/${task.budget.rounds}`;
    const room = this.#live ? Math.max(8, (this.out.columns ?? 0) - start.length - facts.length - 14) : 200;
    this.#write(
      `${start} ${this.#paint(record.verdict)}${" ".repeat(10 - record.verdict.length)}${visible(facts)}  ${oneLine(record.idea, room)}`,
    );
    const compared = record.measurement?.checks.every(({ status }) => status === "passed") && isByScore(record.why);
    for (const { crash, note } of record.repairs) this.say(indent(`${crash} Repair: ${note}`));
    if ((record.verdict !== "kept" && !compared) || record.noEffect) this.say(indent(record.reason));
    for (const { author, text, response } of record.responses)
      this.say(
        indent(`Guidance from ${author}: ${oneLine(text, 80)}\n  ${response ? `Answer: ${response}` : "No answer."}`),
      );
    if (record.passedOver)
      this.say(indent(`Not tried, and still in the queue: ${oneLine(record.passedOver.text, 200)}`));
  }

  /** Says where a task stands and what to do next. A fetched task's branches are named with its `remoteName`. */
  summary(task: TaskState, remoteName: string | null = null): void {
    this.#phases.clear();
    clearInterval(this.#timer);
    const { id, status, stop, base, draft } = task;
    const here = (branch: string) => (remoteName === null ? branch : `${remoteName}/${branch}`);
    const ledger = here(ledgerBranch(id));
    const reason = stop
      ? `: ${visible(stop.reason).replace(/(?<![."])$/, ".")}`
      : `: ${workName(task)}${task.lanes.leases.length > 0 ? "" : ", waiting"}.`;
    this.#write(`\nTask ${id} is ${this.#paint(status)}${reason}`);
    if (status !== "done" && task.branch.incumbent) this.say(phaseLine(task));
    if (waitLine(task)) this.say(waitLine(task));
    if (stop?.log) this.say(indent(stop.log));
    if (stop?.fix) this.say(`To fix: ${stop.fix}`);
    for (const line of [claimLine(task), task.branch.baseline && resultLine(task), ...caveatsOf(task)])
      if (line) this.say(line);
    if (ablationOf(task)) this.say(["What each keep is worth:", ...ablationLines(task)].join("\n  "));
    this.say(`Spent: ${spendLine(task)}.`);
    const moneyStop = moneyStopLine(task);
    if (moneyStop) this.say(moneyStop);
    if (holdsChange(task))
      this.say(
        `Changes${status === "done" && hasFailedClaim(task) ? ", which failed their claim" : ""}: git diff ${shortSha(base.sha)} ${here(experimentBranch(id))}`,
      );
    const files = filesLine(task, this.artifacts?.resultFolder(task) ?? null);
    if (files) this.say(files);
    if (draft?.latest) this.say(`The draft and its proof: git show ${ledger}:${draftFolder(draft.attempts)}/report.md`);
    if (draft?.stage === "approval") this.say(`Its files: git show ${shortSha(task.branch.head)}`);
    if (task.branch.baselines > 0) {
      const latest =
        task.progress.rounds > 0
          ? runSetFolder(task.progress.recent.at(-1)?.number ?? 1)
          : baselineFolder({ ...task, baselines: task.branch.baselines - 1 });
      const folder = status === "done" && claimOf(task) ? CLAIM_FOLDER : latest;
      this.say(`Latest report: git show ${ledger}:${folder}/report.md`);
    }
    for (const request of task.steering.requests)
      this.say(
        `Waiting for approval: ${describeRequest(request)}. To grant it: ${spell(task, `approve ${handleOf(request)}`)}`,
      );
    const advice = withdrawalAdvice(task);
    if (advice) this.say(advice);
    if (task.issue !== null || advice) return;
    if (status === "done" && task.branch.movedTo) this.say("Measure it with: loopwright resume");
    if (status === "paused" || (status === "blocked" && draft?.stage !== "approval"))
      this.say("Go on with: loopwright resume");
    if (budgetIn(stop?.cause)?.name === "hour")
      this.say(`Go further with: loopwright resume --hours ${task.budget.hours * 2}`);
    if (budgetIn(stop?.cause)?.name === "dollar")
      this.say(
        `Go further with: loopwright resume --usd ${Math.ceil(2 * Math.max(limitsOf(task.budget).usd, task.cost.spent.usd + task.cost.spent.usdHeld))}`,
      );
    if (budgetIn(stop?.cause)?.name === "round")
      this.say(`Go further with: loopwright resume --rounds ${task.progress.rounds * 2}`);
  }

  #write(line: string): void {
    this.out.write(`${this.#live ? CLEAR_LINE : ""}${line}\n`);
  }

  #tick(): void {
    if (this.#phases.size === 0) return;
    const metric = this.#task && bestOf(this.#task);
    const line = `${this.#clock()} ${[...this.#phases.values()].join(" | ")}${metric === null ? "" : ` (best ${formatMetric(metric)})`}`;
    this.out.write(CLEAR_LINE + line.slice(0, Math.max(20, (this.out.columns ?? 0) - 1)));
  }

  #paint(word: string): string {
    return this.#colour && COLOURS[word] ? `\x1b[${COLOURS[word]}m${word}\x1b[0m` : word;
  }

  #clock(): string {
    const seconds = Math.floor((performance.now() - this.#startedMs) / 1000);
    const two = (value: number) => String(Math.floor(value)).padStart(2, "0");
    return `[${seconds >= 3600 ? `${Math.floor(seconds / 3600)}:` : ""}${two((seconds / 60) % 60)}:${two(seconds % 60)}]`;
  }
}
