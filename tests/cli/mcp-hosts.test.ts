import { execFileSync } from "node:child_process";
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { parse } from "jsonc-parser";
import { describe, expect, test } from "vitest";
import { installMcp, mcpRegistrations, uninstallMcp } from "../../src/cli/mcp-hosts/index.ts";
import { InputError } from "../../src/engine/base/errors.ts";
import { ROOT, scratchDir, writeFiles } from "../support/project.ts";

const STAND_IN = join(ROOT, "tests/rig/stand-ins/kunluncode");
const SERVER = { command: "loopwright", args: ["mcp"] };
const THEIRS = { command: "theirs", env: { TOKEN: "their-secret" } };

function setUp(host: string, files: Record<string, string> = {}) {
  const root = scratchDir();
  const projectDir = join(root, "project");
  mkdirSync(projectDir);
  writeFiles(projectDir, files);
  const env = {
    HOME: join(root, "home"),
    PATH: [join(root, "bin"), dirname(STAND_IN), dirname(process.execPath)].join(":"),
  };
  const target = { host, name: "loopwright", projectDir, env };
  return {
    root,
    projectDir,
    env,
    install: (changes = {}) => installMcp({ ...target, replace: false, server: SERVER, ...changes }),
    uninstall: () => uninstallMcp(target),
    states: async () => (await mcpRegistrations(projectDir, env)).map(({ state }) => state),
    text: (file: string) => readFileSync(join(projectDir, file), "utf8"),
  };
}

describe.each([
  ["claude", ".mcp.json", "mcpServers", SERVER],
  ["gemini", ".gemini/settings.json", "mcpServers", SERVER],
  ["cursor", ".cursor/mcp.json", "mcpServers", SERVER],
  ["opencode", "opencode.json", "mcp", { type: "local", command: ["loopwright", "mcp"] }],
])("%s", (host, file, section, entry) => {
  test("registering is safe to repeat, and uninstalling leaves no file", async () => {
    const { install, uninstall, states, text, projectDir } = setUp(host);
    expect(await install()).toContain(`Registered "loopwright" with ${host}, in ${file}.`);
    expect(await install()).toContain("already registered");
    expect(JSON.parse(text(file))).toEqual({ [section]: { loopwright: entry } });
    expect(await states()).toEqual(["ours"]);
    await uninstall();
    expect(existsSync(join(projectDir, file))).toBe(false);
    expect(await states()).toEqual([]);
    expect(await uninstall()).toContain("is not registered");
  });

  test("someone else's entry is replaced only on request, and comes back", async () => {
    const before = `// Ours.\n${JSON.stringify({ theme: "dark", [section]: { loopwright: THEIRS, other: {} } }, null, 4)}\n`;
    const { install, uninstall, text } = setUp(host, { [file]: before });
    await expect(install()).rejects.toThrow(/is not ours.*--replace/);
    await expect(uninstall()).rejects.toThrow("was not registered from here");
    expect(text(file)).toBe(before);
    await install({ replace: true });
    expect(parse(text(file))).toEqual({ theme: "dark", [section]: { loopwright: entry, other: {} } });
    await install({ server: { command: "newer", args: [] } });
    expect(await uninstall()).toContain("put back");
    expect(text(file)).toBe(before);
  });
});

test("a replaced entry is kept where only its owner can read it", async () => {
  const { install, root, env } = setUp("claude", {
    ".mcp.json": JSON.stringify({ mcpServers: { loopwright: THEIRS } }),
  });
  const state = join(root, "state");
  await install({ replace: true, env: { ...env, XDG_STATE_HOME: state } });
  const receipt = join(state, String(readdirSync(state, { recursive: true }).find((path) => path.includes(".json"))));
  expect(readFileSync(receipt, "utf8")).toContain("their-secret");
  expect(statSync(receipt).mode & 0o777).toBe(0o600);
});

test("an entry that a person has changed, broken or removed shows as such", async () => {
  const { install, uninstall, states, projectDir } = setUp("claude");
  await install();
  writeFiles(projectDir, { ".mcp.json": JSON.stringify({ mcpServers: { loopwright: THEIRS } }) });
  expect(await states()).toEqual(["changed"]);
  await expect(uninstall()).rejects.toThrow("has changed");
  await expect(install()).rejects.toThrow("--replace");
  writeFiles(projectDir, { ".mcp.json": "{" });
  expect(await states()).toEqual(["unreadable"]);
  rmSync(join(projectDir, ".mcp.json"));
  expect(await states()).toEqual(["gone"]);
  await uninstall();
  expect(await states()).toEqual([]);
});

