import type { Direction } from "../../../config/fields.ts";
import { resolved, scriptsRunBy } from "../../../policy/footprint.ts";
import { filesNamedIn } from "../../../policy/scope.ts";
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

const PRINTS = /\b(?:print|println|console\.log|echo|printf|stdout\.write)\b(?:\(\s*\n)?.*(?:\r?\n\s*f?["'`].*)*/g;
/** A name, then a place for a value: "loss: {x}", "loss=%f", `loss: ${x}`, "loss:", x or {"loss": x}. */
const REPORT =
  /(?:["'`](?:METRIC )?|\\[nr]|[,|] |[}\d] )([A-Za-z][\w/@-]*(?: [A-Za-z][\w/@-]*){0,2})(?: *[:=] *(?:[{%$]|["'] *[,+])|["']: )/g;
const DIRECTIONS: [Direction, RegExp][] = [
  ["minimize", /^(loss|bpb|bpc|ppl|perplexity|err(or)?|r?mse|mae|mape|nll|wer|cer|fid|regret|cost|latency|measured)$/],
  [
    "maximize",
    /^(acc(uracy)?|top\d|return|reward|rew|score|f1|au(ro)?c|m?ap|m?iou|dice|bleu|rouge\w?|psnr|ssim|r2|recall|precision|sharpe|success|throughput)$/,
  ],
];
const HELD_OUT = /^(val|valid|validation|eval|dev)$/;

const wordsOf = (name: string): string[] => name.toLowerCase().split(/[^a-z\d]+/);

/** The last word decides, so that reward_loss is a loss. */
export function directionByName(metric: string): Direction | undefined {
  return wordsOf(metric)
    .flatMap((word) => DIRECTIONS.filter(([, words]) => words.test(word)))
    .at(-1)?.[0];
}

/** The result among `names` that is computed on validation data, if there is just one. */
export function validationResult(names: string[]): string | undefined {
  const results = names.filter((name) => directionByName(name) && wordsOf(name).some((word) => HELD_OUT.test(word)));
  return results.length === 1 ? results[0] : undefined;
}

/** The metric among all that a run or a scorer reports, if no other could be meant. */
export function soleResult(names: string[]): string | undefined {
  const [only = "", ...others] = names;
  return others.length === 0 && directionByName(only) ? only : validationResult(names);
}

/** Names that the source plainly prints with a value. It may well print others. */
export function printedIn(source: string): string[] {
  const statements = source.replace(/^[ \t]*(#|\/\/).*/gm, "").match(PRINTS) ?? [];
  return [...new Set(statements.flatMap((statement) => [...statement.matchAll(REPORT)].map(([, name = ""]) => name)))];
}
