import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { makeProject, toyConfig } from "../support/project.ts";
import { agentProject, type Project } from "./agent-project.ts";
import { agent as claude } from "./agents/claude.ts";

/** A token of output costs a dollar. */
const PRICES = { input: 0, output: 1_000_000 };
const WAIT = { timeout: 180_000, interval: 100 };

/** A round is two requests, and each costs `usd`. */
const roundsAt =
  (usd: number) =>
  ({ toolResults }) => ({
    ...(toolResults.length > 0 ? { text: "Raise it" } : { bash: 'echo "11.$(date +%N)" > value.txt' }),
    usage: { outputTokens: usd },
  });

function begin(project: Project, ...args: string[]) {
  const running = project.start("run", "--goal", "Lower the loss", ...args);
  onTestFinished(async () => void (running.child.kill("SIGINT") && (await running.done)));
  return running;
}

test("with no budget.usd and $40 a round, a task says that it stops at $100, and does", async () => {
  const { project, server } = await agentProject(claude, roundsAt(20), { agent: { prices: PRICES } });
  const task = await project.run(50);
  expect(task.out.split("\n")[2]).toMatch(/stops at \$100\.00 of model cost, which is the default.*--usd/);
  expect(task).toMatchObject({ reason: "dollar budget spent", budget: { usd: 100 } });
  expect(task.spent.usd).toBe(20 * server.requests.length);
  // The request in flight is paid for.
  expect([100, 120]).toContain(task.spent.usd);
  expect(task.out).toContain("Go further with: loopwright resume --usd");
});

test("three tasks that start at once spend one daily budget between them", async () => {
  const options = { agent: { prices: PRICES }, budget: { daily: { usd: 10 } } };
  const { project, server } = await agentProject(claude, roundsAt(1), options);
  const tasks = [1, 2, 3].map(() => begin(project));
  await vi.waitUntil(() => tasks.every(({ output }) => output().includes("daily dollar budget is spent")), WAIT);
  const states = await Promise.all([1, 2, 3].map((number) => project.status("--task", `local-${number}`)));
  expect(states.reduce((sum, { spent }) => sum + spent.usd, 0)).toBe(server.requests.length);
  expect(server.requests.length).toBeGreaterThanOrEqual(10);
  expect(server.requests.length).toBeLessThanOrEqual(10 + tasks.length);
});

test("a killed task's reservation is freed at once, and what it spent is counted once", async () => {
  const script = [{ bash: "true", usage: { outputTokens: 3 } }, { hang: true } as const];
  const options = { agent: { prices: PRICES }, budget: { daily: { usd: 10 } } };
  const { project, server } = await agentProject(claude, script, options);
  const killed = begin(project);
  await vi.waitUntil(() => server.requests.length === 2, WAIT);
  const waiting = begin(project);
  await vi.waitUntil(() => waiting.output().includes("daily dollar budget is reserved"), WAIT);
  expect((await project.cli("status", "--task", "local-2")).out).toContain("daily dollar budget is reserved");

  killed.child.kill("SIGKILL");
  await vi.waitUntil(() => server.requests.length === 3, WAIT);
  const allowanceOf = (task: string) => JSON.parse(project.ledger("state.json", task)).lanes.leases[0].allowance.usd;
  expect(allowanceOf("local-2")).toBe(7);

  waiting.child.kill("SIGINT");
  await waiting.done;
  const resumed = project.start("resume", "--task", "local-1");
  onTestFinished(async () => void (resumed.child.kill("SIGINT") && (await resumed.done)));
  await vi.waitUntil(() => server.requests.length === 4, WAIT);
  expect(allowanceOf("local-1")).toBe(7);
});

test("local tasks that start at once keep to max-lanes, and all finish", async () => {
  const project = makeProject();
  const [log, gate] = ["log", "gate"].map((name) => join(project.root, name));
  const agent = `echo in >> ${log}; until [ -e ${gate} ]; do sleep 0.1; done; echo out >> ${log}; echo 11.$$ > value.txt`;
  project.commit({
    ".github/loopwright.yml": toyConfig({ agent, lanes: 2, "max-lanes": 2, sandbox: { kind: "none" } }),
  });
  const tasks = [1, 2, 3].map(() => begin(project, "--rounds", "2"));
  const lines = () => (existsSync(log) ? readFileSync(log, "utf8").trim().split("\n") : []);
  await vi.waitUntil(() => lines().length >= 2 && tasks.some(({ output }) => output().includes("max-lanes")), WAIT);
  writeFileSync(gate, "");
  for (const { done } of tasks)
    expect(await done).toMatchObject({ code: 0, out: expect.stringContaining("round budget spent") });
  let atWork = 0;
  const counts = lines().map((line) => {
    atWork += line === "in" ? 1 : -1;
    return atWork;
  });
  expect([counts.length, Math.max(...counts)]).toEqual([12, 2]);
});

test("the dream's agent counts towards the daily budget, and is not asked once that is spent", async () => {
  const script = (request) =>
    request.prompt.includes("## The inbox")
      ? { text: '{"operations": []}', usage: { outputTokens: 2 } }
      : roundsAt(1)(request);
  const { project, server } = await agentProject(claude, script, {
    agent: { prices: PRICES },
    budget: { daily: { usd: 8 } },
  });
  await project.run(1);
  await project.cli("dream");
  expect(JSON.parse(project.git("show", "loopwright/memory:spent.json"))).toMatchObject({
    spend: { usd: 2 },
    booked: { usd: 0 },
  });
  expect((await project.run(2)).spent.usd).toBe(4);
  const before = server.requests.length;
  expect((await project.cli("dream")).out).toContain("daily dollar budget is spent or reserved");
  expect(server.requests).toHaveLength(before);
});
