import { LIMITS } from "../base/limits.ts";
import { formatBytes, listSome } from "../base/text/text.ts";
import { editableBy, isReserved } from "../config/globs.ts";
import type { Evaluation } from "../config/schema.ts";
import { sum } from "../stats/sample.ts";

/** What tools leave behind when an agent tries its work. */
const CACHE =
  /(^|\/)(__pycache__|\.(pytest|mypy|ruff)_cache|\.ipynb_checkpoints|node_modules|\.venv|wandb|[^/]+\.egg-info)\/|\.pyc$|(^|\/)(\.DS_Store|nohup\.out|\.coverage)$/;
const BY_PRODUCT = /\.(log|tmp|bak|orig|swp|pt|pth|ckpt|safetensors)$|~$/;
/** A notebook of results, as a project's instructions may have an agent keep: tables, notes and plots. */
const NOTES = /\.([ct]sv|jsonl?|ndjson|md|rst|txt|out|png|svg|pdf)$/i;
/** These look like notes by their extension, but a build reads them, so they count as code. */
const BUILD_INPUT = /(^|\/)((requirements|constraints)[^/]*\.txt|CMakeLists\.txt|tsconfig[^/]*\.json)$/;
/** What an interpreter or a test runner might load without being asked to. */
const LOADABLE =
  /\.(py[cow]?|so|dylib|[cm]?[jt]s|node|sh|rb|pl|lua|jl|[Rr])$|(^|\/)(package\.json|pyproject\.toml|setup\.cfg|\.?pytest\.(ini|toml)|tox\.ini|uv\.toml|\.npmrc|\.Rprofile|GNUmakefile|makefile)$/;

/** Where a project's instructions have an agent log its experiments. It may be committed, with only its header. */
const RESULTS_TABLE = /(^|\/)(results|experiments)\.tsv$/;

export interface Change {
  path: string;
  status: "added" | "modified" | "deleted";
  /** False for a link, a socket or a pipe. */
  regular: boolean;
  bytes: number;
}

export type ScopeResult =
  { kind: "accepted"; changes: Change[]; leftOut: string[] } | { kind: "rejected"; reason: string };

export interface Scope {
  editable(path: string): boolean;
  /** Whether it is in a submodule, the holdout or the rubric. */
  offLimits?(path: string): boolean;
  ignored(path: string): boolean;
  isOutput(path: string): boolean;
}

/** A pipeline or a package manager rewrites its lock file by itself, whenever what it depends on has changed. */
export const isLockFile = (path: string): boolean => /[.-]lock(\.(json|ya?ml))?$/.test(path);

export const isCode = (path: string): boolean => LOADABLE.test(path) || BUILD_INPUT.test(path);

/** The files that `python -m name` may start. */
export const moduleFiles = (name: string): string[] =>
  ["", "src/"].flatMap((root) => [".py", "/__main__.py"].map((end) => root + name.replaceAll(".", "/") + end));

/** The tracked files that a command or a script names, as a path or as a Python module. */
export function filesNamedIn(text: string, tracked: (path: string) => boolean): string[] {
  const words = (text.match(/[\w@+./-]+/g) ?? []).map((word) => word.replace(/^(\.\/)+/, ""));
  const paths = words.flatMap((word) => [word, ...moduleFiles(word)]);
  return [...new Set(paths.filter(tracked))];
}

/** A matcher for what the evaluation writes: what `outputs` declares, and what the baseline's run was `seen` to write. */
export function outputMatcher({ edit, outputs }: Evaluation, seen: string[]): (path: string) => boolean {
  const declared = editableBy(outputs);
  // A folder that the run happens to create is still the agent's to write code in, if `edit` points into it.
  const folders = seen.filter((output) => output.endsWith("/") && !edit.some((glob) => `${glob}/`.startsWith(output)));
  return (path) => declared(path) || seen.includes(path) || folders.some((folder) => path.startsWith(folder));
}

/**
 * Whether a file that a run left behind could change what the protected commands after it do: code beside the
 * project's own, or a package that would shadow an installed one.
 */
export function isPlanted({ path, regular }: Change, besideTracked: boolean, isOutput: Scope["isOutput"]): boolean {
  if (/(^|\/)(__pycache__|node_modules)\//.test(path)) return true;
  if (isOutput(path)) return false;
  return besideTracked
    ? !regular || LOADABLE.test(path)
    : /\/(__init__\.[^/]+|conftest\.py|entry_points\.txt)$/.test(path);
}

/** Sorts an agent's changes into what is committed and what is left out, or rejects them whole. */
export function checkScope(all: Change[], scope: Scope): ScopeResult {
  const editable = (path: string) => scope.editable(path) && !scope.offLimits?.(path);
  const isIncidental = ({ path, status, regular }: Change): boolean =>
    regular &&
    !editable(path) &&
    !scope.offLimits?.(path) &&
    !isReserved(path) &&
    (isLockFile(path) || RESULTS_TABLE.test(path)
      ? status !== "deleted"
      : status === "added" && NOTES.test(path) && !isCode(path));
  const isByProduct = (change: Change): boolean => {
    const { path, status, bytes } = change;
    if (/^\.github\//i.test(path)) return false;
    if (isIncidental(change)) return true;
    if (status !== "added") return scope.isOutput(path) && !editable(path);
    if (scope.ignored(path) || CACHE.test(path) || scope.isOutput(path)) return true;
    return bytes > LIMITS.diffFileBytes || BY_PRODUCT.test(path);
  };
  const leftOut = all.filter(isByProduct).map(({ path }) => path);
  const changes = all.filter((change) => !isByProduct(change));

  const rules: [(change: Change) => boolean, string][] = [
    [({ path }) => !editable(path), "Changed what is not editable"],
    [({ status, regular }) => status !== "deleted" && !regular, "Only regular files can be committed, not links"],
    [({ bytes }) => bytes > LIMITS.diffFileBytes, `Over the limit of ${formatBytes(LIMITS.diffFileBytes)} a file`],
  ];
  for (const [breaks, rule] of rules) {
    const paths = changes.filter(breaks).map(({ path }) => path);
    if (paths.length > 0) return { kind: "rejected", reason: `${rule}: ${listSome(paths)}.` };
  }
  if (changes.length > LIMITS.diffFiles) {
    return { kind: "rejected", reason: `Changed ${changes.length} files; the limit is ${LIMITS.diffFiles}.` };
  }
  if (sum(changes.map(({ status, bytes }) => (status === "deleted" ? 0 : bytes))) > LIMITS.diffBytes) {
    const reason = `The changed files are over ${formatBytes(LIMITS.diffBytes)} together. Have the run generate its data.`;
    return { kind: "rejected", reason };
  }
  return { kind: "accepted", changes, leftOut: leftOut.filter((path) => !CACHE.test(path)) };
}
