import type { Writable } from "node:stream";
import { z } from "zod";
import { durationMs } from "../../base/duration.ts";
import { afterAwake } from "../../base/system/clock.ts";
import { readSkill } from "../../base/system/host.ts";
import { connectClaude } from "../connect/claude.ts";
import {
  type Driver,
  type DriverJob,
  eventIn,
  failureKindOf,
  type Outcome,
  option,
  TOOL_TIMEOUT_MS,
} from "./driver.ts";

const HEADLESS = ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"];
const DEFAULTS = {
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  DISABLE_TELEMETRY: "1",
  DISABLE_AUTOUPDATER: "1",
  // A longer outage is waited out off the runner.
  CLAUDE_CODE_MAX_RETRIES: "2",
};

const resultSchema = z.object({
  type: z.literal("result"),
  subtype: z.string(),
  is_error: z.boolean(),
  result: z.string().default(""),
  errors: z.array(z.string()).default([]),
  num_turns: z.number().default(1),
  api_error_status: z.number().nullish(),
  startup_failure_reason: z.string().nullish(),
});
type Result = z.infer<typeof resultSchema>;

const eventSchema = z.discriminatedUnion("type", [
  resultSchema,
  z.object({ type: z.literal("system"), subtype: z.literal("init"), session_id: z.string() }),
  z.object({ type: z.literal("user"), goal_not_met: z.literal(true) }),
  z.object({
    type: z.literal("rate_limit_event"),
    rate_limit_info: z.object({ status: z.literal("rejected"), resetsAt: z.number() }),
  }),
]);

export const claude: Driver = {
  program: { name: "claude", install: "npm install -g @anthropic-ai/claude-code" },
  variables: [
    /^ANTHROPIC_/,
    /^CLAUDE_CODE_(MAX_RETRIES|USE_(BEDROCK|VERTEX|FOUNDRY)|SKIP_(BEDROCK|VERTEX|FOUNDRY)_AUTH)$/,
    /^(AWS_(DEFAULT_)?REGION|CLOUD_ML_REGION|VERTEX_REGION_\w+|GOOGLE_CLOUD_PROJECT)$/,
  ],
  login: {
    file: ".claude/.credentials.json",
    fix: "Set the secret ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`. On Bedrock, Vertex or Foundry, set that cloud's credentials.",
    required: true,
  },
  connect: connectClaude,
  countsTurns: true,
  run: (job) => converse(job, job.thread),
};

async function converse(job: DriverJob, thread: string | null): Promise<Outcome | null> {
  const seen: { input?: Writable; result?: Result; resetAt?: Date } = {};
  const limit = job.agent.mode === "headless" ? undefined : job.agent["turn-timeout"];
  const wrapUp = userMessage(readSkill("wrap-up"));
  let cancelTimer = (): void => {};
  const beginTurn = () => {
    cancelTimer();
    // Claude Code reads the message after its next tool call, so nothing is cut short.
    if (limit) cancelTimer = afterAwake(durationMs(limit), () => seen.result || seen.input?.write(wrapUp));
  };

  const options = [...permissions(job), ...settings(job), ...option("--resume", thread), ...job.agent.args];
  await job.run({
    argv: ["claude", ...HEADLESS, ...options],
    env: { ...DEFAULTS, ...job.env },
    stdin(input) {
      seen.input = input;
      input.write(opening(job));
      if (!limit) input.end();
    },
    // Stream events repeat each message in fragments, and a secret that is split over fragments cannot be masked.
    omit: (line) => line.startsWith('{"type":"stream_event"'),
    onLine(line) {
      const event = eventIn(line, eventSchema);
      if (event?.type === "system") job.noteThread(event.session_id);
      if (event?.type === "user") job.noteState("goal not met yet");
      if (event?.type === "system" || event?.type === "user") beginTurn();
      if (event?.type === "rate_limit_event") seen.resetAt = new Date(event.rate_limit_info.resetsAt * 1000);
      // The brief of a goal asks for no reply, and gets an empty result of its own.
      if (event?.type === "result" && (event.is_error || event.num_turns > 0 || event.result !== "")) {
        seen.result = event;
        seen.input?.end();
      }
    },
  });
  cancelTimer();
  if (thread && seen.result?.startup_failure_reason === "resume_target_not_found") return converse(job, null);
  return seen.result ? answerOf(seen.result, seen.resetAt) : null;
}

/** Unlike skipping permissions, these flags work as root. A tool that is not allowed is denied rather than asked about. */
function permissions({ role, agent, mcp, folders }: DriverJob): string[] {
  const rights =
    role === "review"
      ? // Commands that only read, such as `git diff`, need no permission.
        ["--tools", "Bash,Read,Grep,Glob", "--permission-mode", "dontAsk"]
      : [
          "--allowedTools",
          mcp ? `Bash,mcp__${mcp.name}` : "Bash",
          "--permission-mode",
          agent["permission-mode"] ?? "acceptEdits",
        ];
  const added = [...folders.read, ...folders.write].flatMap((folder) => ["--add-dir", folder]);
  return [...rights, ...added, "--permission-prompts", "none"];
}

function settings({ agent, mcp }: DriverJob): string[] {
  // Without alwaysLoad the model has to search for a tool before it knows of it.
  const entry = mcp && { command: mcp.command, args: mcp.args, alwaysLoad: true, timeout: TOOL_TIMEOUT_MS };
  const servers = mcp && JSON.stringify({ mcpServers: { [mcp.name]: entry } });
  return [
    ...option("--mcp-config", servers),
    "--strict-mcp-config",
    // Without partial messages, a long reply would look like silence.
    "--include-partial-messages",
    ...option("--model", agent.model),
    ...option("--max-turns", agent["max-turns"]),
  ];
}

/** A goal's condition is too short to hold the brief, so the brief goes first, where the goal's judge sees it too. */
function opening({ agent, prompt, objective }: DriverJob): string {
  if (agent.mode === "headless") return userMessage(prompt);
  return userMessage(prompt, { shouldQuery: false }) + userMessage(`/goal ${objective}`);
}

const userMessage = (content: string, more = {}): string =>
  `${JSON.stringify({ type: "user", message: { role: "user", content }, ...more })}\n`;

function answerOf(result: Result, resetAt: Date | undefined): Outcome {
  // A failed request, a usage limit included, also has the subtype "success", so only is_error tells.
  // A result with no turns means that the goal was refused, which happens where hooks are turned off.
  if (!result.is_error && result.subtype === "success" && result.num_turns > 0)
    return { kind: "finished", note: result.result };
  const detail = result.result || result.errors.join(" ") || result.subtype;
  if (result.subtype === "error_max_turns") return { kind: "failed", failure: "turn-cap", detail };
  if (result.subtype === "error_max_budget_usd") return { kind: "failed", failure: "budget", detail };
  const failure = failureKindOf(detail, result.api_error_status);
  return { kind: "failed", failure, detail, resetAt: failure === "usage-limit" ? resetAt : undefined };
}
