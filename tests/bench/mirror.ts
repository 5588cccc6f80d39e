// What mirroring one round to a real MLflow server costs, early and late in a task. It needs the rig.
// Usage: tsx tests/bench/mirror.ts
//
// Each figure is the median of seven made-up rounds, each with one curve of 100 points, mirrored as by a runner with
// no cache.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { median } from "d3-array";
import { Ledger } from "../../src/engine/ledger/ledger.ts";
import { curvesCsv } from "../../src/engine/records/curves.ts";
import { runSetFolder } from "../../src/engine/records/refs.ts";
import { MlflowClient } from "../../src/engine/tracking/mlflow-client.ts";
import { syncMlflow } from "../../src/engine/tracking/mlflow-sync.ts";
import { startFront, startMlflow } from "../rig/mlflow.ts";
import { baseline, round, started } from "../support/records.ts";

const TIMED_ROUNDS = 7;
const CURVES = curvesCsv({
  loss: Array.from({ length: 100 }, (_, step) => ({ step, seconds: step, value: 1 / (step + 1) })),
});

const dir = mkdtempSync(join(tmpdir(), "loopwright-bench-"));
const env = { PATH: process.env.PATH, HOME: dir };
const origin = join(dir, "origin.git");
execFileSync("git", ["init", "--bare", "--quiet", origin], { env });
execFileSync("git", ["--git-dir", origin, "config", "uploadpack.allowFilter", "true"], { env });
const mlflow = await startMlflow();
const front = await startFront(mlflow.url);
const client = new MlflowClient(front.url, {}, new AbortController().signal);
const writer = new Ledger({ url: origin, env, cacheDir: join(dir, "writer") }, "7");

async function growTo(last: number) {
  const { rounds } = writer.state.progress;
  const numbers = Array.from({ length: last - rounds }, (_, index) => rounds + index + 1);
  const files = Object.fromEntries(numbers.map((number) => [`${runSetFolder(number)}/curves.csv`, CURVES]));
  await writer.append({ records: numbers.map((number) => round(number)), files });
}

/** As a runner does that has never seen the task. */
async function mirror() {
  const ledger = new Ledger({ url: `file://${origin}`, env, cacheDir: mkdtempSync(join(dir, "runner-")) }, "7");
  const task = await ledger.refresh();
  const [before, startMs] = [front.requests.length, performance.now()];
  await syncMlflow(client, { mlflow: front.url }, { commit: ledger.commit, task, remoteUrl: origin });
  return { ms: performance.now() - startMs, requests: front.requests.length - before };
}

try {
  await writer.append({ records: [started(), baseline()] });
  for (const last of [100, 1000]) {
    const missed = last - TIMED_ROUNDS - writer.state.progress.rounds;
    await growTo(last - TIMED_ROUNDS);
    console.log(`Catching up on ${missed} rounds: ${((await mirror()).ms / 1000).toFixed(0)} s`);
    const costs = [];
    while (writer.state.progress.rounds < last) {
      await growTo(writer.state.progress.rounds + 1);
      costs.push(await mirror());
    }
    console.log(`Round ${last}: ${median(costs, ({ ms }) => ms).toFixed(0)} ms, ${costs.at(-1).requests} requests`);
  }
} finally {
  client.close();
  await Promise.all([front.down(), mlflow.stop()]);
  rmSync(dir, { recursive: true, force: true });
}
