import type { AgentUnderTest } from "../agent-project.ts";

export const agent: AgentUnderTest = {
  driver: "kunlun",
  key: null,
  connect: (url) => ({ env: { KUNLUN_STAND_IN_URL: url } }),
  login: null,
  reports: "nothing",
  streamsUsage: false,
  resumes: false,
  capsTurns: false,
  mcp: true,
};
