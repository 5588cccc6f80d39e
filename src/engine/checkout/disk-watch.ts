import { lstatSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type DiskEntry, entriesOf, isWithin, walk } from "../base/system/disk.ts";
import { Alarms, isOutOfRoom, isUnder, RESERVE, type Room, roomAt } from "../base/system/room.ts";
import type { Filling } from "../sandbox/step.ts";

const LOOK_MS = 200;
/** Finding out who filled a disk reads whole folders, so it is not repeated at every look. */
const SECOND_LOOK_MS = 3000;
/** Files' times come from a clock that is coarser than ours. */
const CLOCK_SLACK_MS = 20;

/** A folder that a step writes to, and what stands before a path in it when a person is told of it. */
export type Place = [folder: string, prefix: string];

interface Written extends Room {
  largest: { name: string; bytes: number };
}

/** What has been written in `places` since a moment. Steps may be running. */
export function writtenSince(places: Place[], sinceMs: number): Written {
  const written = { bytes: 0, files: 0, largest: { name: "", bytes: 0 } };
  for (const [folder, prefix] of places) {
    const visit = ({ path, location }: DiskEntry): boolean => {
      const stats = lstatSync(location, { throwIfNoEntry: false });
      if (!stats || stats.ctimeMs < sinceMs) return stats !== undefined;
      const bytes = stats.blocks * 512;
      written.bytes += bytes;
      written.files++;
      if (bytes > written.largest.bytes) written.largest = { name: prefix + path, bytes };
      return true;
    };
    try {
      walk(folder, visit, "", false);
    } catch {
      // A folder went away, or was closed to us, as it was read.
    }
  }
  return written;
}

/** Watches the cache's disk while one step runs, and tells whether that step has filled it. */
export class DiskWatch {
  readonly #stop = new AbortController();
  /** Aborts when the step has filled the disk. */
  readonly signal = this.#stop.signal;
  readonly alarms: Alarms;
  readonly #sinceMs = Date.now() - CLOCK_SLACK_MS;
  readonly #atStart: Room;
  #filling: Filling | null = null;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly slot: { cacheDir: string; dir: string },
    private readonly own: Place[],
  ) {
    this.alarms = new Alarms(slot);
    this.alarms.arm();
    this.#atStart = roomAt(slot.dir);
    this.#lookAfter(LOOK_MS);
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  /** Once the step has ended: what it filled the disk with, if it did. */
  filling(): Filling | null {
    if (!this.#filling && !this.#look() && !this.#canWrite()) {
      // A quota does not show in the disk's free space.
      this.alarms.raise();
      this.#filling = this.#blame("bytes", 0);
    }
    return this.#filling;
  }

  #lookAfter(ms: number): void {
    this.#timer = setTimeout(() => {
      const isFull = this.#look();
      if (this.#filling) this.#stop.abort();
      else this.#lookAfter(isFull ? SECOND_LOOK_MS : LOOK_MS);
    }, ms).unref();
  }

  /** Whether the disk is full. */
  #look(): boolean {
    const room = roomAt(this.slot.dir);
    if (!isUnder(room, RESERVE)) return false;
    this.alarms.raise();
    const unit = room.bytes < RESERVE.bytes ? "bytes" : "files";
    this.#filling = this.#blame(unit, this.#atStart[unit] - room[unit]);
    return true;
  }

  /** The step is to blame if steps wrote most of what was `taken` from the disk since it began, and none more than it. */
  #blame(unit: keyof Room, taken: number): Filling | null {
    const device = statSync(this.slot.dir).dev;
    const here = this.own.filter(([folder]) => statSync(folder, { throwIfNoEntry: false })?.dev === device);
    const own = writtenSince(here, this.#sinceMs);
    const others = this.#othersFolders().map((folder) => writtenSince([[folder, ""]], this.#sinceMs)[unit]);
    const all = others.reduce((sum, amount) => sum + amount, own[unit]);
    if (own[unit] < Math.max(RESERVE[unit], ...others) || 2 * all < taken) return null;
    const mostlyIn = unit === "bytes" && 2 * own.largest.bytes > own.bytes ? own.largest.name : null;
    return { unit, amount: own[unit], mostlyIn };
  }

  /** Where the other jobs of this repository write: their workspaces, and their agents' home folders. */
  #othersFolders(): string[] {
    const inside = (folder: string) => entriesOf(folder).map((name) => join(folder, name));
    const { cacheDir } = this.slot;
    const folders = [...inside(join(cacheDir, "slots")), ...inside(join(cacheDir, "journal")).flatMap(inside)];
    return folders.filter((folder) => !this.own.some(([own]) => isWithin(own, folder)));
  }

  #canWrite(): boolean {
    const probe = join(this.slot.dir, "probe");
    try {
      writeFileSync(probe, Buffer.alloc(65_536));
      return true;
    } catch (error) {
      return !isOutOfRoom(error);
    } finally {
      rmSync(probe, { force: true });
    }
  }
}
