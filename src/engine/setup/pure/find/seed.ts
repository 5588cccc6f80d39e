import { editableBy } from "../../../config/globs.ts";
import { filesOf, hydraOf, scriptsOf } from "./entry.ts";
import { isJudge, reachedFrom, type Survey, textOf } from "./survey.ts";

export const SEED_VARIABLE = "LOOPWRIGHT_SEED";
const CALL = String.raw`\b(?:manual_seed(?:_all)?|seed|seed_everything|set_(?:random_)?seed|default_rng|RandomState|Random|PRNGKey|random\.key)\(\s*(?:seed\s*=\s*)?`;
const ASSIGNMENT = String.raw`^\s*(?:(?:export )?(?:const|let|var) )?(?:random_)?seed\s*(?::\s*(?:int|number)\s*)?=\s*`;
const OPTION = String.raw`["']--seed["'].*\bdefault\s*=\s*`;
const SEED = new RegExp(String.raw`(${CALL}|${ASSIGNMENT}|${OPTION})(\d+)(?=\s*(?:[,);#+]|//|$))`, "gi");
const IS_CALL = new RegExp(`^${CALL}$`, "i");
/** A seed that picks the validation data has to stay, or no two runs could be compared. */
const PICKS_DATA = /split|fold|(?<![a-z])(val(id(ation)?)?|test|eval)(?![a-z])/i;
const NAMED_SEED = /(?:random_state\s*=|seed\s*=|seed\(|default_rng\(|RandomState\()\s*[\w.]*seed\b/i;
const SPLITS_DATA = /split|fold/i;
const SEED_FLAG = /(?:add_argument|option)\([^)]*["']--seed["']|DEFINE_integer\(\s*["']seed["']/;
const SEED_FIELD = /^[ \t]+seed\s*:\s*(?:Optional\[)?int\b/m;
/** Each of these makes a flag of every field of a dataclass. */
const PARSES_FIELDS = /\b(?:tyro\.cli|(?:pyrallis|draccus)\.(?:parse|wrap)|simple_parsing\.parse|HfArgumentParser)\(/;
/** The arguments of one command, up to its redirection or the next command. */
const ARGUMENTS = /^["']?(?:[ \t]+(?!\d+[<>]|#)(?:"[^"]*"|'[^']*'|\\[\s\S]|[^\s;&|<>()"'\\])+)*/;

/** `command` with the harness's seed as an argument, if `script` takes one and the command sets none. */
export function passingSeed(command: string, script: string, survey: Survey): string {
  const argument = seedArgumentOf(script, survey);
  const names = [script, script.replace(/^src\/|(\/__main__)?\.py$/g, "").replaceAll("/", ".")];
  const word = [...command.matchAll(/[^\s;&|<>()"']+/g)].find(([text]) => names.includes(text.replace(/^\.\//, "")));
  if (!argument || !word || /seed/i.test(command)) return command;
  const afterName = word.index + word[0].length;
  const end = afterName + (ARGUMENTS.exec(command.slice(afterName))?.[0].length ?? 0);
  return `${command.slice(0, end)} ${argument}${command.slice(end)}`;
}

function seedArgumentOf(script: string, survey: Survey): string | undefined {
  if (!script.endsWith(".py")) return undefined;
  const withoutComments = (code = "") => code.replace(/#.*/g, "");
  const own = withoutComments(survey.texts.get(script));
  const all = withoutComments(textOf(reachedFrom(script, survey), survey));
  if (all.includes(SEED_VARIABLE) || all.split("\n").some((line) => SPLITS_DATA.test(line) && NAMED_SEED.test(line)))
    return undefined;
  const hydra = hydraOf(script, survey);
  if (hydra) return /^seed:/m.test(survey.texts.get(hydra.primary) ?? "") ? `seed=$${SEED_VARIABLE}` : undefined;
  const takesFlag = SEED_FLAG.test(own) || (PARSES_FIELDS.test(own) && SEED_FIELD.test(own));
  return takesFlag && !own.includes("add_subparsers") ? `--seed $${SEED_VARIABLE}` : undefined;
}

export interface SeedPatch {
  path: string;
  text: string;
  /** The changed lines, for a person to read. */
  shown: string[];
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

/** The file with each fixed seed taken from the harness, and as before when it is run by hand. */
export function seedPatch(path: string, source: string): SeedPatch | null {
  const isPython = path.endsWith(".py");
  if (source.includes(SEED_VARIABLE) || !(isPython || /\.[cm]?[jt]s$/.test(path))) return null;
  const reading = (seed: string) =>
    isPython ? `int(os.environ.get("${SEED_VARIABLE}", ${seed}))` : `Number(process.env.${SEED_VARIABLE} ?? ${seed})`;
  const mark = source.startsWith("\uFEFF") ? "\uFEFF" : "";
  const lines = source.slice(mark.length).split(/(?<=\n)/);
  const quoted = inDocstring(lines);
  const picking = lines.map((line) => line.replace(/(#|\/\/).*/, "")).filter((line) => PICKS_DATA.test(line));
  // A seed with a name picks the data wherever that name does.
  const nameIsTaken = picking.some((line) => NAMED_SEED.test(line));
  const shown: string[] = [];
  const patched = lines.map((line, index) => {
    if (quoted[index] || PICKS_DATA.test(line.replace(/(#|\/\/).*/, ""))) return line;
    const next = line.replace(SEED, (whole, before: string, seed: string, at: number) =>
      (nameIsTaken && !IS_CALL.test(before)) ||
      /#|\/\//.test(line.slice(0, at)) ||
      isInString(line.slice(0, at + before.length))
        ? whole
        : before + reading(seed),
    );
    if (next !== line) shown.push(`- ${line.trim()}`, `+ ${next.trim()}`);
    return next;
  });
  const first = patched.findIndex((line, index) => line !== lines[index]);
  if (first < 0) return null;
  if (isPython && !lines.slice(0, first).some((line) => /^import (\w+, *)*os\s*(,|#|$)/.test(line))) {
    const isStatement = (line: string, index: number) => !quoted[index] && /^(?!from __future__)[A-Za-z_@]/.test(line);
    patched.splice(Math.max(0, lines.findIndex(isStatement)), 0, `import os${source.includes("\r\n") ? "\r\n" : "\n"}`);
    shown.unshift("+ import os");
  }
  return { path, text: mark + patched.join(""), shown };
}

const isInString = (before: string): boolean => /["'`]/.test(before.replace(/"[^"]*"|'[^']*'|`[^`]*`/g, ""));

function inDocstring(lines: string[]): boolean[] {
  let open = false;
  return lines.map((line) => {
    const quotes = line.match(/"""|'''/g)?.length ?? 0;
    const quoted = open || quotes > 0;
    if (quotes % 2 === 1) open = !open;
    return quoted;
  });
}
