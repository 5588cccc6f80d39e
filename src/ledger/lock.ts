import { createHash } from "node:crypto";
import { closeSync, constants, mkdirSync, openSync } from "node:fs";
import { createServer } from "node:net";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export type Unlock = () => Promise<void>;

const BSD_O_EXLOCK = 0x20;

/**
 * Takes this machine's lock on `path`, or returns null if it is held. The kernel holds it, so it is freed the moment
 * its holder dies; lock files that go by age would make a restart wait, or expire under a busy holder.
 */
export function tryLock(path: string): Promise<Unlock | null> {
  return process.platform === "linux" ? bindAbstractSocket(path) : openExclusive(`${path}.lock`);
}

export async function withLock<Result>(
  path: string,
  work: () => Promise<Result>,
  signal?: AbortSignal,
): Promise<Result> {
  let unlock = await tryLock(path);
  while (!unlock) {
    await sleep(50, undefined, { signal });
    unlock = await tryLock(path);
  }
  try {
    return await work();
  } finally {
    await unlock();
  }
}

function bindAbstractSocket(path: string): Promise<Unlock | null> {
  // Node versions pad a short name differently, so the name fills the whole address.
  const name = `\0loopwright-${createHash("sha512").update(path).digest("hex")}`.slice(0, 107);
  const server = createServer((socket) => socket.destroy()).unref();
  return new Promise((resolve, reject) => {
    server.once("error", (error: NodeJS.ErrnoException) =>
      error.code === "EADDRINUSE" ? resolve(null) : reject(error),
    );
    server.listen(name, () => resolve(() => new Promise((closed) => server.close(() => closed()))));
  });
}

async function openExclusive(file: string): Promise<Unlock | null> {
  mkdirSync(dirname(file), { recursive: true });
  try {
    const descriptor = openSync(file, constants.O_CREAT | constants.O_RDWR | constants.O_NONBLOCK | BSD_O_EXLOCK);
    return async () => closeSync(descriptor);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EAGAIN") return null;
    throw error;
  }
}
