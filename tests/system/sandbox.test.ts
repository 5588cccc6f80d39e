import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../rig/http.ts";
import { tools } from "../rig/index.ts";
import { BUNDLE, makeProject, toyConfig, writeFiles } from "../support/project.ts";

const BETTER = "echo 1 > value.txt";
const SRC_LAYOUT = {
  ".gitignore": ".venv/\n*.egg-info/\n",
  "setup.py": 'from setuptools import setup\nsetup(name="toy", packages=["toy"], package_dir={"": "src"})\n',
  "src/toy/__init__.py": "LOSS = 10\n",
};
const INSTALL = `${tools.python} -m venv --system-site-packages .venv && .venv/bin/pip install --quiet --no-index --no-build-isolation -e .`;
const PRINT_LOSS = `-c 'import toy; print("loss:", toy.LOSS)'`;
const EDIT_SRC = "echo 'LOSS = 1' > src/toy/__init__.py";

const probes = (checks: Record<string, string>) =>
  Object.entries(checks)
    .map(([name, command]) => `if (${command}) >/dev/null 2>&1; then echo ${name}; fi`)
    .join("\n");

test("agent and evaluation see what they should, and no more", async () => {
  const server = await listen(async () => ({ status: 200, body: {} }));
  onTestFinished(server.close);
  const project = makeProject();
  const { home, dir, root } = project;
  writeFiles(home, { ".ssh/key": "x", "datasets/train": "x", ".cache/other/x": "x" });
  writeFiles(root, { "neighbour/x": "x" });
  const script = probes({
    "reads-system": "cat /etc/passwd",
    "writes-system": "touch /usr/probe || touch /etc/probe || touch /probe",
    "writes-private": "touch ~/probe /tmp/probe /dev/shm/loopwright-probe /run/probe",
    "reads-home": "cat ~/.ssh/key",
    "reads-tmp": `cat ${root}/neighbour/x`,
    "reads-harness": "ls ~/.cache/loopwright/*/slots",
    "reads-ledger": `grep -r loopwright/ledger ${dir}/.git || ls ${dir}/.git/refs/heads/loopwright`,
    "reads-untracked": "cat .env",
    "reads-data": "cat ~/datasets/train ~/.cache/other/x",
    "writes-data": "touch ~/datasets/train",
    "writes-cache": "echo x >> ~/compiled/count",
    "writes-built": "touch built/x || touch ~/built/x",
    "reads-built": "cat built/x ~/built/x",
    "writes-objects": "touch /loopwright/objects/probe",
    "sees-harness": "grep -l 'loopwright[.]mjs' /proc/[0-9]*/cmdline",
    "has-capabilities": "grep -q 'CapEff:.*[1-9a-f]' /proc/self/status",
    "has-network": `node -e 'fetch("${server.url}")'`,
  });
  project.commit({
    "probe.sh": script,
    ".github/loopwright.yml": toyConfig({
      setup:
        'mkdir built ~/built && echo x | tee built/x ~/built/x && test -z "$ANTHROPIC_API_KEY$GITHUB_TOKEN" && ! cat ~/.ssh/key',
      agent: `sh probe.sh; ${BETTER}`,
      evaluation: { run: "sh probe.sh; sh eval.sh" },
      sandbox: { read: ["~/datasets", "~/.cache"], write: ["~/compiled"], network: false },
    }),
  });
  writeFiles(dir, { ".env": "x" });
  Object.assign(project.env, { ANTHROPIC_API_KEY: "dummy-model-key", GITHUB_TOKEN: "dummy-github-token" });
  const task = await project.run(1);
  expect(task.verdicts, task.out).toEqual(["kept"]);
  const can = (log: string) => project.ledger(`run-sets/run-001/${log}`).match(/^[a-z]+-[a-z]+$/gm);
  expect(can("agent.log")).toEqual(["reads-system", "writes-private", "reads-data", "reads-built"]);
  expect(can("evaluation.log")).toEqual([
    "reads-system",
    "writes-private",
    "reads-data",
    "writes-cache",
    "reads-built",
  ]);
  expect(readFileSync(join(home, "compiled/count"), "utf8")).toBe("x\n".repeat(task.out.match(/: evaluating/g).length));
  for (const path of [join(home, "probe"), "/dev/shm/loopwright-probe"]) expect(existsSync(path)).toBe(false);
});

test.each(["bubblewrap", "none"])(
  "an editable install from setup imports the candidate's code, with sandbox %s",
  async (kind) => {
    const project = makeProject({
      files: SRC_LAYOUT,
      setup: INSTALL,
      agent: `${EDIT_SRC}; .venv/bin/python ${PRINT_LOSS}`,
      evaluation: { edit: "src", run: `.venv/bin/python ${PRINT_LOSS}` },
      sandbox: { kind },
    });
    const task = await project.run(1);
    expect(task, task.out).toMatchObject({ baseline: 10, best: 1, rounds: [{ idea: "loss: 1" }] });
    expect(project.git("diff", "--name-only", "trunk", task.branch)).toBe("src/toy/__init__.py");
  },
);

