// How busy four lanes keep two GPUs behind real Slurm. It needs root, and a network that has only loopback:
// `bwrap --dev-bind / / --unshare-net npx tsx tests/bench/cluster.ts [SECONDS] [ROUNDS]`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { max, mean, sum } from "d3-array";
import { stringify } from "yaml";
import { startCluster } from "../rig/cluster.ts";
import build from "../support/build.ts";
import { BUNDLE, scratchRoot, toyProject } from "./harness-project.ts";

const [SECONDS = 30, ROUNDS = 40] = process.argv.slice(2).map(Number);
const [CARDS, LANES] = [2, 4];

await build();
const logs = scratchRoot();
const cluster = await startCluster({
  nodes: [{ gpus: CARDS, card: "NVIDIA H100 80GB HBM3" }],
  conf: [`SlurmctldLogFile=${logs}/controller`],
});
try {
  // One idea in five wins. Each changes a file of its own, so gains add up.
  const agent = `sleep ${SECONDS}; echo $((LOOPWRIGHT_ROUND % 5 == 3 ? 1 : -1)) > parts/$LOOPWRIGHT_ROUND`;
  const evaluation = { edit: ["parts/*"], run: "sh eval.sh", metric: "score", direction: "maximize", noise: "none" };
  const project = toyProject({
    ".github/loopwright.yml": stringify({
      agent: { driver: "command", command: agent },
      evaluations: { default: { ...evaluation, gpus: 1 } },
      executor: { kind: "slurm" },
      sandbox: { kind: "bubblewrap", write: [logs] },
      stuck: { refine: 1000, pivot: 1000, patience: 1000 },
    }),
    "parts/0": "0\n",
    "eval.sh": `from=$(date +%s%3N); sleep ${SECONDS}; echo "$from $(date +%s%3N)" >> ${logs}/runs
      echo "score: $(($(cat parts/* | paste -sd+)))"`,
  });
  const goal = ["run", "--goal", "Raise the score", "--rounds", `${ROUNDS}`, "--lanes", `${LANES}`];
  const options = {
    cwd: project.dir,
    env: { ...project.env, ...cluster.env },
  };
  const child = spawn(process.execPath, [BUNDLE, ...goal], options);
  // What follows the last verdict is not measured.
  let verdicts = 0;
  createInterface({ input: child.stdout }).on("line", (line) => {
    if (/round \d+\/\d+ +(kept|discarded)/.test(line) && ++verdicts === ROUNDS) child.kill("SIGINT");
  });
  await once(child, "exit");

  const records = project.records();
  const judged = records.filter(({ type }) => type === "round");
  if (judged.length !== ROUNDS) throw new Error(`${judged.length} rounds were judged.`);
  const fromMs = Date.parse(records.find(({ type }) => type === "baseline").at);
  const toMs = max(judged, ({ at }) => Date.parse(at));
  const runs = readFileSync(join(logs, "runs"), "utf8")
    .trim()
    .split("\n")
    .map((line) => line.split(" ").map(Number));
  const searched = runs.filter(([from, to]) => from > fromMs && to < toMs);
  const busy = sum(searched, ([from, to]) => to - from) / (toMs - fromMs) / CARDS;

  // The controller's own log says when it gave each job its card, and when it had it back.
  const log = readFileSync(join(logs, "controller"), "utf8");
  const timesOf = (event: RegExp) => new Map([...log.matchAll(event)].map(([, at, id]) => [id, Date.parse(at)]));
  const given = timesOf(/^\[(\S+)\] sched\S*:.* (?:Allocate|Started) JobId=(\d+)/gm);
  const returned = timesOf(/^\[(\S+)\] _job_complete: JobId=(\d+) done/gm);
  const jobs = [...given].filter(([, atMs]) => atMs > fromMs && atMs < toMs - 1000 * SECONDS);
  if (jobs.length !== searched.length) throw new Error(`${jobs.length} jobs made ${searched.length} runs.`);
  const beyond = jobs.map(([id, atMs]) => (returned.get(id) - atMs) / 1000 - SECONDS);
  const { REQUEST_JOB_USER_INFO: listings = 0 } = await cluster.requests();
  console.log(`${ROUNDS} rounds, ${searched.length} runs of ${SECONDS} s, ${CARDS} GPUs, ${LANES} lanes`);
  console.log(`Cards busy: ${(100 * busy).toFixed(1)}%`);
  console.log(`A card is held beyond its run: ${mean(beyond).toFixed(2)} s, and at most ${max(beyond).toFixed(2)} s`);
  console.log(`Listings of the queue: ${(listings / given.size).toFixed(1)} a job`);
} finally {
  await cluster.stop();
}
