import { existsSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../../base/errors.ts";
import { saveJson } from "../../base/system/disk.ts";
import type { Observer } from "../../base/system/host.ts";
import { digest } from "../installation.ts";
import { ownershipOf, type Step, type Steps, stepsTo } from "../pure/installed/drift.ts";
import { isLocalOnly, MANIFEST_PATH, type Manifest, manifestText, parseManifest } from "../pure/installed/manifest.ts";
import { describeSteps } from "../pure/report.ts";
import type { Folder } from "./folder.ts";

/** What `init` and `uninstall` need of a terminal. */
export interface InitTerminal extends Pick<Observer, "phase" | "notice"> {
  say(text: string): void;
  /** Ends the display of the current phase. */
  rest(): void;
}

const localManifest = ({ gitDir }: Folder): string => join(gitDir, "loopwright/lock.json");

export function manifestIn(folder: Folder): Manifest | null {
  const { texts, unsafe } = folder.read([MANIFEST_PATH]);
  if (unsafe.length > 0) throw new InputError(`${MANIFEST_PATH} is behind a link, or is no text file. Move it away.`);
  const local = localManifest(folder);
  const text = texts.get(MANIFEST_PATH) ?? (existsSync(local) ? readFileSync(local, "utf8") : undefined);
  return text === undefined ? null : parseManifest(text);
}

/** Whether a file is still as `init` wrote it. */
export const isUntouched = (folder: Folder, manifest: Manifest, path: string): boolean =>
  ownershipOf(path, { manifest, current: folder.read([path]).texts, digest }) === "untouched";

export function planSteps(folder: Folder, manifest: Manifest, wanted: Map<string, string>, spared: string[]): Steps {
  const { texts, unsafe } = folder.read(new Set([...wanted.keys(), ...Object.keys(manifest.files)]));
  const isSafe = ([path]: [string, string]) => !unsafe.includes(path);
  const files = Object.fromEntries(Object.entries(manifest.files).filter(isSafe));
  const planned = stepsTo(
    new Map([...wanted].filter(isSafe)),
    { manifest: { ...manifest, files }, current: texts, digest },
    spared,
  );
  return { ...planned, steps: [...planned.steps, ...unsafe.map((path) => ({ kind: "theirs" as const, path }))] };
}

/** Writes the files, and then the manifest that lists them. A null `manifest` is deleted. */
export async function takeSteps(folder: Folder, { steps, files }: Steps, manifest: Manifest | null): Promise<void> {
  for (const step of steps) if ("text" in step) await folder.write(step.path, step.text);
  const isLocal = manifest !== null && isLocalOnly(manifest.choices);
  if (isLocal) saveJson(localManifest(folder), { ...manifest, files });
  await folder.write(MANIFEST_PATH, manifest && !isLocal ? manifestText({ ...manifest, files }) : null);
  if (!isLocal) await rm(localManifest(folder), { force: true });
}

export const NO_LONGER_IGNORED =
  "What only the block in .gitignore covered, such as .env and checkpoints, is no longer ignored.";
export const removesIgnores = (steps: Step[]): boolean =>
  steps.some(({ kind, path }) => kind === "removed" && path === ".gitignore");

export async function uninstall(folder: Folder, terminal: InitTerminal, dryRun: boolean): Promise<void> {
  const manifest = manifestIn(folder);
  if (!manifest) return terminal.say(`There is no ${MANIFEST_PATH} here, so init has written nothing to remove.`);
  const planned = planSteps(folder, manifest, new Map(), []);
  if (!dryRun) await takeSteps(folder, planned, null);
  const record = isLocalOnly(manifest.choices) ? [] : [{ kind: "removed" as const, path: MANIFEST_PATH, text: null }];
  terminal.say(describeSteps([...planned.steps, ...record], dryRun));
  if (dryRun) return terminal.say("Nothing was removed, since this is a dry run.");
  if (planned.steps.some(({ kind, path }) => kind === "edited" && path.startsWith(".github/workflows/")))
    terminal.notice("A workflow that was kept still runs. Delete it yourself.");
  if (removesIgnores(planned.steps)) terminal.notice(NO_LONGER_IGNORED);
  terminal.say("Commit and push to finish. The branches under loopwright/, with history and memory, are untouched.");
}
