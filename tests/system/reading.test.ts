import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { byRound, makeProject, toyConfig, writeFiles } from "../support/project.ts";

const set = (value: string | number) => `echo '${value}' > value.txt`;
const roundOf = (project, number: number) => JSON.parse(project.ledger(`run-sets/run-00${number}/record.json`));
const curveOf = (project, folder: string, name = "loss") =>
  project
    .ledger(`${folder}/curves.csv`)
    .split("\n")
    .map((row) => row.split(","))
    .filter(([label]) => label === name)
    .map(([, step, seconds, value]) => ({ step: Number(step), seconds: Number(seconds), value: Number(value) }));
const NO_REPAIRS = { stuck: { repairs: 0 } };

test("a benchmark that goes from 980 ms to 1.4 s is slower, and another unit is a crash", async () => {
  const project = makeProject({
    files: { "value.txt": "980.0 ms\n" },
    agent: byRound(set("1.400 s"), set("3 MB"), set("0.5 s")),
    ...NO_REPAIRS,
  });
  const task = await project.run(3);
  expect(task.rounds).toMatchObject([
    { verdict: "discarded", metric: 1400 },
    { verdict: "crashed", metric: null },
    { verdict: "kept", metric: 500 },
  ]);
  expect(task.claim).toMatchObject({ gain: 480, confirmed: true });
  expect(task.out).toContain('changed its unit: this run printed "loss: 3 MB"');
  expect(task.out).toContain("read from: loss: 980.0 ms");
  expect(project.ledger("run-sets/baseline/report.md")).toContain("`loss: 980.0 ms`");
});

test("a speed that varies by itself is confirmed with no seed", async () => {
  const run = 'echo "parse x $(($(cat value.txt) * 1000 + $(od -An -N1 -tu1 /dev/urandom))).5 ops/sec"';
  const evaluation = { run, metric: "ops/sec", direction: "maximize", noise: "auto" };
  const task = await makeProject({ agent: set(20), evaluation }).run(1);
  expect(task).toMatchObject({ verdicts: ["kept"], claim: { confirmed: true } });
});

test("a changed log does not move the reading", async () => {
  const project = makeProject({
    files: { "log.txt": "step 9: train loss 1.0, val loss 10\n" },
    agent: byRound("echo 'val loss: 0.1' >> log.txt", "echo 'val loss: 0.1' > log.txt"),
    evaluation: { edit: "log.txt", run: "cat log.txt", metric: "val loss" },
    ...NO_REPAIRS,
  });
  expect((await project.run(2)).rounds).toMatchObject([
    { verdict: "discarded", metric: 10 },
    { verdict: "crashed", metric: null },
  ]);
  expect(project.ledger("run-sets/run-001/brief.md")).toContain("`step 9: train loss 1.0, val loss 10`");
});

describe("a baseline that cannot be read", () => {
  /** Counts its runs in a folder that lasts. */
  function counting(script: string, evaluation = {}) {
    const toy = {
      agent: set(5),
      evaluation: { run: "echo >> runs/count; sh eval.sh", guards: ["echo >> runs/guards"], ...evaluation },
      sandbox: { write: ["runs"] },
    };
    const project = makeProject({ ...toy, files: { "eval.sh": script, ".gitignore": "runs\n" } });
    const count = (file: string) => readFileSync(join(project.dir, "runs", file), "utf8").length;
    const configWith = (more) => ({
      ".github/loopwright.yml": toyConfig({ ...toy, evaluation: { ...toy.evaluation, ...more } }),
    });
    return { project, count, configWith };
  }
  const FOLDS = 'echo "Fold 1 loss: 12"; echo "Fold 2 loss: 8"; echo "Mean loss: $(cat value.txt)"\n';

  test.each(["committed", "only saved"])(
    "offers each line, and resume takes a fix that is %s, with no new run",
    async (how) => {
      const { project, count, configWith } = counting(FOLDS);
      const blocked = await project.run(3);
      expect(blocked).toMatchObject({ code: 3, state: "blocked", baseline: null, rounds: [] });
      expect(blocked.reason).toContain('"Fold 2 loss: 8" or "Mean loss: 10"');

      const { read } = parse(blocked.fix.split("\n").find((line) => line.includes('"Mean loss: 10"')));
      if (how === "committed") project.commit(configWith({ read }));
      else writeFiles(project.dir, configWith({ read }));
      expect((await project.cli("resume", "--once")).out).toContain("stored output is read again");
      expect(await project.status()).toMatchObject({ baseline: 10, rounds: [{ verdict: "kept", metric: 5 }] });
      expect([count("count"), count("guards")]).toEqual([2, 2]);
    },
  );

  test("a wrong fix costs no run either, and changed code does", async () => {
    const { project, count, configWith } = counting(FOLDS);
    await project.run(3);
    project.commit(configWith({ read: { pattern: "Average (\\S+)" } }));
    expect((await project.cli("resume", "--once")).code).toBe(3);
    expect(count("count")).toBe(1);
    project.commit({ ...configWith({ read: { pattern: "Mean loss: (\\S+)" } }), "value.txt": "20\n" });
    await project.cli("resume", "--once");
    expect([(await project.status()).baseline, count("count")]).toEqual([20, 3]);
  });

  test("a limit on seconds that are not printed names measured.seconds, which resume takes", async () => {
    const { project, count, configWith } = counting('echo "loss: $(cat value.txt)"', {
      limits: { seconds: { max: "150%" } },
    });
    expect((await project.run(3)).fix).toContain("write measured.seconds in place of seconds");
    project.commit(configWith({ limits: { "measured.seconds": { max: 60 } } }));
    await project.cli("resume", "--once");
    expect([(await project.status()).best, count("count")]).toEqual([5, 2]);
  });

  test("stores no secret with its output", async () => {
    const { project } = counting(`echo "key $TRACKER_KEY | loss: 3"; ${FOLDS}`, { env: ["TRACKER_KEY"] });
    project.env.TRACKER_KEY = "correct!horse+battery";
    await project.run(3);
    expect(project.ledger("run-sets/baseline/output.json")).toContain("key *** | loss: 3");
    project.commit({ "eval.sh": 'echo "key $TRACKER_KEY | loss: $(cat value.txt)"' });
    await project.cli("resume", "--once");
    expect((await project.status()).best).toBe(5);
    expect(project.everything()).not.toContain("horse");
  });
});

