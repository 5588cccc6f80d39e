import { editableBy, globOf } from "../../../config/globs.ts";
import { isTest, type Survey } from "./survey.ts";

/** What measures, is measured against, or holds the data. */
const JUDGE =
  /(^|\/)(prepare|eval(s|uat\w+)?|scor\w+|grader?|verify|oracle|metrics?|data(sets?)?|envs?|environments?)([_./-]|$)|(^|[_./-])(bench(es|marks?)?|ref(erences?)?)([_./-]|$)/i;
/** A configuration is named after what it configures, as Hydra's configs/data/ is. */
const CONFIGURATION = /(^|\/)conf(igs?)?\/.*\.(ya?ml|toml|json)$/;

export const isJudge = (path: string): boolean => isTest(path) || (JUDGE.test(path) && !CONFIGURATION.test(path));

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
