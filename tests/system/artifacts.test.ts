import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ProcessTree } from "../rig/index.ts";
import { BUNDLE, byRound, makeGate, makeProject, writeFiles } from "../support/project.ts";

type Project = ReturnType<typeof makeProject>;

const PNG = Buffer.from([0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a, 0x00, 0xff, 0xfe]);
const TRAIN =
  "mkdir -p out; cp seed.png 'out/a plot.png'; head -c 2000000 /dev/zero > out/model.pt; cat value.txt >> out/model.pt; sh eval.sh";
const cacheOf = ({ home }: Project) => join(home, ".cache/loopwright");
const storeOf = (project: Project) =>
  join(cacheOf(project), readdirSync(cacheOf(project))[0] ?? "", "artifacts/local-1");
const setsOf = (project: Project) =>
  readdirSync(storeOf(project)).flatMap((name) => (name.endsWith(".json") ? [] : name.replace(/-[0-9a-f]{7}$/, "")));
const fromLedger = ({ dir, env }: Project, path: string) =>
  execFileSync("git", ["show", `loopwright/ledger/local-1:${path}`], { cwd: dir, env });

test("small ones reach the ledger byte for byte, and large ones stay under a cap that spares the incumbent's", async () => {
  const project = makeProject({
    agent: byRound(...[5, 7, 8, 9].map((value) => `echo ${value} > value.txt`)),
    evaluation: { run: TRAIN, artifacts: ["out", "*.png"] },
    "artifact-caps": { "runner-gb": 0.003 },
    files: { "seed.png": PNG },
  });
  expect((await project.run(4)).verdicts).toEqual(["kept", "discarded", "discarded", "discarded"]);
  for (const folder of ["baseline", "run-004"])
    expect(fromLedger(project, `run-sets/${folder}/artifacts/out/a plot.png`)).toEqual(PNG);
  expect(project.git("ls-tree", "-r", "--name-only", "loopwright/ledger/local-1")).not.toMatch(/model.pt|seed.png/);
  expect(setsOf(project)).toEqual(["round-1"]);

  const report = project.ledger("run-sets/run-001/report.md");
  expect(report).toContain("- `out/a plot.png`, 11 B: in the ledger\n- `out/model.pt`, 2 MB: on the runner");
  const folder = /under `([^`]+)` in Loopwright's cache/.exec(report)?.[1] ?? "";
  expect(
    readFileSync(join(cacheOf(project), folder, "out/model.pt"))
      .subarray(-2)
      .toString(),
  ).toBe("5\n");
});

test("no link is followed, and neither a secret nor the holdout is stored", async () => {
  const project = makeProject({
    agent: "echo 5 > value.txt",
    evaluation: {
      run: "sh make.sh; sh eval.sh",
      env: ["TRACKER_KEY"],
      artifacts: ["out/**", "test/**"],
      holdout: { score: "mkdir -p out; cp test/labels out/labels; sh eval.sh", paths: ["test"] },
    },
    files: { "test/labels": "held-out-labels" },
  });
  writeFiles(project.root, { "private/notes": "private-notes" });
  project.env.TRACKER_KEY = "tracker-value-0123456789";
  const make = [
    "mkdir out; echo fine > out/fine.txt",
    `ln -s ${project.root}/private/notes out/file; ln -s ${project.root}/private out/folder`,
    'echo "$TRACKER_KEY" > out/plain; echo "key=$TRACKER_KEY" | base64 > out/coded; echo x > "out/$TRACKER_KEY"',
    // The value lies across the boundary of two reads.
    '{ head -c 4194295 /dev/zero; echo "$TRACKER_KEY"; } > out/model.pt',
  ];
  project.commit({ "make.sh": make.join("\n") });
  expect((await project.run(1)).verdicts).toEqual(["kept"]);

  const { files } = JSON.parse(project.ledger("run-sets/run-001/record.json")).measurement.artifacts;
  const [secret, irregular] = ["it holds the value of a secret", "it is not a regular file"];
  expect(Object.fromEntries(files.map(({ path, place, why }) => [path.slice(4), why ?? place]))).toEqual({
    "fine.txt": "ledger",
    file: irregular,
    folder: irregular,
    "***": secret,
    coded: secret,
    plain: secret,
    "model.pt": secret,
  });
  const stored = execFileSync("find", [storeOf(project), "!", "-type", "d", "!", "-name", "*.json", "-printf", "%f "], {
    encoding: "utf8",
  });
  expect(stored).toBe("fine.txt fine.txt ");
  expect(project.everything()).not.toMatch(/tracker-value|private-notes/);
});

test("they outlast a refused push and an interrupted review, with no second evaluation", async () => {
  const project = makeProject({
    agent: "echo 5 > value.txt",
    reviewer: {
      driver: "command",
      command: `if [ -e gate/wait ]; then sleep 600; fi; echo '{"pass":true,"score":1,"findings":[]}'`,
    },
    evaluation: { run: TRAIN, artifacts: ["out"], review: true },
    sandbox: { read: ["gate"] },
    files: { "seed.png": PNG },
  });
  writeFiles(project.dir, { "gate/wait": "" });
  const running = project.start("run", "--goal", "Lower the loss", "--rounds", "1");
  await expect.poll(running.output, { timeout: 120_000 }).toContain("reviewing");
  running.child.kill("SIGKILL");
  await running.done;

  rmSync(join(project.dir, "gate/wait"));
  const hook = ".git/hooks/update";
  writeFiles(project.dir, { [hook]: '#!/bin/sh\n[ "$1" != refs/loopwright/local-1/1 ]\n' });
  chmodSync(join(project.dir, hook), 0o755);
  const refused = await project.cli("resume");
  expect(refused, refused.out).toMatchObject({ code: 3, out: expect.stringContaining("refused the push") });
  rmSync(join(project.dir, hook));
  const resumed = await project.cli("resume");
  expect(refused.out + resumed.out).not.toContain("round 1: evaluating");
  expect((await project.status()).best).toBe(5);
  expect(fromLedger(project, "run-sets/run-001/artifacts/out/a plot.png")).toEqual(PNG);
  expect(setsOf(project)).toEqual(["baseline", "round-1"]);
});

/** What the store holds, as `path: content`, and what the report says of it. */
async function resultOf(project: Project) {
  const { files, head } = await project.status();
  const stored = execFileSync("find", [storeOf(project), "-mindepth", "2", "-type", "f"], { encoding: "utf8" });
  const paths = stored.trimEnd().split("\n").sort();
  return {
    files,
    head,
    stored: paths.map((path) => `${relative(files.path, path)}: ${readFileSync(path, "utf8").trim()}`),
  };
}

test("the run writes model.pt, and with no setting the report says where the result's is", async () => {
  const run = [
    "cat value.txt > model.pt; cat value.txt > committed.json",
    "mkdir -p .cache target ~/saved; echo x > .cache/x; echo x > target/CACHEDIR.TAG",
    'echo "$TRACKER_KEY" > settings.pkl; cat value.txt > ~/saved/last.ckpt; ln -s model.pt latest.pt; sh eval.sh',
  ];
  const project = makeProject({
    agent: byRound(...[5, 7].map((value) => `echo ${value} > value.txt`)),
    evaluation: {
      run: run.join("\n"),
      env: ["TRACKER_KEY"],
      holdout: { score: "cp test/labels model.pt; sh eval.sh", paths: ["test"] },
    },
    sandbox: { copy: ["~/saved"] },
    files: { "committed.json": "5\n", "test/labels": "held-out-labels" },
  });
  writeFiles(project.home, { "saved/last.ckpt": "mine", "saved/old.ckpt": "mine" });
  project.env.TRACKER_KEY = "tracker-value-0123456789";
  const task = await project.run(2);
  expect(task.verdicts, task.out).toEqual(["kept", "discarded"]);

  const { files, stored } = await resultOf(project);
  expect(stored).toEqual(["committed.json: 5", "home/saved/last.ckpt: 5", "model.pt: 5"]);
  expect(files.notKept).toMatchObject([{ path: "settings.pkl", why: "it holds the value of a secret" }]);
  for (const { out } of [task, await project.cli("status")]) {
    expect(out).toMatch(/^Files: .*model\.pt \(2 B\).*Not kept: settings\.pkl/m);
    expect(out).toContain(` in ${files.path}/`);
  }
  expect((await project.cli("export", "--format", "handoff")).out).toMatch(
    new RegExp(`Files:.*\`model.pt\`.*under \`${files.folder}/\``),
  );
  expect(project.git("ls-tree", "-r", "--name-only", task.ledger)).not.toContain("artifacts/");
  expect(project.ledger("run-sets/run-002/report.md")).not.toContain("Artifacts");
  expect(readFileSync(join(project.home, "saved/last.ckpt"), "utf8")).toBe("mine");

  rmSync(storeOf(project), { recursive: true });
  expect((await project.cli("status")).out).toContain("This machine's cache does not have them.");
});

