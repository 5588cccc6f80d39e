// How busy lanes keep the devices. `tsx tests/bench/lanes.ts [one] [eight] [SECONDS]`, where SECONDS is how long the
// stand-ins for the agent and the evaluation each sleep.
//
// The bundle, its lane processes, git, bubblewrap and the device lease are real, and nvidia-smi is a stand-in. The run
// fails if two evaluations ever share a card. Time runs from the end of the baseline to the last verdict, so it
// includes the first agents' thinking, which caps one device at 1.90 times the shell loop and 95% busy. The shell loop
// is edit, `git commit` and evaluate, with the same stand-ins.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { stringify } from "yaml";
import { seededRandom } from "../../src/engine/search/tune/axis.ts";
import build from "../support/build.ts";
import { installNvidia, machineWithCards } from "../support/nvidia.ts";
import { BUNDLE, scratchRoot, toyProject } from "./harness-project.ts";

const args = process.argv.slice(2);
const SECONDS = Number(args.find(Number) ?? 10);
const ROUNDS_A_LANE = 10;
const run = promisify(execFile);

/** Exactly one idea in `every` wins, at seeded places. Each changes a file of its own, so gains add up. */
function projectWith(cards: "one" | "eight", rounds: number, every: number) {
  const random = seededRandom(every);
  const lots = Array.from({ length: rounds }, (_, index) => ({ round: index + 1, lot: random() }));
  const winners = lots.sort((a, b) => a.lot - b.lot).slice(0, rounds / every);
  const logs = scratchRoot();
  const agent = `sleep ${SECONDS}; case $LOOPWRIGHT_ROUND in ${winners.map(({ round }) => round).join("|")}) n=1;; *) n=-1;; esac
    echo $n > parts/$LOOPWRIGHT_ROUND; echo Idea $LOOPWRIGHT_ROUND`;
  const evaluation = { edit: ["parts/*"], run: "sh eval.sh", metric: "score", direction: "maximize", noise: "none" };
  const project = toyProject({
    ".github/loopwright.yml": stringify({
      agent: { driver: "command", command: agent },
      evaluations: { default: { ...evaluation, gpus: 1 } },
      sandbox: { kind: "bubblewrap", write: [logs] },
      stuck: { refine: 1000, pivot: 1000, patience: 1000 },
    }),
    "parts/0": "0\n",
    "agent.sh": agent,
    "eval.sh": `from=$(date +%s%3N); sleep ${SECONDS}; echo "$from $(date +%s%3N) $(echo /dev/nvidia[0-9])" >> ${logs}/runs
      echo "score: $(($(cat parts/* | paste -sd+)))"`,
  });
  installNvidia(join(logs, "bin"), cards);
  const options = { cwd: project.dir, env: { ...project.env, PATH: `${join(logs, "bin")}:${project.env.PATH}` } };
  return { ...project, options, runs: () => readFileSync(join(logs, "runs"), "utf8").trim().split("\n") };
}

/** The whole search, from the end of the baseline to the last verdict: filling the lanes and draining them count too. */
async function search(cards: "one" | "eight", lanes: number, every: number, rounds = ROUNDS_A_LANE * lanes) {
  const project = projectWith(cards, rounds, every);
  const goal = ["run", "--goal", "Raise the score", "--rounds", `${rounds}`, "--lanes", `${lanes}`];
  await run("bwrap", [...machineWithCards(), process.execPath, BUNDLE, ...goal], {
    ...project.options,
    maxBuffer: 1e8,
  });
  const records = project.records();
  const judged = records.filter(({ type }) => type === "round");
  const kept = judged.filter(({ verdict }) => verdict === "kept").length;
  if (judged.length !== rounds || kept !== rounds / every) throw new Error(`${kept} of ${judged.length} were kept.`);

  const fromMs = Date.parse(records.find(({ type }) => type === "baseline").at);
  const toMs = Math.max(...judged.map(({ at }) => Date.parse(at)));
  const runs = project
    .runs()
    .map((line) => line.split(" "))
    .map(([from, to, card]) => ({ from: Number(from), to: Number(to), card }))
    .filter(({ from, to }) => from > fromMs && to < toMs);
  if (runs.some((a) => runs.some((b) => a !== b && a.card === b.card && a.from < b.to && b.from < a.to)))
    throw new Error("Two evaluations shared a card.");
  const hours = (toMs - fromMs) / 3_600_000;
  const busy = runs.reduce((sum, { from, to }) => sum + to - from, 0) / (toMs - fromMs) / (cards === "one" ? 1 : 8);
  return { ideas: rounds / hours, evaluations: runs.length / hours, busy, again: runs.length - rounds };
}

async function shellLoop(rounds = ROUNDS_A_LANE) {
  const { options } = projectWith("one", rounds, 5);
  const round = "sh agent.sh; git add --all; git commit -qm Idea; sh eval.sh";
  const startedMs = performance.now();
  await run("sh", ["-ec", `for n in $(seq ${rounds}); do export LOOPWRIGHT_ROUND=$n; ${round}; done`], options);
  return rounds / ((performance.now() - startedMs) / 3_600_000);
}

const percent = (share: number) => `${(100 * share).toFixed(1)}%`;
const ratio = (above: number, below: number) =>
  `${(above / below).toFixed(2)} (${above.toFixed(0)} ÷ ${below.toFixed(0)})`;
const row = (figure: string, measured: string, target: string, met: boolean) =>
  console.log(`| ${figure} | ${measured} | ${target} | ${met ? "yes" : "no"} |`);

build();
console.log("| Figure | Measured | Target | Met |\n| --- | --- | --- | --- |");
const only = args.find((name) => name === "one" || name === "eight");
// These mostly sleep, so they run at the same time, each on a card of its own.
const [shell, two, twoRare, three] = await Promise.all([
  shellLoop(),
  search("one", 2, 4),
  search("one", 2, 10),
  search("one", 3, 4, 20),
]);
if (only !== "eight") {
  for (const [lanes, { evaluations, busy }] of [[2, two] as const, [3, three] as const]) {
    const figure = `One device, ${lanes} lanes ÷ a serial shell loop, in evaluations an hour`;
    const measured = `${ratio(evaluations, shell)}, ${percent(busy)} busy`;
    row(figure, measured, "1.8, 90% busy", evaluations / shell >= 1.8 && busy >= 0.9);
  }
}
for (const [every, few, target] of only === "one" ? [] : [[10, twoRare, 6] as const, [4, two, 4.5] as const]) {
  const { ideas, busy, again } = await search("eight", 16, every);
  const figure = `8 devices and 16 lanes ÷ one device and 2 lanes, in ideas an hour, when one in ${every} wins`;
  const measured = `${ratio(ideas, few.ideas)}, ${percent(busy)} busy, ${again} runs of winners again`;
  row(figure, measured, `${target}`, ideas / few.ideas >= target);
}
