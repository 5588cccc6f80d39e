import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { byRound, makeProject, openProject, toyConfig, writeFiles } from "../support/project.ts";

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

test("a checked-out experiment branch is not moved under the person's feet", async () => {
  const project = makeProject({ agent: COUNT_DOWN });
  await project.run(2, "--once");
  project.git("checkout", "--quiet", "loopwright/task-local-1");
  expect(await project.cli("resume")).toMatchObject({
    code: 3,
    out: expect.stringContaining("Check out another branch"),
  });
  expect(project.git("status", "--porcelain")).toBe("");
});

test("a person's commit on the experiment branch stays, and is measured before anything is compared with it", async () => {
  const project = makeProject({
    agent: byRound("echo 9 > value.txt", "sleep 2; echo 8 > value.txt", "echo 7 > value.txt"),
  });
  await project.run(3, "--once");
  const running = project.start("resume");
  await vi.waitUntil(() => running.output().includes("round 2: agent"), 20_000);
  project.git("checkout", "--quiet", "--detach", "loopwright/task-local-1");
  const theirs = project.commit({ "value.txt": "5\n" });
  project.git("branch", "--force", "loopwright/task-local-1");
  await running.done;
  const task = await project.status();
  expect(task).toMatchObject({
    head: theirs,
    baseline: 10,
    best: 5,
    rounds: [{ verdict: "kept" }, { verdict: "discarded" }, { verdict: "discarded" }],
  });
  expect(running.output()).toContain("commits that people pushed");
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
  expect(said).toEqual(own.trimEnd().split("\n"));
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
