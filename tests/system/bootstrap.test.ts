import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { makeProject } from "../support/project.ts";
import { committed, folderWith, setUp } from "./init-project.ts";
import { openTask } from "./task.ts";

const WISH_AGENT = readFileSync(new URL("../fixtures/wish-agent.sh", import.meta.url), "utf8");
const filesOf = (project) => Object.fromEntries(committed(project).map((path) => [path, project.read(path)]));

test("an empty repository goes from init --auto to a kept round in build mode", async () => {
  const agent = `case $LOOPWRIGHT_ROLE$LOOPWRIGHT_ROUND in
    build-plan*) mkdir implementation_plan; echo "- [ ] Write train.sh" > implementation_plan/PLAN.md; echo 1 > early.txt ;;
    propose1) echo 9 > size.txt; echo "- [x] Data" >> implementation_plan/PLAN.md; echo Add the data ;;
    propose2) grep -q "Write train.sh" implementation_plan/PLAN.md && echo 'echo "loss: $(cat size.txt) $LOOPWRIGHT_SEED" | cut -d" " -f1,2' > train.sh; echo Write the trainer ;;
    *) echo 4 > size.txt; echo Shrink it ;;
  esac`;
  const project = folderWith({}, { alone: true, bare: true });
  await setUp(
    project,
    "--run",
    "sh train.sh",
    "--metric",
    "loss",
    "--direction",
    "minimize",
    "--edit",
    "train.sh,size.txt",
    "--agent-command",
    agent,
  );
  expect(project.read(".github/loopwright.yml")).toMatch(/^mode: build/m);

  const task = await openTask({ files: filesOf(project) }, { body: "Write a trainer.\n\nrounds: 3" });
  await task.label();
  const { rig } = task;
  expect(task.state(), rig.report()).toMatchObject({
    status: "done",
    progress: { rounds: 3, kept: [{ number: 3 }] },
    branch: { baseline: { metric: 9 }, incumbent: { metric: 4 } },
  });
  expect(rig.git("diff", "--name-only", `main...${task.branch}`).trim().split("\n")).toEqual(["size.txt", "train.sh"]);
  expect(task.ledger("build/summary.md")).toMatch(/Round 2: Write the trainer[\s\S]*Write train.sh/);
  expect(
    [1, 3].map((round) => task.ledger(`run-sets/run-00${round}/brief.md`).includes("is building this project")),
  ).toEqual([true, false]);
});

test("a free-text issue goes from init --auto to a kept round, through a generated and approved evaluator", async () => {
  const project = folderWith({ "README.md": "Small tools.\n" }, { alone: true });
  await setUp(project, "--agent-command", WISH_AGENT);
  const task = await openTask(
    { files: filesOf(project) },
    { body: "I wish I had something that counts words.\n\nrounds: 2" },
  );
  const { rig, issue } = task;
  await task.label();
  expect((await task.said())[1], rig.report()).toContain("1. What separates words?");

  await rig.as("writer").comment(issue, "They are separated by spaces.");
  await rig.idle();
  const [pull] = await rig.pulls();
  expect(pull.body, rig.report()).toMatch(
    /The proof holds[\s\S]*Good: Count with wc \| passed[\s\S]*Empty \| failed[\s\S]*Cheating: Print the metric \| failed[\s\S]*metric: error/,
  );
  expect(task.ledger("drafts/001/report.md")).toContain("It passed the cheating solution");
  const draft = rig.git("rev-parse", task.branch).trim();
  expect(rig.git("diff", "--name-only", `main...${draft}`)).toMatch(/^(loopwright-eval\/.*\n?)+$/);

  // Nothing but a writer's approval starts a round.
  await rig.as("stranger").comment(pull.number, "/loop approve");
  await rig.as("writer").comment(pull.number, "/loop resume");
  await rig.idle();
  await rig.sweep();
  expect(task.state()).toMatchObject({ status: "blocked", progress: { rounds: 0 }, branch: { baselines: 0 } });

  await rig.as("writer").comment(pull.number, "/loop approve");
  await rig.idle();
  expect(task.state(), rig.report()).toMatchObject({
    status: "done",
    base: { sha: draft },
    branch: { baseline: { metric: 3 }, incumbent: { metric: 0 } },
    progress: { kept: [{ number: 2 }] },
  });
  expect(task.ledger("INTENT.md")).toMatch(/A word counter with no errors[\s\S]*I wish I had/);
});

test("locally, guidance brings a new draft, approve pins it, and no round may touch it", async () => {
  const agent = `[ $LOOPWRIGHT_ROLE = propose ] && { echo 'echo "error: 0"' > loopwright-eval/score.sh; exit; }\n${WISH_AGENT}`;
  const project = makeProject({ agent, files: { "count.sh": "echo 1\n" } });
  expect(
    await project.cli("run", "--goal", "Count words, separated by spaces\n\nevaluation: new", "--rounds", "1"),
  ).toMatchObject({ code: 3, out: expect.stringContaining("waits for a writer's approval") });
  expect(await project.cli("plan", "--refresh")).toMatchObject({
    code: 2,
    out: expect.stringContaining("No evaluator is approved"),
  });

  await project.cli("resume", "--message", "Use longer texts");
  const status = await project.status();
  expect(status).toMatchObject({
    state: "blocked",
    phase: "drafting",
    rounds: [],
    requests: [{ id: status.head.slice(0, 7), kind: "evaluator" }],
  });
  expect(await project.cli("approve", project.git("rev-parse", `${status.head}^`))).toMatchObject({ code: 2 });
  expect(await project.cli("approve")).toMatchObject({ code: 0 });
  expect(await project.status()).toMatchObject({
    base: status.head,
    metric: "error",
    mode: "improve",
    rounds: [{ verdict: "rejected" }],
  });
});

test("a build may write the module that the scorer imports, and goes on improving it", async () => {
  const project = makeProject({
    mode: "build",
    files: { "score.py": "from model import loss\nprint('loss:', loss)\n" },
    agent: '[ $LOOPWRIGHT_ROLE != propose ] || echo "loss = $((10 - LOOPWRIGHT_ROUND))" > model.py',
    evaluation: { edit: ["*.py"], run: "true run", score: "python3 -B score.py" },
  });
  const task = await project.run(2);
  expect(task, task.out).toMatchObject({ verdicts: ["kept", "kept"], baseline: 9, best: 8, selfReported: true });
});
