import { z } from "zod";
import { DRIVERS, type DriverName } from "../drivers.ts";
import { tuneSchema } from "../tune/space.ts";
import { command, duration, list, NAMES_FIX, names, oneOf, path, text, variable, whole } from "./fields.ts";

const MODES = ["headless", "goal", "goal-pro"] as const;
/** The programs' names for modes that stop to ask. */
const ASKING = "ask|default|manual|plan|prompt|on-request|on-failure|untrusted|auto_edit";
const ASKING_ARGUMENT = new RegExp(
  `(^| )(--(permission-mode|approval-mode|ask-for-approval)[ =]|-a |approval_policy="?)(${ASKING})\\b`,
);
const UNATTENDED_FIX =
  "That mode waits for a person, and nobody is there. Remove it, and the driver picks one that does not.";

const price = z.number("Write dollars for a million tokens.").nonnegative("Write dollars for a million tokens.");

/** What any agent has, whatever its job. */
const program = {
  driver: z.enum(DRIVERS, oneOf(DRIVERS)).default("auto"),
  command: command.optional(),
  model: text("Write the model's name.").optional(),
  args: list(z.union([z.string(), z.number().transform(String)], "Write the argument in quotes."))
    .refine((args) => !ASKING_ARGUMENT.test(args.join(" ")), UNATTENDED_FIX)
    .default([]),
  env: names(variable, NAMES_FIX).default([]),
  "login-file": path.optional(),
  "permission-mode": text("Write the program's name for the mode.")
    .refine((mode) => !new RegExp(`^(${ASKING})$`, "i").test(mode), UNATTENDED_FIX)
    .optional(),
  prices: z.strictObject({ input: price, cached: price.optional(), output: price }).optional(),
  timeout: duration.default("20m"),
  "silence-timeout": duration.default("15m"),
  "max-turns": whole(1).optional(),
};

const needs = (keys: string[]) => (agent: { driver: string }, context: z.RefinementCtx) => {
  if (!keys.includes(agent.driver) || Object(agent)[agent.driver] !== undefined) return;
  context.addIssue({
    code: "custom",
    path: ["driver"],
    message: `Add the key ${agent.driver} beside it, which this driver needs.`,
  });
};

export const agentSchema = z
  .strictObject({
    ...program,
    tune: tuneSchema.optional(),
    mode: z.enum(MODES, oneOf(MODES)).default("headless"),
    "turn-timeout": duration.optional(),
    "token-budget": whole(1).optional(),
    trials: whole(0).default(3),
    "trial-timeout": duration.default("2m"),
  })
  .superRefine(needs(["command", "tune"]));

export const reviewerSchema = z
  .strictObject(program)
  .refine(({ driver }) => driver !== "tune", { path: ["driver"], message: "Choose a driver that can read code." })
  .superRefine(needs(["command"]));

export type AgentSettings = z.infer<typeof agentSchema>;

/** `auto` remains when only the machine can tell. */
export function driverOf(agent: AgentSettings): DriverName | "auto" {
  if (agent.driver !== "auto") return agent.driver;
  if (agent.command) return "command";
  return agent.tune ? "tune" : "auto";
}

/** The reviewer works for one turn, with no tools of ours. It is the proposing agent's program unless it is set. */
export function reviewerOf(settings: {
  agent: AgentSettings;
  reviewer?: z.infer<typeof reviewerSchema> | undefined;
}): AgentSettings {
  return {
    ...(settings.reviewer ?? settings.agent),
    mode: "headless",
    trials: 0,
    "trial-timeout": settings.agent["trial-timeout"],
  };
}
