import { existsSync, mkdirSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { readInside, remove } from "../../base/system/disk.ts";
import { withLock } from "../../base/system/lock.ts";
import { entriesOf } from "../../base/system/paths.ts";
import { loadJson, saveJson } from "../../base/system/private-file.ts";
import {
  ARTIFACTS_FOLDER,
  type ArtifactSet,
  type Artifacts,
  artifactSetSchema,
  toEvict,
} from "../../records/artifacts.ts";

type Stored = ArtifactSet & { dir: string };

/** What the ledger says of a task, once a result is recorded. */
export interface Standing {
  task: string;
  /** The incumbent's. */
  tree: string;
  /** The folder of the result that was recorded. */
  delivered: string | undefined;
  /** Folders whose commit may yet become the incumbent, as a prune's reductions may. */
  contenders: string[];
}

/**
 * A repository's artifacts on this machine, shared by its jobs: `artifacts/TASK/NAME/` holds the files, and
 * `NAME.json`, written last, completes the set. It is apart from the journal and the outbox, which only point here.
 */
export class ArtifactStore {
  readonly #dir: string;
  readonly #cacheRoot: string;

  constructor(cacheDir: string) {
    this.#dir = join(cacheDir, "artifacts");
    this.#cacheRoot = dirname(cacheDir);
  }

  get isEmpty(): boolean {
    return !existsSync(this.#dir);
  }

  /** `fill` writes the files and returns their size. The result is the folder, from the cache's root. */
  add(
    set: Pick<ArtifactSet, "task" | "tree" | "passed">,
    name: string,
    fill: (dir: string) => Promise<number>,
  ): Promise<string> {
    return withLock(this.#dir, async () => {
      let dir = join(this.#dir, set.task, name);
      for (let number = 2; existsSync(`${dir}.json`); number++) dir = join(this.#dir, set.task, `${name}-${number}`);
      remove(dir);
      mkdirSync(dirname(dir), { recursive: true, mode: 0o700 });
      const bytes = await fill(dir);
      if (existsSync(dir))
        saveJson(`${dir}.json`, { ...set, bytes, atMs: Date.now(), standing: "waiting" } satisfies ArtifactSet);
      return relative(this.#cacheRoot, dir);
    });
  }

  /** The files for the ledger, by their path from the report's folder, and the list as it is true now. */
  forLedger(artifacts: Artifacts): { artifacts: Artifacts; files: Record<string, Buffer> } {
    const files: Record<string, Buffer> = {};
    const listed = artifacts.files.map((file): Artifacts["files"][number] => {
      if (file.place !== "ledger") return file;
      const content = readInside(join(this.#cacheRoot, artifacts.folder), file.path, file.bytes)?.content;
      if (!content) return { ...file, place: "nowhere", why: "it was deleted from the runner before the push" };
      files[`${ARTIFACTS_FOLDER}/${file.path}`] = content;
      return file;
    });
    return { artifacts: { ...artifacts, files: listed }, files };
  }

  /** Notes whose files are the incumbent's now, and deletes what is over the cap. Returns the bytes that stay. */
  settle({ task, tree, delivered, contenders }: Standing, capBytes: number): Promise<number> {
    return withLock(this.#dir, async () => {
      const sets = this.#sets();
      const own = sets.filter((set) => set.task === task);
      // A run that failed may have written no checkpoint, so it does not take the place of one that passed.
      const [incumbent] = own
        .filter((set) => set.tree === tree)
        .sort((a, b) => Number(b.passed) - Number(a.passed) || b.atMs - a.atMs);
      for (const set of own) {
        const standing = standingOf(set, relative(this.#cacheRoot, set.dir));
        if (standing === set.standing) continue;
        set.standing = standing;
        saveJson(`${set.dir}.json`, artifactSetSchema.parse(set));
      }
      const evicted = toEvict(sets, capBytes, Date.now());
      for (const { dir } of evicted) for (const path of [`${dir}.json`, dir]) remove(path);
      return sets.reduce((sum, set) => sum + (evicted.includes(set) ? 0 : set.bytes), 0);

      function standingOf(set: Stored, folder: string): ArtifactSet["standing"] {
        if (set === incumbent) return "incumbent";
        if (set.standing === "incumbent") return "former";
        if (contenders.includes(folder)) return "contender";
        // A run that failed and is in no record was repaired, or given up.
        const isJudged =
          folder === delivered || set.standing === "contender" || (set.standing === "waiting" && !set.passed);
        return isJudged ? "loser" : set.standing;
      }
    });
  }

  /** The caller has the lock, so a folder without its description was left by a job that was killed. */
  #sets(): Stored[] {
    const folders = entriesOf(this.#dir).flatMap((task) =>
      entriesOf(join(this.#dir, task)).map((name) => join(this.#dir, task, name)),
    );
    return [...new Set(folders.map((path) => path.replace(/\.json$/, "")))].flatMap((dir) => {
      const set = existsSync(dir) ? loadJson(`${dir}.json`, artifactSetSchema) : null;
      if (!set) for (const path of [dir, `${dir}.json`]) remove(path);
      return set ? [{ ...set, dir }] : [];
    });
  }
}