test("the files that are kept by default follow the branch through a kill, a combination, a revert and a push", async () => {
  const gate = makeGate();
  const project = makeProject({
    agent: byRound("echo 1 > parts/a", "echo 2 > parts/b"),
    reviewer: { driver: "command", command: `${gate.wait}; echo '{"pass":true,"score":1,"findings":[]}'` },
    evaluation: {
      run: 'echo $(ls parts) > model.pt; echo "loss: $((100 - $(cat parts/* | paste -sd-)))"',
      edit: ["parts"],
      review: true,
    },
    sandbox: { read: [gate.dir] },
    files: { "parts/0": "0\n" },
  });
  const tree = new ProcessTree(
    process.execPath,
    [BUNDLE, "run", "--goal", "Lower the loss", "--rounds", "2", "--lanes", "2"],
    {
      cwd: project.dir,
      env: project.env,
    },
  );
  onTestFinished(() => tree.kill());
  // Both lanes have measured on the baseline, so the second winner has to be combined with the first.
  await expect
    .poll(() => existsSync(cacheOf(project)) && existsSync(storeOf(project)) && setsOf(project).length, {
      timeout: 120_000,
    })
    .toBe(3);
  await tree.kill();
  gate.open();
  const resumed = await project.cli("resume");
  expect((await resultOf(project)).stored, resumed.out).toEqual(["model.pt: 0 a b"]);

  const reverted = await project.cli("revert", "1");
  const { head, stored } = await resultOf(project);
  expect(stored, reverted.out).toEqual(["model.pt: 0 b"]);

  project.git("switch", "--quiet", "loopwright/task-local-1");
  expect(project.commit({ "parts/mine": "3\n" })).not.toBe(head);
  project.git("switch", "--quiet", "trunk");
  const pushed = await project.cli("resume", "--rounds", "3");
  expect((await resultOf(project)).stored, pushed.out).toEqual(["model.pt: 0 b mine"]);
});

