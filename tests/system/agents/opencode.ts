import type { AgentUnderTest } from "../agent-project.ts";

export const agent: AgentUnderTest = {
  driver: "opencode",
  key: "OPENCODE_API_KEY",
  connect(url) {
    const options = { baseURL: `${url}/v1` };
    const mock = { npm: "@ai-sdk/openai-compatible", env: ["OPENCODE_API_KEY"], options, models: { m: {} } };
    return { settings: { model: "mock/m" }, env: { OPENCODE_CONFIG_CONTENT: JSON.stringify({ provider: { mock } }) } };
  },
  login: (key) => ({ home: { ".local/share/opencode/auth.json": JSON.stringify({ mock: { type: "api", key } }) } }),
  meters: "tokens",
  resumes: true,
  capsTurns: true,
  mcp: true,
  startsWithin: "20s",
};
