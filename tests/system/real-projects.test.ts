import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tools } from "../rig/index.ts";
import { ROOT, writeFiles } from "../support/project.ts";
import { dropLimits, type Folder, folderWith, setUp } from "./init-project.ts";

// Projects that know nothing of Loopwright, on the real libraries with their default logging.

function copyOf(name: string): Folder {
  const project = folderWith({}, { alone: true, bare: true });
  cpSync(join(ROOT, "tests/fixtures/projects", name), project.dir, { recursive: true });
  project.git("init", "--quiet", "--initial-branch=main");
  project.commit({});
  project.env.PATH = `${tools.mlBin}:${project.env.PATH}`;
  return project;
}

/** An agent that gives `answer` to init, and makes `edit` in a round. */
const agentFlags = (answer: object, edit: string) => [
  "--hosting=none",
  "--agent=command",
  `--agent-command=if [ "$LOOPWRIGHT_ROLE" = propose ]; then ${edit}; else echo '${JSON.stringify(answer)}'; fi`,
];

/** Sets the project up, runs one round, which must be kept, and gives that round's curve of `metric`. */
async function firstRound(project: Folder, answer: { metric: string }, edit: string, ...flags: string[]) {
  expect(await setUp(project, ...agentFlags(answer, edit), "--proof-time=5m", ...flags)).toContain("Proved");
  dropLimits(project);

  const task = await project.run(2, "--once");
  expect(task.verdicts, task.out).toEqual(["kept"]);
  const [header, ...rows] = project.ledger("run-sets/run-001/curves.csv").split("\n");
  expect(header).toBe("name,step,seconds,value");
  const points = rows.map((row) => row.split(",")).filter(([name]) => name === answer.metric);
  const values = points.map(([, , , value]) => Number(value));
  const result: number = task.rounds[0].metric;
  expect(values.at(-1)).toBeCloseTo(result, 4);
  return { baseline: task.baseline, result, values, steps: points.map(([, step]) => Number(step)) };
}

const TRAINING = { run: "python train.py --seed $LOOPWRIGHT_SEED", edit: ["train.py"] };
const RAISE_THE_RATE = "sed -i s/1e-6/1e-2/ train.py";

test("Stable-Baselines3's PPO is read from the tables that it prints", async () => {
  const answer = { ...TRAINING, metric: "ep_rew_mean", direction: "maximize" };
  const { baseline, result, steps } = await firstRound(copyOf("sb3"), answer, RAISE_THE_RATE);
  // Chance earns half of an episode's 8.
  expect(baseline).toBeLessThan(5);
  expect(result).toBeGreaterThan(7);
  expect(steps).toEqual([256, 512, 768, 1024, 1280, 1536, 1792, 2048]);
});

test("Lightning, which prints no metric, is read from its TensorBoard files", async () => {
  const read = { file: "lightning_logs/*/events.out.tfevents.*" };
  const answer = { ...TRAINING, metric: "val_loss", direction: "minimize", read };
  const { baseline, result, steps } = await firstRound(copyOf("lightning"), answer, RAISE_THE_RATE);
  expect(baseline).toBeGreaterThan(5);
  expect(result).toBeLessThan(0.5);
  expect(steps).toEqual([49, 99, 149, 199]);
});

test("the Transformers Trainer is read from the dicts that it prints between progress bars", async () => {
  const answer = { ...TRAINING, metric: "eval_loss", direction: "minimize" };
  const { baseline, result, values } = await firstRound(copyOf("transformers"), answer, RAISE_THE_RATE);
  expect(baseline).toBeCloseTo(Math.LN2, 1);
  expect(result).toBeLessThan(0.3);
  expect(values).toHaveLength(3);
});

test("a tinybench benchmark is read from its console.table", async () => {
  const project = copyOf("tinybench");
  // The tests have no network, so setup installs nothing, and the run uses the packages that the person has.
  cpSync(join(ROOT, "node_modules/tinybench"), join(project.dir, "node_modules/tinybench"), { recursive: true });
  const answer = { setup: "", run: "npm run bench", edit: ["src/**"], metric: "ops/sec", direction: "maximize" };
  const useASet = "sed -i 's/return .*/return [...new Set(items)];/' src/unique.js";
  const { baseline, result } = await firstRound(project, answer, useASet, "--read=node_modules");
  expect(result).toBeGreaterThan(5 * baseline);
});

test("after init, a discarded candidate has loaded the person's checkpoint and saved over it, and the file is untouched", async () => {
  const train = `import os
RATE = 2
path = os.path.expanduser("~/checkpoints/best.pt")
loss = float(open(path).read()) / RATE
open(path, "w").write(str(loss))
print(f"val_loss: {loss}")
`;
  const project = folderWith({ "train.py": train }, { alone: true });
  writeFiles(project.home, { "checkpoints/best.pt": "8" });
  const answer = { run: "python3 train.py", edit: ["train.py"], metric: "val_loss", direction: "minimize" };
  await setUp(project, ...agentFlags(answer, "sed -i 's/RATE = 2/RATE = 1/' train.py"));
  const task = await project.run(1);
  expect(task, task.out).toMatchObject({ baseline: 4, rounds: [{ verdict: "discarded", metric: 8 }] });
  expect(readFileSync(join(project.home, "checkpoints/best.pt"), "utf8")).toBe("8");
});
