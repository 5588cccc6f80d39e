import { expect, test } from "vitest";
import { changedFiles, part, partsProject } from "../support/parts.ts";
import { byRound, makeProject } from "../support/project.ts";

const BRANCH = "loopwright/task-local-1";
const EXACT = { noise: "none" };
/** It refuses any diff that adds the word "leak", and says in its log what it was asked about. */
const REVIEWER = {
  driver: "command",
  command: `cat > $TMPDIR/prompt; sed -n '/^## Why you are asked/,/^## The intent/p' $TMPDIR/prompt >&2
if grep -q '^+.* leak' $TMPDIR/prompt; then echo '{"pass": false, "score": 0, "findings": ["The model sees its target."]}'
else echo '{"pass": true, "score": 1, "findings": []}'; fi`,
};
const reviewsIn = (project) =>
  project
    .git("ls-tree", "-r", "--name-only", "loopwright/ledger/local-1")
    .split("\n")
    .filter((path) => path.endsWith("review.log"));

function byHand(project, ...steps: string[][]) {
  project.git("checkout", "--quiet", BRANCH);
  for (const step of steps) project.git(...step);
  project.git("checkout", "--quiet", "trunk");
}

test.each([
  ["reverts", ["revert", "--no-edit", "HEAD~2..HEAD"]],
  ["resets", ["reset", "--hard", "trunk"]],
])("there is no gain after a person %s all keeps", async (_, step) => {
  const project = makeProject({ agent: byRound("echo 8 > value.txt", "echo 7 > value.txt", "echo 11 > value.txt") });
  await project.run(2);
  byHand(project, step);
  const { out } = await project.cli("resume", "--rounds", "3");
  expect(await project.status(), out).toMatchObject({ state: "done", claim: null, reverted: [1, 2], baseline: 10 });
  expect(out).toContain("No gain was confirmed: all that was kept has been taken out again");
});