test("so does the person's own activated environment, inside their checkout", async () => {
  const project = makeProject({
    files: SRC_LAYOUT,
    agent: EDIT_SRC,
    evaluation: { edit: "src", run: `python ${PRINT_LOSS}` },
  });
  execFileSync("sh", ["-c", INSTALL], { cwd: project.dir, env: project.env, stdio: "pipe" });
  project.env.PATH = `${project.dir}/.venv/bin:${project.env.PATH}`;
  const task = await project.run(1);
  expect(task, task.out).toMatchObject({ baseline: 10, best: 1 });
  expect(readFileSync(join(project.dir, "src/toy/__init__.py"), "utf8")).toBe("LOSS = 10\n");
});

test("a conda environment works, and so does a virtual one made from it and reached through a link", async () => {
  const run = `python -c 'import ssl, sqlite3, sys; print(sys.base_prefix)' && sh eval.sh`;
  const project = makeProject({ agent: BETTER, evaluation: { run } });
  execFileSync(join(tools.condaEnv, "bin/python"), ["-m", "venv", "--without-pip", join(project.home, "envs/toy")]);
  symlinkSync(join(project.home, "envs/toy"), join(project.home, "current"));
  const path = project.env.PATH;
  for (const [index, prefix] of [tools.condaEnv, join(project.home, "current")].entries()) {
    project.env.PATH = `${prefix}/bin:${path}`;
    const task = await project.run(1);
    expect(task.best, task.out).toBe(1);
    expect(project.ledger("run-sets/run-001/evaluation.log", `local-${index + 1}`)).toContain(tools.condaEnv);
  }
});

test("a data loader with workers and shared memory reads data from outside the repository", async () => {
  const load = `import gzip, torch
from torch.utils.data import DataLoader
labels = torch.tensor(list(gzip.open("${tools.fashionMnist}/t10k-labels-idx1-ubyte.gz").read()[8:]))
batches = list(DataLoader(labels, batch_size=500, num_workers=2))
assert all(batch.is_shared() for batch in batches)
print("loss:", sum(map(len, batches)) + len(open("data/extra").read()))`;
  const project = makeProject({
    files: { "load.py": load, ".gitignore": "data\n" },
    evaluation: { run: `${tools.python} load.py` },
    sandbox: { read: "data" },
  });
  writeFiles(project.home, { "store/extra": "abc" });
  symlinkSync(join(project.home, "store"), join(project.dir, "data"));
  const task = await project.run(1);
  expect(task, task.out).toMatchObject({ baseline: 10_003, verdicts: ["unchanged"] });
});

test("LFS files of a local repository are real files", async () => {
  const project = makeProject({ agent: BETTER });
  project.git("lfs", "install", "--local");
  project.git("lfs", "track", "value.txt");
  project.git("add", "--renormalize", ".");
  project.commit({});
  const task = await project.run(1);
  expect(task, task.out).toMatchObject({ baseline: 10, best: 1 });
  expect(project.git("show", `${task.branch}:value.txt`)).toContain("oid sha256:");
  project.git("checkout", "--quiet", task.branch);
  expect(readFileSync(join(project.dir, "value.txt"), "utf8")).toBe("1\n");
});

test("setup gets along with links in the home folder, an activated .venv, PYTHONPATH and a cache that it fills", async () => {
  const project = makeProject({
    files: { ".gitignore": ".venv\n" },
    setup: `${tools.python} -m venv --without-pip .venv && mkdir -p ~/.cache/hub && echo x > ~/.cache/hub/model`,
    agent: BETTER,
    evaluation: {
      run: "python -c 'import mine' && cat ~/data/x ~/.cache/hub/model ~/.cache/hub/old >&2 && touch ~/.cache/hub/lock && sh eval.sh",
    },
    sandbox: { read: "~/data", write: "~/.cache/hub" },
  });
  writeFiles(project.root, { "disk/x": "x", "home/.cache/hub/old": "x", "home/lib/mine.py": "" });
  symlinkSync(join(project.root, "disk"), join(project.home, "data"));
  execFileSync(tools.python, ["-m", "venv", "--without-pip", join(project.dir, ".venv")]);
  Object.assign(project.env, {
    PATH: `${project.dir}/.venv/bin:${project.env.PATH}`,
    PYTHONPATH: join(project.home, "lib"),
  });
  const task = await project.run(1);
  expect(task.best, task.out).toBe(1);
});

