import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { listSome } from "../base/text/cut.ts";
import { commitSubject } from "../base/text/inert.ts";
import type { Snapshot } from "../checkout/project.ts";
import { editableBy } from "../config/globs.ts";
import type { PolicyAction } from "../config/policy.ts";
import type { Workbench } from "../evaluation/workbench.ts";
import { describeRulings, type FileEdit, rulingsOn } from "../policy/classify.ts";
import { fingerprintOf } from "../policy/decide.ts";
import { circumstancesOf } from "../policy/describe.ts";
import { checkScope, outputMatcher, type ScopeResult } from "../policy/scope.ts";
import type { PathRuling } from "../records/ruling.ts";
import type { Judgement } from "../search/verdict.ts";
import { evaluationOf } from "../state/build.ts";
import { type LaneState, roundOf } from "../state/lane.ts";
import type { TaskState } from "../state/state.ts";

const MAX_LISTED_FILES = 50;

export type Candidate = { files: string[]; leftOut: string[]; rulings: PathRuling[] } & (
  | { kind: "ready"; commit: string; tree: string }
  /** It is never run. It has a commit only if it waits for a person's approval. */
  | { kind: "refused"; commit: string | null; judgement: Judgement }
);

export const messageFor = (task: LaneState, idea: string, rounds = [roundOf(task)], body = ""): string =>
  `${commitSubject(idea)}\n\n${body}Loopwright-Task: ${task.id}\n${rounds.map((round) => `Loopwright-Round: ${round}\n`).join("")}Loopwright-Policy: ${fingerprintOf(task.settings.policy)}\n`;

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
  const evaluation = evaluationOf(task);
  const matchesEdit = editableBy(evaluation.edit);
  const inSubmodule = (path: string) => incumbent.submodules.some((folder) => `${path}/`.startsWith(`${folder}/`));
  return checkScope(changes, {
    editable: (path) => matchesEdit(path) && !task.footprint.shielded.includes(path),
    offLimits: (path) => inSubmodule(path) || bench.project.hides(path),
    ignored: (path) => ignored.has(path),
    isOutput: outputMatcher(evaluation, task.footprint.outputs),
  });
}

/** Turns what the agent left in the workspace into a commit on the incumbent, or says why there is none. */
export async function buildCandidate(
  bench: Workbench,
  task: LaneState,
  incumbent: Snapshot,
  idea: string,
): Promise<Candidate> {
  const { workspace, secrets, project } = bench;
  const listed = (paths: string[]) => paths.slice(0, MAX_LISTED_FILES).map((path) => secrets.mask(path));
  const refused = (
    verdict: Judgement["verdict"],
    reason: string,
    more: Partial<Pick<Candidate, "files" | "leftOut">> = {},
  ): Candidate => ({
    kind: "refused",
    commit: null,
    files: [],
    leftOut: [],
    rulings: [],
    ...more,
    judgement: { verdict, reason: secrets.mask(reason) },
  });

  const scope = await scopeOf(bench, task, incumbent);
  if (scope.kind === "rejected") return refused("rejected", scope.reason);

  const paths = scope.changes.map(({ path }) => path);
  const earlier = await project.git.read(paths.map((path) => incumbent.files.get(path) ?? "0".repeat(40)));
  const edits: FileEdit[] = [];
  for (const [index, { path, status }] of scope.changes.entries()) {
    const before = earlier[index] ?? null;
    const after = status === "deleted" ? null : await readFile(join(workspace.dirs.checkout, path));
    const named = (content: Buffer) => Buffer.concat([Buffer.from(`${path}\n`), content]);
    if (after && secrets.addedIn(named(after), before ? named(before) : undefined))
      return refused("rejected", `The change to ${path} holds the value of a secret.`);
    edits.push({ path, before: before?.toString() ?? null, after: after?.toString() ?? null });
  }

  const lists = { files: listed(paths), leftOut: listed(scope.leftOut) };
  const commit =
    paths.length > 0
      ? await project.commit(incumbent.commit, workspace.dirs.checkout, paths, messageFor(task, idea))
      : null;
  if (commit) return underPolicy(task, { commit, tree: await project.treeOf(commit), ...lists }, edits);
  const leftOut =
    lists.leftOut.length > 0
      ? ` Left out, as ignored, too large, a by-product or not editable: ${listSome(lists.leftOut)}.`
      : "";
  return refused("unchanged", `The agent changed nothing.${leftOut}`, lists);
}

/** The policy's word on a commit. `granted` gives the reason where a writer has approved an action for this very change. */
export function underPolicy(
  task: TaskState,
  built: { commit: string; tree: string; files: string[]; leftOut: string[] },
  edits: FileEdit[],
  granted: (action: PolicyAction) => string | undefined = () => undefined,
): Candidate {
  const { policy, evaluation } = task.settings;
  const rulings = rulingsOn(edits, policy, evaluation, circumstancesOf(task)).map((ruling): PathRuling => {
    const why = ruling.decision === "needs-approval" && granted(ruling.action);
    return why ? { ...ruling, decision: "allow", why, approved: true } : ruling;
  });
  const rejected = (commit: string | null, reason: string): Candidate => ({
    kind: "refused",
    commit,
    files: built.files,
    leftOut: built.leftOut,
    rulings,
    judgement: { verdict: "rejected", reason },
  });
  const denied = rulings.filter(({ decision }) => decision === "deny");
  if (denied.length > 0) return rejected(null, `The policy denies ${describeRulings(denied)}: ${denied[0]?.why}.`);
  const held = rulings.filter(({ decision }) => decision === "needs-approval");
  if (held.length > 0) return rejected(built.commit, `It waits for a writer to approve ${describeRulings(held)}.`);
  return { kind: "ready", ...built, rulings };
}
