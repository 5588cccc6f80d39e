// The project, its repository and the cache are on a small tmpfs of the test's own. Mounting needs root.
// Quotas are not tested.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ProcessTree } from "../rig/index.ts";
import {
  BUNDLE,
  byRound,
  makeGate,
  openProject,
  scratchDir,
  TOY_FILES,
  toyConfig,
  writeFiles,
} from "../support/project.ts";

const PATIENCE = { timeout: 60_000 };
/** Should it ever land on another disk, it still ends. */
const fill = (file: string) => `head -c 300000000 /dev/zero >> ${file}`;
const FILL_INODES = "mkdir many; seq 6000 | (cd many; xargs touch)";
/** The run is whatever the agent puts into job.sh. */
const JOB = { run: "sh job.sh; sh eval.sh", edit: ["value.txt", "job.sh"] };
const job = (script: string) => `echo '${script}' > job.sh`;

function smallDisk() {
  const disk = join(scratchDir(), "disk");
  mkdirSync(disk);
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=200m,nr_inodes=5000", "tmpfs", disk]);
  onTestFinished(() => void execFileSync("umount", ["--lazy", disk]));
  return disk;
}

function projectOnSmallDisk(toy: Parameters<typeof toyConfig>[0], disk = smallDisk()) {
  const project = openProject(disk, join(disk, "project"));
  mkdirSync(project.dir);
  project.git("init", "--quiet", "--initial-branch=trunk");
  const config = toyConfig({ evaluation: JOB, stuck: { repairs: 0 }, ...toy });
  project.commit({ ...TOY_FILES, "job.sh": "", ".github/loopwright.yml": config });
  return {
    ...project,
    freeMb: () => (statfsSync(disk).bavail * statfsSync(disk).bsize) / 1e6,
    record: (round: number) => JSON.parse(project.ledger(`run-sets/run-00${round}/record.json`)),
    fillFromOutside: () => spawnSync("sh", ["-c", fill(join(disk, "other"))]),
  };
}

test("a candidate that fills the disk crashes, its files go, and the next round starts", async () => {
  const project = projectOnSmallDisk({
    agent: byRound(
      // It does not end by itself.
      job(`${fill("big.bin")}; sleep 600`),
      job(fill("$TMPDIR/big.bin")),
      job(fill("eval.sh")),
      job(FILL_INODES),
      "echo 5 > value.txt",
    ),
  });
  const task = await project.run(5);
  expect(task.verdicts, task.out).toEqual(["crashed", "crashed", "crashed", "crashed", "kept"]);
  for (const round of [1, 2, 3, 4]) expect(project.record(round).reason).toContain("filled the disk");
  expect(task.out).toMatch(/filled the disk with \d+ MB, most of it in big\.bin/);
  expect(task.out).toMatch(/filled the disk with \d+ files/);
  expect(project.freeMb()).toBeGreaterThan(195);
  expect(project.git("fsck", "--strict", "--no-dangling")).toBe("");
});

test("an agent that fills the disk crashes its round, and nothing that it wrote is saved", async () => {
  const project = projectOnSmallDisk({
    agent: byRound(
      `echo 1 > value.txt; echo downloading; ${fill("data.bin")}; sleep 600`,
      `echo 2 > value.txt; ${fill("$HOME/data.bin")}; true`,
      `echo 3 > value.txt; ${FILL_INODES}`,
      "echo 5 > value.txt",
    ),
  });
  const task = await project.run(4);
  expect(task.verdicts, task.out).toEqual(["crashed", "crashed", "crashed", "kept"]);
  for (const round of [1, 2, 3]) expect(project.record(round).why).toMatchObject([{ code: "over-cap" }]);
  expect(project.ledger("run-sets/run-001/agent.log")).toContain("downloading");
  expect(project.ledger("run-sets/run-002/brief.md")).toContain("The agent filled the disk");
  expect(project.freeMb()).toBeGreaterThan(195);
});

