import { z } from "zod";
import { NO_USAGE } from "../../core/spend.ts";
import type { Driver } from "./driver.ts";
import { eventIn, failureKindOf } from "./output.ts";

const HEADLESS = ["-p", "--output-format", "stream-json", "--verbose", "--strict-mcp-config"];
// Unlike skipping permissions, this works as root. A tool that is not allowed is denied rather than asked about.
const PERMISSIONS = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash", "--permission-prompts", "none"];
const DEFAULTS = {
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  DISABLE_TELEMETRY: "1",
  DISABLE_AUTOUPDATER: "1",
  // A longer outage is waited out off the runner.
  CLAUDE_CODE_MAX_RETRIES: "4",
};

const resultSchema = z.object({
  type: z.literal("result"),
  subtype: z.string(),
  is_error: z.boolean(),
  result: z.string().default(""),
  api_error_status: z.number().nullish(),
  total_cost_usd: z.number().nonnegative().nullish(),
});

export const claude: Driver = {
  program: { name: "claude", install: "npm install -g @anthropic-ai/claude-code" },
  variables: [/^ANTHROPIC_/, /^CLAUDE_CODE_(MAX_RETRIES|USE_(BEDROCK|VERTEX|FOUNDRY))$/],
  login: {
    file: ".claude/.credentials.json",
    fix: "Set the secret ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`.",
    required: true,
  },
  async run(job) {
    const results: z.infer<typeof resultSchema>[] = [];
    const { model, args } = job.agent;
    await job.run({
      argv: ["claude", ...HEADLESS, ...PERMISSIONS, ...(model ? ["--model", model] : []), ...args],
      env: { ...DEFAULTS, ...job.env },
      stdin: job.prompt,
      onLine: (line) => results.push(...[eventIn(line, resultSchema) ?? []].flat()),
    });
    const result = results.at(-1);
    if (!result) return null;
    job.noteUsage({ ...NO_USAGE, usd: result.total_cost_usd ?? null });
    // A failed request also has the subtype "success", so only is_error tells.
    if (!result.is_error && result.subtype === "success") return { kind: "finished", note: result.result };
    return {
      kind: "failed",
      failure: failureKindOf(result.result, result.api_error_status),
      detail: result.result || result.subtype,
    };
  },
};
