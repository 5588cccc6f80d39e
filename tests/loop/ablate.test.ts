import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { byRound, makeProject, scratchDir, writeFiles } from "../support/project.ts";

const BRANCH = "loopwright/task-local-1";
const set = (name: string, value: number | string) =>
  `sed -i 's/^${name}=.*/${name}=${value}/' train.sh; echo 'Set ${name}'`;

/** Every run adds its seed and settings to a log, and waits while that has as many lines as the file `hold` says. */
function project(train: string, rounds: string[], evaluation = {}) {
  const dir = scratchDir();
  const [log, hold] = [join(dir, "runs"), join(dir, "hold")];
  const run = `echo "$LOOPWRIGHT_SEED $(cksum < train.sh)" >> ${log}
while [ "$(cat ${hold} 2>/dev/null)" = "$(wc -l < ${log})" ]; do sleep 0.1; done
[ ! -e ${dir}/fault ] || . ${dir}/fault
sh -eu train.sh`;
  const made = makeProject({
    files: { "train.sh": train, "eval.sh": run },
    agent: byRound(...rounds),
    evaluation: { edit: ["train.sh"], ...evaluation },
    sandbox: { write: [dir] },
  });
  const runs = () => (existsSync(log) ? readFileSync(log, "utf8").trim().split("\n") : []);
  const ablate = async (...args: string[]) => {
    const { child, done } = made.start("ablate", "--json", ...args);
    let json = "";
    child.stdout.on("data", (text) => {
      json += text;
    });
    return { ...(await done), figures: json ? JSON.parse(json) : null };
  };
  const fault = (script: string | null) => (script ? writeFiles(dir, { fault: script }) : rmSync(join(dir, "fault")));
  return { ...made, runs, ablate, fault, holdAt: (count: number) => writeFiles(dir, { hold: String(count) }) };
}

const APART = "\n\n\n\n\n";
const gainsOf = (figures) => figures.map(({ round, gain }) => [round, gain]);

test("spare hours go to an ablation, whose figures are then the only ones", async () => {
  // A is worth 1 until B comes, and 4 beside it.
  const train = `A=0${APART}B=0${APART}echo "loss: $((20 - A - 2 * B - 3 * A * B))"\n`;
  const made = project(train, [set("A", 1), set("B", 1), set("A", 0), set("B", 0)]);
  const task = await made.run(4);
  expect(task).toMatchObject({ state: "done", reason: "round budget spent", claim: { gain: 6, confirmed: true } });
  expect(task.rounds.map(({ credit }) => credit)).toEqual([
    { gain: 4, low: 4, high: 4, source: "ablation", rounds: [1] },
    { gain: 5, low: 5, high: 5, source: "ablation", rounds: [2] },
    null,
    null,
  ]);
  expect(task.out).toMatch(/Confirmed gain of 6 .*\n +Next, each keep is measured.*\n.*ablation/);
  expect(task.out).toContain("Round 1: 4, by ablation. Set A");
  expect(made.ledger("run-sets/run-001/report.md").match(/\*\*Worth.*/g)).toEqual(["**Worth:** 4, by ablation."]);
  expect(made.ledger("ablations/001/report.md")).toContain("| 2 | 5 | 1 |");
  const { rounds } = JSON.parse((await made.cli("export", "--format", "json")).out);
  expect(rounds[0]).toMatchObject({ gain: 4, gainLow: 4, gainHigh: 4, gainSource: "ablation" });

  const paid = made.runs().length;
  expect(gainsOf((await made.ablate()).figures)).toEqual([
    [1, 4],
    [2, 5],
  ]);
  expect(made.runs()).toHaveLength(paid);

  // The figures were for a result that is gone.
  await made.cli("revert", "2");
  expect(made.ledger("run-sets/run-001/report.md").match(/\*\*Worth.*/g)).toEqual(["**Worth:** 1, by ablation."]);
  expect(made.ledger("run-sets/run-002/report.md")).toContain("**Worth:** nothing");
});

test("keeps that were overwritten, that share lines with later ones, and that later ones need", async () => {
  const train = `A=0\nB=0${APART}C=0${APART}# D${APART}E=0${APART}echo "loss: $((100 - A - B - C - \${D:-0} - E))"\n`;
  const define = "sed -i 's/^# D/D=4/' train.sh; echo 'Add D'";
  const made = project(train, [set("A", 1), set("B", 2), set("C", 3), set("C", 8), define, set("E", "$(($D + 1))")]);
  expect(await made.run(6)).toMatchObject({ verdicts: Array(6).fill("kept"), overwritten: [3] });

  const { figures, out, code } = await made.ablate();
  expect(code).toBe(1);
  expect(figures.map(({ round, gain, along, problem }) => [round, gain, along, problem])).toEqual([
    [1, 1, [2], null],
    [2, 2, [], null],
    [4, 8, [], null],
    [5, null, [], "needed"],
    [6, 5, [], null],
  ]);
  expect(out).toContain("Round 5: not ablated, as the evaluation fails without it.");
  expect((await made.status()).rounds[4].credit).toMatchObject({ gain: 4, source: "search" });
});

