import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { MODULES } from "../rig/cluster.ts";
import { cardsOf } from "../support/nvidia.ts";
import { byRound, makeProject } from "../support/project.ts";
import { eventually, projectOn, set } from "./executor-sites.ts";

const WHERE = 'tell "$(hostname)-$value"';

async function inRound(options = {}, kind: "ssh" | "slurm through a host" = "ssh") {
  const project = await projectOn(kind, { agent: set("5"), script: WHERE, ...options });
  project.hold("run-5");
  const running = project.begin(2, "--once");
  await eventually(() => project.heard).toContain("run-5");
  return { project, running, box: project.boxes[0] };
}

test("a machine says what it lacks, and a prelude can supply that", async () => {
  const boxes = [{ without: ["node", "git", "bwrap"] }];
  const project = await projectOn("ssh", { boxes, agent: set("5") });
  expect(await project.run(1)).toMatchObject({
    code: 3,
    out: expect.stringMatching(/box1 lacks Node, git,? (and )?bubblewrap.*executor\.prelude/s),
  });
  const config = readFileSync(join(project.dir, ".github/loopwright.yml"), "utf8");
  const withPrelude = (prelude: string) =>
    project.commit({ ".github/loopwright.yml": config.replace("executor:\n", `executor:\n  prelude: ${prelude}\n`) });
  withPrelude("module load nodejs");
  expect((await project.cli("resume")).out).toMatch(/executor\.prelude failed on box1.*module: command not found/);
  withPrelude(`PATH=${MODULES}:$PATH`);
  const { out } = await project.cli("resume", "--once");
  expect((await project.status()).rounds, out).toMatchObject([{ verdict: "kept" }]);
});

test.each(["ssh", "slurm through a host"] as const)("with %s, a lost connection costs no run", async (kind) => {
  const { project, running, box } = await inRound({}, kind);
  await box.dropConnections();
  await eventually(box.logins).toBe(2);
  await box.goOffline();
  await eventually(running.output).toMatch(new RegExp(`${box.name} cannot be reached`));
  project.letGo("run-5");
  await box.comeBack();
  await running.done;
  expect((await project.status()).rounds).toMatchObject([{ verdict: "kept", metric: 5 }]);
  expect(project.count("run-5")).toBe(1);
});

test("over a shared connection, which outlives the harness, Ctrl-C still ends the run", async () => {
  const project = await projectOn("ssh", { agent: set("5") });
  const [box] = project.boxes;
  const sharing = `-o ControlMaster=auto -o ControlPersist=600 -o ControlPath=${project.root}/master`;
  writeFileSync(join(project.root, "ssh"), `#!/bin/sh\nexec ${box.bin}/ssh ${sharing} "$@"\n`, { mode: 0o755 });
  project.env.PATH = `${project.root}:${project.env.PATH}`;
  project.hold("run-5");
  const running = project.begin(1);
  await eventually(() => project.heard).toContain("run-5");
  expect(await project.kill(running, "SIGINT")).toMatchObject({ code: 130 });
  await eventually(project.leftBehind).toEqual([]);
  await eventually(() => box.processes().filter(({ command }) => command.includes(" far "))).toEqual([]);
  expect([box.logins(), existsSync(join(project.root, "master"))]).toEqual([1, true]);
});

test("a job that is killed on its machine is a fault, which ssh's exit code could not tell", async () => {
  const { project, running, box } = await inRound();
  const job = box.processes().find(({ command }) => command.includes(" far job "));
  process.kill(job.pid, "SIGKILL");
  project.letGo("run-5");
  expect((await running.done).out).toContain("was killed, and left no result");
  expect((await project.status()).rounds).toMatchObject([{ verdict: "kept", metric: 5 }]);
});

test("a machine that is down is left out until it is back", async () => {
  const project = await projectOn("ssh", {
    boxes: [{}, {}],
    script: WHERE,
    agent: `curl -s $LISTENER/thinks-$LOOPWRIGHT_ROUND; ${byRound(set("5"), set("4"))}`,
  });
  const [first, second] = project.boxes;
  for (const word of ["run-5", "thinks-2"]) project.hold(word);
  const running = project.begin(2);
  await eventually(() => project.heard).toContain("run-5");
  await first.powerOff();
  project.letGo("run-5");
  await eventually(() => project.heard).toContain("thinks-2");
  expect(project.heard).toContain("box2-5");
  expect(running.output()).toContain("box1 is left out");
  await Promise.all([first.comeBack(), second.goOffline()]);
  project.letGo("thinks-2");
  const { out } = await running.done;
  expect(out).toContain("box1 is back");
  expect(project.heard).toContain("box1-4");
  expect((await project.status()).rounds).toMatchObject([{ verdict: "kept" }, { verdict: "kept" }]);
});

