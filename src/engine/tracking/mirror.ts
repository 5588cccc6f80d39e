import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../base/errors.ts";
import { awakeMs } from "../base/system/clock.ts";
import type { Context } from "../base/system/host.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { secretsOf } from "../sandbox/variables.ts";
import { MlflowClient, TrackerError } from "./mlflow-client.ts";
import { syncMlflow } from "./mlflow-sync.ts";

const RETRY_MS = { first: 5000, longest: 5 * 60_000 };
/** How long a process stays for the server once its work is over. In a task that goes on, the next one catches up. */
const LINGER_MS = { goesOn: 2000, stopped: 20_000 };
const SILENCE_MS = 3000;
const LOOK_MS = 20;

/** Keeps the task's tracker up with its ledger, beside the work. Nothing here throws, and only `close` is waited for. */
export class Mirror {
  readonly #stop = new AbortController();
  readonly #closing = new AbortController();
  #running: Promise<void> | null = null;
  #client: MlflowClient | undefined;
  #isDue = false;
  /** Whether the server has taken all that the last try had for it. */
  #isWell = false;
  /** The ledger's commit that was last mirrored. */
  #sent = "";
  /** The fix for the problem that the person has heard of, until it has passed. */
  #told: string | null = null;

  constructor(
    private readonly ledger: Ledger,
    private readonly context: Context,
  ) {}

  /** Call it when the ledger may have grown. */
  nudge(): void {
    if (!this.ledger.lastSeen?.settings.tracking) return;
    this.#isDue = true;
    this.#running ??= this.#run();
  }

  /** Gives the server a last, short chance. */
  async close(): Promise<void> {
    const task = this.ledger.lastSeen;
    if (!task?.settings.tracking) return this.#stop.abort();
    const goesOn = task.status === "running";
    const { signal } = this.context;
    const sinceMs = awakeMs();
    // Ctrl-C may come during the wait, so the limit is chosen at each look.
    const hasTime = () => awakeMs() - sinceMs < LINGER_MS[goesOn || signal.aborted ? "goesOn" : "stopped"];
    this.#closing.abort();
    this.nudge();
    // The next round may be waiting for this process, so a server that has fallen silent is not waited for.
    while (this.#running && hasTime() && (this.#client?.silentMs ?? 0) < SILENCE_MS) await sleep(LOOK_MS);
    const isBehind = this.#running !== null || !this.#isWell;
    this.#stop.abort();
    if (isBehind && !goesOn)
      this.context.observer.notice(
        `MLflow lacks some of the task. To catch up, run "loopwright export --format mlflow --task ${task.id}".`,
      );
  }

  async #run(): Promise<void> {
    const closing = this.#closing.signal;
    let retryMs = RETRY_MS.first;
    do {
      this.#isDue = false;
      const isLast = closing.aborted;
      this.#isWell = await this.#sync().then(
        () => true,
        (error: unknown) => this.#complain(error),
      );
      if (this.#isWell) retryMs = RETRY_MS.first;
      else if (!isLast) {
        this.#isDue = true;
        await sleep(retryMs, undefined, { signal: closing, ref: false }).catch(() => {});
        retryMs = Math.min(2 * retryMs, RETRY_MS.longest);
      }
    } while (this.#isDue && !this.#stop.signal.aborted);
    this.#running = null;
  }

  async #sync(): Promise<void> {
    const { commit, state: task, remote } = this.ledger;
    const { tracking } = task.settings;
    if (!tracking || commit.sha === this.#sent) return;
    const client = new MlflowClient(tracking.mlflow, this.context.host.env, this.#stop.signal);
    this.#client = client;
    const { page } = await syncMlflow(client, tracking, { commit, task, remoteUrl: remote.url }).finally(() =>
      client.close(),
    );
    if (this.#told !== null || !this.#sent) this.context.observer.notice(`MLflow shows the task at ${page}`);
    this.#sent = commit.sha;
    this.#told = null;
  }

  #complain(error: unknown): false {
    const { host, observer } = this.context;
    const fix = error instanceof TrackerError ? error.fix : "";
    if (this.#stop.signal.aborted || this.#told === fix) return false;
    this.#told = fix;
    observer.notice(secretsOf(host).mask(`${messageOf(error)} ${fix} The task goes on without the tracker meanwhile.`));
    return false;
  }
}
