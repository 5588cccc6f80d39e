import { existsSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { isWithin } from "../../base/system/disk.ts";
import { expandHome, type Host, homeOf } from "../../base/system/host.ts";
import { type Environment, findProgram } from "../../base/system/process.ts";
import { filesLoadedBy, type Tree, textsIn } from "../../checkout/tree.ts";
import type { Settings } from "../../config/settings.ts";
import { variablesFor } from "../../sandbox/variables.ts";
import { cudaNeedIn } from "./pure/cuda-need.ts";
import { type Finding, note, type Repair } from "./pure/finding.ts";
import { evaluationCommands, type NeededProgram, neededPrograms } from "./pure/needs.ts";

/** The subject of an audit: one evaluation of a project, on one machine. */
export interface Subject {
  host: Host;
  settings: Settings;
  tree: Tree;
  /** Where the project's untracked files are: the person's work tree, or a runner's `kept` folder. */
  root: string;
  cacheDir: string;
}

export interface Needs {
  programs: NeededProgram[];
  /** Where the code plainly needs CUDA. */
  cuda: string | null;
}

export async function needsOf({ settings, tree }: Subject): Promise<Needs> {
  const loadedBy = async (command: string) => textsIn(tree, await filesLoadedBy(tree, command));
  const { run = "" } = settings.evaluation;
  const loaded = await loadedBy([settings.setup, ...evaluationCommands(settings)].join("\n"));
  const scripts = [...loaded].filter(([path]) => /\.(ba)?sh$/.test(path)).map(([, text]) => text);
  return {
    programs: neededPrograms(settings, scripts, [...tree.files.keys()]),
    cuda: cudaNeedIn(run, await loadedBy(run)),
  };
}

/**
 * The environment for programs that doctor starts. It has no key or token, but the real HOME, which version managers
 * need.
 */
export const plainVariables = (host: Host, wanted: (string | RegExp)[] = []): Environment => ({
  ...variablesFor(host, wanted),
  HOME: homeOf(host.env),
});

/**
 * An audit starts programs outside the sandbox, so it must not start one that a candidate could have changed, itself
 * or by the libraries beside it. Returns a note that says so, or null if `name` is safe to start.
 */
export function notStarted({ host, settings, root }: Subject, area: Finding["area"], name: string): Finding | null {
  const program = findProgram(name, host.env);
  if (!program) return null;
  const bothNames = (path: string) => (existsSync(path) ? [path, realpathSync(path)] : [path]);
  const prefixes = bothNames(program).map((path) => dirname(dirname(path)));
  const loaded = [
    ...bothNames(program),
    ...prefixes.flatMap((prefix) => ["bin", "lib", "lib64"].flatMap((folder) => bothNames(join(prefix, folder)))),
    ...(host.env.LD_LIBRARY_PATH ?? "").split(":").filter(isAbsolute).flatMap(bothNames),
    ...(area === "python" ? bothNames(join(homeOf(host.env), ".local/lib")) : []),
  ];
  const entry = settings.sandbox.write.find((written) =>
    bothNames(resolve(root, expandHome(written, host.env))).some((folder) =>
      loaded.some((path) => isWithin(path, folder) || isWithin(folder, path)),
    ),
  );
  if (entry === undefined) return null;
  const text = `${program} was not checked, since sandbox.write lets candidates change ${entry}.`;
  return note(area, text, "Name it in sandbox.read instead. Until then, do not run it outside the sandbox.");
}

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
