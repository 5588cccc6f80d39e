import { expect, test } from "vitest";
import { seedFor } from "../../src/engine/state/seeds.ts";
import { changedFiles, part, partsProject } from "../support/parts.ts";
import { byRound } from "../support/project.ts";
import { isFresh } from "../support/seeds.ts";

const searchSeed = (index: number) => seedFor("local-1", "search", index);
const claimSeed = (index: number) => seedFor("local-1", "claim", index);

test.each([3, 20])(
  "a machine that is %i% slower from the sixth run on is noticed, and keeps go on",
  async (percent) => {
    const project = partsProject({
      night: `if (run >= 6) loss *= 1 + ${percent} / 100`,
      agent: `${part(-0.5)}; echo Tweak number $LOOPWRIGHT_ROUND`,
    });
    const task = await project.run(12);
    expect(task.out).toMatch(/The machine shifted: with the same code, loss moved by about \+\d/);
    expect(changedFiles(project, task).length, task.out).toBeGreaterThanOrEqual(9);
    expect(task).toMatchObject({ pruned: [], claim: { confirmed: true } });
    const lost = task.rounds.filter(({ verdict }) => verdict === "discarded").map(({ number }) => number);
    expect(task.reopened.toSorted()).toEqual(lost.toSorted());

    await project.cli("dream");
    const memory = project.git("grep", "-h", "", "loopwright/memory", "--", "*.md");
    expect(memory).toContain("Try");
    expect(memory).not.toMatch(/^\W*Dead end/m);
  },
);

test("a machine that speeds up all night makes every change look good, and the claim says worse", async () => {
  const project = partsProject({ night: "loss -= run", agent: part(0.7), evaluation: { noise: 0.05 } });
  const task = await project.run(10);
  expect(task.claim, task.out).toMatchObject({ worse: true, confirmed: false });
  expect(task.claim.lost).toBe(task.claim.seeds);
  expect(task.out).toContain("the result is worse than the baseline");
  expect(task.out).toContain("Changes, which failed their claim");
});

test.each([
  ["reports a penalty", "1e9"],
  ["diverges", "140"],
])("a baseline repeat that %s is named and set aside", async (_, value) => {
  const task = await partsProject({ night: `if (run == 2) loss = ${value}`, agent: part(-1) }).run(4);
  expect(task.out).toContain(`Set aside as odd, and no part of the search's estimates: seed ${searchSeed(1)} (`);
  expect(task).toMatchObject({ verdicts: Array(4).fill("kept"), baseline: expect.closeTo(100, 1) });
  expect(task.noise).toBeLessThan(0.1);
});

test("a baseline whose first seed gives NaN is run on another, and an idea that meets a bad seed is tried again", async () => {
  // The baseline has three good runs, and its first keep is run twice more. After round 2, the next seed is round 3's.
  const night = `if (seed == ${searchSeed(0)} || seed == ${searchSeed(7)}) loss = "nan"`;
  const project = partsProject({ night, agent: part(-1), stuck: { repairs: 0 } });
  const task = await project.run(4);
  expect(task.verdicts, task.out).toEqual(["kept", "kept", "crashed", "kept"]);
  expect(task.rounds[3].idea).toMatch(/^Round 3 again/);
  expect(task).toMatchObject({ reopened: [3], claim: { confirmed: true } });
  expect(task.out).toContain(`seed ${searchSeed(7)} (failed, with earlier code too)`);
});

test("a baseline that fails on every seed blocks, and resume tries new ones", async () => {
  const project = partsProject({
    night: 'if (run <= 3) loss = "nan"',
    before: "echo seed $LOOPWRIGHT_SEED",
    agent: part(-1),
  });
  expect(await project.run(1)).toMatchObject({ state: "blocked" });
  await project.cli("resume");
  expect(await project.status()).toMatchObject({ state: "done", claim: { confirmed: true } });
  expect(project.git("grep", "-h", "^seed", "loopwright/ledger/local-1", "--", "*/evaluation.log")).not.toContain(
    `seed ${searchSeed(0)}`,
  );
});

test("a seed that crashes baseline and result alike is named and replaced, and the gain is confirmed", async () => {
  const project = partsProject({ before: `[ $LOOPWRIGHT_SEED != ${claimSeed(1)} ] || exit 1`, agent: part(-50) });
  const task = await project.run(1);
  expect(task.claim, task.out).toMatchObject({ confirmed: true, seeds: 5, failures: 0, lost: 0 });
  expect(task.claim.pairs[1]).toEqual({ seed: claimSeed(1), baseline: null, result: null, failed: "both" });
  expect(task.out).toContain(`Baseline and result both failed or diverged on seed ${claimSeed(1)}`);
});

test.each([
  ["in the search", "run > 9 && seed % 3 == 0", "500"],
  ["only in the claim", `seed == ${claimSeed(2)}`, '"nan"'],
])(
  "a keep that makes some seeds diverge %s is found and undone, and the report shows each seed",
  async (_, when, value) => {
    const agent = byRound(part(-2), part("-2 risky"), ...Array(6).fill(part(-2)));
    const project = partsProject({
      night: `if (has["risky"] && ${when}) loss = ${value}`,
      agent,
      stuck: { repairs: 0 },
    });
    const task = await project.run(8);
    expect(task.pruned, task.out).toEqual([2]);
    expect(changedFiles(project, task)).toEqual(expect.arrayContaining(["parts/1", "parts/3"]));
    expect(task.out).toMatch(/Round 2 was undone, as it makes some runs fail: seed \d+ fails with it/);
    expect(task.claim).toMatchObject({ confirmed: true, commit: task.head, failures: 0 });
    for (const { seed } of task.claim.pairs) expect(project.ledger("claim/report.md")).toContain(`| ${seed} |`);
  },
);

test("a result that fails its claim goes back to an earlier state, which is claimed on new seeds at a stricter level", async () => {
  // Round 2 helps on every seed of the search, and does harm on those of the claim.
  const night = `if (has["overfit"] && ${isFresh("seed")}) loss += 20`;
  const project = partsProject({ night, agent: byRound(part(-5), part("-1 overfit"), part(-1)) });
  const task = await project.run(3);
  expect(changedFiles(project, task), task.out).toEqual(["parts/1", "parts/3"]);
  expect(task.claim).toMatchObject({
    confirmed: true,
    gain: expect.closeTo(6, 1),
    confidence: expect.closeTo(0.983, 3),
  });
  expect(task.claim.pairs.map(({ seed }) => seed)).toEqual([5, 6, 7, 8, 9].map(claimSeed));
  expect(task.out).toContain("Round 2 was undone, as the result failed its claim");
});
