import { editableBy, globOf } from "../../../config/globs.ts";
import type { Suggestion } from "../installed/answers.ts";
import type { Commands } from "./commands.ts";
import { filesOf, hydraOf, printedIn, scriptsOf } from "./entry.ts";
import { INSTRUCTIONS, type Program } from "./program.ts";
import { has, isJudge, reachedFrom, SOURCE, type Survey, textOf } from "./survey.ts";

const STUB = /^\s*$|raise NotImplementedError|^\s*(pass|\.\.\.)\s*$(?![\s\S]*\S)/;
const STUB_LINES = 60;
/** The files that say what a program such as make will run. */
const RECIPES: [program: RegExp, files: string[]][] = [
  [/\bmake\b/, ["Makefile", "makefile", "GNUmakefile"]],
  [/\b(npm|pnpm|yarn)\b/, ["package.json"]],
  [/\bctest\b/, ["CMakeLists.txt"]],
  [/\b(pytest|tox)\b/, ["pytest.ini", "tox.ini"]],
];

/** Whether the code that would be improved is still to be written. `edit` is what the person or program.md names. */
export function isUnwritten(survey: Survey, program: Program, run: string, edit = program.edit): boolean {
  const isStub = (path: string) => {
    const text = survey.texts.get(path) ?? "x";
    return STUB.test(text) && text.split("\n").length < STUB_LINES && printedIn(text).length === 0;
  };
  const paths = survey.files.map(({ path }) => path);
  if (scriptsOf(run, survey).some(isStub)) return true;
  if (program.edit.length > 0 && !paths.some(editableBy(program.edit))) return true;
  if (edit.some((path) => has(survey, path) && !isStub(path))) return false;
  return paths.every((path) => !SOURCE.test(path) || isJudge(path) || isStub(path));
}

/** The files that are `known` to be the ones to change, if any are, and `all` that may be. Neither has a protected one. */
export function editOf(
  survey: Survey,
  program: Program,
  commands: Commands,
  suggestion: Suggestion | undefined,
): { known: string[] | undefined; all: string[] } {
  const checking = [commands.score, ...commands.guards].flatMap((command) => [
    ...scriptsOf(command, survey),
    ...RECIPES.flatMap(([program, files]) => (program.test(command) ? files : [])),
  ]);
  const isForbidden = editableBy([...program.forbidden, ...INSTRUCTIONS, ...(suggestion?.protect ?? [])]);
  const isProtected = (path: string) =>
    isForbidden(path) || checking.includes(path) || (isJudge(path) && !program.edit.includes(path));
  const offers = [program.edit, suggestion?.edit ?? trainedBy(commands, survey)];
  return {
    known: offers.map((globs) => without(globs, isProtected, survey)).find((globs) => globs.length > 0),
    all: without(["**"], isProtected, survey),
  };
}

/** The code and the configuration of a run, without what the scorer loads and what only starts the rest. */
function trainedBy({ run, score }: Commands, survey: Survey): string[] {
  const scoring = filesOf(score, survey);
  const loaded = filesOf(run, survey);
  const folders = loaded.flatMap((path) => hydraOf(path, survey)?.folder || []);
  const isInFolder = editableBy(folders.map(globOf));
  const configurations = textOf([...survey.texts.keys()].filter(isInFolder), survey);
  // Hydra imports what its configuration names, so the script itself does not.
  const targets = [...configurations.matchAll(/_target_: *([\w.]+)\.\w+/g)].flatMap(([, module = ""]) =>
    reachedFrom(`${module.replaceAll(".", "/")}.py`, survey),
  );
  const files = [...new Set([...loaded, ...targets])].filter((path) => !scoring.includes(path) && !isInFolder(path));
  const trained = files.length > 1 ? files.filter((path) => !/^run\.|\.sh$/.test(path)) : files;
  return [...trained, ...folders].map(globOf);
}

/** `edit`, narrowed so that it covers no file for which `isProtected` holds. Empty if nothing is left. */
export function without(edit: string[], isProtected: (path: string) => boolean, { files }: Survey): string[] {
  const paths = files.map(({ path }) => path);
  const kept = edit.filter((glob) => {
    const matches = glob.startsWith("!") ? [] : paths.filter(editableBy([glob]));
    // A glob stays for the files that are still to be written under it.
    return matches.length === 0 || glob.includes("**") || !matches.every(isProtected);
  });
  if (kept.every((glob) => glob.startsWith("!"))) return [];

  const openFolders = new Set(paths.filter((path) => !isProtected(path)).flatMap(foldersAbove));
  const outermost = (path: string) => foldersAbove(path).find((folder) => !openFolders.has(folder)) ?? path;
  const covered = paths.filter(editableBy(kept)).filter(isProtected);
  return [...kept, ...new Set(covered.map((path) => `!${globOf(outermost(path))}`))];
}

function foldersAbove(path: string): string[] {
  const names = path.split("/").slice(0, -1);
  return names.map((_, last) => names.slice(0, last + 1).join("/"));
}
