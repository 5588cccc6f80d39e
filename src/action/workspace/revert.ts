import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { TaskState } from "../../core/state.ts";
import { remove } from "./disk.ts";
import type { Project } from "./project.ts";

/** A new commit on the incumbent that undoes the keeps of some rounds. There is none if one of them conflicts. */
export async function commitWithout(
  project: Project,
  task: TaskState,
  rounds: string[],
): Promise<{ commit: string | null; conflicts: string[] }> {
  const { git } = project;
  await project.snapshot(task.head);
  if (rounds.length === 0) return { commit: task.head, conflicts: [] };

  const dir = mkdtempSync(join(project.dir, "revert-"));
  const options = { cwd: dir, env: { GIT_INDEX_FILE: join(dir, "index"), GIT_WORK_TREE: dir } };
  try {
    await git.text(["read-tree", task.head], options);
    for (const round of rounds.toReversed()) {
      const keep = task.kept.find(({ number }) => String(number) === round);
      if (!keep?.commit) return { commit: null, conflicts: [round] };
      for (const commit of [keep.parent, keep.commit]) await project.snapshot(commit);
      const input = await git.bytes([
        "diff-tree",
        "-p",
        "--binary",
        "--full-index",
        "--no-ext-diff",
        "--no-textconv",
        keep.commit,
        keep.parent,
      ]);
      const applied = await git
        .text(["apply", "--cached", "--3way", "--whitespace=nowarn"], { ...options, input })
        .catch(() => null);
      if (applied === null) return { commit: null, conflicts: [round] };
    }
    const subject = `Prune the changes of round ${rounds.join(", ")}`;
    const message = `${subject}\n\nThe result measured as well without them.\n\nLoopwright-Task: ${task.id}\n`;
    return { commit: await project.keep(await git.text(["write-tree"], options), task.head, message), conflicts: [] };
  } finally {
    remove(dir);
  }
}
