import { existsSync, mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { Checkpoint } from "../base/system/checkpoint.ts";
import { emptyFolder, loadJson, pathsIn, remove, saveJson } from "../base/system/disk.ts";
import { tryLock, type Unlock } from "../base/system/lock.ts";
import { ENOUGH, isUnder, roomAt } from "../base/system/room.ts";
import type { Dirs } from "../sandbox/sandbox.ts";
import { type Place, writtenSince } from "./caps/disk-watch.ts";
import { editsIn } from "./edits.ts";
import { Project } from "./project.ts";
import { Workspace } from "./workspace.ts";

/** A workspace's place in the cache. One job holds it at a time. */
export interface Slot {
  cacheDir: string;
  dir: string;
  unlock: Unlock;
}

/** The step of a checkpoint that holds an agent's edits. */
export const EDITS_STEP = "edits";

const unsavedSchema = z.object({
  commit: z.string(),
  hidden: z.array(z.string()),
  dir: z.string(),
  position: z.string(),
});
const markOf = ({ dir }: Pick<Slot, "dir">): string => join(dir, "unsaved.json");

export const dirsOf = ({ dir }: Pick<Slot, "dir">, project: Project): Dirs => ({
  checkout: join(dir, "project"),
  home: join(dir, "home"),
  tmp: join(dir, "tmp"),
  objects: project.hidden.length > 0 ? join(dir, "objects") : join(project.dir, "objects"),
  history: join(dir, "history", "objects"),
  copies: join(dir, "copies"),
});

/** Says that an agent is at work here. If this process is killed, the next one saves its edits in the checkpoint. */
export const markUnsaved = (slot: Slot, { hidden }: Project, commit: string, { dir, position }: Checkpoint): void =>
  saveJson(markOf(slot), { commit, hidden, dir, position });
export const markSaved = (slot: Pick<Slot, "dir">): void => rmSync(markOf(slot), { force: true });
export const holdsUnsaved = (slot: Pick<Slot, "dir">): boolean => existsSync(markOf(slot));

/**
 * The workspace that has been `kept` for this job, or else the first that no other job on this machine is using.
 * Reusing one keeps checkouts incremental.
 */
export async function takeSlot(project: Project, kept?: string): Promise<Slot> {
  const { cacheDir } = project.remote;
  const root = join(cacheDir, "slots");
  if (kept !== undefined) {
    mkdirSync(join(root, kept), { recursive: true, mode: 0o700 });
    return { cacheDir, dir: join(root, kept), unlock: async () => {} };
  }
  for (const dir of pathsIn(root)) {
    const unlock = holdsUnsaved({ dir }) ? await tryLock(dir) : null;
    if (unlock) await rescue(dir, project).finally(unlock);
  }
  for (let number = 0; ; number++) {
    const dir = join(root, String(number));
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    const unlock = await tryLock(dir);
    if (unlock) return { cacheDir, dir, unlock };
  }
}

/** If the disk is short of room, empties the workspaces that no job holds. A killed job may have left one full. */
export async function makeRoom(cacheDir: string): Promise<void> {
  if (!isUnder(roomAt(cacheDir), ENOUGH)) return;
  for (const dir of pathsIn(join(cacheDir, "slots"), /^\d+$/)) {
    const unlock = await tryLock(dir);
    try {
      if (unlock) clear(dir);
    } finally {
      await unlock?.();
    }
  }
}

/** An agent's unsaved work was paid for, so it goes only if it is what the disk is full of. */
function clear(dir: string): void {
  const unsaved = loadJson(markOf({ dir }), unsavedSchema);
  if (unsaved) {
    const places = [dir, unsaved.dir].map((folder): Place => [folder, ""]);
    const [room, written] = [roomAt(dir), writtenSince(places, statSync(markOf({ dir })).mtimeMs)];
    if (isUnder({ bytes: room.bytes + written.bytes, files: room.files + written.files }, ENOUGH)) return;
    remove(unsaved.dir);
  }
  emptyFolder(dir);
}

async function rescue(dir: string, { remote, checkout }: Project): Promise<void> {
  const unsaved = loadJson(markOf({ dir }), unsavedSchema);
  try {
    if (!unsaved || !existsSync(unsaved.dir)) return;
    const project = new Project(remote, checkout, unsaved.hidden);
    const workspace = new Workspace(project, dirsOf({ dir }, project), []);
    await workspace.assume(unsaved.commit);
    const { changes } = await workspace.differences([]);
    // A power cut empties the files that were written last, whether the agent or the checkout wrote them.
    const whole = changes.filter(({ status, bytes }) => status !== "modified" || bytes > 0);
    new Checkpoint(unsaved.dir, unsaved.position).put(EDITS_STEP, await editsIn(workspace, whole));
  } catch {
    // A damaged workspace has nothing to save, and the next checkout writes it anew.
  } finally {
    markSaved({ dir });
  }
}
