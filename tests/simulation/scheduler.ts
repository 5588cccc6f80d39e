import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers/promises";
import { type Random, seededRandom } from "../../src/engine/search/tune/axis.ts";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
const START_MS = Date.parse("2026-03-02T22:00:00Z");

/** Runs after every promise that can settle has settled. */
const settled = () => new Promise<void>((resolve) => process.nextTick(resolve));

/** A virtual clock, and the one source of chance. Actors take turns in the order in which their waits end. */
export class Scheduler {
  nowMs = START_MS;
  readonly random: Random;
  /** Latest first. */
  readonly #due: { atMs: number; act(): void }[] = [];
  readonly #trace: [atMs: number, who: string, what: string][] = [];

  constructor(seed: number) {
    this.random = seededRandom(seed);
  }

  chance(probability: number): boolean {
    return this.random() < probability;
  }

  between(least: number, most: number): number {
    return least + Math.floor(this.random() * (most - least + 1));
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length - 1)];
  }

  after(delayMs: number, act: () => void): void {
    const atMs = this.nowMs + Math.ceil(delayMs);
    this.#due.splice(this.#due.findLastIndex((other) => other.atMs > atMs) + 1, 0, { atMs, act });
  }

  wait(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  note(who: string, what: string): void {
    this.#trace.push([this.nowMs, who, what]);
  }

  get trace(): string[] {
    return this.#trace.map(
      ([atMs, who, what]) => `${new Date(atMs).toISOString().slice(11, 23)} ${who.padEnd(12)} ${what}`,
    );
  }

  /** Runs until `story` ends. It never yields to the event loop, so nothing else sees the replaced globals. */
  async run(story: () => Promise<void>): Promise<void> {
    await Promise.resolve();
    const restore = this.#replaceGlobals();
    try {
      let over = false;
      const told = story().finally(() => {
        over = true;
      });
      told.catch(() => {});
      for (await settled(); !over; await settled()) {
        const next = this.#due.pop();
        if (!next) throw new Error("Everybody waits for something outside the simulation.");
        this.nowMs = next.atMs;
        next.act();
      }
      await told;
    } finally {
      restore();
    }
  }

  #replaceGlobals(): () => void {
    const now = () => this.nowMs;
    class VirtualDate extends Date {
      static override now = now;
      constructor(time: number | string = now()) {
        super(time);
      }
    }
    const replacements: [object, string, unknown][] = [
      [globalThis, "Date", VirtualDate],
      [performance, "now", now],
      // Time that passes with no use of the processor would count as a suspend.
      [process, "cpuUsage", () => ({ user: now() * 1000, system: 0 })],
      [Math, "random", this.random],
      [timers, "setTimeout", (delayMs: number) => this.wait(delayMs)],
      // The meter's heartbeat would outlive a killed job. A bill is still saved with each payment.
      [globalThis, "setInterval", () => ({ unref() {} })],
      // A real timer could fire only after the schedule, and would then compare the real clock with the virtual one.
      [globalThis, "setTimeout", () => ({ unref() {} })],
    ];
    const originals = replacements.map(([owner, name]) => Reflect.get(owner, name));
    const install = (values: unknown[]) => {
      for (const [index, [owner, name]] of replacements.entries()) Reflect.set(owner, name, values[index]);
      syncBuiltinESMExports();
    };
    install(replacements.map(([, , value]) => value));
    return () => install(originals);
  }
}
