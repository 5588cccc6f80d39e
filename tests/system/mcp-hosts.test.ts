import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { installMcp, mcpRegistrations, uninstallMcp } from "../../src/cli/mcp-hosts/index.ts";
import { tools } from "../rig/tools.ts";
import { makeProject, writeFiles } from "../support/project.ts";

const SERVER = { command: "/usr/bin/true", args: ["our-server"] };
const OFFLINE = {
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  OPENCODE_DISABLE_AUTOUPDATE: "1",
  OPENCODE_DISABLE_MODELS_FETCH: "1",
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
  npm_config_offline: "true",
};

function setUp(host: string) {
  const { dir, home, env: basics } = makeProject();
  const env = { ...basics, ...OFFLINE, PATH: `${tools.agentsBin}:${basics.PATH}` };
  writeFiles(home, {
    ".gemini/trustedFolders.json": JSON.stringify({ [dir]: "TRUST_FOLDER" }),
    ".gemini/settings.json": JSON.stringify({ privacy: { usageStatisticsEnabled: false } }),
  });
  const mcp = (...args: string[]) => {
    const options = { cwd: dir, env, encoding: "utf8", timeout: 60_000 } as const;
    const { stdout, stderr } = spawnSync(join(tools.agentsBin, host), ["mcp", ...args], options);
    return stdout + stderr;
  };
  return { mcp, target: { host, name: "loopwright", projectDir: dir, env } };
}

test.each(["claude", "codex", "gemini", "opencode"])(
  "the real %s lists the entry until it is removed",
  async (host) => {
    const { mcp, target } = setUp(host);
    await installMcp({ ...target, replace: false, server: SERVER });
    expect(mcp("list")).toMatch(/loopwright[\s\S]*our-server/);
    expect(await mcpRegistrations(target.projectDir, target.env)).toMatchObject([{ host, state: "ours" }]);
    await uninstallMcp(target);
    expect(mcp("list")).toMatch(/No MCP servers/i);
  },
);

test("the real codex gets a replaced entry back, with its variables", async () => {
  const { mcp, target } = setUp("codex");
  mcp("add", "loopwright", "--env", "TOKEN=a=b", "--", "theirs", "--flag");
  const before = mcp("get", "loopwright", "--json");
  expect(before).toContain('"TOKEN": "a=b"');
  await expect(installMcp({ ...target, replace: false, server: SERVER })).rejects.toThrow("--replace");
  await installMcp({ ...target, replace: true, server: SERVER });
  expect(mcp("get", "loopwright", "--json")).not.toContain("TOKEN");
  await uninstallMcp(target);
  expect(mcp("get", "loopwright", "--json")).toBe(before);
});
