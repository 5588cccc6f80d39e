// Locks that the kernel holds on a file. One is freed the moment its holder dies, and it binds every process that
// shares the folder, in whatever container. Lock files that go by age would make a restart wait, or expire too soon.
import { once } from "node:events";
import { closeSync, constants, existsSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { start } from "./process.ts";

export type Unlock = () => Promise<void>;

/** Not ".lock", since people delete those from a git folder when git complains of one. */
export const LOCK_SUFFIX = ".flock";
export const RETRY_MS = 10;
const SYSTEM_PATH = "/usr/bin:/bin:/run/current-system/sw/bin";
const BSD_FLAGS = { shared: 0x10, exclusive: 0x20 };

interface Request {
  mode: "shared" | "exclusive";
  wait?: boolean;
  signal?: AbortSignal | undefined;
}

/** Null if the lock on `path` is held. */
export const tryLock = (path: string): Promise<Unlock | null> => acquire(path, { mode: "exclusive" });

/** It needs no right to write, and those who ask at the same time do not see each other. */
export async function isLocked(path: string): Promise<boolean> {
  if (!existsSync(path + LOCK_SUFFIX)) return false;
  const unlock = await acquire(path, { mode: "shared" });
  await unlock?.();
  return unlock === null;
}

export async function withLock<Result>(
  path: string,
  work: () => Promise<Result>,
  signal?: AbortSignal,
): Promise<Result> {
  for (;;) {
    const unlock = await acquire(path, { mode: "exclusive", wait: true, signal });
    if (unlock) return Promise.resolve().then(work).finally(unlock);
    await sleep(RETRY_MS, undefined, { signal });
  }
}

async function acquire(path: string, request: Request): Promise<Unlock | null> {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const descriptor = open(path + LOCK_SUFFIX, request.mode);
  if (descriptor === null) return null;
  let isOpen = true;
  // A second close could hit another file that has been given the same number.
  const unlock = async () => {
    if (isOpen) closeSync(descriptor);
    isOpen = false;
  };
  let taken = false;
  try {
    taken = process.platform !== "linux" || (await flock(descriptor, request));
    return taken ? unlock : null;
  } finally {
    if (!taken) await unlock();
  }
}

/** On macOS opening the file takes the lock, and null means that it is held. */
function open(file: string, mode: Request["mode"], writes = mode === "exclusive"): number | null {
  const locking = process.platform === "linux" ? 0 : BSD_FLAGS[mode] | constants.O_NONBLOCK;
  try {
    return openSync(file, locking | (writes ? constants.O_CREAT | constants.O_RDWR : constants.O_RDONLY));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "EAGAIN") return null;
    // Only NFS needs the file to be open for writing, and it may be another user's.
    if (code === "EACCES" && writes && existsSync(file)) return open(file, mode, false);
    throw error;
  }
}

/** Node has no flock(2). The lock belongs to the open file, so it stays with us when the program has ended. */
async function flock(descriptor: number, { mode, wait, signal }: Request): Promise<boolean> {
  const child = start(["flock", mode === "shared" ? "-s" : "-x", ...(wait ? [] : ["-n"]), "0"], {
    env: { PATH: SYSTEM_PATH },
    stdio: [descriptor, "ignore", "pipe"],
    detached: true,
    signal,
  });
  const ended = Promise.all([once(child, "exit"), child.stderr && text(child.stderr)]);
  const [[code], complaint] = await ended.finally(() => signal?.throwIfAborted());
  if (complaint) throw new Error(`A file could not be locked. ${complaint}`);
  return code === 0;
}
