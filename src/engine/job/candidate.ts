import type { Git } from "../base/git/git.ts";
import { paragraphs, present } from "../base/text/blocks.ts";
import { Secrets } from "../base/text/secrets.ts";
import { commitSubject } from "../base/text/text.ts";
import type { Checkout } from "../checkout/checkout.ts";
import type { Project, Snapshot } from "../checkout/project.ts";
import { filesLoadedBy, textsIn, treeAt } from "../checkout/tree.ts";
import { editableBy } from "../config/globs.ts";
import type { PolicyAction } from "../config/policy.ts";
import { type FileEdit, rulingsOn } from "../policy/classify.ts";
import { circumstancesOf, fingerprintOf } from "../policy/decide.ts";
import { type MetricEdit, metricEditsIn, soughtBy } from "../policy/metric/changes.ts";
import { languageOf } from "../policy/metric/syntax.ts";
import { checkScope, outputMatcher, type Scope, type ScopeResult } from "../policy/scope.ts";
import type { PathRuling } from "../records/change.ts";
import { secretVariables } from "../sandbox/variables.ts";
import type { Refusal } from "../search/verdict.ts";
import { evaluationOf, type LaneState, roundOf, type TaskState } from "../state/state.ts";

const MAX_LISTED_FILES = 50;

interface Described {
  /** The commit that it was built on. */
  parent: string;
  files: string[];
  leftOut: string[];
  rulings: PathRuling[];
}

export type Ready = Described & { kind: "ready"; commit: string; tree: string };

/** A refused candidate is never run, and has a commit only if a person or a later round may go on with it. */
export type Candidate = Ready | (Described & { kind: "refused"; commit: string | null; refusal: Refusal });

/** What a round set out to do. */
export interface Idea {
  round: number;
  idea: string;
  hypothesis?: string | null | undefined;
}

const MESSAGE_LINE_BYTES = 600;

/** The message of a commit that holds the changes of these rounds. `result` is what the run of a like commit gave. */
export function messageFor(task: TaskState, ideas: Idea[], result?: { commit: string; lines: string[] }): string {
  const sorted = ideas.toSorted((a, b) => a.round - b.round);
  const rounds = sorted.map(({ round }) => round);
  const isShared = ideas.length > 1;
  // Each line opens with our own words, so none can be taken for a trailer or a comment.
  const stories = sorted.map(({ round, idea, hypothesis }) =>
    present(isShared && `Round ${round}: ${idea}`, hypothesis && `Hypothesis: ${hypothesis}`),
  );
  const body = [...stories, result?.lines ?? []].map((lines) =>
    lines.map((line) => commitSubject(line, MESSAGE_LINE_BYTES)).join("\n"),
  );
  const trailers = present(
    `Loopwright-Task: ${task.id}`,
    ...rounds.map((round) => `Loopwright-Round: ${round}`),
    `Loopwright-Policy: ${fingerprintOf(task.settings.policy)}`,
    result && `Loopwright-Measured: ${result.commit}`,
  );
  const subject = isShared ? `Combine rounds ${rounds.join(", ")}` : commitSubject(sorted[0]?.idea ?? "");
  return paragraphs(subject, ...body, trailers.join("\n"));
}

export async function editsBetween(git: Git, from: string, to: string): Promise<FileEdit[]> {
  const fields = await git.list(["diff-tree", "-r", "-z", "--no-renames", from, to]);
  const paths = fields.filter((_, index) => index % 2 === 1);
  const ids = fields.flatMap((field, index) => (index % 2 === 0 ? field.split(" ").slice(2, 4) : []));
  const texts = (await git.read(ids)).map((bytes) => bytes?.toString() ?? null);
  return paths.map((path, index) => ({ path, before: texts[2 * index] ?? null, after: texts[2 * index + 1] ?? null }));
}

/** Sorts what is in the checkout now into what may be committed and what may not. */
export async function scopeOf(
  checkout: Checkout,
  task: TaskState,
  base: Snapshot,
  running = false,
): Promise<ScopeResult> {
  const { changes } = await checkout.differences(running);
  const ignored = await checkout.workspace.ignored(
    changes.filter(({ status }) => status === "added").map(({ path }) => path),
  );
  return checkScope(changes, { ...rulesOf(checkout, task, base), ignored: (path) => ignored.has(path) });
}

/** Whether a change to this committed file would be part of a candidate. */
export function mayEdit(checkout: Checkout, task: TaskState, base: Snapshot, path: string): boolean {
  const { editable, offLimits } = rulesOf(checkout, task, base);
  return editable(path) && !offLimits(path);
}

