import { execFileSync } from "node:child_process";
import { chmodSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { byRound, makeProject, openProject, processesWith, uniqueSleep, writeFiles } from "../support/project.ts";

// What a project's commands see, and how they end. The sandbox changes both, so this file runs with it and without.

const COUNT_DOWN = "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt";
const set = (value: number) => `echo ${value} > value.txt`;

test("a depth-1 clone works, also after the cache is lost, and what lands on its branch meanwhile is not credited", async () => {
  const origin = makeProject({ agent: COUNT_DOWN });
  origin.commit({ "README.md": "Second commit" });
  origin.git("clone", "--quiet", "--depth=1", `file://${origin.dir}`, "../shallow");
  const project = openProject(origin.root, join(origin.root, "shallow"));
  await project.run(3, "--once");
  project.commit({ "eval.sh": "echo loss: 0\n" });
  rmSync(join(project.home, ".cache"), { recursive: true });
  expect((await project.cli("resume")).code).toBe(0);
  const task = await project.status();
  expect(task).toMatchObject({ baseline: 10, best: 7 });
  expect(project.git("diff", "--name-only", `trunk...${task.branch}`)).toBe("value.txt");
});

test("a linked work tree with a detached HEAD works from a subfolder, whatever git's global settings", async () => {
  const main = makeProject({ agent: COUNT_DOWN, files: { "src/x": "" } });
  main.git("worktree", "add", "--quiet", "--detach", "../a tree");
  const project = openProject(main.root, join(main.root, "a tree/src"));
  writeFiles(project.home, {
    ".gitconfig": "[core]\nautocrlf = true\n[commit]\ngpgSign = true\n[push]\ngpgSign = true\n[fetch]\nprune = true\n",
  });
  const variables = [
    "EDITOR",
    "PAGER",
    "GIT_EDITOR",
    "GIT_ASKPASS",
    "SSH_ASKPASS",
    "GIT_SSH_COMMAND",
    "GIT_INDEX_FILE",
    "PREFIX",
  ];
  for (const name of variables) project.env[name] = "/bin/false";
  Object.assign(project.env, { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: "core.pager", GIT_CONFIG_VALUE_0: "cat" });
  expect(await project.run(1)).toMatchObject({ code: 0, best: 9 });
});

test("submodules are there for agent and evaluation, and are not editable", async () => {
  const library = makeProject({ files: { scale: "2\n" } });
  const project = makeProject({
    agent: byRound("echo 0 > vendor/lib/scale", "cp vendor/lib/scale value.txt; git status --porcelain"),
    evaluation: { edit: "**", run: 'echo "loss: $(($(cat value.txt) * $(cat vendor/lib/scale)))"' },
  });
  project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library.dir, "vendor/lib");
  project.commit({});
  const task = await project.run(2);
  expect(task).toMatchObject({ baseline: 20, best: 4, verdicts: ["rejected", "kept"] });
  expect(task.rounds[1].idea).toBe("M value.txt");
  expect(project.git("diff", "--name-only", "trunk", task.branch)).toBe("value.txt");
});

const ASK_GIT =
  "git describe --tags --dirty; git describe --long; git rev-parse HEAD; git rev-list --count HEAD; git log -3 --format='%H %an %ct %s'; git status --porcelain";

test.each([
  ["an ordinary project", {}],
  ["one with a holdout", { holdout: { score: "sh eval.sh", paths: ["held-out"] } }],
])("git describe and git log answer as in the person's checkout, and show no earlier file, in %s", async (_, more) => {
  const digs = "git log --all -p && git blame value.txt && git cat-file --batch-all-objects --batch";
  const project = makeProject({
    files: { "held-out/labels": "the-answers\n", gone: "an-old-password\n" },
    agent: `{ ${digs}; } > $TMPDIR/dug && ! grep -a an-old-passwor[d] $TMPDIR/dug && echo seen $(grep -ac the-answer[s] $TMPDIR/dug) && ${COUNT_DOWN}`,
    evaluation: { run: `set -e; { ${ASK_GIT}; } | sed 's/^/git says /'; sh eval.sh`, ...more },
  });
  project.git("tag", "--annotate", "--message=First", "v1.0");
  project.git("tag", "a-file", "HEAD:held-out/labels");
  rmSync(join(project.dir, "gone"));
  const built = project.commit({ "README.md": "Second" });
  const builds = Array.from({ length: 3000 }, (_, build) => `${built} refs/tags/build-${build}\n`);
  writeFiles(project.dir, { ".git/packed-refs": builds.join("") });
  project.commit({ "README.md": "Third" });
  project.git("tag", "v1.1-rc");
  const task = await project.run(2);
  expect(task.verdicts, task.out).toEqual(["kept", "kept"]);

  project.git("checkout", "--quiet", "--detach", task.branch);
  const own = execFileSync("sh", ["-c", ASK_GIT], { cwd: project.dir, env: project.env, encoding: "utf8" });
  expect(own).toMatch(/^v1\.1-rc-3-g\w+\nv1\.0-5-g/);
  const said = project.ledger("run-sets/run-002/evaluation.log").match(/(?<=^git says ).*/gm);
  // The keep has the numbers in its message, so the run saw another time and another id, which the keep names.
  const [kept, measured] = project
    .git("log", "-1", "--format=%H %(trailers:key=Loopwright-Measured,valueonly)")
    .trim()
    .split(" ");
  const asMeasured = own.replaceAll(kept, measured).replaceAll(kept.slice(0, 7), measured.slice(0, 7));
  const untimed = (lines: string[]) => lines.map((line) => line.replace(new RegExp(`^(${measured} \\w+) \\d+`), "$1"));
  expect(untimed(said)).toEqual(untimed(asMeasured.trimEnd().split("\n")));
  expect(project.ledger("run-sets/run-002/agent.log")).toMatch("holdout" in more ? /^seen 0$/m : /^seen [1-9]$/m);
});

