// What the harness itself costs. `tsx tests/bench/harness.ts [round] [growth] [fresh] [files] [log]` runs some of the rows.
//
// Each row but `fresh` runs the bundled `loopwright run` with one lane and bubblewrap. A round's time is from one
// verdict's line of output to the next. A round makes two pushes and syncs each object, so it depends on the disk: the
// manual's figures are from git 2.39 on ext4. The bare loop is edit, `git commit` and evaluate in sh. Memory is the
// harness's resident size, and for `log` its VmHWM. In a large repository most of a round goes into looking at every
// file five times, to find what the agent and the evaluation changed and to undo it.

import { randomBytes } from "node:crypto";
import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Ledger } from "../../src/engine/ledger/ledger.ts";
import { runSetFolder } from "../../src/engine/records/refs.ts";
import build from "../support/build.ts";
import { layOutFetched } from "../support/fresh-runner.ts";
import { baseline, round as roundRecord, started } from "../support/records.ts";
import { EDIT, msPerRound, runRounds, type Sample, scratchRoot, toyProject } from "./harness-project.ts";

type Row = [figure: string, measured: string, target: string, met: boolean];

const mean = (values: number[]) => values.reduce((sum, value) => sum + value) / values.length;
const range = (first: number, last: number) => Array.from({ length: last - first + 1 }, (_, index) => first + index);
const ratio = (figure: string, above: number, below: number, unit: string, most: number): Row => [
  figure,
  `${(above / below).toFixed(2)} (${above.toFixed(1)} ÷ ${below.toFixed(1)} ${unit})`,
  `at most ${most}`,
  above / below <= most,
];

function bareLoopMs(project: ReturnType<typeof toyProject>, rounds: number) {
  const startedMs = performance.now();
  project.sh(`for LOOPWRIGHT_ROUND in $(seq ${rounds}); do ${EDIT}; git commit -qam Idea; sh eval.sh; done`);
  return (performance.now() - startedMs) / rounds;
}

/** The two take turns, so that a slow spell of the machine falls on both. */
async function round(): Promise<Row[]> {
  const [harness, bare]: number[][] = [[], []];
  for (const _ of range(1, 3)) {
    bare.push(bareLoopMs(toyProject(), 200));
    harness.push(msPerRound(await runRounds(toyProject(), 41), 1, 41));
  }
  return [ratio("A local round, sandbox on ÷ a bare shell loop", mean(harness), mean(bare), "ms", 40)];
}

/**
 * Each figure is the mean of the hundred rounds around the one named. For those an old task and a young one take turns
 * of ten rounds, each stopped while the other runs.
 */
async function growth(): Promise<Row[]> {
  const tasks = [1000, 100].map((middle) => ({ middle, project: toyProject(), pid: 0, resumedMs: [] as number[] }));
  const runs: Promise<Sample[]>[] = [];
  const start = (index: number) => {
    const [task, other] = [tasks[index], tasks[1 - index]];
    runs[index] = runRounds(task.project, task.middle + 50, (round, pid) => {
      task.pid = pid;
      if (round < task.middle - 50 || round % 10 !== 0) return;
      if (round < task.middle + 50) process.kill(pid, "SIGSTOP");
      if (!runs[1]) start(1);
      else if (index === 0 || round < task.middle + 50) {
        other.resumedMs.push(performance.now());
        process.kill(other.pid, "SIGCONT");
      }
    });
  };
  start(0);
  const samples = [await runs[0], await runs[1]];

  const compare = (name: string, unit: string, read: (index: number, round: number) => number) => {
    const [old, young] = tasks.map(({ middle }, index) =>
      mean(range(middle - 49, middle + 50).map((round) => read(index, round))),
    );
    return ratio(`${name} at round 1,000 ÷ at round 100`, old, young, unit, 1.25);
  };
  return [
    compare("Time", "ms", (index, round) => {
      const { atMs } = samples[index][round];
      return atMs - Math.max(samples[index][round - 1].atMs, ...tasks[index].resumedMs.filter((ms) => ms < atMs));
    }),
    compare("Memory", "MB", (index, round) => samples[index][round].residentMb),
    compare("Brief size", "KB", (index, round) => {
      const record = `loopwright/ledger/local-1:run-sets/run-${String(round).padStart(3, "0")}/record.json`;
      return JSON.parse(tasks[index].project.sh(`git show ${record}`)).briefBytes / 1000;
    }),
  ];
}

