import { createHash } from "node:crypto";
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Git } from "../base/git/git.ts";
import { shippedPath } from "../base/system/host.ts";
import type { Config } from "../config/schema.ts";
import { type Drift, driftOf, managedFiles, SHIPPED } from "./pure/installed/drift.ts";
import { MANIFEST_PATH, parseManifest } from "./pure/installed/manifest.ts";

export const digest = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 20);

/** This version's action, skills and templates, by their path from its root. */
export async function readShipped(): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  const visit = async (path: string): Promise<void> => {
    const source = shippedPath(path);
    if (!(await stat(source)).isDirectory()) files.set(path, (await readFile(source, "utf8")).replaceAll("\r\n", "\n"));
    else for (const name of (await readdir(source)).sort()) if (!name.startsWith(".")) await visit(join(path, name));
  };
  for (const path of SHIPPED) await visit(path);
  return files;
}

/** What has drifted at a commit. Null if `init` did not set the repository up. */
export async function driftAt(git: Git, commit: string, config: Config): Promise<Drift[] | null> {
  const [stored] = await git.read([`${commit}:${MANIFEST_PATH}`]);
  if (!stored) return null;
  const manifest = parseManifest(stored.toString());
  const shipped = await readShipped();
  const paths = [
    ...new Set([...Object.keys(manifest.files), ...managedFiles(config, manifest.choices, shipped).keys()]),
  ];
  const blobs = await git.read(paths.map((path) => `${commit}:${path}`));
  const current = new Map(
    paths.flatMap((path, index) => (blobs[index] ? [[path, String(blobs[index])] as const] : [])),
  );
  return driftOf({ manifest, current, digest }, config, shipped);
}
