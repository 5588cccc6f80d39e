import { lstatSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../engine/base/errors.ts";
import { Git } from "../../engine/base/git/git.ts";
import { LIMITS } from "../../engine/base/limits.ts";
import { readInside } from "../../engine/base/system/disk.ts";
import { type Edits, readEdits } from "../../engine/checkout/edits.ts";
import type { LocalRepository } from "../../engine/local/repository.ts";

/** The paths in which the person's working tree differs from `commit`, with the untracked ones apart. */
export async function differingPaths(
  { dir, host }: LocalRepository,
  commit: string,
): Promise<{ tracked: string[]; untracked: string[] }> {
  const git = new Git(null, host.env);
  // Without this setting, diff would refresh the person's index.
  const diff = [
    "--no-optional-locks",
    "-c",
    "diff.autoRefreshIndex=false",
    "diff",
    "--name-only",
    "--no-renames",
    "--ignore-submodules",
    "-z",
    commit,
  ];
  return {
    tracked: await git.list(diff, { cwd: dir }),
    untracked: await git.list(["ls-files", "--others", "--exclude-standard", "-z"], { cwd: dir }),
  };
}

/**
 * The person's changes to `paths` since `commit`, as edits of the incumbent in `workspace`. Where rounds have changed
 * the same file, their changes stay, and the person's win on the lines that both touch.
 */
export async function workingEdits(
  repo: LocalRepository,
  commit: string,
  paths: string[],
  workspace: string,
): Promise<Edits> {
  const edits: Edits = [];
  const bases = await repo.git.read(paths.map((path) => `${commit}:${path}`));
  for (const [index, path] of paths.entries()) {
    const status = lstatSync(join(repo.dir, path), { throwIfNoEntry: false }) ? "modified" : "deleted";
    const [edit] = readEdits(repo.dir, [{ path, status }]);
    const base = bases[index] ?? null;
    if (!edit && base)
      throw new InputError(
        `${path} is a link, or is over ${LIMITS.diffFileBytes / 1e6} MB, so it cannot be committed.`,
      );
    if (!edit) continue;
    const theirs = edit.base64 === null ? null : Buffer.from(edit.base64, "base64");
    const ours = readInside(workspace, path, LIMITS.diffFileBytes)?.content;
    if (theirs && base?.equals(theirs)) continue;
    const needsMerge =
      base && ours && theirs && !ours.equals(base) && ![base, ours, theirs].some((content) => content.includes(0));
    edits.push(
      needsMerge ? { ...edit, base64: (await merge(repo, workspace, [ours, base, theirs])).toString("base64") } : edit,
    );
  }
  return edits;
}

async function merge({ git }: LocalRepository, beside: string, versions: Buffer[]): Promise<Buffer> {
  const dir = mkdtempSync(`${beside}.merge-`);
  try {
    const files = versions.map((content, index) => {
      writeFileSync(join(dir, String(index)), content);
      return join(dir, String(index));
    });
    return await git.bytes(["merge-file", "--stdout", "--theirs", ...files]);
  } finally {
    rmSync(dir, { recursive: true });
  }
}
