import type { Observer } from "../../engine/base/system/host.ts";
import type { Environment } from "../../engine/base/system/process.ts";
import { oneLine, visible } from "../../engine/base/text/text.ts";
import type { ArtifactStore } from "../../engine/evaluation/artifacts/store.ts";
import type { Glimpse } from "../../engine/evaluation/executor.ts";
import { Activity } from "../../engine/local/activity.ts";
import type { RecordOf } from "../../engine/records/records.ts";
import { claimLine } from "../../engine/report/parts/claim.ts";
import { indent } from "../../engine/report/work-line.ts";
import { hasEnded, type TaskState } from "../../engine/state/state.ts";
import type { Done } from "../../engine/work/worker.ts";
import { isRoutine, notesAfter, roundDetails, roundFacts, workText } from "./lasting-lines.ts";
import { liveLines, named } from "./live-lines.ts";
import { standingReason, summaryLines } from "./summary.ts";

const DRAW_MS = 200;
const ERASE_BELOW = "\r\x1b[J";
/** A live line that wrapped would take more rows than the cursor goes back up. */
const [NO_WRAP, WRAP] = ["\x1b[?7l", "\x1b[?7h"];
const COLOURS: Record<string, number> = { kept: 32, crashed: 31, rejected: 33, blocked: 31 };

type Output = Partial<Pick<NodeJS.WriteStream, "isTTY" | "columns" | "rows" | "hasColors">> & {
  write(text: string): unknown;
};

interface Options {
  env?: Environment;
  verbose?: boolean | undefined;
  artifacts?: ArtifactStore;
}

/** Progress for a person. Results get lasting lines. On a terminal, live lines below them show the work under way. */
export class Terminal implements Observer {
  readonly activity = new Activity();
  readonly #isLive: boolean;
  /** Whether each phase and each routine run gets a lasting line. */
  readonly #isPlain: boolean;
  readonly #startedMs = performance.now();
  readonly #noticed = new Set<string>();
  #task: TaskState | null = null;
  /** That of the lane in this process. */
  #work = "";
  #drawn = "";
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly out: Output,
    private readonly options: Options = {},
  ) {
    const { env = {} } = options;
    this.#isPlain = env.LOOPWRIGHT_PROGRESS === "plain";
    this.#isLive = out.isTTY === true && !this.#isPlain && env.TERM !== "dumb";
  }

  /** Control characters are removed, so that text from agents and programs cannot control the terminal. */
  say(text: string): void {
    this.#write(visible(text));
  }

  follow(task: TaskState): void {
    // The ablation may take hours, and the claim's verdict is what a person has been waiting for.
    if (this.#task && !hasEnded(this.#task) && hasEnded(task) && task.status === "running")
      this.say(
        `${this.#clock()} ${claimLine(task)}\n${indent('Next, each keep is measured. "loopwright stop" skips that.')}`,
      );
    this.#task = task;
  }

  /** Names the work of the lane in this process. */
  begin(work: string, isRound: boolean): void {
    // A phase between two pieces of work has shown a line of its own.
    this.activity.end(this.#work);
    this.#work = work;
    this.activity.begin(work, isRound);
  }

  phase(name: string, work = this.#work): void {
    this.activity.phase(work, name);
    if (this.#isPlain) this.say(`${this.#clock()} ${named(work, name)}`);
    if (!this.#isLive) return;
    this.#timer ??= setInterval(() => this.#draw(), DRAW_MS).unref();
    this.#draw();
  }

  /** Of a run of the lane in this process. */
  glimpse(id: string, glimpse: Glimpse | null): void {
    this.activity.run(this.#work, id, glimpse);
  }

  /** Takes the live lines away, so that something else can write to the terminal. */
  rest(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.activity.clear();
    this.#show("");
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
    if (this.options.verbose && text.trim() !== "") this.say(indent(`[${title}]\n${text}`));
  }

  done(done: Done, task: TaskState): void {
    this.activity.end(this.#work);
    this.#work = "";
    this.follow(task);
    if (done.kind === "fault" && done.fault.kind !== "interrupted")
      this.say(`${this.#clock()} No round was spent: ${done.fault.reason}`);
    if (done.kind !== "recorded") return;
    for (const record of [done.record, ...done.also]) {
      if (record.type === "round") this.#verdict(record, task);
      const text = record.type !== "round" && (this.#isPlain || !isRoutine(record)) && workText(task, record);
      if (text) this.say(`${this.#clock()} ${text}`);
      for (const note of notesAfter(task, record)) this.noticeOnce(note);
    }
  }

  /** A fetched task's branches are named with its `remoteName`. */
  summary(task: TaskState, remoteName: string | null = null): void {
    this.rest();
    this.#write(`\nTask ${task.id} is ${this.#paint(task.status)}: ${visible(standingReason(task))}`);
    const filesAt = this.options.artifacts?.resultFolder(task) ?? null;
    for (const line of summaryLines(task, remoteName, filesAt)) this.say(line);
  }

  #verdict(record: RecordOf<"round">, task: TaskState): void {
    const start = `${this.#clock()} round ${record.number}/${task.budget.rounds}`;
    const word = record.requeued ? "requeued" : record.verdict;
    const verdict = this.#paint(word) + " ".repeat(10 - word.length);
    const facts = visible(roundFacts(task, record));
    const room = this.#isLive ? Math.max(24, this.#columns - start.length - facts.length - 14) : 200;
    this.#write(`${start} ${verdict}${facts}  ${oneLine(record.idea, room)}`);
    for (const detail of roundDetails(record)) this.say(detail);
  }

  #write(line: string): void {
    this.#show("");
    this.out.write(`${line}\n`);
    if (this.#timer) this.#draw();
  }

  #draw(): void {
    const lines = liveLines(this.#task, this.activity.lanes, Date.now(), Math.max(2, (this.out.rows || 24) - 1));
    this.#show(lines.map((line) => line.slice(0, this.#columns - 1)).join("\n"));
  }

  /** The cursor rests on the first live line, so that whatever else is printed comes before them and is not erased. */
  #show(text: string): void {
    if (text === this.#drawn) return;
    const below = text.split("\n").length - 1;
    this.out.write(`${ERASE_BELOW}${text && `${NO_WRAP}${text}${WRAP}\r${"\x1b[A".repeat(below)}`}`);
    this.#drawn = text;
  }

  /** A pty that nobody has sized says 0. */
  get #columns(): number {
    return this.out.columns || 80;
  }

  #paint(word: string): string {
    return this.out.isTTY && this.out.hasColors?.() && COLOURS[word] ? `\x1b[${COLOURS[word]}m${word}\x1b[0m` : word;
  }

  #clock(): string {
    const seconds = Math.floor((performance.now() - this.#startedMs) / 1000);
    const two = (value: number) => String(Math.floor(value)).padStart(2, "0");
    return `[${seconds >= 3600 ? `${Math.floor(seconds / 3600)}:` : ""}${two((seconds / 60) % 60)}:${two(seconds % 60)}]`;
  }
}
