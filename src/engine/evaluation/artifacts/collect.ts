import { constants, createReadStream, existsSync, lstatSync, realpathSync, type Stats } from "node:fs";
import { copyFile, link, mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { type DiskEntry, walk } from "../../base/system/disk.ts";
import { ENOUGH, roomAt } from "../../base/system/room.ts";
import type { Secrets } from "../../base/text/secrets.ts";
import { head } from "../../base/text/text.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import type { Snapshot } from "../../checkout/project.ts";
import { editableBy } from "../../config/globs.ts";
import { outputMatcher } from "../../policy/scope.ts";
import {
  type Artifact,
  type Artifacts,
  bytesKept,
  MAX_ARTIFACTS,
  placeArtifacts,
  placeByDefault,
  summariseDefault,
} from "../../records/artifacts.ts";
import { secretsOf } from "../../sandbox/variables.ts";
import type { Keeping } from "../executor.ts";
import { ArtifactStore } from "./store.ts";

const CHUNK_BYTES = 4 * 2 ** 20;
const MAX_PATH_BYTES = 200;
const SECRET = "it holds the value of a secret";
/** Tools make these again by themselves. Others, such as cargo and pytest, mark theirs with a CACHEDIR.TAG. */
const CACHE = /(^|\/)(__pycache__|\.[^/]*cache|\.ipynb_checkpoints|node_modules|\.venv|[^/]+\.egg-info)$/;

/** The run that has just ended in the checkout. */
export interface Finished {
  snapshot: Snapshot;
  passed: boolean;
  /** The committed files that count as its output, among others. */
  outputs: string[];
  /** Whether code that may write to the checkout has still to run. */
  goesOn: boolean;
}

interface Found extends Omit<Artifact, "place"> {
  location: string | Buffer;
}

/**
 * Puts what the evaluation has just written into the runner's store: what `artifacts` names, or else all of it, if the
 * run could become the incumbent's. No step is running. The originals stay, since the reviewer may read them. A file
 * that cannot be kept is listed with the reason, and never costs the round.
 */
export async function collectArtifacts(checkout: Checkout, keeping: Keeping, run: Finished): Promise<Artifacts | null> {
  const { settings, context, project } = checkout;
  const { cacheDir } = project.remote;
  const store = new ArtifactStore(cacheDir);
  const byDefault = settings.evaluation.artifacts.length === 0;
  const runner = settings.artifactCaps["runner-gb"] * 1e9;
  // Without a metric, a commit is kept while some of its checks still fail.
  if (byDefault && (runner === 0 || (!run.passed && settings.evaluation.metric))) return null;
  const found = byDefault ? allWritten(checkout, run) : named(checkout, run);
  if (byDefault && found.length === 0) return null;

  // What is kept must leave each lane room to write as much again. The files that these would replace make some.
  const spareBytes = () =>
    (roomAt(cacheDir).bytes + store.bytesToReplace(keeping.task) - ENOUGH.bytes) / settings.lanes;
  const ledger = keeping.ledger ? settings.artifactCaps["ledger-mb"] * 1e6 : 0;
  const placed = byDefault
    ? placeByDefault(found, { cap: runner, disk: spareBytes() })
    : placeArtifacts(found.slice(0, MAX_ARTIFACTS), { ledger, runner });
  const secrets = byDefault ? secretsOfRun(checkout) : checkout.secrets;
  const files: Artifact[] = [];
  const folder = await store.add(
    { task: keeping.task, passed: run.passed || byDefault, byDefault },
    `${keeping.label}-${run.snapshot.commit.slice(0, 7)}`,
    async (target) => {
      for (const { location, ...file } of placed) {
        // Git may leave a committed file in place for the next run to write over, and with it any link to that file.
        const mayLink = !run.goesOn && !run.snapshot.files.has(file.path);
        const why = file.place === "nowhere" ? null : await keep(location, join(target, file.path), secrets, mayLink);
        files.push(why ? { ...file, place: "nowhere", why } : file);
      }
      return bytesKept(files);
    },
  );
  const listed = byDefault ? summariseDefault(files) : { files, more: found.length - files.length };
  return { runner: context.host.name, folder, ...listed };
}

/** Files that nobody asked for never leave this machine, so they are searched only for what the run was given. */
export const secretsOfRun = ({ context, variables, settings }: Checkout): Secrets =>
  secretsOf({ ...context.host, env: variables, tokens: [] }, settings);

function named(checkout: Checkout, { snapshot }: Finished): Found[] {
  const matches = editableBy(checkout.settings.evaluation.artifacts);
  const entries = writtenIn(checkout, snapshot, ({ type, path }) => type === "folder" || matches(path));
  return describe(checkout, entries);
}

function allWritten(checkout: Checkout, { snapshot, outputs }: Finished): Found[] {
  const isOutput = outputMatcher(checkout.settings.evaluation, outputs);
  const isWanted = ({ type, path, location }: DiskEntry) =>
    type === "folder"
      ? !CACHE.test(path) && !existsSync(`${location}/CACHEDIR.TAG`)
      : type === "file" && (!snapshot.files.has(path) || isOutput(path));
  const entries = [...writtenIn(checkout, snapshot, isWanted), ...checkout.sandbox.copies.written(isWanted)];
  return describe(checkout, entries).filter(({ bytes }) => bytes > 0);
}

/** What the commands wrote in the project. A folder that is not wanted is not entered. */
export function writtenIn(
  checkout: Checkout,
  snapshot: Snapshot,
  isWanted: (entry: DiskEntry) => boolean,
): DiskEntry[] {
  const { checkedOutMs, dirs } = checkout.workspace;
  const entries: DiskEntry[] = [];
  walk(realpathSync(dirs.checkout), (entry) => {
    const { path, type, location } = entry;
    // What setup built, and the host's own folders, show here only as mount points or as our links.
    if (path === ".git" || checkout.project.hides(path) || checkout.shows(path) || !isWanted(entry)) return false;
    if (type !== "folder" && (!snapshot.files.has(path) || lstatSync(location).mtimeMs > checkedOutMs))
      entries.push(entry);
    return true;
  });
  return entries;
}

/** Newest first. Past a limit those are the ones to keep: the last checkpoint, and the final plots. */
export function describe({ secrets }: Checkout, entries: DiskEntry[]): Found[] {
  const written = entries.map((entry) => ({ ...entry, stats: lstatSync(entry.location) }));
  const names = new Map<number, number>();
  for (const { stats } of written) names.set(stats.ino, (names.get(stats.ino) ?? 0) + 1);

  const whyNot = ({ path, type }: DiskEntry, stats: Stats): string | null => {
    if (type !== "file") return "it is not a regular file";
    if (stats.nlink > (names.get(stats.ino) ?? 0)) return "it is a hard link to another file";
    if (secrets.mask(path) !== path) return SECRET;
    return path.includes("\uFFFD") || head(path, MAX_PATH_BYTES) !== path ? "its name is too long, or not UTF-8" : null;
  };
  return written
    .sort((a, b) => b.stats.mtimeMs - a.stats.mtimeMs)
    .map(({ stats, ...entry }) => {
      const why = whyNot(entry, stats);
      const path = head(secrets.mask(entry.path), MAX_PATH_BYTES);
      return { path, location: entry.location, bytes: stats.size, ...(why && { why }) };
    });
}

/** A hard link takes no time or room, and the checkout's name for the file goes before the next run. Returns why not, or null. */
export async function keep(
  source: string | Buffer,
  target: string,
  secrets: Secrets,
  mayLink: boolean,
): Promise<string | null> {
  try {
    if (await holdsSecret(source, secrets)) return SECRET;
    await mkdir(dirname(target), { recursive: true });
    const copy = () => copyFile(source, target, constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL);
    await (mayLink ? link(source, target).catch(copy) : copy());
    return null;
  } catch (error) {
    return `it could not be copied (${Object(error).code ?? "unknown error"})`;
  }
}

/** Reads a file of any size in flat memory, and not at all if there is no secret to look for. */
async function holdsSecret(file: string | Buffer, secrets: Secrets): Promise<boolean> {
  if (secrets.longestBytes === 0) return false;
  let edge = Buffer.alloc(0);
  for await (const chunk of createReadStream(file, { highWaterMark: CHUNK_BYTES })) {
    const seen = Buffer.concat([edge, chunk]);
    if (secrets.addedIn(seen)) return true;
    edge = seen.subarray(Math.max(0, seen.length - secrets.longestBytes));
  }
  return false;
}
