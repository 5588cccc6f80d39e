import { spawnSync } from "node:child_process";
import { chmodSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Git, remoteAt } from "../../../src/engine/base/git/git.ts";
import { Project } from "../../../src/engine/checkout/project.ts";
import { Ledger } from "../../../src/engine/ledger/ledger.ts";
import { storeAt } from "../../../src/engine/ledger/store.ts";
import { LocalRepository } from "../../../src/engine/local/repository.ts";
import { makeProject, writeFiles } from "../../support/project.ts";
import { started } from "../../support/records.ts";

const LEDGER = "refs/heads/loopwright/ledger/7";
const BRANCH = "refs/heads/loopwright/task-7";
const FILES = { "a/b/c.py": "c", "a-b": "sorts before a/", a0: "sorts after a/", "only/one": "1", "é/x": "x" };

function setUp(files = {}) {
  const repository = makeProject({ files: { ...FILES, ...files } });
  const remote = remoteAt(join(repository.dir, ".git"), join(repository.root, "cache"), repository.env);
  return { ...repository, remote, base: repository.git("rev-parse", "HEAD"), project: new Project(remote, null, []) };
}

const gone = (dir: string, path: string) => rmSync(join(dir, path), { recursive: true });

test.each<[string, (dir: string) => unknown, string[], object?]>([
  ["edits and new folders", (dir) => writeFiles(dir, { "a/b/c.py": "", "a.x/y z": "\0\r\n" }), ["a/b/c.py", "a.x/y z"]],
  ["a folder's last file deleted", (dir) => gone(dir, "only"), ["only/one"]],
  ["a file made executable", (dir) => chmodSync(join(dir, "a0"), 0o755), ["a0"]],
  ["a folder in place of a file", (dir) => [gone(dir, "a0"), writeFiles(dir, { "a0/x": "x" })], ["a0", "a0/x"]],
  ["a file in place of a folder", (dir) => [gone(dir, "only"), writeFiles(dir, { only: "x" })], ["only/one", "only"]],
  ["a link", (dir) => [gone(dir, "a0"), symlinkSync("a-b", join(dir, "a0"))], ["a0"]],
  ["a name that is not ASCII", (dir) => writeFiles(dir, { "é/ü": "x" }), ["é/ü"]],
  [
    "line ends under attributes",
    (dir) => writeFiles(dir, { "a/b/c.py": "x\r\n" }),
    ["a/b/c.py"],
    { "a/.gitattributes": "*.py text\n" },
  ],
])("a candidate with %s has the tree that git would give it, and arrives whole", async (_, edit, paths, files) => {
  const { dir, git, remote, base, project } = setUp(files);
  edit(dir);
  const commit = await project.commit(base, dir, paths, "An idea\n");
  const store = storeAt(remote, "ledgers/7");
  const entry = await store.locked(() => store.commit(null, { "records/0.json": "{}" }, "Record"));
  expect(await store.push([`${entry}:${LEDGER}`, `${commit}:${BRANCH}`], { objectsFrom: project.dir })).toBeNull();
  git("fsck", "--strict", "--no-dangling");

  git("add", "--all");
  expect(git("rev-parse", `${BRANCH}^{tree}`, `${BRANCH}^`)).toBe(`${git("write-tree")}\n${base}`);
  const listed = await new Project(remote, null, []).snapshot(commit);
  expect([...(await project.snapshot(commit)).files]).toEqual([...listed.files]);
});

test("a branch that has moved refuses the whole push, and whoever has it checked out stays on it", async () => {
  const { dir, git, remote, base, project, commit } = setUp();
  const store = storeAt(remote, "ledgers/7");
  writeFiles(dir, { a0: "changed" });
  const candidate = await project.commit(base, dir, ["a0"], "An idea\n");
  const refspecs = [
    `${await store.locked(() => store.commit(null, { x: "x" }, "Record"))}:${LEDGER}`,
    `${candidate}:${BRANCH}`,
  ];

  git("checkout", "--quiet", "-b", "loopwright/task-7");
  commit({ theirs: "x" });
  expect(await store.push(refspecs, { objectsFrom: project.dir })).toMatch(/non-fast-forward|fetch first/);
  expect(await store.tipOf(LEDGER)).toBeNull();
  expect(git("symbolic-ref", "HEAD")).toBe(BRANCH);
});

