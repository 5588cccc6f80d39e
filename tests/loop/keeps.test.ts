import { expect, test } from "vitest";
import { byRound, makeProject } from "../support/project.ts";

/** Reports a loss at each step. It ends at 10 - RATE - WIDTH. */
const TRAIN = `RATE=1; WIDTH=1
for step in 1 2 3 4; do echo "step $step loss: $((10 - RATE - WIDTH + 2 * (4 - step)))"; done
echo "params: $((100 * WIDTH))"
git rev-parse HEAD
`;
const set = (name: string, value: number, hypothesis = "More is better") =>
  `sed -i 's/${name}=[0-9]*/${name}=${value}/' train.sh; echo 'Set ${name} to ${value}'; echo 'Hypothesis: ${hypothesis}'`;

function project(rounds: string[], config = {}) {
  const evaluation = { edit: ["train.sh"], run: "sh train.sh", limits: { params: { max: 1000 } } };
  return makeProject({ files: { "train.sh": TRAIN }, agent: byRound(...rounds), evaluation, ...config });
}

test("a keep's commit has its hypothesis, its numbers and the code that ran, and its text sets nothing off", async () => {
  const made = project([set("WIDTH", 3, "It underfits. Fixes #12, says @lab [skip ci]"), set("RATE", 0)]);
  const { head, base, verdicts } = await made.run(2);
  expect(verdicts).toEqual(["kept", "discarded"]);
  const record = JSON.parse(made.ledger("run-sets/run-001/record.json"));
  const [ran] = /^[0-9a-f]{40}$/m.exec(made.ledger("run-sets/run-001/evaluation.log"));
  expect(made.git("log", "-1", "--format=%B", head).split("\n")).toEqual([
    "Set WIDTH to 3",
    "",
    "Hypothesis: It underfits. Fixes #\u206012, says @\u2060lab (skip ci)",
    "",
    "Result: loss 6 is better than 8.",
    "params: 300, was 100",
    `Seed: ${record.measurement.seed}`,
    "",
    "Loopwright-Task: local-1",
    "Loopwright-Round: 1",
    expect.stringMatching(/^Loopwright-Policy: \S+$/),
    `Loopwright-Measured: ${ran}`,
  ]);
  expect([record.commit, made.git("rev-parse", "refs/loopwright/local-1/1")]).toEqual([head, head]);
  expect(made.git("log", "-1", "--format=%T %P", head)).toBe(`${record.trees[0]} ${record.parent}`);
  expect(made.git("rev-parse", `${head}~2`)).toBe(base);

  expect(made.ledger("run-sets/run-002/report.md")).toContain(
    ["| 1 | 13 | 12 | +8.3% |", "| 2 | 11 | 10 | +10% |", "| 3 | 9 | 8 | +13% |", "| 4 | 7 | 6 | +17% |"].join("\n"),
  );
});

test("of one setting changed in three keeps, only the last has credit, until it is reverted", async () => {
  const made = project([set("RATE", 2), set("WIDTH", 3), set("RATE", 4), set("RATE", 5)]);
  expect(await made.run(4)).toMatchObject({ verdicts: Array(4).fill("kept"), overwritten: [1, 3] });
  const outcomes = async () =>
    JSON.parse((await made.cli("export", "--format", "json")).out).rounds.map(({ outcome, gain }) => [outcome, gain]);
  expect(await outcomes()).toEqual([
    ["overwritten", null],
    ["kept", 2],
    ["overwritten", null],
    ["kept", 4],
  ]);
  const handoff = (await made.cli("export", "--format", "handoff")).out;
  expect(handoff).toContain("2 changes, in train.sh: Set RATE to 5 (gain 4); Set WIDTH to 3 (gain 2).");
  expect(handoff).toContain("Overwritten or cancelled out, and so not in the result: round 1, 3.");

  await made.cli("revert", "4");
  await made.cli("resume");
  expect((await outcomes()).slice(2)).toEqual([
    ["kept", 3],
    ["reverted", null],
  ]);
});

test("a person's commit takes out none of the rounds that built the baseline, and the keep still gets its claim", async () => {
  const agent = `case $LOOPWRIGHT_ROLE$LOOPWRIGHT_ROUND in
    build-plan*) mkdir implementation_plan; echo "- [ ] Write train.sh" > implementation_plan/PLAN.md ;;
    propose1) echo 9 > size.txt; echo 'echo "loss: $(cat size.txt)"' > train.sh; echo Done > implementation_plan/NOTES.md ;;
    *) echo 4 > size.txt ;;
  esac`;
  const made = makeProject({
    mode: "build",
    agent,
    evaluation: { edit: ["train.sh", "size.txt"], run: "sh train.sh" },
  });
  const { branch, verdicts } = await made.run(2);
  expect(verdicts).toEqual(["kept", "kept"]);
  const push = async (files: Record<string, string>) => {
    made.git("checkout", "--quiet", branch);
    made.commit(files);
    made.git("checkout", "--quiet", "trunk");
    await made.cli("resume");
    return made.status();
  };
  expect(await push({ "NOTES.md": "Mine\n" })).toMatchObject({ reverted: [], claim: { gain: 5, confirmed: true } });
  made.git("checkout", "--quiet", branch);
  made.git("rm", "--quiet", "NOTES.md");
  expect(await push({ "size.txt": "9\n" })).toMatchObject({ reverted: [2], claim: null });
});
