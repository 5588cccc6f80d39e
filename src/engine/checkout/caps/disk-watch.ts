import { lstatSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { keepLooking } from "../../base/system/clock.ts";
import { type DiskEntry, isWithin, pathsIn, walk } from "../../base/system/disk.ts";
import { Alarms, isOutOfRoom, isUnder, RESERVE, type Room, roomAt } from "../../base/system/room.ts";
import { sizeBytes } from "../../config/fields.ts";
import type { Excess, Filling } from "../../sandbox/step.ts";

const LOOK_MS = 200;
/** Finding out who wrote to a disk reads whole folders, so it gets only this share of the time, up to the longest pause. */
const DUTY = 0.02;
const LONGEST_PAUSE_MS = 3000;
const SHARE_OF_FREE = 0.9;
/** On a disk that others have nearly filled, a small step must not be blamed for the rest. */
const LEAST_CAP_BYTES = 1e9;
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

function fillingOf(written: Written, unit: keyof Room): Filling {
  const mostlyIn = unit === "bytes" && 2 * written.largest.bytes > written.bytes ? written.largest.name : null;
  return { unit, amount: written[unit], mostlyIn };
}

/** One of the disks that a step writes to. `folder` is any on it. */
interface Disk {
  folder: string;
  places: Place[];
  freeAtStart: number;
  capBytes: number;
}

function disksOf(places: Place[], cap: string | undefined): Disk[] {
  const byDevice = new Map<number, Disk>();
  for (const place of places) {
    const [folder] = place;
    const device = statSync(folder, { throwIfNoEntry: false })?.dev;
    if (device === undefined) continue;
    const free = roomAt(folder).bytes;
    const disk = byDevice.get(device) ?? {
      folder,
      places: [],
      freeAtStart: free,
      capBytes: cap ? sizeBytes(cap, free) : Math.max(LEAST_CAP_BYTES, SHARE_OF_FREE * free),
    };
    byDevice.set(device, { ...disk, places: [...disk.places, place] });
  }
  return [...byDevice.values()];
}

/** Watches the disks while one step runs, and tells whether that step has passed its cap or filled the cache's. */
export class DiskWatch {
  readonly #passed = new AbortController();
  /** Aborts when it has. */
  readonly signal = this.#passed.signal;
  readonly alarms: Alarms;
  readonly #sinceMs = Date.now() - CLOCK_SLACK_MS;
  readonly #atStart: Room;
  readonly #disks: Disk[];
  #filling: Excess | null = null;
  readonly stop: () => void;

  constructor(
    private readonly slot: { cacheDir: string; dir: string },
    private readonly own: Place[],
    cap: string | undefined,
  ) {
    this.#disks = disksOf(own, cap);
    this.alarms = new Alarms(slot);
    this.alarms.arm();
    this.#atStart = roomAt(slot.dir);
    this.stop = keepLooking(LOOK_MS, () => this.#watch());
  }

  /** Once the step has ended: what it filled the disk with, if it did. */
  filling(): Excess | null {
    if (!this.#filling) this.#look();
    if (!this.#filling && !isUnder(roomAt(this.slot.dir), RESERVE) && !this.#canWrite()) {
      // A quota does not show in the disk's free space.
      this.alarms.raise();
      this.#filling = this.#blame("bytes", 0);
    }
    return this.#filling;
  }

  /** Returns the pause before the next look, if there is to be one. */
  #watch(): number | null {
    const fromMs = performance.now();
    const pauseMs = this.#look() ? Math.min(LONGEST_PAUSE_MS, (performance.now() - fromMs) / DUTY) : 0;
    if (this.#filling) this.#passed.abort();
    return this.#filling ? null : Math.max(LOOK_MS, pauseMs);
  }

  /** Whether a disk has lost so much that folders had to be read. */
  #look(): boolean {
    const room = roomAt(this.slot.dir);
    if (!isUnder(room, RESERVE)) return this.#disks.filter((disk) => this.#lookAtCap(disk)).length > 0;
    this.alarms.raise();
    const unit = room.bytes < RESERVE.bytes ? "bytes" : "files";
    this.#filling = this.#blame(unit, this.#atStart[unit] - room[unit]);
    return true;
  }

  #lookAtCap({ folder, places, freeAtStart, capBytes }: Disk): boolean {
    // Others may free room meanwhile, so the step's files are counted well before the disk has lost that much.
    if (freeAtStart - roomAt(folder).bytes < capBytes / 2) return false;
    const written = writtenSince(places, this.#sinceMs);
    if (written.bytes > capBytes) this.#filling = { cap: "disk", limit: capBytes, ...fillingOf(written, "bytes") };
    return true;
  }

  /** The step is to blame if steps wrote most of what was `taken` from the disk since it began, and none more than it. */
  #blame(unit: keyof Room, taken: number): Excess | null {
    const device = statSync(this.slot.dir).dev;
    const here = this.own.filter(([folder]) => statSync(folder, { throwIfNoEntry: false })?.dev === device);
    const own = writtenSince(here, this.#sinceMs);
    const others = this.#othersFolders().map((folder) => writtenSince([[folder, ""]], this.#sinceMs)[unit]);
    const all = others.reduce((sum, amount) => sum + amount, own[unit]);
    if (own[unit] < Math.max(RESERVE[unit], ...others) || 2 * all < taken) return null;
    return { cap: "disk", limit: null, ...fillingOf(own, unit) };
  }

  /** Where the other jobs of this repository write: their workspaces, and their agents' home folders. */
  #othersFolders(): string[] {
    const { cacheDir } = this.slot;
    const folders = [
      ...pathsIn(join(cacheDir, "slots")),
      ...pathsIn(join(cacheDir, "journal")).flatMap((task) => pathsIn(task)),
    ];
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
