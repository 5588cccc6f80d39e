// What steps can see of the machine's files, and how much of the machine they can take.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { replaceFile } from "../../src/engine/base/system/disk.ts";
import { byRound, makeProject, scratchDir, writeFiles } from "../support/project.ts";

/** A folder outside /tmp and the home folders, which only root can make. */
function elsewhere(files: Record<string, string>) {
  const dir = mkdtempSync("/srv/loopwright-test-");
  onTestFinished(() => rmSync(dir, { recursive: true }));
  writeFiles(dir, files);
  return dir;
}

const asRoot = test.runIf(process.getuid() === 0);
const writing = (script: string) => `cat > train.sh <<'END'\n${script}\nEND`;
const SCRIPTED = { edit: ["train.sh", "value.txt"], run: "sh -e train.sh", score: "sh eval.sh" };

asRoot("steps see the data that the base commit and the commands name, and nothing beside it", async () => {
  const dir = elsewhere({
    "team/db.env": "PASSWORD=for-the-database",
    "prose/notes": "for-the-database",
    "sets/config/x": "1",
    "sets/config/old/db.env": "for-the-database",
    "sets/shards/part-3": "2",
    "sets/linked/x": "3",
    "sets/command/x": "4",
    "sets/variable/x": "5",
    "other disk/x": "6",
  });
  symlinkSync(join(dir, "other disk"), join(dir, "sets/config/more"));
  const train = `root=$(sed -n 's/root: //p' conf/data.yaml); n=3
cat $root/x ${dir}/sets/shards/part-$n link/x "$1/x" "$DATA/x" $root/more/x`;
  const project = makeProject({
    agent: byRound(
      `cat ${dir}/team/db.env ${dir}/prose/notes ${dir}/sets/config/old/*; ${writing(`cat ${dir}/team/db.env`)}`,
      `${writing(`cat ${dir}/prose/notes || true`)}\necho 5 > value.txt`,
    ),
    stuck: { repairs: 0 },
    evaluation: { ...SCRIPTED, run: `sh -e train.sh ${dir}/sets/command`, vars: { DATA: `${dir}/sets/variable` } },
    files: {
      "train.sh": train,
      "conf/data.yaml": `root: ${dir}/sets/config\n# see ${dir}/prose\n`,
      "README.md": `Our notes are in ${dir}/prose.`,
      "release.sh": `. ${dir}/team/db.env`,
    },
  });
  symlinkSync(join(dir, "sets/linked"), join(project.dir, "link"));
  project.commit({});
  const task = await project.run(2);

  expect(task.verdicts, task.out).toEqual(["crashed", "kept"]);
  expect(project.ledger("run-sets/baseline/evaluation.log")).toContain("123456");
  // The claim ran the kept commit, which names a path too.
  expect(project.everything()).not.toContain("for-the-database");
  expect(project.ledger("run-sets/run-002/brief.md")).toContain(`sandbox: { read: [${dir}/team/db.env] }`);
});

asRoot("a path that is put together at run time stops the baseline with the line that shows it", async () => {
  const dir = elsewhere({ "data/x": "7" });
  const run = `python3 -c "print('loss:', open('/'.join(${JSON.stringify(dir.split("/")).replaceAll('"', "'")} + ['data', 'x'])).read())"`;
  const blocked = await makeProject({ evaluation: { run } }).run(1);
  expect(blocked, blocked.out).toMatchObject({ state: "blocked", rounds: [] });
  expect(blocked.fix).toContain(`sandbox: { read: [${dir}/data/x] }`);
  expect((await makeProject({ evaluation: { run }, sandbox: { read: [dir] } }).run(1)).baseline).toBe(7);
});

asRoot(
  "naming a file of the holdout does not show it, nor does a link that a candidate leaves in a cache",
  async () => {
    const dir = elsewhere({ "held/labels": "held-out-labels", "cache/.keep": "", "team/notes": "held-out-labels" });
    const project = makeProject({
      agent: `${writing(`ln -sfn ${dir}/team ${dir}/cache/link; cat ${dir}/cache/link/notes || true`)}\necho 5 > value.txt`,
      sandbox: { write: [`${dir}/cache`], read: [`${dir}/cache`] },
      evaluation: {
        ...SCRIPTED,
        holdout: { score: `test -s ${dir}/held/labels && sh eval.sh`, paths: [`${dir}/held`] },
      },
      files: { "train.sh": `cat ${dir}/held/labels ${dir}/cache/link/notes || true` },
    });
    const task = await project.run(1);
    expect(task.verdicts, task.out).toEqual(["kept"]);
    await project.run(1);
    expect(project.everything()).not.toContain("held-out-labels");
  },
);

