import { rmSync } from "node:fs";
import { z } from "zod";
import { loadJson, saveJson } from "../base/system/private-file.ts";
import { Stopwatch } from "../base/system/stopwatch.ts";
import type { Phases } from "../records/resources.ts";
import { addSpend, NO_SPEND, type Spend, spendSchema } from "../records/spend.ts";

const HEARTBEAT_MS = 30_000;
const billSchema = z.object({ startedAt: z.string(), lease: z.string(), spend: spendSchema });
export type Bill = z.infer<typeof billSchema>;

export const readBill = (file: string): Bill | null => loadJson(file, billSchema);

/** What the work under a lease has cost so far. It is kept on disk, so that it counts even if the job is killed. */
export class Meter {
  readonly stopwatch = new Stopwatch();
  #idle = false;
  readonly #jobs = new Map<symbol, Spend>();
  readonly #heartbeat = setInterval(() => this.#save(), HEARTBEAT_MS).unref();

  constructor(
    private readonly file: string,
    private readonly startedAt: string,
    readonly lease: string,
  ) {}

  get spend(): Spend {
    const worked = [...this.stopwatch.read()].filter(([phase]) => phase !== "waiting" && phase !== "idle");
    const seconds = this.#idle ? 0 : Math.round(worked.reduce((sum, [, ms]) => sum + ms, 0)) / 1000;
    return [...this.#jobs.values()].reduce(addSpend, { ...NO_SPEND, seconds });
  }

  /** Where the wall time has gone so far. */
  get phases(): Phases {
    const phases: Phases = {};
    for (const [phase, ms] of this.stopwatch.read()) {
      const name = phase === "idle" ? "agent" : phase;
      phases[name] = Math.round((phases[name] ?? 0) * 1000 + ms) / 1000;
    }
    return phases;
  }

  /** A clock for time-outs, which stands still during a wait for a device. */
  nowMs(): number {
    const waitedMs = this.stopwatch.read().get("waiting") ?? 0;
    return performance.now() - waitedMs;
  }

  /** What every record of finished work begins with. */
  stamp(): { at: string; lease: string; spend: Spend } {
    return { at: new Date().toISOString(), lease: this.lease, spend: this.spend };
  }

  /** Sets what one of the agents' jobs has cost, in place of what was known of it. */
  note(job: symbol, spend: Spend): void {
    this.#jobs.set(job, spend);
    this.#save();
  }

  /** Time in which the machine only waits for a person is not work. */
  async whileIdle<Result>(wait: Promise<Result>): Promise<Result> {
    const end = this.stopwatch.begin("idle");
    this.#idle = true;
    try {
      return await wait;
    } finally {
      this.#idle = false;
      end();
    }
  }

  /** Stops counting. With `recorded`, the cost is safe elsewhere and the file goes. */
  stop(recorded: boolean): void {
    clearInterval(this.#heartbeat);
    if (recorded) rmSync(this.file, { force: true });
    else this.#save();
  }

  #save(): void {
    saveJson(this.file, { startedAt: this.startedAt, lease: this.lease, spend: this.spend } satisfies Bill);
  }
}
