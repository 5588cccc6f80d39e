import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { byRound, makeProject, writeFiles } from "../support/project.ts";
import { STORED_VERSIONS, storedProject } from "../support/stored.ts";

const LEDGER = "loopwright/ledger/local-1";
const BRANCH = "loopwright/task-local-1";
const MEMORY = "loopwright/memory";

/** The git folder of a finished task, which each test gets a copy of. */
let finished: Buffer | undefined;

/** A project with the means to damage it. Its rounds are kept, discarded and kept. */
function damageable(config = {}) {
  const project = makeProject({ agent: byRound(...[8, 9, 6].map((value) => `echo ${value} > value.txt`)), ...config });
  const { git, cli } = project;
  const inGit = (path: string) => join(project.dir, ".git", path);
  const fileOf = (name: string) => inGit(`objects/${git("rev-parse", name).replace(/^../, "$&/")}`);
  const overwrite = (file: string, content: string | Buffer = "") => {
    chmodSync(file, 0o644);
    writeFileSync(file, content);
  };
  const doctor = async (...args: string[]) => {
    const { code, out } = await cli("doctor", "--json", ...args);
    const { findings, repairs } = JSON.parse(out);
    return { code, repairs, ledger: findings.filter(({ area }) => area === "ledger").map(({ status }) => status) };
  };
  const setAside = () => inGit(`loopwright/set-aside/${readdirSync(inGit("loopwright/set-aside"))[0]}`);
  return {
    ...project,
    inGit,
    fileOf,
    overwrite,
    doctor,
    setAside,
    async finishTask() {
      if (finished) {
        rmSync(inGit(""), { recursive: true });
        execFileSync("tar", ["-x"], { cwd: project.dir, input: finished });
      } else {
        await project.run(3);
        finished = execFileSync("tar", ["-c", ".git"], { cwd: project.dir, maxBuffer: 1e8 });
      }
    },
    commitOf: (subject: string) => git("log", "-1", "--format=%H", `--grep=${subject}`, LEDGER),
    editLedger(files: Record<string, string>) {
      git("checkout", "--quiet", LEDGER);
      project.commit(files);
      git("checkout", "--quiet", "trunk");
    },
    /** Doctor sees the damage, `command` points to the repair, and the repair leaves git content. */
    async repair(command: string) {
      const own = () => git("rev-parse", "trunk") + git("status", "--porcelain") + git("reflog", "trunk");
      const before = own();
      expect(await doctor()).toMatchObject({ code: 3, repairs: [], ledger: expect.arrayContaining(["blocker"]) });
      expect(await cli(...command.split(" "))).toMatchObject({ code: 2, out: expect.stringContaining("doctor --fix") });
      expect(await doctor("--fix")).toMatchObject({ code: 0, ledger: ["ok"] });
      const fsck = spawnSync("git", ["fsck", "--full", "--no-dangling"], { cwd: project.dir, env: project.env });
      expect([fsck.status, `${fsck.stdout}${fsck.stderr}`]).toEqual([0, ""]);
      expect(own()).toBe(before);
    },
    async expectRounds(count: number) {
      const { rounds } = await project.status();
      expect(rounds).toHaveLength(count);
      const refs = git("for-each-ref", "--format=%(objectname)", "refs/loopwright/local-1");
      expect(refs.split("\n")).toEqual(rounds.map(({ commit }) => commit));
      expect(git("rev-parse", BRANCH)).toBe(rounds.findLast(({ verdict }) => verdict === "kept").commit);
    },
    async expectToFinish() {
      expect((await cli("resume")).code).toBe(0);
      const { state, best, rounds } = await project.status();
      expect([state, best, rounds.map(({ metric }) => metric)]).toEqual(["done", 6, [8, 9, 6]]);
    },
  };
}

test("after a power cut that left the last round's objects and refs empty, the task goes on from the round before", async () => {
  const project = damageable();
  const { git, inGit, overwrite } = project;
  await project.finishTask();
  const since = `^${project.commitOf("round 3")}^`;
  const unsynced = git("rev-list", "--objects", "--no-object-names", LEDGER, BRANCH, since, `^${BRANCH}^`).split("\n");
  for (const file of unsynced.map(project.fileOf)) overwrite(file);
  for (const ref of [`heads/${LEDGER}`, `heads/${BRANCH}`, "loopwright/local-1/3"]) overwrite(inGit(`refs/${ref}`));
  writeFileSync(inGit(`refs/heads/${LEDGER}.lock`), "");

  await project.repair("status");
  await project.expectRounds(2);
  expect(readFileSync(join(project.setAside(), "refs.txt"), "utf8")).toContain(`refs/heads/${LEDGER} unreadable`);
  await project.expectToFinish();
  git("gc", "--quiet");
});

test("refs that are empty over whole objects come back as they were", async () => {
  const project = damageable();
  await project.finishTask();
  const before = project.git("for-each-ref");
  for (const ref of [`heads/${LEDGER}`, `heads/${BRANCH}`, "loopwright/local-1/2"])
    project.overwrite(project.inGit(`refs/${ref}`));
  await project.repair("run --goal Another");
  expect(project.git("for-each-ref")).toBe(before);
});

