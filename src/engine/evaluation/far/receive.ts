import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { Cache } from "../../base/git/cache.ts";
import type { Git } from "../../base/git/git.ts";
import { readIfPresent, remove } from "../../base/system/disk.ts";
import { type Environment, run } from "../../base/system/process.ts";
import { projectCache } from "../../checkout/project.ts";
import type { Site } from "./run-folder.ts";

/** The far side's two repositories: one with the files of the commits that it runs, one with bare commits and tags. */
export type Store = "project" | "history";

/** Git objects that have been copied over, and what makes them usable. */
export interface Delivery {
  store: Store;
  /** A pack's path from the cache. Null if there is no new object. */
  pack: { path: string; objects: number } | null;
  /** The commits whose parents stay behind. */
  shallow: string[];
  refs: Record<string, string>;
}

/** Git's own rule. Fewer objects are stored loose, so that a long task does not leave a pack for each run. */
const LEAST_PACKED = 100;

function cacheOf({ cacheDir, historyDir }: Site, env: Environment, store: Store): Cache {
  return store === "project"
    ? projectCache({ url: historyDir, cacheDir, env })
    : new Cache(historyDir, env, { origin: historyDir });
}

/** The id that each name has in a repository, or null. */
export async function idsIn(git: Git, names: string[]): Promise<(string | null)[]> {
  const input = names.map((name) => `${name}\n`).join("");
  const lines = await git.lines(["cat-file", "--batch-check=%(objectname)"], { input });
  return lines.map((line) => (line.includes(" ") ? null : line));
}

export function lookUp(site: Site, env: Environment, store: Store, names: string[]): Promise<(string | null)[]> {
  const cache = cacheOf(site, env, store);
  return cache.locked(() => idsIn(cache, names));
}

/** The refs come last, so that what they name is whole. */
export async function receive(site: Site, env: Environment, { store, pack, shallow, refs }: Delivery): Promise<void> {
  const cache = cacheOf(site, env, store);
  const file = pack && join(site.cacheDir, pack.path);
  try {
    await cache.locked(async () => {
      if (file) {
        const command = pack.objects < LEAST_PACKED ? "unpack-objects -q" : "index-pack --stdin";
        const { code, stderr } = await run(["sh", "-c", `git ${command} <"$0"`, file], {
          cwd: cache.dir,
          env: cache.env,
        });
        if (code !== 0) throw new Error(`The project's code could not be stored: ${stderr}`);
      }
      const known = readIfPresent(join(cache.dir, "shallow"));
      const added = shallow.filter((id) => !known.includes(id)).map((id) => `${id}\n`);
      if (added.length > 0) appendFileSync(join(cache.dir, "shallow"), added.join(""), { flush: true });
      // Under our lock, a ref's lock file can only be left over from a killed process.
      for (const ref of Object.keys(refs)) remove(join(cache.dir, `${ref}.lock`));
      const input = Object.entries(refs).map(([ref, id]) => `update ${ref} ${id}\n`);
      await cache.text(["update-ref", "--stdin"], { input: input.join("") });
    });
  } finally {
    if (file) remove(file);
  }
}
