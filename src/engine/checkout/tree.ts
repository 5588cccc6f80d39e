import { Git } from "../base/git/git.ts";
import { readInside } from "../base/system/disk.ts";
import type { Environment } from "../base/system/process.ts";
import { decodeText } from "../base/text/formats.ts";
import type { Evaluation } from "../config/schema.ts";
import { importsOf, scriptsRunBy } from "../policy/footprint.ts";
import type { Project, Snapshot } from "./project.ts";

const MAX_DISK_FILE_BYTES = 5_000_000;

/** A project's files, from a commit or from a person's working tree. */
export interface Tree {
  /** The id that `read` takes, by path. In a commit it names the content. */
  files: Map<string, string>;
  read(ids: string[]): Promise<(Buffer | null)[]>;
}

/** Without the holdout and the rubric. */
export async function treeAt(project: Project, commit: string): Promise<Tree> {
  return { files: (await project.snapshot(commit)).files, read: (ids) => project.git.read(ids) };
}

/** What is committed or could be, as it is on disk. Links are not followed. */
export async function treeOnDisk(dir: string, env: Environment): Promise<Tree> {
  const list = (...options: string[]) => new Git(null, env).list(["ls-files", "-z", ...options], { cwd: dir });
  const [known, deleted] = await Promise.all([list("--cached", "--others", "--exclude-standard"), list("--deleted")]);
  const files = new Map(known.sort().map((path) => [path, path]));
  for (const path of deleted) files.delete(path);
  return {
    files,
    read: async (paths) => paths.map((path) => readInside(dir, path, MAX_DISK_FILE_BYTES)?.content ?? null),
  };
}

export const contentsOf = (tree: Tree, paths: string[]): Promise<(Buffer | null)[]> =>
  tree.read(paths.map((path) => tree.files.get(path) ?? ""));

/** The text of those of `paths` that the tree has, with Unix line ends. */
export async function textsIn(tree: Tree, paths: string[]): Promise<Map<string, string>> {
  const present = paths.filter((path) => tree.files.has(path));
  const contents = await contentsOf(tree, present);
  return new Map(
    present.flatMap((path, index) => {
      const content = contents[index];
      return content ? [[path, decodeText(content).replace(/\r\n?/g, "\n")]] : [];
    }),
  );
}

const SEED = "LOOPWRIGHT_SEED";
const MAX_READERS = 20;
const NOT_CODE = /^\.github\/|\.(md|rst|txt)$/;

export const withoutComments = (code: string): string => code.replace(/(^|\s)(#|\/\/|\/\*).*|^[ \t]*\* .*/gm, "");

/** The files that a command runs, and what they load in turn. What `stopAt` loads is not followed. */
export async function filesLoadedBy(tree: Tree, command = "", stopAt?: (path: string) => boolean): Promise<string[]> {
  const tracked = (path: string) => tree.files.has(path);
  const found = new Set(scriptsRunBy(command, tracked));
  for (let fresh = [...found]; fresh.length > 0; ) {
    const followed = fresh.filter((path) => !stopAt?.(path));
    const texts = await contentsOf(tree, followed);
    fresh = [...new Set(followed.flatMap((path, index) => importsOf(path, String(texts[index]), tracked)))].filter(
      (path) => !found.has(path),
    );
    for (const path of fresh) found.add(path);
  }
  return [...found];
}

/** The files of a commit as one text. */
export const textOf = async (tree: Tree, paths: string[]): Promise<string> =>
  (await contentsOf(tree, paths)).join("\n");

/** The places in a commit's evaluation that read the seed, outside comments. */
export async function seedReadersIn(
  git: Git,
  snapshot: Snapshot,
  { run = "", score = "" }: Evaluation,
): Promise<string[]> {
  const hits = await git.text(
    ["grep", "-I", "-z", "--no-color", "--no-line-number", "--no-column", "-F", SEED, snapshot.folded],
    { accept: [1] },
  );
  const mentions = hits.split("\n").flatMap((hit) => {
    const [place = "", line = ""] = hit.split("\0");
    const path = place.slice(place.indexOf(":") + 1);
    return !NOT_CODE.test(path) && withoutComments(line).includes(SEED) ? [path] : [];
  });
  const tree: Tree = { files: snapshot.files, read: (ids) => git.read(ids) };
  const trained = await filesLoadedBy(tree, run);
  const scoring = (await filesLoadedBy(tree, score)).filter((path) => !trained.includes(path));
  const runReads = run.includes(SEED) || mentions.some((path) => trained.includes(path));
  // A scorer that reads our seed does not make up for training that has a seed of its own.
  const texts = runReads ? [] : await contentsOf(tree, trained);
  const ownSeed = !runReads && [run, ...texts].some((text) => /seed/i.test(withoutComments(String(text))));
  const counted = [...new Set(mentions)].filter((path) => !(ownSeed && scoring.includes(path)));
  return [...(run.includes(SEED) || (score.includes(SEED) && !ownSeed) ? [".github/"] : []), ...counted].slice(
    0,
    MAX_READERS,
  );
}
