import { resolved, scriptsRunBy } from "../../../policy/footprint.ts";
import { filesNamedIn } from "../../../policy/scope.ts";
import { printedIn, soleResult } from "./metric.ts";
import { isTest, reachedFrom, type Survey, textOf } from "./survey.ts";

const SCRIPT = /^[^/]+\.(py|sh|[cm]?js)$/;
const ENTRY = /^(run|train|main|experiment|bench(mark)?)\./;
const SCORER = /^(score|evaluate|eval)\./;
const CHORE = /^(setup|prepare|download\w*)\.|\.config\./;
const NEEDS_ARGUMENTS = /required\s*=\s*True|add_argument\(\s*["']\w(?![^)]*nargs)|sys\.argv\[1\]/;

/** The project's scripts that a command starts. */
export const scriptsOf = (command: string, { texts }: Survey): string[] =>
  scriptsRunBy(command, (path) => texts.has(path));

/** The files that a command starts or names, and what those load. */
export function filesOf(command: string, survey: Survey): string[] {
  const named = [...scriptsOf(command, survey), ...filesNamedIn(command, (path) => survey.texts.has(path))];
  return [...new Set(named.flatMap((path) => reachedFrom(path, survey)))];
}

/** The scripts in the project's top folder that no other one loads or starts. */
function scriptsOnTop(survey: Survey): string[] {
  const scripts = [...survey.texts.keys()].filter((path) => SCRIPT.test(path) && !isTest(path) && !CHORE.test(path));
  const parts = new Set(scripts.flatMap((script) => reachedFrom(script, survey).slice(1)));
  return scripts.filter((path) => !parts.has(path));
}

function sole(scripts: string[], { texts }: Survey): string | undefined {
  const [script = "", ...others] = scripts;
  return script && others.length === 0 && !NEEDS_ARGUMENTS.test(texts.get(script) ?? "") ? script : undefined;
}

/** The script that runs an experiment, if no other could be meant. A `metric` rules out those that never name it. */
export function entryOf(survey: Survey, metric = ""): string | undefined {
  const scripts = scriptsOnTop(survey).filter((path) => !SCORER.test(path));
  const naming = scripts.filter((path) => textOf(reachedFrom(path, survey), survey).includes(metric));
  const entry = sole(scripts, survey) ?? sole(naming, survey);
  return entry && (metric || ENTRY.test(entry)) ? entry : undefined;
}

/** The one script that is named like a scorer and prints one result. Without a known run, it must be the only script. */
export function scorerOf(survey: Survey, loadedByRun: string[], hasRun: boolean): string | undefined {
  const scripts = scriptsOnTop(survey).filter((path) => !loadedByRun.includes(path));
  const scorer = sole(hasRun ? scripts.filter((path) => SCORER.test(path)) : scripts, survey);
  return scorer && SCORER.test(scorer) && soleResult(printedIn(textOf([scorer], survey))) ? scorer : undefined;
}

/** The folder that a Hydra script takes its configuration from, and the file there that it starts with. */
export function hydraOf(script: string, { texts }: Survey): { folder: string; primary: string } | undefined {
  const options = /^@hydra\.main\(([^)]*)\)/m.exec(texts.get(script) ?? "")?.[1] ?? "";
  const option = (name: string) => new RegExp(`\\b${name}\\s*=\\s*["']([\\w./-]+)["']`).exec(options)?.[1];
  const path = option("config_path");
  if (!path) return undefined;
  const folder = resolved(`${script}/../${path}`);
  const primary = resolved(`${folder}/${option("config_name")?.replace(/\.ya?ml$/, "")}.yaml`);
  return { folder, primary };
}