test("a run loads from and saves to a private copy of the person's checkpoints, which the scorer then sees", async () => {
  const train = [
    // Each evaluation must find the person's own files again, whatever the one before did to them.
    'test "$(cat ~/checkpoints/best.pt ~/checkpoints/latest ~/checkpoints/old/1.pt saved/a)" = "$(printf "mine\\nmine\\nold\\na")"',
    "test ! -e ~/checkpoints/new.pt -a ! -e ~/first-time/x",
    'test -z "$(ls ~/checkpoints/held-out)"',
    "if echo 0 > ~/checkpoints/labels/offset; then exit 1; fi",
    "cp value.txt ~/checkpoints/new.pt; cp value.txt ~/checkpoints/latest; rm -r ~/checkpoints/old",
    "cp value.txt saved/a; touch ~/first-time/x",
  ];
  const project = makeProject({
    files: { "train.sh": `set -e\n${train.join("\n")}\n`, ".gitignore": "saved/\n" },
    agent:
      "grep -qx mine ~/checkpoints/best.pt && ! touch ~/checkpoints/best.pt && echo $((3 * LOOPWRIGHT_ROUND)) > value.txt",
    evaluation: {
      run: "sh train.sh",
      score: "echo loss: $(($(cat ~/checkpoints/best.pt) + $(cat ~/checkpoints/labels/offset)))",
      guards: "cmp value.txt saved/a && test -e ~/first-time/x",
      holdout: {
        score: "echo loss: $(($(cat ~/checkpoints/new.pt) + $(cat ~/checkpoints/held-out/offset)))",
        paths: ["~/checkpoints/held-out"],
      },
    },
    sandbox: { copy: ["~/checkpoints", "saved", "~/first-time"], read: ["~/checkpoints/labels"] },
  });
  const own = join(project.root, "disk/checkpoints");
  writeFiles(own, { "best.pt": "mine\n", "old/1.pt": "old\n", "labels/offset": "100\n", "held-out/offset": "200\n" });
  writeFiles(project.dir, { "saved/a": "a\n" });
  symlinkSync(join(own, "best.pt"), join(own, "latest"));
  symlinkSync(own, join(project.home, "checkpoints"));
  const look = () =>
    execFileSync("find", [own, join(project.dir, "saved"), "-printf", "%p %s %C@\n"], { encoding: "utf8" });
  const before = look();

  const task = await project.run(2);
  expect(task, task.out).toMatchObject({ baseline: 110, best: 103, verdicts: ["kept", "discarded"] });
  expect(task.out).toContain("On the holdout the gain is 7 ");
  expect(look()).toBe(before);
  expect(existsSync(join(project.home, "first-time"))).toBe(false);
  const copies = execFileSync("find", [join(project.home, ".cache"), "-name", "*.pt"], { encoding: "utf8" });
  expect(copies.trim().split("\n").toSorted()).toEqual(
    ["best.pt", "new.pt"].map((name) => join(task.files.path, "home/checkpoints", name)),
  );
});

test("a copy that cannot be private, or would fill the disk, blocks the task before anything runs", async () => {
  const evaluation = { run: "echo lost > ~/checkpoints/best.pt; sh eval.sh" };
  const project = makeProject({ evaluation, sandbox: { kind: "none", copy: ["~/checkpoints"] } });
  writeFiles(project.home, { "checkpoints/best.pt": "mine", "checkpoints/large.pt": "" });
  expect((await project.run(1)).out).toContain("sandbox.copy needs the sandbox");

  project.commit({ ".github/loopwright.yml": toyConfig({ evaluation, sandbox: { copy: ["~/checkpoints"] } }) });
  truncateSync(join(project.home, "checkpoints/large.pt"), 2e9);
  const smallDisk = ["--dev-bind", "/", "/", "--size", "3000000000", "--tmpfs", join(project.home, ".cache")];
  const options = { cwd: project.dir, env: project.env, encoding: "utf8" } as const;
  const { stdout } = spawnSync("bwrap", [...smallDisk, process.execPath, BUNDLE, "resume"], options);
  expect(stdout).toMatch(/sandbox.copy names ~\/checkpoints. Its [\d.,]+ [MG]B are more than half/);
  expect(readFileSync(join(project.home, "checkpoints/best.pt"), "utf8")).toBe("mine");
});

test("a candidate that saves nothing does not get the score of the person's own model", async () => {
  const project = makeProject({
    files: { "train.sh": "cp value.txt ~/checkpoints/best.pt\n" },
    agent: "echo true > train.sh",
    evaluation: { edit: "train.sh", run: "sh train.sh", score: "echo loss: $(cat ~/checkpoints/best.pt)" },
    sandbox: { copy: ["~/checkpoints"] },
  });
  writeFiles(project.home, { "checkpoints/best.pt": "1\n" });
  const task = await project.run(1);
  expect(task).toMatchObject({ best: 10, verdicts: ["crashed"] });
  expect(task.out).toContain("left ~/checkpoints/best.pt as it was");
});

test("a file that is shown to be read stays so inside a folder that may be written", async () => {
  const project = makeProject({
    evaluation: { run: "touch ~/cache/new && ! (echo theirs > ~/cache/mine.pt) && sh eval.sh" },
    sandbox: { read: "~/cache/mine.pt", write: "~/cache" },
  });
  writeFiles(project.home, { "cache/mine.pt": "mine" });
  expect((await project.run(1)).baseline).toBe(10);
  expect(readFileSync(join(project.home, "cache/mine.pt"), "utf8")).toBe("mine");
});
