import { createHash } from "node:crypto";
import { type BigIntStats, createReadStream, lstatSync, realpathSync } from "node:fs";
import { join, normalize } from "node:path";
import { bisectLeft } from "d3-array";
import picomatch from "picomatch";
import { walk } from "../../base/system/disk.ts";
import type { Checkout } from "../../checkout/checkout.ts";

const FIRST_LOOK_MS = 200;
/** Each pause between looks is this much longer than the last, so a run of days needs only a few hundred looks. */
const SLOWING = 1.05;
const MAX_FILES = 200;

export interface WrittenFile {
  /** As the command would name it. */
  path: string;
  location: string;
  /** The bytes before this offset were there already. */
  start: number;
  /** When, since the command began, the file first reached past an offset. */
  secondsAt(offset: number): number;
}

interface Seen {
  location: string;
  stats: BigIntStats;
}

/** Tells which of the files that some globs match were written by one command, and when they grew. */
export class WrittenFiles {
  readonly #startedMs = Date.now();
  readonly #growth = new Map<string, { sizes: number[]; seconds: number[] }>();
  #before = new Map<string, Seen & { digest: string }>();
  #timer: NodeJS.Timeout | undefined;

  private constructor(
    private readonly roots: [prefix: string, folder: string][],
    private readonly globs: string[],
  ) {}

  /** Call it just before the command. A glob starts at the project's root, or with /tmp/ or ~/. */
  static async watch(checkout: Checkout, globs: string[], followsGrowth = true): Promise<WrittenFiles> {
    const [{ dirs }, { copies }] = [checkout.workspace, checkout.sandbox];
    // A file that is copied later would look as if the command had written it.
    await checkout.refreshCopies();
    const copied = copies.list.flatMap((it): [string, string][] =>
      it.inProject ? [[`${it.inProject}/`, copies.placeOf(it)]] : [],
    );
    const files = new WrittenFiles([...copied, ["/tmp/", dirs.tmp], ["~/", dirs.home], ["", dirs.checkout]], globs);
    for (const [path, seen] of files.#look())
      files.#before.set(path, { ...seen, digest: followsGrowth ? await digestOf(seen.location, seen.stats.size) : "" });
    if (followsGrowth && globs.length > 0) files.#lookAfter(FIRST_LOOK_MS);
    return files;
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  /** Oldest first. No step may be running, or it could swap a file for a link to what only the harness may read. */
  async written(): Promise<WrittenFile[]> {
    this.stop();
    const changed = [...this.#look()]
      .filter(([path, { stats }]) => this.#before.get(path)?.stats.ctimeNs !== stats.ctimeNs)
      .sort(([, a], [, b]) => Number(a.stats.ctimeNs - b.stats.ctimeNs));
    const files: WrittenFile[] = [];
    for (const [path, { location, stats }] of changed.slice(-MAX_FILES)) {
      const before = this.#before.get(path);
      const grew = before !== undefined && before.digest !== "" && stats.size > before.stats.size;
      const isAppended = grew && before.digest === (await digestOf(location, before.stats.size));
      const { sizes = [], seconds = [] } = this.#growth.get(path) ?? {};
      const lastSeconds = Math.max(0, Number(stats.ctimeMs) - this.#startedMs) / 1000;
      files.push({
        path,
        location,
        start: isAppended ? Number(before.stats.size) : 0,
        secondsAt: (offset) => Math.min(lastSeconds, seconds[bisectLeft(sizes, offset)] ?? lastSeconds),
      });
    }
    return files;
  }

  #lookAfter(ms: number): void {
    this.#timer = setTimeout(() => {
      for (const [path, { stats }] of [...this.#look()].slice(0, MAX_FILES)) {
        const earlier = this.#growth.get(path);
        // A file that shrank was written anew.
        const growth = earlier && stats.size >= (earlier.sizes.at(-1) ?? 0) ? earlier : { sizes: [], seconds: [] };
        if (stats.size > (growth.sizes.at(-1) ?? 0)) {
          growth.sizes.push(Number(stats.size));
          growth.seconds.push(Math.max(0, Number(stats.ctimeMs) - this.#startedMs) / 1000);
        }
        this.#growth.set(path, growth);
      }
      this.#lookAfter(ms * SLOWING);
    }, ms).unref();
  }

  #look(): Map<string, Seen> {
    const found = new Map<string, Seen>();
    for (const glob of this.globs) {
      const [prefix = "", root = ""] = this.roots.find(([start]) => glob.startsWith(start)) ?? [];
      for (const [path, seen] of matchesUnder(root, normalize(glob.slice(prefix.length))))
        found.set(prefix + path, seen);
    }
    return found;
  }
}

/** The regular files that a glob matches, or that are in a folder which it matches. No link is followed. */
function matchesUnder(root: string, glob: string): Map<string, Seen> {
  const found = new Map<string, Seen>();
  const bare = glob.replace(/\/$/, "");
  const matches = picomatch([bare, `${bare}/**`], { dot: true });
  const { base } = picomatch.scan(bare, { unescape: true });
  try {
    const real = realpathSync(root);
    const visit: Parameters<typeof walk>[1] = ({ path, type }) => {
      const stats =
        type === "file" && matches(path) && lstatSync(join(real, path), { bigint: true, throwIfNoEntry: false });
      if (stats) found.set(path, { location: join(real, path), stats });
      return path !== ".git" && (`${base}/`.startsWith(`${path}/`) || base === "" || path.startsWith(`${base}/`));
    };
    walk(real, visit, "", false);
  } catch {
    // A folder went away, or was closed to us, as it was read.
  }
  return found;
}

async function digestOf(location: string, bytes: bigint): Promise<string> {
  const hash = createHash("sha1");
  if (bytes > 0) for await (const piece of createReadStream(location, { end: Number(bytes) - 1 })) hash.update(piece);
  return hash.digest("hex");
}
