import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join, relative } from "node:path";
import { DAY_MS } from "../../base/duration.ts";
import { messageOf } from "../../base/errors.ts";
import {
  flush,
  isWithin,
  loadJson,
  pathsIn,
  readIfPresent,
  readInside,
  remove,
  saveJson,
  walk,
} from "../../base/system/disk.ts";
import type { Observer } from "../../base/system/host.ts";
import { withLock } from "../../base/system/lock.ts";
import { ENOUGH, roomAt } from "../../base/system/room.ts";
import { formatBytes, listSome } from "../../base/text/text.ts";
import type { Project } from "../../checkout/project.ts";
import {
  ARTIFACTS_FOLDER,
  type ArtifactSet,
  type Artifacts,
  artifactSetSchema,
  type Settled,
  type Standing,
  toEvict,
} from "../../records/artifacts.ts";
import type { WorkRecord } from "../../records/records.ts";
import { standingOf, type TaskState } from "../../state/state.ts";
import type { Executor } from "../executor.ts";

type Stored = ArtifactSet & { dir: string };

/**
 * A repository's artifacts on this machine, shared by its jobs: `artifacts/TASK/NAME/` holds the files, and
 * `NAME.json`, written last, completes the set. It is apart from the recovery store, which only points here.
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
    set: Pick<ArtifactSet, "task" | "passed" | "byDefault">,
    name: string,
    fill: (dir: string) => Promise<number>,
  ): Promise<string> {
    return withLock(this.#dir, async () => {
      let dir = join(this.#dir, set.task, name);
      for (let number = 2; existsSync(`${dir}.json`); number++) dir = join(this.#dir, set.task, `${name}-${number}`);
      remove(dir);
      mkdirSync(dirname(dir), { recursive: true, mode: 0o700 });
      writeFileSync(`${dir}.writer`, hostname());
      const bytes = await fill(dir);
      if (existsSync(dir))
        saveJson(`${dir}.json`, { ...set, bytes, atMs: Date.now(), standing: "waiting" } satisfies ArtifactSet);
      remove(`${dir}.writer`);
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

  /** What would be deleted if a new run of the task became its incumbent's. */
  bytesToReplace(task: string): number {
    const sets = pathsIn(join(this.#dir, task), /\.json$/).flatMap((file) => loadJson(file, artifactSetSchema) ?? []);
    return sets.find(({ standing, byDefault }) => byDefault && standing === "incumbent")?.bytes ?? 0;
  }

  /** Where this machine has the files of the task's incumbent. Null if it does not. */
  resultFolder(task: TaskState): string | null {
    const folder = standingOf(task)?.artifacts?.folder;
    const dir = folder && join(this.#cacheRoot, folder);
    return dir && isWithin(dir, this.#dir) && existsSync(`${dir}.json`) ? dir : null;
  }

  /** Notes whose files are the incumbent's now, and deletes what is not wanted or does not fit. */
  settle(latest: Standing, capBytes: number): Promise<Settled> {
    return withLock(this.#dir, async () => {
      const { task, asOf } = latest;
      const sets = this.#sets();
      const own = sets.filter((set) => set.task === task);
      // Another lane may have recorded a newer incumbent, and been here first.
      const isStale = own.some(({ since }) => since?.startedAt === asOf.startedAt && since.records > asOf.records);
      for (const set of own) {
        const folder = relative(this.#cacheRoot, set.dir);
        const standing = standingNow(set, folder, latest, isStale);
        if (standing === set.standing) continue;
        // The files that these replace are deleted next, so a power cut must not empty them.
        if (standing === "incumbent") flushFolder(set.dir);
        Object.assign(set, { standing }, standing === "incumbent" && { since: asOf });
        saveJson(`${set.dir}.json`, artifactSetSchema.parse(set));
      }
      const shortBytes = ENOUGH.bytes + Math.max(0, ...own.map(({ bytes }) => bytes)) - roomAt(this.#dir).bytes;
      const evicted = toEvict(sets, { task, capBytes, shortBytes }, Date.now());
      for (const { dir } of evicted) for (const path of [`${dir}.json`, dir]) remove(path);
      return {
        bytes: sets.reduce((sum, set) => sum + (evicted.includes(set) ? 0 : set.bytes), 0),
        displaced: evicted.flatMap((set) => (set.standing === "incumbent" ? set.task : [])),
      };
    });
  }

  /** The caller has the lock, so a folder without its description was left by a job that was killed. */
  #sets(): Stored[] {
    const folders = pathsIn(this.#dir).flatMap((task) => pathsIn(task));
    return [...new Set(folders.map((path) => path.replace(/\.(json|writer)$/, "")))].flatMap((dir) => {
      const set = existsSync(dir) ? loadJson(`${dir}.json`, artifactSetSchema) : null;
      if (!set && !isFilledElsewhere(dir)) for (const path of [dir, `${dir}.json`, `${dir}.writer`]) remove(path);
      return set ? [{ ...set, dir }] : [];
    });
  }
}

/** On some clusters a lock binds only one node, so another node's job may be at work although we have it. */
function isFilledElsewhere(dir: string): boolean {
  const sinceMs = statSync(`${dir}.writer`, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const isRecent = Date.now() - sinceMs < DAY_MS;
  // The writer may have finished since its description was looked for.
  return isRecent
    ? readIfPresent(`${dir}.writer`) !== hostname()
    : loadJson(`${dir}.json`, artifactSetSchema) !== null && existsSync(dir);
}

/** With `isStale`, `latest` is still right about its own result, but not about the incumbent. */
function standingNow(set: Stored, folder: string, latest: Standing, isStale: boolean): ArtifactSet["standing"] {
  if (folder === latest.incumbent && !isStale) return "incumbent";
  if (set.standing === "incumbent") return isStale ? "incumbent" : "former";
  if (latest.contenders.includes(folder)) return "contender";
  // A failed run that no record names was repaired or given up, so no verdict on it will come.
  const isGivenUp = set.standing === "waiting" && (!set.passed || set.atMs < latest.judgedUntilMs);
  return folder === latest.delivered || set.standing === "contender" || isGivenUp ? "loser" : set.standing;
}

function flushFolder(dir: string): void {
  walk(dir, ({ path }) => {
    flush(join(dir, path));
    return true;
  });
  flush(dir);
}

function artifactsOf(record: WorkRecord): Artifacts | undefined {
  if (record.type === "prune-run") return record.reduction?.measurement.artifacts;
  return "measurement" in record ? record.measurement?.artifacts : undefined;
}

/** The files that go beside a result's report, and the record without those that are deleted or about to be. */
export function withArtifactFiles(
  project: Project,
  record: WorkRecord,
): { record: WorkRecord; files: Record<string, Buffer> } {
  if (!("measurement" in record) || !record.measurement?.artifacts) return { record, files: {} };
  const { artifacts: collected, ...measurement } = record.measurement;
  if (collected.byDefault && "verdict" in record && record.verdict !== "kept")
    return { record: { ...record, measurement }, files: {} };
  const { artifacts, files } = new ArtifactStore(project.remote.cacheDir).forLedger(collected);
  return { record: { ...record, measurement: { ...measurement, artifacts } }, files };
}

/** Applies the runner's cap. `task` is the state after `record`, which is safe in the ledger, so nothing here may fail the work. */
export async function retainArtifacts(
  project: Project,
  task: TaskState,
  record: WorkRecord,
  observer: Observer,
  executor?: Executor,
): Promise<void> {
  const store = new ArtifactStore(project.remote.cacheDir);
  if (store.isEmpty && !executor?.settleArtifacts) return;
  try {
    const { ending, reductions } = task.search;
    const contenders = reductions.flatMap(({ measurement }) => measurement.artifacts?.folder ?? []);
    const capBytes = task.settings.artifactCaps["runner-gb"] * 1e9;
    const latest: Standing = {
      task: task.id,
      asOf: { startedAt: task.startedAt, records: task.records },
      incumbent: standingOf(task)?.artifacts?.folder,
      delivered: artifactsOf(record)?.folder,
      contenders,
      judgedUntilMs: ending && task.lanes.leases.length === 0 ? Date.parse(record.at) : 0,
    };
    const settled = [
      ...(store.isEmpty ? [] : [await store.settle(latest, capBytes)]),
      ...((await executor?.settleArtifacts?.(latest, capBytes)) ?? []),
    ];
    const bytes = Math.max(0, ...settled.map((one) => one.bytes));
    const displaced = settled.flatMap((one) => one.displaced);
    if (displaced.length > 0)
      observer.notice(`To stay within artifact-caps.runner-gb, the files of task ${listSome(displaced)} were deleted.`);
    if (
      bytes > capBytes &&
      capBytes > 0 &&
      contenders.length === 0 &&
      task.lanes.leases.length === 0 &&
      artifactsOf(record)
    )
      observer.notice(
        `Artifacts take ${formatBytes(bytes)}, over artifact-caps.runner-gb, since each task's best are spared. Delete old tasks' from ${project.remote.cacheDir}/artifacts.`,
      );
  } catch (error) {
    observer.notice(`Old artifacts could not be cleared: ${messageOf(error)}`);
  }
}
