import { expect, onTestFinished, test } from "vitest";
import { projectFiles, startModelServer, tools, withLoopwright } from "../rig/index.ts";
import { makeProject } from "../support/project.ts";
import { openTask } from "./task.ts";

async function model(script) {
  const server = await startModelServer(script);
  onTestFinished(server.stop);
  return server;
}

test("the real claude makes a kept change to Fashion-MNIST, inside the sandbox", async () => {
  const server = await model([
    { bash: "sed -i 's/^MOMENTUM = .*/MOMENTUM = 0.9/' train.py; pwd; cat /proc/1/comm; git diff --stat; env" },
    { text: "Add momentum to SGD\n\nThe loss is still falling when training ends." },
  ]);
  const { ANTHROPIC_API_KEY: key, ...env } = server.env;
  const files = withLoopwright(projectFiles("examples/fashion-mnist"));
  const task = await openTask(
    { files, env, secrets: { ANTHROPIC_API_KEY: key }, path: [tools.agentsBin] },
    { body: "Raise the accuracy.\n\nrounds: 1" },
  );
  await task.label();

  const state = task.state();
  expect(state.recent, task.rig.report()).toMatchObject([{ verdict: "kept", idea: "Add momentum to SGD" }]);
  expect(state.incumbent.metric).toBeGreaterThan(state.baseline.metric + 0.05);
  expect(state.spent.usd).toBeGreaterThan(0);
  expect(task.rig.git("diff", `main...${task.branch}`)).toContain("+MOMENTUM = 0.9");
  expect(server.requests[0].prompt).toContain("Raise the accuracy.");
  const [seen] = server.requests[1].toolResults;
  expect(seen).toMatch(/^\/loopwright\/project\nbwrap\n train.py \| 2/);
  for (const token of task.rig.tokens) expect(seen).not.toContain(token);
  expect(task.rig.git("cat-file", "--batch-all-objects", "--batch").includes(key)).toBe(false);
});

test.each([
  [401, { state: "blocked", fix: expect.stringContaining("ANTHROPIC_API_KEY") }],
  [429, { state: "running" }],
])("a %i from the provider spends no round", async (status, expected) => {
  const server = await model([{ status }]);
  const project = makeProject({ agent: { driver: "claude" } });
  Object.assign(project.env, server.env, {
    PATH: `${tools.agentsBin}:${project.env.PATH}`,
    CLAUDE_CODE_MAX_RETRIES: "0",
  });
  const running = project.start("run", "--goal", "Go");
  await expect.poll(running.output, { timeout: 60_000 }).toMatch(/waiting until|is blocked/);
  const task = await project.status();
  running.child.kill("SIGINT");
  await running.done;
  expect(task).toMatchObject({ rounds: [], ...expected });
});
