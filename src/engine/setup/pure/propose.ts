import { type ExecutorSettings, runsHere } from "../../config/executor.ts";
import type { Direction } from "../../config/fields.ts";
import type { Read } from "../../config/numbers.ts";
import { type Budget, budgetSchema } from "../../config/schema.ts";
import type { Slurm } from "../cluster/pure/slurm.ts";
import { type Commands, commandsOf, startsAlike } from "./find/commands.ts";
import { dataOf, sortWishes } from "./find/data.ts";
import { editOf, isUnwritten } from "./find/edit.ts";
import { directionByName, filesOf, printedIn, scriptsOf, soleResult, validationResult } from "./find/entry.ts";
import { executorOf, partitionOf } from "./find/executor.ts";
import { gpusOf, logsToWandb, pythonOf, timeoutIn } from "./find/needs.ts";
import { instructionsOf, type Program } from "./find/program.ts";
import { SEED_VARIABLE, type SeedPatch, seedPatchesFor } from "./find/seed.ts";
import { isTest, SOURCE, type Survey, textOf } from "./find/survey.ts";
import type { Answers, Suggestion } from "./installed/answers.ts";

export type Topic = "objective" | "run" | "metric" | "constraints" | "quirks" | "gpus" | "python" | "policy" | "rules";
/** What an evaluation cannot do without. Each has a flag of the same name. */
export type Gap = "run" | "metric" | "direction" | "edit";

/** What was learnt beyond the project's files. */
export interface Learnt {
  suggestion?: Suggestion | undefined;
  /** The names of all the numbers that a whole run reported. */
  reported?: string[] | undefined;
  slurm?: Slurm | null;
}

type ExecutorAnswer = "executor" | "partition" | "sbatch" | "host" | "prelude" | "checkout";

