import { Git } from "../base/git/git.ts";
import { readInside } from "../base/system/disk.ts";
import type { Environment } from "../base/system/process.ts";
import { decodeText } from "../base/text/formats.ts";
import type { Project } from "./project.ts";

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
