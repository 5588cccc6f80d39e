// Time in which this process could work. Neither of the system's clocks gives that. The wall clock jumps, and counts a
// suspend. The monotonic one counts the time in which the process is stopped or frozen, and on macOS a suspend too.
import { setTimeout as sleep } from "node:timers/promises";

const TICK_MS = 200;
/** A process that misses its ticks for this long, and uses no processor meanwhile, was not running. */
const LEAST_STOP_MS = 1000;
/** Some virtual machines correct their wall clock by a few seconds every minute. */
const LEAST_JUMP_MS = 10_000;

interface Reading {
  monotonicMs: number;
  wallMs: number;
  cpuMs: number;
}

let last: Reading | undefined;
let stoppedMs = 0;
let jumpedMs = 0;

/** Every reading looks for a gap itself, since after one the timers that are due fire in any order. */
function read(): Reading {
  const { user, system } = process.cpuUsage();
  const now = { monotonicMs: performance.now(), wallMs: Date.now(), cpuMs: (user + system) / 1000 };
  if (last) {
    const passedMs = now.monotonicMs - last.monotonicMs;
    const idleMs = passedMs - (now.cpuMs - last.cpuMs);
    const jumpMs = Math.abs(now.wallMs - last.wallMs - passedMs);
    if (idleMs >= LEAST_STOP_MS) stoppedMs += idleMs;
    if (jumpMs >= LEAST_JUMP_MS) jumpedMs += jumpMs;
  } else setInterval(read, TICK_MS).unref();
  last = now;
  return now;
}

/** A monotonic clock that stands still while the machine is suspended or this process is stopped. */
export function awakeMs(): number {
  const { monotonicMs } = read();
  return monotonicMs - stoppedMs;
}

/** How far the system's clocks have strayed from `awakeMs` so far. On Linux a suspend shows as a jump of the wall clock. */
export function lapsedMs(): number {
  read();
  return stoppedMs + jumpedMs;
}

/** Waits until `ms` have passed on the clock `nowMs`, which may stand still. It throws when `signal` aborts. */
export async function sleepAwake(ms: number, signal: AbortSignal, nowMs = awakeMs): Promise<void> {
  const endMs = nowMs() + ms;
  // A clock can pause just short of the end, and must not then be polled in a tight loop.
  for (let leftMs = ms; leftMs > 0; leftMs = endMs - nowMs()) await sleep(Math.max(leftMs, 10), undefined, { signal });
}

/** Like `setTimeout`, on `awakeMs`, but it does not keep the process alive. Returns what calls it off. */
export function afterAwake(ms: number, action: () => void): () => void {
  const endMs = awakeMs() + ms;
  const wake = (): void => {
    const leftMs = endMs - awakeMs();
    if (leftMs > 0) timer = setTimeout(wake, leftMs).unref();
    else action();
  };
  let timer = setTimeout(wake, ms).unref();
  return () => clearTimeout(timer);
}

/**
 * Calls `look` after `firstMs`, and again after each pause that it returns, until that is null. It does not keep the
 * process alive. Returns what ends it, which a look that is under way can tell by its signal.
 */
export function keepLooking(
  firstMs: number,
  look: (ended: AbortSignal) => number | null | Promise<number | null>,
): () => void {
  const ended = new AbortController();
  const wake = async (): Promise<void> => {
    const pauseMs = await look(ended.signal);
    if (pauseMs !== null && !ended.signal.aborted) timer = setTimeout(wake, pauseMs).unref();
  };
  let timer = setTimeout(wake, firstMs).unref();
  return () => {
    clearTimeout(timer);
    ended.abort();
  };
}
