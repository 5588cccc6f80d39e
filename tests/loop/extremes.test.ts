import { expect, test } from "vitest";
import { byRound, makeProject } from "../support/project.ts";

const MAX = Number.MAX_VALUE;

test.each([
  ["a candidate's penalty, minimising", "minimize", [10, MAX, 8], ["discarded", "kept"]],
  ["a candidate's penalty, maximising", "maximize", [10, -MAX, 12], ["discarded", "kept"]],
  ["the baseline's penalty", "minimize", [MAX, 8, 9], ["kept", "discarded"]],
  ["a gain from one end to the other", "minimize", [MAX, -MAX, MAX], ["kept", "discarded"]],
])("the largest double leaves a noisy task's ledger readable: %s", async (_, direction, values, verdicts) => {
  const [baseline, ...candidates] = values;
  const project = makeProject({
    files: { "value.txt": `${baseline}\n` },
    evaluation: { direction, noise: 0.01 },
    agent: byRound(...candidates.map((value) => `echo ${value} > value.txt`)),
  });
  const task = await project.run(2);
  expect(task).toMatchObject({ code: 0, state: "done", verdicts });
  expect(task.rounds.map(({ metric }) => metric)).toEqual(candidates);
  expect(task.claim.gain).toBeGreaterThan(1);
  // An export reads every record.
  const exported = await project.cli("export");
  expect(exported.code).toBe(0);
  expect(task.out + exported.out + project.everything()).not.toMatch(/NaN|Infinity/);
});