test("a model that would leave the next run no room is not kept, and costs no round", async () => {
  const project = projectOnSmallDisk({
    agent: "echo 5 > value.txt",
    evaluation: { run: "dd if=/dev/zero of=model.pt bs=1000000 count=110; sh eval.sh" },
  });
  const task = await project.run(1);
  expect(task, task.out).toMatchObject({ verdicts: ["kept"], claim: { confirmed: expect.any(Boolean), failures: 0 } });
  expect(task.out).toContain("Not kept: model.pt (110 MB), since the disk would have no room for the next run.");
});

test("a guard, or a repair, that fills the disk costs only its round", async () => {
  const project = projectOnSmallDisk({
    agent: `if [ $LOOPWRIGHT_ROLE = repair ]; then ${fill("data.bin")}; else ${byRound(job(fill("big.bin")), "echo 5 > value.txt")}; fi`,
    evaluation: { ...JOB, run: "sh eval.sh", guards: ["sh job.sh"] },
    stuck: { repairs: 1 },
  });
  const task = await project.run(2);
  expect(task.verdicts, task.out).toEqual(["crashed", "kept"]);
  expect(project.record(1).repairs).toEqual([
    { crash: expect.stringContaining("filled the disk"), note: expect.stringContaining("filled the disk") },
  ]);
});

test("a trial that fills the disk is ended, and its agent is told and goes on", async () => {
  const messages = [
    {
      id: 1,
      method: "initialize",
      params: { protocolVersion: "2025-03-26", capabilities: {}, clientInfo: { name: "sh", version: "1" } },
    },
    { id: 2, method: "tools/call", params: { name: "trial_run", arguments: { command: `${fill("big")}; sleep 600` } } },
  ].map((message) => `'${JSON.stringify({ jsonrpc: "2.0", ...message })}'`);
  const ask = `{ printf '%s\\n' ${messages.join(" ")}; sleep 600; } | $LOOPWRIGHT_MCP | { grep -m1 -o 'filled the disk'; echo 5 > value.txt; }`;
  const project = projectOnSmallDisk({ agent: `${ask} & until grep -qx 5 value.txt; do sleep 0.1; done` });
  const task = await project.run(1);
  expect(task.verdicts, task.out).toEqual(["kept"]);
  expect(project.record(1).trials).toMatchObject([{ ending: expect.stringContaining("filled the disk") }]);
});

test("of two lanes, the one that fills the disk crashes, and the one that failed meanwhile runs again", async () => {
  const [gate, marks] = [makeGate(), scratchDir()];
  // The victim fails just as the filler is stopped. A write of its own would have to hit the moment in which the disk is full.
  const victim = `[ -e ${marks}/began ] && exit; while flock -n ${gate.dir} true; do sleep 0.05; done; touch ${marks}/began; flock ${gate.dir} touch ${marks}/failed; exit 1`;
  // Like a run that removes its last checkpoint and saves another, it takes whatever becomes free.
  const filler = `exec 9< ${gate.dir}; flock 9; ${gate.wait}; while :; do ${fill("big.bin")}; done`;
  const project = projectOnSmallDisk({
    agent: byRound(filler, `echo 5 > value.txt; ${job(victim)}`),
    evaluation: { ...JOB, run: "sh job.sh && sh eval.sh" },
    sandbox: { read: [gate.dir], write: [marks] },
  });
  const running = project.run(2, "--lanes", "2");
  await expect.poll(() => existsSync(join(marks, "began")), PATIENCE).toBe(true);
  gate.open();
  const task = await running;
  expect(task.verdicts, task.out).toEqual(["crashed", "kept"]);
  expect(existsSync(join(marks, "failed"))).toBe(true);
  expect(task.code).toBe(0);
});

