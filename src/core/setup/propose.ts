import type { Read } from "../config/read.ts";
import { type Budget, budgetSchema } from "../config/schema.ts";
import type { Direction } from "../direction.ts";
import { cudaNeedIn, isSureToRun } from "../doctor/cuda.ts";
import { reading } from "../errors.ts";
import { resolved } from "../footprint.ts";
import { editableBy, filesNamedIn } from "../scope.ts";
import type { Answers } from "./answers.ts";
import { dataOf, untrackedData } from "./find-data.ts";
import { entryOf, hydraOf, scorerOf, scriptsOf } from "./find-entry.ts";
import { directionByName, printedIn, soleResult, validationResult } from "./find-metric.ts";
import { globOf, isJudge, without } from "./judges.ts";
import { INSTRUCTIONS, type Program, readProgram } from "./program.ts";
import { environmentOf, pythonOf } from "./python.ts";
import { passingSeed, SEED_VARIABLE, type SeedPatch, seedPatch } from "./seed.ts";
import type { Suggestion } from "./suggestion.ts";
import { has, isTest, reachedFrom, SOURCE, type Survey, textOf } from "./survey.ts";

export type Topic = "objective" | "run" | "metric" | "constraints" | "quirks" | "gpus" | "python" | "policy" | "rules";
/** What an evaluation cannot do without. Each has a flag of the same name. */
export type Gap = "run" | "metric" | "direction" | "edit";

/** What was learnt beyond the project's files. */
export interface Learnt {
  suggestion?: Suggestion | undefined;
  /** The names of all the numbers that a whole run reported. */
  reported?: string[] | undefined;
}

/** An empty text stands for none. Paths and commands start from the folder that was surveyed. */
export interface Proposal extends Omit<Answers, "direction" | "gpus" | "rounds" | "hours" | "usd"> {
  budget: Budget;
  direction: Direction | undefined;
  gpus: number | undefined;
  reading: Read | undefined;
  curves: string[];
  guards: string[];
  copy: string[];
  write: string[];
  setupInputs: string[];
  /** A quicker form of `run`, for the proof alone. */
  short: string;
  /** Whether enough is known to write an evaluation. */
  isJudged: boolean;
  interpreter: string;
  usesPython: boolean;
  /** Names that the code prints. */
  printed: string[];
  seed: "passed" | "read" | "fixed" | "unknown";
  seedPatches: SeedPatch[];
  /** Paths that the agent wanted shown, and that only the person can grant. */
  withheld: string[];
  gaps: Gap[];
  /** What a person is asked about. */
  open: Topic[];
}

const BARE_PYTHON = /(?<=(?:^|&&|;)\s*(?:\w+=\S*\s+)*)python3?(?=\s)/g;
const STUB = /^\s*$|raise NotImplementedError|^\s*(pass|\.\.\.)\s*$(?![\s\S]*\S)/;
const STUB_LINES = 60;
const RL_LIBRARY = /^[ \t]*(from|import) (gym|gymnasium|stable_baselines3|dm_control|isaac\w+|brax|pettingzoo)\b/m;
const GPU_LIBRARY = /\b(torch|jax|tensorflow|keras|lightning|transformers|stable_baselines3|triton|cupy)\b/;
const HAND_LOOP =
  "program.md describes a loop that an agent runs by itself. Here the harness runs, commits and keeps, so take only its advice on the research.";

