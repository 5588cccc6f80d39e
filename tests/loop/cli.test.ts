import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeProject, scratchDir, toyConfig, writeFiles } from "../support/project.ts";

const COUNT_DOWN = "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt";

test("--once pauses; resume takes a message for one round and a new total", async () => {
  const project = makeProject({ agent: `grep -c 'Try dropout'; echo $LOOPWRIGHT_ROLE; ${COUNT_DOWN}` });
  expect(await project.run(2, "--once")).toMatchObject({ code: 0, state: "paused", verdicts: ["kept"] });
  await project.cli("resume", "--message", "Try dropout", "--no-run");
  expect((await project.status()).rounds).toHaveLength(1);
  await project.cli("resume");
  expect(await project.cli("resume")).toMatchObject({ code: 0, out: expect.stringContaining("resume --rounds 22") });
  await project.cli("resume", "--rounds", "3");
  expect((await project.status()).rounds.map(({ idea }) => idea)).toEqual(["0", "1", "0"]);
  expect(project.ledger("run-sets/run-001/agent.log")).toBe("0\npropose");
  expect(project.ledger("run-sets/run-002/report.md")).toContain("Try dropout");
});

test("tasks are numbered, also when they start together, and status finds each", async () => {
  const project = makeProject({ agent: COUNT_DOWN });
  writeFiles(project.root, { "goal.md": Buffer.from("\uFEFF# From a file\r\nrounds: 1\r\n", "utf16le") });
  await Promise.all([
    project.cli("run", "--intent", "../goal.md"),
    project.cli("--project-dir", project.dir, "run", "--intent", "../goal.md"),
  ]);
  project.git("branch", "loopwright/task-local-9");
  await project.run(2);
  expect(await project.status()).toMatchObject({ task: "local-10", best: 8 });
  for (const id of ["local-1", "local-2"])
    expect(await project.status("--task", id)).toMatchObject({ title: "From a file", best: 9 });
  expect((await project.cli("status", "--project-dir", project.dir)).out).toMatch(
    /2 {2}kept +8 .*loss went from 10 to 8/s,
  );
  expect((await project.cli("status", "--task", "1")).out).toContain('add "--task local-1"');
  expect((await project.cli("status", "--task", "10")).out).not.toContain("--task");
});

test("--dry-run writes nothing", async () => {
  const project = makeProject();
  expect(await project.cli("run", "--goal", "Go", "--dry-run")).toMatchObject({
    code: 0,
    out: expect.stringContaining("sh eval.sh"),
  });
  expect(project.git("for-each-ref", "--format=%(refname)")).toBe("refs/heads/trunk");
  expect(existsSync(join(project.home, ".cache"))).toBe(false);
});

test("bad input exits with 2, names the fix, and starts nothing", async () => {
  const project = makeProject();
  const refused = async (args: string[], message: string) =>
    expect(await project.cli(...args)).toEqual({ code: 2, out: expect.stringContaining(message) });
  await refused(["run"], "--goal");
  await refused(["run", "--goal", "Go", "--rounds", "1.5"], "Write a whole number from 1.");
  await refused(["run", "--goal", "Go", "--agent", "tune"], "needs agent.tune");
  await refused(["run", "--intent", "absent.md"], "cannot be read");
  await refused(["run", "--goal", "Go", "--project-dir", scratchDir()], "not in a git repository");
  await refused(["stats"], "Did you mean status?");
  await refused(["resume"], "has no task yet");
  await refused(["serve"], "Set APP_ID");
  project.commit({ ".github/loopwright.yml": toyConfig({ evaluation: { direction: "lower" } }) });
  await refused(
    ["run", "--goal", "Go"],
    '.github/loopwright.yml:10: evaluations.default.direction is "lower". Write "minimize" or "maximize".',
  );
  project.commit({
    ".github/loopwright.yml": toyConfig({
      agent: { tune: { file: "value.txt", parameters: { LR: { min: 0, max: 1 } } } },
    }),
  });
  await refused(["run", "--goal", "Go"], "LR");
  expect(project.git("for-each-ref", "--format=%(refname)")).toBe("refs/heads/trunk");
});

test("without bubblewrap, only the tune driver goes on", async () => {
  const bin = scratchDir();
  for (const tool of ["git", "sh", "cat"]) symlinkSync(`/usr/bin/${tool}`, join(bin, tool));
  const tune = { file: "p.json", parameters: { x: { min: 0, max: 1 } } };
  const project = makeProject({
    files: { "p.json": '{"x": 1}' },
    agent: { command: "true", tune },
    evaluation: { edit: "p.json" },
    sandbox: { kind: "auto" },
  });
  project.env.PATH = bin;
  const stopped = await project.run(1);
  expect(stopped).toMatchObject({ code: 3, baseline: null });
  // Under the kernel of Ubuntu 24.04 the advice is to load a profile too.
  expect(stopped.fix).toMatch(/apt install bubblewrap.*kind: none|install -y bubblewrap apparmor-profiles/);
  expect(await project.run(1, "--agent", "tune")).toMatchObject({
    code: 0,
    out: expect.stringContaining("Note: No sandbox"),
  });
});

test("a missing agent or GPU blocks before the baseline", async () => {
  const bin = scratchDir();
  for (const tool of ["git", "sh", "bwrap"]) symlinkSync(`/usr/bin/${tool}`, join(bin, tool));
  for (const [toy, reason] of [
    [{ agent: { driver: "claude" } }, "not on PATH"],
    [{ evaluation: { gpus: 1 } }, "needs 1 GPU, and this machine shows 0"],
  ]) {
    const project = makeProject(toy);
    project.env.PATH = bin;
    expect(await project.run(1)).toMatchObject({ code: 3, baseline: null, reason: expect.stringContaining(reason) });
  }
});