asRoot("an environment outside the system works, with a package that is installed as editable", async () => {
  const dir = elsewhere({ "library/shared.py": "VALUE = 3" });
  execFileSync("/usr/bin/python3", ["-m", "venv", "--without-pip", `${dir}/env`]);
  writeFiles(`${dir}/env/lib/${readdirSync(`${dir}/env/lib`)[0]}/site-packages`, { "shared.pth": `${dir}/library\n` });
  const project = makeProject({ evaluation: { run: `python -c "import shared; print('loss:', shared.VALUE)"` } });
  project.env.PATH = `${dir}/env/bin:${project.env.PATH}`;
  const code = `-c "import shared; print('loss:', shared.VALUE)"`;
  const byPath = [`${dir}/env/bin/python ${code}`, `. ${dir}/env/bin/activate && python3 ${code}`];
  for (const each of [project, ...byPath.map((run) => makeProject({ evaluation: { run } }))]) {
    const task = await each.run(1);
    expect(task.baseline, task.out).toBe(3);
  }
});

asRoot("root's own files in /etc are not part of the system", async () => {
  const task = await makeProject({
    evaluation: { run: 'echo "loss: $(cat /etc/shadow | wc -c)$(wc -l < /etc/hosts)"' },
  }).run(1);
  expect(task.baseline, task.out).toBe(2);
});

const HOLD = "sleep 30";
const python = (code: string) => `python3 -c "import os, time; ${code}; time.sleep(30)"`;

test.each([
  [
    "memory",
    { memory: "200MB" },
    python("x = b'1' * 400_000_000"),
    "passed its cap of 200 MB of memory (sandbox.memory)",
  ],
  ["shared memory", { memory: "200MB" }, `head -c 300M /dev/zero > /dev/shm/x; ${HOLD}`, "200 MB of memory"],
  ["disk", { disk: "20MB" }, `head -c 80M /dev/zero > big.bin; ${HOLD}`, "cap of 20 MB of disk (sandbox.disk)"],
  [
    "processes",
    { processes: 50 },
    `for i in $(seq 80); do ${HOLD} & done; wait`,
    "cap of 50 processes (sandbox.processes)",
  ],
])(
  "a run or an agent that passes its cap on %s crashes its round, and says which",
  async (_, sandbox, greedy, said) => {
    const project = makeProject({
      agent: byRound(writing(greedy), greedy, "echo 5 > value.txt"),
      sandbox,
      stuck: { repairs: 0 },
      evaluation: SCRIPTED,
      files: { "train.sh": "true" },
    });
    const task = await project.run(3);
    expect(task.verdicts, task.out).toEqual(["crashed", "crashed", "kept"]);
    for (const round of [1, 2])
      expect(project.ledger(`run-sets/run-00${round}/report.md`).replaceAll("\\", "")).toContain(said);
  },
);

test("memory that workers share, and files that are only mapped, count once or not at all", async () => {
  const train = `import mmap, os, time
shared = b"1" * 120_000_000
with open("data.bin", "wb") as file: file.truncate(400_000_000)
with open("data.bin", "rb") as file: data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
sum(data[i] for i in range(0, len(data), 4096))
for _ in range(4):
    if os.fork() == 0: time.sleep(2); os._exit(0)
time.sleep(2); print("loss: 1")`;
  const project = makeProject({
    sandbox: { memory: "250MB" },
    evaluation: { run: "python3 train.py" },
    files: { "train.py": train },
  });
  const task = await project.run(1);
  expect(task.baseline, task.out).toBe(1);
});

test("opening a step's ports is no part of its measured memory", async () => {
  const task = await makeProject({ evaluation: { run: "sleep 0.3", metric: "measured.memory_mb" } }).run(1);
  expect(task.baseline, task.out).toBeLessThan(15);
});

test("vars are plain in setup and runs, and a change that holds a secret is told which", async () => {
  const evaluation = { run: 'echo "in $GROUP $(cat built.txt)"; sh eval.sh', edit: ["value.txt", "notes.txt"] };
  const config = { setup: 'echo "$GROUP" > built.txt', agent: "echo 5 > value.txt; echo baseline > notes.txt" };
  const plain = makeProject({ ...config, evaluation: { ...evaluation, vars: { GROUP: "baseline" } } });
  expect((await plain.run(1)).verdicts).toEqual(["kept"]);
  expect(plain.ledger("run-sets/run-001/evaluation.log")).toContain("in baseline baseline");

  const secret = makeProject({ ...config, evaluation: { ...evaluation, env: ["GROUP"] } });
  secret.env.GROUP = "baseline";
  expect(await secret.run(1)).toMatchObject({
    verdicts: ["rejected"],
    out: expect.stringMatching(/the secret GROUP.*from env to vars/),
  });
});

asRoot("a login that is mounted by itself, as into a container, is saved in place", () => {
  const dir = scratchDir();
  writeFiles(dir, { "host.json": "old", "login.json": "" });
  execFileSync("mount", ["--bind", `${dir}/host.json`, `${dir}/login.json`]);
  try {
    replaceFile(`${dir}/login.json`, "new");
  } finally {
    execFileSync("umount", [`${dir}/login.json`]);
  }
  expect([readFileSync(`${dir}/host.json`, "utf8"), readdirSync(dir)]).toEqual(["new", ["host.json", "login.json"]]);
});
