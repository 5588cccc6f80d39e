import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { expect, onTestFinished, test } from "vitest";
import { HEALTH_PATH } from "../../src/app/hosted/server.ts";
import { WEBHOOK_PATH } from "../../src/app/hosted/webhook.ts";
import { hostJson } from "../../src/cli/commands/status.ts";
import { EXIT } from "../../src/cli/session/drive.ts";
import { ROUTES } from "../../src/engine/dashboard/routes.ts";
import { statusJson } from "../../src/engine/report/status.ts";
import { VERBS } from "../../src/engine/task/steering/commands.ts";
import { serveRound } from "../../src/engine/work/tools/round-server.ts";
import { leased, taken } from "../support/decide.ts";
import { BUNDLE, scratchDir } from "../support/project.ts";
import { AT, baseline, started, stateOf } from "../support/records.ts";
import { STORED_VERSIONS, storedProject } from "../support/stored.ts";
import { action, commands, configKeys, STALE } from "./sources.ts";

// People's scripts and repositories rely on each line of surface.txt. A line may be added; one that goes breaks them.

const orDefault = (value) => (value === undefined || value === "" ? "" : ` = ${JSON.stringify(value)}`);

function typeOf(node) {
  const choices = node.enum ?? ("const" in node ? [node.const] : node.anyOf?.map(typeOf));
  const names = node.propertyNames?.enum;
  return names ? `object of ${names.join("|")}` : [choices ?? node.type].flat().join("|");
}

function pathsIn(value, above = "") {
  if (Array.isArray(value)) return value.flatMap((item) => pathsIn(item, `${above}[]`));
  if (typeof value !== "object" || !value) return [];
  return Object.entries(value).flatMap(([key, child]) => [`${above}.${key}`, ...pathsIn(child, `${above}.${key}`)]);
}

async function toolsOf(transport) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  const { tools } = await client.listTools();
  await client.close();
  return tools.map(({ name, inputSchema: { properties = {}, required = [] } }) => {
    const inputs = Object.entries(properties).map(
      ([key, node]) => `${key}${required.includes(key) ? "" : "?"}: ${typeOf(node)}`,
    );
    return `${name}(${inputs.join(", ")})`;
  });
}

async function roundTransport() {
  const round = { task: { settings: { agent: { trials: 1 } } } };
  const server = createServer((socket) => serveRound(socket, round, null));
  await once(server.listen(join(scratchDir(), "mcp.sock")), "listening");
  const socket = connect(server.address());
  onTestFinished(() => {
    socket.destroy();
    server.close();
  });
  // Both ends frame their messages alike.
  return new StdioServerTransport(socket, socket);
}

test("the public surface is as surface.txt has it", async () => {
  const project = storedProject(STORED_VERSIONS.at(-1));
  const mcp = new StdioClientTransport({ command: "node", args: [BUNDLE, "mcp"], cwd: project.dir, env: project.env });
  const asking = { type: "requested", at: AT, request: { kind: "intent", digest: "a" } };
  const planned = { ...baseline(), type: "refreshed", order: null, reason: "", summary: "", ideas: [] };
  const busy = stateOf(started(), baseline(), planned, leased, taken, asking);
  await project.cli("mcp", "install", "--host", "cursor");
  const statuses = [
    await project.status("--task", "local-1"),
    await project.status("--task", "local-2"),
    { ...statusJson(busy, []), host: hostJson({ thread: null }) },
  ];

  const surface = {
    command: commands().flatMap(({ usage, command }) => [
      usage,
      ...command.options.map(
        ({ flags, argChoices, defaultValue }) =>
          `${usage} ${flags}${argChoices ? ` ${argChoices.join("|")}` : ""}${orDefault(defaultValue)}`,
      ),
    ]),
    exit: Object.entries(EXIT).map(([meaning, code]) => `${code} ${meaning}`),
    comment: VERBS.map((verb) => `/loop ${verb}`),
    config: configKeys().map(
      ({ path, node, required }) => `${path}${required ? "" : "?"}: ${typeOf(node)}${orDefault(node.default)}`,
    ),
    "action input": Object.entries(action.inputs).map(
      ([name, input]) => `${name}${input.required ? "" : "?"}${orDefault(input.default)}`,
    ),
    "action output": Object.keys(action.outputs),
    "app route": [HEALTH_PATH, WEBHOOK_PATH],
    "dashboard route": [...ROUTES],
    "mcp tool": await toolsOf(mcp),
    "round's mcp tool": await toolsOf(await roundTransport()),
    "status --json": [...new Set(statuses.flatMap((status) => pathsIn(status)))],
  };
  const lines = Object.entries(surface).flatMap(([kind, items]) => items.sort().map((item) => `${kind}: ${item}\n`));
  await expect(lines.join(""), STALE).toMatchFileSnapshot("surface.txt");
});
