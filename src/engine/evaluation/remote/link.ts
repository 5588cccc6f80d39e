import { addAbortListener } from "node:events";
import type { Readable } from "node:stream";
import { BlockedError, messageOf, type Obstacle, PassingFault } from "../../base/errors.ts";
import { afterAwake } from "../../base/system/clock.ts";
import type { Host, Observer } from "../../base/system/host.ts";
import { type ChildProcess, findProgram, kill, start } from "../../base/system/process.ts";
import { listSome, oneLine, tail } from "../../base/text/text.ts";
import type { Desk, Opening } from "../far/desk.ts";
import { type Asking, type Saying, sayingsOf } from "../far/wire.ts";
import { type Boot, bootScript, bundle, LEAST_NODE, shellOn } from "./boot.ts";

type ArgumentOf<Method extends keyof Desk> = Parameters<Desk[Method]>[0];
type AnswerOf<Method extends keyof Desk> = Awaited<ReturnType<Desk[Method]>>;

/** The caller's side of a call. */
export interface Caller {
  observer?: Observer;
  signal?: AbortSignal;
}

/** The machine cannot be reached now. What was started there goes on. */
export class LostLinkError extends PassingFault {}

/** For a profile, a prelude and a first copy of the bundle. */
const BOOT_MS = 5 * 60_000;
const LAST_WORDS_MS = 200;
/** ssh's words for what no wait mends. */
const REFUSED = /Permission denied \(|Host key verification failed|Too many authentication|Bad (configuration|owner)/;
const NAMES: Record<string, string> = { node: "Node", bwrap: "bubblewrap (bwrap)" };

/** The way to one far side's desk. It connects when it is first used, and again after a loss. */
export class Link {
  #session: Session | undefined;

  /** `host` is a name for ssh, or null for this machine. */
  constructor(
    readonly host: string | null,
    private readonly here: Host,
    private readonly boot: Boot,
    private readonly opening: Opening,
  ) {}

  get name(): string {
    return this.host ?? this.here.name;
  }

  get isOpen(): boolean {
    return this.#session?.isReady ?? false;
  }

  /** What the desk said of itself. */
  about(signal?: AbortSignal): Promise<AnswerOf<"open">> {
    return unlessAborted(this.#current().opened, signal);
  }

  async call<Method extends keyof Desk>(
    method: Method,
    argument: ArgumentOf<Method>,
    caller: Caller = {},
  ): Promise<AnswerOf<Method>> {
    const session = this.#current();
    await unlessAborted(session.opened, caller.signal);
    return session.call(method, argument, caller);
  }

  close(): void {
    this.#session?.end();
    this.#session = undefined;
  }

  #current(): Session {
    if (!this.#session || this.#session.isOver) {
      const { argv, env } = shellOn(this.host, this.here);
      if (!findProgram(argv[0] ?? "", env))
        throw new BlockedError({
          reason: "ssh is not installed here.",
          fix: "Install it (apt install openssh-client).",
        });
      // In a group of its own, Ctrl-C does not end it before the jobs have been cancelled through it.
      this.#session = new Session(this, start(argv, { cwd: "/", env, detached: true }), this.boot, this.opening);
    }
    return this.#session;
  }
}

function unlessAborted<Value>(promise: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(signal.reason));
    promise.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}

interface Waiting {
  resolve(value: unknown): void;
  reject(error: Error): void;
  observer: Observer | undefined;
}

/** The wait for the desk's first word is call 0. */
const BOOTING = 0;

/** One connection. */
class Session {
  readonly opened: Promise<AnswerOf<"open">>;
  readonly #waiting = new Map<number, Waiting>();
  #ids = BOOTING;
  #complaints = "";
  #failure: Error | undefined;

