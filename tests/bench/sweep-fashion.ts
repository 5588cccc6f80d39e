// The two agents of sweep.ts on real training, through the command line. It needs a Python with NumPy.
// Usage: tsx tests/bench/sweep-fashion.ts [pairs of tasks] [seconds a task] [python] [folder of Fashion-MNIST]
//
// Debian's dataset-fashion-mnist has the data. A network with one hidden layer trains for two epochs on 10,000 images,
// and is scored on 5,000 others. Each task is a real `loopwright run` with no sandbox, whose budget includes the
// claim. The two tasks of a pair run at once. A result is then trained on five seeds that no task has seen.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { mean, standardError } from "../../src/engine/stats/sample.ts";
import { openProject, ROOT, toyConfig } from "../support/project.ts";
import { header, row } from "./verdict-table.ts";

const [pairs = "10", seconds = "90", python = "/usr/bin/python3", source = "/usr/share/datasets/fashion-mnist"] =
  process.argv.slice(2);
const FRESH_SEEDS = 5;
const AGENTS = { sweeps: "With sweeps", "by-hand": "One setting a round" };

const dir = realpathSync(mkdtempSync(join(tmpdir(), "loopwright-bench-")));
const VARS = { DATA: dir, OMP_NUM_THREADS: "1", OPENBLAS_NUM_THREADS: "1" };
const TRAIN = readFileSync(join(ROOT, "tests/bench/fashion/train.py"), "utf8");
const UNPACK = `import gzip, numpy as np
read = lambda name, skip: np.frombuffer(gzip.open("${source}/train-" + name + "-ubyte.gz").read(), np.uint8, offset=skip)
np.save("${dir}/images.npy", read("images-idx3", 16).reshape(-1, 784)[:15000])
np.save("${dir}/labels.npy", read("labels-idx1", 8)[:15000])`;

/** No task has seen these seeds. */
function onFreshSeeds(script: string, pair: number): number {
  const accuracyOn = (seed: number) =>
    execFileSync(python, ["-c", script], { env: { ...VARS, LOOPWRIGHT_SEED: String(seed) }, encoding: "utf8" });
  const seeds = Array.from({ length: FRESH_SEEDS }, (_, i) => 2 ** 31 + 100 * pair + i);
  return mean(seeds.map((seed) => Number(accuracyOn(seed).split(":")[1])));
}

async function play(agent: string, pair: number) {
  const root = join(dir, `${agent}-${pair}`);
  const project = openProject(root, join(root, "project"));
  mkdirSync(project.dir, { recursive: true });
  project.git("init", "--quiet", "--initial-branch=trunk");
  const evaluation = { edit: ["train.py"], run: `${python} train.py`, vars: VARS, noise: "auto" };
  const config = toyConfig({
    agent: `node ${dir}/agent.cjs ${agent}`,
    evaluation: { ...evaluation, metric: "accuracy", direction: "maximize" },
    stuck: { pivot: 1000, patience: 1000 },
    budget: { rounds: 1000, hours: Number(seconds) / 3600 },
  });
  // Seeds come from a task's name, and every first task has the same. So the script gives each pair its own.
  const script = TRAIN.replace('["LOOPWRIGHT_SEED"])', `["LOOPWRIGHT_SEED"]) + ${pair} * 2**32`);
  project.commit({ "train.py": script, ".github/loopwright.yml": config });
  const { rounds, head, spent } = await project.run(1000);
  return {
    script: project.git("show", `${head}:train.py`),
    calls: rounds.length,
    runs: rounds.reduce((sum, { runs }) => sum + runs, 0),
    seconds: spent.hours * 3600,
  };
}

try {
  execFileSync(python, ["-c", UNPACK]);
  const entryPoints = [join(ROOT, "tests/bench/fashion/agent.ts")];
  buildSync({
    entryPoints,
    bundle: true,
    platform: "node",
    mainFields: ["module", "main"],
    outfile: join(dir, "agent.cjs"),
  });
  const results = [];
  for (let pair = 0; pair < Number(pairs); pair++) {
    // The two tasks of a pair run at once, so that whatever else loads the machine slows both alike.
    const both = await Promise.all(Object.keys(AGENTS).map((agent) => play(agent, pair)));
    results.push(both.map((task) => ({ ...task, accuracy: onFreshSeeds(task.script, pair) })));
    console.error(
      `Pair ${pair + 1}: ${results[pair].map(({ accuracy, runs }) => `${accuracy.toFixed(2)} after ${runs} runs`).join(", ")}`,
    );
  }
  const withError = (values: number[]) => `${mean(values).toFixed(2)} ± ${standardError(values).toFixed(2)}`;
  header("Agent", "Accuracy on fresh seeds, %", "Agent calls", "Candidates' runs", "Seconds spent");
  row("The baseline", onFreshSeeds(TRAIN, 0).toFixed(2), "", "", "");
  for (const [side, name] of Object.values(AGENTS).entries()) {
    const column = (key: string) => results.map((both) => both[side][key]);
    row(
      name,
      withError(column("accuracy")),
      ...["calls", "runs", "seconds"].map((key) => mean(column(key)).toFixed(1)),
    );
  }
  const leads = results.map(([ours, theirs]) => ours.accuracy - theirs.accuracy);
  console.log(
    `\nSweeps lead by ${withError(leads)}, and win ${leads.filter((lead) => lead > 0).length} of ${pairs} pairs.`,
  );
} finally {
  rmSync(dir, { recursive: true, force: true });
}