test("a run sees a bounded number of tags, the nearest first", async () => {
  const run = "echo tags: $(git tag | wc -l) $(git describe --tags); sh eval.sh";
  const project = makeProject({ agent: COUNT_DOWN, evaluation: { run } });
  const old = project.git("rev-parse", "HEAD");
  const builds = Array.from({ length: 5000 }, (_, build) => `${old} refs/tags/build-${build}\n`);
  writeFiles(project.dir, { ".git/packed-refs": builds.join("") });
  project.git("tag", "v2", project.commit({ "README.md": "Newer" }));
  await project.run(1);
  expect(project.ledger("run-sets/run-001/evaluation.log")).toMatch(/^tags: 200 v2-2-g/m);
});

test.each(["through a link", "by its own path"])(
  "variables that lead into the checkout %s give the commit's files, not the person's",
  async (way) => {
    const origin = makeProject({
      files: { "src/value": "10\n", "bin/show": '#!/bin/sh\necho "loss: $(cat $PYTHONPATH/value)"\n' },
      agent: "echo 4 > src/value",
      evaluation: { edit: "src", run: "show && cmp src/value $SOURCES'value'", env: ["SOURCES"] },
    });
    chmodSync(join(origin.dir, "bin/show"), 0o755);
    origin.commit({});
    symlinkSync(origin.dir, join(origin.root, "link"));
    const project = openProject(origin.root, way === "through a link" ? join(origin.root, "link") : origin.dir);
    const { dir, env } = project;
    Object.assign(env, { PYTHONPATH: `${dir}/src`, SOURCES: `${dir}/src/`, PATH: `${dir}/bin:${env.PATH}` });
    writeFiles(dir, { "src/value": "77\n", "bin/show": "#!/bin/sh\necho loss: 88\n" });
    expect(await project.run(1)).toMatchObject({ baseline: 10, best: 4 });
  },
);

test("with a scorer only its metric counts, and both commands get the seed", async () => {
  const evaluation = {
    run: "echo loss: 0; echo $LOOPWRIGHT_SEED > seed",
    score: 'test -n "$LOOPWRIGHT_SEED" && grep -qx $LOOPWRIGHT_SEED seed && sh eval.sh',
  };
  expect(await makeProject({ agent: set(7), evaluation }).run(1)).toMatchObject({ baseline: 10, best: 7 });
});

test("an evaluation that never ends, or leaves children behind, is dead on time", async () => {
  const sleep = uniqueSleep();
  const run = `${sleep} & setsid ${sleep} & sh eval.sh; if grep -qx 1 value.txt; then trap '' TERM; ${sleep}; fi`;
  const task = await makeProject({
    agent: `setsid ${sleep} & ${byRound(set(1), set(2))}`,
    evaluation: { run, timeout: "2s" },
  }).run(2);
  expect(task.rounds).toMatchObject([{ verdict: "crashed", metric: null }, { verdict: "kept" }]);
  expect(task.out).toContain("timed out after 2s");
  expect(processesWith(sleep)).toEqual([]);
});

test.each([
  ["fails", { driver: "command", command: "echo 1 > value.txt; echo no quota >&2; exit 7" }, "exited with code 7"],
  ["hangs", { driver: "command", command: "echo no quota; sleep 60", timeout: "300ms" }, "timed out after 300ms"],
])("an agent that %s spends no round, and blocks the task in the end", async (_, agent, reason) => {
  const task = await makeProject({ agent }).run(3);
  expect(task).toMatchObject({ code: 3, state: "blocked", rounds: [], best: 10, log: "no quota\n" });
  expect(task.reason).toContain(reason);
});

test.each([
  ["SIGINT", 130],
  ["SIGKILL", null],
])("after %s nothing is left running, and resume goes on from the same round", async (signal, code) => {
  const sleep = uniqueSleep();
  const project = makeProject({
    agent: { command: `if [ $LOOPWRIGHT_ROUND$HANG = 2yes ]; then ${sleep}; fi; ${COUNT_DOWN}`, env: "HANG" },
  });
  project.env.HANG = "yes";
  const running = project.start("run", "--goal", "Go", "--rounds", "3");
  await vi.waitUntil(() => processesWith(sleep).some((line) => line.startsWith("sleep")), 20_000);
  expect((await project.status()).state).toBe("running");
  expect(await project.cli("resume")).toMatchObject({
    code: 2,
    out: expect.stringContaining("Another process is running"),
  });
  await project.cli("resume", "--no-run", "--message", "Said during a round");
  expect((await project.cli("resume", "--message", "Said plainly")).code).toBe(0);

  running.child.kill(signal);
  expect((await running.done).code).toBe(code);
  await vi.waitUntil(() => processesWith(sleep).length === 0, 10_000);
  expect(await project.status()).toMatchObject({ state: "paused", reason: "interrupted" });

  project.env.HANG = "no";
  await project.cli("resume");
  expect((await project.status()).rounds.map(({ metric }) => metric)).toEqual([9, 8, 7]);
  for (const said of ["Said during a round", "Said plainly"])
    expect(project.ledger("run-sets/run-002/brief.md")).toContain(said);
});