const modelsOf = (project: Project) =>
  execFileSync("find", [storeOf(project), "-name", "model", "-exec", "cat", "{}", "+"], { encoding: "utf8" });
/** The model says which files it was trained from, and only one fits the cap. */
const ONE_MODEL = {
  evaluation: {
    run: "{ cat value.txt; ls parts; } > model; sh eval.sh",
    artifacts: ["model"],
    edit: ["value.txt", "parts"],
  },
  "artifact-caps": { "ledger-mb": 0, "runner-gb": 6e-8 },
};
const PADDING = "parts/a-name-that-fills-half-the-cap";

test("after a revert, the files that are spared are the new incumbent's", async () => {
  const project = makeProject({
    ...ONE_MODEL,
    agent: byRound("echo 5 > value.txt", "echo 4 > value.txt"),
    files: { [PADDING]: "0\n" },
  });
  await project.run(3, "--once");
  await project.cli("resume", "--once");
  expect(modelsOf(project)).toMatch(/^4\n[^\n]+\n$/);
  const reverted = await project.cli("revert", "2");
  expect(modelsOf(project), reverted.out).toMatch(/^5\n[^\n]+\n$/);
});

test("after a prune, the files that are kept by default are the pruned commit's", async () => {
  const noisy = `cat value.txt | awk -v seed=$LOOPWRIGHT_SEED 'BEGIN { srand(seed) } { print "loss:", $1 + rand() - 0.5 }'`;
  const project = makeProject({
    ...ONE_MODEL,
    agent: "if [ $LOOPWRIGHT_ROUND = 1 ]; then echo 0 > value.txt; else echo 0 > parts/$LOOPWRIGHT_ROUND; fi",
    evaluation: { ...ONE_MODEL.evaluation, artifacts: [], noise: "auto" },
    "artifact-caps": {},
    files: { [PADDING]: "0\n", "eval.sh": noisy },
  });
  const task = await project.run(22);
  expect(task.pruned.length).toBeGreaterThan(0);
  expect(modelsOf(project)).toBe(`0\n${project.git("ls-tree", "--name-only", `${task.branch}:parts`)}\n`);
});
