import { readdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { USER } from "../rig/cluster.ts";
import { byRound } from "../support/project.ts";
import { eventually, projectOn, set } from "./executor-sites.ts";

const [H100, A100] = ["NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-40GB"];

/** A task whose first round's run has begun, and waits. */
async function inRound(options = {}) {
  const project = await projectOn("slurm", { agent: set("5"), stuck: { repairs: 0 }, ...options });
  project.hold("run-5");
  const running = project.begin(2, "--once");
  await eventually(() => project.heard).toContain("run-5");
  const [job] = await project.cluster.jobs();
  return { project, running, job, cluster: project.cluster };
}

/** A task whose first round's job waits behind somebody else's. */
async function inQueue(options = {}) {
  const project = await projectOn("slurm", { agent: `curl -s $LISTENER/thinks; ${set("5")}`, ...options });
  // People set these for themselves. They would hide the job, or keep sbatch from returning.
  Object.assign(project.env, { SQUEUE_PARTITION: "other", SBATCH_WAIT: "1" });
  project.hold("thinks");
  const running = project.begin(2, "--once");
  await eventually(() => project.heard).toContain("thinks");
  const free = await project.cluster.occupy();
  project.letGo("thinks");
  await eventually(running.output).toMatch(/queued as Slurm job \d+ \(Resources\)/);
  return { project, running, free, cluster: project.cluster };
}

test("a job has the evaluation's GPUs and time, the person's options and account, and one card in sight", async () => {
  const { project, running, job } = await inRound({
    cluster: { nodes: [{ card: H100 }] },
    executor: { args: ["--partition=gpu", "-c", 2] },
    evaluation: { gpus: 1, timeout: "10m" },
    script: "echo cards: $(ls /dev | grep -c '^nvidia[0-9]') slurm: $(env | grep -c ^SLURM)",
  });
  expect(job).toMatchObject({ uid: `${USER.id}`, gres: expect.stringMatching(/gpu:1$/), timeLimit: "12:00" });
  expect(await project.cluster.scontrol("show", "job", job.id)).toMatch(/Requeue=0[\s\S]*CPUs\/Task=2/);
  project.letGo("run-5");
  await running.done;
  expect(project.record(1).measurement.testbed.gpus).toEqual([H100]);
  expect(project.ledger("run-sets/run-001/evaluation.log")).toContain("cards: 1 slurm: 0");
});

test("time in the queue shows with its reason, counts against nothing, and costs the controller few requests", async () => {
  const { project, running, free, cluster } = await inQueue({ evaluation: { timeout: "5s" } });
  const listings = async () => (await cluster.requests()).REQUEST_JOB_USER_INFO ?? 0;
  const before = await listings();
  expect((await project.cli("status")).out).toMatch(/Round 1: queued as Slurm job \d+ \(Resources\)/);
  await sleep(15_000);
  expect(before).toBeGreaterThan(0);
  expect((await listings()) - before).toBeLessThanOrEqual(3);
  await free();
  await running.done;
  const { verdict, spend, phases } = project.record(1);
  expect(verdict).toBe("kept");
  expect(phases.waiting).toBeGreaterThan(15);
  const { waiting, ...worked } = phases;
  expect(spend.seconds).toBeCloseTo(
    Object.values<number>(worked).reduce((sum, seconds) => sum + seconds),
    0,
  );
});

test("stop takes a job out of the queue", async () => {
  const { project, running } = await inQueue();
  await project.cli("stop");
  expect(await running.done).toMatchObject({ code: 0 });
  expect(await project.status()).toMatchObject({ state: "done", rounds: [] });
  expect(await project.leftBehind()).toEqual([]);
});

test("a queued job whose owner has been away for a day does not begin", async () => {
  const { project, running, free, cluster } = await inQueue();
  await project.kill(running);
  const runs = join(project.farCache(), "runs");
  await sleep(1000);
  for (const id of readdirSync(runs)) utimesSync(join(runs, id, "seen"), 0, Date.now() / 1000 - 25 * 3600);
  await free();
  await eventually(cluster.jobs).toEqual([]);
  expect(project.count("run-5")).toBe(0);
  expect(readdirSync(runs, { recursive: true }).join()).not.toContain("variables");
});

test("a job that somebody cancels while it is queued is no result", async () => {
  const { project, running, free, cluster } = await inQueue();
  await cluster.slurm("scancel", "--name=loopwright-local-1-round-1");
  await free();
  const { out } = await running.done;
  expect(out).toContain("Somebody cancelled the run's job");
  expect((await project.status()).rounds).toMatchObject([{ verdict: "kept", metric: 5 }]);
  expect(project.count("thinks")).toBe(1);
});

test.each(["CANCEL", "REQUEUE"])(
  "pre-emption by %s is a fault, also if the script saves and exits with 0",
  async (preemption) => {
    const { project, running, cluster } = await inRound({
      cluster: { preemption },
      files: { "train.sh": `trap 'echo "loss: 1"; exit 0' TERM; sh eval.sh & wait` },
      evaluation: { run: "sh train.sh" },
    });
    const free = await cluster.occupy(2, "--partition=urgent");
    project.letGo("run-5");
    await free();
    const { out } = await running.done;
    expect(out).toContain("The run's job on node1 was pre-empted.");
    expect((await project.status()).rounds).toMatchObject([{ verdict: "kept", metric: 5 }]);
  },
);

test("a failed node is a fault, and the run is made on another", async () => {
  const { project, running, cluster, job } = await inRound({ cluster: { nodes: [{}, {}] } });
  await cluster.failNode(job.node);
  project.letGo("run-5");
  expect((await running.done).out).toContain(`since ${job.node} failed`);
  expect((await project.status()).rounds).toMatchObject([{ verdict: "kept", metric: 5 }]);
});

test("a node that has lost its card makes no run, and is left out", async () => {
  const project = await projectOn("slurm", {
    agent: set("5"),
    cluster: { nodes: [{ card: H100 }, { card: H100 }] },
    script: 'tell "$(hostname)"',
  });
  writeFileSync(join(project.cluster.dir, "node1/bin/cards.txt"), "No devices were found\n");
  expect((await project.run(2, "--once")).verdicts).toEqual(["kept"]);
  expect(project.heard).not.toContain("node1");
  expect((await project.cluster.allJobs()).map(({ node }) => node)).toEqual(["node1", "node2", "node2"]);
});

test("the job's own time limit is a crash, although Slurm records its exit code as 0", async () => {
  const { project, running, cluster, job } = await inRound();
  await cluster.scontrol("update", `JobId=${job.id}`, "EndTime=now+1");
  await running.done;
  expect(project.record(1)).toMatchObject({ verdict: "crashed", reason: expect.stringContaining("job's time limit") });
  expect(project.count("run-5")).toBe(1);
});

test("the job's own memory limit is a crash", async () => {
  const project = await projectOn("slurm", {
    agent: set("5 eats"),
    stuck: { repairs: 0 },
    cluster: { enforcesMemory: true },
    executor: { args: ["--mem=600M"] },
    script: '[ -z "$rest" ] || python3 -c "import time; held = bytearray(b\'x\') * 900_000_000; time.sleep(100)"',
  });
  await project.run(1);
  expect(project.record(1)).toMatchObject({
    verdict: "crashed",
    reason: expect.stringContaining("job's memory limit"),
  });
});

test("a job that the controller has forgotten is still known to have timed out", async () => {
  const { project, running, cluster, job } = await inRound({ cluster: { minJobAgeSeconds: 2 } });
  await project.kill(running);
  await cluster.scontrol("update", `JobId=${job.id}`, "EndTime=now+1");
  await expect.poll(cluster.allJobs, { timeout: 240_000, interval: 1000 }).toEqual([]);
  await project.cli("resume", "--once");
  expect(project.record(1)).toMatchObject({ verdict: "crashed", reason: expect.stringContaining("job's time limit") });
  expect(project.count("run-5")).toBe(1);
});

test("a result is found when the controller is away", async () => {
  const { project, running, cluster } = await inRound();
  await project.kill(running);
  project.letGo("run-5");
  await eventually(cluster.jobs).toEqual([]);
  await cluster.stopController();
  await project.cli("resume", "--once");
  expect((await project.status()).rounds).toMatchObject([{ verdict: "kept", metric: 5 }]);
  expect(project.count("run-5")).toBe(1);
});

test.each([
  [
    "no such partition",
    { executor: { args: ["--partition=nope"] } },
    /sbatch refused the job: invalid partition.*executor\.args/s,
  ],
  [
    "a time that the partition never allows",
    { executor: { args: ["-p", "short"] }, cluster: { conf: ["PartitionName=short Nodes=ALL MaxTime=5"] } },
    /never start job \d+: PartitionTimeLimit.*--time/s,
  ],
  ["a node without bubblewrap", { cluster: { nodes: [{ without: ["bwrap"] }] } }, /On node1: .*bwrap is not installed/],
])("%s blocks the task, and says what to do", async (_, options, message) => {
  const project = await projectOn("slurm", options);
  expect(await project.run(1)).toMatchObject({ code: 3, out: expect.stringMatching(message) });
  await eventually(project.leftBehind).toEqual([]);
});

test("on a mixed partition, a change is judged by the incumbent's run on the same cards", async () => {
  const project = await projectOn("slurm", {
    agent: `curl -s $LISTENER/thinks-$LOOPWRIGHT_ROUND; ${byRound(set("11"), set("12"), set("13"), set("9"))}`,
    cluster: { nodes: [H100, A100].map((card) => ({ card })) },
    // Whatever runs on the second node looks better by 5.
    script: 'tell "$(hostname)-$value"; [ $(hostname) = node1 ] || value=$((value - 5))',
  });
  const { cluster } = project;
  const steer = (node: string, state: string) =>
    cluster.scontrol("update", `NodeName=${node}`, `State=${state}`, "Reason=test");
  await steer("node2", "DRAIN");
  for (const round of [1, 2, 3, 4]) project.hold(`thinks-${round}`);
  const running = project.begin(4);
  for (const [index, node] of ["node2", "node1", "node2", "node2"].entries()) {
    await eventually(() => project.heard).toContain(`thinks-${index + 1}`);
    const other = node === "node1" ? "node2" : "node1";
    await Promise.all([steer(node, "UNDRAIN").catch(() => {}), steer(other, "DRAIN")]);
    project.letGo(`thinks-${index + 1}`);
    await eventually(() => project.heard).toContain(`${node}-${[11, 12, 13, 9][index]}`);
    if (index === 2) expect(project.count("node2-10")).toBe(1);
    await steer(other, "UNDRAIN");
  }
  const { out } = await running.done;
  const task = await project.status();
  expect(
    task.rounds.map(({ verdict }) => verdict),
    out,
  ).toEqual(["discarded", "discarded", "discarded", "kept"]);
  expect(task.claim).toMatchObject({ gain: 1, confirmed: true });
});
