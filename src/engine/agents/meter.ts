import { awakeMs } from "../base/system/clock.ts";
import type { Phase } from "../base/system/host.ts";
import { addSpend, NO_SPEND, type Spend } from "../records/budget.ts";
import type { Phases } from "../records/measurement.ts";

const HEARTBEAT_MS = 30_000;
/** What some work has cost so far. `save` is told often, so that the cost counts even if the process is killed. */
export class Meter {
  readonly #ms = new Map<Phase, number>();
  readonly #open: { phase: Phase }[] = [];
  #markMs = awakeMs();
  #idle = false;
  readonly #jobs = new Map<symbol, Spend>();
  readonly #heartbeat = setInterval(() => this.save(this.spend), HEARTBEAT_MS).unref();

  constructor(private readonly save: (spend: Spend) => void = () => {}) {}

  get spend(): Spend {
    const worked = [...this.#settle()].filter(([phase]) => phase !== "waiting" && phase !== "idle");
    const seconds = this.#idle ? 0 : Math.round(worked.reduce((sum, [, ms]) => sum + ms, 0)) / 1000;
    return [...this.#jobs.values()].reduce(addSpend, { ...NO_SPEND, seconds });
  }

  /** Where the time has gone so far. */
  get phases(): Phases {
    const phases: Phases = {};
    for (const [phase, ms] of this.#settle()) {
      const name = phase === "idle" ? "agent" : phase;
      phases[name] = Math.round((phases[name] ?? 0) * 1000 + ms) / 1000;
    }
    return phases;
  }

  /** Returns what ends the phase. Of phases that overlap, as a trial does its agent, the one begun last counts. */
  begin(phase: Phase): () => void {
    const span = { phase };
    this.#settle();
    this.#open.push(span);
    return () => {
      this.#settle();
      if (this.#open.includes(span)) this.#open.splice(this.#open.indexOf(span), 1);
    };
  }

  /** A clock for time-outs, which stands still during a wait for a device. */
  nowMs(): number {
    const waitedMs = this.#settle().get("waiting") ?? 0;
    return awakeMs() - waitedMs;
  }

  /** Sets what one of the agents' jobs has cost, in place of what was known of it. */
  note(job: symbol, spend: Spend): void {
    this.#jobs.set(job, spend);
    this.save(this.spend);
  }

  /** Time in which the machine only waits for a person is not work. */
  async whileIdle<Result>(wait: Promise<Result>): Promise<Result> {
    const end = this.begin("idle");
    this.#idle = true;
    try {
      return await wait;
    } finally {
      this.#idle = false;
      end();
    }
  }

  stop(): void {
    clearInterval(this.#heartbeat);
  }

  /** Adds the time since the last call to the phase under way. */
  #settle(): ReadonlyMap<Phase, number> {
    const nowMs = awakeMs();
    const phase = this.#open.at(-1)?.phase ?? "harness";
    this.#ms.set(phase, (this.#ms.get(phase) ?? 0) + nowMs - this.#markMs);
    this.#markMs = nowMs;
    return this.#ms;
  }
}
