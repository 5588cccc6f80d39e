import { lstatSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Database } from "../base/git/database.ts";
import type { TreeEntry } from "../base/git/trees.ts";
import { LIMITS } from "../base/limits.ts";
import { readInside } from "../base/system/disk.ts";
import type { Snapshot } from "./project.ts";

type Changes = Map<string, TreeEntry | null>;

/** Git has rules of its own for names that any file system might take for `.git`. */
const PLAIN_NAME = /^(?!\.git)[\w.+@=,-][\w.+@=, -]*$/i;

/**
 * Stores the files at `paths` as they are, which spares git an index of the whole project. Null where git might store
 * anything else: under a .gitattributes, or where a path is not simply a file that is there or a file that is gone.
 */
export function storePlainly(git: Database, before: Snapshot, workTree: string, paths: string[]): Changes | null {
  // Git finds out whether the file system keeps the executable bit when it makes the store.
  if (!/filemode = true/.test(readFileSync(join(git.dir, "config"), "utf8"))) return null;
  const isFile = (path: string) => before.files.has(path) || before.concealed.paths.includes(path);
  const changes: Changes = new Map();
  for (const path of paths) {
    const names = path.split("/");
    const folders = names.map((_, depth) => names.slice(0, depth).join("/"));
    const isSpecial = (folder: string) => isFile(join(folder, ".gitattributes")) || isFile(folder);
    if (!names.every((name) => PLAIN_NAME.test(name)) || folders.some(isSpecial)) return null;
    const file = readInside(workTree, path, LIMITS.diffFileBytes);
    if (!before.files.has(path) && (!file || isFolder(before, path))) return null;
    if (!file && isThere(join(workTree, path))) return null;
    changes.set(path, file && { mode: file.executable ? "100755" : "100644", id: git.write("blob", file.content) });
  }
  return changes;
}

function isFolder({ files }: Snapshot, path: string): boolean {
  for (const other of files.keys()) if (other.startsWith(`${path}/`)) return true;
  return false;
}

function isThere(location: string): boolean {
  try {
    return lstatSync(location, { throwIfNoEntry: false }) !== undefined;
  } catch {
    return true;
  }
}

/** For a project with nothing folded in or concealed. */
export function snapshotAfter(before: Snapshot, commit: string, changes: Changes): Snapshot {
  const files = new Map(before.files);
  for (const [path, entry] of changes) entry ? files.set(path, entry.id) : files.delete(path);
  // Briefs and fingerprints list the files in git's order.
  const added = [...changes.keys()].some((path) => !before.files.has(path));
  const sorted = added ? new Map([...files].sort(([a], [b]) => (a < b ? -1 : 1))) : files;
  return { commit, folded: commit, files: sorted, submodules: [], concealed: { paths: [], in: commit } };
}
