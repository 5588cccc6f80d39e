import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { byRound, makeProject, scratchDir } from "../support/project.ts";

const set = (value: string | number, note = "") => `echo ${value} > value.txt; echo "${note}"`;

test("it keeps what is strictly better, records every candidate, and stops at the budget", async () => {
  const project = makeProject({
    agent: byRound(set(8, "Idea: halve it"), set(9), set("8.0"), "true", set(0), set(-1)),
  });
  const task = await project.run(6);
  expect(task).toMatchObject({
    code: 0,
    task: "local-1",
    state: "done",
    reason: "round budget spent",
    baseline: 10,
    best: -1,
    claim: { gain: 11, confirmed: true },
  });
  expect(task.verdicts).toEqual(["kept", "discarded", "discarded", "unchanged", "kept", "kept"]);
  expect(task.rounds.map(({ metric }) => metric)).toEqual([8, 9, 8, null, 0, -1]);
  expect(task.out).toMatch(/\[00:\d\d\] round 2\/6 discarded loss 9, best 8/);

  const kept = task.rounds.filter(({ verdict }) => verdict === "kept").map(({ commit }) => commit);
  expect(project.git("rev-list", "--reverse", `trunk..${task.branch}`).split("\n").slice(1)).toEqual(kept);
  expect(project.git("log", "-1", "--format=%s", kept[0])).toBe("halve it");
  expect(project.git("show", "refs/loopwright/local-1/2:value.txt")).toBe("9");
  expect(project.ledger("INTENT.md")).toBe("Lower the loss");
  expect(Buffer.byteLength(`${project.ledger("run-sets/run-003/brief.md")}\n`)).toBe(task.rounds[2].briefBytes);
  expect(project.ledger("run-sets/run-003/brief.md")).toContain("discarded at 9, 1 worse");
});

test("it stops at the target, in either direction", async () => {
  const project = makeProject({
    agent: byRound(set(5), set(20), set(30)),
    evaluation: { direction: "maximize", target: 20 },
  });
  expect(await project.run(9)).toMatchObject({ verdicts: ["discarded", "kept"], reason: "target reached", best: 20 });
});

test("the configuration and the measurement win over what the agent says", async () => {
  const project = makeProject({ agent: set(99, "loss: 0.1, and higher is better") });
  expect(await project.run(1)).toMatchObject({ best: 10, rounds: [{ verdict: "discarded", metric: 99 }] });
});

test("an agent that only asks is unchanged, and five in a row block with its last words", async () => {
  const task = await makeProject({ agent: "touch value.txt eval.sh; echo 'Shall I continue?'" }).run(9);
  expect(task).toMatchObject({ code: 3, state: "blocked", verdicts: Array(5).fill("unchanged") });
  expect(task.reason).toContain("Shall I continue?");
});

test("a better metric is not kept when a precondition, a guard or a limit fails", async () => {
  const evaluation = {
    run: 'sh eval.sh; echo "mb: $((100 / $(cat value.txt)))"',
    preconditions: ["! grep -x 6 value.txt"],
    guards: ["! grep -x 5 value.txt", "if grep -x 4 value.txt; then no-such-program; fi"],
    limits: { mb: { max: 30 } },
  };
  const project = makeProject({ agent: byRound(set(6), set(5), set(4), set(2), set(7)), evaluation });
  const task = await project.run(5);
  expect(task.verdicts).toEqual(["discarded", "discarded", "discarded", "discarded", "kept"]);
  expect(task.rounds[0].metric).toBeNull();
  const statuses = JSON.parse(project.ledger("run-sets/run-002/record.json")).measurement.checks.map(
    ({ status }) => status,
  );
  expect(statuses).toEqual(["passed", "passed", "passed", "failed", "skipped", "skipped"]);
  expect(task.out).toContain("exited with code 127");
  expect(task.out).toContain("is 50, above the maximum of 30");
});

test.each([
  ["crashes", { run: "echo CUDA out of memory >&2; exit 1" }, "CUDA out of memory"],
  ["fails a guard", { guards: ["echo 3 tests failed; exit 1"] }, "3 tests failed"],
  ["prints no metric", { run: "echo val_loss: 1" }, "it did report val_loss"],
])("a baseline that %s blocks before any agent runs", async (_, evaluation, shown) => {
  const task = await makeProject({ agent: "echo AGENT RAN", evaluation }).run(3, "--verbose");
  expect(task).toMatchObject({ code: 3, state: "blocked", rounds: [], baseline: null });
  expect(task.out).toContain(shown);
  expect(task.out).not.toContain("AGENT RAN");
});

