import type { AgentUnderTest } from "../agent-project.ts";

export const agent: AgentUnderTest = {
  driver: "kunlun",
  key: null,
  connect: (url) => ({ settings: { hosts: [url] }, env: { KUNLUN_STAND_IN_URL: url } }),
  login: null,
  meters: "nothing",
  resumes: false,
  capsTurns: false,
  mcp: true,
};
