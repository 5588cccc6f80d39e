import { expect, test } from "vitest";
import { byRound } from "../support/project.ts";
import { folderWith, setUp } from "./init-project.ts";

const TRAIN = `import time
STEPS = 12
WIDTH = 1
for step in range(STEPS):
    time.sleep(0.1)
print(f"val_loss: {WIDTH * 100 / STEPS}")
`;

test("a change triples the training steps: it is stopped by the limit that init writes", async () => {
  const project = folderWith({ "train.py": TRAIN }, { alone: true });
  const agent = byRound("sed -i s/12/36/ train.py", "sed -i 's/12/13/; s/WIDTH = 1/WIDTH = 2/' train.py");
  await setUp(project, "--no-ask-agent", "--no-prove", "--agent-command", agent);
  const task = await project.run(2);
  expect(task.verdicts, task.out).toEqual(["discarded", "discarded"]);
  expect(task.best).toBe(task.baseline);
  const failed = (round: number) =>
    JSON.parse(project.ledger(`run-sets/run-00${round}/record.json`))
      .measurement.checks.filter(({ status }) => status !== "passed")
      .map(({ kind, name }) => `${kind} ${name}`);
  expect(task.rounds[0].metric).toBeLessThan(task.baseline);
  expect(failed(1)).toEqual(["limit measured.seconds"]);
  // A run that is only a little longer is judged by its score.
  expect(failed(2)).toEqual([]);
});
