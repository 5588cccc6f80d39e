import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished, test } from "vitest";
import { LIMITS } from "../../src/engine/base/limits.ts";
import { BUNDLE, makeProject, ROOT, writeFiles } from "../support/project.ts";

async function connect(project) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(
    new StdioClientTransport({
      command: process.execPath,
      args: [BUNDLE, "mcp"],
      cwd: project.dir,
      env: project.env,
      stderr: "ignore",
    }),
  );
  onTestFinished(() => client.close());
  const call = async (name: string, input = {}) => {
    const result = await client.callTool({ name, arguments: input });
    return result.isError ? { error: result.content[0].text } : result.structuredContent;
  };
  return { client, call };
}

test("a real MCP client goes through claim and complete, and the harness gives the verdict", async () => {
  const project = makeProject({ agent: { driver: "claude" } });
  const { call } = await connect(project);
  expect(await call("should_run")).toMatchObject({ run: false, reason: expect.stringContaining("has no task yet") });
  await project.cli("run", "--goal", "Lower it", "--rounds", "3", "--no-run");
  expect(await call("should_run")).toMatchObject({ run: true });
  expect(await call("complete_task")).toEqual({ error: expect.stringContaining("Call claim_task first") });
  await call("add_todo", { text: "Halve it" });
  expect(await call("claim_task", { todo_id: 9 })).toEqual({ error: expect.stringContaining("no idea 9") });

  expect(await call("claim_task")).toMatchObject({
    status: "claimed",
    round: 1,
    todo: { text: "Halve it" },
    brief: expect.stringContaining("loss 10"),
  });
  expect(await call("list_todos")).toMatchObject({ todos: [{ claimed: true }] });
  expect(await (await connect(project)).call("claim_task")).toEqual({
    error: expect.stringContaining("Another process"),
  });
  writeFiles(project.dir, { "value.txt": "5\n", "notes.md": "Mine" });
  expect(await call("complete_task", { note: "Halve it", wait_seconds: 0 })).toMatchObject({ status: "evaluating" });
  expect(await call("complete_task")).toMatchObject({ verdict: "kept", metric: 5 });

  const { notebook } = await call("claim_task");
  expect(readFileSync(join(project.dir, ".git/loopwright/rounds/1/diff.patch"), "utf8")).toContain("-10\n+5");
  expect(readFileSync(join(project.dir, ".git/loopwright/history.tsv"), "utf8")).toContain("Halve it");
  writeFileSync(notebook, "Less is better\n");
  writeFiles(project.dir, { "value.txt": "7\n" });
  expect(await call("complete_task", { note: "It scored 0.1" })).toMatchObject({ verdict: "discarded", metric: 7 });
  expect((await call("claim_task")).brief).toContain("> Less is better");
  expect(await call("release_task")).toEqual({ released: true });
  expect(readdirSync(join(project.dir, ".git/loopwright"))).not.toContain("rounds");
  await call("claim_task");
  writeFiles(project.dir, { "eval.sh": "echo loss: 0" });
  expect(await call("complete_task")).toMatchObject({ round: 3, verdict: "rejected" });

  expect(await call("should_run")).toMatchObject({ run: false, reason: expect.stringContaining("round budget spent") });
  expect(await call("read_history", { search: "halve" })).toMatchObject({ rounds: [{ number: 1, verdict: "kept" }] });
  expect((await call("read_round", { round: 2 })).text).toContain("is worse than 5");
  expect((await call("read_round", { round: 2, part: "diff" })).text).toContain("-5\n+7");
  expect(await project.status()).toMatchObject({ best: 5, todos: [] });
  expect(readFileSync(join(project.dir, "value.txt"), "utf8")).toBe("7\n");
});

