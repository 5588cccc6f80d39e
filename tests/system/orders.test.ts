import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { byRound, makeProject, scratchDir } from "../support/project.ts";

// The command line's verbs, the ladder, repairs and the policy, on whole local tasks.

const SUM = { edit: ["a", "b", "c"], run: 'echo "loss: $(($(cat a) + $(cat b) + $(cat c)))"' };
const PARTS = { a: "10\n", b: "10\n", c: "10\n" };
const byRole = (roles: Record<string, string>) =>
  `case $LOOPWRIGHT_ROLE in\n${Object.entries(roles)
    .map(([role, script]) => `${role}) ${script}\n;;`)
    .join("\n")}\nesac`;
const verdictsOf = ({ rounds }) => rounds.map(({ verdict }) => verdict);

/** A project whose evaluation leaves a line in a file each time that it runs. */
function counting(toy) {
  const log = join(scratchDir(), "runs");
  writeFileSync(log, "");
  const evaluation = { ...toy.evaluation, run: `cat value.txt >> ${log}; ${toy.evaluation?.run ?? "sh eval.sh"}` };
  const project = makeProject({ ...toy, evaluation, sandbox: { write: [log] } });
  return { project, runs: () => readFileSync(log, "utf8").trim().split("\n") };
}

test("revert undoes a keep, measures again and renews the claim, and one that conflicts changes nothing", async () => {
  const project = makeProject({
    files: PARTS,
    evaluation: SUM,
    agent: byRound("echo 8 > a", "echo 7 > b", "echo 5 > a"),
  });
  expect(await project.run(3)).toMatchObject({ best: 22, claim: { gain: 8 } });

  expect(await project.cli("revert", "1")).toMatchObject({
    code: 0,
    out: expect.stringContaining("cannot be undone on its own"),
  });
  expect(await project.status()).toMatchObject({ state: "done", best: 22, reverted: [] });

  expect((await project.cli("revert", "2")).out).toContain("reverted round 2: 25");
  const status = await project.status();
  expect(status).toMatchObject({
    state: "done",
    best: 25,
    reverted: [2],
    claim: { gain: 5, commit: status.head },
    spent: { rounds: 3 },
  });
  expect(project.git("diff", "--name-only", "trunk", status.branch)).toBe("a");
  expect(await project.cli("revert", "2")).toMatchObject({ code: 2, out: expect.stringContaining("undone already") });

  await project.cli("revert", "3");
  const { out } = await project.cli("revert", "1");
  expect([out.includes("all that was kept has been taken out again"), out.includes("claim, seed")], out).toEqual([
    true,
    false,
  ]);
});

test("revisit measures a discarded change on today's incumbent, with no agent", async () => {
  const run = 'echo "loss: $(($(cat a) * $(cat b) + $(cat c)))"';
  const agent = byRound("echo 12 > b", "echo -1 > a", "exit 1");
  const project = makeProject({ files: PARTS, evaluation: { ...SUM, run }, agent });
  await project.run(9, "--once");
  await project.cli("resume", "--once");
  expect(await project.cli("revisit", "1")).toMatchObject({ code: 0 });
  const status = await project.status();
  expect(verdictsOf(status)).toEqual(["discarded", "kept", "kept"]);
  expect(status).toMatchObject({ state: "paused", best: -2 });
});

