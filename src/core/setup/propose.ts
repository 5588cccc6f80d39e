import type { POLICY_MODES } from "../config/policy.ts";
import { type Budget, budgetSchema } from "../config/schema.ts";
import type { Direction } from "../direction.ts";
import type { DRIVERS } from "../drivers.ts";
import { reading } from "../errors.ts";
import { editableBy, filesNamedIn } from "../scope.ts";
import { dataOf } from "./find-data.ts";
import { ENTRY, entryOf, JUDGES, moduleOf } from "./find-entry.ts";
import { directionByName, printedIn } from "./find-metric.ts";
import { readProgram } from "./program.ts";
import { environmentOf, type Python, pythonOf } from "./python.ts";
import { type SeedPatch, seedPatch } from "./seed.ts";
import { has, isTest, reachedFrom, SOURCE, type Survey, textOf } from "./survey.ts";

/** What a person can say, by a flag or in answer to a question. */
export interface Answers {
  objective: string;
  run: string;
  score: string;
  metric: string;
  direction: Direction;
  edit: string[];
  timeout: string;
  constraints: string[];
  quirks: string[];
  rules: string[];
  gpus: number;
  runsOn: string[];
  python: Python;
  setup: string;
  read: string[];
  policy: (typeof POLICY_MODES)[number];
  mode: "improve" | "build";
  agent: (typeof DRIVERS)[number];
  agentCommand: string;
  skillPack: string;
  rounds: number;
  hours: number;
  usd: number;
}

export type Topic = "objective" | "run" | "metric" | "constraints" | "quirks" | "gpus" | "python" | "policy" | "rules";

/** An empty text stands for none. */
export interface Proposal extends Omit<Answers, "direction" | "gpus" | "rounds" | "hours" | "usd"> {
  budget: Budget;
  direction: Direction | undefined;
  gpus: number | undefined;
  guards: string[];
  write: string[];
  env: string[];
  interpreter: string;
  usesPython: boolean;
  /** The command that seems to run an experiment, even if it prints no known metric. */
  entry: string;
  /** Other names that the code prints. */
  printed: string[];
  seedPatches: SeedPatch[];
  /** What neither the project nor the person has settled. */
  open: Topic[];
}