describe("a committed result", () => {
  const files = {
    "metrics.json": '{"loss": 1}\n',
    "train.sh": `size=10\nprintf '{"loss": %s}\\n' "$size" > metrics.json\n`,
  };
  const agent = byRound("sed -i '1a exit' train.sh", "sed -i s/10/5/ train.sh");
  test.each([
    ["score prints", { run: "sh train.sh", score: "cat metrics.json" }],
    ["run prints", { run: "sh train.sh && cat metrics.json" }],
    ["read.file names", { run: "sh train.sh", read: { file: "metrics.json" } }],
  ])("that %s is no result of a run that wrote nothing", async (_, evaluation) => {
    const project = makeProject({ files, agent, evaluation: { edit: "train.sh", ...evaluation }, ...NO_REPAIRS });
    expect((await project.run(2)).rounds).toMatchObject([
      { verdict: "crashed", metric: null },
      { verdict: "kept", metric: 5 },
    ]);
    expect(roundOf(project, 1).reason).toContain("the run wrote no result");
  });

  test("counts only from where the run appended to it", async () => {
    const project = makeProject({
      files: { "log.csv": "epoch,loss\n0,0.001\n" },
      agent: set(5),
      evaluation: { run: "echo 1,$(cat value.txt) >> log.csv", read: { file: "log.csv", take: "best" } },
    });
    expect(await project.run(1)).toMatchObject({ baseline: 10, best: 5 });
  });
});

test("a score that comes with an error is a crash that quotes it", async () => {
  const project = makeProject({
    files: { "value.txt": '{"score": -3.5}\n' },
    agent: set('{"score": 0.0, "error": "invalid"}'),
    evaluation: { run: "cat value.txt", metric: "score", direction: "maximize" },
    ...NO_REPAIRS,
  });
  expect(await project.run(1)).toMatchObject({ verdicts: ["crashed"], best: -3.5 });
  expect(roundOf(project, 1).reason).toContain('"error: invalid"');
});

test("a failure in a pipe is a failure, and a harmless head is none", async () => {
  const evaluation = {
    run: "sh train.sh | tee train.log",
    guards: ["sh check.sh 2>&1 | tail -5", "seq 1000000 | head -1"],
  };
  const files = { "train.sh": "sh eval.sh; ! grep -qx 1 value.txt\n", "check.sh": "! grep -x 2 value.txt\n" };
  const project = makeProject({ files, evaluation, agent: byRound(set(1), set(2), set(3)), ...NO_REPAIRS });
  expect((await project.run(3)).verdicts).toEqual(["crashed", "discarded", "kept"]);
});

