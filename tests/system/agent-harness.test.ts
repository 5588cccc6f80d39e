import { chmodSync, cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { BUNDLE, byRound, makeProject, ROOT, scratchDir, toyConfig, writeFiles } from "../support/project.ts";

const COUNT_DOWN = "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt";

test("rounds take queued ideas, people's first, and may suggest more", async () => {
  const project = makeProject({
    agent: `sed -n '/^## The idea/{n;n;p}'; ${COUNT_DOWN}; ${byRound("echo 'Hypothesis: it helps'; echo '- **Next:** Anneal'")}`,
  });
  await project.cli("run", "--goal", "Go", "--rounds", "3", "--no-run");
  const listing = await project.cli(
    "plan",
    "--add",
    "Warm up",
    "--add",
    "Mistake",
    "--add",
    "Add dropout",
    "--add",
    "warm up",
  );
  expect(listing.out).toMatch(/queued already[\s\S]*1 {2}Warm up\n +2 {2}Mistake\n +3 {2}Add dropout/);
  await project.cli("plan", "--remove", "2");
  expect(await project.cli("plan", "--remove", "2")).toMatchObject({ code: 2 });
  await project.cli("resume");
  expect(await project.status()).toMatchObject({
    todos: [],
    rounds: [{ idea: "Warm up" }, { idea: "Add dropout" }, { idea: "Anneal" }],
  });
  expect(JSON.parse(project.ledger("run-sets/run-001/record.json"))).toMatchObject({
    hypothesis: "it helps",
    todo: { id: 1 },
    driver: "command",
  });
});

test("the daily budget is shared by a repository's tasks, and waits for the next day", async () => {
  const project = makeProject({ agent: COUNT_DOWN, budget: { daily: { rounds: 2 } } });
  await project.run(1);
  const running = project.start("run", "--goal", "Go");
  await vi.waitUntil(() => running.output().includes("daily round budget is spent"), 30_000);
  const task = await project.status();
  running.child.kill("SIGINT");
  await running.done;
  expect(task).toMatchObject({
    state: "running",
    rounds: [{ number: 1 }],
    waitingUntil: expect.stringMatching(/T00:00:00/),
  });
});

test("the hour budget is passed down to the agent", async () => {
  const task = await makeProject({ agent: "sleep 60" }).run(5, "--hours", "0.001");
  expect(task).toMatchObject({ code: 0, reason: "hour budget spent", rounds: [], spent: { usd: null, tokens: null } });
});

test("a provider's limit is waited out and spends no round, and its transcript is kept", async () => {
  const project = makeProject({ agent: "echo 'Error: rate limit exceeded'; exit 1" });
  const running = project.start("run", "--goal", "Go");
  await vi.waitUntil(() => running.output().includes("Waiting until"), 30_000);
  const task = await project.status();
  running.child.kill("SIGINT");
  await running.done;
  expect(task).toMatchObject({
    state: "running",
    failure: "usage-limit",
    rounds: [],
    host: { driver: "command", state: "usage-limit" },
  });
  expect(project.git("grep", "-l", "rate limit exceeded", task.ledger, "--", "run-sets")).toMatch(
    /run-001\/attempts\/.*\.log/,
  );
});

/** Kills the harness while it evaluates the first candidate. */
async function interrupted() {
  const run = 'if [ "$HANG$(cat value.txt)" = yes9 ]; then sleep 60; fi; sh eval.sh';
  const project = makeProject({ agent: `echo AGENT RAN; ${COUNT_DOWN}`, evaluation: { run, env: "HANG" } });
  project.env.HANG = "yes";
  const running = project.start("run", "--goal", "Go", "--rounds", "1");
  await vi.waitUntil(() => running.output().includes("round 1: evaluating"), 30_000);
  running.child.kill("SIGKILL");
  await running.done;
  project.env.HANG = "no";
  return project;
}

test("work that the agent finished before a kill is not paid for again", async () => {
  const project = await interrupted();
  expect((await project.cli("resume", "--verbose")).out).not.toContain("[agent]");
  expect(await project.status()).toMatchObject({ best: 9, rounds: [{ idea: "AGENT RAN" }], host: null });
});

test("it is refused if the intent has changed meanwhile", async () => {
  const project = await interrupted();
  project.git("checkout", "--quiet", "loopwright/ledger/local-1");
  project.commit({ "INTENT.md": "Something else" });
  project.git("checkout", "--quiet", "trunk");
  expect(await project.cli("resume")).toMatchObject({
    code: 3,
    out: expect.stringContaining("The intent has changed"),
  });
  expect((await project.cli("resume", "--verbose")).out).toContain("[agent]");
});

test("resume takes in new agent settings, keeps a driver that was chosen, and never a new evaluation", async () => {
  const project = makeProject({ agent: { driver: "claude", command: COUNT_DOWN } });
  await project.run(2, "--agent", "command", "--once");
  project.commit({
    ".github/loopwright.yml": toyConfig({
      agent: { driver: "claude", command: "echo 3 > value.txt" },
      evaluation: { run: "echo loss: 0" },
    }),
  });
  expect((await project.cli("resume")).out).toMatch(
    /agent and sandbox settings as they are now[\s\S]*keeps the code, setup and evaluation/,
  );
  expect((await project.status()).best).toBe(3);
});

test("inside a round, the command line changes no task, also with its variable unset", async () => {
  const commands = ["run --goal x", "resume --no-run --message x", "plan --add x", "mcp install --host claude"];
  const tries = commands.map((command) => `env -u LOOPWRIGHT_IN_ROUND node ${BUNDLE} ${command}; echo "exit $?"`);
  const project = makeProject({ agent: `${tries.join("; ")}; ${COUNT_DOWN}`, sandbox: { read: BUNDLE } });
  const task = await project.run(1);
  expect(project.ledger("run-sets/run-001/agent.log").match(/^exit \d/gm)).toEqual(Array(4).fill("exit 3"));
  expect(task).toMatchObject({ task: "local-1", todos: [], verdicts: ["kept"] });
});

test("auto picks the installed program that is signed in, says so, and stops a silent one on time", async () => {
  const bin = scratchDir();
  for (const tool of ["git", "sh", "bwrap", "cat", "sleep"]) symlinkSync(`/usr/bin/${tool}`, join(bin, tool));
  for (const name of ["claude", "gemini"]) {
    writeFiles(bin, { [name]: "#!/bin/sh\nexec sleep 60\n" });
    chmodSync(join(bin, name), 0o755);
  }
  const project = makeProject({ agent: { driver: "auto", "silence-timeout": "300ms" } });
  project.env.PATH = bin;
  expect(await project.run(1)).toMatchObject({
    code: 3,
    failure: "authentication",
    baseline: null,
    fix: expect.stringContaining("ANTHROPIC_API_KEY"),
  });
  project.env.GEMINI_API_KEY = "dummy-model-key";
  const task = await project.run(1);
  expect(task.out).toContain("picked gemini");
  expect(task).toMatchObject({
    code: 3,
    failure: "timeout",
    rounds: [],
    reason: expect.stringContaining("silent for 300ms"),
  });
});

test("a login that the gateway cannot hold is carried back when it is refreshed, masked, and never shown to the evaluation", async () => {
  const [old, fresh] = ["old-refresh-token-0123456789", "new-refresh-token-9876543210"];
  const bin = scratchDir();
  const result = JSON.stringify({ type: "result", is_error: false, result: "Done" });
  const refresh = `cd ~/.config/cursor; cat auth.json; echo '{"token": "${fresh}"}' | tee new; mv new auth.json`;
  writeFiles(bin, { cursor: `#!/bin/sh\necho 1 > value.txt\n${refresh}\necho '${result}'\n` });
  chmodSync(join(bin, "cursor"), 0o755);
  const project = makeProject({
    agent: { driver: "cursor", "login-file": "~/logins/cursor.json" },
    evaluation: { run: "! test -e ~/.config/cursor && sh eval.sh", review: false },
  });
  writeFiles(project.home, { "logins/cursor.json": `{"token": "${old}"}\n` });
  project.env.PATH = `${bin}:${project.env.PATH}`;
  expect((await project.run(1)).verdicts).toEqual(["kept"]);
  expect(readFileSync(join(project.home, "logins/cursor.json"), "utf8")).toContain(fresh);
  expect(project.ledger("run-sets/run-001/agent.log")).toContain('{"token": "***"}\n{"token": "***"}');
});

test("a metered program that finishes on an open network with no call through the gateway blocks the task", async () => {
  const bin = scratchDir();
  const result = JSON.stringify({ type: "result", subtype: "success", is_error: false, result: "Done" });
  writeFiles(bin, { claude: `#!/bin/sh\necho 1 > value.txt\necho '${result}'\n` });
  chmodSync(join(bin, "claude"), 0o755);
  const project = makeProject({ agent: { driver: "claude" }, sandbox: { network: true } });
  Object.assign(project.env, { PATH: `${bin}:${project.env.PATH}`, ANTHROPIC_API_KEY: "dummy-model-key" });
  expect(await project.run(2)).toMatchObject({ state: "blocked", failure: "unmetered", spent: { usd: null } });
});

test("a named login file keeps its place for a driver that has none of its own", async () => {
  const agent = { command: `grep -c token ~/.tool/auth.json && ${COUNT_DOWN}`, "login-file": "~/.tool/auth.json" };
  const project = makeProject({ agent, evaluation: { run: "! test -e ~/.tool && sh eval.sh" } });
  writeFiles(project.home, { ".tool/auth.json": '{"token": "a-refresh-token-0123456789"}' });
  expect((await project.run(1)).rounds).toMatchObject([{ verdict: "kept", idea: "1" }]);
});

test("the data-cleaning example ends when its checks pass", async () => {
  const project = makeProject();
  cpSync(join(ROOT, "examples/clean-data"), project.dir, { recursive: true });
  const config = readFileSync(join(project.dir, ".github/loopwright.yml"), "utf8");
  project.commit({
    "solution.mjs": readFileSync(join(ROOT, "tests/fixtures/clean-data-solution.mjs")),
    ".github/loopwright.yml": config.replace("driver: claude", "command: cp solution.mjs clean.mjs"),
  });
  const task = await project.run(3);
  expect(task, task.out).toMatchObject({ reason: "all checks pass", verdicts: ["kept"] });
});
