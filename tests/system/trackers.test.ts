import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { parseConfig } from "../../src/engine/config/file/parse.ts";
import { workflowFrom } from "../../src/engine/setup/pure/installed/workflows.ts";
import { NO_TELEMETRY, startFront, startMlflow } from "../rig/mlflow.ts";
import { tools } from "../rig/tools.ts";
import { byRound, makeGate, makeProject, toyConfig, writeFiles } from "../support/project.ts";
import { isFresh } from "../support/seeds.ts";
import { openTask, toyFiles } from "./task.ts";

let mlflow: Awaited<ReturnType<typeof startMlflow>>;
beforeAll(async () => {
  mlflow = await startMlflow();
}, 300_000);
afterAll(() => mlflow?.stop());

const PATIENTLY = { timeout: 120_000, interval: 200 };
const EXPORT = ["export", "--format", "mlflow"];

async function openFront() {
  const front = await startFront(mlflow.url);
  onTestFinished(front.down);
  return front;
}

const ofKind = (runs, kind: string) => runs.filter(({ tags }) => tags["loopwright.kind"] === kind);
const named = (runs, name: string) => runs.find((run) => run.name === name);
/** All that two mirrors of one ledger must agree on. */
const contentOf = (runs) =>
  runs
    .map(({ id: _, tags: { "mlflow.parentRunId": __, "loopwright.sent.at": ___, ...tags }, ...run }) => ({
      ...run,
      tags,
    }))
    .sort((a, b) => a.tags["loopwright.key"].localeCompare(b.tags["loopwright.key"]));

/** Runs Python of the rig, and parses the last line that it prints. */
async function python(bin: string, code: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(join(bin, "python"), ["-c", code, ...args], { env: NO_TELEMETRY });
  return JSON.parse(stdout.trim().split("\n").at(-1));
}

/** What TensorBoard's own loader finds in a folder, by run and tag. It checks each record's checksums. */
const readEvents = (folder: string) =>
  python(
    tools.mlBin,
    `import json, sys
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer
runs = EventMultiplexer().AddRunsFromDirectory(sys.argv[1]).Reload()
print(json.dumps({run: {tag: [[e.step, str(e.value)] for e in runs.Scalars(run, tag)] for tag in tags["scalars"]} for run, tags in runs.Runs().items()}))`,
    folder,
  );

/** Its curves have a name that MLflow refuses, a point that is no number, and more points than one batch takes. */
const CURVY = {
  files: {
    "settings.py": "A = 10\nB = 10\n",
    "eval.sh": `eval "$(tr -d ' ' < settings.py)"
for step in 10 20 30; do echo "step $step loss: $((A + B + 30 - step))"; done
echo "step 1 acc@1: 0.5"; echo "step 2 acc@1: nan"; echo "step 3 acc@1: 0.75"
for name in a b c d e; do seq 250 | sed "s/.*/step & wide_$name: &/"; done
[ "$A" != 0 ] && echo "step 40 loss: $((A + B + ${isFresh("LOOPWRIGHT_SEED")}))"`,
    "held/score.sh": `eval "$(tr -d ' ' < settings.py)"; echo "loss: $((777000 + 3 * (A + B)))"`,
  },
  evaluation: { edit: ["settings.py"], curves: ["acc@1", ..."abcde".split("").map((name) => `wide_${name}`)] },
};
const set = (name: string, value: number) => `sed -i 's/${name} = .*/${name} = ${value}/' settings.py`;

