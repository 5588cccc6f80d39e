import type { Answers, Python, Suggestion } from "../installed/answers.ts";
import { entryOf, filesOf, scorerOf, scriptsOf } from "./entry.ts";
import { environmentOf, pythonOf } from "./needs.ts";
import type { Program } from "./program.ts";
import { passingSeed } from "./seed.ts";
import { has, isJudge, type Survey } from "./survey.ts";

const BARE_PYTHON = /(?<=(?:^|&&|;)\s*(?:\w+=\S*\s+)*)python3?(?=\s)/g;

/** An empty string means that there is no such command. */
export interface Commands {
  setup: string;
  run: string;
  /** A quicker form of `run`, for the proof alone. */
  short: string;
  score: string;
  guards: string[];
  python: Python;
  interpreter: string;
}

export function commandsOf(
  survey: Survey,
  program: Program,
  said: Partial<Answers>,
  suggestion?: Suggestion,
): Commands {
  const python = said.python ?? pythonOf(survey, program.usesUv) ?? "system";
  const { setup: making, interpreter } = environmentOf(python, survey);
  const setup = said.setup ?? suggestion?.setup ?? making ?? (has(survey, "package-lock.json") ? "npm ci" : "");
  const makes = making !== undefined && said.setup === undefined && setup.startsWith(making);
  // Nothing activates the environment that the setup builds, so a plain "python" would lack its packages.
  const inEnvironment = (command: string) =>
    makes && !/\b(activate|cd)\b/.test(command) ? command.replace(BARE_PYTHON, interpreter) : command;
  const commandFor = (path = "") =>
    path && `${path.endsWith(".py") ? interpreter : path.endsWith(".sh") ? "bash" : "node"} ${path}`;
  const seeded = (command: string) =>
    passingSeed(command, scriptsOf(command, survey).find((path) => !isJudge(path)) ?? "", survey);

  const run = inEnvironment(said.run ?? suggestion?.run ?? commandFor(statedEntry(program, survey, said.metric)));
  const plainScore = suggestion ? "" : commandFor(scorerOf(survey, filesOf(run, survey), run !== ""));
  const isAgentsRun = said.run === undefined || startsAlike(run, suggestion?.run ?? "", survey);
  return {
    setup: makes ? making + inEnvironment(setup.slice(making.length)) : setup,
    run: seeded(run),
    short: isAgentsRun ? seeded(inEnvironment(suggestion?.short ?? "")) : "",
    score: inEnvironment(said.score ?? suggestion?.score ?? plainScore),
    guards: suggestion?.guards.map(inEnvironment) ?? [],
    python,
    interpreter,
  };
}

/** Whether two commands start the same scripts of the project. */
export function startsAlike(a: string, b: string, survey: Survey): boolean {
  const scripts = scriptsOf(a, survey).join("\n");
  return a === b || (scripts !== "" && scripts === scriptsOf(b, survey).join("\n"));
}

/** The editable script that program.md also starts, or else the only script that there is to start. */
function statedEntry(program: Program, survey: Survey, metric: string | undefined): string | undefined {
  const stated = program.edit.filter((path) => program.started.includes(path));
  return stated.length === 1 ? stated[0] : entryOf(survey, metric ?? program.metric);
}