function rulesOf(checkout: Checkout, task: TaskState, base: Snapshot): Required<Omit<Scope, "ignored">> {
  const { footprint } = task.branch;
  const evaluation = evaluationOf(task);
  const matchesEdit = editableBy(evaluation.edit);
  const inSubmodule = (path: string) => base.submodules.some((folder) => `${path}/`.startsWith(`${folder}/`));
  return {
    editable: (path) => matchesEdit(path) && !footprint.shielded.includes(path),
    offLimits: (path) => inSubmodule(path) || checkout.project.hides(path),
    isOutput: outputMatcher(evaluation, footprint.outputs),
  };
}

/** Turns what has changed in the checkout into a commit on `base`, or says why there is none. */
export async function commitEdits(
  checkout: Checkout,
  task: LaneState,
  base: Snapshot,
  idea: string,
): Promise<Candidate> {
  const { secrets, project } = checkout;
  const listed = (paths: string[]) => paths.slice(0, MAX_LISTED_FILES).map((path) => secrets.mask(path));
  const none = { kind: "refused" as const, parent: base.commit, commit: null, files: [], leftOut: [], rulings: [] };
  const scope = await scopeOf(checkout, task, base);
  if (scope.kind === "rejected")
    return { ...none, refusal: { code: "out-of-scope", detail: secrets.mask(scope.reason) } };
  const paths = scope.changes.map(({ path }) => path);
  const earlier = await project.git.read(paths.map((path) => base.files.get(path) ?? "0".repeat(40)));
  const edits: FileEdit[] = [];
  for (const [index, { path, status }] of scope.changes.entries()) {
    const before = earlier[index] ?? null;
    const after = status === "deleted" ? null : await checkout.read(path);
    const named = (content: Buffer) => Buffer.concat([Buffer.from(`${path}\n`), content]);
    const adds = (these: Secrets) => after !== null && these.addedIn(named(after), before ? named(before) : undefined);
    if (adds(secrets)) {
      const variables = secretVariables(checkout.context.host, checkout.settings);
      const variable = variables.find(({ value }) => adds(new Secrets([value])))?.name;
      const isPassedOn = checkout.settings.evaluation.env.includes(variable ?? "");
      return { ...none, refusal: { code: "secret", path: secrets.mask(path), variable, isPassedOn } };
    }
    edits.push({ path, before: before?.toString() ?? null, after: after?.toString() ?? null });
  }
  const lists = { files: listed(paths), leftOut: listed(scope.leftOut) };
  const commit = await checkout.commit(base.commit, paths, messageFor(task, [{ round: roundOf(task), idea }]));
  if (!commit) return { ...none, ...lists, refusal: { code: "unchanged", leftOut: lists.leftOut } };
  return underPolicy(
    project,
    task,
    { parent: base.commit, commit, tree: await project.treeOf(commit), ...lists },
    edits,
  );
}

/** The policy's word on a commit. `granted` gives the reason where a writer has approved an action for this very change. */
export async function underPolicy(
  project: Project,
  task: TaskState,
  built: Omit<Ready, "kind" | "rulings">,
  edits: FileEdit[],
  granted: (action: PolicyAction) => string | undefined = () => undefined,
): Promise<Candidate> {
  const { policy, evaluation } = task.settings;
  const metricEdits = await metricEditsOf(project, task, built.parent, edits);
  const rulings = rulingsOn(edits, policy, evaluation, circumstancesOf(task), metricEdits).map((ruling): PathRuling => {
    const why = ruling.decision === "needs-approval" && granted(ruling.action);
    return why ? { ...ruling, decision: "allow", why, approved: true } : ruling;
  });
  const denied = rulings.filter(({ decision }) => decision === "deny");
  const held = rulings.filter(({ decision }) => decision === "needs-approval");
  if (denied.length + held.length === 0) return { ...built, rulings, kind: "ready" };
  const [commit, against] = denied.length > 0 ? [null, denied] : [built.commit, held];
  return { ...built, rulings, kind: "refused", commit, refusal: { code: "policy", rulings: against } };
}

/** The rest of the run's code is read too, since it shows which statement the metric really comes from. */
async function metricEditsOf(
  project: Project,
  task: TaskState,
  parent: string,
  edits: FileEdit[],
): Promise<MetricEdit[]> {
  const sought = soughtBy(task);
  if (!sought || !edits.some(({ path, before, after }) => languageOf(path, before ?? after ?? ""))) return [];
  const { run, score } = task.settings.evaluation;
  const tree = await treeAt(project, parent);
  const loaded = await textsIn(tree, await filesLoadedBy(tree, [run, score].join("\n")));
  const side = (version: "before" | "after") =>
    new Map([...loaded, ...edits.map((edit) => [edit.path, edit[version] ?? ""] as const)]);
  return metricEditsIn(side("before"), side("after"), sought);
}