/** What a runner with no cache pays to show earlier rounds. The ledgers are written directly, with 20 KB of log a round. */
async function fresh(): Promise<Row[]> {
  const tasks = [];
  for (const count of [1000, 100]) {
    const { dir, env } = toyProject();
    const gitDir = join(dir, ".git");
    const rounds = range(1, count).map((number) => roundRecord(number, number % 4 === 1 ? { verdict: "kept" } : {}));
    const files = rounds.flatMap(({ number }) =>
      Object.entries({ "evaluation.log": 10_000, "curves.csv": 2000, "diff.patch": 500 }).map(([name, bytes]) => [
        `${runSetFolder(number)}/${name}`,
        randomBytes(bytes).toString("hex"),
      ]),
    );
    const ledger = new Ledger({ url: gitDir, env, cacheDir: scratchRoot() }, "7");
    await ledger.append({ records: [started(), baseline(), ...rounds], files: Object.fromEntries(files) });
    tasks.push({ gitDir, env, ms: [] as number[] });
  }
  for (const _ of range(1, 9))
    for (const { gitDir, env, ms } of tasks) ms.push((await layOutFetched(gitDir, env, "7", scratchRoot())).ms);
  const [old, young] = tasks.map(({ ms }) => mean(ms));
  return [ratio("Rounds' files on a fresh runner, round 1,000 ÷ 100", old, young, "ms", 1.25)];
}

/** A copy or a checkout anywhere in the cache would show as files that were made or changed after the first round. */
async function files(): Promise<Row[]> {
  const modules = range(1, 50_000).map((n) => [`lib/${n % 20}/${n % 1000}/m${n}.py`, `x = ${n}\n`]);
  const project = toyProject(Object.fromEntries(modules));
  let firstEndedMs = 0;
  const samples = await runRounds(project, 9, (round) => {
    if (round === 1) firstEndedMs = Date.now();
  });
  const cache = project.env.LOOPWRIGHT_CACHE_DIR;
  const ours = readdirSync(cache, { recursive: true, encoding: "utf8" }).filter((path) => /\/m\d+\.py$/.test(path));
  const written = ours.filter((path) => lstatSync(join(cache, path)).ctimeMs > firstEndedMs).length;
  const seconds = (msPerRound(samples, 1, 9) / 1000).toFixed(2);
  const bare = (bareLoopMs(project, 8) / 1000).toFixed(2);
  return [
    [
      "A round in a 50,000-file repository, after the first",
      `${seconds} s (a bare loop: ${bare} s), ${written} of the files written again`,
      "no full copy or checkout",
      written === 0 && ours.length === modules.length,
    ],
  ];
}

/** Every line names the metric, as a training log's does, so the harness has to read them all. */
async function log(): Promise<Row[]> {
  const line = "step 01234 (56.7%) | loss: 3.141593 | lr: 0.000300 | dt: 312ms | tok/sec: 1,680,000 | epoch: 1 | é";
  const noise = `if [ "$(cat value.txt)" = 99999 ]; then yes '${line}' | head -c 1000000000; echo; fi\n`;
  let readBytes = 0;
  const project = toyProject({ "eval.sh": `${noise}echo "loss: $(cat value.txt)"\n` });
  const [, { peakMb }] = await runRounds(project, 1, (_, pid) => {
    readBytes = Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, "utf8"))?.[1]);
  });
  if (!(readBytes > 1e9)) throw new Error(`The harness read only ${readBytes} bytes.`);
  return [["Peak memory with a 1 GB log", `${peakMb.toFixed(0)} MB`, "at most 250 MB", peakMb <= 250]];
}

const ROWS = { round, growth, fresh, files, log };
const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(ROWS);
const unknown = wanted.find((name) => !Object.hasOwn(ROWS, name));
if (unknown) throw new Error(`There is no row "${unknown}". Choose from ${Object.keys(ROWS).join(", ")}.`);

build();
console.log("| Figure | Measured | Target | Met |\n| --- | --- | --- | --- |");
for (const name of wanted) {
  for (const [figure, measured, target, met] of await ROWS[name]())
    console.log(`| ${figure} | ${measured} | ${target} | ${met ? "yes" : "no"} |`);
}
