import { mkdir, mkdtemp, symlink } from "node:fs/promises";
import { basename, join } from "node:path";
import { Cache } from "../../base/git/cache.ts";
import type { Remote } from "../../base/git/git.ts";
import { remove, writeInside } from "../../base/system/disk.ts";
import { Project } from "../../checkout/project.ts";

/**
 * A person's folder as it is on disk, as a commit that only the cache holds. It is the cache that the project's tasks
 * will use, so what setup builds for the proof is not built again.
 */
export class FolderCommit {
  private constructor(
    readonly remote: Remote,
    readonly commit: string,
    private readonly dir: string,
    private readonly scratch: string,
  ) {}

  /** `changed` are the files of `dir` that differ from `head`, which is null before the first commit. */
  static async of(dir: string, own: Remote, head: string | null, changed: string[]): Promise<FolderCommit> {
    await mkdir(own.cacheDir, { recursive: true, mode: 0o700 });
    const scratch = await mkdtemp(join(own.cacheDir, "init-"));
    try {
      const { remote, commit: parent } = head ? { remote: own, commit: head } : await emptyStart(own, scratch);
      const commit = await commitOn(new Project(remote, dir, []), parent, dir, changed);
      return new FolderCommit(remote, commit, dir, scratch);
    } catch (error) {
      remove(scratch);
      throw error;
    }
  }

  /** The commit with some files replaced. */
  with(files: { path: string; text: string }[]): Promise<string> {
    const folder = join(this.scratch, "files");
    for (const { path, text } of files) writeInside(this.scratch, join("files", path), text);
    const paths = files.map(({ path }) => path);
    return commitOn(new Project(this.remote, this.dir, []), this.commit, folder, paths);
  }

  close(): void {
    remove(this.scratch);
  }
}

async function commitOn(project: Project, parent: string, folder: string, paths: string[]): Promise<string> {
  return (paths.length > 0 && (await project.commit(parent, folder, paths, "The folder as init found it\n"))) || parent;
}

/** A temporary repository for a project that has none yet. It shares the real cache's environments. */
async function emptyStart(own: Remote, scratch: string): Promise<{ remote: Remote; commit: string }> {
  const url = join(scratch, "empty.git");
  const git = new Cache(url, own.env, { origin: url });
  const commit = await git.locked(async () => git.commitTree(await git.text(["mktree"]), [], "Nothing yet\n"));
  await git.text(["update-ref", "HEAD", commit]);
  await mkdir(join(own.cacheDir, "environments"), { recursive: true });
  // Another machine names its own cache after this folder, so under the real name a task finds what setup built there.
  const cacheDir = join(scratch, basename(own.cacheDir));
  await mkdir(cacheDir);
  await symlink(join(own.cacheDir, "environments"), join(cacheDir, "environments"));
  return { remote: { url, env: own.env, cacheDir }, commit };
}
