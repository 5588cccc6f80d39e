import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Git, type GitOptions, patchCommand } from "../base/git/git.ts";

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

/** Git takes changes to neighbouring lines for a conflict. With a mark between all lines, only a change to the same line is one. */
const MARK = "\x01\n";
const CONFLICT = /^<{40} .*\n([\s\S]*?)^\|{40} .*\n([\s\S]*?)^={40}\r?\n([\s\S]*?)^>{40} .*\n/gm;

/** `apart` merges only changes to different lines. With `over`, the later change also wins a line that both changed. */
type ByLine = "apart" | "over";

/** Settles the conflicts in the index that `options` name, line by line. False if one is left. */
async function mergeByLine(git: Git, options: GitOptions, how: ByLine): Promise<boolean> {
  const entries = (await git.list(["ls-files", "--unmerged", "-z"], options)).map((entry) => {
    const [mode = "", id = ""] = entry.split(" ", 2);
    return { mode, id, path: entry.slice(entry.indexOf("\t") + 1) };
  });
  for (const path of new Set(entries.map((entry) => entry.path))) {
    const [base, earlier, later] = entries.filter((entry) => entry.path === path);
    if (!base || !earlier || !later) return false;
    const contents = await git.read([earlier.id, base.id, later.id]);
    if (contents.some((bytes) => !bytes || bytes.includes(0) || bytes.includes(1))) return false;
    const files = contents.map((bytes, index) => {
      const file = join(options.cwd ?? "", `side-${index}`);
      writeFileSync(file, String(bytes?.toString("latin1")).replaceAll("\n", `\n${MARK}`), "latin1");
      return file;
    });
    const { stdout } = await git.run(["merge-file", "--stdout", "--diff3", "--marker-size=40", ...files]);
    const text = settled(stdout.toString("latin1").replaceAll(MARK, ""), how);
    if (text === null) return false;
    const id = await git.text(["hash-object", "-w", "--no-filters", "--stdin"], { input: Buffer.from(text, "latin1") });
    await git.text(["update-index", "--cacheinfo", later.mode, id, path], options);
  }
  return entries.length > 0;
}

function settled(merged: string, how: ByLine): string | null {
  const count = (text: string) => text.split("\n").length;
  let isSettled = merged !== "";
  const text = merged.replace(CONFLICT, (_, earlier: string, base: string, later: string) => {
    // Lines that both sides added at one place all stay. Lines that only the earlier side has must not be lost.
    if (how === "apart" || (base !== "" && count(earlier) > count(base))) isSettled = false;
    return base === "" ? earlier + later : later;
  });
  return isSettled ? text : null;
}