test("two people's runs take turns on a machine, and lanes go to the one that is free", async () => {
  const project = await projectOn("ssh", { boxes: [{}, {}], script: WHERE, agent: set("5") });
  const colleagueOn = (host: string, word: string) => {
    const colleague = makeProject({
      executor: { kind: "ssh", hosts: [host] },
      sandbox: { hosts: [project.address] },
      files: { "eval.sh": `${project.tell}; tell ${word}; echo "loss: 1"` },
    });
    colleague.env.PATH = project.env.PATH;
    project.hold(word);
    return colleague.start("measure", "trunk", "--seeds", "1");
  };
  const first = colleagueOn("box1", "first");
  await eventually(() => project.heard).toContain("first");
  const second = colleagueOn("box1", "second");
  await eventually(second.output).toContain("waiting for a CPU slot on box1");
  await project.run(2, "--once");
  expect(project.heard.filter((word) => /^(box1|second)/.test(word))).toEqual([]);
  expect(project.heard).toContain("box2-5");
  for (const word of ["first", "second"]) project.letGo(word);
  expect(await Promise.all([first.done, second.done])).toMatchObject([{ code: 0 }, { code: 0 }]);
});

test("a machine that lacks the data does not make ideas crash", async () => {
  const project = await projectOn("ssh", {
    boxes: [{}, {}],
    lanes: 2,
    agent: byRound(set("20"), set("4")),
    sandbox: { read: ["~/data"] },
    stuck: { repairs: 0 },
    script: `${WHERE}; cat ~/data/train.txt; [ $value = 10 ] || tell both`,
  });
  await Promise.all([
    project.boxes[0].run("mkdir data; echo rows > data/train.txt"),
    project.boxes[1].run("mkdir data"),
  ]);
  project.hold("both");
  const running = project.begin(2);
  await eventually(running.output).toContain("The run failed on box2, where none has worked yet.");
  project.letGo("both");
  await running.done;
  const task = await project.status();
  expect(task.rounds.map(({ verdict }) => verdict)).not.toContain("crashed");
  expect(task.best).toBe(4);
});

test("the result's checkpoint stays on its machine, where the data of the person's own copy is", async () => {
  const project = await projectOn("ssh", {
    agent: byRound(set("5"), set("20")),
    executor: { checkout: "~/code" },
    sandbox: { read: ["data"] },
    script: "cat data/train.txt; echo $value > model.pt",
  });
  await project.boxes[0].run("mkdir -p code/data; echo rows > code/data/train.txt");
  const task = await project.run(2);
  expect(task.verdicts, task.out).toEqual(["kept", "discarded"]);
  const { runner, folder } = project.record(1).measurement.artifacts;
  const there = join(dirname(project.farCache()), folder);
  expect([runner, readFileSync(join(there, "model.pt"), "utf8")]).toEqual(["box1", "5\n"]);
  expect(readdirSync(dirname(there))).toHaveLength(2);
  expect(existsSync(join(project.home, ".cache/loopwright", folder))).toBe(false);
  expect(task.out).toContain("box1");
});

test("a run keeps off the cards that a colleague's own program is using", async () => {
  const cards = Array(2).fill("NVIDIA H100 80GB HBM3");
  const project = await projectOn("ssh", { boxes: [{ cards }], agent: set("5"), evaluation: { gpus: 1 } });
  const listing = join(project.boxes[0].dir, "bin/cards.txt");
  const idle = cardsOf(cards).cards;
  writeFileSync(listing, idle.replaceAll("81090, 0", "20000, 97"));
  const running = project.begin(2, "--once");
  await eventually(running.output).toContain("waiting for another program to leave GPU 0 on box1");
  expect(project.heard).toEqual([]);
  writeFileSync(listing, idle.replace("81090, 0", "20000, 97"));
  await running.done;
  expect(project.record(1).measurement.resources.devices).toEqual(["GPU 1"]);
});

test("missing data is named with its machine, and another copy of it does not pass for a gain", async () => {
  const project = await projectOn("ssh", {
    boxes: [{}, {}],
    agent: byRound(set("11"), set("12")),
    executor: { checkout: "~/code" },
    sandbox: { read: ["data"] },
    script: `${WHERE}; value=$((value + $(wc -l < data/train.txt)))`,
  });
  const [first, second] = project.boxes;
  await Promise.all([first.run("mkdir code"), second.run("mkdir -p code/data; seq 100 > code/data/train.txt")]);
  const { out } = await project.run(2, "--once");
  expect(out).toContain("On box1: sandbox.read names data, and there is no /home/researcher/code/data.");
  expect(project.heard).toContain("box2-11");
  await Promise.all([first.run("mkdir code/data; seq 3 > code/data/train.txt"), second.goOffline()]);
  await project.cli("resume");
  expect(project.heard).toContain("box1-12");
  expect((await project.status()).rounds).toMatchObject([{ verdict: "discarded" }, { verdict: "discarded" }]);
});
