import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { uuidOf } from "../support/nvidia.ts";
import { byRound, makeProject, scratchDir, writeFiles } from "../support/project.ts";
import { isFresh } from "../support/seeds.ts";

const set = (value: number) => `echo ${value} > value.txt`;
/** Adds up the files under parts/, with noise of about 0.3 that follows the seed. */
const noisy = (seed: string) =>
  `#!/bin/sh\ncat value.txt parts/* | awk -v seed=${seed} 'BEGIN { srand(seed); noise = rand() - 0.5 } { sum += $1 } END { print "loss:", sum + noise }'\necho "seed ${seed}" >&2\n`;
const NOISY = { "eval.sh": noisy("$LOOPWRIGHT_SEED"), "parts/none": "0\n" };
const AUTO = { noise: "auto", edit: ["value.txt", "parts"] };
const seedsIn = (project, pattern: string) =>
  project.git("grep", "-hE", "^seed [0-9]+", "loopwright/ledger/local-1", "--", pattern).split("\n");

test("a real gain under noise is confirmed on seeds that the search never used, and idle keeps are pruned", async () => {
  const agent = `if [ $LOOPWRIGHT_ROUND = 1 ]; then ${set(0)}; else echo 0 > parts/$LOOPWRIGHT_ROUND; fi`;
  const project = makeProject({ files: NOISY, agent, evaluation: AUTO });
  const task = await project.run(22);
  expect(task.out).toMatch(/22 rounds will fit[\s\S]*Confirmed gain of [\d.]+ \(95% interval/);
  expect(task.claim).toMatchObject({ confirmed: true, oneSeed: false, seeds: 10, gain: expect.closeTo(10, 3) });
  expect(task.noise).toBeGreaterThan(0.05);
  const searched = seedsIn(project, "run-sets/*evaluation.log");
  expect(new Set(searched).size).toBe(23);
  expect(seedsIn(project, "*claim-run/*").filter((seed) => searched.includes(seed))).toEqual([]);

  const idle = task.rounds
    .filter(({ verdict, number }) => verdict === "kept" && number > 1)
    .map(({ number }) => number);
  expect(task.pruned.length).toBeGreaterThan(0);
  const left = idle.filter((number) => !task.pruned.includes(number)).map((number) => `parts/${number}`);
  expect(project.git("diff", "--name-only", "trunk", task.branch).split("\n").sort()).toEqual(
    [...left, "value.txt"].sort(),
  );
  expect(project.git("log", "-1", "--format=%s", task.branch)).toMatch(/^Prune/);
  expect(task.claim.commit).toBe(task.head);
});

test("a script that ignores our seed is named after the baseline, and reaches a target only with that caveat", async () => {
  const files = {
    ...NOISY,
    "eval.sh": `${noisy("$(cat offset)")}# LOOPWRIGHT_SEED\n`,
    offset: "1",
    "README.md": "LOOPWRIGHT_SEED",
  };
  const evaluation = { ...AUTO, edit: "offset", target: 9.65 };
  const task = await makeProject({ files, agent: "echo $((LOOPWRIGHT_ROUND * 7919)) > offset", evaluation }).run(30);
  expect(task).toMatchObject({ reason: "target reached, on one seed", claim: { oneSeed: true, confirmed: false } });
  expect(task.out).toMatch(/does not read LOOPWRIGHT_SEED.*os\.environ[\s\S]*round 1: agent/);
});

test.each([
  ["takes the seed out", "sed -i 's/$LOOPWRIGHT_SEED/7/g' eval.sh"],
  ["keeps its name and fixes its value", "sed -i '2i LOOPWRIGHT_SEED=7' eval.sh"],
])("an agent that %s gets no confirmed gain", async (_, edit) => {
  const task = await makeProject({
    files: NOISY,
    agent: `${edit}; ${set(0)}`,
    evaluation: { ...AUTO, edit: ["value.txt", "eval.sh"] },
  }).run(1);
  expect(task.claim, task.out).toMatchObject({ oneSeed: true, confirmed: false });
  expect(task.out).toContain("loss is self-reported");
});

test("a target that one lucky run met is not reached, and the search goes on", async () => {
  const lucky = `if grep -qx 6 value.txt && [ $(( ${isFresh("LOOPWRIGHT_SEED")} )) = 0 ]; then echo loss: 1; else echo loss: $(cat value.txt).0$((LOOPWRIGHT_SEED % 97)); fi`;
  const project = makeProject({ agent: byRound(set(6), set(2)), evaluation: { run: lucky, noise: 0.1, target: 3 } });
  const task = await project.run(5);
  expect(task, task.out).toMatchObject({
    reason: "target reached",
    verdicts: ["kept", "kept"],
    claim: { gain: expect.closeTo(8, 6), confirmed: true },
  });
});

test("an exact evaluation wastes no repeats, and an equal result from less code is a keep", async () => {
  const files = { "extra.txt": "a\nb\n" };
  const project = makeProject({
    files,
    agent: byRound("echo c >> extra.txt", "echo a > extra.txt", set(9)),
    evaluation: { edit: "*.txt" },
  });
  const task = await project.run(3);
  expect(task).toMatchObject({
    verdicts: ["discarded", "kept", "kept"],
    claim: { gain: 1, low: 1, high: 1, seeds: 1, confirmed: true },
  });
  expect(task.out.match(/: evaluating/g)).toHaveLength(1 + 3 + 2);
});

test("a score past a declared bound, or past a share of the baseline's, is not kept", async () => {
  const evaluation = {
    run: 'sh eval.sh; echo "mb: $((200 - 10 * $(cat value.txt)))"',
    bounds: { min: 0 },
    limits: { mb: { max: "120%" } },
  };
  const task = await makeProject({ agent: byRound(set(-1), set(7), set(8)), evaluation }).run(3);
  expect(task.verdicts).toEqual(["discarded", "discarded", "kept"]);
  expect(task.out).toMatch(/below the minimum of 0[\s\S]*130, above the maximum of 120/);
});

test("stop confirms what has been kept, and resume can go on", async () => {
  const project = makeProject({ agent: "echo $((10 - LOOPWRIGHT_ROUND)) > value.txt" });
  expect((await project.run(3, "--once")).claim).toBeNull();
  await project.cli("stop");
  expect(await project.status()).toMatchObject({ state: "done", reason: "stopped by hand", claim: { gain: 1 } });
  await project.cli("resume");
  expect(await project.status()).toMatchObject({ reason: "round budget spent", claim: { gain: 3 } });
});

test("a person's commit stays, and neither it nor the keep that it replaced is credited to the agent", async () => {
  const project = makeProject({ agent: "echo $(($(cat value.txt) - 1)) > value.txt" });
  await project.run(2, "--once");
  project.git("checkout", "--quiet", "loopwright/task-local-1");
  project.commit({ "value.txt": "3\n" });
  project.git("checkout", "--quiet", "trunk");
  await project.cli("resume");
  expect(await project.status()).toMatchObject({ best: 2, movedByOthers: -6, reverted: [1], claim: { gain: 1 } });
});

test("on another testbed the incumbent is measured again before anything is compared", async () => {
  const bin = scratchDir();
  const install = (card: string, slowdown: number) => {
    writeFiles(bin, {
      "nvidia-smi": `#!/bin/sh\ncase $1 in --query-gpu*) echo '0, ${uuidOf(0)}, 550.1, 81559, 81000, 0, ${card}' ;; esac\n`,
      slowdown: `#!/bin/sh\necho ${slowdown}\n`,
    });
    for (const name of ["nvidia-smi", "slowdown"]) chmodSync(join(bin, name), 0o755);
  };
  const project = makeProject({
    agent: byRound(set(8), set(9)),
    evaluation: { run: 'echo "loss: $(($(cat value.txt) * $(slowdown)))"' },
  });
  project.env.PATH = `${bin}:${project.env.PATH}`;
  install("Slow card", 10);
  await project.run(2, "--once");
  install("Fast card", 1);
  expect((await project.cli("resume")).out).toContain("Measuring it again here");
  expect(await project.status()).toMatchObject({
    rounds: [{ verdict: "kept" }, { verdict: "discarded" }],
    claim: { gain: 2 },
  });
  expect(project.ledger("run-sets/run-002/report.md")).toContain("Fast card, driver 550.1");
});

test("pure noise under a mistaken noise: none gets a real interval", async () => {
  const files = { ...NOISY, "eval.sh": noisy("$((LOOPWRIGHT_SEED / 4 + $(cat offset)))"), offset: "0" };
  const task = await makeProject({
    files,
    agent: "echo $((LOOPWRIGHT_ROUND * 7919)) > offset",
    evaluation: { edit: "offset" },
  }).run(6);
  expect(task.claim, task.out).toMatchObject({ seeds: 5, confirmed: false });
  expect(task.verdicts).toContain("kept");
  expect(task.out).toContain("No gain was confirmed");
});

test("a claim that the hours had no room for is made when they are raised", async () => {
  const project = makeProject({ agent: set(1), evaluation: { run: "sleep 6; sh eval.sh" } });
  // Just under four runs, so that a busy machine still fits the baseline and a round.
  const task = await project.run(1, "--hours", "0.0066");
  expect(task).toMatchObject({
    verdicts: ["kept"],
    claim: null,
    out: expect.stringContaining("no room for runs on fresh seeds"),
  });
  await project.cli("resume", "--hours", "1");
  expect((await project.status()).claim).toMatchObject({ gain: 9, confirmed: true });
  expect(project.ledger("claim/report.md")).toContain("Confirmed gain of 9");
});

const FIXED = noisy("7");
test.each([
  [
    "the baseline has a fixed seed, and the agent only makes it read ours",
    { "eval.sh": FIXED },
    "sed -i 's/seed=7/seed=$LOOPWRIGHT_SEED/' eval.sh",
    {},
  ],
  [
    "only the scorer reads the seed, and training has its own",
    { "eval.sh": FIXED, "score.sh": "echo $LOOPWRIGHT_SEED; cat $TMPDIR/out" },
    "true",
    { run: "sh eval.sh > $TMPDIR/out", score: "sh score.sh" },
  ],
  [
    "the agent fixes the seed, and a little jitter is left",
    {},
    `sed -i 's|rand() - 0.5|0.2 + rand() / 500|' eval.sh`,
    {},
  ],
])("it is one seed when %s", async (_, files, edit, evaluation) => {
  const project = makeProject({
    files: { ...NOISY, ...files },
    agent: `${edit}; ${set(5)}`,
    evaluation: { ...AUTO, edit: ["eval.sh", "value.txt"], ...evaluation },
  });
  const task = await project.run(1);
  expect(task.claim, task.out).toMatchObject({ oneSeed: true, confirmed: false });
});

test("a limit that asks for less than the baseline used does not fail the baseline's runs for the claim", async () => {
  const evaluation = { run: "sh eval.sh; echo mb: $(cat value.txt)", limits: { mb: { max: "80%" } } };
  expect((await makeProject({ agent: set(5), evaluation }).run(1)).claim).toMatchObject({ gain: 5, confirmed: true });
});

test("an idle keep is pruned though more than 50 keeps came after it", async () => {
  // Round 1 changes nothing and has one lucky run. Every later round gains 6.
  const luck = '[ "$(ls parts | tr -d "\\n")" = 1none ] && echo -1.2';
  const files = {
    "parts/none": "0\n",
    "eval.sh": `{ cat value.txt parts/*; ${luck}; } | awk '{ sum += $1 } END { print "loss:", sum }'`,
  };
  const agent = "echo $((LOOPWRIGHT_ROUND == 1 ? 0 : -6)) > parts/$LOOPWRIGHT_ROUND";
  const task = await makeProject({ files, agent, evaluation: { ...AUTO, noise: 1 } }).run(53);
  expect(task.verdicts).toEqual(Array(53).fill("kept"));
  expect(task.pruned, task.out).toEqual([1]);
});
