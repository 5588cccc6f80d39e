import type { AgentUnderTest } from "../agent-project.ts";

export const agent: AgentUnderTest = {
  driver: "claude",
  key: "ANTHROPIC_API_KEY",
  connect: (url) => ({ env: { ANTHROPIC_BASE_URL: url } }),
  login: (accessToken) => ({
    home: {
      ".claude/.credentials.json": JSON.stringify({
        claudeAiOauth: { accessToken, expiresAt: Date.now() + 86_400_000, scopes: ["user:inference"] },
      }),
    },
  }),
  meters: "cost",
  resumes: true,
  capsTurns: true,
  mcp: true,
};