test("MLflow shows a whole task that it was down for a part of, and TensorBoard reads its export", async () => {
  const [front, second, fourth] = [await openFront(), makeGate(), makeGate()];
  front.login = "Bearer token-of-the-lab";
  const sweep = '{"file": "settings.py", "parameters": {"B": {"min": 1, "max": 8, "type": "integer"}}, "runs": 2}';
  const project = makeProject({
    files: CURVY.files,
    evaluation: { ...CURVY.evaluation, noise: "auto", holdout: { paths: ["held"], score: "sh held/score.sh" } },
    agent: byRound(
      `${set("A", 2)}; env >&2; echo 'Lower A [now](http://x.test)'`,
      `${second.wait}; ${set("A", 0)}; echo Zero`,
      `echo Tune B; echo 'Sweep: ${sweep}'`,
      `${fourth.wait}; echo Nothing`,
    ),
    stuck: { repairs: 0 },
    sandbox: { read: [second.dir, fourth.dir] },
    tracking: { mlflow: front.url },
  });
  project.env.MLFLOW_TRACKING_TOKEN = "token-of-the-lab";
  const shown = () => mlflow.runs("loopwright/project");
  const task = project.start("run", "--goal", "Lower the loss", "--rounds", "4");
  onTestFinished(() => void task.child.kill());

  await vi.waitFor(async () => expect(ofKind(await shown(), "task")[0].tags["loopwright.rounds"]).toBe("1"), PATIENTLY);
  expect(ofKind(await shown(), "task")[0].status).toBe("RUNNING");
  await front.down();
  second.open();
  await vi.waitFor(() => project.ledger("run-sets/run-003/record.json"), PATIENTLY);
  expect(ofKind(await shown(), "round")).toHaveLength(1);
  await front.up();
  // It catches up by itself, while the fourth round's agent is still at work.
  await vi.waitFor(async () => expect(ofKind(await shown(), "round")).toHaveLength(3), PATIENTLY);
  fourth.open();
  const { code, out } = await task.done;
  expect(code, out).toBe(0);
  expect(out.match(/cannot be reached/g)).toHaveLength(1);
  expect((await project.cli("ablate", "--seeds", "1")).code).toBe(0);

  const [runs, status] = [await shown(), await project.status()];
  const [parent, ...others] = ofKind(runs, "task");
  expect([parent.status, others]).toEqual(["FINISHED", []]);
  expect(runs.filter(({ tags }) => tags["mlflow.parentRunId"] !== parent.id)).toEqual([parent]);
  expect(runs.filter(({ status, tags }) => status === "RUNNING" || tags["loopwright.incomplete"])).toEqual([]);
  const rounds = ofKind(runs, "round").sort((a, b) => a.name.localeCompare(b.name));
  expect(rounds.map(({ status, tags }) => [tags["loopwright.verdict"], status])).toEqual([
    ["kept", "FINISHED"],
    ["crashed", "FAILED"],
    ["kept", "FINISHED"],
    ["unchanged", "FINISHED"],
  ]);
  const [first, crashed, tuned] = rounds;
  expect(first.metrics.loss).toBe(12);
  expect(crashed.metrics.loss).toBeUndefined();
  expect(first.tags["mlflow.note.content"]).toContain("\\[now\\]");
  expect(tuned.tags["mlflow.source.git.commit"]).toBe(project.git("rev-parse", "loopwright/task-local-1"));
  expect(await mlflow.history(first, "curve/acc_1")).toEqual([
    [1, 0.5],
    [2, "NaN"],
    [3, 0.75],
  ]);
  expect(await mlflow.history(first, "curve/wide_e")).toHaveLength(250);
  expect(await mlflow.history(parent, "tried/loss")).toEqual([
    [1, 12],
    [3, tuned.metrics.loss],
  ]);

  const counts = ["baseline", "sweep", "claim", "ablation"].map((kind) => ofKind(runs, kind).length);
  expect(counts).toEqual([1, 2, 2 * status.claim.pairs.length, 3]);
  for (const point of ofKind(runs, "sweep")) expect(point.metrics.loss).toBe(2 + Number(point.params.B));
  // Several of these share a file of curves, and each must get its own.
  for (const kind of ["baseline", "repeat", "sweep", "claim", "ablation"]) {
    expect(ofKind(runs, kind)).not.toEqual([]);
    for (const run of ofKind(runs, kind)) {
      const curve = await mlflow.history(run, "curve/loss");
      expect([curve.length, curve.at(-1)], run.name).toEqual([4, [40, run.metrics.loss]]);
    }
  }

  const sentence = /On the holdout[^(]*/.exec(project.ledger("claim/report.md"))[0];
  expect(parent.tags["loopwright.claim"]).toContain(sentence);
  expect(project.everything()).toMatch(/"holdout": 7770\d\d/);
  expect(JSON.stringify(runs)).not.toMatch(/\b7770\d\d\b/);
  expect(project.ledger("run-sets/run-001/agent.log")).toContain("LOOPWRIGHT_ROUND=");
  expect(project.everything()).not.toMatch(/token-of-the-lab|MLFLOW_TRACKING_TOKEN/);

  expect((await project.cli(...EXPORT)).out).toContain("Sent 0 runs");
  expect(await shown()).toEqual(runs);

  expect((await project.cli("export", "--format", "tensorboard", "--out", join(project.root, "tb"))).code).toBe(0);
  const events = await readEvents(join(project.root, "tb"));
  // The round that measured nothing has no folder, and the task's own chart has the parent's place.
  expect(Object.keys(events)).toHaveLength(runs.length - 1);
  expect(events["task-local-1/round-1"]).toMatchObject({
    loss: [
      [10, "32.0"],
      [20, "22.0"],
      [30, "12.0"],
      [40, "12.0"],
    ],
    "acc@1": [
      [1, "0.5"],
      [2, "nan"],
      [3, "0.75"],
    ],
    "result/loss": [[0, "12.0"]],
  });
  for (const [name, tags] of Object.entries(events))
    expect(Object.keys(tags), name).toContain(name.endsWith("all-rounds") ? "best/loss" : "wide_e");
  expect((await project.cli("export", "--format", "tensorboard", "--out", join(project.root, "tb"))).code).toBe(2);

  expect((await project.cli("revert", "3", "Too slow")).code).toBe(0);
  const after = await shown();
  expect(named(after, tuned.name).tags["loopwright.undone"]).toContain("Too slow");
  expect(ofKind(after, "revert").map(({ metrics }) => metrics["curve/loss"])).toEqual([12]);
});

test("a server that hangs holds up no round, and exports catch up once, however they race or are cut off", async () => {
  const front = await openFront();
  const toy = { agent: `${set("A", 2)}; echo Lower A`, evaluation: CURVY.evaluation };
  const project = makeProject({ ...toy, files: CURVY.files, tracking: { mlflow: front.url, experiment: "hung" } });
  const sendTo = (experiment: string) =>
    writeFiles(project.dir, {
      ".github/loopwright.yml": toyConfig({ ...toy, tracking: { mlflow: front.url, experiment } }),
    });
  front.hangs = true;
  const ended = await project.run(1);
  expect([ended.code, ended.verdicts]).toEqual([0, ["kept"]]);
  expect(ended.out).toContain("loopwright export --format mlflow --task local-1");
  expect(new Set(front.requests)).toEqual(new Set(["experiments/get-by-name"]));

  front.hangs = false;
  front.login = `Basic ${btoa("ada:a password")}`;
  const tracking = async () =>
    JSON.parse((await project.cli("doctor", "--json")).out).findings.find(({ area }) => area === "tracking");
  expect(await tracking()).toMatchObject({ status: "warning", fix: expect.stringContaining("MLFLOW_TRACKING_TOKEN") });
  Object.assign(project.env, { MLFLOW_TRACKING_USERNAME: "ada", MLFLOW_TRACKING_PASSWORD: "a password" });
  expect(await tracking()).toMatchObject({ status: "ok" });
  expect((await project.cli(...EXPORT)).code).toBe(0);
  const whole = await mlflow.runs("hung");
  expect(ofKind(whole, "round")).toHaveLength(1);

  // Each try loses the answer to a write of another kind, as a kill just after that write would.
  sendTo("cut");
  for (const lost of ["experiments/create", "runs/create", "runs/create", "runs/log-batch", "runs/update"]) {
    front.loses = (path) => path === lost;
    expect((await project.cli(...EXPORT)).code, lost).toBe(1);
  }
  front.loses = () => false;
  expect((await project.cli(...EXPORT)).code).toBe(0);
  const cut = await mlflow.runs("cut");
  expect(contentOf(cut)).toEqual(contentOf(whole));
  for (const curve of ["curve/acc_1", "curve/wide_a"])
    expect(await mlflow.history(ofKind(cut, "baseline")[0], curve)).toEqual(
      await mlflow.history(ofKind(whole, "baseline")[0], curve),
    );

  // Both writers have found no parent, and then no baseline, before either makes it.
  sendTo("raced");
  const creations = () => front.requests.filter((path) => path === "runs/create").length;
  front.requests.length = 0;
  front.before = async (path) => {
    const pair = 2 * Math.ceil(creations() / 2);
    if (path === "runs/create" && pair <= 4) await vi.waitUntil(() => creations() >= pair, 10_000).catch(() => {});
  };
  await Promise.all([project.cli(...EXPORT), project.cli(...EXPORT)]);
  front.before = async () => {};
  expect(front.requests).toContain("runs/delete");
  expect((await project.cli(...EXPORT)).code).toBe(0);
  const raced = await mlflow.runs("raced");
  expect(contentOf(raced)).toEqual(contentOf(whole));
  expect(new Set(raced.map(({ tags }) => tags["mlflow.parentRunId"]))).toEqual(
    new Set([undefined, ofKind(raced, "task")[0].id]),
  );

  await mlflow.api("runs/delete", { run_id: ofKind(raced, "round")[0].id });
  expect((await project.cli(...EXPORT)).code).toBe(0);
  expect(ofKind(await mlflow.runs("raced"), "round")).toEqual([]);
  await mlflow.api("runs/delete", { run_id: ofKind(raced, "task")[0].id });
  expect(await project.cli(...EXPORT)).toMatchObject({ code: 1, out: expect.stringContaining("--force") });
  expect((await project.cli(...EXPORT, "--force")).code).toBe(0);
  expect(await mlflow.runs("raced")).toEqual(raced);
  await mlflow.api("experiments/delete", { experiment_id: await mlflow.experimentId("raced") });
  expect(await project.cli(...EXPORT)).toMatchObject({ code: 1, out: expect.stringContaining("tracking.experiment") });
});

test("a task that is resumed with a tracker and two lanes is shown from its start", async () => {
  const toy = {
    agent: "echo $((10 - LOOPWRIGHT_ROUND)) > v$LOOPWRIGHT_ROUND.txt; echo Step",
    evaluation: { edit: ["v*.txt"] },
  };
  const project = makeProject({ ...toy, files: { "eval.sh": 'echo "loss: $((100 - $(ls v*.txt | wc -l)))"\n' } });
  await project.run(3, "--once");
  project.commit({
    ".github/loopwright.yml": toyConfig({ ...toy, lanes: 2, tracking: { mlflow: mlflow.url, experiment: "lanes" } }),
  });
  const { code, out } = await project.cli("resume");
  expect(code, out).toBe(0);
  const runs = await mlflow.runs("lanes");
  const shown = ofKind(runs, "round").map(({ tags, metrics }) => [Number(tags["loopwright.round"]), metrics.loss]);
  const { rounds } = await project.status();
  expect(shown.sort()).toEqual(rounds.map(({ number, metric }) => [number, metric]).sort());
  expect([shown.length, ofKind(runs, "baseline").length]).toEqual([3, 1]);
});

test("a task on GitHub is mirrored by its round jobs, with links that resolve", async () => {
  const front = await openFront();
  front.login = "Bearer token-of-the-lab";
  const files = toyFiles({ tracking: { mlflow: front.url, experiment: "github" } });
  const path = ".github/workflows/loopwright-round.yml";
  const config = parseConfig(files[".github/loopwright.yml"], "loopwright.yml");
  files[path] = workflowFrom("loopwright-round.yml", String(files[path]), config, { hosting: "workflow" });
  const task = await openTask({ files, secrets: { MLFLOW_TRACKING_TOKEN: "token-of-the-lab" } });
  const { rig } = task;
  await task.label();
  expect(task.state().status, rig.report()).toBe("done");

  const runs = await mlflow.runs("github");
  const [parent] = ofKind(runs, "task");
  const site = `${rig.url}/${rig.repository}`;
  expect(parent.status, rig.report()).toBe("FINISHED");
  expect(parent.tags["mlflow.note.content"]).toContain(`${site}/issues/${task.issue}`);
  expect(parent.tags["mlflow.note.content"]).toContain(task.state().publishing.pull.url);
  expect(ofKind(runs, "round")).toHaveLength(2);
  for (const { tags } of runs.filter((run) => run !== parent)) {
    const note = tags["mlflow.note.content"];
    const [, commit] = note.match(`${site}/commit/(\\w+)`);
    expect(rig.git("rev-list", task.branch)).toContain(commit);
    const [, folder] = note.match(`${site}/tree/loopwright/ledger/${task.issue}/([^>]+)`);
    expect(task.ledger(`${folder}/evaluation.log`)).toContain("loss");
  }
});

const SCRIPT = `import mlflow, os, wandb
loss = int(open("value.txt").read())
with wandb.init(project="toy", mode="offline") as run:
    print("seen:", run.name, run.group, run.job_type, run.settings.mode)
mlflow.set_experiment("script")
with mlflow.start_run():
    mlflow.log_metric("loss", loss)
with mlflow.start_run(run_name="mine"):
    pass
`;
const EVENTS = `from torch.utils.tensorboard import SummaryWriter
with SummaryWriter("logs") as writer:
    writer.add_scalar("train/loss", int(open("value.txt").read()), 5)
`;

test("scripts that log to wandb, MLflow and TensorBoard get their runs named, with no change to them", async () => {
  const project = makeProject({
    agent: "echo 11 > value.txt; echo Raise it",
    files: { "track.py": SCRIPT, "events.py": EVENTS },
    evaluation: {
      run: `${tools.trackersBin}/python track.py && ${tools.mlBin}/python events.py && sh eval.sh`,
      vars: { ...NO_TELEMETRY, MLFLOW_TRACKING_URI: mlflow.url },
    },
    sandbox: {
      hosts: [`127.0.0.1:${mlflow.port}`],
      read: [tools.trackersBin, tools.mlBin].map((bin) => join(bin, "..")),
    },
    tracking: { mlflow: mlflow.url, experiment: "script's mirror" },
  });
  const { verdicts, out } = await project.run(1, "--once");
  expect(verdicts, out).toEqual(["discarded"]);
  const { id } = JSON.parse(project.ledger("run-sets/run-001/record.json")).measurement;
  expect(id).toMatch(/^task-local-1-round-1-\w{10}$/);
  expect(project.ledger("run-sets/run-001/evaluation.log")).toContain(`seen: ${id} task-local-1 round-1 offline`);

  const logged = (await mlflow.runs("script")).filter(({ tags }) => tags["loopwright.run"] === id);
  expect(logged.map(({ name }) => name).sort()).toEqual(["mine", id]);
  expect(named(logged, id)).toMatchObject({
    metrics: { loss: 11 },
    tags: { "loopwright.task": "local-1", "loopwright.round": "1" },
  });
  expect(ofKind(await mlflow.runs("script's mirror"), "round")[0].tags["loopwright.run"]).toBe(id);

  const exported = await project.cli("export", "--format", "tensorboard", "--out", join(project.root, "tb"));
  const [, folder] = /themselves are in (.+)/.exec(exported.out);
  const [baseline] = readdirSync(folder).filter((name) => name.startsWith("round-0-"));
  expect(await readEvents(folder)).toEqual({
    [`${baseline}/logs`]: { "train/loss": [[5, "10.0"]] },
    [`${id.replace("task-local-1-", "")}/logs`]: { "train/loss": [[5, "11.0"]] },
  });
});
