import { type Git, type GitOptions, patchCommand } from "../base/git/git.ts";
import { type ByLine, mergeByLine } from "./merge-lines.ts";

export type Replayed = { kind: "tree"; tree: string } | { kind: "conflict"; index: number };

/** The difference between two commits. From a commit to its parent, it undoes that commit. */
export interface CommitChange {
  from: string;
  to: string;
  /** Tuned values were chosen as a set, so their file is taken whole and not merged. */
  whole?: boolean;
  /** Settings stand on neighbouring lines, so a change to some may be merged more finely than git does. */
  byLine?: ByLine | undefined;
}

/** The tree of the index that `options` name, with each change merged in, in turn. `index` is the first that conflicts. */
export async function replay(git: Git, options: GitOptions, changes: CommitChange[]): Promise<Replayed> {
  for (const [index, { from, to, whole, byLine }] of changes.entries()) {
    if (whole) {
      const raw = await git.text(["diff-tree", "-r", "-z", "--no-renames", from, to]);
      const input = raw.replace(/:\d+ (\d+) \w+ (\w+) \w\0([^\0]*)\0?/g, "$1 $2\t$3\0");
      await git.text(["update-index", "-z", "--index-info"], { ...options, input });
      continue;
    }
    const input = await git.bytes(patchCommand(from, to, "--binary", "--full-index"));
    const { code } = await git.run(["apply", "--cached", "--3way", "--whitespace=nowarn"], { ...options, input });
    if (code !== 0 && !(byLine && (await mergeByLine(git, options, byLine)))) return { kind: "conflict", index };
  }
  return { kind: "tree", tree: await git.text(["write-tree"], options) };
}
