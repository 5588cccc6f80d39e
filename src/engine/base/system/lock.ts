import { createHash } from "node:crypto";
import { closeSync, constants, mkdirSync, openSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export type Unlock = () => Promise<void>;

const BSD_O_EXLOCK = 0x20;
const RETRY_MS = 10;

/**
 * Takes this machine's lock on `path`, or returns null if it is held. The kernel holds it, so it is freed the moment
 * its holder dies; lock files that go by age would make a restart wait, or expire under a busy holder.
 */
export function tryLock(path: string): Promise<Unlock | null> {
  return process.platform === "linux" ? bindAbstractSocket(path) : openExclusive(`${path}.lock`);
}

/** Resolves when the lock on one of `paths` may be free. On Linux the holder's socket closing is the signal. */
export async function whenFreed(paths: string[], signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  if (process.platform !== "linux") return sleep(RETRY_MS, undefined, { signal });
  const sockets = paths.map((path) => connect(addressOf(path)).resume());
  const { promise, wake } = alarm();
  for (const socket of sockets) {
    // A holder that takes no connection must not make its waiters spin.
    socket.on("error", () => {}).once("close", (failed) => (failed ? setTimeout(wake, RETRY_MS) : wake()));
  }
  signal?.addEventListener("abort", wake);
  await promise;
  signal?.removeEventListener("abort", wake);
  for (const socket of sockets) socket.destroy();
  signal?.throwIfAborted();
}

function alarm(): { promise: Promise<void>; wake(): void } {
  let wake = (): void => {};
  const promise = new Promise<void>((resolve) => {
    wake = () => resolve();
  });
  return { promise, wake };
}

/** Waits for the lock. `onWait` is called each time that it is found held. */
export async function lock(path: string, signal?: AbortSignal, onWait?: () => void): Promise<Unlock> {
  for (;;) {
    const unlock = await tryLock(path);
    if (unlock) return unlock;
    onWait?.();
    await whenFreed([path], signal);
  }
}

export async function withLock<Result>(
  path: string,
  work: () => Promise<Result>,
  signal?: AbortSignal,
): Promise<Result> {
  const unlock = await lock(path, signal);
  try {
    return await work();
  } finally {
    await unlock();
  }
}

/** Node versions pad a short name differently, so the name fills the whole address. */
const addressOf = (path: string): string =>
  `\0loopwright-${createHash("sha512").update(path).digest("hex")}`.slice(0, 107);

function bindAbstractSocket(path: string): Promise<Unlock | null> {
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
    server.listen(addressOf(path), () => resolve(unlock));
  });
}

async function openExclusive(file: string): Promise<Unlock | null> {
  mkdirSync(dirname(file), { recursive: true });
  try {
    // Reading is enough for the lock, and works on a file that another user made.
    const descriptor = openSync(file, constants.O_CREAT | constants.O_RDONLY | constants.O_NONBLOCK | BSD_O_EXLOCK);
    return async () => closeSync(descriptor);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EAGAIN") return null;
    throw error;
  }
}
