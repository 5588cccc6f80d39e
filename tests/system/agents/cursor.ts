import type { AgentUnderTest } from "../agent-project.ts";

export const agent: AgentUnderTest = {
  driver: "cursor",
  key: "CURSOR_API_KEY",
  connect: (url) => ({
    settings: { model: "composer", env: ["STAND_IN_URL"], hosts: [url] },
    env: { STAND_IN_URL: url },
  }),
  login: (accessToken) => ({ home: { ".config/cursor/auth.json": JSON.stringify({ accessToken }) } }),
  meters: "nothing",
  resumes: true,
  capsTurns: false,
  mcp: true,
};