test("a task in mid-search is ablated, and no round is spent", async () => {
  const made = project('A=0\necho "loss: $((9 - A))"\n', [set("A", 2), set("A", 3)]);
  const { head } = await made.run(5, "--once");
  expect(gainsOf((await made.ablate()).figures)).toEqual([[1, 2]]);
  expect(await made.status()).toMatchObject({ state: "paused", head, claim: null, spent: { rounds: 1 } });
});

test("a finished task is ablated on fresh seeds, goes on after a kill, and ends as it had", async () => {
  const train = `A=0${APART}B=0${APART}echo "loss: $((900 - A - B + LOOPWRIGHT_SEED % 7 + LOOPWRIGHT_SEED % 3 * A / 100))"\n`;
  const made = project(train, [set("A", 100), set("B", 40)], { noise: 2 });
  const before = await made.run(2);
  expect(before.rounds.map(({ credit }) => credit.source)).toEqual(["search", "search"]);
  const earlier = made.runs();

  made.holdAt(earlier.length + 6);
  const killed = made.start("ablate", "--seeds", "3");
  await vi.waitFor(() => expect(made.runs()).toHaveLength(earlier.length + 6), { timeout: 40_000 });
  expect(killed.output()).toMatch(/each of 2 keeps, on 3 fresh seeds\. That takes about 9 runs/);
  killed.child.kill("SIGKILL");
  made.holdAt(0);
  await killed.done;
  expect((await made.status()).claim).toEqual(before.claim);

  const { code, figures } = await made.ablate();
  expect(code).toBe(0);
  expect(figures).toMatchObject([
    { round: 1, seeds: 3 },
    { round: 2, gain: 40, low: 40, high: 40 },
  ]);
  expect(figures[0].gain).toBeGreaterThanOrEqual(98);
  const runs = made.runs().slice(earlier.length);
  // Only the run in flight is made twice.
  expect([runs.length, new Set(runs).size]).toEqual([10, 9]);
  const seedsOf = (lines: string[]) => new Set(lines.map((line) => line.split(" ")[0]));
  expect(seedsOf([...earlier, ...runs]).size).toBe(seedsOf(earlier).size + 3);
  const { state, reason, head, claim, best } = before;
  expect(await made.status()).toMatchObject({ state, reason, head, claim, best, spent: { rounds: 2 } });
  expect(made.git("rev-parse", BRANCH)).toBe(head);
});

test("a keep that a person's commit replaced has no credit, and that commit is no baseline", async () => {
  const train = `A=0${APART}B=0${APART}echo "loss: $((20 - A - B))"\n`;
  const made = project(train, [set("A", 1), set("A", 2), set("B", 3)]);
  expect((await made.cli("ablate")).code).toBe(2);
  await made.run(3);
  made.git("switch", "--quiet", "--detach", BRANCH);
  made.git("branch", "--force", BRANCH, made.commit({ "train.sh": train.replace("A=0", "A=7").replace("B=0", "B=3") }));
  made.git("switch", "--quiet", "trunk");
  expect(await made.ablate()).toMatchObject({ code: 2, out: expect.stringContaining("The branch has moved") });

  await made.cli("resume");
  expect(made.ledger("run-sets/baseline-2/report.md")).toMatch(/^## After a person's commit/);
  expect((await made.status()).rounds.map(({ credit }) => credit?.gain ?? null)).toEqual([null, null, 3]);
  expect(gainsOf((await made.ablate()).figures)).toEqual([[3, 3]]);
});

const NOISY = `A=0${APART}B=0${APART}echo "loss: $((900 - A - B + LOOPWRIGHT_SEED % 7))"\n`;

test("a passing fault is shown, costs one run a seed, and is forgotten by the next order", async () => {
  const made = project(NOISY, [set("A", 100), set("B", 40)], { noise: 2 });
  await made.run(2);
  const paid = made.runs().length;
  made.fault("echo 'data.bin is missing'; exit 7");
  const { code, out } = await made.ablate("--seeds", "3");
  expect([code, made.runs().length - paid]).toEqual([1, 4]);
  expect(out).toMatch(/data\.bin is missing.*For the result, the run .* 7/s);
  made.fault(null);
  expect(await made.ablate("--seeds", "3")).toMatchObject({ code: 0, figures: [{ gain: 100 }, { gain: 40 }] });
});

test("an ablation whose runs are slower than planned ends between two of them", async () => {
  const made = project(NOISY, [set("A", 100), set("B", 40)], { noise: 2 });
  await made.run(2);
  const paid = made.runs().length;
  // The hours that are left hold three runs as planned, and not two that are this slow.
  await made.cli("budget", `${(await made.status()).spent.hours + 20 / 3600} hours`);
  made.fault("sleep 20");
  await made.ablate("--seeds", "1");
  expect([made.runs().length - paid, (await made.status()).state]).toEqual([1, "done"]);
});

test("a resume with more rounds goes on after an ablation that waited", async () => {
  const made = project('A=0\necho "loss: $((9 - A))"\n', [set("A", 1), set("A", 2), set("A", 3)]);
  await made.run(2);
  await made.cli("ablate", "--no-run");
  await made.cli("resume", "--rounds", "3");
  expect(await made.status()).toMatchObject({ state: "done", spent: { rounds: 3 }, claim: { gain: 3 } });
});
