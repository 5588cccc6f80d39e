import { onTestFinished } from "vitest";
import { DUMMY_MODEL_KEY, type ModelScript, startModelServer } from "../rig/model-server.ts";
import { tools } from "../rig/tools.ts";
import { makeProject, writeFiles } from "../support/project.ts";

/** How to point one driver's program at the scripted server, and what it can do. Each file in agents/ exports one as `agent`. */
export interface AgentUnderTest {
  driver: string;
  /** The variable for its key, or null if it has none. */
  key: string | null;
  /** All but the key. `settings` go under `agent:`. */
  connect(url: string): { settings?: object; env?: Record<string, string> };
  /** A subscription login in place of the key. The server must see `token` in a header. Null if it has none. */
  login: ((token: string, url: string) => Login) | null;
  reports: "cost" | "tokens" | "nothing";
  /** Whether it tells of usage before it ends, so that a killed attempt's tokens are known. */
  streamsUsage: boolean;
  /** Whether an interrupted round goes on with the same conversation. */
  resumes: boolean;
  /** Whether `max-turns` stops it. */
  capsTurns: boolean;
  /** Whether it is given the round's MCP server. */
  mcp: boolean;
}

interface Login {
  /** Files under the person's home folder. */
  home?: Record<string, string>;
  env?: Record<string, string>;
  settings?: object;
}

export interface Options {
  /** Added under `agent:`. */
  agent?: object;
  /** Sign in with this subscription token, and no key. */
  token?: string;
  [key: string]: unknown;
}

/** A toy project whose agent is `subject`'s program, in the sandbox, talking to a model that follows `script`. */
export async function agentProject(subject: AgentUnderTest, script: ModelScript, options: Options = {}) {
  const { agent, token, ...config } = options;
  const server = await startModelServer(script);
  onTestFinished(server.stop);
  const { settings, env } = subject.connect(server.url);
  const login: Login | undefined = token
    ? subject.login?.(token, server.url)
    : { env: subject.key ? { [subject.key]: DUMMY_MODEL_KEY } : {} };
  const project = makeProject({
    ...config,
    agent: { driver: subject.driver, ...settings, ...login?.settings, ...agent },
    sandbox: { kind: "bubblewrap" },
  });
  Object.assign(project.env, env, login?.env, { PATH: `${tools.standIns}:${tools.agentsBin}:${project.env.PATH}` });
  writeFiles(project.home, login?.home ?? {});
  return { server, project };
}
