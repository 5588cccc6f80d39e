import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { takeDevices } from "../../src/engine/evaluation/devices/queue.ts";
import { installNvidia, machineWithCards, minorOf, uuidOf } from "../support/nvidia.ts";
import { BUNDLE, makeProject, scratchDir, uniqueSleep } from "../support/project.ts";
import { TRIAL_BY_RELAY } from "./agent-project.ts";

type Project = ReturnType<typeof makeProject>;
const PATIENT = { timeout: 60_000 };
const RUN = ["run", "--goal", "Lower the loss", "--verbose", "--rounds"];

function start(project: Project, rounds = 1) {
  const job = project.start(...RUN, String(rounds));
  onTestFinished(() => void job.child.kill("SIGKILL"));
  return job;
}

function withCards(project: Project, name: "one" | "eight") {
  const bin = join(project.root, "bin");
  installNvidia(bin, name);
  project.env.PATH = `${bin}:${project.env.PATH}`;
  return project;
}

/** Takes a device as another job on the project's machine would. */
async function occupy({ env }: Project, key: string) {
  const wish = { keys: [key], count: 1, signal: new AbortController().signal, onWait() {} };
  const unlock = (await takeDevices({ ...wish, pool: env.LOOPWRIGHT_DEVICE_POOL })).get(key);
  onTestFinished(unlock);
  return unlock;
}

const recordOf = (project: Project) => JSON.parse(project.ledger("run-sets/run-001/record.json"));

test("tasks of different repositories and cache folders take turns, and a killed holder frees the device", async () => {
  const shared = scratchDir();
  const machine = (run: string) => {
    const agent = "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt";
    const project = withCards(makeProject({ agent, evaluation: { run }, sandbox: { write: [shared] } }), "one");
    project.env.LOOPWRIGHT_DEVICE_POOL = shared;
    return project;
  };
  const holder = start(machine(`touch ${shared}/held; ${uniqueSleep()}`));
  await expect.poll(() => existsSync(`${shared}/held`), PATIENT).toBe(true);
  const run = `echo in >> ${shared}/turns; sleep 0.5; echo out >> ${shared}/turns; sh eval.sh`;
  const jobs = [start(machine(run), 2), start(machine(run), 2)];
  for (const job of jobs) await expect.poll(job.output, PATIENT).toContain("waiting for a GPU");
  expect(existsSync(`${shared}/turns`)).toBe(false);

  holder.child.kill("SIGKILL");
  for (const { code, out } of await Promise.all(jobs.map(({ done }) => done))) expect(code, out).toBe(0);
  expect(readFileSync(`${shared}/turns`, "utf8")).toMatch(/^(in\nout\n){6,}$/);
});

test("an evaluation sees only the free cards that it holds, the agent none, and their load is recorded", async () => {
  const look = 'echo "sees [$CUDA_VISIBLE_DEVICES]" $(ls /dev | grep nvidia)';
  const project = makeProject({
    agent: `${look}; echo 5 > value.txt`,
    evaluation: {
      run: `${look}; sleep 2.5; sh eval.sh`,
      gpus: 2,
      limits: { "measured.gpu_memory_mb": { max: "110%" } },
    },
    sandbox: { kind: "bubblewrap" },
  });
  withCards(project, "eight");
  for (const index of [0, 2]) await occupy(project, uuidOf(index));
  execFileSync("bwrap", [...machineWithCards(), process.execPath, BUNDLE, ...RUN, "1"], {
    cwd: project.dir,
    env: project.env,
  });

  expect(project.ledger("run-sets/run-001/evaluation.log")).toContain(
    `\nsees [0,1] nvidia-uvm nvidia${minorOf(1)} nvidia${minorOf(3)} nvidiactl\n`,
  );
  expect(project.ledger("run-sets/run-001/agent.log")).toBe("sees []");
  expect(recordOf(project).measurement.resources).toEqual({
    devices: ["GPU 1", "GPU 3"],
    peakGpuMib: 4000,
    totalGpuMib: 81_559,
    meanGpuPercent: 70,
    peakMemoryMb: expect.any(Number),
    cpuShare: expect.any(Number),
  });
  expect(recordOf(project).measurement.metrics["measured.gpu_memory_mb"]).toBe(4000);
});

test("waiting counts against no time-out and no budget, for a trial, its agent or the evaluation", async () => {
  const signs = scratchDir();
  const pause = (name: string) => `until [ -e ${signs}/${name} ]; do sleep 0.05; done`;
  const command = `echo 5 > value.txt; ${pause("try")}; ${TRIAL_BY_RELAY}; ${pause("finish")}`;
  const project = makeProject({
    agent: { driver: "command", command, timeout: "6s", "silence-timeout": "6s", "trial-timeout": "3s" },
    evaluation: { timeout: "3s" },
    sandbox: { read: [signs] },
  });
  const startedMs = performance.now();
  const job = start(project);
  const count = (text: string) => job.output().split(text).length - 1;
  await expect.poll(job.output, PATIENT).toMatch(/\bagent\n/);
  for (const [index, sign] of ["try", "finish"].entries()) {
    const free = await occupy(project, "cpu 0");
    writeFileSync(join(signs, sign), "");
    await expect.poll(() => count("waiting for a CPU slot"), PATIENT).toBe(index + 1);
    await sleep(7000);
    await free();
    await expect.poll(job.output, PATIENT).toContain("trial run");
  }
  const { code, out } = await job.done;
  const wallSeconds = (performance.now() - startedMs) / 1000;

  expect(code, out).toBe(0);
  expect(recordOf(project)).toMatchObject({ verdict: "kept", trials: [{ ending: "exited with code 0" }] });
  expect(recordOf(project).spend.seconds).toBeLessThan(wallSeconds - 14);
});

test("an agent that is set to hold the devices sees them, and its trial does not wait for it", async () => {
  const command = `echo "sees [$CUDA_VISIBLE_DEVICES]"; echo 5 > value.txt; ${TRIAL_BY_RELAY}`;
  const agent = { driver: "command", command, "hold-devices": true };
  const project = withCards(makeProject({ agent, evaluation: { gpus: 1 } }), "one");
  const { verdicts, out } = await project.run(1, "--verbose");
  expect([verdicts, out.includes("waiting for")]).toEqual([["kept"], false]);
  expect(project.ledger("run-sets/run-001/agent.log")).toMatch(/sees \[0\][\s\S]*loss: 5/);
});

test("a job that waits for a device can be interrupted", async () => {
  const project = makeProject();
  await occupy(project, "cpu 0");
  const job = start(project);
  await expect.poll(job.output, PATIENT).toContain("waiting for a CPU slot");
  job.child.kill("SIGTERM");
  expect((await job.done).out).toMatch(/interrupted|stopped/i);
  expect((await project.status()).baseline).toBeNull();
});
