import { expect, test } from "vitest";
import { byRound } from "../support/project.ts";
import { openTask, toyFiles } from "./task.ts";

test("a comment has a finished task ablated, and its pull request gets the figures and stays ready", async () => {
  const files = toyFiles(
    {
      agent: byRound("echo 100 > a.txt; echo Raise A", "echo 40 > b.txt; echo Raise B"),
      evaluation: { edit: ["a.txt", "b.txt"], noise: 2 },
    },
    {
      "a.txt": "0\n",
      "b.txt": "0\n",
      "eval.sh": 'echo "loss: $((900 - $(cat a.txt) - $(cat b.txt) + LOOPWRIGHT_SEED % 7))"\n',
    },
  );
  const task = await openTask({ files });
  const { rig } = task;
  await task.label();
  const { stop, branch, search } = task.state();
  expect((await rig.pulls())[0], rig.report()).toMatchObject({
    draft: false,
    body: expect.stringContaining("the search's estimates"),
  });

  await rig.as("writer").comment(task.issue, "/loop ablate 3 seeds");
  await rig.idle();
  expect(task.state(), rig.report()).toMatchObject({ status: "done", stop: { cause: stop.cause }, branch, search });
  const [{ draft, body }] = await rig.pulls();
  expect([draft, rig.git("rev-parse", task.branch)]).toEqual([false, branch.head]);
  expect(body).toContain("Raise A (gain 100); Raise B (gain 40)");
  expect((await task.said()).at(-1)).toContain("Round 1: 100, by ablation");
  expect(rig.checks().find(({ name }) => name === "Loopwright round 1").output.summary).not.toContain("Worth");
});
