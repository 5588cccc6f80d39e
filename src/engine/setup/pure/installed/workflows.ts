import { type Document, isMap, isScalar, isSeq, parseDocument, stringify, type YAMLMap } from "yaml";
import { durationMs } from "../../../base/duration.ts";
import type { Config } from "../../../config/schema.ts";
import { MLFLOW_LOGIN } from "../../../config/tracking.ts";
import { ACTION_FOLDER, type Choices } from "./manifest.ts";

/** A job's token lasts 24 hours. */
export const LONGEST_JOB_MINUTES = 1380;
const SETUP_MINUTES = 120;
const MARGIN_MINUTES = 30;
/** For an evaluator that an agent has yet to write: run and score, at the default timeout. */
const UNKNOWN_EVALUATION_MINUTES = 120;
/** Proposing, a repair, and a review or a plan. */
const AGENT_JOBS = 3;
/** The hosted app receives the events and keeps the time, so it needs only those that it dispatches. */
const APP_WORKFLOWS = ["loopwright-round.yml", "loopwright-dream.yml"];

/** A secret that is not set is an empty string. Under its own name, that would replace the runner's variable. */
export const SECRET_PREFIX = "LOOPWRIGHT_SECRET_";
/** The label as the control template's condition has it. */
const TEMPLATE_LABEL = "'research'";

const minutes = (duration: string): number => durationMs(duration) / 60_000;

/**
 * How long a job may need if every step runs to its timeout, and `ahead` evaluations get the device before its own.
 * Its own counts twice, for a repair or a pair.
 */
export function minutesNeeded({ agent, reviewer, setup, evaluations }: Config, ahead = 0): number {
  const each = Object.values(evaluations).map(
    ({ run, score, guards, holdout, timeout }) =>
      Math.max(1, [run, score, holdout, ...guards].filter(Boolean).length) * minutes(timeout),
  );
  const agents = AGENT_JOBS * Math.max(minutes(agent.timeout), minutes((reviewer ?? agent).timeout));
  const evaluation = each.length > 0 ? Math.max(...each) : UNKNOWN_EVALUATION_MINUTES;
  return Math.ceil(((setup ? SETUP_MINUTES : 0) + agents + (2 + ahead) * evaluation + MARGIN_MINUTES) / 10) * 10;
}

export const jobMinutes = (config: Config): number =>
  Math.min(minutesNeeded(config, config.lanes - 1), LONGEST_JOB_MINUTES);

/** The variables that the configuration names, which a job has to be given as secrets. */
export function namedSecrets({ agent, reviewer, evaluations }: Config, evaluates = true): string[] {
  const users = [agent, reviewer, ...(evaluates ? Object.values(evaluations) : [])];
  // GitHub refuses a secret with this prefix.
  return [...new Set(users.flatMap((user) => user?.env ?? []))].filter((name) => !/^GITHUB_/i.test(name));
}

/** A template as this repository needs it, or null if its hosting has no use for it. */
export function workflowFrom(name: string, template: string, config: Config, choices: Choices): string | null {
  if (choices.hosting === "app" && !APP_WORKFLOWS.includes(name)) return null;
  const document = parseDocument(template);
  if (choices.hosting === "app") document.deleteIn(["on", "schedule"]);
  const jobs = document.get("jobs");
  for (const { value: job } of isMap(jobs) ? jobs.items : []) {
    if (!isMap(job)) continue;
    for (const step of stepsOf(job).filter(isOurs)) fitStep(document, job, step, config);
    const condition = job.get("if", true);
    if (isScalar(condition))
      condition.value = String(condition.value).replaceAll(
        TEMPLATE_LABEL,
        () => `'${config.label.replaceAll("'", "''")}'`,
      );
    if (choices.action) usePublished(job, choices.action);
  }
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

function stepsOf(job: YAMLMap): YAMLMap[] {
  const steps = job.get("steps");
  return isSeq(steps) ? steps.items.filter((step) => isMap(step)) : [];
}

const isOurs = (step: YAMLMap): boolean => step.get("uses") === `./${ACTION_FOLDER}`;

function fitStep(document: Document, job: YAMLMap, step: YAMLMap, config: Config): void {
  const evaluates = step.getIn(["with", "mode"]) === "round";
  if (evaluates) {
    job.set("timeout-minutes", jobMinutes(config));
    step.setIn(["with", "job-minutes"], jobMinutes(config));
  }
  const env = step.get("env");
  // A step that is given no secret runs no agent.
  if (!isMap(env) || !String(env).includes("secrets.")) return;
  const names = new Set([...namedSecrets(config, evaluates), ...(evaluates && config.tracking ? MLFLOW_LOGIN : [])]);
  for (const name of [...names].filter((secret) => !env.has(SECRET_PREFIX + secret))) {
    const value = document.createNode(`\${{ secrets.${name} }}`);
    value.comment = " zizmor: ignore[secrets-outside-env]";
    env.set(SECRET_PREFIX + name, value);
  }
}

function usePublished(job: YAMLMap, action: string): void {
  const steps = job.get("steps");
  if (!isSeq(steps)) return;
  for (const step of stepsOf(job).filter(isOurs)) step.set("uses", action);
  steps.items = steps.items.filter((step) => !isMap(step) || step.getIn(["with", "sparse-checkout"]) !== ACTION_FOLDER);
}

export const FORM_PATH = ".github/ISSUE_TEMPLATE/loopwright.yml";

/** The issue form. Its labels must be names that `fieldsIn` knows. */
export function issueForm({ label, evaluations, budget }: Config, objective: string): string {
  const limit = (id: string, name: string, most: number | undefined, placeholder: string) => ({
    type: "input",
    id,
    attributes: {
      label: name,
      description: most === undefined ? "A limit for this task." : `At most ${most}, which is also the default.`,
      placeholder,
    },
  });
  const form = {
    name: "Research task",
    description: "Have Loopwright try one idea a round towards a goal.",
    labels: [label],
    body: [
      {
        type: "markdown",
        attributes: { value: "If you have write access, submitting this starts the task, and spends its budget." },
      },
      {
        type: "textarea",
        id: "goal",
        attributes: { label: "Goal", description: "What should get better?", ...(objective && { value: objective }) },
        validations: { required: true },
      },
      {
        type: "textarea",
        id: "constraints",
        attributes: { label: "Constraints", description: "What must stay as it is, and what was tried already." },
      },
      {
        type: "dropdown",
        id: "evaluation",
        attributes: {
          label: "Evaluation",
          description: 'How a change is judged. With "new", an agent drafts an evaluator for you to approve.',
          options: [...new Set([...Object.keys(evaluations), "new"])],
        },
      },
      limit("rounds", "Rounds", budget.rounds, "10"),
      limit("hours", "Hours", budget.hours, "2 hours"),
      limit("usd", "Dollars", budget.usd, "$20"),
      limit("tokens", "Tokens", budget.tokens, "5M"),
    ],
  };
  // GitHub reads forms as YAML 1.1, where an unquoted "no" or "on" is no text.
  return stringify(form, { lineWidth: 0, version: "1.1" });
}