/** What the person has said comes first, then what program.md states, then the agent, then what is plain to see. */
export function propose(survey: Survey, said: Partial<Answers>, { suggestion, reported }: Learnt = {}): Proposal {
  const program = instructionsOf(survey);
  const sources = survey.files.map(({ path }) => path).filter((path) => SOURCE.test(path) && !isTest(path));
  const usesPython = sources.length === 0 || sources.some((path) => path.endsWith(".py"));
  const seenPython = pythonOf(survey, program.usesUv);
  const python = said.python ?? seenPython ?? "system";
  const environment = environmentOf(python, survey);
  const { interpreter } = environment;
  const usualSetup = environment.setup ?? (has(survey, "package-lock.json") ? "npm ci" : "");
  const setup = said.setup ?? suggestion?.setup ?? usualSetup;
  // Nothing activates the environment that the setup builds, so a plain "python" would lack its packages.
  const inEnvironment = (command: string | undefined) =>
    environment.setup && setup.includes(environment.setup) && !/\b(activate|cd)\b/.test(command ?? "")
      ? command?.replace(BARE_PYTHON, interpreter)
      : command;
  const commandFor = (path = "") =>
    path && `${path.endsWith(".py") ? interpreter : path.endsWith(".sh") ? "bash" : "node"} ${path}`;

  const started = inEnvironment(said.run ?? suggestion?.run) ?? commandFor(statedEntry(program, survey, said.metric));
  const scripts = scriptsOf(started, survey);
  const seeded = (command: string) =>
    passingSeed(command, scriptsOf(command, survey).find((path) => !isJudge(path)) ?? "", survey);
  const run = seeded(started);
  const reached = filesOf(run, survey);
  const score =
    inEnvironment(said.score ?? suggestion?.score) ?? commandFor(suggestion ? "" : plainScorer(survey, reached));
  const scoring = filesOf(score, survey);
  const code = textOf([...reached, ...scoring], survey);
  const printed = printedIn(textOf(score ? scriptsOf(score, survey) : reached, survey));

  const isStub = (path: string) => {
    const text = survey.texts.get(path) ?? "x";
    return STUB.test(text) && text.split("\n").length < STUB_LINES && printedIn(text).length === 0;
  };
  const hasEditable = (said.edit ?? program.edit).some((path) => has(survey, path) && !isStub(path));
  const isUnwritten =
    scripts.some(isStub) ||
    (program.edit.length > 0 && !survey.files.some(({ path }) => editableBy(program.edit)(path))) ||
    (!hasEditable && sources.every((path) => isJudge(path) || isStub(path)));
  const mode = said.mode ?? (isUnwritten ? "build" : "improve");

  const directionFor = (name: string) =>
    said.direction ??
    (name === program.metric ? program.direction : undefined) ??
    (name === suggestion?.metric ? suggestion.direction : undefined) ??
    directionByName(name);
  const statedMetric = printed.includes(program.metric ?? "") || mode === "build" ? program.metric : undefined;
  const seenMetric = reported ? soleResult(reported) : score ? soleResult(printed) : validationResult(printed);
  const foundMetric = statedMetric ?? suggestion?.metric ?? seenMetric ?? "";
  const metric = said.metric ?? (foundMetric && directionFor(foundMetric) ? foundMetric : "");
  const direction = metric ? directionFor(metric) : undefined;

  const guards = suggestion?.guards.flatMap((guard) => inEnvironment(guard) ?? []) ?? [];
  if (mode === "build" && !run && !score)
    guards.push(...testsOf(survey).map((path) => `${interpreter} -m pytest -q ${path}`));
  const checking = [score, ...guards].flatMap((command) => scriptsOf(command, survey));
  const isForbidden = editableBy([...program.forbidden, ...INSTRUCTIONS, ...(suggestion?.protect ?? [])]);
  const isProtected = (path: string) =>
    isForbidden(path) || checking.includes(path) || (isJudge(path) && !program.edit.includes(path));
  const offers = [program.edit, suggestion?.edit ?? [], suggestion?.edit ? [] : trainedBy(run, scoring, survey)];
  const offered = (mode === "build" ? [] : offers).map((globs) => without(globs, isProtected, survey));
  const knownEdit = said.edit ?? offered.find((globs) => globs.length > 0);
  const edit = knownEdit ?? without(["**"], isProtected, survey);

  const isJudged = Boolean(said.run || said.score || (metric && (run || score)) || (guards.length > 0 && !run));
  const gpus = said.gpus ?? suggestion?.gpus ?? gpusOf(run, reached, survey);
  const data = dataOf(code, survey);
  const wanted = (suggestion?.data ?? []).filter((path) => !data.read.includes(path));
  const granted = wanted.filter((path) => isUntrackedData(path, survey));
  const patches = seedPatchesFor(run, edit, survey);

  const lacks: Record<Gap, boolean> = {
    run: !run && !score && !isJudged && said.run === undefined,
    metric: !metric && said.metric === undefined && !(isJudged && !run && !score),
    direction: !direction && said.metric !== "" && said.direction === undefined && !(isJudged && !run && !score),
    edit: knownEdit === undefined,
  };
  const gaps = mode === "build" ? [] : (Object.keys(lacks) as Gap[]).filter((gap) => lacks[gap]);
  const isDescribed = statedMetric !== undefined;
  const settled: Record<Topic, boolean> = {
    objective: said.objective !== undefined || isDescribed,
    run: said.run !== undefined || (isJudged && !gaps.includes("edit")),
    metric: said.metric === "" || direction !== undefined,
    constraints: said.constraints !== undefined || isDescribed,
    quirks: said.quirks !== undefined || isDescribed,
    gpus: gpus !== undefined || isDescribed || (code !== "" && !GPU_LIBRARY.test(code)),
    python: (said.python ?? said.setup ?? suggestion?.setup ?? seenPython) !== undefined || !usesPython || isDescribed,
    policy: said.policy !== undefined || isDescribed,
    rules: said.rules !== undefined || isDescribed,
  };
  return {
    objective: said.objective ?? (direction ? `${direction === "minimize" ? "Lower" : "Raise"} ${metric}` : ""),
    mode,
    setup: (said.setup ?? inEnvironmentAfter(setup, environment.setup, inEnvironment)) || "",
    setupInputs: [],
    run,
    short: said.run === undefined ? seeded(inEnvironment(suggestion?.short) ?? "") : "",
    score,
    metric,
    direction,
    reading: metric === suggestion?.metric ? suggestion.read : undefined,
    curves: suggestion?.curves ?? [],
    guards,
    edit,
    isJudged,
    timeout: said.timeout ?? program.timeout ?? suggestion?.timeout ?? timeoutIn(code) ?? "1h",
    gpus,
    python,
    interpreter,
    usesPython,
    budget: budgetSchema.parse({ rounds: said.rounds, hours: said.hours, usd: said.usd }),
    constraints: said.constraints ?? [],
    quirks: [
      ...(/LOOP FOREVER|git (commit|reset)/.test(survey.texts.get("program.md") ?? "") ? [HAND_LOOP] : []),
      ...(said.quirks ?? []),
    ],
    rules: [...program.rules, ...(said.rules ?? [])],
    runsOn: said.runsOn ?? (gpus ? ["self-hosted", "gpu"] : ["self-hosted"]),
    read: [...new Set([...data.read, ...granted.map(resolved), ...(said.read ?? [])])],
    withheld: wanted.filter(
      (path) => !granted.includes(path) && !said.read?.includes(path) && !isCommitted(path, survey),
    ),
    copy: data.copy,
    write: data.write,
    env: [...new Set([...(logsToWandb(run, survey) ? ["WANDB_API_KEY"] : []), ...(said.env ?? [])])],
    policy: said.policy ?? "project-only",
    agent: said.agent ?? (said.agentCommand ? "command" : "auto"),
    agentCommand: said.agentCommand ?? "",
    skillPack: said.skillPack ?? (RL_LIBRARY.test(code) ? "drl" : ""),
    printed,
    seed: run.includes(SEED_VARIABLE)
      ? "passed"
      : code.includes(SEED_VARIABLE)
        ? "read"
        : patches.length > 0
          ? "fixed"
          : "unknown",
    seedPatches: patches,
    gaps,
    open: (Object.keys(settled) as Topic[]).filter((topic) => !settled[topic]),
  };
}

