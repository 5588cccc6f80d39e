import type { AgentUnderTest } from "../agent-project.ts";

export const agent: AgentUnderTest = {
  driver: "flick",
  key: null,
  connect: (url) => ({
    settings: { model: "AUTO", args: ["--duet-workspace", "toy"], env: ["STAND_IN_URL"], hosts: [url] },
    env: { STAND_IN_URL: url },
  }),
  login: null,
  meters: "nothing",
  resumes: false,
  capsTurns: false,
  mcp: false,
};
