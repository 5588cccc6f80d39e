import { parseDocument } from "yaml";
import { z } from "zod";
import { CONFIG_PATHS } from "../../engine/config/file/parse.ts";
import { blocker, type Finding, note, ok, warning } from "../../engine/setup/doctor/pure/finding.ts";
import { SECRET_PREFIX } from "../../engine/setup/pure/installed/workflows.ts";
import { type Repository, unlessMissing } from "./client.ts";
import { listWorkflows, POLL_WORKFLOW, ROUND_WORKFLOW } from "./runs.ts";

const AREA = "github";
const WORKFLOWS = ".github/workflows";
export const ROUND_PATH = `${WORKFLOWS}/${ROUND_WORKFLOW}`;
export const CONTROL_PATH = `${WORKFLOWS}/loopwright-control.yml`;
const POLL_PATH = `${WORKFLOWS}/${POLL_WORKFLOW}`;
const PUSH = "Push what loopwright init writes to the default branch.";
const REFRESH = "Run loopwright init --refresh, and push.";
const WRITTEN = ["actions", "checks", "contents", "issues", "pull-requests"];
const LABEL_TEST = /contains\(\s*github\.event\.issue\.labels\.\*\.name,\s*'((?:[^']|'')*)'\s*\)/g;

const fields = z.record(z.string(), z.unknown()).nullish();
const permissions = z.union([z.string(), fields]);
const stepSchema = z.object({ uses: z.string().optional(), with: fields, env: fields });
const jobSchema = z.object({
  if: z.unknown().optional(),
  permissions,
  env: fields,
  steps: z.array(stepSchema).default([]),
});
const workflowSchema = z.object({ permissions, env: fields, jobs: z.record(z.string(), jobSchema) });

/** The step that runs Loopwright, with what its job and its workflow give it. */
interface OurStep {
  uses: string;
  condition: string;
  /** What its token may not write. Empty if the file does not tell. */
  lacks: string[];
  variables: string[];
}

/** Whether the default branch has the workflows that a task needs, as the configuration needs them. */
export async function workflowFindings(
  repository: Repository,
  { label, variables, bundle }: { label: string; variables: string[][]; bundle?: string },
): Promise<Finding[]> {
  const findings = (await listWorkflows(repository))
    .filter(({ path }) => path.startsWith(`${WORKFLOWS}/loopwright-`))
    .map(stateFinding);
  if ((await fileText(repository, CONFIG_PATHS[0])) === null && (await fileText(repository, CONFIG_PATHS[1])) === null)
    findings.push(blocker(AREA, `The default branch has no ${CONFIG_PATHS[0]}.`, PUSH));

  const control = await fileText(repository, CONTROL_PATH);
  if (control === null) findings.push(note(AREA, `There is no ${CONTROL_PATH}, so only a hosted app can start tasks.`));
  else findings.push(...(await stepFindings(CONTROL_PATH, control, "control", (step) => labelFindings(step, label))));

  const round = await fileText(repository, ROUND_PATH);
  if (round === null) return [...findings, blocker(AREA, `The default branch has no ${ROUND_PATH}.`, PUSH)];
  return [
    ...findings,
    ...(await stepFindings(ROUND_PATH, round, "round", async (step) => [
      ...(await bundleFindings(repository, step, bundle)),
      ...variableFindings(step, variables),
    ])),
  ];
}

function stateFinding({ path, state }: { path: string; state: string }): Finding {
  if (state === "active") return ok(AREA, `${path} is active.`);
  if (path === POLL_PATH) return ok(AREA, `${path} is off, and a task that starts turns it on.`);
  const report = path === ROUND_PATH || path === CONTROL_PATH ? blocker : warning;
  return report(AREA, `${path} is ${state.replace("_", ": ")}.`, "Enable it on the Actions tab.");
}

export async function fileText({ octokit, name }: Repository, path: string): Promise<string | null> {
  const reply = await unlessMissing(octokit.rest.repos.getContent({ ...name, path }));
  return reply && "content" in reply.data ? Buffer.from(reply.data.content, "base64").toString() : null;
}

async function stepFindings(
  path: string,
  text: string,
  mode: string,
  more: (step: OurStep) => Finding[] | Promise<Finding[]>,
): Promise<Finding[]> {
  const document = parseDocument(text);
  const workflow = document.errors.length === 0 && workflowSchema.safeParse(document.toJS()).data;
  if (!workflow) return [blocker(AREA, `${path} is not a valid workflow.`, `Correct it, or delete it. ${REFRESH}`)];
  const step = stepIn(workflow, mode);
  if (!step) return [note(AREA, `${path} has no step with "mode: ${mode}", so it was not checked.`)];
  const lacks = step.lacks.map((scope) => `${scope}: write`).join(", ");
  const fix = "Add that under the job's permissions, and push.";
  return [...(lacks ? [blocker(AREA, `The job's token in ${path} lacks ${lacks}.`, fix)] : []), ...(await more(step))];
}

function stepIn(workflow: z.infer<typeof workflowSchema>, mode: string): OurStep | null {
  for (const job of Object.values(workflow.jobs)) {
    const step = job.steps.find((it) => it.with?.mode === mode);
    if (!step) continue;
    // With no permissions the repository's default holds, and a token that is passed in has its own.
    const given = step.with?.["github-token"] ? null : (job.permissions ?? workflow.permissions);
    const mayWrite = (scope: string) =>
      !given || (typeof given === "string" ? given === "write-all" : given[scope] === "write");
    return {
      uses: step.uses ?? "",
      condition: String(job.if ?? ""),
      lacks: WRITTEN.filter((scope) => !mayWrite(scope)),
      variables: Object.keys({ ...workflow.env, ...job.env, ...step.env }),
    };
  }
  return null;
}

function labelFindings({ condition }: OurStep, label: string): Finding[] {
  const named = [...condition.matchAll(LABEL_TEST)].map(([, text = ""]) => text.replaceAll("''", "'"));
  if (named.length === 0 || named.some((text) => text.toLowerCase() === label.toLowerCase())) return [];
  const text = `${CONTROL_PATH} listens for the label "${named[0]}", and the configuration has "${label}".`;
  return [blocker(AREA, text, REFRESH)];
}

async function bundleFindings({ octokit, name }: Repository, { uses }: OurStep, local?: string): Promise<Finding[]> {
  const vendored = /^\.\/(.+?)\/?$/.exec(uses)?.[1];
  if (!vendored) return [];
  const path = `${vendored}/dist/loopwright.mjs`;
  const data = (await unlessMissing(octokit.rest.repos.getContent({ ...name, path })))?.data;
  if (data && "sha" in data) {
    const text =
      "The default branch has another version of the action than this checkout, and may not read its ledgers.";
    return local && local !== data.sha
      ? [warning(AREA, text, "Push what loopwright init --refresh wrote, or pull.")]
      : [];
  }
  const fix = `Many .gitignore files cover dist/. Run "git add --force ${vendored}", and push.`;
  return [blocker(AREA, `The default branch has no ${vendored}/dist/loopwright.mjs.`, fix)];
}

function variableFindings({ variables: passed }: OurStep, wanted: string[][]): Finding[] {
  const isPassed = (name: string) => passed.includes(name) || passed.includes(SECRET_PREFIX + name);
  const fix = "Unless the runner sets it, run loopwright init --refresh, and push.";
  return wanted
    .filter((names) => !names.some(isPassed))
    .map(([name]) => warning(AREA, `${ROUND_PATH} does not pass on ${name}.`, fix));
}
