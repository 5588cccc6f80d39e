import { lstatSync, mkdirSync, mkdtempSync, renameSync, type Stats, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { DAY_MS } from "../base/duration.ts";
import { entriesOf, pathsIn, remove, removeOlder } from "../base/system/disk.ts";
import { hash32 } from "../base/text/hash.ts";

const UNUSED_MS = 7 * DAY_MS;

/** One folder of a shelf. `version` differs whenever its files should. */
export interface Shelved {
  name: string;
  version: string;
}

const statOf = (path: string): Stats | undefined => lstatSync(path, { throwIfNoEntry: false });

/**
 * Folders of files that never change, which this machine writes once and shows to every lane's agents. A folder and its
 * files carry a time that is made from its version. Any write moves that time, so a stale or altered folder can be told
 * without reading it.
 */
export class Shelf {
  readonly #checked = new Set<string>();

  /** Shelves beside `dir` that have not been used for a week are deleted. */
  constructor(
    readonly dir: string,
    /** Whether the sandbox keeps steps from writing here, so that one look at a folder is enough. */
    private readonly isGuarded: boolean,
  ) {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    utimesSync(dir, new Date(), new Date());
    removeOlder(dirname(dir), UNUSED_MS);
  }

  /** Those of `all` that have to be written. Any other entry is deleted, unless it `mayBeNewer` than the caller's list. */
  lacking<Item extends Shelved>(all: Item[], mayBeNewer: (name: string) => boolean): Item[] {
    mkdirSync(this.dir, { recursive: true, mode: 0o700 });
    const present = new Set(entriesOf(this.dir));
    const lacking = all.filter((item) => !(present.delete(item.name) && this.#isWhole(item)));
    for (const name of present) if (!mayBeNewer(name)) remove(join(this.dir, name));
    return lacking;
  }

  /** The folder appears all at once. Empty files are left out. */
  put(item: Shelved, files: Record<string, string>): void {
    const [draft, place] = [mkdtempSync(`${this.dir}.draft-`), join(this.dir, item.name)];
    const time = timeOf(item);
    try {
      for (const [name, text] of Object.entries(files).filter(([, text]) => text !== "")) {
        writeFileSync(join(draft, name), text, { mode: 0o444 });
        utimesSync(join(draft, name), time, time);
      }
      utimesSync(draft, time, time);
      if (statOf(place) && this.#isWhole(item)) return;
      remove(place);
      renameSync(draft, place);
    } catch (error) {
      // Another lane may have put the same folder there in the same moment.
      if (!["ENOTEMPTY", "EEXIST"].includes(Object(error).code)) throw error;
    } finally {
      remove(draft);
    }
  }

  #isWhole(item: Shelved): boolean {
    const key = `${item.name} ${item.version}`;
    if (this.#checked.has(key)) return true;
    const [place, timeMs] = [join(this.dir, item.name), 1000 * timeOf(item)];
    // A power cut can leave a file empty.
    const isAsWritten = (stats: Stats | undefined) =>
      stats?.mtimeMs === timeMs && (stats.isDirectory() || stats.size > 0);
    const isWhole = [place, ...pathsIn(place)].every((path) => isAsWritten(statOf(path)));
    if (isWhole && this.isGuarded) this.#checked.add(key);
    return isWhole;
  }
}

/** In seconds. It is even and after 1980, for file systems with coarse times. */
const timeOf = ({ version }: Shelved): number => 2 ** 29 + 2 * (hash32(version) >>> 4);