test.each(STORED_VERSIONS)("the empty branches of what version %s stored are each found again", async (version) => {
  const { git, cli, dir } = storedProject(version);
  const before = git("for-each-ref");
  for (const ref of git("for-each-ref", "--format=%(refname)", "refs/heads/loopwright").split("\n"))
    writeFileSync(join(dir, ".git", ref), "");
  const { repairs } = JSON.parse((await cli("doctor", "--fix", "--json")).out);
  expect(repairs.map(({ outcome }) => outcome)).toEqual(["done", "done", "done", "done"]);
  expect(git("for-each-ref")).toBe(before);
});

test("a keep that git gc pruned before its refs were written is set aside, with the records that follow it", async () => {
  const project = damageable();
  const { git, inGit } = project;
  await project.finishTask();
  const kept = git("rev-parse", BRANCH);
  // What the collector sees between the writing of a candidate and of its refs.
  git("update-ref", `refs/heads/${BRANCH}`, `${kept}^`);
  git("update-ref", "-d", "refs/loopwright/local-1/3");
  git("reflog", "expire", "--expire=now", "--all");
  git("gc", "--quiet", "--prune=now");
  writeFiles(inGit("refs"), { [`heads/${BRANCH}`]: `${kept}\n`, "loopwright/local-1/3": `${kept}\n` });
  const record = project.ledger("run-sets/run-003/record.json");
  const tip = git("rev-parse", LEDGER);

  await project.repair("resume");
  await project.expectRounds(2);
  expect(readFileSync(join(project.setAside(), "local-1/run-sets/run-003/record.json"), "utf8")).toBe(`${record}\n`);
  expect(git("for-each-ref", "--format=%(objectname)", "refs/loopwright/set-aside")).toBe(tip);
  await project.expectToFinish();
});

test("a lost commit, cache or brief deep in the ledger's history costs no round", async () => {
  const project = damageable();
  const { git, fileOf } = project;
  await project.finishTask();
  const [records, start] = [git("rev-parse", `${LEDGER}:records`), project.commitOf("started")];
  const [commit, brief] = [fileOf(project.commitOf("round 2")), fileOf(`${LEDGER}:run-sets/run-001/brief.md`)];
  const cache = fileOf(`${LEDGER}:state.json`);
  rmSync(commit);
  project.overwrite(brief, readFileSync(brief).subarray(0, 200));
  project.overwrite(cache, Buffer.alloc(100));
  git("pack-refs", "--all");

  await project.repair("status");
  await project.expectRounds(3);
  expect(git("rev-parse", `${LEDGER}:records`)).toBe(records);
  expect(git("rev-list", "--max-parents=0", LEDGER)).toBe(start);
});

test("an unreadable record is cut off with all after it, and a person's commit on the branch keeps a ref", async () => {
  const project = damageable();
  const { git } = project;
  await project.finishTask();
  // The ledger as a version left it that stored NaN in round 3.
  const third = project.commitOf("round 3");
  const path = git("diff-tree", "-r", "--name-only", `${third}^`, third, "--", "records").split("\n")[0];
  git("update-ref", `refs/heads/${LEDGER}`, third);
  git("checkout", "--quiet", LEDGER);
  writeFiles(project.dir, {
    [path]: project.ledger(path).replace(/"mean": [^,]+/, '"mean": null'),
    "state.json": "{}",
  });
  git("commit", "--quiet", "--all", "--amend", "--no-edit");
  git("checkout", "--quiet", BRANCH);
  const byHand = project.commit({ "notes.txt": "Mine" });

  expect((await project.doctor("--fix")).repairs).toMatchObject([
    { outcome: "failed", detail: expect.stringContaining("checked out") },
  ]);
  expect(git("rev-parse", BRANCH)).toBe(byHand);
  git("checkout", "--quiet", "trunk");
  await project.repair("status");
  await project.expectRounds(2);
  expect(git("for-each-ref", "--format=%(objectname)", "refs/loopwright/set-aside")).toContain(byHand);
  await project.expectToFinish();
});

test("the memory goes back to its last whole change, and a lost archive costs no entry", async () => {
  const project = damageable();
  for (const text of ["Never edit the scorer", "Prefer small steps", "Mind the warm-up"])
    await project.cli("memory", "add", text);
  rmSync(project.fileOf(`${MEMORY}:ARCHIVE/changes/0000/000001.json`));
  project.overwrite(project.fileOf(MEMORY));
  project.overwrite(project.inGit(`refs/heads/${MEMORY}`));
  await project.repair("memory list");
  const { out } = await project.cli("memory", "list");
  expect(out).toContain("Prefer small steps");
  expect(out).not.toContain("warm-up");
});