test("a linked, private file with comments stays so", async () => {
  const { install, uninstall, text, projectDir } = setUp("opencode", { shared: '{\n\t// Why.\n\t"model": "m",\n}\n' });
  chmodSync(join(projectDir, "shared"), 0o600);
  symlinkSync("shared", join(projectDir, "opencode.jsonc"));
  await install();
  expect(text("shared")).toMatch(/\/\/ Why\.[\s\S]*\n\t\t"loopwright"/);
  await uninstall();
  expect(parse(text("shared"))).toEqual({ model: "m", mcp: {} });
  expect(lstatSync(join(projectDir, "opencode.jsonc")).isSymbolicLink()).toBe(true);
  expect(statSync(join(projectDir, "shared")).mode & 0o777).toBe(0o600);
});

test.each([
  [{}, '{\n"a": 1 1}', ".mcp.json:2: this is not valid JSON"],
  [{}, '{"mcpServers": []}', "mcpServers is not a table of servers"],
  [{}, '{"mcpServers": null}', "mcpServers is not a table of servers"],
  [{ host: "vim" }, "{}", "Write one of claude, codex"],
  [{ name: "../x" }, "{}", "letters, digits"],
  [{ host: "codex", env: { PATH: "/nowhere", HOME: "/nowhere" } }, "{}", "The codex program is not on PATH"],
])("%o with %j is refused", async (changes, content, words) => {
  const { install, text, states } = setUp("claude", { ".mcp.json": content });
  const error = await install(changes).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toContain(words);
  expect(text(".mcp.json")).toBe(content);
  expect(await states()).toEqual([]);
});

describe("a host with global entries", () => {
  const theirs = [{ name: "loopwright", command: "theirs", args: ["a", "b"] }];
  function withTheirs(entries: object[] = theirs) {
    const setup = setUp("kunlun");
    writeFiles(setup.env.HOME, { ".kunlun-stand-in/mcp": JSON.stringify(entries) });
    const listed = () =>
      JSON.parse(String(execFileSync(STAND_IN, ["config", "get", "mcp_servers"], { env: setup.env })));
    const wrap = (script: string) => {
      writeFiles(setup.root, { "bin/kunluncode": `#!/bin/sh\n${script}\nexec ${STAND_IN} "$@"\n` });
      chmodSync(join(setup.root, "bin/kunluncode"), 0o755);
    };
    return { ...setup, listed, wrap };
  }

  test("gets its old entry back when adding fails after the removal", async () => {
    const { install, listed, states } = withTheirs();
    await expect(install({ replace: true, server: { command: "", args: [] } })).rejects.toThrow(/is empty.*as it was/);
    expect(listed()).toEqual(theirs);
    expect(await states()).toEqual([]);
  });

  test("gets it back by uninstalling when putting it back failed too", async () => {
    const { install, uninstall, listed, wrap } = withTheirs();
    wrap('[ "$2" != add ] || exit 1');
    await expect(install({ replace: true })).rejects.toThrow("then uninstall");
    expect(listed()).toEqual([]);
    wrap("");
    await uninstall();
    expect(listed()).toEqual(theirs);
  });

  test("keeps an entry that could not be put back", async () => {
    const entries = [{ name: "loopwright", ...THEIRS }];
    const { install, listed } = withTheirs(entries);
    await expect(install({ replace: true })).rejects.toThrow("could not be put back");
    expect(listed()).toEqual(entries);
  });

  test("does not lose another project's entry unasked", async () => {
    const { install, root, projectDir, states } = withTheirs([]);
    await install();
    await expect(install({ projectDir: root, server: { command: "x", args: [] } })).rejects.toThrow(
      `serves ${projectDir}`,
    );
    expect(await states()).toEqual(["ours"]);
  });

  test("is not started for a status unless we registered there", async () => {
    const { states, wrap, root } = withTheirs();
    wrap(`: > ${root}/started`);
    expect(await states()).toEqual([]);
    expect(existsSync(join(root, "started"))).toBe(false);
  });
});
