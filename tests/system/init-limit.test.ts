import { expect, test } from "vitest";
import { parseDocument } from "yaml";
import { byRound } from "../support/project.ts";
import { folderWith, setUp } from "./init-project.ts";

const TRAIN = `import time
STEPS = 12
WIDTH = 1
for step in range(STEPS):
    time.sleep(0.1)
print(f"val_loss: {WIDTH * 100 / STEPS}")
`;

async function projectWith(...edits: string[]) {
  const project = folderWith({ "train.py": TRAIN }, { alone: true });
  const agent = byRound(...edits.map((edit) => `sed -i '${edit}' train.py`));
  await setUp(project, "--no-ask-agent", "--no-prove", "--agent-command", agent);
  const measured = (round: number) => JSON.parse(project.ledger(`run-sets/run-00${round}/record.json`)).measurement;
  const failed = (round: number) =>
    measured(round)
      .checks.filter(({ status }) => status !== "passed")
      .map(({ kind, name }) => `${kind} ${name}`);
  return { ...project, measured, failed };
}

test("a change trains for far longer: its run is stopped at the limit that init writes", async () => {
  const project = await projectWith("s/12/1200/", "s/12/13/; s/WIDTH = 1/WIDTH = 2/");
  const task = await project.run(2);
  expect(task.verdicts, task.out).toEqual(["discarded", "discarded"]);
  expect(task.best).toBe(task.baseline);
  expect(project.measured(1).stopped).toMatchObject({ code: "too-slow", limit: "measured.seconds" });
  // A run that is only a little longer is judged by its score.
  expect(project.failed(2)).toEqual([]);
  expect(task.rounds[1].metric).toBeGreaterThan(task.baseline);
});

test("a change triples the training steps, and its run ends with a better score: that limit discards it", async () => {
  const project = await projectWith("s/12/36/");
  // Whether so short a run ends before it is stopped would depend on the machine's load.
  const config = parseDocument(project.read(".github/loopwright.yml"));
  config.setIn(["evaluations", "default", "stop-early"], false);
  project.commit({ ".github/loopwright.yml": String(config) });
  const task = await project.run(1);
  expect(task.verdicts, task.out).toEqual(["discarded"]);
  expect(task.best).toBe(task.baseline);
  expect(task.rounds[0].metric).toBeLessThan(task.baseline);
  expect(project.failed(1)).toEqual(["limit measured.seconds"]);
});
