import { z } from "zod";
import { MODEL_KEY_NAMES } from "../../core/config/schema.ts";
import { oneLine } from "../../core/text/inert.ts";
import { shell, succeeded } from "../step.ts";
import { variablesFor } from "../variables.ts";
import type { Driver, Proposal } from "./driver.ts";
import { failureOf, runProgram } from "./program.ts";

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
const WANTED = [/^ANTHROPIC_/, /^CLAUDE_CODE_(OAUTH_TOKEN|MAX_RETRIES|USE_(BEDROCK|VERTEX|FOUNDRY))$/];
const KEY_FIX =
  "Set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`. On GitHub, add it as an Actions secret.";

const resultSchema = z.object({
  type: z.literal("result"),
  subtype: z.string(),
  is_error: z.boolean(),
  result: z.string().default(""),
  api_error_status: z.number().nullish(),
  total_cost_usd: z.number().nonnegative().nullish(),
});
type Result = z.infer<typeof resultSchema>;

export const claude: Driver = {
  async preflight(bench) {
    const env = variablesFor(bench.around.host, [...WANTED, ...bench.settings.agent.env]);
    const found = await bench.run({ role: "agent", argv: shell("command -v claude"), env, timeoutMs: 60_000 });
    if (!succeeded(found)) {
      return {
        reason: "The claude program is not on PATH.",
        fix: "Install it (npm install -g @anthropic-ai/claude-code), or choose another agent.driver.",
      };
    }
    // Without a sandbox the program can use its own stored login.
    const hasKey = Object.keys(env).some(
      (name) => MODEL_KEY_NAMES.includes(name) || name.startsWith("CLAUDE_CODE_USE_"),
    );
    return hasKey || bench.sandbox.kind === "none" ? null : { reason: "Claude Code has no key.", fix: KEY_FIX };
  },

  async propose(assignment) {
    const { bench, task } = assignment;
    const { model } = bench.settings.agent;
    const results: Result[] = [];
    const step = await runProgram(assignment, {
      argv: [
        ...["claude", ...HEADLESS, ...PERMISSIONS],
        ...(model ? ["--model", model] : []),
        ...(task.budget.usd === undefined
          ? []
          : ["--max-budget-usd", Math.max(0.0001, task.budget.usd - task.spent.usd).toFixed(4)]),
      ],
      wanted: WANTED,
      defaults: DEFAULTS,
      onStdout: (lines) => results.push(...resultsIn(lines)),
    });
    const result = results.at(-1);
    const proposal = result
      ? proposalOf({ ...result, result: bench.secrets.mask(result.result) })
      : failureOf(assignment, step);
    return { ...proposal, usd: result?.total_cost_usd ?? null, transcript: step.log };
  },
};

function resultsIn(lines: string): Result[] {
  return lines.split("\n").flatMap((line) => {
    try {
      return line.includes('"result"') ? [resultSchema.parse(JSON.parse(line))] : [];
    } catch {
      return [];
    }
  });
}

/** A failed request also has the subtype "success", so only `is_error` tells. */
function proposalOf({ subtype, is_error: isError, result, api_error_status: status }: Result): Proposal {
  if (!isError && subtype === "success") return { kind: "finished", note: result };
  const failed = { kind: "failed", reason: `Claude Code failed: ${oneLine(result || subtype, 400)}` } as const;
  if (status === 401 || status === 403 || /\/login|invalid api key|credit balance/i.test(result)) {
    return { ...failed, failure: "authentication", fix: KEY_FIX };
  }
  if (status === 429 || /usage limit|hit your .*limit/i.test(result)) {
    return { ...failed, failure: "usage-limit", fix: "Raise the account's limit, or resume after it resets." };
  }
  if ((status ?? 0) >= 500 || /unable to connect|connection (error|refused)|timed out/i.test(result)) {
    return { ...failed, failure: "outage", fix: "Check that this machine can reach the model's provider." };
  }
  return { ...failed, failure: "error", fix: "Check agent.model and the budget." };
}
