import type { Settings } from "../../core/config/settings.ts";
import { cudaNeedIn } from "../../core/doctor/cuda.ts";
import type { Repair } from "../../core/doctor/finding.ts";
import { evaluationCommands, type NeededProgram, neededPrograms } from "../../core/doctor/needs.ts";
import type { Environment } from "../../ledger/git.ts";
import { filesLoadedBy } from "../evaluation/code-survey.ts";
import { type Host, homeOf } from "../host.ts";
import { findProgram } from "../probe.ts";
import { variablesFor } from "../variables.ts";
import { type Tree, textsIn } from "../workspace/tree.ts";

/** What an audit is of: one evaluation of a project, on one machine. */
export interface Subject {
  host: Host;
  settings: Settings;
  tree: Tree;
  /** Where the project's untracked files are: the person's checkout, or a runner's `kept` folder. */
  root: string;
  cacheDir: string;
}

export interface Needs {
  programs: NeededProgram[];
  /** Where the code plainly needs CUDA. */
  cuda: string | null;
}

export async function needsOf({ settings, tree }: Subject): Promise<Needs> {
  const loadedBy = async (command: string) => textsIn(tree, await filesLoadedBy(tree, tree, command));
  const { run = "" } = settings.evaluation;
  const loaded = await loadedBy([settings.setup, ...evaluationCommands(settings)].join("\n"));
  const scripts = [...loaded].filter(([path]) => /\.(ba)?sh$/.test(path)).map(([, text]) => text);
  return {
    programs: neededPrograms(settings, scripts, [...tree.files.keys()]),
    cuda: cudaNeedIn(run, await loadedBy(run)),
  };
}

/** What the programs that doctor starts are given. Version managers need the real home folder; none gets a key or a token. */
export const plainVariables = (host: Host, wanted: (string | RegExp)[] = []): Environment => ({
  ...variablesFor(host, wanted),
  HOME: homeOf(host.env),
});

/** The repair that installs a Debian package, where there is apt. */
export function aptRepair({ env }: Host, name: string): Repair | null {
  if (!findProgram("apt-get", env)) return null;
  const asRoot = process.getuid?.() === 0 ? [] : ["sudo"];
  return {
    title: `Install ${name} for the whole machine`,
    action: "global-install",
    commands: [[...asRoot, "apt-get", "install", "--yes", "--no-install-recommends", name]],
  };
}
