import { lstatSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";

/**
 * Sees which files a command reads, in any language and with no tracer. A file system that keeps access times lazily
 * still renews one that is older than the file's last change, so each is set back before the command starts.
 */
export class OpenedFiles {
  readonly #opened = new Set<string>();
  #isKept = true;

  constructor(
    private readonly dir: string,
    private readonly paths: string[],
  ) {}

  /** Call what it returns as soon as the command has ended, before anything else reads the files. */
  watch(): () => void {
    const files = this.paths.filter((path) => this.#stat(path)?.isFile());
    const [sample] = files.filter((path) => this.#stat(path)?.size);
    if (sample !== undefined) {
      this.#setBack(sample);
      readFileSync(join(this.dir, sample));
      this.#isKept &&= this.#wasRead(sample);
    }
    for (const path of files) this.#setBack(path);
    return () => {
      for (const path of files) if (this.#wasRead(path)) this.#opened.add(path);
    };
  }

  /** Null where it cannot be told, as on a file system that is mounted with noatime. */
  result(): { opened: string[]; unopened: string[] } | null {
    if (!this.#isKept || this.paths.length === 0) return null;
    return {
      opened: this.paths.filter((path) => this.#opened.has(path)),
      unopened: this.paths.filter((path) => !this.#opened.has(path)),
    };
  }

  #stat(path: string) {
    try {
      return lstatSync(join(this.dir, path));
    } catch {
      // An earlier command may have removed it, or put a file in its folder's place.
      return undefined;
    }
  }

  #setBack(path: string): void {
    utimesSync(join(this.dir, path), 0, (this.#stat(path)?.mtimeMs ?? 0) / 1000);
  }

  #wasRead(path: string): boolean {
    return (this.#stat(path)?.atimeMs ?? 0) > 0;
  }
}
