import type { Obstacle } from "../base/errors.ts";
import { present, sentences } from "../base/text/blocks.ts";
import { GITHUB_TOKEN_NAMES } from "../base/text/secrets.ts";
import { listSome } from "../base/text/text.ts";
import { MODEL_KEY_NAMES } from "../config/agent.ts";
import { editableBy } from "../config/globs.ts";
import type { Settings } from "../config/settings.ts";
import { describeDenied, merged } from "../records/denied.ts";
import { describeFailure, isFailure, type Measurement } from "../records/measurement.ts";

/** A setup of this kind copies or compiles the project, so what it builds goes stale with each edit. */
export const BUILDS_THE_PROJECT =
  /\bpip3? install (?![^&;|]*(-e|--editable))([^&;|]* )?["']?\.(\[|["'\s]|$)|\b(make|cmake|ninja|tsc|(cargo|go|npm run) build|setup\.py (install|build))/;

/** What is allowed but probably not meant, for a person to hear before the night begins. */
export function adviceOn({ evaluation, setup, setupInputs }: Settings, files: string[]): string[] {
  const { edit } = evaluation;
  return present(
    !files.some(editableBy(edit)) &&
      `edit (${edit.join(", ")}) matches no committed file, so the agent can only add files.`,
    setup &&
      setupInputs.length === 0 &&
      BUILDS_THE_PROJECT.test(setup) &&
      "setup seems to build the project itself, so it runs again for every candidate. If it need not, list what it depends on in setup-inputs.",
  );
}

/** What the harness sets for itself, or what belongs to a person's shell. */
const NOT_FOR_A_RUN =
  /^(HOME|PWD|OLDPWD|TMPDIR|TERM|SHLVL|HOSTNAME|_|CI|(LOOPWRIGHT|GITHUB|RUNNER|ACTIONS|XDG|SSH|GIT)_\w+)$/;
/** Libraries that read variables which no error of theirs names. */
const LIBRARIES: [variables: RegExp, mark: RegExp][] = [
  [/^(HF|TRANSFORMERS|HUGGINGFACE)_/, /hugging\s?face|transformers/i],
  [/^WANDB_/, /wandb/i],
  [/^MLFLOW_/, /mlflow/i],
  [/^(AWS|S3)_/, /boto|s3fs/i],
  [/^KAGGLE_/, /kaggle/i],
  [/^NCCL_/, /nccl/i],
  [/^MUJOCO_/, /mujoco/i],
];

/** Of the variables that a failed command was not given, those that its log or its code points to. */
export function variablesMissed(unset: string[], log: string, code: string): string[] {
  const words = new Set(`${log}\n${code}`.match(/\b[A-Z][A-Z\d_]{2,}\b/g));
  const mayPass = (name: string) =>
    !NOT_FOR_A_RUN.test(name) && !GITHUB_TOKEN_NAMES.test(name) && !MODEL_KEY_NAMES.includes(name);
  const isMeant = (name: string) =>
    words.has(name) || LIBRARIES.some(([variables, mark]) => variables.test(name) && mark.test(log));
  return unset.filter((name) => mayPass(name) && isMeant(name)).slice(0, 5);
}

/** What a person can do about the first failure of their own commit, if its output shows that. */
export function baselineFix({ checks, failureLog: log, testbed: { sandbox } }: Measurement): string {
  const failure = checks.find(isFailure);
  const fixes: [boolean, string][] = [
    [failure?.status === "timed-out", "Raise the evaluation's timeout, or shorten the run."],
    [failure?.kind === "limit", "Correct the limit."],
    [/\bpython: (command )?not found/.test(log), 'Write "python3", or activate the environment that has "python".'],
    [
      sandbox !== "none" && /No such file|not found|ENOENT|No module named|Cannot find module/i.test(log),
      "The evaluation sees only committed files, the data that they name, the system and the tools on PATH. Commit what it needs, build it in setup, or name it in sandbox.read (untracked data or a .venv, say).",
    ],
    [
      /Read-only file system|EROFS/.test(log),
      "Have it write inside the project or /tmp, or name the folder in sandbox.copy (each run gets its own copy) or sandbox.write (a cache that runs share).",
    ],
  ];
  const { withheld = [] } = failure ?? {};
  const passOn =
    withheld.length > 0 &&
    `The evaluation does not get ${listSome(withheld)}, which this machine has set. If it needs that, add "env: [${withheld.join(", ")}]" to it.`;
  const denied = sentences(...merged(checks.map(({ denied }) => denied)).map(describeDenied));
  return sentences(denied, passOn, failure?.fix ?? (!denied && fixes.find(([applies]) => applies)?.[1]));
}

export function baselineObstacle(measurement: Measurement): Obstacle {
  const failure = measurement.checks.find(isFailure);
  return {
    reason: `The baseline failed, so no agent was started on it: the ${failure ? describeFailure(failure) : "evaluation failed"}.`,
    fix:
      baselineFix(measurement) ||
      sentences(
        "Correct the code and commit it, or correct the configuration.",
        measurement.testbed.sandbox !== "none" &&
          "If it works in your shell, it may need a folder or a port of this machine: name those in sandbox.read or sandbox.hosts.",
      ),
    log: measurement.failureLog,
  };
}
