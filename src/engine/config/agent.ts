import { z } from "zod";
import { choice, command, duration, flag, list, NAMES_FIX, names, path, text, variable, whole } from "./fields.ts";
import { hostsSchema } from "./hosts.ts";
import { tuneSchema } from "./tune-space.ts";

export interface DriverFacts {
  /** Whether its model calls pass the gateway, where a budget in dollars or tokens is enforced. */
  isMetered: boolean;
  /** Whether the host can pursue a goal by itself, and whether it has a verifier of its own for that. */
  goals: "none" | "unverified" | "verified";
  /** The variables that hold its key or token. They go to this driver's program and to nothing else. */
  keys: string[];
}

/** What must be known of a driver before anything runs. `auto` tries the programs in this order. */
export const DRIVER_FACTS = {
  claude: {
    isMetered: true,
    goals: "unverified",
    keys: ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"],
  },
  codex: { isMetered: true, goals: "unverified", keys: ["OPENAI_API_KEY", "CODEX_API_KEY"] },
  gemini: { isMetered: true, goals: "none", keys: ["GEMINI_API_KEY", "GOOGLE_API_KEY"] },
  opencode: {
    isMetered: true,
    goals: "none",
    keys: ["OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"],
  },
  cursor: { isMetered: false, goals: "none", keys: ["CURSOR_API_KEY"] },
  flick: { isMetered: false, goals: "none", keys: [] },
  kunlun: { isMetered: false, goals: "verified", keys: [] },
  command: { isMetered: false, goals: "none", keys: [] },
  tune: { isMetered: true, goals: "none", keys: [] },
} satisfies Record<string, DriverFacts>;

export type DriverName = keyof typeof DRIVER_FACTS;
export const DRIVER_NAMES = Object.keys(DRIVER_FACTS) as DriverName[];
export const DRIVERS = ["auto", ...DRIVER_NAMES] as const;
export const MODEL_KEY_NAMES: string[] = [
  ...new Set(Object.values(DRIVER_FACTS).flatMap(({ keys }): string[] => keys)),
];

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
  driver: choice(DRIVERS)
    .default("auto")
    .describe(
      "The agent's program. `auto` takes `command` or `tune` if that key is set, and otherwise an installed one",
    ),
  command: command.optional().describe("For the `command` driver: the program, which gets the brief on standard input"),
  model: text("Write the model's name.").optional().describe("The model, by the program's name for it"),
  args: list(z.union([z.string(), z.number().transform(String)], "Write the argument in quotes."))
    .refine((args) => !ASKING_ARGUMENT.test(args.join(" ")), UNATTENDED_FIX)
    .default([])
    .describe("More arguments for the program"),
  env: names(variable, NAMES_FIX)
    .default([])
    .describe("Names of variables to pass to the agent. Their values are treated as secrets"),
  hosts: hostsSchema.describe(
    "Hosts that the agent may reach beyond its model's provider, such as `[api.example.org]`",
  ),
  "login-file": path
    .optional()
    .describe(
      "A login file, in JSON, which then wins over a key. For a driver with no usual one, it must be under your home folder",
    ),
  "permission-mode": text("Write the program's name for the mode.")
    .refine((mode) => !new RegExp(`^(${ASKING})$`, "i").test(mode), UNATTENDED_FIX)
    .optional()
    .describe("The program's own. One that would wait for a person is refused"),
  prices: z
    .strictObject({
      input: price.describe("Dollars for a million input tokens"),
      cached: price.optional().describe("Dollars for a million cached input tokens"),
      output: price.describe("Dollars for a million output tokens"),
    })
    .optional()
    .describe(
      "Dollars for a million tokens, in place of the model's list prices: `{ input: 1.25, cached: 0.125, output: 10 }`",
    ),
  timeout: duration.default("20m").describe("The whole window for a round's work"),
  "silence-timeout": duration.default("15m").describe("A program that prints nothing for this long is stopped"),
  "max-turns": whole(1).optional().describe("The most model replies. Not for `cursor`, `flick` or `kunlun`"),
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
    tune: tuneSchema.optional().describe("For the `tune` driver: what to search"),
    mode: choice(MODES)
      .default("headless")
      .describe("When a round's work is complete: after one turn, when the host says so, or when a verifier agrees"),
    "turn-timeout": duration.optional().describe("In a goal mode, when a turn is told to wrap up"),
    "token-budget": whole(1).optional().describe("The most tokens for one job of the agent"),
    trials: whole(0).default(3).describe("The most trial runs in a round"),
    "trial-timeout": duration.default("2m").describe("For each trial run"),
    "hold-devices": flag
      .optional()
      .describe("Whether the agent holds the evaluation's GPUs while it works, and can use them itself"),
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

/** Whether an optimiser chooses each round's values, with no agent to brief. */
export const isTuned = (agent: AgentSettings): boolean => driverOf(agent) === "tune";
