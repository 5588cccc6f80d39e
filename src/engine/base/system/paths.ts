import { lstatSync, readdirSync, readlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

const MAX_LINKS = 40;

export const isWithin = (path: string, folder: string): boolean =>
  path === folder || path.startsWith(folder === "/" ? "/" : `${folder}/`);

export function entriesOf(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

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
