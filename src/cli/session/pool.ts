import type { Ledger } from "../../engine/ledger/ledger.ts";
import { type Done, Worker, type WorkOptions } from "../../engine/work/worker.ts";
import type { Session } from "./drive.ts";
import { LaneProcess } from "./lane-process.ts";

export interface LocalLane {
  /** Null if the lane's process died. */
  work(lease: string, grant?: WorkOptions["grant"]): Promise<Done | null>;
  close(): Promise<void>;
}

export interface Ended {
  lease: string;
  done: Done | null;
}

/** The lanes of a local task. A single lane works in this process, and several get a child process each. */
export class Pool {
  readonly #busy = new Map<string, Promise<unknown>>();
  readonly #lanes = new Set<LocalLane>();
  readonly #idle: LocalLane[] = [];
  readonly #ended: Ended[] = [];

  constructor(
    private readonly session: Session,
    private readonly ledger: Ledger,
    readonly inProcess: boolean,
    private readonly options: WorkOptions,
  ) {}

  /** The leases being worked on, and finished ones that `ended` has not returned yet. */
  get leases(): string[] {
    return [...this.#busy.keys()];
  }

  /** Only a lane in this process can be given a `grant`. */
  start(lease: string, grant?: WorkOptions["grant"]): void {
    const lane = this.#idle.pop() ?? this.#open();
    this.#lanes.add(lane);
    const working = lane.work(lease, grant).then((done) => {
      if (done) this.#idle.push(lane);
      this.#ended.push({ lease, done });
    });
    // `ended` throws the error later, so it must not count as an unhandled rejection now.
    working.catch(() => {});
    this.#busy.set(lease, working);
  }

  /** Waits until a lane ends, or for `otherwise`. */
  async ended(otherwise?: Promise<unknown>): Promise<Ended[]> {
    await Promise.race([...this.#busy.values(), ...(otherwise ? [otherwise] : [])]);
    const ended = this.#ended.splice(0);
    for (const { lease } of ended) this.#busy.delete(lease);
    return ended;
  }

  /** Interrupts any work in progress, and waits until that is recorded. */
  async close(): Promise<void> {
    if (this.inProcess) await Promise.allSettled(this.#busy.values());
    await Promise.all([...this.#lanes].map((lane) => lane.close()));
  }

  #open(): LocalLane {
    const { session, ledger, options } = this;
    if (!this.inProcess) return new LaneProcess(session, ledger.task);
    const { repo, terminal, signal } = session;
    const worker = new Worker(ledger, { host: repo.host, observer: terminal, signal }, null);
    return {
      work: (lease, grant) => worker.work(lease, { ...options, grant, onStart: (work) => terminal.begin(work) }),
      close: () => worker.close(),
    };
  }
}
