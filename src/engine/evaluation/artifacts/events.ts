// TensorBoard's writers take their folder from the script alone, and that folder goes with the run's checkout. So the
// event files are taken out after each run, into a tree whose folders TensorBoard shows as the runs' names.
import { lstatSync, realpathSync } from "node:fs";
import { basename, join } from "node:path";
import { sum } from "d3-array";
import { messageOf } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { type DiskEntry, pathsIn, remove, walk } from "../../base/system/disk.ts";
import { withLock } from "../../base/system/lock.ts";
import { ENOUGH, roomAt } from "../../base/system/room.ts";
import { formatBytes, oneLine, plural } from "../../base/text/text.ts";
import type { Checkout } from "../../checkout/checkout.ts";
import type { Snapshot } from "../../checkout/project.ts";
import { groupOf, type Lineage } from "../pure/run-variables.ts";
import { describe, keep, secretsOfRun, writtenIn } from "./collect.ts";

const rootIn = (cacheDir: string): string => join(cacheDir, "tensorboard");

/** Where this machine has the event files that a task's runs wrote, with a folder for each run. */
export const eventsFolder = (cacheDir: string, task: string): string => join(rootIn(cacheDir), groupOf(task));

const isWanted = ({ type, path }: DiskEntry): boolean =>
  type === "folder" || (type === "file" && basename(path).includes("tfevents"));

/** Keeps the event files that the run `id` has just written. No step is running, and no failure here costs the run. */
export async function keepEvents(checkout: Checkout, snapshot: Snapshot, { task }: Lineage, id: string): Promise<void> {
  const { settings, context, project } = checkout;
  const { observer, signal } = context;
  const { cacheDir } = project.remote;
  const capBytes = Math.min(LIMITS.eventBytes, settings.artifactCaps["runner-gb"] * 1e9);
  if (capBytes === 0) return;
  try {
    const written = describe(checkout, eventsWritten(checkout, snapshot));
    const files = written.filter(({ why }) => !why).slice(0, LIMITS.eventFiles);
    const [left] = written.filter((file) => !files.includes(file));
    if (left) {
      const why = left.why ?? `only the newest ${LIMITS.eventFiles} are`;
      const count = plural(written.length - files.length, "TensorBoard event file");
      observer.notice(`Left out ${count} of the run. ${oneLine(left.path, 200)} is not kept, since ${why}.`);
    }
    if (files.length === 0) return;
    const bytes = sum(files, (file) => file.bytes);
    const secrets = secretsOfRun(checkout);
    const folder = join(eventsFolder(cacheDir, task), id.slice(groupOf(task).length + 1));
    const copy = async () => {
      if (!makeRoomForEvents(rootIn(cacheDir), bytes, capBytes, roomAt(cacheDir).bytes - ENOUGH.bytes))
        return observer.notice(`There is no room to keep the run's ${formatBytes(bytes)} of TensorBoard events.`);
      // They are copied, since a link would spoil the original as an artifact and let later steps write to the copy.
      for (const { location, path } of files) {
        signal.throwIfAborted();
        const why = await keep(location, join(folder, path), secrets, false);
        if (why) observer.notice(`The run's ${oneLine(path, 200)} was not kept: ${why}.`);
      }
    };
    await withLock(rootIn(cacheDir), copy, signal);
  } catch (error) {
    if (!signal.aborted) observer.notice(`The run's TensorBoard events could not be kept: ${messageOf(error)}`);
  }
}

function eventsWritten(checkout: Checkout, snapshot: Snapshot): DiskEntry[] {
  const entries = [...writtenIn(checkout, snapshot, isWanted), ...checkout.sandbox.copies.written(isWanted)];
  const note = (entry: DiskEntry) => {
    if (entry.type === "file" && isWanted(entry)) entries.push(entry);
    return true;
  };
  walk(realpathSync(checkout.workspace.dirs.tmp), note, "tmp/");
  return entries;
}

/**
 * Deletes the oldest runs until `newBytes` fit beside the rest. False, with nothing deleted, if they never would. Events
 * leave at least as much of the disk free as they take, since a run that finds it full crashes.
 */
export function makeRoomForEvents(root: string, newBytes: number, capBytes: number, freeBytes: number): boolean {
  const runs = pathsIn(root)
    .flatMap((task) => pathsIn(task))
    .flatMap((dir) => {
      const stats = lstatSync(dir);
      return stats.isDirectory() ? { dir, atMs: stats.mtimeMs, bytes: bytesUnder(dir) } : [];
    })
    .sort((a, b) => b.atMs - a.atMs);
  const mostBytes = Math.min(capBytes, (freeBytes + sum(runs, ({ bytes }) => bytes)) / 2);
  if (newBytes > mostBytes) return false;
  let total = newBytes;
  for (const { dir, bytes } of runs) {
    total += bytes;
    if (total > mostBytes) remove(dir);
  }
  return true;
}

function bytesUnder(dir: string): number {
  let bytes = 0;
  walk(dir, ({ type, location }) => {
    if (type === "file") bytes += lstatSync(location).size;
    return true;
  });
  return bytes;
}
