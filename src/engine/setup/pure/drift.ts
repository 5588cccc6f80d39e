import { RULES_FILE } from "../../config/globs.ts";
import { CONFIG_PATHS } from "../../config/parse.ts";
import type { Config } from "../../config/schema.ts";
import { ourPart } from "./block.ts";
import { managedFiles } from "./files.ts";
import type { Manifest } from "./manifest.ts";

/** Written once, and the person's from then on. */
export const WRITTEN_ONCE: string[] = [CONFIG_PATHS[0], RULES_FILE];

/** A repository's files as they are, beside what the manifest says was written. */
export interface Installation {
  manifest: Manifest;
  /** The text of each path of the manifest, and of each path that is wanted. One that is absent does not exist. */
  current: Map<string, string>;
  digest(text: string): string;
}

/** `untouched`: as it was written. `theirs`: the person's own file, in a place that we would use. */
export type Ownership = "absent" | "untouched" | "edited" | "theirs";

export function ownershipOf(path: string, { manifest, current, digest }: Installation): Ownership {
  const part = ourPart(path, current.get(path));
  if (part === undefined) return "absent";
  if (manifest.files[path] === undefined) return "theirs";
  return manifest.files[path] === digest(part) ? "untouched" : "edited";
}

export interface Drift {
  path: string;
  /** `behind`: this version, with this configuration, would write something else. `obsolete`: it would write nothing. */
  kind: "behind" | "missing" | "obsolete";
  /** A person has changed it, so `loopwright init --refresh` leaves it alone. It repairs all others. */
  edited: boolean;
}

/** Which of the files that `init` wrote have fallen behind `shipped` and `config`. An edit alone is no drift. */
export function driftOf(installation: Installation, config: Config, shipped: Map<string, string>): Drift[] {
  const { manifest, current, digest } = installation;
  const wanted = managedFiles(config, manifest.choices, shipped);
  const paths = new Set([...wanted.keys(), ...Object.keys(manifest.files)]);
  return [...paths].sort().flatMap((path): Drift[] => {
    const [text, ownership] = [wanted.get(path), ownershipOf(path, installation)];
    if (WRITTEN_ONCE.includes(path) || ownership === "theirs" || text === ourPart(path, current.get(path))) return [];
    const edited = ownership === "edited";
    if (text === undefined) return [{ path, kind: "obsolete", edited }];
    // Projects ignore AGENTS.md or make it a link, and then a commit does not show the block.
    if (ownership === "absent") return path === "AGENTS.md" ? [] : [{ path, kind: "missing", edited }];
    return digest(text) === manifest.files[path] ? [] : [{ path, kind: "behind", edited }];
  });
}