/** The patches that would let the harness's seed reach `run`. None if it does already. */
export function seedPatchesFor(run: string, edit: string[], survey: Survey): SeedPatch[] {
  const files = filesOf(run, survey);
  if (`${run}\n${textOf(files, survey)}`.includes(SEED_VARIABLE)) return [];
  const scripts = scriptsOf(run, survey).filter((path) => !isJudge(path));
  return files
    .filter((path) => scripts.includes(path) || editableBy(edit)(path))
    .flatMap((path) => seedPatch(path, survey.texts.get(path) ?? "") ?? []);
}

/** program.md, with what the other instructions forbid. A name without its folder means any file of that name. */
function instructionsOf(survey: Survey): Program {
  const read = (path: string) => reading(path, () => readProgram(survey.texts.get(path) ?? ""));
  const program = read("program.md");
  const paths = survey.files.map(({ path }) => path);
  const placed = (name: string) =>
    paths.some(editableBy([name])) ? [name] : paths.filter((path) => path.endsWith(`/${name}`)).map(globOf);
  const existing = program.edit.flatMap(placed);
  return {
    ...program,
    edit: existing.length > 0 ? existing : program.edit.filter((path) => SOURCE.test(path)),
    forbidden: INSTRUCTIONS.flatMap((path) => read(path).forbidden).flatMap(placed),
  };
}

