import { once, setMaxListeners } from "node:events";
import { BlockedError } from "../../engine/base/errors.ts";
import { shippedPath } from "../../engine/base/system/host.ts";
import { type ChildProcess, start } from "../../engine/base/system/process.ts";
import type { Done } from "../../engine/work/worker.ts";
import type { Session } from "./drive.ts";
import type { LocalLane } from "./pool.ts";
import type { LaneMessage } from "./serve-lane.ts";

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
        session.terminal.end(this.#work);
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
    if (message.kind === "started") this.#work = message.work;
    else if (message.kind === "phase") terminal.phase(message.name, this.#work);
    else if (message.kind === "notice") terminal.noticeOnce(message.text);
    else if (message.kind === "output") terminal.output(`${this.#work}: ${message.title}`, message.text);
    else {
      terminal.end(this.#work);
      this.#answer(message);
    }
  }
}