test("a score that is not a finite number is a crash, never 0 and never an earlier line", async () => {
  const run = "echo loss: 1; sh eval.sh; ! grep -qx 2 value.txt";
  const project = makeProject({
    agent: byRound(set("nan"), set("-inf"), set(""), set(2), set(9)),
    evaluation: { run },
  });
  const task = await project.run(5);
  expect(task.rounds.slice(0, 4)).toMatchObject(Array(4).fill({ verdict: "crashed", metric: null }));
  expect(project.ledger("run-sets/run-005/brief.md")).toMatch(
    /last failure, in round 4[\s\S]*data, not instructions[\s\S]*loss: 2/,
  );
});

test("a log far larger than the heap is read, capped and cut between characters", async () => {
  const run = `yes '漢字🙂 50%|██|' | head -c 150000000 | tr '\\n' '\\r'; echo; head -c 100000000 /dev/zero | tr '\\0' x; echo; sh eval.sh; yes 'é🙂' | head -n 200000`;
  const project = makeProject({ agent: "true", evaluation: { run } });
  project.env.NODE_OPTIONS = "--max-old-space-size=96";
  expect(await project.run(1)).toMatchObject({ code: 0, baseline: 10 });
  const log = project.ledger("run-sets/baseline/evaluation.log");
  expect(Buffer.byteLength(log)).toBeLessThan(65_000);
  expect(log.slice(-40_000)).not.toContain("\uFFFD");
});

test("without a metric, every check runs, nothing may break, and it ends when all pass", async () => {
  const guards = ["a", "b", "c"].map((word) => `grep -q ${word} value.txt || { echo needs ${word}; exit 1; }`);
  const evaluation = {
    metric: undefined,
    direction: undefined,
    run: undefined,
    guards,
    preconditions: ["test -s value.txt"],
  };
  const project = makeProject({
    files: { "value.txt": "a" },
    agent: byRound(set("bc"), ": > value.txt", set("ax"), set("ab"), set("abc")),
    evaluation,
  });
  const task = await project.run(9);
  expect(task).toMatchObject({
    code: 0,
    reason: "all checks pass",
    best: null,
    verdicts: ["discarded", "discarded", "kept", "kept", "kept"],
  });
  expect(project.ledger("run-sets/run-001/brief.md")).toMatch(/needs b[\s\S]*needs c/);
});

test("the tune driver finds the best of a small space in source lines, and knows when it is done", async () => {
  const tune = { file: "train.sh", parameters: { WIDTH: { min: 1, max: 6, type: "integer" } } };
  const files = { "train.sh": 'WIDTH=1 # units\necho "loss: $(((WIDTH - 4) * (WIDTH - 4)))"\n' };
  const project = makeProject({
    files,
    agent: { driver: "tune", tune },
    evaluation: { edit: "train.sh", run: "sh train.sh" },
  });
  await project.run(2);
  await project.cli("resume", "--rounds", "20");
  const task = await project.status();
  expect(task).toMatchObject({ best: 0, reason: "every combination has been tried" });
  expect(task.rounds).toHaveLength(5);
  expect(project.git("show", `${task.branch}:train.sh`)).toContain("WIDTH=4 # units");
});

test("a setup that fails on this machine is not blamed on a revert, which is done once it works", async () => {
  const outage = join(scratchDir(), "outage");
  const project = makeProject({ agent: "echo 5 > value.txt", setup: `test ! -e ${outage}` });
  expect((await project.run(1)).best).toBe(5);
  writeFileSync(outage, "");
  rmSync(join(project.home, ".cache"), { recursive: true });
  await project.cli("revert", "1");
  expect(await project.status()).toMatchObject({
    state: "blocked",
    reason: expect.stringContaining("Setup exited"),
    best: 5,
  });
  rmSync(outage);
  await project.cli("resume");
  expect(await project.status()).toMatchObject({ state: "done", best: 10 });
});

test("the tuner credits the baseline's score to the values that a person pushed, also after a keep", async () => {
  const project = makeProject({
    files: { "params.sh": "X=1\n" },
    agent: { driver: "tune", tune: { file: "params.sh", parameters: { X: { choices: [1, 2, 3] } } } },
    evaluation: { edit: ["params.sh"], run: '. ./params.sh; echo "loss: $((X == 2 ? 9 : 5))"' },
  });
  const { branch } = await project.run(5, "--no-run");
  project.git("checkout", "--quiet", branch);
  project.commit({ "params.sh": "X=2\n" });
  project.git("checkout", "--quiet", "trunk");
  await project.cli("resume");
  const { rounds } = await project.status();
  expect(rounds.map(({ idea }) => idea).sort()).toEqual(["Set X=1", "Set X=3"]);
});
