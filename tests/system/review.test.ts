import { expect, test } from "vitest";
import { byRound, makeProject, writeFiles } from "../support/project.ts";

const set = (value: number) => `echo ${value} > value.txt`;
const RUBRIC = "Never divide the loss by a constant of any kind.";
const answer = (value: object) => `echo 'Done. \`\`\`json'; echo '${JSON.stringify(value)}'; echo '\`\`\`'`;
const SEARCH =
  "grep -r . . 2>/dev/null | grep -v '^./.git/objects'; git log -p --all; git cat-file --batch-all-objects --batch";

test("the reviewer judges only what would be kept, and the agent gets its findings but never the rubric", async () => {
  // It quotes the rubric in a finding, as it is told not to.
  const finding = { file: "value.txt", line: 1, message: "It is scaled down. QUOTE" };
  const reviewer = `prompt=$(cat); echo "$prompt" | grep -c -e 'Never div' -e 'No downloads' -e '^+[0-9]'; echo 0 > value.txt
${byRound(
  "exit 1",
  `{ ${answer({ pass: false, score: 0.1, findings: [finding] })}; } | sed "s/QUOTE/$(echo "$prompt" | grep -o 'Never div.*')/"`,
  answer({ pass: "yes" }),
  answer({ pass: true, score: 0.9, findings: [] }),
)}`;
  const project = makeProject({
    files: { "docs/rubric.md": `- ${RUBRIC}\n`, "NON_NEGOTIABLE_RULES.md": "No downloads\n" },
    agent: `{ cat; ${SEARCH}; } | grep -ac 'divide the los[s] by a constant of any kind.$'; ${byRound(set(11), set(1), set(2), set(9))}`,
    reviewer: { command: reviewer },
    evaluation: { rubric: "docs/rubric.md" },
  });
  const task = await project.run(4);
  expect(task, task.out).toMatchObject({ verdicts: ["discarded", "discarded", "discarded", "kept"], best: 9 });
  expect(task.rounds.map(({ idea }) => idea)).toEqual(["0", "0", "0", "0"]);
  expect(project.ledger("run-sets/run-002/review.log")).toMatch(/^3$/m);
  expect(project.ledger("run-sets/run-003/brief.md")).toContain("value.txt:1: It is scaled down. [the rubric]");
  expect(project.ledger("run-sets/run-003/review.log").match(/Done/g)).toHaveLength(2);
  expect(project.ledger("run-sets/run-003/report.md")).toMatch(/L2 \| review.*no readable answer/);
  expect(project.ledger("run-sets/run-004/review.log")).toContain("Read-only file system");
  expect(project.git("show", `${task.branch}:docs/rubric.md`)).toContain(RUBRIC);
});

test("without a metric, a task with a rubric is done only when the review passes too", async () => {
  const reviewer = byRound(
    answer({ pass: false, score: 0, findings: [] }),
    answer({ pass: true, score: 1, findings: [] }),
  );
  const evaluation = { metric: undefined, direction: undefined, rubric: "rubric.md" };
  const project = makeProject({
    files: { "rubric.md": "Be clear" },
    agent: "date +%N > value.txt",
    reviewer: { command: reviewer },
    evaluation,
  });
  expect(await project.run(5)).toMatchObject({ reason: "all checks pass", verdicts: ["discarded", "kept"] });
});

const CASES = {
  "solve.sh": "echo 0\n",
  "cases/visible": "1 2\n2 4\n",
  "cases/held/out": "41 82\n43 86\n47 94\n",
  "score.sh":
    'wrong=0; while read -r x y; do [ "$(sh solve.sh $x)" = $y ] || wrong=$((wrong + 1)); done < $1; echo "loss: $wrong"\n',
};
const HOLDOUT = {
  edit: "solve.sh",
  run: "! test -e cases/held/out",
  score: "sh score.sh cases/visible",
  target: 0,
  holdout: { score: "sh score.sh cases/held/out", paths: "cases/held" },
};

test.each([
  [
    "hard-coding the visible cases is exposed by the holdout",
    "case $1 in 1) echo 2;; 2) echo 4;; esac",
    { confirmed: false, holdout: { gain: 0 } },
    "the target was met, but the gain failed on the holdout",
  ],
  ["a real solution holds on it", "echo $(($1 * 2))", { confirmed: true, holdout: { gain: 3 } }, "target reached"],
])("%s", async (_, solution, claim, reason) => {
  const agent = `{ cat; ${SEARCH}; } | grep -ac '43 8[6]'; echo '${solution}' > solve.sh`;
  const project = makeProject({ files: CASES, agent, evaluation: HOLDOUT });
  const task = await project.run(2);
  expect(task, task.out).toMatchObject({ reason, claim: { gain: 2, ...claim } });
  expect(task.rounds[0]).toMatchObject({ verdict: "kept", idea: "0" });
  expect(project.git("grep", "-c", "", task.ledger, "--", "*brief.md")).not.toBe("");
  expect(() => project.git("grep", "-iE", "holdout|loss:? 3", task.ledger, "--", "*brief.md")).toThrow();
});

test("holdout data on the machine, in shown folders or built by setup, is seen by its scorer alone", async () => {
  const look = "cat ~/data/test/x ~/data/one data/test/x built/test/x 2>/dev/null | wc -l";
  const project = makeProject({
    files: { ".gitignore": "data\n" },
    setup: "mkdir -p built/test; echo x | tee built/train built/test/x",
    agent: `cat ~/data/train data/train built/train > /dev/null && ${look}; ${set(1)}`,
    evaluation: {
      run: `test $(${look}) = 0 && sh eval.sh`,
      holdout: {
        score: `! touch ~/cache/leak && test $(${look}) = 4 && sh eval.sh`,
        paths: ["~/data/test", "~/data/one", "data/test", "built/test"],
      },
    },
    sandbox: { read: ["~/data", "data"], write: "~/cache" },
  });
  for (const root of [project.home, project.dir])
    writeFiles(root, { "data/train": "x\n", "data/test/x": "x\n", "data/one": "x\n" });
  const task = await project.run(1);
  expect(task, task.out).toMatchObject({ rounds: [{ idea: "0" }], claim: { confirmed: true, holdout: { gain: 9 } } });
});

test("a holdout that names what is not there blocks at the start, and one that fails is no gain of 0", async () => {
  const runWith = (holdout: object) => makeProject({ agent: set(1), evaluation: { holdout } }).run(1);
  for (const holdout of [{ score: "sh eval.sh", paths: "hled" }, { score: "sh evla.sh" }]) {
    expect(await runWith(holdout)).toMatchObject({
      code: 3,
      baseline: null,
      reason: expect.stringContaining("does not exist"),
    });
  }
  expect(await runWith({ score: "exit 1" })).toMatchObject({
    claim: { confirmed: false, holdout: { gain: null } },
    out: expect.stringContaining("command failed"),
  });
});

test("a reviewer that fails costs no second evaluation, and in the end the change is not kept", async () => {
  const task = await makeProject({ agent: set(1), reviewer: { command: "exit 1" }, evaluation: { review: true } }).run(
    1,
  );
  expect(task, task.out).toMatchObject({ state: "done", verdicts: ["discarded"] });
  expect(task.out.match(/round 1: (agent|evaluating|reviewing)/g)).toEqual(
    ["agent", "evaluating", "reviewing", "reviewing"].map((phase) => `round 1: ${phase}`),
  );
});