test.each([
  ["a rebase", ["rebase", "--quiet", "--exec=false", "HEAD^"], ["rebase", "--continue"]],
  ["a bisection", ["bisect", "start", "HEAD", "HEAD~3"], ["bisect", "reset"]],
])("the branch moves on beside %s of it, which ends on the person's own branch", async (_, begin, end) => {
  const { dir, root, git, remote, commit } = setUp();
  git("checkout", "--quiet", "-b", "loopwright/task-7");
  const base = ["1", "2", "3"].map((text) => commit({ a0: text }))[2];
  git("branch", "my-task-7", "trunk");
  writeFiles(root, { "edit/a0": "changed" });
  const project = new Project(remote, null, []);
  const candidate = await project.commit(base, join(root, "edit"), ["a0"], "An idea\n");
  spawnSync("git", begin, { cwd: dir, env: remote.env });
  expect(git("branch", "--show-current")).toBe("");

  const store = storeAt(remote, "ledgers/7");
  const entry = await store.locked(() => store.commit(null, { x: "x" }, "Record"));
  expect(await store.push([`${entry}:${LEDGER}`, `${candidate}:${BRANCH}`], { objectsFrom: project.dir })).toBeNull();
  git(...end);
  expect(git("status", "--porcelain", "--branch")).toBe("## my-task-7.2...loopwright/task-7 [behind 1]");
  expect(git("rev-parse", BRANCH, "my-task-7")).toBe(`${candidate}\n${git("rev-parse", "trunk")}`);
});

test("a file's name stays a name, and one that git could not check out is refused", async () => {
  const { git, remote } = setUp();
  const store = storeAt(remote, "memory");
  const names = ['"quoted"', "back\\slash", "two\nlines", "é ü"];
  await store.locked(async () => {
    const entry = await store.commit(null, Object.fromEntries(names.map((name) => [name, "x"])), "Record");
    await store.push([`${entry}:${LEDGER}`]);
    for (const path of ["a/../b", ".git/config", "a//b"])
      await expect(async () => store.commit(null, { [path]: "x" }, "Record")).rejects.toThrow("cannot store");
  });
  expect(git("ls-tree", "-z", "--name-only", LEDGER).split("\0").filter(Boolean)).toEqual(names);
});

test("a name with a line break does not shift the answers for the names after it", async () => {
  const { remote, env } = setUp();
  expect(await new Git(remote.url, env).read(["trunk:new", "trunk:a0\ntrunk:a-b", "trunk:only/one"])).toEqual([
    null,
    null,
    Buffer.from("1"),
  ]);
});

test("the records are found in a repository that sets core.worktree", async () => {
  const { dir, git, remote } = setUp();
  git("config", "core.worktree", dir);
  const ledger = new Ledger(remote, "7");
  await ledger.append({ records: [started()] });
  expect(await ledger.commit.records()).toMatchObject([{ type: "started" }]);
});

test("a person's default of SHA-256 does not reach our stores, and such a repository is refused by name", async () => {
  const { root, env, git, remote, base } = setUp();
  const project = new Project({ ...remote, env: { ...env, GIT_DEFAULT_HASH: "sha256" } }, null, []);
  expect((await project.snapshot(base)).files.has("a0")).toBe(true);

  const other = join(root, "other");
  git("init", "--quiet", "--object-format=sha256", other);
  git("-C", other, "-c", "user.name=A", "-c", "user.email=a@b.invalid", "commit", "--allow-empty", "-m", "First");
  await expect((await LocalRepository.open(other, env)).head()).rejects.toThrow("SHA-256");
});
