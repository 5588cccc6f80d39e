import { chmodSync, lstatSync, mkdirSync, readdirSync, rmSync } from "node:fs";

const SLASH = Buffer.from("/");

export interface DiskEntry {
  /** From the root of the walk. */
  path: string;
  /** The exact name, which need not be valid UTF-8. */
  location: Buffer;
  type: "folder" | "file" | "link" | "special";
}

/** Visits everything under `root`, following no link. A folder is entered if `visit` returns true. */
export function walk(root: string | Buffer, visit: (entry: DiskEntry) => boolean, prefix = ""): void {
  // A step may have taken away its own rights, and with them ours.
  if ((lstatSync(root).mode & 0o700) !== 0o700) chmodSync(root, 0o755);
  for (const entry of readdirSync(root, { withFileTypes: true, encoding: "buffer" })) {
    const location = Buffer.concat([Buffer.from(root), SLASH, Buffer.from(entry.name)]);
    const path = prefix + entry.name.toString();
    const type = entry.isDirectory() ? "folder" : entry.isFile() ? "file" : entry.isSymbolicLink() ? "link" : "special";
    if (visit({ path, location, type }) && type === "folder") walk(location, visit, `${path}/`);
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

export function emptyFolder(folder: string): void {
  remove(folder);
  mkdirSync(folder, { recursive: true });
}
