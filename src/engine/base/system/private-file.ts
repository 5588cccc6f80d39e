import { closeSync, fsyncSync, mkdirSync, openSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { z } from "zod";

/** Returns when the disk has a file's content, or a folder's list of names. */
export function flush(path: string): void {
  const descriptor = openSync(path, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Replaces a private file. A kill or a power cut leaves the old content or the new, and only the new once this returns. */
export function saveJson(file: string, value: unknown): void {
  const firstMade = mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  // Lanes on one machine may save the same file at once.
  const fresh = `${file}.new-${process.pid}`;
  writeFileSync(fresh, JSON.stringify(value), { mode: 0o600, flush: true });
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
