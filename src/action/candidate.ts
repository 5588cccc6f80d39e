import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { checkScope, editableBy, outputMatcher, type ScopeResult } from "../core/scope.ts";
import type { TaskState } from "../core/state.ts";
import { listSome } from "../core/text/cut.ts";
import { commitSubject } from "../core/text/inert.ts";
import type { Judgement } from "../core/verdict.ts";
import { RULES_FILE } from "./evaluation/review.ts";
import type { Workbench } from "./workbench.ts";
import type { Snapshot } from "./workspace/project.ts";

const MAX_LISTED_FILES = 50;

export type Candidate = { files: string[]; leftOut: string[] } & ({ commit: string } | ({ commit: null } & Judgement));

/** Sorts what is in the workspace now into what may be committed and what may not. */
export async function scopeOf(
  bench: Workbench,
  task: TaskState,
  incumbent: Snapshot,
  running = false,
): Promise<ScopeResult> {
  const { changes } = await bench.differences(running);
  const ignored = await bench.workspace.ignored(
    changes.filter(({ status }) => status === "added").map(({ path }) => path),
  );
  const { evaluation } = bench.settings;
  const matchesEdit = editableBy(evaluation.edit);
  const inSubmodule = (path: string) => incumbent.submodules.some((folder) => `${path}/`.startsWith(`${folder}/`));
  return checkScope(changes, {
    editable: (path) =>
      matchesEdit(path) &&
      !task.footprint.shielded.includes(path) &&
      !inSubmodule(path) &&
      !bench.project.hides(path) &&
      path !== RULES_FILE,
    ignored: (path) => ignored.has(path),
    isOutput: outputMatcher(evaluation, task.footprint.outputs),
  });
}

/** Turns what the agent left in the workspace into a commit on the incumbent, or says why there is none. */
export async function buildCandidate(
  bench: Workbench,
  task: TaskState,
  incumbent: Snapshot,
  idea: string,
): Promise<Candidate> {
  const { workspace, secrets, project } = bench;
  const listed = (paths: string[]) => paths.slice(0, MAX_LISTED_FILES).map((path) => secrets.mask(path));
  const rejected = (reason: string): Candidate => ({
    commit: null,
    verdict: "rejected",
    reason: secrets.mask(reason),
    files: [],
    leftOut: [],
  });

  const scope = await scopeOf(bench, task, incumbent);
  if (scope.kind === "rejected") return rejected(scope.reason);

  const written = scope.changes.filter(({ status }) => status !== "deleted").map(({ path }) => path);
  const earlier = await project.git.read(written.map((path) => incumbent.files.get(path) ?? "0".repeat(40)));
  for (const [index, path] of written.entries()) {
    const content = Buffer.concat([Buffer.from(`${path}\n`), await readFile(join(workspace.dirs.checkout, path))]);
    const before = earlier[index] ? Buffer.concat([Buffer.from(`${path}\n`), earlier[index]]) : undefined;
    if (secrets.addedIn(content, before)) return rejected(`The change to ${path} holds the value of a secret.`);
  }

  const paths = scope.changes.map(({ path }) => path);
  const lists = { files: listed(paths), leftOut: listed(scope.leftOut) };
  const message = `${commitSubject(idea)}\n\nLoopwright-Task: ${task.id}\nLoopwright-Round: ${task.rounds + 1}\n`;
  const commit =
    paths.length > 0 ? await project.commit(incumbent.commit, workspace.dirs.checkout, paths, message) : null;
  if (commit) return { commit, ...lists };
  const leftOut =
    lists.leftOut.length > 0 ? ` Left out, as ignored, too large or a by-product: ${listSome(lists.leftOut)}.` : "";
  return { commit: null, verdict: "unchanged", reason: `The agent changed nothing.${leftOut}`, ...lists };
}