const BARE_PYTHON = /(?<=(?:^|&&|;)\s*(?:\w+=\S*\s+)*)python3?(?=\s)/g;
const SCORER = /^(score|evaluate|eval)\.(py|sh|[cm]?js)$/;
const DOWNLOAD = /^download(_data(set)?)?\.(py|sh)$/;
const NEEDS_ARGUMENTS = /required\s*=\s*True|add_argument\(\s*["']\w(?![^)]*nargs)|sys\.argv\[1\]/;
const HAND_LOOP =
  "program.md describes a loop that an agent runs by itself. Here the harness runs, commits and keeps, so take only its advice on the research.";

/** A run with a fixed training time also has to start, compile and evaluate. */
function timeoutIn(code: string): string | undefined {
  const seconds = Number(/^TIME_BUDGET\w* *= *(\d+) *(#.*)?\r?$/m.exec(code)?.[1]);
  return seconds ? `${Math.ceil(Math.max(2 * seconds, seconds + 300) / 60)}m` : undefined;
}

function gpusIn(code: string): number | undefined {
  if (
    /cuda\.is_available\(\)|\bimport (jax|tensorflow|keras|lightning|pytorch_lightning)\b|from (transformers|accelerate|stable_baselines3)\b/.test(
      code,
    )
  )
    return undefined;
  return /["']cuda(:\d)?["']|\.cuda\(\)/.test(code) ? 1 : /\btorch\b/.test(code) ? undefined : 0;
}

/** The configuration that fits the project. What the person has said outranks what is seen, and steers the rest. */
export function propose(survey: Survey, said: Partial<Answers>): Proposal {
  const program = reading("program.md", () => readProgram(survey.texts.get("program.md") ?? ""));
  const sources = survey.files.map(({ path }) => path).filter((path) => SOURCE.test(path) && !isTest(path));
  const named = (command: string) => filesNamedIn(command, (path) => survey.texts.has(path));
  const entry =
    said.run === undefined
      ? (program.edit.find((path) => ENTRY.test(path) && has(survey, path)) ?? entryOf(survey))
      : named(said.run)[0];
  const isScorer = ([path, text]: [string, string]) =>
    SCORER.test(path) && printedIn(text).best && !NEEDS_ARGUMENTS.test(text);
  const reached = entry ? reachedFrom(entry, survey) : [];
  const scorer =
    said.score === undefined
      ? [...survey.texts].filter(([path]) => !reached.includes(path)).find(isScorer)?.[0]
      : named(said.score)[0];
  const code = textOf([...reached, ...(scorer ? reachedFrom(scorer, survey) : [])], survey);
  const printed = printedIn(textOf(scorer ? [scorer] : reached, survey));

  const usesPython = sources.length === 0 || sources.some((path) => path.endsWith(".py"));
  const seenPython = pythonOf(survey, program.usesUv);
  const python = said.python ?? seenPython ?? "system";
  const { setup = has(survey, "package-lock.json") ? "npm ci" : "", interpreter } = environmentOf(python, survey);
  const commandFor = (path = "") => {
    const module = moduleOf(path, survey);
    if (module) return `${path.startsWith("src/") ? "PYTHONPATH=src " : ""}${interpreter} -m ${module}`;
    return path && `${path.endsWith(".py") ? interpreter : path.endsWith(".sh") ? "bash" : "node"} ${path}`;
  };
  // Nothing activates the environment that the proposed setup builds, so a plain "python" would lack its packages.
  const inEnvironment = (command: string | undefined) =>
    python === "system" || said.setup !== undefined || /\b(activate|cd)\b/.test(command ?? "")
      ? command
      : command?.replace(BARE_PYTHON, interpreter);

  const isStub = (path: string) =>
    /^\s*$|raise NotImplementedError|^\s*(pass|\.\.\.)\s*$(?![\s\S]*\S)/.test(survey.texts.get(path) ?? "x");
  const unwritten =
    sources.every((path) => JUDGES.test(path) || isStub(path)) ||
    (entry !== undefined && isStub(entry) && !printed.best);
  const mode = said.mode ?? (unwritten || program.edit.some((path) => !has(survey, path)) ? "build" : "improve");
  const statedMetric =
    program.metric && (printed.names.includes(program.metric) || mode === "build") ? program.metric : undefined;
  const metric = said.metric ?? statedMetric ?? printed.best ?? "";
  const direction = metric
    ? (said.direction ?? (metric === program.metric ? program.direction : undefined) ?? directionByName(metric))
    : undefined;
  const run = inEnvironment(said.run) ?? (metric ? commandFor(entry ?? program.edit[0]) : "");
  const score = inEnvironment(said.score) ?? (metric ? commandFor(scorer) : "");

  const tests = survey.files
    .map(({ path }) => path)
    .filter((path) => isTest(path) && /test[^/]*\.py$/.test(path) && !path.endsWith("conftest.py"));
  const guards =
    mode === "build" && !run && !score ? tests.slice(0, 20).map((path) => `${interpreter} -m pytest -q ${path}`) : [];
  const judges = survey.files
    .map(({ path }) => path)
    .filter((path) => SOURCE.test(path) && (isTest(path) || JUDGES.test(path)));
  const allButJudges = ["**", ...new Set(judges.map((path) => `!${path.replace(/(?<=(^|\/)tests?)\/.*/, "")}`))];
  const trains = reached.filter(
    (path) => !JUDGES.test(path) && !(scorer && reachedFrom(scorer, survey).includes(path)),
  );
  // A script that only starts the training stays protected.
  const editable = trains.length > 1 ? trains.filter((path) => !/^run\.|\.sh$/.test(path)) : trains;
  const edit =
    said.edit ??
    [mode === "build" ? [] : program.edit, mode === "build" ? [] : editable].find((paths) => paths.length > 0) ??
    allButJudges;

  const gpus = said.gpus ?? (code ? gpusIn(code) : undefined);
  const data = dataOf(code, survey);
  const download = [...survey.texts].find(([path, text]) => DOWNLOAD.test(path) && !NEEDS_ARGUMENTS.test(text))?.[0];
  const isDescribed =
    statedMetric !== undefined || (has(survey, "program.md") && has(survey, "prepare.py") && metric === "val_bpb");
  const settled: Record<Topic, unknown> = {
    objective: said.objective ?? (isDescribed || undefined),
    run: said.run ?? (run || score || undefined),
    metric: said.metric === "" || (direction && (said.metric || statedMetric || printed.clear)) || undefined,
    constraints: said.constraints ?? (isDescribed || undefined),
    quirks: said.quirks ?? (isDescribed || undefined),
    gpus: gpus ?? (isDescribed || undefined),
    python: said.python ?? said.setup ?? seenPython ?? (!usesPython || isDescribed || undefined),
    policy: said.policy ?? (isDescribed || undefined),
    rules: said.rules ?? (isDescribed || undefined),
  };
  return {
    ...{ run, score, metric, direction, edit, guards, mode, gpus, python, interpreter, usesPython },
    objective: said.objective ?? (direction ? `${direction === "minimize" ? "Lower" : "Raise"} ${metric}` : ""),
    timeout: said.timeout ?? program.timeout ?? timeoutIn(code) ?? "1h",
    budget: budgetSchema.parse({ rounds: said.rounds, hours: said.hours, usd: said.usd }),
    constraints: said.constraints ?? [],
    quirks: [
      ...(/LOOP FOREVER|git (commit|reset)/.test(survey.texts.get("program.md") ?? "") ? [HAND_LOOP] : []),
      ...(said.quirks ?? []),
    ],
    rules: [...program.forbidden, ...(said.rules ?? [])],
    runsOn: said.runsOn ?? (gpus ? ["self-hosted", "gpu"] : ["self-hosted"]),
    setup: said.setup ?? [setup, commandFor(download)].filter(Boolean).join(" && "),
    read: [...new Set([...data.read, ...(said.read ?? [])])],
    write: data.write,
    env: /\bwandb\.init\(/.test(code) ? ["WANDB_API_KEY"] : [],
    policy: said.policy ?? "project-only",
    agent: said.agent ?? (said.agentCommand ? "command" : "auto"),
    agentCommand: said.agentCommand ?? "",
    skillPack:
      said.skillPack ??
      (/^[ \t]*(from|import) (gym|gymnasium|stable_baselines3|dm_control|isaac\w+|brax|pettingzoo)\b/m.test(code)
        ? "drl"
        : ""),
    entry: commandFor(entry),
    printed: printed.names,
    seedPatches: code.includes("LOOPWRIGHT_SEED")
      ? []
      : reached
          .filter((path) => path === entry || editableBy(edit)(path))
          .flatMap((path) => seedPatch(path, survey.texts.get(path) ?? "") ?? []),
    open: (Object.keys(settled) as Topic[]).filter((topic) => settled[topic] === undefined),
  };
}
