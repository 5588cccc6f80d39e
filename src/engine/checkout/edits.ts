import { z } from "zod";
import type { Git } from "../base/git/git.ts";
import { LIMITS } from "../base/limits.ts";
import { readInside, writeInside } from "../base/system/disk.ts";
import type { Change } from "../policy/scope.ts";
import type { Workspace } from "./workspace.ts";

/** Changed files, apart from any workspace. `base64` is null for a file that was deleted. */
export const editsSchema = z.array(
  z.object({ path: z.string(), base64: z.string().nullable(), executable: z.boolean() }),
);
export type Edits = z.infer<typeof editsSchema>;

/** The content of `changes`. Links, and whatever is past the limits, are left out. */
export function readEdits(root: string, changes: Pick<Change, "path" | "status">[]): Edits {
  let left: number = LIMITS.diffBytes;
  return changes.slice(0, 2 * LIMITS.diffFiles).flatMap(({ path, status }): Edits => {
    if (status === "deleted") return [{ path, base64: null, executable: false }];
    const file = readInside(root, path, Math.min(left, LIMITS.diffFileBytes));
    left -= file?.content.length ?? 0;
    return file ? [{ path, base64: file.content.toString("base64"), executable: file.executable }] : [];
  });
}

/** All that has changed in a workspace where no step is running, but for new files that git ignores. */
export async function editsIn(workspace: Workspace, changes: Change[]): Promise<Edits> {
  const ignored = await workspace.ignored(changes.filter(({ status }) => status === "added").map(({ path }) => path));
  return readEdits(
    workspace.dirs.checkout,
    changes.filter(({ path }) => !ignored.has(path)),
  );
}

/** What turns one tree or commit into another, with the content as git stores it. */
export async function editsFromTo(git: Git, from: string, to: string): Promise<Edits> {
  const fields = await git.list(["diff-tree", "-r", "-z", "--no-renames", from, to]);
  const entries = fields.flatMap((field, index) => (index % 2 === 0 ? [field.split(" ")] : []));
  const contents = await git.read(entries.map(([, , , id = ""]) => id));
  return entries.map(([, mode], index) => ({
    path: fields[2 * index + 1] ?? "",
    base64: contents[index]?.toString("base64") ?? null,
    executable: mode === "100755",
  }));
}

export function applyEdits(root: string, edits: Edits): void {
  for (const { path, base64, executable } of edits) {
    writeInside(root, path, base64 === null ? null : Buffer.from(base64, "base64"), executable ? 0o755 : 0o644);
  }
}
