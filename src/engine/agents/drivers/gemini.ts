import { z } from "zod";
import { NOTES_FOLDER } from "../../records/refs.ts";
import { connectGemini } from "../connect/gemini.ts";
import {
  type Driver,
  type DriverJob,
  eventIn,
  failureInWords,
  failureKindOf,
  type Outcome,
  option,
  TOOL_TIMEOUT_MS,
} from "./driver.ts";

const EXIT = { authentication: 41, input: 42, turns: 53 };
/** For an account with no plan Gemini CLI gives up, or tries to enrol it in one, which the gateway does not pass on. */
const NO_LICENCE = /IneligibleTierError|Code Assist for individuals|:onboardUser/;
const READING_COMMANDS = ["git diff", "git status", "git log", "git show"];
const FILE_COMMANDS = ["cat", "grep", "ls"];
/** No setting lets its file tools into a project's .git folder. */
const USE_THE_SHELL = `Your file tools cannot open ${NOTES_FOLDER}/. Read there with the shell: ${FILE_COMMANDS.join(", ")}.`;
// Without NO_BROWSER, a login that has lapsed waits for a person.
const DEFAULTS = { NO_BROWSER: "true", GEMINI_CLI_NO_RELAUNCH: "true" };

const eventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("init"), session_id: z.string() }),
  z.object({ type: z.literal("message"), role: z.literal("assistant"), content: z.string() }),
  z.object({ type: z.literal("tool_use") }),
  z.object({ type: z.literal("tool_result") }),
  z.object({
    type: z.literal("result"),
    status: z.string(),
    error: z.object({ message: z.string() }).optional(),
  }),
]);

export const gemini: Driver = {
  program: { name: "gemini", install: "npm install -g @google/gemini-cli" },
  variables: [/^GOOGLE_((GEMINI|VERTEX)_BASE_URL|GENAI_USE_VERTEXAI|CLOUD_(PROJECT|LOCATION))$/],
  login: {
    file: ".gemini/oauth_creds.json",
    fix: "Set the secret GEMINI_API_KEY. A personal Google account can no longer sign in. With a Code Assist licence, run `gemini` on this machine, sign in, and set GOOGLE_CLOUD_PROJECT.",
    required: true,
  },
  connect: connectGemini,
  countsTurns: true,
  run(job) {
    job.writeHome(".gemini/settings.json", JSON.stringify(settingsOf(job)));
    return converse(job, job.thread);
  },
};

async function converse(job: DriverJob, thread: string | null): Promise<Outcome | null> {
  const { model, args, "permission-mode": mode = "yolo" } = job.agent;
  const seen: { note: string; started?: true; status?: string; error?: string | undefined } = { note: "" };
  const result = await job.run({
    argv: [
      "gemini",
      "--skip-trust",
      "-o",
      "stream-json",
      "--approval-mode",
      job.role === "review" ? "default" : mode,
      ...option("-m", model),
      ...option("--resume", thread),
      ...args,
    ],
    env: { ...DEFAULTS, ...job.env },
    stdin: job.folders.read.length > 0 ? `${job.prompt}\n${USE_THE_SHELL}\n` : job.prompt,
    onLine(line) {
      const event = eventIn(line, eventSchema);
      if (!event) return;
      seen.started = true;
      if (event.type === "init") job.noteThread(event.session_id);
      else if (event.type === "message") seen.note += event.content;
      else if (event.type === "result") {
        seen.status = event.status;
        seen.error = event.error?.message;
      } else seen.note = "";
    },
  });

  if (seen.status === "success") return { kind: "finished", note: seen.note };
  const { ending, log } = result;
  const code = ending.kind === "exited" ? ending.code : 0;
  if (thread && !seen.started && code === EXIT.input) return converse(job, null);
  if (code === EXIT.authentication)
    return { kind: "failed", failure: "authentication", detail: seen.error ?? log.trim().split("\n").at(-1) ?? "" };
  if (!seen.started && NO_LICENCE.test(log))
    return { kind: "failed", failure: "authentication", detail: "this Google account has no Code Assist licence" };
  if (seen.error === undefined) return seen.started ? null : failureInWords(result);
  if (code === EXIT.turns) return { kind: "failed", failure: "turn-cap", detail: seen.error };
  // Gemini exits with the HTTP status, and an exit code keeps only its lowest byte.
  const failure = failureKindOf(seen.error, code >= 400 - 256 ? code + 256 : null);
  return { kind: "failed", failure, detail: seen.error, resetAt: resetIn(seen.error) };
}

function settingsOf({ env, agent, role, mcp, folders }: DriverJob) {
  return {
    context: { includeDirectories: folders.write },
    security: {
      auth: {
        selectedType: env.GEMINI_API_KEY ? "gemini-api-key" : env.GOOGLE_API_KEY ? "vertex-ai" : "oauth-personal",
      },
      environmentVariableRedaction: { enabled: true, allowed: agent.env },
    },
    privacy: { usageStatisticsEnabled: false },
    // A longer outage is waited out off the runner.
    general: { enableAutoUpdate: false, enableAutoUpdateNotification: false, maxAttempts: 2 },
    model: { maxSessionTurns: agent["max-turns"] },
    ...(role === "review" && {
      tools: {
        allowed: [...READING_COMMANDS, ...(folders.read.length > 0 ? FILE_COMMANDS : [])].map(
          (command) => `run_shell_command(${command})`,
        ),
      },
    }),
    ...(mcp && {
      mcpServers: { [mcp.name]: { command: mcp.command, args: mcp.args, trust: true, timeout: TOOL_TIMEOUT_MS } },
    }),
  };
}

function resetIn(message: string): Date | undefined {
  const [, hours = 0, minutes = 0, seconds = 0] = /reset after (?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?/.exec(message) ?? [];
  const waitMs = ((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000;
  return waitMs > 0 ? new Date(Date.now() + waitMs) : undefined;
}
