import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { remoteAt } from "../../../src/engine/base/git/git.ts";
import { LostCommitError, Project } from "../../../src/engine/checkout/project.ts";
import { dirsOf } from "../../../src/engine/checkout/slots.ts";
import { Workspace } from "../../../src/engine/checkout/workspace.ts";
import { Ledger } from "../../../src/engine/ledger/ledger.ts";
import { makeProject, writeFiles } from "../../support/project.ts";
import { round, started } from "../../support/records.ts";

/** Rewrites each file under `dir` whose path matches, and with null deletes it. */
const harm = (pattern: RegExp, change: (bytes: Buffer) => Buffer | null) => (dir: string) => {
  const files = readdirSync(dir, { recursive: true, encoding: "utf8" })
    .map((path) => join(dir, path))
    .filter((file) => pattern.test(file) && statSync(file).isFile());
  expect(files).not.toEqual([]);
  for (const file of files) {
    const bytes = change(readFileSync(file));
    chmodSync(file, 0o644);
    if (bytes) writeFileSync(file, bytes);
    else rmSync(file);
  }
};
const empty = () => Buffer.alloc(0);
const OBJECTS = /\.git\/objects\/(\w\w\/|pack\/)/;

const DAMAGE: [string, (dir: string) => void][] = [
  ["empty objects", harm(OBJECTS, empty)],
  ["objects cut short", harm(OBJECTS, (bytes) => bytes.subarray(0, bytes.length >> 1))],
  ["deleted objects", harm(OBJECTS, () => null)],
  ["empty refs", harm(/\.git\/refs\//, empty)],
  ["an empty configuration", harm(/\.git\/config$/, empty)],
  ["nothing but empty files", harm(/./, empty)],
];

function setUp(scheme: string) {
  const repository = makeProject({ files: { "secret/answers": "42\n" } });
  repository.git("config", "uploadpack.allowFilter", "true");
  const base = repository.commit({ "value.txt": "11\n" });
  const remote = remoteAt(scheme + join(repository.dir, ".git"), join(repository.root, "cache"), repository.env);
  const open = (hidden: string[] = []) => {
    const project = new Project(remote, null, hidden);
    const dirs = dirsOf({ dir: join(remote.cacheDir, "slots/0") }, project);
    return { project, dirs, workspace: new Workspace(project, dirs, [dirs.objects, dirs.history]) };
  };
  return { ...repository, remote, base, open };
}

describe.each(DAMAGE)("a cache with %s", (_, damage) => {
  test("is rebuilt for a ledger", async () => {
    const { remote, git } = setUp("file://");
    await new Ledger(remote, "7").append({ records: [started()] });
    await new Ledger(remote, "7").refresh();
    damage(remote.cacheDir);
    const ledger = new Ledger(remote, "7");
    await ledger.refresh();
    await ledger.update(() => ({ records: [round(1)] }));
    expect(await ledger.commit.records()).toMatchObject([{ type: "started" }, { type: "round" }]);
    expect(git("fsck", "--no-dangling")).toBe("");
  });

  test("is rebuilt for the project, its history and its workspace", async () => {
    const { remote, base, open, git } = setUp("file://");
    await open().workspace.checkout(base);
    damage(remote.cacheDir);
    const { workspace, dirs, project } = open();
    await workspace.checkout(base);
    expect(readFileSync(join(dirs.checkout, "value.txt"), "utf8")).toBe("11\n");
    expect(git("-C", dirs.checkout, "rev-list", "HEAD")).toBe(git("rev-list", "HEAD"));
    writeFiles(dirs.checkout, { "value.txt": "9\n" });
    const commit = await project.commit(base, dirs.checkout, ["value.txt"], "An idea\n");
    expect((await project.git.read([`${commit}:value.txt`, `${commit}:secret/answers`])).join("")).toBe("9\n42\n");
  });
});

test.each(["", "file://"])("a ledger that is in use goes on after its cache is damaged (%s)", async (scheme) => {
  const { remote } = setUp(scheme);
  const ledger = new Ledger(remote, "7");
  await ledger.append({ records: [started()] });
  harm(OBJECTS, empty)(remote.cacheDir);
  await ledger.update(() => ({ records: [round(1)] }));
  expect(await ledger.commit.records()).toHaveLength(2);
});

test("two lanes with a holdout go on after their cache is damaged, and a commit that was never pushed is named as lost", async () => {
  const { remote, base, open, dir } = setUp("");
  const [first, second] = [open(["secret"]), open(["secret"])];
  const { files } = await first.workspace.checkout(base);
  await second.project.snapshot(base);
  writeFiles(dir, { "value.txt": "9\n" });
  const unpushed = await first.project.commit(base, dir, ["value.txt"], "An idea\n");
  harm(OBJECTS, empty)(first.project.dir);

  expect(String(await second.project.git.read([files.get("value.txt")]))).toBe("11\n");
  rmSync(first.dirs.checkout, { recursive: true });
  await first.workspace.checkout(base);
  expect(["value.txt", "secret"].map((name) => existsSync(join(first.dirs.checkout, name)))).toEqual([true, false]);
  await expect(new Project(remote, null, []).snapshot(unpushed)).rejects.toThrow(LostCommitError);
});

test("damage to a candidate that waits for its push is found before the push", async () => {
  const { base, open, dir } = setUp("");
  writeFiles(dir, { "value.txt": "9\n" });
  const { project } = open();
  const unpushed = await project.commit(base, dir, ["value.txt"], "An idea\n");
  const blob = (await project.snapshot(unpushed)).files.get("value.txt");
  harm(new RegExp(blob.slice(2)), empty)(project.dir);
  await expect(open().project.uploadLfs(unpushed, base)).rejects.toThrow(LostCommitError);
});

test("a sound cache is kept when a command fails, even if the project's history is malformed", async () => {
  const { root, git, open, dir } = setUp("");
  writeFiles(root, {
    commit: `tree ${git("rev-parse", "HEAD^{tree}")}\nauthor A 0 +0000\ncommitter A 0 +0000\n\nNo address\n`,
  });
  const base = git("hash-object", "--literally", "-w", "-t", "commit", join(root, "commit"));
  git("update-ref", "HEAD", base);
  const { project } = open();
  writeFiles(dir, { "value.txt": "9\n" });
  const unpushed = await project.commit(base, dir, ["value.txt"], "An idea\n");
  await expect(project.git.text(["ls-tree", "nothing"])).rejects.toThrow("git ls-tree failed");
  expect(String(await project.git.read([`${unpushed}:value.txt`]))).toBe("9\n");
});
