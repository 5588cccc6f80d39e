// On Linux a device's lock is an abstract socket, so that users and containers share it without sharing a folder.
// The kernel frees it when its holder dies.
import { createHash } from "node:crypto";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { RETRY_MS, tryLock, type Unlock } from "../../base/system/lock.ts";

/** Node versions pad a short name differently, so the name fills the whole address. */
const addressOf = (name: string): string =>
  `\0loopwright-${createHash("sha512").update(name).digest("hex")}`.slice(0, 107);

/** Null if the lock is held. */
export function tryDeviceLock(name: string): Promise<Unlock | null> {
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
export async function whenFreed(names: string[], signal: AbortSignal): Promise<void> {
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
export async function takeDeviceLock(name: string, signal: AbortSignal, onWait: () => void): Promise<Unlock> {
  for (;;) {
    const unlock = await tryDeviceLock(name);
    if (unlock) return unlock;
    onWait();
    await whenFreed([name], signal);
  }
}