/** The editable script that program.md also starts, or else the only script that there is to start. */
function statedEntry(program: Program, survey: Survey, metric: string | undefined): string | undefined {
  const commands = survey.texts.get("program.md")?.match(/\b(?:uv run|python3?|node|bash) [\w./-]+/g) ?? [];
  const stated = program.edit.filter((path) => commands.some((command) => command.endsWith(` ${path}`)));
  return stated.length === 1 ? stated[0] : entryOf(survey, metric ?? program.metric);
}

/** A scorer by its name, that prints one result and is no part of the run. */
function plainScorer(survey: Survey, reached: string[]): string | undefined {
  const scorer = scorerOf(survey);
  return scorer && !reached.includes(scorer) && soleResult(printedIn(textOf([scorer], survey))) ? scorer : undefined;
}

/** What a command names, and what that loads. */
function filesOf(command: string, survey: Survey): string[] {
  const named = [...scriptsOf(command, survey), ...filesNamedIn(command, (path) => survey.texts.has(path))];
  return [...new Set(named.flatMap((path) => reachedFrom(path, survey)))];
}

/** The code and the configuration of a run, without what the scorer loads and what only starts the rest. */
function trainedBy(run: string, scoring: string[], survey: Survey): string[] {
  const files = filesOf(run, survey).filter((path) => !scoring.includes(path));
  const folders = files.flatMap((path) => hydraOf(path, survey)?.folder || []);
  const trained = files.length > 1 ? files.filter((path) => !/^run\.|\.sh$/.test(path)) : files;
  return [...trained, ...folders].map(globOf);
}

const testsOf = ({ files }: Survey): string[] =>
  files
    .map(({ path }) => path)
    .filter((path) => isTest(path) && /test[^/]*\.py$/.test(path) && !path.endsWith("conftest.py"))
    .slice(0, 20);

/** The steps that follow the making of the environment use it too. */
function inEnvironmentAfter(setup: string, making = "", inEnvironment: (command: string) => string | undefined) {
  return making && setup.startsWith(making) ? making + inEnvironment(setup.slice(making.length)) : setup;
}

/** A run with a fixed training time also has to start, compile and evaluate. */
function timeoutIn(code: string): string | undefined {
  const seconds = Number(/^TIME_BUDGET\w* *= *(\d+) *(#.*)?\r?$/m.exec(code)?.[1]);
  return seconds ? `${Math.ceil(Math.max(2 * seconds, seconds + 300) / 60)}m` : undefined;
}

function gpusOf(run: string, files: string[], survey: Survey): number | undefined {
  if (!cudaNeedIn(run, new Map(files.map((path) => [path, survey.texts.get(path) ?? ""])))) return undefined;
  const shell = [
    run,
    textOf(
      files.filter((path) => path.endsWith(".sh")),
      survey,
    ),
  ].join("\n");
  return Number(/--nproc[_-]per[_-]node[= ](\d+)/.exec(shell)?.[1] ?? 1);
}

/** Most projects have wandb.init behind a switch that is off, and then no run needs the key. */
function logsToWandb(run: string, survey: Survey): boolean {
  const all = `${run}\n${textOf(filesOf(run, survey), survey)}`;
  return (
    !/WANDB_(MODE|DISABLED)|\bwandb\.init\([^)]*\bmode\s*=/.test(all) &&
    scriptsOf(run, survey).some((path) => isSureToRun(/^(with |[\w.]+ = )?wandb\.init\(/, textOf([path], survey)))
  );
}

const isInside = (path: string): boolean => !/^[/~$]|(^|\/)\.\.(\/|$)/.test(path);
const isCommitted = (path: string, { files }: Survey): boolean =>
  isInside(path) && files.some((file) => file.tracked && file.path === resolved(path));

/** Whether `path` is, or lies in, data that git leaves out. */
const isUntrackedData = (path: string, survey: Survey): boolean =>
  isInside(path) &&
  !/(^|\/)\./.test(resolved(path)) &&
  untrackedData(survey).some((data) => `${resolved(path)}/`.startsWith(`${resolved(data)}/`));