/** An empty string means "not set". Paths and commands are relative to the folder that was surveyed. */
export interface Proposal
  extends Omit<Answers, "direction" | "gpus" | "rounds" | "hours" | "usd" | ExecutorAnswer>,
    Commands {
  executor: ExecutorSettings | undefined;
  /** Whether anything suggests that a run uses a GPU. */
  mayUseGpu: boolean;
  budget: Budget;
  direction: Direction | undefined;
  gpus: number | undefined;
  reading: Read | undefined;
  curves: string[];
  copy: string[];
  write: string[];
  setupInputs: string[];
  /** Whether enough is known to write an evaluation. */
  isJudged: boolean;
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

const RL_LIBRARY = /^[ \t]*(from|import) (gym|gymnasium|stable_baselines3|dm_control|isaac\w+|brax|pettingzoo)\b/m;
const GPU_LIBRARY = /\b(torch|jax|tensorflow|keras|lightning|transformers|stable_baselines3|triton|cupy)\b/;
const RUNS_ITS_OWN_LOOP = /LOOP FOREVER|git (commit|reset)/;
const HAND_LOOP =
  "program.md describes a loop that an agent runs by itself. Here the harness runs, commits and keeps, so take only its advice on the research.";

/** What the person has said comes first, then what program.md states, then the agent, then what is plain to see. */
export function propose(survey: Survey, said: Partial<Answers>, learnt: Learnt = {}): Proposal {
  const { suggestion, slurm } = learnt;
  const program = instructionsOf(survey);
  const commands = commandsOf(survey, program, said, suggestion);
  const { run, score } = commands;
  const code = textOf([...filesOf(run, survey), ...filesOf(score, survey)], survey);
  const printed = printedIn(textOf(score ? scriptsOf(score, survey) : filesOf(run, survey), survey));
  const mode = said.mode ?? (isUnwritten(survey, program, run, said.edit) ? "build" : "improve");
  const isDescribed = program.metric !== undefined && (printed.includes(program.metric) || mode === "build");
  const seen = learnt.reported ? soleResult(learnt.reported) : score ? soleResult(printed) : validationResult(printed);
  const found = (isDescribed ? program.metric : undefined) ?? suggestion?.metric ?? seen;
  const { metric, direction } = metricOf(found, program, said, suggestion);

  const guards = mode === "build" && !run && !score ? testCommands(survey, commands.interpreter) : commands.guards;
  const editable = editOf(survey, program, commands, suggestion);
  const knownEdit = said.edit ?? (mode === "build" ? editable.all : editable.known);
  const edit = knownEdit ?? editable.all;
  const hasOnlyChecks = guards.length > 0 && !run && !score;
  const lacks: Record<Gap, boolean> = {
    run: !run && !score && said.run === undefined && !hasOnlyChecks,
    metric: !metric && said.metric === undefined && !hasOnlyChecks,
    direction: !direction && said.metric !== "" && said.direction === undefined && !hasOnlyChecks,
    edit: knownEdit === undefined,
  };

  // The agent names the GPUs that a run cannot do without, and a run that can fall back on the CPU still wants one.
  const needed = said.gpus ?? suggestion?.gpus ?? gpusOf(run, survey);
  const mayUseGpu = said.gpus !== 0 && (Boolean(needed) || code === "" || GPU_LIBRARY.test(code) || /cuda/i.test(code));
  const executor = executorOf(said, slurm, mayUseGpu);
  const isHere = runsHere({ executor });
  // A Slurm job asks for one GPU unless it is told that it needs none.
  const asksForNone = executor?.kind === "slurm" && (!mayUseGpu || partitionOf(executor, slurm)?.gpus.length === 0);
  const gpus = isHere ? needed : (said.gpus ?? (needed || (asksForNone ? 0 : undefined)));
  // An agent must not get a key, or a path outside the project, by choosing a script that would use it.
  const unaided = commandsOf(survey, program, said);
  const getsWandbKey = logsToWandb(run, survey) && startsAlike(run, unaided.run, survey);
  const allowed = dataOf(textOf([...filesOf(unaided.run, survey), ...filesOf(unaided.score, survey)], survey), survey);
  const isAllowed = (path: string) => !/^[~/]/.test(path) || [...allowed.read, ...allowed.copy].includes(path);
  const named = dataOf(code, survey);
  const data = { read: named.read.filter(isAllowed), copy: named.copy.filter(isAllowed), write: named.write };
  const shown = [...data.read, ...data.copy, ...data.write, ...(said.read ?? [])];
  const wanted = new Set([...named.read, ...named.copy, ...(suggestion?.data ?? [])]);
  const wishes = sortWishes(
    [...wanted].filter((path) => !shown.includes(path.replace(/\/$/, ""))),
    survey,
  );
  const seedPatches = seedPatchesFor(run, edit, survey);
  const sources = survey.files.filter(({ path }) => SOURCE.test(path) && !isTest(path));
  const proposal: Omit<Proposal, "open"> = {
    ...commands,
    guards,
    setupInputs: [],
    objective: said.objective ?? (direction ? `${direction === "minimize" ? "Lower" : "Raise"} ${metric}` : ""),
    mode,
    metric,
    direction,
    reading: metric === suggestion?.metric ? suggestion.read : undefined,
    curves: suggestion?.curves ?? [],
    edit,
    isJudged: Boolean(said.run || said.score || (metric && (run || score)) || hasOnlyChecks),
    timeout: said.timeout ?? program.timeout ?? suggestion?.timeout ?? timeoutIn(code) ?? "1h",
    gpus,
    executor,
    mayUseGpu,
    usesPython: sources.length === 0 || sources.some(({ path }) => path.endsWith(".py")),
    budget: budgetSchema.parse({ rounds: said.rounds, hours: said.hours, usd: said.usd }),
    constraints: said.constraints ?? [],
    quirks: [...(RUNS_ITS_OWN_LOOP.test(textOf(["program.md"], survey)) ? [HAND_LOOP] : []), ...(said.quirks ?? [])],
    rules: [...program.rules, ...(said.rules ?? [])],
    runsOn: said.runsOn ?? (gpus && isHere ? ["self-hosted", "gpu"] : ["self-hosted"]),
    read: [...new Set([...data.read, ...wishes.granted, ...(said.read ?? [])])],
    withheld: wishes.withheld,
    copy: data.copy,
    write: data.write,
    env: [...new Set([...(getsWandbKey ? ["WANDB_API_KEY"] : []), ...(said.env ?? [])])],
    policy: said.policy ?? "project-only",
    agent: said.agent ?? (said.agentCommand ? "command" : "auto"),
    agentCommand: said.agentCommand ?? "",
    skillPack: said.skillPack ?? (RL_LIBRARY.test(code) ? "drl" : ""),
    printed,
    seed: seedOf(run, code, seedPatches),
    seedPatches,
    gaps: mode === "build" ? [] : (Object.keys(lacks) as Gap[]).filter((gap) => lacks[gap]),
  };

  const environment = said.python ?? said.setup ?? suggestion?.setup ?? pythonOf(survey, program.usesUv);
  const settled: Record<Topic, boolean> = {
    objective: said.objective !== undefined || isDescribed,
    run: said.run !== undefined || (proposal.isJudged && !lacks.edit),
    metric: said.metric === "" || direction !== undefined,
    constraints: said.constraints !== undefined || isDescribed,
    quirks: said.quirks !== undefined || isDescribed,
    gpus: gpus !== undefined || isDescribed || (code !== "" && !GPU_LIBRARY.test(code)),
    python: environment !== undefined || !proposal.usesPython || isDescribed,
    policy: said.policy !== undefined || isDescribed,
    rules: said.rules !== undefined || isDescribed,
  };
  return { ...proposal, open: (Object.keys(settled) as Topic[]).filter((topic) => !settled[topic]) };
}

/** A metric that was `found` counts only if its direction is known too. */
function metricOf(found = "", program: Program, said: Partial<Answers>, suggestion: Suggestion | undefined) {
  const name = said.metric ?? found;
  const direction =
    said.direction ??
    (name === program.metric ? program.direction : undefined) ??
    (name === suggestion?.metric ? suggestion.direction : undefined) ??
    directionByName(name);
  return name && (said.metric || direction) ? { metric: name, direction } : { metric: "", direction: undefined };
}

function seedOf(run: string, code: string, patches: SeedPatch[]): Proposal["seed"] {
  if (run.includes(SEED_VARIABLE)) return "passed";
  if (code.includes(SEED_VARIABLE)) return "read";
  return patches.length > 0 ? "fixed" : "unknown";
}

const testCommands = ({ files }: Survey, interpreter: string): string[] =>
  files
    .filter(({ path }) => isTest(path) && /test[^/]*\.py$/.test(path) && !path.endsWith("conftest.py"))
    .slice(0, 20)
    .map(({ path }) => `${interpreter} -m pytest -q ${path}`);
