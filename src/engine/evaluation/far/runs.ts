import { mkdirSync, readlinkSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { DAY_MS } from "../../base/duration.ts";
import { pathsIn, remove } from "../../base/system/disk.ts";
import { withLock } from "../../base/system/lock.ts";
import { type Request, RunFolder } from "./run-folder.ts";

/** A result waits this long for its owner. */
const KEPT_MS = 14 * DAY_MS;

/** A project's runs on the far side, and the workspaces that are kept for them. */
export class Runs {
  readonly #dir: string;
  readonly #slots: string;

  constructor(cacheDir: string) {
    this.#dir = join(cacheDir, "runs");
    this.#slots = join(cacheDir, "slots");
  }

  folderOf(id: string): RunFolder {
    return new RunFolder(join(this.#dir, id));
  }

  /**
   * Files a request, with the first workspace that no unfinished run has. A link says whose it is, since on GPFS, and on
   * Lustre as it is often mounted, a lock binds only the processes of one node.
   */
  add(id: string, request: Omit<Request, "slot">): Promise<Request> {
    mkdirSync(this.#slots, { recursive: true, mode: 0o700 });
    return withLock(this.#dir, async () => {
      for (let number = 0; ; number++) {
        const whole = { ...request, slot: `run-${number}` };
        const link = join(this.#slots, `${whole.slot}.owner`);
        if (this.#isHeld(link)) continue;
        this.folderOf(id).write("request", whole);
        this.folderOf(id).see();
        try {
          symlinkSync(id, link);
          return whole;
        } catch (error) {
          if (Object(error).code !== "EEXIST") throw error;
        }
      }
    });
  }

  /** Deletes the runs that nobody has come back for. One that has given no result may hold secrets, and goes sooner. */
  tidy(): void {
    for (const folder of pathsIn(this.#dir).map((dir) => new RunFolder(dir))) {
      // A living job writes into its folder all the time.
      const changedMs = statSync(folder.dir, { throwIfNoEntry: false })?.mtimeMs ?? 0;
      const idleMs = Date.now() - Math.max(changedMs, folder.seenMs);
      if (idleMs > DAY_MS && (idleMs > KEPT_MS || folder.read("result")?.outcome.kind !== "run")) remove(folder.dir);
    }
  }

  /** A link that is no longer needed is deleted. */
  #isHeld(link: string): boolean {
    let owner: RunFolder;
    try {
      owner = this.folderOf(readlinkSync(link));
    } catch {
      return false;
    }
    if (owner.exists && (owner.read("result")?.outcome.kind ?? "unfit") === "unfit") return true;
    rmSync(link, { force: true });
    return false;
  }
}
