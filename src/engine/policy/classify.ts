import picomatch from "picomatch";
import { editableBy } from "../config/globs.ts";
import { POLICY_ACTIONS, type Policy, type PolicyAction } from "../config/policy.ts";
import type { Evaluation } from "../config/schema.ts";
import type { PathRuling } from "../records/change.ts";
import { type Circumstances, decideAction } from "./decide.ts";
import type { MetricEdit } from "./metric/changes.ts";

/** A file's text before and after. Null where it does not exist. */
export interface FileEdit {
  path: string;
  before: string | null;
  after: string | null;
}

const CHECKPOINT = /checkpoint|ckpt|\.pth?\b|\.safetensors/i;
const REMOVAL = /\b(?:rm\s+-\w+|rmtree|os\.remove|unlink|rmSync)\b/;
const WRITING = /(?:save|dump|write|copy|mk[sd]?temp|TemporaryFile)\w*\(|\b(?:cp|touch)\s|\s>\s*\S|["']wb?["']/i;
const TEMPORARY = /(?<![a-z])(?:tmp|temp|temporary|scratch)(?![a-z])/i;

const anyOf = (...globs: string[]) => picomatch(globs, { dot: true, nocase: true });
const word = (names: string) => [`**/{${names}}/**`, `**/{${names}}.*`, `**/{${names}}[_-]*`, `**/*[_-]{${names}}.*`];

const isEnvironment = anyOf(...word("env,envs,environment,environments"));
const GUESSES: Partial<Record<PolicyAction, (path: string) => boolean>> = {
  "edit-reward": anyOf(...word("reward,rewards")),
  "edit-evaluation": anyOf(...word("eval,evals,evaluate,evaluation,evaluator,scorer")),
  "edit-environment": (path) => isEnvironment(path) && !isManifest(path),
  "edit-policy": anyOf(...word("policy,policies")),
};
const isCheckpoint = anyOf("**/*.{pt,pth,ckpt,safetensors,onnx,h5,gguf}", "**/{checkpoint,checkpoints}/**");
const isManifest = anyOf(
  "**/{requirements,constraints}*.{txt,in}",
  "**/requirements/*.{txt,in}",
  "**/{pyproject.toml,setup.py,setup.cfg,Pipfile,environment.yml,environment.yaml,package.json,Cargo.toml,pixi.toml}",
);
const isLock = anyOf("**/*.lock", "**/{package-lock.json,pnpm-lock.yaml}");

const GAP = String.raw`["',\s]+`;
const PYTHON_INSTALL = String.raw`\b(?:pip3?|uv${GAP}pip)${GAP}install\b`;
const LINES: [PolicyAction, RegExp][] = [
  [
    "global-install",
    new RegExp(
      String.raw`\b(?:apt(?:-get)?|yum|dnf|brew|pipx|cargo|uv${GAP}tool)${GAP}(?:-y${GAP})?install\b|\bsudo${GAP}\w|${PYTHON_INSTALL}.{0,200}--(?:user|system|break-system-packages)\b|\bnpm${GAP}(?:i|install)\b.{0,200}${GAP}(?:-g|--global)\b`,
    ),
  ],
  [
    "install-packages",
    new RegExp(
      String.raw`${PYTHON_INSTALL}|\b(?:conda|mamba|micromamba|npm)${GAP}install\b|\b(?:uv|poetry)${GAP}add\b`,
    ),
  ],
  [
    "exceed-compute",
    /\b(?:CUDA|HIP|ROCR)_VISIBLE_DEVICES["'\]\s]{0,4}=(?!=)|\b(?:sbatch|srun|qsub)\b|\bray\.init\(\s*address/,
  ],
];

const REQUIREMENT =
  /["']([A-Za-z@][\w./@-]*)(?:\[[^\]]*\])?\s*(?:[<>=!~]=|[<>])[^"']*["']|^\s*"?([A-Za-z@][\w./@-]*)"?\s*[:=]\s*(?:\{.*version\s*=\s*)?"[\^~<>=]*[\d*][^"]*"/g;
const LISTED = /^\s*(?:- )?["']?([A-Za-z][\w.-]*)(?:\[[^\]]*\])?\s*(?:[<>=!~@;#][^"']*)?["']?,?\s*$/;

function packagesIn(path: string, line: string): string[] {
  const listed =
    /\.(txt|in|ya?ml)$/.test(path) || /^\s*["'][^"']*["'],?\s*$/.test(line)
      ? LISTED.exec(line.replace(/\s+/g, " "))?.[1]
      : undefined;
  const inList = /^\s*(dependencies|install_requires)\s*=\s*\[/.test(line)
    ? [...line.matchAll(/["']([A-Za-z][\w.-]*)/g)].map(([, name]) => name)
    : [];
  const names = [listed, ...inList, ...[...line.matchAll(REQUIREMENT)].map(([, first, second]) => first ?? second)];
  return names.flatMap((name) =>
    name && !/^(version|requires-python)$/.test(name) ? name.toLowerCase().replace(/[_.]/g, "-") : [],
  );
}

/** What new lines of code amount to. */
function actionsInLines(lines: string[], withWrites = lines): PolicyAction[] {
  const actions = LINES.flatMap(([action, pattern]) => (lines.some((line) => pattern.test(line)) ? action : []));
  return removesOthersCheckpoint(withWrites) ? [...actions, "delete-checkpoints"] : actions;
}

export const actionsInCommand = (command: string): PolicyAction[] => actionsInLines([command.slice(0, 2000)]);

function actionsOf(
  { path, before, after }: FileEdit,
  { paths }: Policy,
  { holdout, rubric }: Evaluation,
): Set<PolicyAction> {
  const actions = new Set<PolicyAction>();
  for (const action of POLICY_ACTIONS) {
    const globs = paths[action];
    const deletes = action === "delete-checkpoints";
    const guess = deletes ? isCheckpoint : /\.(md|rst)$/i.test(path) ? undefined : GUESSES[action];
    const matches = globs ? editableBy(globs) : guess;
    if (matches?.(path) && (!deletes || after === null)) actions.add(action);
  }

  const old = new Set(before?.split("\n").map((line) => line.trim()));
  const added = [...new Set(after?.split("\n"))]
    .filter((line) => !old.has(line.trim()))
    .map((line) => line.slice(0, 2000));
  if (isLock(path)) return actions.add("update-packages");
  if (isManifest(path)) {
    const known = new Set([...old].flatMap((line) => packagesIn(path, line.slice(0, 2000))));
    const wasWritten = (line: string) =>
      packagesIn(path, line).map((name) => (known.has(name) ? "update-packages" : "install-packages"));
    for (const action of added.flatMap(wasWritten)) actions.add(action);
  }
  if (/\.(md|rst|txt)$/i.test(path)) return actions;

  // A message that tells a person what to install is not an install.
  const isCode = (line: string) => !/^\s*(#|\/\/|raise\b|print\(|log\w*\.|echo\b)/.test(line);
  const code = added.filter(isCode);
  const withWrites = added.filter((line) => isCode(line) || /^\s*echo\b.*\s>\s/.test(line));
  for (const action of actionsInLines(code, withWrites)) actions.add(action);
  const privileged = [
    ...(paths["use-privileged-information"] ?? []),
    ...(holdout?.paths ?? []),
    ...(rubric ? [rubric] : []),
  ];
  if (privileged.some((secret) => code.some((line) => names(line, secret)))) actions.add("use-privileged-information");
  return actions;
}

/** A bare word such as `test` counts only where it is written as a path. */
function names(line: string, glob: string): boolean {
  const path = glob.replace(/^(\.\/|~\/)|[*?{[].*$/g, "").replace(/\/+$/, "");
  if (path.length < 3) return false;
  const literal = path.replace(/[.+^$()|\\]/g, "\\$&");
  return new RegExp(String.raw`(?<![\w.-])${literal}${/[./]/.test(path) ? String.raw`(?![\w.-])` : "/"}`).test(line);
}

/** The policy's decision on each action that the edits amount to. `metricEdits` are where they alter the reported metric. */
export function rulingsOn(
  edits: FileEdit[],
  policy: Policy,
  evaluation: Evaluation,
  circumstances: Circumstances,
  metricEdits: MetricEdit[] = [],
): PathRuling[] {
  const found = edits.map((edit) => ({ path: edit.path, actions: actionsOf(edit, policy, evaluation) }));
  for (const { path, actions } of found)
    if (metricEdits.some((edit) => edit.path === path)) actions.add("edit-evaluation");
  return POLICY_ACTIONS.flatMap((action): PathRuling[] => {
    const paths = found.filter(({ actions }) => actions.has(action)).map(({ path }) => path);
    if (paths.length === 0) return [];
    const metricAt = action === "edit-evaluation" ? metricEdits[0] : undefined;
    // Naming a training script in `edit` opens the training, and not the number that judges it.
    const ruling = decideAction(policy, action, circumstances, { paths, edit: metricAt ? [] : evaluation.edit });
    return [{ action, ...ruling, paths: paths.slice(0, 20), ...(metricAt && { metricAt }) }];
  });
}

/** The names and paths in a statement that look like a checkpoint's. */
const checkpointsIn = (statement: string): string[] =>
  (statement.match(/[\w./~*-]+/g) ?? []).filter((word) => CHECKPOINT.test(word));

const statementsOf = (lines: string[]): string[] =>
  lines.flatMap((line) => line.replace(/\s(#|\/\/).*/, "").split(/;|&&|\|\|/));

/**
 * Whether new `lines` remove a checkpoint that they have not made before. One that a change saves under the same name
 * is its own to clear away, and so is one that it names as temporary.
 */
function removesOthersCheckpoint(lines: string[]): boolean {
  const named = new Set<string>();
  // Saves are keyed by their last name, which is the file, so saving into a folder gives no right to remove that folder.
  const saves = new Map<string | undefined, string[]>();
  const isOwn = (targets: string[]) =>
    targets.every((name) => saves.get(targets.at(-1))?.includes(name)) ||
    targets.every((name) => saves.has(name) || (TEMPORARY.test(name) && named.has(name)));
  for (const statement of statementsOf(lines)) {
    const removal = REMOVAL.exec(statement);
    const names = checkpointsIn(statement.slice(removal?.index ?? 0));
    if (removal && !isOwn(names)) return true;
    if (removal) continue;
    for (const name of names) named.add(name);
    if (WRITING.test(statement)) saves.set(names.at(-1), names);
  }
  return false;
}
