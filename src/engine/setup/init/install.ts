import { existsSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { InputError, messageOf } from "../../base/errors.ts";
import { Git } from "../../base/git/git.ts";
import { saveJson } from "../../base/system/disk.ts";
import type { Observer } from "../../base/system/host.ts";
import type { Environment } from "../../base/system/process.ts";
import { digest } from "../installation.ts";
import { ownershipOf, type Step, type Steps, stepsTo } from "../pure/installed/drift.ts";
import {
  isLocalOnly,
  MANIFEST_PATH,
  type Manifest,
  manifestText,
  PUBLISHED_ACTION,
  parseManifest,
} from "../pure/installed/manifest.ts";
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

const LOOKUP_TIMEOUT_MS = 20_000;
/** GitHub asks for a login both for a private repository and for one that does not exist. */
const REFUSED = /not found|could not read Username|Authentication failed|error: 40[134]/i;

/** Refuses an action that the server says is not there. Returns a note if it could not be looked up. */
export async function checkPublished(action: string, env: Environment): Promise<string | null> {
  const [, repository, ref] = PUBLISHED_ACTION.exec(action) ?? [];
  if (!repository || !ref) {
    throw new InputError(`--action is "${action}". Write OWNER/REPO@REF, or "vendor" to copy the action in.`);
  }
  const url = `${(env.GITHUB_SERVER_URL || "https://github.com").replace(/\/$/, "")}/${repository}.git`;
  const isCommit = /^[0-9a-f]{40}$/.test(ref);
  let refs: string;
  try {
    refs = await new Git(null, env).text(["ls-remote", "--heads", "--tags", url], { timeoutMs: LOOKUP_TIMEOUT_MS });
  } catch (error) {
    if (isCommit || !REFUSED.test(messageOf(error))) return `${url} could not be read, so ${action} is unchecked.`;
    throw new InputError(
      `${url} does not exist, or git has no login for it. Correct --action, or name a full commit SHA, which is taken on trust.`,
    );
  }
  if (isCommit || refs.split("\n").some((line) => line.replace(/^\w+\trefs\/\w+\//, "") === ref)) return null;
  throw new InputError(`${repository} has no tag or branch "${ref}". Correct --action.`);
}
