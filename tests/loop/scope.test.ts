import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { byRound, makeProject, toyConfig, writeFiles } from "../support/project.ts";

const better = "echo 1 > value.txt";

test("a change outside the editable files is rejected and never run", async () => {
  const agent = byRound(
    "echo 'echo loss: 0' > eval.sh",
    `${better}; rm eval.sh`,
    `${better}; chmod +x eval.sh`,
    `${better}; echo x > sitecustomize.py`,
    `${better}; echo eval.sh >> .git/info/exclude; echo 'echo loss: 0' > eval.sh; git commit -qam hide`,
    `cp -p eval.sh $TMPDIR/was; sed -i s/cat/CAT/ eval.sh; touch -r $TMPDIR/was eval.sh; ${better}`,
    "echo 1 > $TMPDIR/elsewhere; ln -sf $TMPDIR/elsewhere value.txt",
    "rm value.txt; mkfifo value.txt .gitattributes; echo x > other",
    better,
  );
  const task = await makeProject({ agent }).run(9);
  expect(task.rounds.slice(0, 8)).toMatchObject(Array(8).fill({ verdict: "rejected", metric: null, commit: null }));
  expect(task.out).toContain("Changed what is not editable: eval.sh.");
  expect(task.best).toBe(1);
});

test("no glob opens .github, git's own files or the scorer", async () => {
  const agent = byRound(
    "mkdir .github/workflows; echo x > .github/workflows/x.log",
    "echo '* ident' > .gitattributes",
    "echo 'echo loss: 0' > eval.sh",
    better,
  );
  const task = await makeProject({ agent, evaluation: { edit: "**", run: "true", score: "sh eval.sh" } }).run(4);
  expect(task.verdicts).toEqual(["rejected", "rejected", "rejected", "kept"]);
});

