import { pythonModulesIn } from "../../../policy/footprint.ts";

export interface SurveyedFile {
  path: string;
  bytes: number;
  tracked: boolean;
}

/** A project as `init` found it. Nothing in it was run. */
export interface Survey {
  /** What is tracked, and what `git add --all` would add. */
  files: SurveyedFile[];
  /** What the project's own rules ignore. A folder ends with a slash. */
  ignored: string[];
  /** The text of the sources, the manifests and the instructions for agents. */
  texts: Map<string, string>;
  /** The files whose text was not read, because of a limit on size or number. */
  unread: string[];
  /** Whether this machine has a path outside the project, such as ~/checkpoints. */
  exists(path: string): boolean;
}

export const SOURCE = /\.(py|sh|[cm]?[jt]s|jl|[Rr]|rs|go|java|cc?|cpp|cu|h|ipynb)$/;
export const isTest = (path: string): boolean =>
  /(^|\/)(tests?\/|__tests__\/|test_|tests?\.\w+$|conftest\.py)|[._](test|spec)\.\w+$/.test(path);
/** Paths of scorers, benchmarks, references and data, which an agent must not edit. */
const JUDGE =
  /(^|\/)(prepare|eval(s|uat\w+)?|scor\w+|grader?|verify|oracle|metrics?|data(sets?)?|envs?|environments?)([_./-]|$)|(^|[_./-])(bench(es|marks?)?|ref(erences?)?)([_./-]|$)/i;
/** A path such as Hydra's configs/data/ only configures the data, so it stays editable. */
const CONFIGURATION = /(^|\/)conf(igs?)?\/.*\.(ya?ml|toml|json)$/;

export const isJudge = (path: string): boolean => isTest(path) || (JUDGE.test(path) && !CONFIGURATION.test(path));

export const has = ({ files }: Survey, path: string): boolean => files.some((file) => file.path === path);

/** `entry`, and the project's files that it imports or starts, however indirectly. */
export function reachedFrom(entry: string, { texts }: Survey): string[] {
  const reached = new Set([entry]);
  for (const path of reached) {
    const text = texts.get(path) ?? "";
    const folder = path.replace(/[^/]*$/, "");
    const names = [
      ...pythonModulesIn(text)
        .map((name) => name.replace(/^\.+/, "").replaceAll(".", "/"))
        .flatMap((name) => [`${name}.py`, `${name}/__init__.py`]),
      ...(text.match(
        path.endsWith(".sh")
          ? /(?<![\w/-])[\w/-]+\.(?:py|sh|[cm]?js)\b/g
          : /(?<=["']\.\/)[\w./-]+|(?<=["'])[\w/-]+\.(?:json|ya?ml|toml)(?=["'])/g,
      ) ?? []),
    ];
    for (const name of names) {
      const found = [folder, "", "src/"].map((root) => root + name.replace(/^\//, "")).find((file) => texts.has(file));
      if (found) reached.add(found);
    }
  }
  return [...reached].filter((path) => texts.has(path));
}

export const textOf = (paths: string[], { texts }: Survey): string => paths.map((path) => texts.get(path)).join("\n");
