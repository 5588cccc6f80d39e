import type { Settings } from "./config/settings.ts";
import type { Obstacle } from "./errors.ts";
import { isFailure, type Measurement } from "./measurement.ts";
import { editableBy } from "./scope.ts";
import { describeFailure } from "./verdict.ts";

/** A setup of this kind copies or compiles the project, so what it builds goes stale with each edit. */
export const BUILDS_THE_PROJECT =
  /\bpip3? install (?![^&;|]*(-e|--editable))([^&;|]* )?["']?\.(\[|["'\s]|$)|\b(make|cmake|ninja|tsc|(cargo|go|npm run) build|setup\.py (install|build))/;

/** What is allowed but probably not meant, for a person to hear before the night begins. */
export function adviceOn({ evaluation, setup, setupInputs }: Settings, files: string[]): string[] {
  const { edit, run, score } = evaluation;
  const piped = [run, score].find(
    (command) => command && /(?<!\|)\|(?!\|)/.test(command) && !command.includes("pipefail"),
  );
  return [
    !files.some(editableBy(edit)) &&
      `edit (${edit.join(", ")}) matches no committed file, so the agent can only add files.`,
    piped &&
      `"${piped}" has a pipe, which hides a crash of its first command. Drop it, as the log is kept anyway, or use bash -o pipefail -c '...'.`,
    setup &&
      setupInputs.length === 0 &&
      BUILDS_THE_PROJECT.test(setup) &&
      "setup seems to build the project itself, so it runs again for every candidate. If it need not, list what it depends on in setup-inputs.",
  ].filter((advice) => typeof advice === "string");
}

export function baselineObstacle(measurement: Measurement, sandbox: string): Obstacle {
  const failure = measurement.checks.find(isFailure);
  const log = measurement.failureLog;
  const fixes: [boolean, string][] = [
    [failure?.status === "timed-out", "Raise the evaluation's timeout, or shorten the run."],
    [
      failure?.kind === "metric",
      `Print "${failure?.name}: <number>" on a line of its own on standard output, or correct metric.`,
    ],
    [failure?.kind === "limit", "Correct the limit, or have the run report that number."],
    [/\bpython: (command )?not found/.test(log), 'Write "python3", or activate the environment that has "python".'],
    [
      sandbox !== "none" && /No such file|not found|ENOENT|No module named|Cannot find module/i.test(log),
      "The evaluation sees only committed files, the system and the tools on PATH. Commit what it needs, build it in setup, or name it in sandbox.read (untracked data or a .venv, say).",
    ],
    [
      /Read-only file system|EROFS/.test(log),
      "Have it write inside the project or /tmp, or name the folder in sandbox.copy (each run gets its own copy) or sandbox.write (a cache that runs share).",
    ],
  ];
  return {
    reason: `The baseline failed, so no agent was started on it: the ${failure ? describeFailure(failure) : "evaluation failed"}.`,
    fix: fixes.find(([applies]) => applies)?.[1] ?? "Correct the code and commit it, or correct the configuration.",
    log,
  };
}
