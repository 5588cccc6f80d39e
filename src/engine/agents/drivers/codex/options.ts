import { PROVIDER } from "../../connect/codex.ts";
import { type DriverJob, TOOL_TIMEOUT_MS } from "../driver.ts";

export const NO_SANDBOX = "danger-full-access";

type Setting = string | number | boolean | string[] | { [key: string]: Setting | undefined };

/** The connection adds its address and its key. An outage is waited out off the runner. */
const OUR_PROVIDER: Setting = {
  env_http_headers: { "OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT" },
  wire_api: "responses",
  request_max_retries: 1,
  stream_max_retries: 2,
};

/** The mode of Codex's own sandbox. It is turned off inside ours, where it cannot start and every command would fail. */
export function sandboxOf({ isSandboxed, agent, role }: DriverJob): string {
  if (isSandboxed) return NO_SANDBOX;
  return agent["permission-mode"] ?? (role === "review" ? "read-only" : "workspace-write");
}

/** As arguments, settings outrank a project's own `.codex/config.toml`. The person's come last, and outrank ours. */
export function optionsFor(job: DriverJob): string[] {
  const { agent, mcp } = job;
  const settings: Record<string, Setting | undefined> = {
    model: agent.model,
    [`model_providers.${PROVIDER}`]: OUR_PROVIDER,
    approval_policy: "never",
    sandbox_mode: sandboxOf(job),
    "sandbox_workspace_write.writable_roots": sandboxOf(job) === "workspace-write" ? job.folders.write : undefined,
    // A login shell resets PATH on Debian, which would lose the project's environment and Codex's own tools.
    allow_login_shell: false,
    cli_auth_credentials_store: "file",
    check_for_update_on_startup: false,
    "analytics.enabled": false,
    "feedback.enabled": false,
    "features.plugins": false,
    "features.apps": false,
    // The gateway passes on no call for a picture.
    "features.image_generation": false,
    "features.unbounded_connection_retries": false,
    "features.shell_snapshot": false,
    // The gateway reads which model a call is for.
    "features.enable_request_compression": false,
    ...(mcp && {
      [`mcp_servers.${mcp.name}`]: {
        command: mcp.command,
        args: mcp.args,
        default_tools_approval_mode: "approve",
        // Codex would keep the tools out of the model's sight, for scripts to call. A script returns after 30 seconds,
        // and the model then pays for a turn each time that it looks whether its trial has ended.
        omit_tools_from: ["code_mode", "deferred"],
        // The harness limits a trial run itself.
        tool_timeout_sec: TOOL_TIMEOUT_MS / 1000,
      },
    }),
  };
  return [...pairsOf(settings).flatMap((pair) => ["-c", pair]), ...agent.args];
}

/** TOML, whose strings, numbers and lists are written as JSON's are. */
function pairsOf(table: Record<string, Setting | undefined>): string[] {
  return Object.entries(table).flatMap(([key, value]) => {
    if (value === undefined) return [];
    const isTable = typeof value === "object" && !Array.isArray(value);
    return `${key}=${isTable ? `{${pairsOf(value).join(",")}}` : JSON.stringify(value)}`;
  });
}
