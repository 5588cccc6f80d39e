// Free space on a disk, and telling a failure for lack of it from any other.
import { appendFileSync, existsSync, statfsSync, statSync, truncateSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BlockedError, messageOf } from "../errors.ts";
import { formatBytes, oneLine } from "../text/text.ts";

/** A disk can run out of either. */
export interface Room {
  bytes: number;
  files: number;
}

/** Below this, not even a checkout and a result can be relied on to fit, so no work begins. */
export const ENOUGH: Room = { bytes: 0.1 * 2 ** 30, files: 500 };
/** Below this a disk counts as full, which leaves the harness and git a little to write their records with. */
export const RESERVE: Room = { bytes: 32e6, files: 100 };

export const isUnder = (room: Room, least: Room): boolean => room.bytes < least.bytes || room.files < least.files;

/** `path` need not exist yet. */
export function roomAt(path: string): Room {
  let folder = path;
  while (!existsSync(folder)) folder = dirname(folder);
  const { bavail, bsize, files, ffree } = statfsSync(folder);
  // A file system that allocates inodes on demand reports a total of zero.
  return { bytes: bavail * bsize, files: files > 0 ? ffree : Number.POSITIVE_INFINITY };
}

export const isOutOfRoom = (error: unknown): boolean =>
  // Node 20 has no name for EDQUOT, and gives its number.
  /^(ENOSPC|EDQUOT|Unknown system error -(122|69))$/.test(Object(error).code) ||
  /quota exceeded$/im.test(messageOf(error));

/** For a write that only guards against a kill, and must not end the work while the disk is full. */
export function ifRoom(write: () => void): void {
  try {
    write();
  } catch (error) {
    if (!isOutOfRoom(error)) throw error;
  }
}

export class NoRoomError extends BlockedError {
  /** Whether the disk is still full. If not, whatever filled it has been cleared away. */
  readonly lasts: boolean;

  constructor(folder: string, lasts: boolean) {
    const { bytes, files } = roomAt(folder);
    const left = files < ENOUGH.files ? `${files} inodes` : formatBytes(bytes);
    const state = lasts ? `has only ${left} free` : "was full, or over its quota, when it was written to";
    super({
      reason: `The disk that holds ${oneLine(folder, 300)} ${state}.`,
      fix: "Make room on it, then resume. To move Loopwright's cache, set LOOPWRIGHT_CACHE_DIR.",
    });
    this.lasts = lasts;
  }
}

/** Where a repository's work is written. `url` is a path if the repository is on this machine. */
interface Places {
  cacheDir: string;
  url?: string;
}

/**
 * How often a step has found the cache's disk full, as the length of a sparse file, which can grow on a full disk. By
 * the time that one lane looks into a failed write, another may have cleared up, and only this shows what happened.
 */
export class Alarms {
  readonly #file: string;
  readonly #before: number;

  constructor(private readonly places: Places) {
    this.#file = join(places.cacheDir, "disk-alarms");
    this.#before = this.#count();
  }

  /** Makes the file while there is still an inode for it. */
  arm(): void {
    ifRoom(() => appendFileSync(this.#file, ""));
  }

  raise(): void {
    if (existsSync(this.#file)) ifRoom(() => truncateSync(this.#file, this.#count() + 1));
  }

  get wereRaised(): boolean {
    return this.#count() !== this.#before;
  }

  /** Null unless a lack of room explains `error`. Git often does not say so, and so the disks are looked at. */
  explain(error: unknown, least = RESERVE): NoRoomError | null {
    const { cacheDir, url } = this.places;
    const others = [...(url?.startsWith("/") ? [url] : []), ...(isOutOfRoom(error) ? [tmpdir()] : [])];
    const full = isUnder(roomAt(cacheDir), least) ? cacheDir : others.find((it) => isUnder(roomAt(it), RESERVE));
    if (full) return new NoRoomError(full, true);
    const hadNone = this.wereRaised || error instanceof NoRoomError || isOutOfRoom(error);
    return hadNone ? new NoRoomError(cacheDir, false) : null;
  }

  #count(): number {
    return statSync(this.#file, { throwIfNoEntry: false })?.size ?? 0;
  }
}

const RETRY_MS = 250;
/** A running step notices a full disk within the first. Deleting what it wrote may take until the second. */
const NOTICE_MS = 1500;
const CLEARING_MS = 60_000;

/** Repeats `work` while it fails on a disk that another lane has filled and is about to clear. Then throws a NoRoomError. */
export async function withRoom<Result>(places: Places, work: () => Promise<Result>): Promise<Result> {
  const all = new Alarms(places);
  let failedMs: number | undefined;
  for (;;) {
    const alarms = new Alarms(places);
    try {
      return await work();
    } catch (error) {
      const noRoom = alarms.explain(error);
      failedMs ??= performance.now();
      const waitedMs = performance.now() - failedMs;
      if (!noRoom || waitedMs >= (all.wereRaised ? CLEARING_MS : NOTICE_MS)) throw noRoom ?? error;
      await sleep(RETRY_MS);
    }
  }
}
