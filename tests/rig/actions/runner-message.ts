import { randomUUID } from "node:crypto";
import type { Json } from "../http.ts";
import type { Job } from "./job.ts";
import { EXPRESSION } from "./workflow.ts";

export const NEW_JOB = 1;
export const CANCEL_JOB = 2;

/** Changes to the job's last step, which is the one that uses the action. */
export interface StepOverrides {
  with?: Record<string, string>;
  env?: Record<string, string>;
}

/** The framing between the runner's listener and its worker. */
export function frame(type: number, message: Json): Buffer {
  const body = Buffer.from(JSON.stringify(message), "utf16le");
  const header = Buffer.alloc(8);
  header.writeInt32LE(type, 0);
  header.writeInt32LE(body.length, 4);
  return Buffer.concat([header, body]);
}

/** The workflow's job as GitHub's service would send it. The runner evaluates the steps' expressions itself. */
export function jobMessage({ workflow, github, token, secrets }: Job, serviceUrl: string, last: StepOverrides): Json {
  const { job, jobId, document } = workflow;
  const hidden = { ...secrets, github_token: token, "system.github.token": token };
  const steps: Json[] = job.steps.map((step: Json) =>
    step === job.steps.at(-1)
      ? { ...step, with: { ...step.with, ...last.with }, env: { ...step.env, ...last.env } }
      : step,
  );
  return {
    messageType: "RunnerJobRequest",
    plan: { planId: randomUUID(), planType: "actions", version: 0 },
    timeline: { id: randomUUID() },
    jobId: randomUUID(),
    jobName: "__default",
    jobDisplayName: job.name ?? jobId,
    requestId: 1,
    fileTable: [`.github/workflows/${workflow.file}`],
    mask: [],
    workspace: {},
    resources: { endpoints: [connection(serviceUrl)] },
    variables: {
      "system.github.job": { value: jobId },
      "system.github.launch_endpoint": { value: serviceUrl },
      "system.github.results_endpoint": { value: serviceUrl },
      ...mapValues(hidden, (value) => ({ value, isSecret: true })),
    },
    contextData: mapValues(
      { github, inputs: github.event.inputs ?? {}, needs: {}, strategy: {}, matrix: null, vars: {} },
      contextData,
    ),
    environmentVariables: [document.env, job.env].filter(Boolean).map(mapping),
    steps: steps.map(stepMessage),
  };
}

function connection(url: string): Json {
  const part = (value: Json) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const unsignedJwt = `${part({ typ: "JWT", alg: "none" })}.${part({ exp: Math.floor(Date.now() / 1000) + 86_400 })}.`;
  return {
    name: "SystemVssConnection",
    url,
    authorization: { scheme: "OAuth", parameters: { AccessToken: unsignedJwt } },
    data: { FeedStreamUrl: `${url.replace("http", "ws")}/feed` },
  };
}

function stepMessage(step: Json, index: number): Json {
  const name = step.id ?? `__step${index}`;
  return {
    type: "action",
    id: randomUUID(),
    name,
    contextName: name,
    condition: step.if ? String(step.if).replace(EXPRESSION, "$1") : "success()",
    reference: reference(step.uses),
    inputs: mapping(step.uses ? step.with : { script: step.run, ...(step.shell && { shell: step.shell }) }),
    environment: mapping(step.env),
  };
}

function reference(uses: string | undefined): Json {
  if (!uses) return { type: "script" };
  if (uses.startsWith("./")) return { type: "repository", repositoryType: "self", path: uses };
  const [name, ref] = uses.split("@");
  return { type: "repository", repositoryType: "GitHub", name, ref };
}

function mapping(values: Record<string, unknown> = {}): Json {
  const map = Object.entries(values).map(([key, value]) => ({ Key: scalar(key), Value: scalar(String(value)) }));
  return { type: 2, map };
}

/** Text with expressions in it travels as one call of `format`. */
function scalar(text: string): Json {
  const parts = text.split(EXPRESSION);
  if (parts.length === 1) return { type: 0, lit: text };
  const operands = parts.map((part, index) => (index % 2 ? part : `'${part.replaceAll("'", "''")}'`));
  return { type: 3, expr: `format('${parts.map((_, index) => `{${index}}`).join("")}', ${operands.join(", ")})` };
}

function contextData(value: Json): Json {
  if (Array.isArray(value)) return { t: 1, a: value.map(contextData) };
  if (value === null || typeof value !== "object") return value;
  return { t: 2, d: Object.entries(value).map(([k, each]) => ({ k, v: contextData(each) })) };
}

function mapValues(object: Record<string, Json>, change: (value: Json) => Json): Record<string, Json> {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
}
