import {
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, relative } from "node:path";
import { z } from "zod";
import {
  type DiskEntry,
  emptyFolder,
  entriesOf,
  isWithin,
  loadJson,
  pathsIn,
  remove,
  walk,
  writeInside,
} from "../base/system/disk.ts";
import type { Provision } from "../sandbox/sandbox.ts";

const SPARE_ENVIRONMENTS = 2;
const MANIFEST = "manifest.json";
/** Many programs write into these, so setup's results are shown inside them, one by one. */
const SHARED_HOME_FOLDER = /^\.(cache|config|local|local\/share|local\/state)$/;
/** Package managers refuse to start with a read-only cache, and nothing that they installed needs it. */
const DOWNLOAD_CACHE = /^\.(cache\/(uv|pip|yarn|pnpm|node-gyp)|npm)$/;

const manifestSchema = z.object({
  project: z.array(z.string()),
  home: z.array(z.string()),
  emptyFolders: z.array(z.string()),
  hosts: z.array(z.string()),
});

/** What `setup` built. */
export interface Built {
  inProject: Provision[];
  inHome: Provision[];
  /** Made for later steps to write into, so they are made anew each time. */
  emptyFolders: string[];
  /** The public hosts that it used. */
  hosts: string[];
}

export const NOTHING_BUILT: Built = { inProject: [], inHome: [], emptyFolders: [], hosts: [] };

/** The results of `setup`, by fingerprint, shared by all jobs on a machine. */
export class Environments {
  readonly #dir: string;
  #inUse: string[] = [];

  constructor(
    private readonly cacheDir: string,
    private readonly slotDir: string,
  ) {
    this.#dir = join(cacheDir, "environments");
  }

  dirOf(fingerprint: string): string {
    return join(this.#dir, fingerprint);
  }

  find(fingerprint: string): Built | null {
    // The slot lists its last two environments, the incumbent's and the candidate's, so that no other job evicts them.
    this.#inUse = [...new Set([fingerprint, ...this.#inUse])].slice(0, 2);
    writeFileSync(join(this.slotDir, "environments"), this.#inUse.join("\n"));
    const dir = this.dirOf(fingerprint);
    const manifest = loadJson(join(dir, MANIFEST), manifestSchema);
    if (!manifest) return null;
    utimesSync(dir, new Date(), new Date());
    const { project, home, emptyFolders, hosts } = manifest;
    const provide = (root: string, paths: string[]) => paths.map((path) => ({ source: join(dir, root, path), path }));
    return { inProject: provide("project", project), inHome: provide("home", home), emptyFolders, hosts };
  }

  /** Moves what setup left in the checkout and the home folder into the store. The manifest, written last, completes it. */
  save(fingerprint: string, strays: DiskEntry[], homeDir: string, realHome: string, hosts: string[]): void {
    const dir = this.dirOf(fingerprint);
    emptyFolder(dir);
    const inHome: DiskEntry[] = [];
    walk(homeDir, (entry) => {
      if (entry.type === "folder" && SHARED_HOME_FOLDER.test(entry.path)) return true;
      if (!DOWNLOAD_CACHE.test(entry.path) && holdsData(entry, realHome)) inHome.push(entry);
      return false;
    });
    const built = strays.filter(({ path, type }) => type !== "special" && !/(^|\/)__pycache__$/.test(path));
    const move = (root: string, entries: DiskEntry[]): string[] =>
      entries.map(({ path, location }) => {
        mkdirSync(dirname(join(dir, root, path)), { recursive: true });
        renameSync(location, join(dir, root, path));
        return path;
      });
    const emptyFolders = built.filter((entry) => entry.type === "folder" && !holdsData(entry)).map(({ path }) => path);
    const manifest = {
      project: move(
        "project",
        built.filter(({ path }) => !emptyFolders.includes(path)),
      ),
      home: move("home", inHome),
      emptyFolders,
      hosts,
    };
    writeFileSync(join(dir, `${MANIFEST}.new`), JSON.stringify(manifest));
    renameSync(join(dir, `${MANIFEST}.new`), join(dir, MANIFEST));
    this.#evict();
  }

  #evict(): void {
    const lists = pathsIn(join(this.cacheDir, "slots")).map((slot) => join(slot, "environments"));
    const inUse = lists.filter(existsSync).flatMap((file) => readFileSync(file, "utf8").split("\n"));
    const spare = entriesOf(this.#dir)
      .filter((name) => !inUse.includes(name) && !name.includes("."))
      .map((name) => this.dirOf(name))
      // Another lane may be evicting too.
      .map((dir) => ({ dir, usedMs: statSync(dir, { throwIfNoEntry: false })?.mtimeMs ?? 0 }));
    for (const { dir } of spare.sort((a, b) => b.usedMs - a.usedMs).slice(SPARE_ENVIRONMENTS)) {
      // The manifest goes first, so that a removal that is interrupted leaves nothing that looks complete.
      remove(join(dir, MANIFEST));
      remove(dir);
    }
  }
}

/** False for what the sandbox itself makes: empty mount points, and copies of the links under `host`. */
function holdsData({ path, location, type }: DiskEntry, host?: string): boolean {
  if (type === "link") return !host || !lstatSync(join(host, path), { throwIfNoEntry: false })?.isSymbolicLink();
  if (type !== "folder") return type === "file" && lstatSync(location).size > 0;
  let found = false;
  const visit = (entry: DiskEntry) => {
    found ||= entry.type !== "folder" && holdsData(entry, host);
    return !found;
  };
  walk(location, visit, `${path}/`);
  return found;
}

/** A folder that `sandbox.write` names is the host's own, so what setup put at its place goes there. */
export function handOver(homeDir: string, realHome: string, folders: string[]): void {
  for (const folder of folders.filter((path) => isWithin(path, realHome))) {
    const made = join(realpathSync(homeDir), relative(realHome, folder));
    if (existsSync(made) && realpathSync(made) === made)
      cpSync(made, folder, { recursive: true, force: false, verbatimSymlinks: true });
    // An empty folder stays, for the mount.
    writeInside(homeDir, relative(realHome, folder), null);
    writeInside(homeDir, join(relative(realHome, folder), ".keep"), "");
  }
}
