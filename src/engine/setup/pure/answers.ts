import { z } from "zod";
import { DRIVERS } from "../../config/drivers.ts";
import { POLICY_MODES } from "../../config/policy.ts";
import { PYTHONS } from "./python.ts";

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
