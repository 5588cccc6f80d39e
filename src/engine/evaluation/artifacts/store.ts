import { existsSync, mkdirSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { messageOf } from "../../base/errors.ts";
import { entriesOf, loadJson, readInside, remove, saveJson } from "../../base/system/disk.ts";
import type { Observer } from "../../base/system/host.ts";
import { withLock } from "../../base/system/lock.ts";
import { formatBytes } from "../../base/text/text.ts";
import type { Project } from "../../checkout/project.ts";
import {
  ARTIFACTS_FOLDER,
  type ArtifactSet,
  type Artifacts,
  artifactSetSchema,
  toEvict,
} from "../../records/artifacts.ts";
import type { WorkRecord } from "../../records/records.ts";
import type { TaskState } from "../../state/state.ts";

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

  /** The files for the ledger, by their path from the report's folder, and the list with any deleted file marked so. */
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
  settle(latest: Standing, capBytes: number): Promise<number> {
    return withLock(this.#dir, async () => {
      const sets = this.#sets();
      const own = sets.filter((set) => set.task === latest.task);
      // A run that failed may have written no checkpoint, so it does not take the place of one that passed.
      const [incumbent] = own
        .filter((set) => set.tree === latest.tree)
        .sort((a, b) => Number(b.passed) - Number(a.passed) || b.atMs - a.atMs);
      for (const set of own) {
        const standing = set === incumbent ? "incumbent" : standingOf(set, relative(this.#cacheRoot, set.dir), latest);
        if (standing === set.standing) continue;
        set.standing = standing;
        saveJson(`${set.dir}.json`, artifactSetSchema.parse(set));
      }
      const evicted = toEvict(sets, capBytes, Date.now());
      for (const { dir } of evicted) for (const path of [`${dir}.json`, dir]) remove(path);
      return sets.reduce((sum, set) => sum + (evicted.includes(set) ? 0 : set.bytes), 0);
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

/** The standing of a set that is not the incumbent's. */
function standingOf(set: Stored, folder: string, { delivered, contenders }: Standing): ArtifactSet["standing"] {
  if (set.standing === "incumbent") return "former";
  if (contenders.includes(folder)) return "contender";
  // A failed run that no record names was repaired or given up, so no verdict on it will come.
  const isJudged = folder === delivered || set.standing === "contender" || (set.standing === "waiting" && !set.passed);
  return isJudged ? "loser" : set.standing;
}

function artifactsOf(record: WorkRecord): Artifacts | undefined {
  if (record.type === "prune-run") return record.reduction?.measurement.artifacts;
  return "measurement" in record ? record.measurement?.artifacts : undefined;
}

/** The files that go beside a result's report, and the record with any deleted file marked so. */
export function withArtifactFiles(
  project: Project,
  record: WorkRecord,
): { record: WorkRecord; files: Record<string, Buffer> } {
  if (!("measurement" in record) || !record.measurement?.artifacts) return { record, files: {} };
  const { artifacts, files } = new ArtifactStore(project.remote.cacheDir).forLedger(record.measurement.artifacts);
  return { record: { ...record, measurement: { ...record.measurement, artifacts } }, files };
}

/** Applies the runner's cap. `task` is the state after `record`, which is safe in the ledger, so nothing here may fail the work. */
export async function retainArtifacts(
  project: Project,
  task: TaskState,
  record: WorkRecord,
  observer: Observer,
): Promise<void> {
  const store = new ArtifactStore(project.remote.cacheDir);
  if (store.isEmpty) return;
  try {
    await project.snapshot(task.branch.head);
    const tree = await project.git.text(["rev-parse", `${task.branch.head}^{tree}`]);
    // Once the claim's runs have begun, no reduction of a prune can be adopted.
    const reductions = task.search.ending?.pairs.length === 0 ? task.search.ending.reductions : [];
    const contenders = reductions.flatMap(({ measurement }) => measurement.artifacts?.folder ?? []);
    const capBytes = task.settings.artifactCaps["runner-gb"] * 1e9;
    const bytes = await store.settle(
      { task: task.id, tree, delivered: artifactsOf(record)?.folder, contenders },
      capBytes,
    );
    if (bytes > capBytes && capBytes > 0 && contenders.length === 0 && artifactsOf(record))
      observer.notice(
        `Artifacts take ${formatBytes(bytes)}, over artifact-caps.runner-gb, since each task's best are spared. Delete old tasks' from ${project.remote.cacheDir}/artifacts.`,
      );
  } catch (error) {
    observer.notice(`Old artifacts could not be cleared: ${messageOf(error)}`);
  }
}
