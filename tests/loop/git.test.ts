import { chmodSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { byRound, makeGate, makeProject, openProject, toyConfig, writeFiles } from "../support/project.ts";

const COUNT_DOWN = "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt";

function refuse(project, pattern: string) {
  const hook = join(project.dir, ".git/hooks/pre-receive");
  writeFiles(project.dir, {
    ".git/hooks/pre-receive": `#!/bin/sh\ngrep -q '${pattern}' || exit 0\necho >> refusals\necho 'error: GH013: Changes must be made through a pull request.'; exit 1\n`,
  });
  chmodSync(hook, 0o755);
  return () => rmSync(hook);
}

test("the person's working tree, index and branch are not touched, and their changes are left out", async () => {
  const project = makeProject({ agent: COUNT_DOWN });
  writeFiles(project.dir, { staged: "x", "value.txt": "0\n" });
  project.git("add", "staged");
  const look = () => [
    project.git("rev-parse", "HEAD"),
    project.git("symbolic-ref", "HEAD"),
    ...[".git/index", ".git/config", "value.txt"].map((file) => readFileSync(join(project.dir, file), "hex")),
  ];
  const before = look();
  const task = await project.run(1);
  expect(task).toMatchObject({ baseline: 10, best: 9 });
  expect(task.out).toContain("without the uncommitted staged, value.txt");
  expect(look()).toEqual(before);
  expect(project.git("fsck", "--no-dangling")).toBe("");
});

test("a refused push blocks, names the rule, is not retried, and loses no work", async () => {
  const project = makeProject({ agent: `echo AGENT RAN; ${COUNT_DOWN}` });
  const allow = refuse(project, "refs/loopwright/");
  const task = await project.run(1);
  expect(task).toMatchObject({ code: 3, state: "blocked", rounds: [] });
  expect(task.reason).toContain("GH013: Changes must be made through a pull request.");
  expect(readFileSync(join(project.dir, ".git/refusals"), "utf8")).toBe("\n");

  allow();
  project.commit({ "README.md": "Meanwhile" });
  const resumed = await project.cli("resume", "--verbose");
  expect(resumed.out).not.toContain("[agent]");
  expect(await project.status()).toMatchObject({ state: "done", best: 9 });
});

test("when even the ledger is refused, the command says so", async () => {
  const project = makeProject();
  refuse(project, "loopwright");
  expect(await project.cli("run", "--goal", "Go")).toMatchObject({ code: 3, out: expect.stringContaining("GH013") });
});

test("a person's commit on the experiment branch stays, and is measured before anything is compared with it", async () => {
  const gate = makeGate();
  const project = makeProject({
    agent: byRound("echo 9 > value.txt", `${gate.wait}; echo 8 > value.txt`, "echo 7 > value.txt"),
  });
  await project.run(3, "--once");
  const running = project.start("resume");
  await vi.waitUntil(() => running.output().includes("round 2: agent"), 20_000);
  project.git("checkout", "--quiet", "--detach", "loopwright/task-local-1");
  const theirs = project.commit({ "value.txt": "5\n" });
  project.git("branch", "--force", "loopwright/task-local-1");
  gate.open();
  await running.done;
  const task = await project.status();
  expect(task).toMatchObject({
    head: theirs,
    baseline: 10,
    best: 5,
    rounds: [{ verdict: "kept" }, { verdict: "discarded" }, { verdict: "discarded" }],
  });
  expect(running.output()).toContain("People have pushed to the branch");
});

test("a task whose baseline failed goes on from the commit that fixes it", async () => {
  const project = makeProject({ agent: COUNT_DOWN, evaluation: { run: "sh evil.sh" } });
  const { head } = await project.run(1);
  project.commit({ ".github/loopwright.yml": toyConfig({ agent: COUNT_DOWN }) });
  expect((await project.cli("resume")).code).toBe(0);
  const task = await project.status();
  expect(task).toMatchObject({ task: "local-1", baseline: 10, best: 9 });
  expect(project.git("merge-base", head, task.branch)).toBe(head);
  expect(project.git("diff", "--name-only", `trunk...${task.branch}`)).toBe("value.txt");
});

async function expectBothToSay(project: ReturnType<typeof openProject>, cause: RegExp) {
  const [doctor, run] = [await project.cli("doctor", "--json"), await project.cli("run", "--goal", "Lower the loss")];
  expect(JSON.parse(doctor.out)).toMatchObject({
    ready: false,
    findings: expect.arrayContaining([expect.objectContaining({ text: expect.stringMatching(cause) })]),
  });
  expect(run).toMatchObject({ code: 2, out: expect.stringMatching(cause) });
  return /"git ([^"]+)"/.exec(run.out)?.[1].split(" ") ?? [];
}

test("doctor and run both name a sparse partial clone, and their fix works", async () => {
  const origin = makeProject({ agent: COUNT_DOWN, files: { "assets/large": "x" } });
  origin.git("config", "uploadpack.allowFilter", "true");
  origin.git("clone", "--quiet", "--filter=blob:none", "--sparse", `file://${origin.dir}`, "../sparse");
  const project = openProject(origin.root, join(origin.root, "sparse"));
  project.git("sparse-checkout", "set", ".github");
  project.git(...(await expectBothToSay(project, /partial clone that lacks 1 of/)));
  project.git("sparse-checkout", "set", ".github");
  expect(await project.run(1)).toMatchObject({ code: 0, best: 9 });
});

test("doctor and run both name a branch called loopwright, and their fix works", async () => {
  const project = makeProject({ agent: COUNT_DOWN });
  project.git("switch", "--quiet", "--create", "loopwright");
  project.git(...(await expectBothToSay(project, /A branch is called loopwright/)));
  expect(await project.run(1)).toMatchObject({ code: 0, best: 9 });
});
