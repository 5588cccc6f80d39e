import { createHash } from "node:crypto";
import { type BigIntStats, createReadStream, lstatSync, realpathSync } from "node:fs";
import { join, normalize } from "node:path";
import { Readable } from "node:stream";
import { bisectLeft } from "d3-array";
import picomatch from "picomatch";
import { LIMITS } from "../../base/limits.ts";
import { keepLooking } from "../../base/system/clock.ts";
import { openInside, walk } from "../../base/system/disk.ts";
import type { Checkout } from "../../checkout/checkout.ts";

const FIRST_LOOK_MS = 200;
/** Each pause between looks is this much longer than the last, so a run of days needs only a few hundred looks. */
const SLOWING = 1.05;
/** Pieces are small, since all the lines of a piece get the same timestamp. */
const PIECE_BYTES = 16_384;

export interface WrittenFile {
  /** As the command would name it. */
  path: string;
  /** Its bytes from an offset, as far as it reached when it was found. */
  read(start: number): Readable;
  /** The command is still running, so the last line may be half written. */
  isGrowing: boolean;
  /** The bytes before this offset were there already. */
  start: number;
  /** When, since the command began, the file first reached past an offset. */
  secondsAt(offset: number): number;
}

interface Seen {
  root: string;
  relative: string;
  stats: BigIntStats;
}

/** Tells which of the files that some globs match were written by one command, and when they grew. */
export class WrittenFiles {
  readonly #startedMs = Date.now();
  readonly #growth = new Map<string, { sizes: number[]; seconds: number[] }>();
  #before = new Map<string, Seen & { digest: string }>();
  stop = (): void => {};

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
      files.#before.set(path, { ...seen, digest: followsGrowth ? await digestOf(seen, seen.stats.size) : "" });
    if (followsGrowth && globs.length > 0) files.#followGrowth();
    return files;
  }

  /** Oldest first, once the command has ended. */
  written(): Promise<WrittenFile[]> {
    this.stop();
    return this.#changed(false);
  }

  /** The same while it runs. `signal` ends the reading of the files. */
  soFar(signal: AbortSignal): Promise<WrittenFile[]> {
    return this.#changed(true, signal);
  }

  async #changed(isGrowing: boolean, signal?: AbortSignal): Promise<WrittenFile[]> {
    const changed = [...this.#look()]
      .filter(([path, { stats }]) => this.#before.get(path)?.stats.ctimeNs !== stats.ctimeNs)
      .sort(([, a], [, b]) => Number(a.stats.ctimeNs - b.stats.ctimeNs));
    const files: WrittenFile[] = [];
    for (const [path, seen] of changed.slice(-LIMITS.resultFiles)) {
      const { stats } = seen;
      const before = this.#before.get(path);
      const grew = before !== undefined && before.digest !== "" && stats.size > before.stats.size;
      const isAppended = grew && before.digest === (await digestOf(seen, before.stats.size));
      const { sizes = [], seconds = [] } = this.#growth.get(path) ?? {};
      const lastSeconds = Math.max(0, Number(stats.ctimeMs) - this.#startedMs) / 1000;
      files.push({
        path,
        read: (start) => bytesOf(seen, start, Number(stats.size), signal),
        isGrowing,
        start: isAppended ? Number(before.stats.size) : 0,
        secondsAt: (offset) => Math.min(lastSeconds, seconds[bisectLeft(sizes, offset)] ?? lastSeconds),
      });
    }
    return files;
  }

  #followGrowth(): void {
    let pauseMs = FIRST_LOOK_MS;
    this.stop = keepLooking(pauseMs, () => {
      for (const [path, { stats }] of [...this.#look()].slice(0, LIMITS.resultFiles)) {
        const earlier = this.#growth.get(path);
        // A file that shrank was written anew.
        const growth = earlier && stats.size >= (earlier.sizes.at(-1) ?? 0) ? earlier : { sizes: [], seconds: [] };
        if (stats.size > (growth.sizes.at(-1) ?? 0)) {
          growth.sizes.push(Number(stats.size));
          growth.seconds.push(Math.max(0, Number(stats.ctimeMs) - this.#startedMs) / 1000);
        }
        this.#growth.set(path, growth);
      }
      pauseMs *= SLOWING;
      return pauseMs;
    });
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
      if (stats) found.set(path, { root: real, relative: path, stats });
      return path !== ".git" && (`${base}/`.startsWith(`${path}/`) || base === "" || path.startsWith(`${base}/`));
    };
    walk(real, visit, "", false);
  } catch {
    // A folder went away, or was closed to us, as it was read.
  }
  return found;
}

/** A running step could swap the file for a link to what only the harness may read. Such a file counts as empty. */
function bytesOf({ root, relative }: Seen, start: number, end: number, signal?: AbortSignal): Readable {
  const fd = start < end ? openInside(root, relative) : null;
  if (fd === null) return Readable.from([]);
  return createReadStream("", { fd, start, end: end - 1, highWaterMark: PIECE_BYTES, signal });
}

async function digestOf(seen: Seen, bytes: bigint): Promise<string> {
  const hash = createHash("sha1");
  for await (const piece of bytesOf(seen, 0, Number(bytes))) hash.update(piece);
  return hash.digest("hex");
}