test("a crash gets one repair, and a diff that was tried on this incumbent is not measured again", async () => {
  const propose = byRound(
    "echo oops > value.txt; echo Idea one",
    "echo 9 > value.txt",
    "echo 9 > value.txt",
    "echo bad > value.txt",
    "echo bad > value.txt",
  );
  const repair =
    'grep -q "oops" && grep -q oops value.txt && echo 5 > value.txt && echo Fixed the typo || echo worse > value.txt';
  const { project, runs } = counting({ agent: byRole({ propose, repair }) });
  const { verdicts, rounds } = await project.run(5);
  expect(verdicts).toEqual(["kept", "discarded", "discarded", "crashed", "crashed"]);
  expect(rounds[0]).toMatchObject({ idea: "Idea one", metric: 5 });
  expect(runs().slice(0, 6)).toEqual(["10", "oops", "5", "9", "bad", "worse"]);
  expect(
    runs()
      .slice(6)
      .filter((value) => value !== "5" && value !== "10"),
  ).toEqual([]);
  expect(project.ledger("run-sets/run-001/report.md")).toMatch(/Repair.*Fixed the typo/);
  expect(project.ledger("run-sets/run-003/report.md")).toContain("the change of round 2");
});

test("five crashes in a row block, with the log", async () => {
  const project = makeProject({ agent: "echo nan-$LOOPWRIGHT_ROUND > value.txt", stuck: { repairs: 0 } });
  expect(await project.run(9)).toMatchObject({
    code: 3,
    verdicts: Array(5).fill("crashed"),
    log: expect.stringContaining("nan-5"),
  });
});

test("a kill during a repair pays neither for the proposal nor for the crashed evaluation again", async () => {
  const agent = byRole({ propose: "echo oops > value.txt", repair: '[ -z "$HANG" ] || sleep 600; echo 5 > value.txt' });
  const { project, runs } = counting({ agent: { command: agent, env: ["HANG"] } });
  project.env.HANG = "yes";
  const first = project.start("run", "--goal", "Lower the loss", "--once");
  await expect.poll(first.output, { timeout: 120_000 }).toContain("agent, repair");
  first.child.kill("SIGKILL");
  await first.done;
  delete project.env.HANG;
  expect((await project.cli("resume", "--once")).out).toMatch(/Using the work[\s\S]*Using the evaluation/);
  expect(runs()).toEqual(["10", "oops", "5"]);
});

test("a stuck task refines, pivots, and follows a new plan, and research asks for one at any time", async () => {
  const plan = `grep -q "In their words: warm-up" && idea="Warm up" || idea="Go low"; echo "{\\"summary\\": \\"Up is bad\\", \\"ideas\\": [\\"$idea\\"]}"`;
  const propose = 'grep -q "Go low" && echo 1 > value.txt || echo 1$LOOPWRIGHT_ROUND > value.txt';
  const project = makeProject({ agent: byRole({ plan, propose }), stuck: { refine: 1, pivot: 2, pivots: 1 } });
  const status = await project.run(5);
  expect(status.verdicts).toEqual(["discarded", "discarded", "discarded", "discarded", "kept"]);
  const headings = [1, 2, 3, 5].map(
    (round) => /^## (Refine|Pivot|Your plan)$/m.exec(project.ledger(`run-sets/run-00${round}/brief.md`))?.[1],
  );
  expect(headings).toEqual([undefined, "Refine", "Pivot", "Your plan"]);
  expect(status).toMatchObject({ cooldown: 9, lastRefresh: { afterRound: 4, summary: "Up is bad" } });

  expect(await project.cli("research", "warm-up")).toMatchObject({
    code: 2,
    out: expect.stringContaining("budget is spent"),
  });
  await project.cli("budget", "+5", "rounds");
  expect((await project.cli("research", "warm-up")).out).toContain("Warm up (from the agent's plan)");
  expect(await project.status()).toMatchObject({ state: "paused", spent: { rounds: 5 } });
  expect((await project.cli("status")).out).toMatch(/Phase: experimenting.*Cooldown: 10 rounds/);
});

