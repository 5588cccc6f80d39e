import { execFileSync } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { startCluster, USER } from "../rig/cluster.ts";
import { uniqueSleep } from "../support/project.ts";
import { eventually } from "./executor-sites.ts";
import { openTask, toyFiles } from "./task.ts";

const H100 = "NVIDIA H100 80GB HBM3";

test("a label leads through Slurm to a pull request, no token goes along, and closing the issue ends the job", async () => {
  const cluster = await startCluster({ login: {}, nodes: [{ card: H100 }] });
  onTestFinished(cluster.stop);
  const sleep = uniqueSleep();
  const files = toyFiles(
    { executor: { kind: "slurm", host: "login" }, agent: "echo $((9 - LOOPWRIGHT_ROUND)) > value.txt" },
    { "eval.sh": `read value < value.txt\n[ $value != 7 ] || ${sleep}\necho "loss: $value"\n` },
  );
  const task = await openTask({ files, path: [cluster.login.bin] }, { body: "Please.\n\nrounds: 1" });
  const { rig, issue } = task;
  await task.label();

  expect(await rig.pulls(), rig.report()).toMatchObject([{ draft: false, body: expect.stringContaining("It worked") }]);
  expect(rig.git("show", `${task.branch}:value.txt`).trim()).toBe("8");
  const { branch, search } = task.state();
  expect(branch.incumbent.testbed).toMatchObject({ gpus: [H100], sandbox: "bubblewrap" });
  const job = { state: "COMPLETED", uid: String(USER.id), gres: "gres:gpu:1" };
  await eventually(cluster.allJobs).toMatchObject(Array(search.runs + search.claimRuns).fill(job));

  rig.holdRounds();
  await rig.as("writer").comment(issue, "/loop budget 2 rounds\n/loop resume");
  await rig.idle();
  const round = rig.startRound();
  const sleepers = () =>
    cluster
      .node()
      .processes()
      .filter(({ command }) => command === sleep);
  await eventually(sleepers).toHaveLength(1);

  // Slurm keeps a job's script and environment, and the job its folder, only while it lives.
  const onDisk = execFileSync("find", [cluster.home, "-type", "f", "-exec", "cat", "{}", "+"], { maxBuffer: 1e9 });
  const inMemory = await Promise.all(
    [cluster.login, cluster.node()].map((it) => it.run("cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ || true")),
  );
  const places = [await cluster.stored(), onDisk.toString("latin1"), inMemory.join()];
  const signs = ["#!/bin/sh\nexec ", sleep, "LOOPWRIGHT_SEED="];
  expect(places.map((text, index) => text.includes(signs[index]))).toEqual([true, true, true]);
  const tokens = rig.tokens.flatMap((token) => [token, btoa(`x-access-token:${token}`)]);
  expect(tokens.length).toBeGreaterThan(0);
  expect(tokens.filter((token) => places.some((text) => text.includes(token)))).toEqual([]);

  // act kills a job that is cancelled, so it cannot end the run itself.
  await rig.as("writer").close(issue);
  expect(await round.done, round.log).toBe("cancelled");
  rig.releaseRounds();
  await rig.idle();
  await eventually(cluster.jobs).toEqual([]);
  expect((await cluster.allJobs()).at(-1)?.state, rig.report()).toBe("CANCELLED");
  expect(sleepers()).toEqual([]);
  expect(task.state()).toMatchObject({ progress: { rounds: 1 }, lanes: { leases: [] } });
});
