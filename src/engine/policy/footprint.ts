import { editableBy, namedOutright } from "../config/globs.ts";
import { isMeasured } from "../config/numbers.ts";
import type { Evaluation } from "../config/schema.ts";
import type { Footprint } from "../records/measurement.ts";
import { moduleFiles } from "./scope.ts";

type Tracked = (path: string) => boolean;

const RUNNER =
  /^(.*\/)?(\.|source|(ba|z|da)?sh|python[\d.]*|node|tsx|deno|bun|ruby|perl|julia|Rscript|lua|torchrun|uv|poetry|run|env|exec|time|npx|pytest|!)$/;

/** A score such as `cat metrics.json` only passes on a number that the run has written. */
const RELAYS = /^\s*(cat|grep|tail|head|jq|sed)\s/;

const folderOf = (path: string): string => path.slice(0, path.lastIndexOf("/") + 1);

/** `path` without its `.` and `..`. */
export function resolved(path: string): string {
  const parts: string[] = [];
  for (const part of path.split("/")) {
    if (part === "..") parts.pop();
    else if (part !== "." && part !== "") parts.push(part);
  }
  return parts.join("/");
}

/** The tracked files that a command runs, as opposed to those that it only takes as arguments. */
export function scriptsRunBy(command: string, tracked: Tracked): string[] {
  let folder = "";
  return command.split(/[;&|\n(){}]|\b(?:then|else|do|if)\b/).flatMap((simple) => {
    const words = simple
      .replace(/["']/g, "")
      .split(/\s+/)
      .filter((word) => word && !/^(-|\w+=)/.test(word));
    const word = words.find((candidate) => !RUNNER.test(candidate)) ?? "";
    if (word === "cd") folder = resolved(`${folder}/${words.at(-1)}`);
    const under = (root: string) =>
      [resolved(`${root}/${word}`), ...moduleFiles(word).map((path) => (root ? `${root}/${path}` : path))].filter(
        tracked,
      );
    // The root is tried too, since the `cd` may have been in a subshell that has ended.
    return under(folder).length > 0 ? under(folder) : under("");
  });
}

/** The dotted names that Python source may import. A name after `from a import` may be a module too. */
export function pythonModulesIn(text: string): string[] {
  const statements = text.matchAll(/^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(?:\(([^()]*)\)|([\w., \t]*))/gm);
  return [...statements].flatMap(([, from, inBrackets, list = inBrackets ?? ""]) => {
    const names = list
      .replace(/#.*/g, "")
      .split(",")
      .flatMap((name) => name.trim().split(/\s/)[0] || []);
    return from ? [from, ...names.map((name) => `${from}.${name}`)] : names;
  });
}

/** The tracked files that a script loads, by Python's, JavaScript's and the shell's ways. */
export function importsOf(path: string, text: string, tracked: Tracked): string[] {
  const here = folderOf(path);
  if (/\.(ba)?sh$/.test(path)) return scriptsRunBy(text, tracked);
  const python = pythonModulesIn(text).flatMap((module) =>
    [here, "", "src/"].map((root) => root + module.replaceAll(".", "/")),
  );
  const relative = [...text.matchAll(/(?:from|import|require)\s*(?:\(\s*)?["'](\.[^"']+)["']/g)].map(
    ([, target]) => here + target,
  );
  const candidates = [
    ...python.flatMap((stem) => [`${stem}.py`, `${stem}/__init__.py`]),
    ...relative.flatMap((stem) => [stem, `${stem}.js`]),
  ];
  return candidates.map(resolved).filter(tracked);
}

/** `scorer` and `run` are all the files that those commands run or load. */
export function protectionOf(
  evaluation: Evaluation,
  { scorer, run }: { scorer: string[]; run: string[] },
  tracked: Tracked,
): Pick<Footprint, "shielded" | "sealed" | "selfReported"> {
  const editable = editableBy(evaluation.edit);
  const outright = (path: string) => namedOutright(evaluation.edit, path);
  const judges = [...scorer, ...evaluation.guards.flatMap((guard) => scriptsRunBy(guard, tracked))];
  const trained = scriptsRunBy(evaluation.run ?? "", tracked);
  const shielded = [...new Set(judges)].filter((path) => editable(path) && !outright(path) && !trained.includes(path));
  const loadsEditable = scorer.some((path) => editable(path) && !shielded.includes(path) && !/\.json$/.test(path));
  const sealed = loadsEditable ? [] : [...new Set(scorer.map(folderOf))];
  // A run that names no script of the project's may load anything.
  const printsItself = evaluation.metric !== undefined && (run.length === 0 || run.some(editable));
  const isRelayed = scorer.length === 0 && RELAYS.test(evaluation.score ?? "");
  const codeSetsScore = evaluation.score === undefined || isRelayed ? printsItself : loadsEditable;
  return { shielded, sealed, selfReported: codeSetsScore && !isMeasured(evaluation.metric) };
}

/** Whether a new file would be found by the scorer's imports before an installed module. */
export function shadowsModule(path: string, { sealed }: Footprint): boolean {
  return sealed.some(
    (folder) =>
      path.startsWith(folder) &&
      /^([^/]+\.(pyc?|so)|[^/]+\/__init__\.[^/]+|package\.json)$/.test(path.slice(folder.length)),
  );
}