test("after a kill that leaves the disk full of a round's files, resume clears them and goes on", async () => {
  const gate = makeGate();
  const agent = `if [ -e ${gate.dir}/open ]; then echo 5 > value.txt; else sleep 600.016; fi`;
  const project = projectOnSmallDisk({ agent, sandbox: { read: [gate.dir] } });
  const args = [BUNDLE, "run", "--goal", "Lower the loss", "--rounds", "1"];
  const tree = new ProcessTree(process.execPath, args, { cwd: project.dir, env: project.env });
  onTestFinished(() => tree.kill());
  await expect.poll(() => tree.alive().map(({ command }) => command), PATIENCE).toContain("sleep 600.016");
  await tree.kill();
  spawnSync("sh", ["-c", `cd ${project.home}/.cache/loopwright/*/slots/0/project && ${fill("data.bin")}`]);
  expect(project.freeMb()).toBe(0);

  gate.open();
  const resumed = await project.cli("resume");
  expect(resumed.code, resumed.out).toBe(0);
  expect((await project.status()).best).toBe(5);
});

test("a disk that something else has filled blocks, naming the folder, and resume works once there is room", async () => {
  const [gate, marks] = [makeGate(), scratchDir()];
  const project = projectOnSmallDisk({
    agent: `echo 5 > value.txt; ${job(`touch ${marks}/began; ${gate.wait}; head -c 2000000 /dev/zero > model.pt`)}`,
    evaluation: { ...JOB, run: "sh job.sh && sh eval.sh" },
    sandbox: { read: [gate.dir], write: [marks] },
  });
  const running = project.start("run", "--goal", "Lower the loss", "--rounds", "1");
  await expect.poll(() => existsSync(join(marks, "began")), PATIENCE).toBe(true);
  project.fillFromOutside();
  gate.open();
  const blocked = { code: 3, out: expect.stringContaining(`The disk that holds ${project.home}/.cache/loopwright`) };
  expect(await running.done).toMatchObject(blocked);
  project.fillFromOutside();
  expect(await project.cli("resume")).toMatchObject(blocked);

  rmSync(join(project.root, "other"));
  const resumed = await project.cli("resume");
  expect(resumed.out).toContain("Using the work that the agent finished");
  expect((await project.status()).rounds).toMatchObject([{ verdict: "kept" }]);
});

test("a full disk under the repository alone is named, and the finished round is not paid for again", async () => {
  const [gate, marks] = [makeGate(), scratchDir()];
  const project = projectOnSmallDisk({
    agent: `echo 5 > value.txt; ${job(`echo run >> ${marks}/runs; ${gate.wait}`)}`,
    sandbox: { read: [gate.dir], write: [marks] },
  });
  project.env.LOOPWRIGHT_CACHE_DIR = scratchDir();
  const running = project.start("run", "--goal", "Lower the loss", "--rounds", "1", "--once");
  await expect.poll(() => existsSync(join(marks, "runs")), PATIENCE).toBe(true);
  project.fillFromOutside();
  gate.open();
  expect(await running.done).toMatchObject({
    code: 3,
    out: expect.stringContaining(`The disk that holds ${project.dir}/.git`),
  });

  rmSync(join(project.root, "other"));
  const resumed = await project.cli("resume");
  expect(resumed.out).toContain("Recording a result that an earlier attempt finished");
  expect((await project.status()).best).toBe(5);
});

test("a candidate that fills a sandbox.write folder crashes, and the task blocks with nothing deleted there", async () => {
  const disk = smallDisk();
  const shared = join(disk, "shared");
  writeFiles(shared, { mine: "mine" });
  const slowly = `while head -c 10000000 /dev/zero >> ${shared}/big; do sleep 0.1; done`;
  const project = projectOnSmallDisk(
    { agent: byRound(job(slowly), "echo 5 > value.txt"), sandbox: { write: [shared] } },
    disk,
  );
  const task = await project.run(2);
  expect(task, task.out).toMatchObject({ state: "blocked", verdicts: ["crashed"] });
  expect(project.record(1).reason).toContain(`most of it in ${shared}/big`);
  expect(readFileSync(join(shared, "mine"), "utf8")).toBe("mine");

  rmSync(join(shared, "big"));
  await project.cli("resume");
  expect((await project.status()).best).toBe(5);
});
