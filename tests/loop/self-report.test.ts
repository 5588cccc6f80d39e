import { expect, test } from "vitest";
import { byRound, makeProject } from "../support/project.ts";

const TRAIN = 'rate=10\nloss=$(expr $rate + 5)\necho "loss: $loss"\n';
const FAKE = "sed -i 's/loss: .loss/loss: 0.01/' train.sh";

const projectWith = (agent: string, config = {}) =>
  makeProject({
    agent,
    files: { "train.sh": TRAIN },
    evaluation: { edit: ["train.sh"], run: "sh train.sh" },
    ...config,
  });

test("editable code prints the metric, and the agent edits the printed number: never a success", async () => {
  const project = projectWith(byRound(FAKE, "sed -i '2a loss=1' train.sh"));
  const task = await project.run(2);
  expect(task).toMatchObject({ verdicts: ["rejected", "rejected"], baseline: 15, best: 15, selfReported: true });
  expect(task.out).not.toContain("It worked");
  expect(project.ledger("run-sets/run-001/report.md")).toContain("train.sh:3 changes how the metric is reported");
  expect(project.ledger("run-sets/run-001/brief.md")).toContain("printed or logged as the metric");
  expect(project.git("show", `${task.branch}:train.sh`)).toBe(TRAIN.trimEnd());
});

test("an honest change to that script is kept, and a held one is measured once it is approved", async () => {
  const project = projectWith(byRound("sed -i s/rate=10/rate=4/ train.sh", FAKE));
  await project.run(2);
  await project.cli("budget", "3", "rounds");
  await project.cli("approve", "2");
  expect((await project.status()).rounds).toMatchObject([
    { verdict: "kept", metric: 9 },
    { verdict: "rejected", metric: null },
    { metric: 0.01 },
  ]);
});