test("pause reaches a running task, a pin reaches every round, and the report shows the agent's answer", async () => {
  const agent =
    'echo $((10 - LOOPWRIGHT_ROUND)) > value.txt; echo Step; grep -q "No dropout" && echo "G1: left it out"; true';
  const project = makeProject({ agent, budget: { rounds: 500 } });
  await project.run(500, "--no-run");
  await project.cli("pin", "No", "dropout");
  const running = project.start("resume");
  await expect.poll(running.output, { timeout: 120_000 }).toContain("round 2/");
  await project.cli("pause", "lunch");
  expect(await running.done).toMatchObject({ code: 0, out: expect.stringContaining("asked (lunch)") });
  expect(project.ledger("run-sets/run-002/report.md")).toMatch(/No dropout \| left it out/);

  writeFileSync(join(project.root, "goal.md"), "Lower it faster\n");
  await project.cli("approve", "--intent", join(project.root, "goal.md"));
  expect([project.ledger("INTENT.md"), (await project.status()).title]).toEqual(["Lower it faster", "Lower it faster"]);
});

test("the harness rules on each diff whether or not the agent asked, and approve grants that one change", async () => {
  const agent = byRound(
    "echo 1 > reward.txt; echo 2 > value.txt",
    "echo 'sudo apt install x' > step.sh; echo 1 > value.txt",
    "echo 9 > policy.txt",
    "",
    "echo 2 > reward.txt; echo 0 > value.txt",
  );
  const policy = { actions: { "edit-reward": "needs-approval" } };
  const files = { "NON_NEGOTIABLE_RULES.md": "Never read the test set.\n" };
  const { project, runs } = counting({ agent, policy, files, evaluation: { edit: ["value.txt", "*.txt", "step.sh"] } });
  await project.run(9, "--once");
  for (const _ of [2, 3]) await project.cli("resume", "--once");
  expect(await project.status()).toMatchObject({ best: 10, requests: [{ id: "1", kind: "change" }] });
  expect(runs()).toEqual(["10", "10"]);
  expect(project.ledger("run-sets/run-002/report.md")).toMatch(/global-install \| `step.sh` \| deny/);
  expect(project.ledger("run-sets/run-003/brief.md")).toMatch(
    /## Hard rules\n\nNever read the test set[\s\S]*person approves.*edit-reward/,
  );

  await project.cli("approve");
  expect(project.git("log", "-1", "--format=%B", "loopwright/task-local-1")).toMatch(
    /Loopwright-Round: 4\nLoopwright-Policy: project-only-\w+/,
  );
  await project.cli("resume", "--once");
  const status = await project.status();
  expect(verdictsOf(status)).toEqual(["rejected", "rejected", "discarded", "kept", "rejected"]);
  expect(status).toMatchObject({ best: 2, requests: [{ id: "5" }] });

  // An approval does not outlast a policy that has come to deny the change.
  project.commit({
    ".github/loopwright.yml": project.git("show", "HEAD:.github/loopwright.yml").replace("needs-approval", "deny"),
  });
  await project.cli("resume", "--no-run", "--agent", "command");
  expect((await project.cli("approve", "5")).out).toMatch(/policy denies edit-reward.*No round was spent/);
});

test("check answers with three exit codes, and denies what it does not know", async () => {
  const project = makeProject({ policy: { actions: { "edit-reward": "needs-approval" } } });
  const codeOf = async (action: string, ...more: string[]) =>
    (await project.cli("check", "--action", action, ...more)).code;
  expect([
    await codeOf("edit-policy"),
    await codeOf("global-install"),
    await codeOf("edit-reward"),
    await codeOf("fly"),
  ]).toEqual([0, 3, 4, 3]);
  expect([
    await codeOf("edit-evaluation", "--details", '{"path":"value.txt"}'),
    await codeOf("edit-policy", "--details", "{"),
  ]).toEqual([0, 2]);
  expect([
    await codeOf("edit-policy", "--details", '{"paths":"AGENTS.md"}'),
    await codeOf("install-packages", "--details", '{"command":"sudo apt install x"}'),
  ]).toEqual([3, 3]);
  project.commit({ ".github/loopwright.yml": "policy: { mode: lax }\n" });
  expect(await project.cli("check", "--action", "edit-policy")).toMatchObject({
    code: 3,
    out: expect.stringContaining('policy.mode is "lax"'),
  });
});