test.each(["> run.log 2>&1", "&> /tmp/run-$LOOPWRIGHT_SEED.log", ">&2"])("output that goes %s is read", async (to) => {
  const project = makeProject({
    files: { "train.sh": "grep -qx 1 value.txt && echo ValueError: too low && exit 1; sh eval.sh\n" },
    agent: byRound(set(1), set(5)),
    evaluation: { run: `sh train.sh ${to}` },
    ...NO_REPAIRS,
  });
  expect(await project.run(2)).toMatchObject({ baseline: 10, best: 5, verdicts: ["crashed", "kept"] });
  expect(roundOf(project, 1).reason).toContain("ValueError: too low");
});

test.each([
  ["out/*/metrics.json", `mkdir -p out/$$; printf '{\\n "eval": {\\n  "loss": %s\\n }\\n}' $v > out/$$/metrics.json`],
  ["log.jsonl", `printf '{"step": 1, "loss": 99}\\n{"step": 2, "loss": %s}\\n{"step": 3}\\n' $v > log.jsonl`],
  ["log.csv", `printf 'step,note,loss\\r\\n1,a,99\\r\\n2,"b,\\nc",%s\\r\\n3,d,\\r\\n' $v > log.csv`],
  ["log.csv", `printf '\\357\\273\\277loss;step\\n99;1\\n%s;2\\n' $v > log.csv`],
  ["log.tsv", `printf 'metric\\tvalue\\nloss\\t%s\\nacc\\t0.5\\n' $v > log.tsv`],
])("read.file reads %s (%#), and not what is printed", async (file, write) => {
  const project = makeProject({
    files: { "train.sh": `v=$(cat value.txt); echo loss: 0; ${write}\n` },
    agent: set(5),
    evaluation: { run: "sh train.sh", read: { file } },
  });
  expect(await project.run(1)).toMatchObject({ baseline: 10, best: 5 });
});

test("read.file reads the run's private copy of a folder", async () => {
  const evaluation = { run: "sh eval.sh > out/result.txt", read: { file: "out/*.txt" } };
  const project = makeProject({
    files: { ".gitignore": "out\n" },
    agent: set(5),
    evaluation,
    sandbox: { copy: ["out"] },
  });
  writeFiles(project.dir, { "out/result.txt": "loss: 1\n", "out/older.txt": "loss: 2\n" });
  expect(await project.run(1)).toMatchObject({ baseline: 10, best: 5 });
  expect(readFileSync(join(project.dir, "out/result.txt"), "utf8")).toBe("loss: 1\n");
});

test("a column that a result file lacks is refused with the columns that it has", async () => {
  const evaluation = { run: "printf 'step,val/loss\\n1,2\\n' > log.csv", read: { file: "log.csv" } };
  expect((await makeProject({ evaluation }).run(1)).reason).toContain("it did report val/loss, step");
});

test("a result file that is a link is not followed", async () => {
  const project = makeProject({
    evaluation: { run: "ln -s $OUTSIDE log.json", read: { file: "log.json" }, env: ["OUTSIDE"] },
  });
  writeFiles(project.root, { "private.json": '{"loss": 1}' });
  project.env.OUTSIDE = join(project.root, "private.json");
  expect((await project.run(1)).reason).toContain("wrote no result to log.json");
});

test.each([
  ["printed", "", undefined],
  ["written to a file", ">> log.txt", { file: "log.txt" }],
])("every run's curves are in the ledger, with the times at which they were %s", async (_, to, read) => {
  const run = `for step in 1 2; do echo "step $step: train loss $((9 - step)), loss $(($(cat value.txt) / step))" ${to}; sleep 1; done`;
  const project = makeProject({ agent: set(8), evaluation: { run, read, curves: ["train loss"] } });
  await project.run(1);
  const [first, second] = curveOf(project, "run-sets/run-001");
  expect([first, second]).toMatchObject([
    { step: 1, value: 8 },
    { step: 2, value: 4 },
  ]);
  expect(second.seconds).toBeGreaterThan(first.seconds);
  expect(curveOf(project, "run-sets/baseline", "train loss").map(({ value }) => value)).toEqual([8, 7]);
  const files = project.git("ls-tree", "-r", "--name-only", "loopwright/ledger/local-1");
  expect(files).toMatch(/measurements\/\d+-claim-run\/curves.csv/);
});

