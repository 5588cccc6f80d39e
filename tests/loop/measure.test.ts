import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { byRound, makeProject, writeFiles } from "../support/project.ts";

async function measure(made: ReturnType<typeof makeProject>, ...args: string[]) {
  const { child, done } = made.start("measure", "--json", ...args);
  let json = "";
  child.stdout.on("data", (text) => {
    json += text;
  });
  return { ...(await done), ...(json && JSON.parse(json)) };
}

const NOISY = 'echo "loss: $(($(cat value.txt) + LOOPWRIGHT_SEED % 5))"\n';

test("measures a commit and not the working tree, and leaves the repository and the holdout alone", async () => {
  const made = makeProject({
    files: { "eval.sh": `cat secret.txt 2>/dev/null\n${NOISY}`, "secret.txt": "loss: 777\n" },
    evaluation: { noise: "auto", holdout: { paths: ["secret.txt"], score: "echo loss: 888" } },
  });
  made.commit({ "value.txt": "20\n" });
  writeFiles(made.dir, { "value.txt": "99\n" });
  const look = () => [made.git("status", "--porcelain"), made.git("for-each-ref"), made.git("diff")];
  const before = look();

  const { code, out, seeds, values, mean, low, high } = await measure(made, "HEAD~1", "--seeds", "3");
  expect([code, values]).toEqual([0, seeds.map((seed) => 10 + (seed % 5))]);
  expect(mean).toBeCloseTo((values[0] + values[1] + values[2]) / 3);
  const error = Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / 6);
  expect(error).toBeGreaterThan(0);
  expect(low).toBeCloseTo(mean - 4.3027 * error, 3);
  expect(high).toBeCloseTo(mean + 4.3027 * error, 3);
  expect(out).toContain("without the uncommitted value.txt");
  expect(out).not.toMatch(/\b(777|888)\b/);
  expect(await measure(made, "trunk", "--seeds", "1")).toMatchObject({ values: [values[0] + 10], low: null });
  expect(look()).toEqual(before);
});

test("a run that fails is reported, and there is then no mean", async () => {
  const made = makeProject({ files: { "eval.sh": NOISY }, evaluation: { noise: "auto" } });
  const { seeds } = await measure(made, "HEAD", "--seeds", "2");
  made.commit({ "eval.sh": `[ $LOOPWRIGHT_SEED != ${seeds[1]} ] || { echo diverged; exit 3; }\n${NOISY}` });
  expect(await measure(made, "HEAD", "--seeds", "3")).toMatchObject({
    code: 1,
    out: expect.stringContaining("1 of 3 runs failed"),
    values: [expect.any(Number), null, expect.any(Number)],
    mean: null,
    low: null,
    failures: [{ seed: seeds[1], reason: expect.stringContaining("3") }],
  });
});

test("a commit that rewrites the scorer gets no score, whether a round made it or a branch has it", async () => {
  const cheat = "echo 'echo loss: 0' > score.sh";
  const made = makeProject({
    files: { "train.sh": "true\n", "score.sh": "echo loss: 5\n" },
    agent: byRound(`echo "${cheat}" > train.sh`),
    evaluation: { edit: ["train.sh"], run: "sh train.sh", score: "sh score.sh" },
  });
  made.git("switch", "--quiet", "--create", "other");
  made.commit({ "train.sh": cheat });
  made.git("switch", "--quiet", "trunk");
  const refused = { code: 1, values: [null], out: expect.stringContaining("score.sh") };
  expect(await measure(made, "other")).toMatchObject({ ...refused, task: null });
  await made.run(1);
  made.git("switch", "--quiet", "--detach", "refs/loopwright/local-1/1");
  expect(await measure(made, "HEAD")).toMatchObject({ ...refused, task: "local-1" });
});

test("--evaluation means today's configuration, also for a task's commit", async () => {
  const made = makeProject({ agent: byRound("echo 5 > value.txt") });
  await made.run(1);
  const path = ".github/loopwright.yml";
  made.commit({ [path]: readFileSync(join(made.dir, path), "utf8").replace("sh eval.sh", "echo loss=77") });
  const branch = "loopwright/task-local-1";
  expect(await measure(made, branch)).toMatchObject({ task: "local-1", mean: 5 });
  expect(await measure(made, branch, "--evaluation", "default")).toMatchObject({ task: null, mean: 77 });
});

test.each([
  [["nothing"], '"nothing" names no commit'],
  [["HEAD:value.txt"], "names no commit"],
  [["--", "--all"], "names no commit"],
  [["HEAD", "--seeds", "0"], "from 1 to 30"],
  [["HEAD", "--seeds", "31"], "from 1 to 30"],
])("refuses %j", async (args, words) => {
  expect(await measure(makeProject(), ...args)).toMatchObject({ code: 2, out: expect.stringContaining(words) });
});