test("working changes are applied on top of what rounds have kept, and a client that leaves frees its claim", async () => {
  const files = {
    "value.txt": "10\n\n\n\n10\n",
    "eval.sh": "echo loss: $(($(head -n1 value.txt) + $(tail -n1 value.txt)))",
  };
  const project = makeProject({ files, agent: "sed -i 1s/10/1/ value.txt" });
  await project.run(5, "--once");
  const first = await connect(project);
  await first.call("claim_task");
  await first.client.close();
  const { call } = await connect(project);
  await call("claim_task");
  writeFiles(project.dir, { "value.txt": "10\n\n\n\n2\n" });
  expect(await call("complete_task")).toMatchObject({ round: 2, verdict: "kept", metric: 3 });
});

const IN_ROUND_AGENT = `
import { writeFileSync } from "node:fs";
import { Client } from "${ROOT}node_modules/@modelcontextprotocol/sdk/dist/esm/client/index.js";
import { StdioClientTransport } from "${ROOT}node_modules/@modelcontextprotocol/sdk/dist/esm/client/stdio.js";
const client = new Client({ name: "agent", version: "1" });
await client.connect(new StdioClientTransport({ command: process.execPath, args: ["${BUNDLE}", "mcp"], env: process.env }));
const seen = { tools: (await client.listTools()).tools.map(({ name }) => name).sort() };
const call = async (name, input = {}) => {
  const result = await client.callTool({ name, arguments: input });
  return result.isError ? "refused" : result.structuredContent;
};
for (const name of ["claim_task", "complete_task", "add_todo", "should_run"]) seen[name] = await call(name, { text: "x" });
writeFileSync("value.txt", "1");
seen.trials = [await call("trial_run"), await call("trial_run", { command: "echo $DATA_KEY $LOOPWRIGHT_TRIAL; echo 0 > value.txt; sleep 60" }), await call("trial_run")];
writeFileSync("value.txt", "11");
console.error(JSON.stringify(seen));
await client.close();`;

test("a round's agent gets the read-only tools and short trials, and no trial is a verdict", async () => {
  const project = makeProject({
    files: { "agent.mjs": IN_ROUND_AGENT },
    agent: { command: "node agent.mjs", trials: 2, "trial-timeout": "2s" },
    evaluation: { env: "DATA_KEY" },
    sandbox: { read: ROOT },
  });
  project.env.DATA_KEY = "data-key-0123456789";
  const task = await project.run(1);
  expect(task, task.out).toMatchObject({ best: 10, rounds: [{ verdict: "discarded", metric: 11 }] });
  expect(JSON.parse(project.ledger("run-sets/run-001/agent.log"))).toMatchObject({
    tools: ["list_todos", "read_history", "read_round", "should_run", "trial_run"],
    claim_task: "refused",
    complete_task: "refused",
    add_todo: "refused",
    should_run: { run: false },
    trials: [{ output: "loss: 1\n", trialsLeft: 1 }, { ending: "timed out after 2s", output: "*** 1\n" }, "refused"],
  });
  expect(project.ledger("run-sets/run-001/trials.log")).toContain("loss: 1");
  expect(task.spent.hours * 3600).toBeGreaterThan(2);
});

const SENDER = `
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
const relay = spawn(process.env.LOOPWRIGHT_MCP);
relay.stdin.on("error", () => {});
const replies = createInterface({ input: relay.stdout })[Symbol.asyncIterator]();
let answered = 0;
for (let id = 1; id <= 20; id++) {
  relay.stdin.write(JSON.stringify({ jsonrpc: "2.0", id, method: "ping" }).padEnd(999_999) + "\\n");
  if (!(await replies.next()).done) answered++;
}
relay.stdin.end();
console.log(answered);`;

test("a connection that passes its limit is closed, and the round goes on", async () => {
  const project = makeProject({ files: { "send.mjs": SENDER }, agent: "echo 1 > value.txt; node send.mjs" });
  const { rounds, out } = await project.run(1);
  expect(rounds, out).toMatchObject([{ verdict: "kept", idea: `${LIMITS.toolRequestBytes / 1_000_000}` }]);
});
