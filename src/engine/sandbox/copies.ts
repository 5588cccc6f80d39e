import { constants, existsSync, lstatSync, mkdirSync, readdirSync } from "node:fs";
import { chmod, copyFile, mkdir, readlink, symlink, utimes } from "node:fs/promises";
import { join, relative } from "node:path";
import { BlockedError } from "../base/errors.ts";
import { type DiskEntry, isWithin, remove, walk } from "../base/system/disk.ts";
import { roomAt } from "../base/system/room.ts";
import { formatBytes } from "../base/text/text.ts";

/** A file or folder of the person's that evaluations get a copy of. All paths are real ones. */
export interface Copied {
  /** As the configuration spells it. */
  entry: string;
  /** It need not exist. */
  original: string;
  /** Where it is, if it is inside the project. */
  inProject: string | null;
  /** What is never copied: the holdout, and what has a mount of its own. */
  except: string[];
}

interface Original {
  path: string;
  copy: string;
  type: "folder" | "file" | "link";
  bytes: number;
  stamp: string;
}

/** A stamp changes with any write, since no process can set a file's ctime. */
function stampOf(path: string | Buffer): string {
  const { ino, size, mtimeNs, ctimeNs } = lstatSync(path, { bigint: true });
  return `${ino} ${size} ${mtimeNs} ${ctimeNs}`;
}

/**
 * Writable stand-ins for what `sandbox.copy` names. Most distributions' bubblewrap cannot mount an overlay, so these
 * are real copies, and between evaluations only the files that have changed on either side are copied again.
 */
export class Copies {
  /** By the path of the copy. */
  readonly #made = new Map<string, { name: string; original: string; copy: string }>();

  constructor(
    private readonly dir: string,
    readonly list: Copied[],
  ) {}

  placeOf(copied: Copied): string {
    return join(this.dir, String(this.list.indexOf(copied)));
  }

  /** Makes each copy equal to its original. No step may be running. */
  async reset(signal: AbortSignal): Promise<void> {
    if (this.list.length === 0) return;
    mkdirSync(this.dir, { recursive: true });
    const originals = this.list.map((copied) => ({ copied, entries: originalsOf(copied, this.placeOf(copied)) }));
    const wanted = new Map(originals.flatMap(({ entries }) => entries).map((entry) => [entry.copy, entry]));
    for (const copy of this.#made.keys()) if (!wanted.has(copy)) this.#made.delete(copy);
    walk(this.dir, ({ path, location, type }) => {
      const copy = join(this.dir, path);
      const [original, made] = [wanted.get(copy), this.#made.get(copy)];
      if (type === "folder" && original?.type === "folder") return true;
      if (original && made?.original === original.stamp && made.copy === stampOf(location)) wanted.delete(copy);
      else remove(location);
      return false;
    });
    for (const { copied, entries } of originals) {
      await this.#copy(
        copied,
        entries.filter(({ copy }) => wanted.has(copy)),
        signal,
      );
    }
  }

  /** Whether each of the person's files has been saved over since the reset, by its name in the configuration's spelling. */
  savedOver(): Map<string, boolean> {
    const isSaved = (path: string, stamp: string) => !existsSync(path) || stampOf(path) !== stamp;
    return new Map([...this.#made].map(([path, { name, copy }]) => [name, isSaved(path, copy)]));
  }

  /**
   * The files that have been saved since the reset, by their path in the project, or else by their name in the
   * configuration made relative. A folder that is not wanted is not entered.
   */
  written(isWanted: (entry: DiskEntry) => boolean): DiskEntry[] {
    const found: DiskEntry[] = [];
    if (!existsSync(this.dir)) return found;
    walk(this.dir, (entry) => {
      const [index, ...inside] = entry.path.split("/");
      const copied = this.list[Number(index)];
      if (!copied) return false;
      const root = copied.inProject ?? join("/", copied.entry.replace(/^(~|\$HOME|\$\{HOME\})/, "home")).slice(1);
      const named = { ...entry, path: join(root, ...inside) };
      if (!isWanted(named)) return false;
      if (entry.type === "file" && this.#made.get(join(this.dir, entry.path))?.copy !== stampOf(entry.location))
        found.push(named);
      return true;
    });
    return found;
  }

  discard(): void {
    this.#made.clear();
    remove(this.dir);
  }

  async #copy({ entry, original }: Copied, entries: Original[], signal: AbortSignal): Promise<void> {
    let leftBytes = entries.reduce((sum, { bytes }) => sum + bytes, 0);
    let clones = true;
    for (const { path, copy, type, bytes, stamp } of entries) {
      signal.throwIfAborted();
      if (type === "folder") {
        await mkdir(copy, { recursive: true });
        continue;
      }
      if (type === "link") await symlink(await readlink(path), copy);
      else {
        // A file system that can share blocks makes a copy of any size at once, and for nothing.
        if (clones && !(await cloned(path, copy))) {
          clones = false;
          this.#requireRoom(entry, leftBytes);
        }
        if (!clones && !(await copiedIfReadable(path, copy))) continue;
        // Scripts find the newest checkpoint by its time.
        const { atime, mtime, mode } = lstatSync(path);
        await utimes(copy, atime, mtime);
        await chmod(copy, mode & 0o777);
      }
      leftBytes -= bytes;
      this.#made.set(copy, { name: join(entry, relative(original, path)), original: stamp, copy: stampOf(copy) });
    }
  }

  /** The copy may take only half of the free space, since the run needs room for what it saves. */
  #requireRoom(entry: string, bytes: number): void {
    const free = roomAt(this.dir).bytes;
    if (2 * bytes <= free) return;
    throw new BlockedError({
      reason: `sandbox.copy names ${entry}. Its ${formatBytes(bytes)} are more than half of the ${formatBytes(free)} that are free for the copy.`,
      fix: "Name the large folders inside it in sandbox.read, which are then not copied, or set LOOPWRIGHT_CACHE_DIR to a larger disk.",
    });
  }
}

const cloned = (path: string, copy: string): Promise<boolean> =>
  copyFile(path, copy, constants.COPYFILE_FICLONE_FORCE).then(
    () => true,
    () => false,
  );

/** What this user may not read, or what has just gone, is missing from the copy as it would be for their own run. */
const isOutOfReach = (error: unknown): boolean =>
  error instanceof Error && "code" in error && ["EACCES", "ENOENT"].includes(String(error.code));

const copiedIfReadable = (path: string, copy: string): Promise<boolean> =>
  copyFile(path, copy).then(
    () => true,
    (error) => (isOutOfReach(error) ? false : Promise.reject(error)),
  );

/** Each folder comes before what is in it. */
function originalsOf({ original, except }: Copied, place: string): Original[] {
  const found: Original[] = [];
  const visit = (path: string, copy: string): void => {
    try {
      const stats = lstatSync(path);
      const type = stats.isDirectory() ? "folder" : stats.isFile() ? "file" : stats.isSymbolicLink() ? "link" : null;
      const isLeftOut = except.some((other) => isWithin(path, other));
      if (type === null || (isLeftOut && type !== "folder")) return;
      found.push({ path, copy, type, bytes: type === "file" ? stats.size : 0, stamp: stampOf(path) });
      if (type === "folder" && !isLeftOut)
        for (const name of readdirSync(path)) visit(join(path, name), join(copy, name));
    } catch (error) {
      if (!isOutOfReach(error)) throw error;
    }
  };
  if (existsSync(original)) visit(original, place);
  return found.length > 0 ? found : [{ path: original, copy: place, type: "folder", bytes: 0, stamp: "" }];
}