  constructor(
    private readonly link: Link,
    private readonly child: ChildProcess,
    boot: Boot,
    opening: Opening,
  ) {
    const { stdin, stdout, stderr } = child;
    stdin?.on("error", () => {}).write(bootScript(boot));
    stderr?.setEncoding("utf8").on("data", (text: string) => {
      this.#complaints = tail(this.#complaints + text, 2000);
    });
    if (stdout) void this.#listen(stdout);
    // A shared connection's master keeps the pipes open, so the last words get a moment and no more.
    child.once("exit", (code) => setTimeout(() => this.#fail(this.#lossOf(code)), LAST_WORDS_MS));
    child.once("error", (error) => this.#fail(error));

    const callOff = afterAwake(BOOT_MS, () => this.#fail(this.#lost("It did not start Loopwright in five minutes.")));
    this.opened = new Promise((resolve, reject) => this.#waiting.set(BOOTING, { resolve, reject, observer: undefined }))
      .then(() => this.call("open", opening, {}))
      .finally(callOff);
    this.opened.catch((error: Error) => this.#fail(error));
  }

  get isReady(): boolean {
    return !this.isOver && !this.#waiting.has(BOOTING);
  }

  get isOver(): boolean {
    return this.#failure !== undefined;
  }

  call<Method extends keyof Desk>(
    method: Method,
    argument: ArgumentOf<Method>,
    { observer, signal }: Caller,
  ): Promise<AnswerOf<Method>> {
    if (this.#failure) return Promise.reject(this.#failure);
    const id = ++this.#ids;
    const answer = new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject, observer }));
    this.#send({ id, method, argument });
    const listener = signal && addAbortListener(signal, () => this.#send({ id, method: null }));
    return unlessAborted(answer as Promise<AnswerOf<Method>>, signal).finally(() => listener?.[Symbol.dispose]());
  }

  /** The desk ends what it is doing when its input ends. */
  end(): void {
    this.#fail(this.#lost("The connection was closed."));
  }

  #send(asking: Asking): void {
    if (!this.#failure) this.child.stdin?.write(`${JSON.stringify(asking)}\n`);
  }

  async #listen(output: Readable): Promise<void> {
    try {
      for await (const saying of sayingsOf(output)) if (!this.#failure) this.#hear(saying);
    } catch (error) {
      this.#fail(this.#lost(messageOf(error)));
    }
  }

  #hear(saying: Saying): void {
    switch (saying.kind) {
      case "refusal":
        // What a prelude has printed comes on the other stream.
        setTimeout(() => this.#fail(new BlockedError(this.#obstacleOf(saying))), LAST_WORDS_MS / 2);
        break;
      case "send-bundle":
        this.child.stdin?.write(bundle().bytes);
        break;
      case "ready":
        this.#complaints = "";
        this.#settle(BOOTING)?.resolve(null);
        break;
      case "told":
        this.#waiting.get(saying.id)?.observer?.[saying.what](...saying.texts);
        break;
      case "answer":
        this.#settle(saying.id)?.resolve(saying.value);
        break;
      case "error": {
        const { id, obstacle, message } = saying;
        const there = (text: string) => `On ${this.link.name}: ${text}`;
        this.#settle(id)?.reject(
          obstacle ? new BlockedError({ ...obstacle, reason: there(obstacle.reason) }) : new Error(there(message)),
        );
      }
    }
  }

  #obstacleOf({ why, programs = "" }: Extract<Saying, { kind: "refusal" }>): Obstacle {
    const { name } = this.link;
    const fix = 'Install what is missing there, or put it on PATH with executor.prelude, such as "module load nodejs".';
    switch (why) {
      case "lacks":
        return {
          reason: `${name} lacks ${listSome(
            programs
              .trim()
              .split(" ")
              .map((it) => NAMES[it] ?? it),
          )}.`,
          fix,
        };
      case "old-node":
        return { reason: `${name} has a Node older than ${LEAST_NODE}.`, fix };
      case "prelude":
        return { reason: `executor.prelude failed on ${name}. ${this.#lastWords()}`.trim(), fix: "Correct it." };
    }
  }

  #settle(id: number): Waiting | undefined {
    const waiting = this.#waiting.get(id);
    this.#waiting.delete(id);
    return waiting;
  }

  #fail(error: Error): void {
    if (this.#failure) return;
    this.#failure = error;
    const { child } = this;
    child.stdin?.end();
    for (const stream of [child.stdout, child.stderr]) stream?.destroy();
    // An ssh that is still trying to connect reads no input.
    const isRunning = child.exitCode === null && child.signalCode === null;
    if (isRunning && child.pid && this.#waiting.has(BOOTING)) kill(child.pid, "SIGTERM");
    child.unref();
    for (const { reject } of this.#waiting.values()) reject(error);
    this.#waiting.clear();
  }

  #lastWords(): string {
    return oneLine(this.#complaints.trim().split("\n").slice(-3).join(" "), 300);
  }

  /** ssh exits with 255 for all of its own failures, and also when the command is killed. */
  #lossOf(code: number | null): Error {
    const { name, host } = this.link;
    const words = this.#lastWords();
    if (!this.#waiting.has(BOOTING)) return this.#lost(words);
    if (host !== null && code === 255 && REFUSED.test(this.#complaints))
      return new BlockedError({
        reason: `${name} refused the connection. ${words}`,
        fix: `Make "ssh -o BatchMode=yes ${name} true" work for this user, with no question asked.`,
      });
    return code === 255 || code === null
      ? this.#lost(words)
      : new Error(`Loopwright could not be started on ${name}. ${words}`);
  }

  #lost(words: string): LostLinkError {
    const { name, host } = this.link;
    const what = this.#waiting.has(BOOTING) ? `${name} cannot be reached.` : `The connection to ${name} was lost.`;
    return new LostLinkError(`${what} ${words}`.trim(), host === null ? undefined : `Check that "ssh ${name}" works.`);
  }
}