describe("the harness's own numbers", () => {
  test("make a task of 'make it faster', with no printing and no seed", async () => {
    const project = makeProject({
      files: { "value.txt": "1\n" },
      agent: set(0),
      evaluation: { run: "sleep $(cat value.txt)", metric: "measured.seconds", noise: "auto" },
    });
    const task = await project.run(1);
    expect(task).toMatchObject({ verdicts: ["kept"], claim: { confirmed: true } });
    expect(task.baseline).toBeGreaterThanOrEqual(1);
    expect(task.out).not.toMatch(/self-reported|one seed/);
  });

  test("limit time, memory and CPU time, of children too", async () => {
    const node = (code: string) => `${set(1)}; echo '${code}' > work.js`;
    const project = makeProject({
      files: { "work.js": "" },
      agent: byRound(
        node("setTimeout(() => {}, 9000)"),
        node("const held = Buffer.alloc(4e8, 1); setTimeout(() => held, 1500)"),
        node("while (process.cpuUsage().user < 2.5e6);"),
        node("// quick"),
      ),
      evaluation: {
        edit: ["value.txt", "work.js"],
        run: "sh -c 'node work.js; :'; sh eval.sh",
        "stop-early": false,
        limits: {
          "measured.cpu_seconds": { max: 1.5 },
          "measured.memory_mb": { max: "300%" },
          "measured.seconds": { max: 7 },
        },
      },
    });
    expect((await project.run(4)).verdicts).toEqual(["discarded", "discarded", "discarded", "kept"]);
    const failed = (number) => roundOf(project, number).measurement.checks.find(({ status }) => status === "failed");
    expect([1, 2, 3].map((number) => failed(number).name)).toEqual([
      "measured.seconds",
      "measured.memory_mb",
      "measured.cpu_seconds",
    ]);
  });

  test("GPU memory on a machine with no GPU blocks, and says why", async () => {
    const task = await makeProject({ evaluation: { limits: { "measured.gpu_memory_mb": { max: 100 } } } }).run(1);
    expect(task.reason).toContain("no NVIDIA GPU");
  });
});

test.each([
  ["its code reads", 'test -n "$HF_ENDPOINT" && sh eval.sh'],
  [
    "only a library reads",
    'sh -c \'test -n "$(printenv HF_END""POINT)"\' && sh eval.sh || { echo could not reach huggingface.co; exit 1; }',
  ],
])("a variable that %s is named, with the key to add", async (_, run) => {
  const project = makeProject({ agent: set(5), evaluation: { run } });
  Object.assign(project.env, { HF_ENDPOINT: "http://127.0.0.1:9", UNRELATED: "1" });
  expect((await project.run(1)).fix).toContain('add "env: [HF_ENDPOINT]"');
  project.commit({ ".github/loopwright.yml": toyConfig({ agent: set(5), evaluation: { run, env: ["HF_ENDPOINT"] } }) });
  await project.cli("resume");
  expect((await project.status()).best).toBe(5);
});

describe("an edit with no effect", () => {
  test("is named to the agent and the user, and several in a row block", async () => {
    const project = makeProject({
      files: { "config.txt": "100\n" },
      agent: "echo $LOOPWRIGHT_ROUND > value.txt",
      evaluation: { run: 'echo "loss: $(cat config.txt)"' },
    });
    const task = await project.run(9);
    expect(task).toMatchObject({ state: "blocked", verdicts: Array(4).fill("discarded") });
    expect(task.reason).toContain("no effect");
    expect(task.out).toContain("The edit had no effect");
    expect(project.ledger("run-sets/run-002/brief.md")).toContain("The edit had no effect");
  });

  test("does not block a count that edits have been seen to move", async () => {
    const project = makeProject({ agent: 'echo "5 # round $LOOPWRIGHT_ROUND" > value.txt' });
    expect(await project.run(6)).toMatchObject({ state: "done", best: 5 });
  });
});

describe("a test command in which two tests pass and one fails", () => {
  const words = ["a", "b", "c"];
  const files = {
    "value.txt": "ab\n",
    "words.test.mjs": `import assert from "node:assert"; import fs from "node:fs"; import { test } from "node:test";
const text = fs.readFileSync("value.txt", "utf8");
if (text.includes("!")) throw new Error("cannot load");
for (const word of ${JSON.stringify(words)}) test("has " + word, () => assert(text.includes(word)));`,
    "test_words.py": `text = open("value.txt").read()\nassert "!" not in text\n${words.map((word) => `def test_has_${word}():\n    assert "${word}" in text\n`).join("")}`,
  };
  test.each([
    "node --test --test-reporter=tap",
    "node --test --test-reporter=junit --test-reporter-destination=report.xml",
    "python3 -m pytest -q",
  ])("protects the two, under %s", async (command) => {
    const project = makeProject({
      files,
      agent: byRound(set("c"), set("abc!"), set("abx"), set("abc")),
      evaluation: { metric: undefined, direction: undefined, run: undefined, guards: [command] },
    });
    const task = await project.run(9);
    expect(task).toMatchObject({ reason: "all checks pass", verdicts: ["discarded", "discarded", "kept", "kept"] });
    expect(roundOf(project, 1).reason).toMatch(/has.a.*has.b/);
    expect(roundOf(project, 2).reason).toContain("did not run");
  });
});
