import type { Settings } from "../../../config/settings.ts";
import type { Repair } from "./finding.ts";
import { commandWords, evaluationCommands } from "./needs.ts";

export const CONDA_PROGRAMS = ["mamba", "micromamba", "conda"];
export const CONDA_FILES = ["environment.yml", "environment.yaml"];

const FOLDER_IN_PATH =
  /(?:^|[\s;&(])(?:\.\/)?((?!\S*\.\.)[\w.][\w./-]*)\/bin\/(?:python[\d.]*|activate|pytest|torchrun)\b/;
const FOLDER_AS_PREFIX =
  /\b(?:conda|(?:micro)?mamba) run (?:--\S+ )*(?:-p|--prefix)[ =](?:\.\/)?((?!\S*\.\.)[\w.][\w./-]*)/;

/** How a project gets its Python packages, as far as its commands and files show. */
export interface PythonPlan {
  manager: "uv" | "poetry" | "conda" | "venv";
  /** The environment, from the project's root. */
  folder: string;
  /** Whether the evaluation uses that folder, rather than the Python on PATH. */
  usesFolder: boolean;
  /** Whether it is sure to fail without the folder: nothing before could make it, and there is no fallback. */
  needsFolder: boolean;
  /** A conda environment that the commands name, which lies outside the project. */
  condaName: string | null;
  /** The interpreter that the commands run from PATH. */
  program: string;
  manifest: string | null;
  locked: boolean;
}

export function pythonPlanOf(settings: Settings, has: (path: string) => boolean): PythonPlan | null {
  const judging = evaluationCommands(settings).join("\n");
  const all = `${judging}\n${settings.setup ?? ""}`;
  const words = commandWords(all);
  const mention = FOLDER_IN_PATH.exec(judging) ?? FOLDER_AS_PREFIX.exec(judging);
  const before = judging.slice(0, mention?.index);
  // After a `cd`, the path is not from the project's root.
  const named = commandWords(before).includes("cd") ? undefined : mention?.[1];
  const mayMakeIt =
    /\bvenv\b/.test(before) || commandWords(before).some((word) => !/^(python[\d.]*|export|set|\.|source)$/.test(word));
  const condaName =
    /(?:conda|mamba) (?:run (?:--\S+ )*(?:-n|--name)[ =]|activate )(\w[\w.-]*)/.exec(judging)?.[1] ?? null;
  const condaFile = CONDA_FILES.find(has);
  const pipFile = ["requirements.txt", "pyproject.toml", "setup.py"].find(has);
  const program = words.find((word) => /^python[\d.]*$/.test(word));

  const uses = (name: string) => words.includes(name);
  const isConda = CONDA_PROGRAMS.some(uses) || condaName !== null || (condaFile !== undefined && !pipFile);
  const manager = uses("uv") || has("uv.lock") ? "uv" : uses("poetry") ? "poetry" : isConda ? "conda" : "venv";
  const manifest =
    manager === "conda" ? condaFile : manager !== "venv" && has("pyproject.toml") ? "pyproject.toml" : pipFile;
  if (!manifest && !named && !program && !condaName && !uses("pip") && !uses("pip3")) return null;
  return {
    manager,
    folder: named ?? (manager === "conda" ? ".conda" : ".venv"),
    usesFolder: named !== undefined || /\b(uv|poetry) run\b/.test(judging),
    needsFolder: named !== undefined && !mayMakeIt && !judging.includes("||"),
    condaName,
    program: program ?? "python3",
    manifest: manifest ?? null,
    locked: has("uv.lock"),
  };
}

/** What this machine has to build an environment with. */
export interface Builders {
  /** The interpreter on PATH. Debian's cannot put pip into an environment without a further package. */
  python: { program: string; ensurepip: boolean; pip: boolean } | null;
  has(program: string): boolean;
}

/** `found` is the state of the plan's folder. Null if the machine has nothing to do it with. */
export function pythonRepair(
  plan: PythonPlan,
  found: "missing" | "broken" | { pip: boolean },
  builders: Builders,
): Repair | null {
  const fresh = typeof found === "string";
  const commands = plan.manager === "conda" ? condaCommands(plan, fresh, builders) : pipCommands(plan, found, builders);
  if (!commands) return null;
  const { folder, manifest, condaName } = plan;
  const title = `${fresh ? "Make" : "Complete"} ${condaName ? `the conda environment ${condaName}` : folder}${manifest ? ` from ${manifest}` : ""}`;
  if (condaName) return { title, action: "global-install", commands };
  // uv would otherwise fetch an interpreter into the home folder, and Poetry put the environment there.
  const env = {
    UV_PROJECT_ENVIRONMENT: folder,
    UV_PYTHON_DOWNLOADS: "never",
    POETRY_VIRTUALENVS_IN_PROJECT: "true",
    POETRY_VIRTUALENVS_CREATE: "true",
  };
  return {
    title,
    action: "install-packages",
    commands,
    env,
    folder,
    replaces: found === "broken",
  };
}

function condaCommands(
  { manifest, folder, condaName }: PythonPlan,
  fresh: boolean,
  { has }: Builders,
): string[][] | null {
  const conda = CONDA_PROGRAMS.find(has);
  if (!conda || !manifest) return null;
  const place = condaName ? ["--name", condaName] : ["--prefix", `./${folder}`];
  return [
    [conda, "env", fresh ? "create" : "update", ...place, "--file", manifest, ...(conda === "conda" ? [] : ["--yes"])],
  ];
}

function pipCommands(
  { manager, manifest, folder, locked }: PythonPlan,
  found: "missing" | "broken" | { pip: boolean },
  { python, has }: Builders,
): string[][] | null {
  const fresh = typeof found === "string";
  const own = `./${folder}/bin/python`;
  const wanted = manifest === "requirements.txt" ? ["-r", manifest] : ["-e", "."];
  const install = (...installer: string[]) => (manifest ? [[...installer, ...wanted]] : []);
  if (manager === "poetry") return has("poetry") ? [["poetry", "install", "--no-interaction"]] : null;
  if (manager === "uv" && locked && has("uv")) return [["uv", "sync", "--frozen", "--inexact"]];

  const hasPip = fresh ? python?.ensurepip : found.pip;
  if (has("uv") && (manager === "uv" || !hasPip)) {
    const packages = manifest ? [["uv", "pip", "install", "--python", own, "-r", manifest]] : [];
    return [...(fresh ? [["uv", "venv", folder]] : []), ...packages];
  }
  const create = fresh && python ? [[python.program, "-m", "venv", ...(hasPip ? [] : ["--without-pip"]), folder]] : [];
  if (hasPip) return [...create, ...install(own, "-m", "pip", "install")];
  return python?.pip ? [...create, ...install(python.program, "-m", "pip", "--python", own, "install")] : null;
}
