import { on, once, setMaxListeners } from "node:events";
import { BlockedError, InputError, messageOf, type Obstacle } from "../../engine/base/errors.ts";
import { type Observer, shippedPath } from "../../engine/base/system/host.ts";
import { type ChildProcess, start } from "../../engine/base/system/process.ts";
import { type Glimpse, HARNESS_GONE } from "../../engine/evaluation/executor.ts";
import { Ledger } from "../../engine/ledger/ledger.ts";
import { type Done, Worker } from "../../engine/work/worker.ts";
import type { LocalLane, Session } from "./drive.ts";

/** A lane in a child process, which takes one lease after another. It stops working if this process goes away. */
export class LaneProcess implements LocalLane {
  readonly #child: ChildProcess;
  readonly #gone: Promise<null>;
  #work = "";
  #answer: (message: LaneMessage) => void = () => {};

  constructor(
    private readonly session: Session,
    task: string,
  ) {
    const { repo, signal } = session;
    const args = ["lane", "--project-dir", repo.dir, "--task", task];
    // The child has its own process group, so that Ctrl-C reaches it only once, as the signal sent below.
    this.#child = start([process.execPath, shippedPath("dist", "loopwright.mjs"), ...args], {
      env: repo.host.env,
      detached: true,
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    this.#child.on("message", (message: LaneMessage) => this.#hear(message));
    const interrupt = () => this.#child.kill("SIGTERM");
    setMaxListeners(0, signal);
    signal.addEventListener("abort", interrupt);
    this.#gone = once(this.#child, "exit")
      .catch(() => {})
      .then(() => {
        signal.removeEventListener("abort", interrupt);
        session.terminal.activity.end(this.#work);
        return null;
      });
  }

  async work(lease: string): Promise<Done | null> {
    const answered = new Promise<LaneMessage>((resolve) => {
      this.#answer = resolve;
    });
    this.#child.send(lease, () => {});
    const answer = await Promise.race([answered, this.#gone]);
    if (answer?.kind === "refused") throw new BlockedError(answer.obstacle);
    if (answer?.kind === "failed") throw new Error(answer.message);
    return answer?.kind === "done" ? answer.done : null;
  }

  async close(): Promise<void> {
    if (this.#child.connected) this.#child.disconnect();
    await this.#gone;
  }

  #hear(message: LaneMessage): void {
    const { terminal } = this.session;
    if (message.kind === "started") {
      terminal.activity.end(this.#work);
      this.#work = terminal.activity.begin(message.work, message.isRound).work;
    } else if (message.kind === "run") terminal.activity.run(this.#work, message.id, message.glimpse);
    else if (message.kind === "phase") terminal.phase(message.name, this.#work);
    else if (message.kind === "notice") terminal.noticeOnce(message.text);
    else if (message.kind === "output") terminal.output(`${this.#work}: ${message.title}`, message.text);
    else {
      terminal.activity.end(this.#work);
      // Another lane may take work of the same name.
      this.#work = "";
      this.#answer(message);
    }
  }
}

export type LaneMessage =
  | { kind: "started"; work: string; isRound: boolean }
  | { kind: "run"; id: string; glimpse: Glimpse | null }
  | { kind: "phase"; name: string }
  | { kind: "notice"; text: string }
  | { kind: "output"; title: string; text: string }
  | { kind: "done"; done: Done }
  | { kind: "refused"; obstacle: Obstacle }
  | { kind: "failed"; message: string };

/** The child's side of a lane: works on each lease that the driver sends, until the driver is gone. */
export async function serveLane(open: () => Promise<Session>, task: string): Promise<void> {
  if (!process.send) throw new InputError('This command is for "loopwright run --lanes N", which starts it.');
  const orphaned = new AbortController();
  process.once("disconnect", () => orphaned.abort(HARNESS_GONE));
  const leases = on(process, "message", { signal: orphaned.signal });
  const send = (message: LaneMessage) => void process.send?.(message, () => {});
  const observer: Observer = {
    phase: (name) => send({ kind: "phase", name }),
    notice: (text) => send({ kind: "notice", text }),
    output: (title, text) => send({ kind: "output", title, text }),
  };

  const { repo, signal } = await open();
  const ledger = new Ledger(repo.remote, task);
  await ledger.refresh();
  const context = { host: repo.host, observer, signal: AbortSignal.any([signal, orphaned.signal]) };
  const worker = new Worker(ledger, context, null);
  const work = async (lease: string): Promise<LaneMessage> => {
    await ledger.refresh();
    const done = await worker.work(lease, {
      onStart: (work, isRound) => send({ kind: "started", work, isRound }),
      onRun: (id, glimpse) => send({ kind: "run", id, glimpse }),
    });
    return { kind: "done", done };
  };
  try {
    for await (const [lease] of leases) send(await work(String(lease)).catch(failureOf));
  } catch (error) {
    if (!orphaned.signal.aborted) throw error;
  } finally {
    await worker.close();
  }
}

const failureOf = (error: unknown): LaneMessage =>
  error instanceof BlockedError
    ? { kind: "refused", obstacle: error.obstacle }
    : { kind: "failed", message: messageOf(error) };