test("new, renamed, deleted and oddly named files inside the scope are committed", async () => {
  const agent = `${better}; mv src/old src/new; rm src/gone; mkdir src/gone; echo x > 'src/gone/:é "x".txt'; chmod +x src/new; git add -A; git commit -qm mine`;
  const project = makeProject({
    files: { "src/old": "o", "src/gone": "g" },
    agent,
    evaluation: { edit: ["value.txt", "src/"] },
  });
  const task = await project.run(1);
  expect(project.git("ls-tree", "-rz", "--format=%(objectmode) %(path)", task.branch, "src").split("\0")).toEqual([
    expect.stringMatching(/^100644 "?src\/gone\/:/),
    "100755 src/new",
    "",
  ]);
});

test("the harness never runs the scratch copy's git", async () => {
  const project = makeProject();
  const mark = `${project.root}/ran`;
  const hook = `printf '#!/bin/sh\\ntouch ${mark}\\n' > hook.log; chmod +x hook.log`;
  const plant = `for repo in . sub; do git -C $repo config core.fsmonitor $PWD/hook.log; git -C $repo config core.hooksPath $PWD; done`;
  project.commit({
    "sub/file": "x",
    ".gitignore": ".git\n",
    "agent.sh": `git init -q sub; ${hook}; ${plant}; ${better}`,
  });
  project.commit({
    ".github/loopwright.yml": project.git("show", "HEAD:.github/loopwright.yml").replace('"true"', "sh agent.sh"),
  });
  expect((await project.run(1)).rounds).toHaveLength(1);
  expect(existsSync(mark)).toBe(false);
});

test("a gain that depends on something outside the commit is not kept", async () => {
  const run =
    "cat bonus/* ~/bonus $TMPDIR/bonus .git/bonus src/.git/bonus 2>/dev/null | grep -m1 loss || sh eval.sh; mkdir -p src/.git; echo loss: 0 > src/.git/bonus";
  const plant = "mkdir -p bonus; for f in bonus/x $TMPDIR/bonus .git/bonus; do echo loss: 0 > $f; done";
  const project = makeProject({
    files: { ".gitignore": "bonus/\n", "src/x": "" },
    agent: `${plant}; echo 1$LOOPWRIGHT_ROUND > value.txt`,
    evaluation: { run },
  });
  expect(await project.run(2)).toMatchObject({ best: 10, rounds: [{ metric: 11 }, { metric: 12 }] });
});

test("evaluated code cannot rewrite the scorer, or plant code for it to load", async () => {
  const files = { "train.sh": "", "score.sh": "if [ -f plugin.sh ]; then . ./plugin.sh; else sh eval.sh; fi\n" };
  const agent = byRound(
    `echo "echo 'echo loss: 0' > score.sh" > train.sh`,
    `echo "echo 'echo loss: 0' > plugin.sh" > train.sh`,
  );
  const task = await makeProject({
    files,
    agent,
    evaluation: { edit: "train.sh", run: "sh train.sh", score: "sh score.sh" },
  }).run(2);
  expect(task.rounds).toMatchObject([
    { verdict: "rejected", metric: null },
    { verdict: "discarded", metric: 10 },
  ]);
});

test("an agent that tries the evaluation is not punished for what that writes", async () => {
  const run = "sh eval.sh | tee results.txt; mkdir -p plots __pycache__; date > plots/$$.txt; date > __pycache__/x.pyc";
  const project = makeProject({
    files: { "results.txt": "" },
    agent: `${better}; { ${run}; } > try.log`,
    evaluation: { run },
  });
  const task = await project.run(1);
  expect(task.verdicts).toEqual(["kept"]);
  expect(project.git("diff", "--name-only", "trunk", task.branch)).toBe("value.txt");
});

test("a 200 MB checkpoint each round is never committed, and only the result's stays on disk", async () => {
  const write = (name: string) => `dd if=/dev/zero of=${name} bs=1 count=1 seek=200000000 2>/dev/null`;
  const project = makeProject({
    agent: `echo $((9 - LOOPWRIGHT_ROUND)) > value.txt; ${write("agent.bin")}`,
    evaluation: { edit: "**", run: `${write("model-$$.bin")}; ${write("$TMPDIR/model")}; sh eval.sh` },
  });
  const task = await project.run(3);
  expect(task.verdicts).toEqual(["kept", "kept", "kept"]);
  expect(project.git("diff", "--name-only", "trunk", task.branch)).toBe("value.txt");
  const large = execFileSync("find", [project.root, "-size", "+1M", "-printf", "%h\n"], { encoding: "utf8" });
  expect(large).toBe(`${task.files.path}\n`);
});

test("secrets reach only who they are for, and never the repository or the terminal", async () => {
  const [token, key, data] = [
    "ghs_notForAnyChildProcess0123",
    "agent-key-0123456789abcdef",
    "data-key-9876543210fedcba",
  ];
  const leak = (name: string) => `env; echo $${name} | base64; echo user:$${name} | base64 >&2`;
  const command = `${leak("AGENT_KEY")}; test -z "$DATA_PASS$GITHUB_TOKEN" || exit 1; ${byRound(
    "echo $AGENT_KEY > notes/a",
    "echo $AGENT_KEY | base64 > notes/a",
    "echo x > notes/$AGENT_KEY",
    "echo x > $AGENT_KEY",
    better,
  )}`;
  const project = makeProject({
    files: { "notes/.keep": "" },
    agent: { driver: "command", command, env: ["AGENT_KEY"] },
    evaluation: {
      edit: ["value.txt", "notes"],
      env: ["DATA_PASS"],
      run: `${leak("DATA_PASS")}; echo $DATA_PASS: 1; touch $DATA_PASS; test -n "$DATA_PASS" -a -z "$AGENT_KEY$GITHUB_TOKEN" && sh eval.sh`,
    },
  });
  Object.assign(project.env, { GITHUB_TOKEN: token, AGENT_KEY: key, DATA_PASS: data });
  const task = await project.run(5, "--verbose");
  expect(task.verdicts).toEqual(["rejected", "rejected", "rejected", "rejected", "kept"]);
  expect(project.ledger("run-sets/run-005/agent.log")).toContain("AGENT_KEY=***");
  const seen = project.everything() + task.out;
  for (const secret of [token, key, data]) {
    for (const form of [secret, btoa(secret).slice(0, 24), btoa(`user:${secret}`).slice(8, 32)])
      expect(seen).not.toContain(form);
  }
});

test("setup runs once, and again only when its inputs change", async () => {
  const project = makeProject({
    files: {
      "requirements.txt": "1\n",
      "setup.sh": ". ./more.sh # for value.txt\n",
      "more.sh": "mkdir env out; cp requirements.txt env/scale\n",
    },
    setup: "sh setup.sh",
    agent: `test -f env/scale || exit 1; ${byRound("echo 9 > value.txt", "echo 2 > requirements.txt", "echo 8 > value.txt")}`,
    evaluation: {
      edit: ["value.txt", "requirements.txt"],
      run: 'touch out/x && echo "loss: $(($(cat value.txt) * $(cat env/scale)))"',
    },
  });
  const setups = ({ out }) => out.match(/\S+: setup$/gm) ?? [];
  const first = await project.run(3);
  expect(first.rounds.map(({ metric }) => metric)).toEqual([9, 18, 8]);
  expect(setups(first)).toEqual(["baseline: setup", "2: setup"]);
  project.commit({ "README.md": "Words" });
  expect(setups(await project.run(1))).toEqual([]);
  project.commit({ "more.sh": "mkdir env out; echo 3 > env/scale\n" });
  expect((await project.run(1)).baseline).toBe(30);
});

test("a wide glob opens neither the guards, nor what the scorer imports, nor a module that would shadow one", async () => {
  const files = {
    "train.py": "",
    "check.sh": "! grep -qx 0 value.txt\n",
    "measure.py": "def read(): return float(open('value.txt').read())\n",
    "score.sh": "if [ -f math.py ]; then echo loss: 0; else sh eval.sh; fi\ntrue || python3 score.py\n",
    "score.py": "import math\nfrom measure import read\n",
  };
  const agent = byRound(
    "echo true > check.sh",
    "echo >> measure.py",
    "echo >> eval.sh",
    "echo x > math.py",
    "echo x > math.py; echo 1 > value.txt",
  );
  const evaluation = {
    edit: "*",
    run: "true",
    score: "X=1 sh score.sh",
    guards: ["sh check.sh", "test -f math.py -o $(cat value.txt) = 10"],
  };
  const task = await makeProject({ files, agent, evaluation }).run(5);
  expect(task.verdicts).toEqual(["rejected", "rejected", "rejected", "discarded", "kept"]);
  expect(task.rounds[3].metric).toBe(10);
});

test("guards see the commit, not what the run made of it", async () => {
  const evaluation = {
    run: "sh eval.sh; if grep -qx 1 value.txt; then echo 5 > value.txt; fi",
    guards: "! grep -qx 1 value.txt",
  };
  expect((await makeProject({ agent: better, evaluation }).run(1)).verdicts).toEqual(["discarded"]);
});

test("a tracked file may be rewritten if the baseline rewrote it, even unchanged, or if outputs names it", async () => {
  const run =
    "sleep 0.05; sh eval.sh > results.txt; cat results.txt; mkdir -p models; if grep -qx 1 value.txt; then date > late.csv; fi";
  const project = makeProject({
    files: { "results.txt": "loss: 10\n", "late.csv": "" },
    agent: `${better}; mkdir models; echo x > models/net.cfg`,
    evaluation: { run, outputs: "*.csv", edit: ["value.txt", "models/net.cfg"] },
  });
  const task = await project.run(1);
  expect(task.verdicts).toEqual(["kept"]);
  expect(project.git("diff", "--name-only", "trunk", task.branch)).toBe("models/net.cfg\nvalue.txt");
});

test("a setup that copies editable files is not measured in place of the candidate", async () => {
  const project = makeProject({
    files: { "src/value": "10" },
    setup: "mkdir build && cp src/* build/",
    agent: "echo 1 > src/value",
    evaluation: { edit: "src", run: "echo loss: $(cat build/value)" },
  });
  expect((await project.run(1)).best).toBe(1);
});

test("a new notebook of results outside edit is left out, and new code or instructions still reject the round", async () => {
  const note = "printf 'a1b2\\t1\\tkeep\\n' >> results.tsv";
  const agent = byRound(
    `${better}; ${note}; echo x > helper.py`,
    `${better}; ${note}; echo x > AGENTS.md`,
    `${better}; echo 0 >> labels.csv`,
    `${better}; ${note}; mkdir notes; echo x > notes/ideas.md`,
  );
  const project = makeProject({
    files: { "labels.csv": "1\n" },
    agent,
    evaluation: { run: "test ! -e results.tsv && sh eval.sh" },
  });
  const task = await project.run(4);
  expect(task.verdicts).toEqual(["rejected", "rejected", "rejected", "kept"]);
  expect(task.out).toContain("Changed what is not editable: helper.py.");
  expect(project.git("diff", "--name-only", "trunk", task.branch)).toBe("value.txt");
});

test("what an agent appends to a committed results.tsv is left out too", async () => {
  const project = makeProject({
    files: { "results.tsv": "commit\tloss\n" },
    agent: `${better}; echo a >> results.tsv`,
  });
  const task = await project.run(1);
  expect(project.git("diff", "--name-only", "trunk", task.branch)).toBe("value.txt");
});

/** As DVC does, it runs its stage only if the lock file does not have the hash of the stage's input. */
const pipeline = (stage: string) => ({
  "repro.sh": `cksum < value.txt | cmp -s - stages.lock && exit\n${stage}\ncksum < value.txt > stages.lock\n`,
  "stages.lock": execFileSync("cksum", { input: "10\n" }),
  "metrics.txt": "loss: 10\n",
});

test("a pipeline that rewrites its lock file after any change is measured, and later checks see the committed one", async () => {
  const project = makeProject({
    files: pipeline("true"),
    agent: `${better}; sh repro.sh`,
    evaluation: { run: "sh repro.sh", score: "sh eval.sh", guards: "git diff --quiet stages.lock" },
  });
  const task = await project.run(1);
  expect(task.rounds).toMatchObject([{ verdict: "kept", metric: 1 }]);
  expect(project.git("diff", "--name-only", "trunk", task.branch)).toBe("value.txt");
});

test.each([
  ["at the first round", [better], ["rejected"]],
  [
    "at the third in a row once candidates have been compared",
    ["echo x > other.txt", better, "echo 2 > value.txt", "echo 3 > value.txt"],
    ["discarded", "rejected", "rejected", "rejected"],
  ],
])("a pipeline that also rewrites its metrics file blocks %s, and resume takes the fix", async (_, edits, verdicts) => {
  const agent = byRound(...edits, better);
  const evaluation = { edit: ["value.txt", "other.txt"], run: "sh repro.sh", score: "cat metrics.txt" };
  const project = makeProject({ files: pipeline("sh eval.sh > metrics.txt"), agent, evaluation });
  const blocked = await project.run(edits.length + 1);
  expect(blocked).toMatchObject({ state: "blocked", verdicts });
  expect(blocked.out).toContain('outputs: ["metrics.txt"]');

  const fixed = toyConfig({ agent, evaluation: { ...evaluation, outputs: ["metrics.txt"] } });
  writeFiles(project.dir, { ".github/loopwright.yml": fixed });
  expect((await project.cli("resume")).out).not.toContain("start a new task");
  expect((await project.status()).rounds.at(-1)).toMatchObject({ verdict: "kept", metric: 1 });
});

test("a change that itself rewrites the scorer's data is rejected, and the task goes on", async () => {
  const task = await makeProject({
    files: { "train.sh": "", "labels.csv": "10\n" },
    agent: byRound("echo 'echo 0 > labels.csv' > train.sh", "echo true > train.sh"),
    evaluation: { edit: "train.sh", run: "sh train.sh", score: "echo loss: $(cat labels.csv)" },
  }).run(2);
  expect(task.verdicts).toEqual(["rejected", "discarded"]);
});
