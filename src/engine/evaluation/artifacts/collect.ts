import { constants, createWriteStream, lstatSync, realpathSync } from "node:fs";
import { mkdir, open, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { type DiskEntry, walk } from "../../base/system/disk.ts";
import type { Secrets } from "../../base/text/secrets.ts";
import { head } from "../../base/text/text.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import type { Snapshot } from "../../checkout/project.ts";
import { editableBy } from "../../config/globs.ts";
import { type Artifact, type Artifacts, MAX_ARTIFACTS, placeArtifacts } from "../../records/artifacts.ts";
import type { Keeping } from "../executor.ts";
import { ArtifactStore } from "./store.ts";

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
