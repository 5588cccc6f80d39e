import { cudaNeedIn, isSureToRun } from "../../doctor/pure/cuda-need.ts";
import { CONDA_FILES } from "../../doctor/pure/python.ts";
import type { Python } from "../installed/answers.ts";
import { filesOf, scriptsOf } from "./entry.ts";
import { has, type Survey, textOf } from "./survey.ts";

// What a run is sure to need: time, GPUs, keys and a Python environment.

/** A run with a fixed training time also has to start, compile and evaluate. */
export function timeoutIn(code: string): string | undefined {
  const seconds = Number(/^TIME_BUDGET\w* *= *(\d+) *(#.*)?\r?$/m.exec(code)?.[1]);
  return seconds ? `${Math.ceil(Math.max(2 * seconds, seconds + 300) / 60)}m` : undefined;
}

export function gpusOf(run: string, survey: Survey): number | undefined {
  const files = filesOf(run, survey);
  if (!cudaNeedIn(run, new Map(files.map((path) => [path, textOf([path], survey)])))) return undefined;
  const shellScripts = files.filter((path) => path.endsWith(".sh"));
  return Number(/--nproc[_-]per[_-]node[= ](\d+)/.exec(`${run}\n${textOf(shellScripts, survey)}`)?.[1] ?? 1);
}

/** Most projects have wandb.init behind a switch that is off, and then no run needs the key. */
export function logsToWandb(run: string, survey: Survey): boolean {
  const all = `${run}\n${textOf(filesOf(run, survey), survey)}`;
  return (
    !/WANDB_(MODE|DISABLED)|\bwandb\.init\([^)]*\bmode\s*=/.test(all) &&
    scriptsOf(run, survey).some((path) => isSureToRun(/^(with |[\w.]+ = )?wandb\.init\(/, textOf([path], survey)))
  );
}

const condaFile = (survey: Survey) => CONDA_FILES.find((path) => has(survey, path));
const isPackage = (survey: Survey): boolean =>
  has(survey, "setup.py") || /^\[project\]/m.test(survey.texts.get("pyproject.toml") ?? "");

/** The environment that the project's files are made for. */
export function pythonOf(survey: Survey, usesUv: boolean): Python | undefined {
  const pyproject = survey.texts.get("pyproject.toml");
  if (pyproject !== undefined && (usesUv || has(survey, "uv.lock") || pyproject.includes("[tool.uv"))) return "uv";
  if (has(survey, "poetry.lock") || pyproject?.includes("[tool.poetry")) return "poetry";
  if (condaFile(survey)) return "conda";
  return has(survey, "requirements.txt") || isPackage(survey) ? "venv" : undefined;
}

/** Each is built inside the project and then called directly, since it is read-only by the time that it is used. */
export function environmentOf(python: Python, survey: Survey): { setup: string | undefined; interpreter: string } {
  const install = has(survey, "requirements.txt") ? "-r requirements.txt" : isPackage(survey) && "-e .";
  const interpreter = ".venv/bin/python";
  switch (python) {
    case "uv": {
      const sync = has(survey, "uv.lock") ? "uv sync --frozen" : has(survey, "pyproject.toml") && "uv sync";
      return { setup: sync || `uv venv${install ? ` && uv pip install ${install}` : ""}`, interpreter };
    }
    case "venv":
      return { setup: `python3 -m venv .venv${install ? ` && .venv/bin/pip install ${install}` : ""}`, interpreter };
    case "poetry":
      return { setup: "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", interpreter };
    case "conda": {
      const file = condaFile(survey);
      const fresh = `conda create --yes --prefix ./.conda python pip${install ? ` && .conda/bin/pip install ${install}` : ""}`;
      return {
        setup: file ? `conda env create --prefix ./.conda --file ${file}` : fresh,
        interpreter: ".conda/bin/python",
      };
    }
    case "system":
      return { setup: undefined, interpreter: "python3" };
  }
}
