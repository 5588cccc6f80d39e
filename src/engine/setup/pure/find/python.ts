import { CONDA_FILES } from "../../doctor/pure/python.ts";
import type { Python } from "../installed/answers.ts";
import { has, type Survey } from "./survey.ts";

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
