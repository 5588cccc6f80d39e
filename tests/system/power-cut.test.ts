// The project and the cache are on a loop-mounted ext4 image. A copy of the image holds what a disk would after a power
// cut: all that was synced, and nothing that was only in memory. Mounting needs root.
import { execFileSync } from "node:child_process";
import { chmodSync, closeSync, fsyncSync, mkdirSync, openSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { remoteAt } from "../../src/engine/base/git/git.ts";
import { Project } from "../../src/engine/checkout/project.ts";
import { storeAt } from "../../src/engine/ledger/store.ts";
import { ProcessTree } from "../rig/index.ts";
import { tools } from "../rig/tools.ts";
import { BUNDLE, makeProject, openProject, scratchDir, TOY_FILES, toyConfig, writeFiles } from "../support/project.ts";

/** Another bundle, such as an earlier release's, can be put to the same test. */
const PROGRAM = process.env.LOOPWRIGHT_TEST_BUNDLE ?? BUNDLE;
const LEDGER = "refs/heads/loopwright/ledger/local-1";
const BRANCH = "refs/heads/loopwright/task-local-1";
const COUNT_DOWN = "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt";

const system = (program: string, ...args: string[]) =>
  execFileSync(program, args, { env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" }, stdio: "pipe" });

function projectOnDisk(agent: string) {
  const root = scratchDir();
  const [image, disk] = [join(root, "image"), join(root, "disk")];
  // The journal is committed only when something is synced, so the test decides what the disk holds.
  const mount = () => system("mount", "-o", "loop,commit=600", image, disk);
  mkdirSync(disk);
  system("mkfs.ext4", "-q", "-N", "20000", "-E", "lazy_itable_init=0", image, "128M");
  mount();
  onTestFinished(() => void system("umount", "--lazy", disk));

  const project = openProject(disk, join(disk, "project"));
  mkdirSync(project.dir);
  project.git("init", "--quiet", "--initial-branch=trunk");
  project.commit({ ...TOY_FILES, ".github/loopwright.yml": toyConfig({ agent }) });
  system("sync", "--file-system", disk);

  return {
    ...project,
    launch(...args: string[]) {
      const tree = new ProcessTree(process.execPath, [PROGRAM, ...args], { cwd: project.dir, env: project.env });
      onTestFinished(() => tree.kill());
      return tree;
    },
    /** With `journalled`, the disk has the names of unsynced files but not their content, as it does five seconds later. */
    async cutPower(tree: ProcessTree, journalled: boolean) {
      await tree.kill();
      if (journalled) {
        const descriptor = openSync(join(disk, `unrelated-${Date.now()}`), "w");
        fsyncSync(descriptor);
        closeSync(descriptor);
      }
      system("cp", "--sparse=always", image, `${image}.cut`);
      system("umount", "--lazy", disk);
      renameSync(`${image}.cut`, image);
      mount();
    },
  };
}

async function untilPrinted(tree: ProcessTree, pattern: RegExp) {
  while (!pattern.test(tree.output) && tree.child.exitCode === null) await sleep(5);
  expect(tree.output).toMatch(pattern);
}

async function expectToFinish(project: ReturnType<typeof projectOnDisk>, rounds: number) {
  const resumed = project.launch("resume");
  expect(await resumed.exited, resumed.output).toBe(0);
  const task = await project.status();
  expect(task.rounds.map(({ verdict }) => verdict)).toEqual(Array(rounds).fill("kept"));
  expect(project.git("show", `${BRANCH}:value.txt`)).toBe(String(10 - rounds));
  expect(project.git("fsck", "--strict", "--no-dangling")).toBe("");
}

test.each([
  ["at once", "today's git", false],
  ["seconds", "today's git", true],
  ["seconds", "git 2.34", true],
])(
  "a power cut %s after a verdict, with %s, leaves the repository whole, and the task goes on",
  async (_, git, journalled) => {
    const project = projectOnDisk(COUNT_DOWN);
    if (git === "git 2.34") {
      project.env.PATH = `${tools.oldGitBin}:${project.env.PATH}`;
      expect(project.git("--version")).toContain("2.34");
    }
    const tree = project.launch("run", "--goal", "Lower the loss", "--rounds", "4");
    await untilPrinted(tree, /round 2\/4 kept/);
    await project.cutPower(tree, journalled);

    expect(project.git("fsck", "--strict", "--no-dangling")).toBe("");
    expect(project.git("log", "--all", "--format=%s")).toContain("round 2 kept");
    expect(Number(project.git("show", `${BRANCH}:value.txt`))).toBeLessThanOrEqual(8);
    project.git("gc", "--quiet");
    await expectToFinish(project, 4);
  },
);

test("files that a power cut has emptied are not taken for the agent's edits", async () => {
  const project = projectOnDisk("sleep 2.015; echo $(($(cat value.txt) - 1)) > value.txt");
  const tree = project.launch("run", "--goal", "Lower the loss", "--rounds", "2");
  await expect.poll(() => tree.alive().map(({ command }) => command), { timeout: 120_000 }).toContain("sleep 2.015");
  await project.cutPower(tree, true);
  await expectToFinish(project, 2);
});

test("power cuts all through a round lose no verdict and record none twice", async () => {
  const project = projectOnDisk(COUNT_DOWN);
  let tree = project.launch("run", "--goal", "Lower the loss", "--rounds", "14");
  await untilPrinted(tree, /round 1\/14 kept/);
  const startMs = Date.now();
  await untilPrinted(tree, /round 2\/14 kept/);
  const roundMs = Date.now() - startMs;
  for (const sixths of [1, 2, 3, 4, 5]) {
    if (sixths > 1) tree = project.launch("resume");
    await untilPrinted(tree, /round \d+\/14 kept/);
    await sleep((roundMs * sixths) / 6);
    await project.cutPower(tree, sixths !== 4);
    expect(project.git("fsck", "--strict", "--no-dangling")).toBe("");
    const last = [...tree.output.matchAll(/(round \d+)\/14 kept/g)].at(-1)?.[1];
    expect(project.git("log", "--format=%s", LEDGER)).toContain(`${last} kept`);
  }
  await expectToFinish(project, 14);
});

test.each(["", "file://"])(
  "git syncs the objects of a local push and then its refs, whatever the repository sets (%s)",
  async (scheme) => {
    const { dir, root, git, env } = makeProject();
    const remote = remoteAt(join(dir, ".git"), join(root, "cache"), env);
    const base = git("rev-parse", "HEAD");
    git("config", "core.fsync", "none");
    const log = join(root, "calls");
    const real = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();
    writeFiles(root, { "bin/git": `#!/bin/sh\nexec strace -f -y -A -o ${log} -e trace=fsync ${real} "$@"\n` });
    chmodSync(join(root, "bin/git"), 0o755);
    const traced = { ...remote, url: scheme + remote.url, env: { ...env, PATH: `${root}/bin:${env.PATH}` } };
    writeFiles(dir, { "value.txt": "changed" });
    const project = new Project(traced, null, []);
    await new Project(remote, null, []).snapshot(base);
    const candidate = await project.commit(base, dir, ["value.txt"], "An idea\n");
    const store = storeAt(traced, "ledgers/local-1");
    await store.locked(async () => {
      const entry = await store.commit(null, { record: "A record" }, "Record");
      expect(
        await store.push([`${entry}:${LEDGER}`, `${candidate}:${BRANCH}`], { objectsFrom: project.dir }),
      ).toBeNull();
    });

    const lines = readFileSync(log, "utf8").split("\n");
    const synced = (gitDir: string) =>
      lines.flatMap((line) => line.split(`<${gitDir}/`)[1]?.match(/tmp_obj|refs\/.*\.lock/) ?? []);
    expect(synced(project.dir)).toEqual([...Array(3).fill("tmp_obj"), `refs/cache/${candidate}.lock`]);
    expect(synced(remote.url)).toEqual([...Array(6).fill("tmp_obj"), `${LEDGER}.lock`, `${BRANCH}.lock`]);
  },
);