test("a finished task whose branch is moved has no claim, until resume has measured what is there", async () => {
  const project = makeProject({ agent: byRound("echo 8 > value.txt", "echo 7 > value.txt") });
  await project.run(2);
  project.git("branch", "--force", BRANCH, `${BRANCH}~`);
  expect((await project.status()).claim).toBeNull();
  expect((await project.cli("export", "--format", "handoff")).out).toMatch(/## No gain was confirmed[\s\S]*has moved/);
  const { out } = await project.cli("resume");
  expect(await project.status(), out).toMatchObject({ state: "done", reverted: [2], claim: { gain: 2, result: 8 } });
  expect((await project.cli("status")).out).toMatch(/^ +2 +reverted/m);
});

test.each([
  ["helps", -6, { baseline: 100, result: 92, gain: 2, byOthers: 6 }],
  ["does harm", 1.5, { baseline: 100, result: 99.5, gain: 0.5, byOthers: -1.5 }],
])("a person's commit that %s is shown apart, and moves no baseline", async (_, value, claim) => {
  const project = partsProject({ night: "loss = 100 + sum", agent: part(-1), evaluation: EXACT });
  await project.run(2, "--once");
  project.git("checkout", "--quiet", BRANCH);
  project.commit({ "parts/theirs": `${value}\n` });
  project.git("checkout", "--quiet", "trunk");
  const { out } = await project.cli("resume");
  expect((await project.status()).claim).toMatchObject({ ...claim, pairs: [{ baseline: 100, result: claim.result }] });
  expect(out).toContain(`People's commits ${value < 0 ? "gained 6" : "lost 1.5"}`);
});

test("code that reads the seed and overrides it is one seed", async () => {
  const files = {
    "eval.sh": "seed=$LOOPWRIGHT_SEED\nseed=$(cat seed.txt)\necho loss: $((seed * 37 % 200))\n",
    "seed.txt": "5",
  };
  const task = await makeProject({
    files,
    agent: "echo 6 > seed.txt",
    evaluation: { noise: "auto", edit: "seed.txt" },
  }).run(1);
  expect(task.claim, task.out).toMatchObject({ gain: 163, oneSeed: true, confirmed: false });
  expect(task.out).toMatch(/Every seed gave the same number[\s\S]*on one seed, which may be a lucky one/);
});

test("with no limit, the headline gives the price of a result that takes much more time and memory", async () => {
  const hold = `node -e 'const kept = Buffer.alloc(3e8, 1); setTimeout(() => kept.length, 2500)'`;
  const run = `if grep -qx 5 value.txt; then ${hold}; else sleep 0.2; fi; sh eval.sh`;
  const { out } = await makeProject({ agent: "echo 5 > value.txt", evaluation: { run } }).run(1);
  expect(out).toMatch(/Confirmed gain of 5 .* at [\d.]+ times the time \(.*\) and [\d.]+ times the memory/);
});

const LEAKY = byRound(part(-1), part("-60 leak"), part(-1));

test("a jump is reviewed before it is kept, other keeps are not, and the whole diff is before a success", async () => {
  const project = partsProject({ night: "loss = 100 + sum", agent: LEAKY, reviewer: REVIEWER, evaluation: EXACT });
  const task = await project.run(3);
  expect(task).toMatchObject({
    verdicts: ["kept", "discarded", "kept"],
    claim: { confirmed: true },
    review: { pass: true },
  });
  const [whole, jump, ...others] = reviewsIn(project);
  expect([jump, others]).toEqual(["run-sets/run-002/review.log", []]);
  expect(project.ledger(jump)).toContain("Look for a leak");
  expect(project.ledger(whole)).toContain("all that the task has changed");
});

test("a small leak that only the review of the whole diff finds is no success", async () => {
  const agent = byRound(part(-1), part("-1 leak"));
  const task = await partsProject({
    night: "loss = 100 + sum",
    agent,
    reviewer: REVIEWER,
    evaluation: { ...EXACT, target: 98 },
  }).run(5);
  expect(task).toMatchObject({
    verdicts: ["kept", "kept"],
    claim: { gain: 2, confirmed: false },
    review: { pass: false },
  });
  expect(task.reason).toBe("the reviewer refused the changes");
  expect(task.out).toContain("The reviewer found: The model sees its target.");
});

test.each([
  ["there is no reviewer", undefined],
  ["the reviewer gives no answer", { driver: "command", command: "true" }],
  ["the reviewer fails", { driver: "command", command: "exit 1" }],
])("the report marks the jump if %s", async (_, reviewer) => {
  const task = await partsProject({ night: "loss = 100 + sum", agent: LEAKY, reviewer, evaluation: EXACT }).run(3);
  expect(task).toMatchObject({ verdicts: ["kept", "kept", "kept"], claim: { confirmed: true }, review: null });
  expect(task.out).toContain(
    "The gain of round 2 is a jump far beyond anything that the task had seen, and nobody has reviewed it.",
  );
});

test("review: false asks no reviewer, and a task with no metric has the keep that solves it reviewed", async () => {
  const unreviewed = partsProject({
    night: "loss = 100 + sum",
    agent: LEAKY,
    reviewer: REVIEWER,
    evaluation: { ...EXACT, review: false },
  });
  expect((await unreviewed.run(2)).verdicts).toEqual(["kept", "kept"]);
  expect(reviewsIn(unreviewed)).toEqual([]);

  const evaluation = {
    metric: undefined,
    direction: undefined,
    noise: undefined,
    run: undefined,
    guards: ["grep -q ^5 value.txt"],
  };
  const agent = byRound("echo 5 leak > value.txt", "echo 5 > value.txt");
  const task = await makeProject({ agent, reviewer: REVIEWER, evaluation }).run(3);
  expect(task).toMatchObject({ verdicts: ["discarded", "kept"], reason: "all checks pass" });
});

/** The leak saturates the loss, so the honest ideas after it cannot win. Round 5 fixes the leak, and says so. */
const withdrawing = (reviewer?: object) =>
  partsProject({
    night: 'loss = has["leak"] ? 98 - sum / 100 : 100 + sum; if (has["best"] && has["leak"]) loss -= 0.025',
    agent: byRound(
      part(-1),
      part("0 leak"),
      part(-2),
      part("-3 best"),
      "rm parts/2; echo Fix the leak; echo '**Invalid:** 2 the model sees its target'",
      "true",
      "cat > parts/brief.log; echo Look",
    ),
    reviewer,
    evaluation: EXACT,
  });

test("an agent withdraws a keep, the reviewer agrees, and the best round that lost to it is tried again", async () => {
  const project = withdrawing(REVIEWER);
  const task = await project.run(7);
  expect(task, task.out).toMatchObject({ reverted: [2], reopened: [3, 4, 5], claim: { gain: 4, confirmed: true } });
  expect(task.rounds[5]).toMatchObject({ verdict: "kept", idea: expect.stringMatching(/^Round 4 again/) });
  expect(changedFiles(project, task)).toEqual(["parts/1", "parts/4"]);
  expect(project.ledger("run-sets/run-007/brief.md")).toContain(
    "Round 2 was reverted by the reviewer, as its gain was not real: the model sees its target.",
  );
});

test("with no reviewer the task pauses, and revert carries the withdrawal out", async () => {
  const project = withdrawing();
  const paused = await project.run(6);
  expect(paused).toMatchObject({
    state: "paused",
    reverted: [],
    reason: expect.stringContaining("the model sees its target"),
  });
  expect(paused.out).toContain('undo it with "loopwright revert 2"');
  await project.cli("revert", "2");
  await project.cli("resume");
  expect(await project.status()).toMatchObject({ state: "done", reverted: [2], claim: { gain: 4 } });
});

test("a withdrawal that a person resumes past, or that the reviewer dismisses, is not made twice", async () => {
  const agent = `${part(-1)}; echo Idea; echo Invalid: 1 too good`;
  const alone = partsProject({ night: "loss = 100 + sum", agent, evaluation: EXACT });
  expect(await alone.run(4)).toMatchObject({ state: "paused", spent: { rounds: 2 } });
  const { out } = await alone.cli("resume");
  expect(await alone.status()).toMatchObject({ state: "done", reverted: [], spent: { rounds: 4 } });
  expect(out).toContain("The agent of round 2 holds that the gain of round 1 is not real: too good");

  const reviewed = partsProject({ night: "loss = 100 + sum", agent, reviewer: REVIEWER, evaluation: EXACT });
  expect(await reviewed.run(3)).toMatchObject({ state: "done", reverted: [] });
  expect(reviewed.ledger("run-sets/run-002/report.md")).toContain("The reviewer does not agree.");
});

test("an invalid keep goes even if later keeps changed the same lines", async () => {
  const agent = byRound("echo 9 > value.txt", "echo 8 > value.txt", "echo 7 > value.txt", "echo Invalid: 2 it leaks");
  const project = makeProject({ agent });
  await project.run(4);
  await project.cli("revert", "2");
  expect(await project.status()).toMatchObject({ reverted: [2, 3], best: 9 });
});

test("a fix that rewrote the lines of the keep that it withdraws goes back to the agent", async () => {
  const fix = "echo 6 > value.txt; echo Use the honest features";
  const agent = byRound("echo 1 leak > value.txt", `${fix}; echo Invalid: 1 it leaks`, fix);
  const project = makeProject({
    agent,
    evaluation: { run: "echo loss: $(cut -c1 value.txt)" },
    files: { "value.txt": "9\n" },
  });
  await project.run(3);
  await project.cli("revert", "1");
  await project.cli("resume");
  expect(project.ledger("run-sets/run-003/brief.md")).toContain("Use the honest features (Round 2 tried this");
  expect(await project.status()).toMatchObject({ state: "done", reverted: [1], todos: [], claim: { gain: 3 } });
});

test("an invalid keep that cannot be undone pauses the task, and is never a success", async () => {
  // The reviewer sees the leak only once it is pointed out, and the rest needs the keep to run.
  const command = `grep -q "later agent holds" && pass=false || pass=true; echo '{"pass": '$pass', "score": 0, "findings": []}'`;
  const project = partsProject({
    night: "loss = 100 + sum",
    before: "[ -e parts/1 ] || [ ! -e parts/theirs ] || exit 1",
    agent: byRound(part(-1), "echo Invalid: 1 it leaks", part(-1)),
    reviewer: { driver: "command", command },
    evaluation: EXACT,
  });
  await project.run(3, "--once");
  project.git("checkout", "--quiet", BRANCH);
  project.commit({ "parts/theirs": "0\n" });
  project.git("checkout", "--quiet", "trunk");
  expect((await project.cli("resume")).out).toContain("Round 1 stays");
  expect(await project.status()).toMatchObject({ state: "paused", reverted: [] });
  const { out } = await project.cli("resume");
  expect(await project.status(), out).toMatchObject({ state: "done", claim: { gain: 2, confirmed: false } });
  expect(out).toContain("and the reviewer agrees");
});

test("the reason of a revert reaches later briefs and the memory", async () => {
  const project = partsProject({
    night: "loss = 100 + sum",
    agent: `${part(-1)}; echo Tweak number $LOOPWRIGHT_ROUND`,
    evaluation: EXACT,
  });
  await project.run(2, "--once");
  await project.cli("revert", "1", "it", "breaks", "the", "export");
  await project.cli("resume");
  expect(project.ledger("run-sets/run-002/brief.md")).toMatch(/Round 1 was reverted by .*: it breaks the export\./);
  await project.cli("dream");
  expect(project.git("grep", "-h", "", "loopwright/memory", "--", "*.md")).toMatch(
    /Dead end.*Tweak number 1[\s\S]*it breaks the export/,
  );
});
