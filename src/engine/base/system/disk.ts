import {
  chmodSync,
  closeSync,
  constants,
  existsSync,
  fstatSync,
  fsyncSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { z } from "zod";

const SLASH = Buffer.from("/");

export interface DiskEntry {
  /** From the root of the walk. */
  path: string;
  /** The exact name, which need not be valid UTF-8. */
  location: string | Buffer;
  type: "folder" | "file" | "link" | "special";
}

/** Visits everything under `root`, following no link. A folder is entered if `visit` returns true. */
export function walk(root: string | Buffer, visit: (entry: DiskEntry) => boolean, prefix = "", repair = true): void {
  // A step may have taken away its own rights, and with them ours.
  if (repair && (lstatSync(root).mode & 0o700) !== 0o700) chmodSync(root, 0o755);
  // Names as bytes cost three times as much, which tells in a large project.
  const named = readdirSync(root, { withFileTypes: true });
  const isText = typeof root === "string" && !named.some(({ name }) => name.includes("\uFFFD"));
  for (const entry of isText ? named : readdirSync(root, { withFileTypes: true, encoding: "buffer" })) {
    const location = isText
      ? `${root}/${entry.name}`
      : Buffer.concat([Buffer.from(root), SLASH, Buffer.from(entry.name)]);
    const path = prefix + entry.name.toString();
    const type = entry.isDirectory() ? "folder" : entry.isFile() ? "file" : entry.isSymbolicLink() ? "link" : "special";
    if (visit({ path, location, type }) && type === "folder") walk(location, visit, `${path}/`, repair);
  }
}

/** Removes a file or a tree, read-only folders included. */
export function remove(location: string | Buffer): void {
  try {
    rmSync(location, { recursive: true, force: true });
  } catch {
    walk(location, () => true);
    rmSync(location, { recursive: true, force: true });
  }
}

/** Folders are slow to remove and make, so those in `kept`, and `folder` itself, are only emptied. */
export function emptyFolder(folder: string, kept: string[] = []): void {
  if (!isOrdinaryFolder(folder)) {
    remove(folder);
    mkdirSync(folder, { recursive: true });
    return;
  }
  walk(folder, ({ path, location }) => {
    if (kept.includes(path) && isOrdinaryFolder(location)) return true;
    remove(location);
    return false;
  });
}

/** Not a link to one, and not with rights that a step has given it. */
function isOrdinaryFolder(location: string | Buffer): boolean {
  const stats = lstatSync(location, { throwIfNoEntry: false });
  return stats?.isDirectory() === true && (stats.mode & 0o7702) === 0o700;
}

/**
 * Opens a regular file under `root`, which a running step may be changing. Null for anything else, and for a file that is
 * reached through a link, since the harness can read what the step may not.
 */
export function openInside(root: string, path: string): number | null {
  let descriptor: number | undefined;
  try {
    const expected = join(realpathSync(root), path);
    descriptor = openSync(expected, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    const opened = realpathSync(process.platform === "linux" ? `/proc/self/fd/${descriptor}` : expected);
    if (opened === expected && fstatSync(descriptor).isFile()) return descriptor;
  } catch {
    // It is not there, or it is a link.
  }
  if (descriptor !== undefined) closeSync(descriptor);
  return null;
}

/** What a file holds, if `openInside` accepts it and it has at most `maxBytes`. */
export function readInside(
  root: string,
  path: string,
  maxBytes: number,
): { content: Buffer; executable: boolean } | null {
  const descriptor = openInside(root, path);
  if (descriptor === null) return null;
  try {
    const { size, mode } = fstatSync(descriptor);
    return size > maxBytes ? null : { content: readFileSync(descriptor), executable: (mode & 0o100) !== 0 };
  } catch {
    return null;
  } finally {
    closeSync(descriptor);
  }
}

/** The files at any depth in `folder` that `readInside` accepts, up to `maxBytes` in all. */
export function readFolderInside(root: string, folder: string, maxBytes: number): Buffer[] {
  const files: Buffer[] = [];
  let leftBytes = maxBytes;
  const visit = ({ path, type }: DiskEntry) => {
    const inside = path.startsWith(`${folder}/`);
    const content = inside && type === "file" ? readInside(root, path, leftBytes)?.content : undefined;
    if (content) files.push(content);
    leftBytes -= content?.length ?? 0;
    return inside || `${folder}/`.startsWith(`${path}/`);
  };
  try {
    walk(root, visit, "", false);
  } catch {
    // A folder went away, or was closed to us, as it was read.
  }
  return files;
}

/** Writes or, with null, deletes a file under `root`, following no link that a step left there. No step may be running. */
export function writeInside(root: string, path: string, content: string | Buffer | null, mode = 0o600): void {
  let place = root;
  for (const name of path.split("/").slice(0, -1)) {
    place = join(place, name);
    if (lstatSync(place, { throwIfNoEntry: false })?.isDirectory()) continue;
    if (content === null) return;
    remove(place);
    mkdirSync(place);
  }
  remove(join(root, path));
  if (content !== null) writeFileSync(join(root, path), content, { mode });
}

/** Replaces a person's file in one step, keeping its rights and any link to it. */
export function replaceFile(file: string, text: string): void {
  const target = existsSync(file) ? realpathSync(file) : file;
  const fresh = `${target}.loopwright-new`;
  mkdirSync(dirname(target), { recursive: true });
  writeFileSync(fresh, text, { mode: statSync(target, { throwIfNoEntry: false })?.mode, flush: true });
  try {
    renameSync(fresh, target);
  } catch (error) {
    // A file that is mounted by itself, as into a container, can only be written in place.
    if (Object(error).code !== "EBUSY") throw error;
    writeFileSync(target, text, { flush: true });
    rmSync(fresh);
  }
}

const MAX_LINKS = 40;

export const isWithin = (path: string, folder: string): boolean =>
  path === folder || path.startsWith(folder === "/" ? "/" : `${folder}/`);

/** Empty if the file cannot be read. */
export function readIfPresent(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return "";
  }
}

export function entriesOf(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

export const pathsIn = (folder: string, name = /./): string[] =>
  entriesOf(folder).flatMap((entry) => (name.test(entry) ? join(folder, entry) : []));

export interface Trace {
  real: string;
  /** Every link on the way, at its own real place. */
  links: { at: string; target: string }[];
}

/** Resolves `path` as the kernel would, noting the links, since each must exist in the sandbox too. Null if it is missing. */
export function trace(path: string): Trace | null {
  const links: Trace["links"] = [];
  const parts = resolve(path).split("/");
  let real = "/";
  try {
    for (let part = parts.shift(); part !== undefined; part = parts.shift()) {
      const next = part === ".." ? dirname(real) : join(real, part);
      if (!lstatSync(next).isSymbolicLink()) {
        real = next;
        continue;
      }
      const target = readlinkSync(next);
      if (links.push({ at: next, target }) > MAX_LINKS) return null;
      if (target.startsWith("/")) real = "/";
      parts.unshift(...target.split("/"));
    }
  } catch {
    return null;
  }
  return { real, links };
}

/** Returns when the disk has a file's content, or a folder's list of names. A path that is gone needs nothing. */
export function flush(path: string): void {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, "r");
    fsyncSync(descriptor);
  } catch (error) {
    if (Object(error).code !== "ENOENT") throw error;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** Replaces a private file. A kill or a power cut leaves the old content or the new, and only the new once this returns. */
export function saveJson(file: string, value: unknown): void {
  const firstMade = mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  // Lanes on one machine may save the same file at once.
  const fresh = `${file}.new-${process.pid}`;
  try {
    writeFileSync(fresh, JSON.stringify(value), { mode: 0o600, flush: true });
  } catch (error) {
    rmSync(fresh, { force: true });
    throw error;
  }
  renameSync(fresh, file);
  // The name of the file, and of each folder made for it, is stored in the folder above.
  for (let path = file; path.length >= (firstMade ?? file).length; path = dirname(path)) flush(dirname(path));
}

/** Null if the file is missing, empty or damaged. */
export function loadJson<Schema extends z.ZodType>(file: string, schema: Schema): z.infer<Schema> | null {
  try {
    return schema.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch {
    return null;
  }
}

/** Deletes those of a folder's entries that have not changed for `ageMs`. */
export function removeOlder(folder: string, ageMs: number): void {
  for (const path of pathsIn(folder))
    if (Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) > ageMs) remove(path);
}
