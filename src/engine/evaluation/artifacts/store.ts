import { constants, createWriteStream, existsSync, lstatSync, mkdirSync, realpathSync } from "node:fs";
import { mkdir, open, rm } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../base/errors.ts";
import { type DiskEntry, entriesOf, loadJson, readInside, remove, saveJson, walk } from "../../base/system/disk.ts";
import type { Observer } from "../../base/system/host.ts";
import { withLock } from "../../base/system/lock.ts";
import type { Secrets } from "../../base/text/secrets.ts";
import { formatBytes, head } from "../../base/text/text.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import type { Project, Snapshot } from "../../checkout/project.ts";
import { editableBy } from "../../config/globs.ts";
import {
  ARTIFACTS_FOLDER,
  type Artifact,
  type ArtifactSet,
  type Artifacts,
  artifactSetSchema,
  MAX_ARTIFACTS,
  placeArtifacts,
  toEvict,
} from "../../records/artifacts.ts";
import type { WorkRecord } from "../../records/records.ts";
import type { TaskState } from "../../state/state.ts";
import type { Keeping } from "../executor.ts";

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

const CHUNK_BYTES = 4 * 2 ** 20;
const MAX_PATH_BYTES = 200;
const SECRET = "it holds the value of a secret";

/**
 * Copies what the evaluation has just written into the runner's store. No step is running. The originals stay, since
 * the reviewer may read them. A file that cannot be kept is listed with the reason, and never costs the round.
 */
export async function collectArtifacts(
  checkout: Checkout,
  snapshot: Snapshot,
  keeping: Keeping,
  passed: boolean,
): Promise<Artifacts> {
  const { settings, secrets, context, project } = checkout;
  const root = realpathSync(checkout.workspace.dirs.checkout);
  const found = findArtifacts(checkout, root, snapshot);
  const room = {
    ledger: keeping.ledger ? settings.artifactCaps["ledger-mb"] * 1e6 : 0,
    runner: settings.artifactCaps["runner-gb"] * 1e9,
  };
  const files = placeArtifacts(found.slice(0, MAX_ARTIFACTS), room);
  const tree = await project.git.text(["rev-parse", `${snapshot.commit}^{tree}`]);

  const folder = await new ArtifactStore(project.remote.cacheDir).add(
    { task: keeping.task, tree, passed },
    `${keeping.label}-${snapshot.commit.slice(0, 7)}`,
    async (target) => {
      for (const [index, file] of files.entries()) {
        const why =
          file.place === "nowhere" ? null : await copyClean(join(root, file.path), join(target, file.path), secrets);
        if (why) files[index] = { ...file, place: "nowhere", why };
      }
      return files.reduce((sum, { bytes, place }) => sum + (place === "nowhere" ? 0 : bytes), 0);
    },
  );
  return { runner: context.host.name, folder, files, more: found.length - files.length };
}

function findArtifacts(checkout: Checkout, root: string, snapshot: Snapshot): Omit<Artifact, "place">[] {
  const matches = editableBy(checkout.settings.evaluation.artifacts);
  const { checkedOutMs } = checkout.workspace;
  const entries: DiskEntry[] = [];
  walk(root, (entry) => {
    if (entry.path === ".git" || checkout.project.hides(entry.path)) return false;
    // What setup built, and the host's own folders, show here only as mount points or as our links.
    if (entry.type !== "folder" && matches(entry.path) && !checkout.shows(entry.path)) entries.push(entry);
    return true;
  });
  const written = entries
    .map((entry) => ({ ...entry, stats: lstatSync(entry.location) }))
    .filter(({ path, stats }) => !snapshot.files.has(path) || stats.mtimeMs > checkedOutMs);
  const names = new Map<number, number>();
  for (const { stats } of written) names.set(stats.ino, (names.get(stats.ino) ?? 0) + 1);

  const whyNot = ({ path, type, stats }: (typeof written)[number]): string | null => {
    if (type !== "file") return "it is not a regular file";
    if (stats.nlink > (names.get(stats.ino) ?? 0)) return "it is a hard link to another file";
    if (checkout.secrets.mask(path) !== path) return SECRET;
    return path.includes("\uFFFD") || head(path, MAX_PATH_BYTES) !== path ? "its name is too long, or not UTF-8" : null;
  };
  // Past the limit, the newest are the ones to keep: the last checkpoint, and the final plots.
  return written
    .sort((a, b) => b.stats.mtimeMs - a.stats.mtimeMs)
    .map((entry) => {
      const why = whyNot(entry);
      return {
        path: head(checkout.secrets.mask(entry.path), MAX_PATH_BYTES),
        bytes: entry.stats.size,
        ...(why && { why }),
      };
    });
}

/** Copies a file of any size in flat memory, looking for secrets on the way. Returns why not, or null. */
async function copyClean(source: string, target: string, secrets: Secrets): Promise<string | null> {
  let why: string | null = null;
  try {
    await mkdir(dirname(target), { recursive: true });
    const input = await open(source, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    await pipeline(
      input.createReadStream({ highWaterMark: CHUNK_BYTES }),
      async function* (chunks: AsyncIterable<Buffer>) {
        let edge = Buffer.alloc(0);
        for await (const chunk of chunks) {
          const seen = Buffer.concat([edge, chunk]);
          if (secrets.addedIn(seen)) {
            why = SECRET;
            return;
          }
          edge = seen.subarray(Math.max(0, seen.length - secrets.longestBytes));
          yield chunk;
        }
      },
      createWriteStream(target),
    );
  } catch (error) {
    why ??= `it could not be copied (${Object(error).code ?? "unknown error"})`;
  }
  if (why) await rm(target, { force: true });
  return why;
}
