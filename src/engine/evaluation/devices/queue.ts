import { createHash } from "node:crypto";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { RETRY_MS, tryLock, type Unlock } from "../../base/system/lock.ts";

/** The length of the queue. Any further waiters enter it in no particular order. */
const PLACES = 32;

export interface Wish {
  pool: string;
  /** The devices that would do, the preferred first. */
  keys: string[];
  count: number;
  signal: AbortSignal;
  /** Called each time that somebody else is in the way. */
  onWait(): void;
}

/** Always under /tmp, since TMPDIR differs from user to user. On Linux the path only names a socket. */
const pathOf = (...parts: unknown[]): string =>
  `/tmp/loopwright-device-${createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 32)}`;

/**
 * Takes `count` of the devices for this process alone, after those who came earlier for the same ones. All of its
 * state is locks that the kernel holds, so whoever dies, holding or waiting, leaves nothing behind.
 */
export async function takeDevices(wish: Wish): Promise<Map<string, Unlock>> {
  const leave = await reachFront(wish);
  return gather(wish).finally(leave);
}

/** The queue is a row of locks. A waiter takes the next before it lets go of its own, so nobody can pass it. */
async function reachFront({ pool, keys, signal, onWait }: Wish): Promise<Unlock> {
  const queue = keys.toSorted();
  let leave: Unlock = async () => {};
  for (let place = PLACES; place > 0; place--) {
    leave = await takeDeviceLock(pathOf(pool, queue, place), signal, onWait).finally(leave);
  }
  return leave;
}

/**
 * Keeping some devices while waiting for more is what stops small jobs from starving a large one. Only one job of the
 * pool may do so at a time, or two whose queues differ could each keep what the other lacks.
 */
async function gather({ pool, keys, count, signal, onWait }: Wish): Promise<Map<string, Unlock>> {
  const taken = new Map<string, Unlock>();
  const giveBack = async (): Promise<void> => {
    for (const unlock of taken.values()) await unlock();
    taken.clear();
  };
  let mayKeep: Unlock | null = null;
  try {
    for (;;) {
      const awaited: string[] = [];
      for (const key of keys.filter((key) => !taken.has(key))) {
        const unlock = await tryDeviceLock(pathOf(pool, key));
        if (unlock) taken.set(key, unlock);
        else awaited.push(pathOf(pool, key));
        if (taken.size === count) return taken;
      }
      if (taken.size > 0) mayKeep ??= await tryDeviceLock(pathOf(pool));
      if (taken.size > 0 && !mayKeep) {
        await giveBack();
        awaited.push(pathOf(pool));
      }
      onWait();
      await whenFreed(awaited, signal);
    }
  } catch (error) {
    await giveBack();
    throw error;
  } finally {
    await mayKeep?.();
  }
}

/** Node versions pad a short name differently, so the name fills the whole address. */
const addressOf = (name: string): string =>
  `\0loopwright-${createHash("sha512").update(name).digest("hex")}`.slice(0, 107);

/** Null if the lock is held. */
function tryDeviceLock(name: string): Promise<Unlock | null> {
  if (process.platform !== "linux") return tryLock(name);
  const waiters = new Set<Socket>();
  const server = createServer((socket) => {
    waiters.add(socket);
    socket.on("error", () => {}).once("close", () => waiters.delete(socket));
    socket.resume().unref();
  }).unref();
  const unlock: Unlock = async () => {
    // The name is free when `close` returns, before any waiter hears of it.
    server.close();
    for (const socket of waiters) socket.destroy();
  };
  return new Promise((resolve, reject) => {
    server.on("error", (error: NodeJS.ErrnoException) => (error.code === "EADDRINUSE" ? resolve(null) : reject(error)));
    server.listen(addressOf(name), () => resolve(unlock));
  });
}

/** Resolves when one of the locks may be free. */
async function whenFreed(names: string[], signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  if (process.platform !== "linux") return sleep(RETRY_MS, undefined, { signal });
  const sockets = names.map((name) => connect(addressOf(name)).resume());
  let wake = (): void => {};
  await new Promise<void>((resolve) => {
    wake = () => resolve();
    signal.addEventListener("abort", wake);
    // A holder that takes no connection must not make its waiters spin.
    for (const socket of sockets)
      socket.on("error", () => {}).once("close", (failed) => (failed ? setTimeout(wake, RETRY_MS) : wake()));
  });
  signal.removeEventListener("abort", wake);
  for (const socket of sockets) socket.destroy();
  signal.throwIfAborted();
}

/** Waits for the lock. `onWait` is called each time that it is found held. */
async function takeDeviceLock(name: string, signal: AbortSignal, onWait: () => void): Promise<Unlock> {
  for (;;) {
    const unlock = await tryDeviceLock(name);
    if (unlock) return unlock;
    onWait();
    await whenFreed([name], signal);
  }
}
