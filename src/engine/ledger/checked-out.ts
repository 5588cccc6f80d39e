// Git will not move a branch that a work tree has checked out, since the tree would then show the move, reversed, as
// staged changes. So the work tree is put on a branch of the person's own, at the same commit. Its files and its index
// stay as they are, and git itself says how far that branch is behind ours.
import { join } from "node:path";
import { Git } from "../base/git/git.ts";
import { entriesOf, readIfPresent, replaceFile } from "../base/system/disk.ts";
import type { Environment } from "../base/system/process.ts";
import { branchRef } from "../records/refs.ts";

const TASK_BRANCH = /^refs\/heads\/loopwright\/(task-|ledger\/)/;
/** What HEAD's file says in a repository that keeps its refs in a table. */
const IN_TABLE = "ref: refs/heads/.invalid";

export const OWN_PREFIX = "my-";

/** Something in a work tree that names a branch, and how to make it name another. */
type Holder = (branch: string) => Promise<unknown> | undefined;

/** Frees one of a task's branches, which is about to move to `to`. The caller holds the lock of the task's store. */
export async function freeBranch(
  gitDir: string,
  env: Environment,
  ref: string,
  to: string,
  objects: Objects,
): Promise<void> {
  if (!TASK_BRANCH.test(ref)) return;
  const branch = ref.slice(branchRef("").length);
  const linked = entriesOf(join(gitDir, "worktrees")).map((name) => join(gitDir, "worktrees", name));
  for (const dir of [gitDir, ...linked]) {
    const git = new Git(dir, env);
    const holders = await holdersIn(dir, git, branch);
    const from = holders.length > 0 ? await git.idOf(ref) : null;
    if (from === null || from === to) continue;
    // If the person has committed, our push is going to be refused, and they stay on the branch.
    if ((await git.run(["merge-base", "--is-ancestor", from, to], { env: objects })).code !== 0) return;

    const own = await unusedName(git, branch);
    await git.text(["branch", "--quiet", "--track", own, ref]);
    for (const hold of holders) await hold(own);
    // A commit that they made just now is what their index holds.
    await git.run(["update-ref", branchRef(own), ref, from]);
  }
}

/** The variables that let git see the commit that is about to be pushed. */
type Objects = Record<string, string>;

/** A rebase or a bisection holds the branch that it will return to, though HEAD is detached. */
async function holdersIn(dir: string, git: Git, branch: string): Promise<Holder[]> {
  const read = (file: string) => readIfPresent(join(dir, file)).trim();
  const files: [string, (branch: string) => string][] = [
    ["rebase-merge/head-name", branchRef],
    ["rebase-apply/head-name", branchRef],
    ["BISECT_START", (name) => name],
  ];
  const holders = files.flatMap(([file, spell]): Holder[] =>
    read(file) === spell(branch) ? [(own) => void replaceFile(join(dir, file), `${spell(own)}\n`)] : [],
  );
  // This runs before every push, so git is asked only where the file does not tell.
  const head =
    read("HEAD") === IN_TABLE
      ? `ref: ${await git.text(["symbolic-ref", "--quiet", "HEAD"], { accept: [1] })}`
      : read("HEAD");
  if (head !== `ref: ${branchRef(branch)}`) return holders;
  return [
    ...holders,
    (own) => git.text(["symbolic-ref", "-m", `loopwright: ${branch} moves on`, "HEAD", branchRef(own)]),
  ];
}

/** A branch from an earlier look is the person's by now, and is never moved. */
async function unusedName(git: Git, branch: string): Promise<string> {
  const stem = OWN_PREFIX + branch.split("/").slice(1).join("-");
  for (let count = 1; ; count++) {
    const name = count === 1 ? stem : `${stem}.${count}`;
    if ((await git.text(["for-each-ref", "--count=1", branchRef(name)])) === "") return name;
  }
}
