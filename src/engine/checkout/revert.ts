import { patchCommand } from "../base/git/git.ts";
import type { TaskState } from "../state/state.ts";
import type { Project } from "./project.ts";

export type Replayed = { kind: "tree"; tree: string } | { kind: "conflict"; index: number };

/** The tree of `onto` with each step's difference merged in, in turn. A step from a commit to its parent undoes it. */
export async function replay(project: Project, onto: string, steps: { from: string; to: string }[]): Promise<Replayed> {
  const { git } = project;
  await project.snapshot(onto);
  return project.inIndex(onto, null, async (options): Promise<Replayed> => {
    for (const [index, { from, to }] of steps.entries()) {
      for (const commit of [from, to]) await project.snapshot(commit);
      const input = await git.bytes(patchCommand(from, to, "--binary", "--full-index"));
      const { code } = await git.run(["apply", "--cached", "--3way", "--whitespace=nowarn"], { ...options, input });
      if (code !== 0) return { kind: "conflict", index };
    }
    return { kind: "tree", tree: await git.text(["write-tree"], options) };
  });
}

/** The tree of `onto` with the files that `to` changed, as `to` has them. */
export async function graft(
  project: Project,
  onto: string,
  { from, to }: { from: string; to: string },
): Promise<Replayed> {
  for (const commit of [from, to, onto]) await project.snapshot(commit);
  return project.inIndex(onto, null, async (options) => {
    const raw = await project.git.text(["diff-tree", "-r", "-z", "--no-renames", from, to]);
    const input = raw.replace(/:\d+ (\d+) \w+ (\w+) \w\0([^\0]*)\0?/g, "$1 $2\t$3\0");
    await project.git.text(["update-index", "-z", "--index-info"], { ...options, input });
    return { kind: "tree", tree: await project.git.text(["write-tree"], options) };
  });
}

/** A new commit on the incumbent that undoes the keeps of some rounds. There is none if one of them conflicts. */
export async function commitWithout(
  project: Project,
  task: TaskState,
  rounds: string[],
): Promise<{ commit: string | null; conflicts: string[] }> {
  if (rounds.length === 0) return { commit: (await project.snapshot(task.head)).commit, conflicts: [] };
  const newestFirst = rounds.toReversed();
  const steps: { from: string; to: string }[] = [];
  for (const round of newestFirst) {
    const keep = task.kept.find(({ number }) => String(number) === round);
    if (!keep?.commit) return { commit: null, conflicts: [round] };
    steps.push({ from: keep.commit, to: keep.parent });
  }
  const replayed = await replay(project, task.head, steps);
  if (replayed.kind === "conflict")
    return { commit: null, conflicts: newestFirst.slice(replayed.index, replayed.index + 1) };
  const message = `Prune the changes of round ${rounds.join(", ")}\n\nThe result measured as well without them.\n\nLoopwright-Task: ${task.id}\n`;
  return { commit: await project.keep(replayed.tree, task.head, message), conflicts: [] };
}
