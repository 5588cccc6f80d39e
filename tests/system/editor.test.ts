import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { tools } from "../rig/tools.ts";
import { folderWith, setUp } from "./init-project.ts";

const CONFIG = ".github/loopwright.yml";

test("the language server behind editors' YAML support finds the schema from what init wrote", async () => {
  const project = folderWith();
  await setUp(project);
  const home = join(tools.packages, "yaml-language-server");
  const rpc = createRequire(join(home, "package.json"))("vscode-jsonrpc/node");
  const server = spawn(process.execPath, [join(home, "bin/yaml-language-server"), "--stdio"], { env: project.env });
  onTestFinished(() => void server.kill());

  const connection = rpc.createMessageConnection(server.stdout, server.stdin);
  const problems = new Map();
  connection.onNotification("textDocument/publishDiagnostics", ({ uri, diagnostics }) => {
    const messages = diagnostics.map(({ message }) => message);
    problems.set(uri, messages);
  });
  // Left to itself, it would ask a public catalogue for schemas.
  connection.onRequest("workspace/configuration", ({ items }) =>
    items.map(({ section }) => (section === "yaml" ? { schemaStore: { enable: false } } : {})),
  );
  connection.listen();
  const rootUri = pathToFileURL(project.dir).href;
  await connection.sendRequest("initialize", { processId: null, rootUri, capabilities: {} });
  await connection.sendNotification("initialized", {});

  const open = async (path: string, text: string) => {
    const uri = `${rootUri}/${path}`;
    await connection.sendNotification("textDocument/didOpen", {
      textDocument: { uri, text, languageId: "yaml", version: 1 },
    });
    await expect.poll(() => problems.get(uri), { timeout: 60_000 }).toBeDefined();
    return problems.get(uri);
  };
  const text = project.read(CONFIG);
  expect(await open(CONFIG, text)).toEqual([]);
  expect(await open(".github/loopwright.yaml", `${text}runs_on: gpu\n`)).toEqual([expect.stringContaining("runs_on")]);

  const position = { line: text.split("\n").findIndex((line) => line.startsWith("runs-on:")), character: 1 };
  const hover = await connection.sendRequest("textDocument/hover", {
    textDocument: { uri: `${rootUri}/${CONFIG}` },
    position,
  });
  expect(hover.contents.value).toContain("The runner's labels");
});
