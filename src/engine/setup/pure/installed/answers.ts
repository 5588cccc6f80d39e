import { z } from "zod";
import { DRIVERS } from "../../../config/agent.ts";
import { command, duration, glob, list, text, whole } from "../../../config/fields.ts";
import { readSchema } from "../../../config/numbers.ts";
import { POLICY_MODES } from "../../../config/policy.ts";
import { evaluationSchema } from "../../../config/schema.ts";

export const PYTHONS = ["uv", "venv", "poetry", "conda", "system"] as const;
export type Python = (typeof PYTHONS)[number];

export const EXECUTORS = ["local", "slurm", "ssh"] as const;

const texts = z.array(z.string());

/** What a person can say, by a flag or in answer to a question. */
export const answersSchema = z.object({
  objective: z.string(),
  run: z.string(),
  score: z.string(),
  metric: z.string(),
  direction: z.enum(["minimize", "maximize"]),
  edit: texts,
  timeout: z.string(),
  constraints: texts,
  quirks: texts,
  rules: texts,
  gpus: z.number(),
  runsOn: texts,
  executor: z.enum(EXECUTORS),
  partition: z.string(),
  sbatch: texts,
  host: texts,
  prelude: z.string(),
  checkout: z.string(),
  python: z.enum(PYTHONS),
  setup: z.string(),
  read: texts,
  env: texts,
  policy: z.enum(POLICY_MODES),
  mode: z.enum(["improve", "build"]),
  agent: z.enum(DRIVERS),
  agentCommand: z.string(),
  skillPack: z.string(),
  rounds: z.number(),
  hours: z.number(),
  usd: z.number(),
});
export type Answers = z.infer<typeof answersSchema>;

const { metric, direction, curves } = evaluationSchema.shape;

/** What an agent may propose. It has no key for a secret, a writable path, the sandbox, the policy or the budget. */
export const suggestionSchema = z
  .strictObject({
    setup: z.string().trim().optional(),
    run: command.optional(),
    short: command.optional(),
    score: command.optional(),
    metric,
    direction,
    read: readSchema.optional(),
    curves,
    edit: list(glob).optional(),
    protect: list(glob).default([]),
    guards: list(command).default([]),
    timeout: duration.optional(),
    gpus: whole(0).optional(),
    data: list(text("Write a path.")).default([]),
    doubts: list(text("Write a sentence.")).default([]),
  })
  .superRefine((suggestion, context) => {
    const needs = (key: keyof typeof suggestion, other: keyof typeof suggestion) => {
      if (suggestion[key] !== undefined && suggestion[other] === undefined)
        context.addIssue({ code: "custom", path: [other], message: `Add it: ${key} needs it.` });
    };
    needs("metric", "direction");
    needs("read", "metric");
    needs("short", "run");
    needs("run", "edit");
    // Only `short` is run in the proof, so it has to start every script that `run` starts.
    const { run = "", short } = suggestion;
    const untried = run.match(/[\w./-]+\.(?:py|sh|[cm]?js)\b/g)?.find((script) => short?.includes(script) === false);
    if (untried) context.addIssue({ code: "custom", path: ["short"], message: `Start ${untried} in it, as run does.` });
  });
export type Suggestion = z.infer<typeof suggestionSchema>;

/** The suggestion in an agent's answer, or what is wrong with that answer. */
export function checkSuggestion(answer: Record<string, unknown>): { suggestion: Suggestion } | { problem: string } {
  // Models write null for what they mean to leave out.
  const result = suggestionSchema.safeParse(JSON.parse(JSON.stringify(answer, (_, value) => value ?? undefined)));
  return result.success ? { suggestion: result.data } : { problem: z.prettifyError(result.error) };
}