test("a newer version's ledger is never cut, even where it is damaged", async () => {
  const project = damageable();
  await project.finishTask();
  project.editLedger({
    "records/0000/000002.json": JSON.stringify({ format: 1, type: "teleported" }),
    "state.json": JSON.stringify({ format: 1, foldedBy: "another" }),
  });
  rmSync(project.fileOf(`${LEDGER}:records/0000/000001.json`));
  const before = project.git("for-each-ref");
  expect(await project.doctor("--fix")).toMatchObject({ repairs: [], ledger: ["warning"] });
  expect(project.git("for-each-ref")).toBe(before);
  expect((await project.cli("resume")).out).toContain("Update Loopwright");
});

test("a task is left as it is where its branch was deleted, or the damage is in the project's own commit", async () => {
  const project = damageable();
  const { git } = project;
  await project.finishTask();
  const [before, file] = [git("rev-parse", LEDGER, BRANCH), project.fileOf("trunk")];
  const content = readFileSync(file);
  project.commit({ "notes.txt": "Later" });
  rmSync(file);
  expect(await project.doctor("--fix")).toMatchObject({ code: 1, repairs: [{ outcome: "failed" }] });
  expect(git("rev-parse", LEDGER, BRANCH)).toBe(before);

  writeFileSync(file, content);
  git("branch", "-D", BRANCH);
  for (const round of [1, 2, 3]) git("update-ref", "-d", `refs/loopwright/local-1/${round}`);
  git("gc", "--quiet", "--prune=now");
  expect(await project.doctor("--fix")).toMatchObject({ code: 0, repairs: [], ledger: ["ok"] });
  expect(existsSync(project.inGit("loopwright/set-aside"))).toBe(false);
});

test("an object that only this machine cannot read is no damage, and nothing is cut", async () => {
  const { finishTask, root, env, git, cli } = damageable();
  await finishTask();
  const before = git("for-each-ref");
  const fault =
    'case "$1" in rev-list | cat-file) echo "error: unable to open loose object: Permission denied" >&2; exit 128;; esac';
  writeFiles(root, { "bin/git": `#!/bin/sh\n${fault}\nPATH='${env.PATH}' exec git "$@"\n` });
  chmodSync(join(root, "bin/git"), 0o755);
  env.PATH = `${root}/bin:${env.PATH}`;
  const { code, out } = await cli("doctor", "--fix");
  expect([code === 0, out]).toEqual([false, expect.stringContaining("Permission denied")]);
  expect(git("for-each-ref")).toBe(before);
});

test("what can be read of a person's damaged commit on the branch is saved, and never under their feet", async () => {
  const { finishTask, git, commit, fileOf, doctor, inGit, expectRounds } = damageable();
  await finishTask();
  git("checkout", "--quiet", BRANCH);
  commit({ "mine.txt": "A day's work\n", "lost.txt": "Gone\n" });
  rmSync(fileOf("HEAD:lost.txt"));
  const tip = git("rev-parse", BRANCH);
  expect((await doctor("--fix")).repairs[0]).toMatchObject({
    outcome: "failed",
    detail: expect.stringContaining("checked out"),
  });
  expect(git("rev-parse", BRANCH)).toBe(tip);

  git("checkout", "--quiet", "--force", "trunk");
  await doctor("--fix");
  await expectRounds(3);
  const saved = readdirSync(inGit("loopwright/set-aside")).sort().at(-1);
  expect(readFileSync(inGit(`loopwright/set-aside/${saved}/task-local-1/mine.txt`), "utf8")).toBe("A day's work\n");
});

test("a colleague's newer ledger of the same name does not replace one whose ref is empty", async () => {
  const { finishTask, git, overwrite, inGit, doctor } = damageable();
  await finishTask();
  const own = git("rev-parse", LEDGER);
  const theirs = makeProject({ agent: "echo 1 > value.txt" });
  await theirs.run(1);
  git("fetch", "--quiet", theirs.dir, "refs/heads/*:refs/remotes/colleague/*");
  overwrite(inGit(`refs/heads/${LEDGER}`));
  expect((await doctor("--fix")).code).toBe(0);
  expect(git("rev-parse", LEDGER)).toBe(own);
});

test("a repair says so when the person's own commits are still damaged", async () => {
  const { finishTask, commit, overwrite, fileOf, doctor } = damageable();
  await finishTask();
  commit({ "later.txt": "Written just before the power cut\n" });
  overwrite(fileOf("HEAD:later.txt"));
  const { code, repairs } = await doctor("--fix");
  expect([code, repairs.map(({ outcome }) => outcome)]).toEqual([1, ["done", "failed"]]);
});

test("the ref that orders leases holds up neither a repair nor, when it is empty, a task", async () => {
  const project = damageable({ "max-lanes": 1 });
  await project.run(1);
  project.overwrite(project.fileOf("refs/loopwright-leases/last"));
  await project.repair("resume");
  await project.cli("resume", "--rounds", "2");
  project.overwrite(project.inGit("refs/loopwright-leases/last"));
  expect(await project.cli("resume", "--rounds", "3")).toMatchObject({ code: 0 });
  await project.expectRounds(3);
});
