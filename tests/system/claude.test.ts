import { expect, onTestFinished, test } from "vitest";
import { projectFiles, startModelServer, tools, withLoopwright } from "../rig/index.ts";
import { DUMMY_MODEL_KEY, type ModelRequest, type ModelTurn } from "../rig/model-server.ts";
import { agentProject, firstFailure } from "./agent-project.ts";
import { agent as claude } from "./agents/claude.ts";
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
  task.rig.holdRounds();
  await task.label();
  // It stops before the claim, which would only train again and again.
  while (task.state().progress.rounds < 1) await task.rig.stepRound();

  const state = task.state();
  expect(state.progress.recent, task.rig.report()).toMatchObject([{ verdict: "kept", idea: "Add momentum to SGD" }]);
  expect(state.branch.incumbent.metric).toBeGreaterThan(state.branch.baseline.metric + 0.05);
  expect(state.cost.spent.usd).toBeGreaterThan(0);
  expect(task.rig.git("diff", `main...${task.branch}`)).toContain("+MOMENTUM = 0.9");
  expect(server.requests[0].prompt).toContain("Raise the accuracy.");
  const [seen] = server.requests[1].toolResults;
  expect(seen).toMatch(/^\/loopwright\/project\nbwrap\n train.py \| 2/);
  for (const token of task.rig.tokens) expect(seen).not.toContain(token);
  expect(task.rig.git("cat-file", "--batch-all-objects", "--batch").includes(key)).toBe(false);
});

const isJudge = ({ tools }: ModelRequest) => tools.length === 0;
const isVerifier = ({ prompt }: ModelRequest) => prompt.includes("Another agent says");
const judgement = (ok: boolean, reason = "It is done") => ({ text: JSON.stringify({ ok, reason }) });
/** Each party has its own list, whose last turn repeats. */
const parties = (lists: Partial<Record<"agent" | "judge" | "verifier", ModelTurn[]>>) => (request: ModelRequest) => {
  const list = lists[isJudge(request) ? "judge" : isVerifier(request) ? "verifier" : "agent"];
  return list.length > 1 ? list.shift() : list[0];
};

test("a goal goes on until its judge is content, and the judge's tokens count", async () => {
  const script = parties({
    agent: [{ text: "I have a plan" }, { bash: "echo 5 > value.txt; env" }, { text: "Halve the value" }],
    judge: [judgement(false, "Nothing was edited"), judgement(true)],
  });
  const { project, server } = await agentProject(claude, script, { agent: { mode: "goal" } });
  const task = await project.run(1);

  expect(task.rounds, task.out).toMatchObject([{ verdict: "kept", idea: "Halve the value" }]);
  expect(server.requests.map(isJudge)).toEqual([false, true, false, false, true]);
  expect(server.requests[0].prompt).toMatch(/Lower the loss.*Goal set: One idea/s);
  expect(server.requests[2].prompt).toContain("Nothing was edited");
  expect(task.spent.tokens).toBe(5 * 120);
  const [environment] = server.requests[3].toolResults;
  expect(environment).toContain("LOOPWRIGHT_ROUND=1");
  expect(environment).not.toContain(DUMMY_MODEL_KEY);
  const transcript = project.git("grep", "-h", "", task.ledger, "--", "*agent.log");
  expect(transcript).toContain("I have a plan");
  expect(transcript).not.toContain("stream_event");
});

test("goal-pro hands the verifier's findings back to the same thread, and counts its cost once", async () => {
  const script = parties({
    agent: [{ bash: "echo 9 > value.txt" }, { text: "Halve it" }, { bash: "echo 5 > value.txt" }, { text: "Halve it" }],
    judge: [judgement(true)],
    verifier: [{ text: '{"pass": false, "findings": ["value.txt: 9 is not half."]}' }, { text: '{"pass": true}' }],
  });
  const { project, server } = await agentProject(claude, script, {
    agent: { mode: "goal-pro", model: "claude-haiku-4-5" },
  });
  const task = await project.run(1);

  expect(task.rounds, task.out).toMatchObject([{ verdict: "kept", metric: 5 }]);
  expect(server.requests.filter(isVerifier).map(({ body }) => body.messages.length)).toEqual([1, 1]);
  const rework = server.requests.find(({ prompt }) => prompt.includes("9 is not half"));
  expect(rework.toolResults).toHaveLength(1);
  expect(server.requests).toHaveLength(8);
  // That model's list prices are $1 and $5 for a million tokens.
  expect(task.spent).toMatchObject({ tokens: 8 * 120, usd: expect.closeTo((8 * (100 + 20 * 5)) / 1e6, 8) });
});

test("a goal's turn that outlasts turn-timeout is told to wrap up", async () => {
  const script = parties({
    agent: [{ bash: "echo 5 > value.txt; sleep 4" }, { text: "Halve the value" }],
    judge: [judgement(true)],
  });
  const { project, server } = await agentProject(claude, script, { agent: { mode: "goal", "turn-timeout": "3s" } });
  const task = await project.run(1);

  expect(task.rounds, task.out).toMatchObject([{ verdict: "kept", idea: "Halve the value" }]);
  expect(JSON.stringify(server.requests[1].body)).toContain("reached its time limit");
});

test("a goal stops at its token-budget", async () => {
  const agent = { mode: "goal", "token-budget": 200 };
  const { project } = await agentProject(claude, [{ bash: "sleep 0.5" }], { agent });
  expect(await firstFailure(project)).toMatchObject({ failure: "turn-cap", rounds: [] });
});

test("what is left of a dollar budget is passed down", async () => {
  const turn = { bash: "true", usage: { inputTokens: 10_000, outputTokens: 0 } };
  const options = { agent: { model: "claude-haiku-4-5" }, budget: { usd: 0.015 } };
  const { project, server } = await agentProject(claude, [turn], options);
  const task = await project.run(3);

  expect(task, task.out).toMatchObject({ state: "done", rounds: [], spent: { usd: expect.closeTo(0.02, 8) } });
  expect(server.requests).toHaveLength(2);
});

test("a subscription's usage limit is waited out until it resets", async () => {
  const resetSeconds = Math.floor(Date.now() / 1000) + 7200;
  const headers = {
    "anthropic-ratelimit-unified-status": "rejected",
    "anthropic-ratelimit-unified-reset": String(resetSeconds),
    "anthropic-ratelimit-unified-representative-claim": "five_hour",
  };
  const withToken = { ...claude, key: "CLAUDE_CODE_OAUTH_TOKEN" };
  const { project } = await agentProject(withToken, [{ status: 429, headers }]);
  expect(await firstFailure(project)).toMatchObject({
    failure: "usage-limit",
    waitingUntil: new Date(resetSeconds * 1000).toISOString(),
    rounds: [],
  });
});
