import { runsHere, sharesFolders } from "../../../config/executor.ts";
import type { Settings } from "../../../config/settings.ts";
import type { GpuNeed } from "../../../evaluation/pure/devices.ts";

/** The programs that doctor knows, by area. Any other word of a command may be the project's own. */
const PROGRAMS = {
  python: /^(python[\d.]*|pip3?|uv|poetry|pdm|pixi|conda|mamba|micromamba)$/,
  node: /^(node|npm|npx|pnpm|yarn)$/,
  java: /^(java|javac|mvn|gradle)$/,
  containers: /^(docker|podman|apptainer|singularity)$/,
};
type Area = keyof typeof PROGRAMS;

/** After one of these, a command may find programs that the machine itself lacks. */
const CHANGES_PATH =
  /\bactivate\b|\bPATH=|\bmodule load\b|\b(source|nvm|eval)\s|(^|[;&]\s*)\.\s|command -v|\bwhich\s|\|\|/;
/** A word of such a command may be in a branch that is not taken, or be text that the shell only passes on. */
const MAY_NOT_RUN = /(^|[;&|\s])(if|case|while|until)\s|(\]|\btest\s[^;&\n]*)\s*&&|<<|\w\s*\(\)/;
const FETCHES_PROGRAMS = /\b(curl|wget|pipx|install|ln)\b/;

export interface NeededProgram {
  name: string;
  area: Area;
  /** False if it may be missing here and the command still work. */
  certain: boolean;
}

export function evaluationCommands({ evaluation }: Settings): string[] {
  const { preconditions, run, score, guards, holdout } = evaluation;
  return [...preconditions, run, score, ...guards, holdout?.score].filter((command) => command !== undefined);
}

/** The word that each simple command starts with. */
export function commandWords(command: string): string[] {
  return command
    .replace(/"[^"]*"|'[^']*'/g, "''")
    .replace(/(^|\s)#.*/gm, "")
    .replaceAll("\\\n", " ")
    .split(/[;&|\n(){}]|\b(?:then|else|do)\s/)
    .flatMap(
      (simple) =>
        simple.split(/\s+/).find((word) => word && !/^(\w+=.*|env|exec|time|nice|timeout|\d+[smh]?|!)$/.test(word)) ??
        [],
    );
}

/** The programs that this machine needs. `scripts` is the text of the shell scripts that the commands run. */
export function neededPrograms(settings: Settings, scripts: string[], files: string[]): NeededProgram[] {
  if (!sharesFolders(settings)) return [];
  const found = new Map<string, NeededProgram>();
  const add = (name: string, certain: boolean) => {
    const area = (Object.keys(PROGRAMS) as Area[]).find((key) => PROGRAMS[key].test(name));
    if (area)
      found.set(name, {
        name,
        area,
        certain: (certain && !settings.executor?.prelude) || found.get(name)?.certain === true,
      });
  };
  const { setup = "" } = settings;
  const setupMayProvide = FETCHES_PROGRAMS.test(setup) || /\.sh\b/.test(setup);
  const isSure = (command: string) => !setupMayProvide && !CHANGES_PATH.test(command) && !MAY_NOT_RUN.test(command);
  for (const [index, name] of commandWords(setup).entries())
    add(name, index === 0 ? !setup.includes("||") : isSure(setup));
  for (const command of evaluationCommands(settings)) {
    if (/\bactivate\b/.test(command)) continue;
    // A compute node may have programs that the login node lacks.
    for (const name of commandWords(command)) add(name, isSure(command) && runsHere(settings));
  }
  for (const script of scripts.filter((text) => !/\bactivate\b/.test(text)))
    for (const name of commandWords(script)) add(name, false);
  if (files.some((path) => /^(pom\.xml|build\.gradle(\.kts)?)$/.test(path))) add("java", false);
  return [...found.values()];
}

/** The GPUs that this machine needs. `cuda` says where the code needs CUDA, and `baselineGpus` names the cards that measured the task's baseline. */
export function gpuNeedOf(settings: Settings, cuda: string | null, baselineGpus: string[]): GpuNeed {
  const { evaluation } = settings;
  if (!runsHere(settings)) return { count: 0, why: null };
  if (evaluation.gpus !== undefined) return { count: evaluation.gpus, why: null };
  if (baselineGpus[0]) return { count: 1, why: `its baseline was measured on ${baselineGpus[0]}` };
  return { count: cuda ? 1 : 0, why: cuda };
}
