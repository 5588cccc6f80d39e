import { chmodSync, existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { parseConfig } from "../../src/engine/config/file/parse.ts";
import { startModelServer, tools } from "../rig/index.ts";
import { openProject, processesWith, uniqueSleep, writeFiles } from "../support/project.ts";
import { committed, type Folder, folderWith, setUp } from "./init-project.ts";

const CONFIG = ".github/loopwright.yml";
const RULES = "NON_NEGOTIABLE_RULES.md";

const TRAIN = `import argparse, random, time
import model
parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--wait", type=float, default=0)
args = parser.parse_args()
random.seed(args.seed)
time.sleep(args.wait)
for step in range(3):
    print(f"step {step}: train loss {9 - step}, val loss {model.ERROR + random.random() / 100:.6f}")
`;
/** Two scripts, and a metric that the source does not give away. */
const PROJECT = { "train.py": TRAIN, "model.py": "ERROR = 5\n", "sample.py": "import model\n", "unused.py": "x = 1\n" };
const ANSWER = { run: "python3 train.py", metric: "val loss", direction: "minimize", edit: ["train.py", "model.py"] };

const projectWith = (files = {}, bare = false) => folderWith({ ...PROJECT, ...files }, { alone: true, bare });
const evaluationIn = (project: Folder) => parseConfig(project.read(CONFIG)).evaluations.default;
const flat = (text: string) => text.replace(/\s+/g, " ");

/** Gives the answer of the first text that its prompt holds, and in a round lowers the error. */
function agentOf(...answers: [inPrompt: string, answer: object][]) {
  const cases = answers.map(([text, answer]) => `*"${text}"*) echo 'Here it is: ${JSON.stringify(answer)}' ;;`);
  return `if [ $LOOPWRIGHT_ROLE = init ]; then case "$(cat)" in ${cases.join(" ")} esac; else sed -i s/5/2/ $(find . -name model.py); echo Lower it; fi`;
}

describe("with an agent", () => {
  test("its answer is proved, written, and leads to a kept round", async () => {
    const project = projectWith();
    const answer = { ...ANSWER, edit: [...ANSWER.edit, "unused.py"], curves: ["train loss"], doubts: ["Is 3 enough?"] };
    const out = await setUp(project, "--agent-command", agentOf(["", answer]));
    expect(flat(out)).toMatch(
      /asks the command agent.*will run the project's code.*\] asking the agent.*\] evaluating/,
    );
    expect(out).toMatch(/^Numbers .*train loss = 7/m);
    expect(out).toMatch(/^Chosen +val loss = 5\.00\d+\nIts line +step 2: train loss 7, val loss 5\.00/m);
    expect(out).toMatch(/^Seed +changes the result.*\nLoaded +model.py, train.py\nNot loaded unused.py\nProved/m);
    expect(out).toContain("Is 3 enough?");
    expect(evaluationIn(project)).toMatchObject({
      run: "python3 train.py --seed $LOOPWRIGHT_SEED",
      curves: ["train loss"],
      limits: { "measured.seconds": { max: "150%" } },
    });
    expect(await project.cli("doctor")).toMatchObject({ code: 0, out: expect.stringMatching(/^ok +metric/m) });
    expect((await project.run(1)).verdicts).toEqual(["kept"]);
  });

  test("Claude Code reads the project and answers, and what it cost is said", async () => {
    const project = projectWith();
    const model = await startModelServer([{ bash: "cat model.py" }, { text: JSON.stringify(ANSWER) }]);
    onTestFinished(model.stop);
    Object.assign(project.env, model.env, { PATH: `${tools.agentsBin}:${project.env.PATH}` });
    expect(await setUp(project, "--agent", "claude")).toMatch(/asks the claude agent[\s\S]*Spent: [\s\S]*Proved/);
    expect(JSON.stringify(model.requests.at(-1))).toContain("ERROR = 5");
  });

  test("it hears what the schema refused, and then what the run showed", async () => {
    const project = projectWith();
    const agent = agentOf(
      ["Disproved", ANSWER],
      ["Unrecognized key", { ...ANSWER, metric: "perplexity" }],
      ["", { ...ANSWER, env: ["SECRET"], sandbox: { kind: "none" } }],
    );
    expect(await setUp(project, "--agent-command", agent)).toContain("Proved");
    expect(parseConfig(project.read(CONFIG))).toMatchObject({
      evaluations: { default: { metric: "val loss", env: [] } },
      sandbox: { kind: "auto" },
    });
  });

  test("a run that is too long is cut short, and the agent's shorter one is only for the proof", async () => {
    const project = projectWith();
    const slow = { ...ANSWER, run: "python3 train.py --wait 3000" };
    const agent = agentOf(["was cut short", { ...slow, short: "python3 train.py" }], ["", slow]);
    expect(await setUp(project, "--proof-time", "5s", "--agent-command", agent)).toContain("Proved");
    expect(evaluationIn(project)).toMatchObject({ run: expect.stringContaining("--wait 3000"), timeout: "1h" });
  });

  test("it sees a folder that is no repository, without its secrets, and cannot write", async () => {
    const project = projectWith({ ".env": "KEY=1" }, true);
    const agent = `test -f train.py && test ! -e .env && ! touch planted && ${agentOf(["", ANSWER])}`;
    expect(await setUp(project, "--hosting", "none", "--agent-command", agent)).toContain("Proved");
    expect(committed(project)).toEqual([CONFIG, RULES, ...Object.keys(PROJECT).sort()]);
  });

  test.each([
    ["fails", "exit 1", "No agent could be asked"],
    ["only talks", "echo I am not sure", "held no JSON object"],
    ["offers only a benchmark", agentOf(["", { ...ANSWER, edit: ["bench.py"] }]), "Nothing in edit may be changed"],
  ])("one that %s is not believed", async (_, agent, note) => {
    const project = projectWith({ "bench.py": "import model\n" });
    expect(flat(await setUp(project, "--agent-command", agent))).toMatch(new RegExp(`${note}.*could not tell: --run`));
    expect(evaluationIn(project)).toBeUndefined();
  });

  test("--dry-run asks nothing and runs nothing", async () => {
    const project = projectWith();
    const flags = ["init", "--auto", "--dry-run", "--agent-command", agentOf(["", ANSWER])];
    expect((await project.cli(...flags)).out).toContain("could not tell");
    expect((await project.cli(...flags, "--run", ANSWER.run, "--metric", "val loss")).out).not.toMatch(/Proved|Ran/);
    expect([readdirSync(project.home), project.git("status", "--porcelain")]).toEqual([[".gitconfig"], ""]);
  });

  test("a project in a subfolder reaches a kept round, with one setup", async () => {
    const files = Object.entries(PROJECT).map(([path, text]) => [`my models/net/${path}`, text]);
    const project = folderWith({ ...Object.fromEntries(files), "other/train.py": "x = 1\n" }, { alone: true });
    const inside = { ...project, ...openProject(project.root, join(project.dir, "my models/net")) };
    const answer = { ...ANSWER, setup: "echo 1 > ready", run: "test -f ready && python3 train.py" };
    expect(
      await setUp(
        inside,
        "--agent-command",
        agentOf(["my models/net", answer]).replace("$(find . -name model.py)", "*/net/model.py"),
      ),
    ).toContain("Proved");
    expect(evaluationIn(project).edit).toEqual(["my models/net/train.py", "my models/net/model.py"]);
    expect(project.git("status", "--porcelain")).toBe("");
    const task = await inside.run(1);
    expect(task.verdicts, task.out).toEqual(["kept"]);
    expect(task.out).not.toMatch(/: setup$/m);
  });

  test("a project in a subfolder is shown the data beside it that it names, and no other", async () => {
    const train = 'print("val_loss:", open("../data/loss.txt").read())\n';
    const files = { "net/train.py": train, ".gitignore": "data\nother\n", "data/loss.txt": "3", "other/a.txt": "" };
    const project = folderWith(files, { alone: true });
    expect(await setUp({ ...project, ...openProject(project.root, join(project.dir, "net")) })).toContain("Proved");
    expect(parseConfig(readFileSync(join(project.dir, ".github/loopwright.yml"), "utf8")).sandbox.read).toEqual([
      "data",
    ]);
  });
});

describe("with no agent", () => {
  const FLAGS = ["--run", "python3 train.py", "--metric", "val loss"];

  test("it says what it could not tell, and takes the flags for that in a second go", async () => {
    const project = projectWith();
    const out = await setUp(project, "--rounds", "7", "--rule", "No new data");
    expect(out.match(/^ {2}--\w+/gm)).toEqual(["  --run", "  --metric", "  --direction", "  --edit"]);
    expect(evaluationIn(project)).toBeUndefined();

    expect(await setUp(project, ...FLAGS)).toContain("Proved");
    expect(parseConfig(project.read(CONFIG))).toMatchObject({
      budget: { rounds: 7 },
      evaluations: { default: { metric: "val loss" } },
    });
    expect(project.read(RULES)).toContain("No new data");
    expect((await project.cli("init", "--auto", "--metric", "train loss")).out).toContain("had no effect");
  });

  test("the numbers of a run settle the metric where the source does not", async () => {
    const project = folderWith({ "train.py": TRAIN, "model.py": PROJECT["model.py"] }, { alone: true });
    expect(await setUp(project)).toContain("Proved");
    expect(evaluationIn(project)).toMatchObject({ metric: "val loss", direction: "minimize" });
  });

  test("the folder is proved as it is on disk, and the person's index and refs stay as they are", async () => {
    const project = projectWith();
    writeFiles(project.dir, { "model.py": "from extra import ERROR\n", "extra.py": "ERROR = 3\n" });
    const state = () => [
      readFileSync(join(project.dir, ".git/index")),
      project.git("for-each-ref"),
      project.git("count-objects"),
    ];
    const before = state();
    expect((await project.cli("init", "--auto", ...FLAGS)).out).toMatch(/^Chosen +val loss = 3\.0/m);
    expect(state()).toEqual(before);
  });

  test("a fixed seed is seen to have no effect, until it is patched", async () => {
    const train = 'import random\noffset = 0\nrandom.seed(1337 + offset)\nprint(f"val_loss: {random.random()}")\n';
    const project = folderWith({ "train.py": train }, { alone: true });
    expect(await setUp(project)).toMatch(/^Seed +does not change the result/m);
    expect((await project.cli("init", "--patch-seed", "--prove")).out).toMatch(/^Seed +changes the result/m);
  });

  test("a result that differs by chance is not put down to the seed", async () => {
    const project = folderWith(
      { "train.py": 'import random\nprint(f"val_loss: {random.random()}")\n' },
      { alone: true },
    );
    expect(await setUp(project)).toMatch(/^Seed +could not be told from chance/m);
  });

  test("Ctrl-C during the proof ends the run and writes nothing", async () => {
    const [project, sleep] = [projectWith(), uniqueSleep()];
    const { child, done } = project.start("init", "--auto", "--run", `sleep 0; ${sleep}`, "--metric", "loss");
    const runs = () => processesWith(sleep).filter((line) => line.startsWith("sleep"));
    await expect.poll(runs, { timeout: 60_000 }).not.toEqual([]);
    child.kill("SIGINT");
    expect([(await done).code, runs(), project.git("status", "--porcelain")]).toEqual([130, [], ""]);
  });

  test("editable files that the run never opens disprove it", async () => {
    const { out } = await projectWith().cli("init", "--auto", ...FLAGS, "--edit", "unused.py");
    expect(out).toMatch(/^Not loaded unused.py\nDisproved/m);
  });

  test.each([
    ["too few GPUs", ["--gpus", "999"], /Unproved: .*GPU/],
    ["a setup that fails", ["--setup", "exit 7"], /Unproved: the setup "exit 7" exited with code 7/],
  ])("with %s, the proposal is written and called unproved", async (_, flags, why) => {
    const project = projectWith();
    expect(await setUp(project, ...FLAGS, ...flags)).toMatch(why);
    expect(evaluationIn(project).metric).toBe("val loss");
  });

  test("with no sandbox, nothing is run", async () => {
    const project = projectWith();
    const [bin, mark] = [join(project.root, "bin"), join(project.root, "ran")];
    writeFiles(bin, { bwrap: "#!/bin/sh\necho no namespaces >&2; exit 1\n" });
    chmodSync(join(bin, "bwrap"), 0o755);
    project.env.PATH = `${bin}:${project.env.PATH}`;
    const out = await setUp(project, "--run", `touch ${mark}`, "--agent-command", `touch ${mark}`);
    expect(out).toContain("Unproved: The sandbox does not work");
    expect(existsSync(mark)).toBe(false);
  });

  test("train.py saves to an existing ~/checkpoints/best.pt, which is never touched", async () => {
    const train =
      'import os\nopen(os.path.expanduser("~/checkpoints/best.pt"), "w").write("new")\nprint(f"val_loss: {1}")\n';
    const project = folderWith({ "train.py": train }, { alone: true });
    writeFiles(project.home, { "checkpoints/best.pt": "mine" });
    expect(await setUp(project)).toContain("Proved");
    expect(parseConfig(project.read(CONFIG)).sandbox).toMatchObject({ copy: ["~/checkpoints"], write: [] });
    expect(readFileSync(join(project.home, "checkpoints/best.pt"), "utf8")).toBe("mine");
  });
});

describe("doctor", () => {
  const FLAGS = ["--run", "python3 train.py", "--metric", "perplexity", "--agent-command", "true", "--no-ask-agent"];
  const metricOf = async (project: Folder) => {
    const { ready, findings } = JSON.parse((await project.cli("doctor", "--json")).out);
    return [ready, findings.find(({ area }) => area === "metric")?.status];
  };

  test("is not ready for a metric that the proof could not read, until a run reads it", async () => {
    const project = projectWith();
    expect(await setUp(project, ...FLAGS)).toContain("Disproved");
    expect(await metricOf(project)).toEqual([false, "blocker"]);
    expect((await project.cli("init", "--prove")).code).toBe(3);

    project.commit({ "train.py": `${TRAIN}print("perplexity: 3")\n` });
    expect(await metricOf(project)).toEqual([true, "warning"]);
    expect((await project.cli("init", "--prove")).code).toBe(0);
    expect(await metricOf(project)).toEqual([true, "ok"]);
  });

  test("is not ready for one that a baseline could not read, until the metric is another", async () => {
    const project = projectWith();
    await setUp(project, ...FLAGS, "--no-prove");
    expect(await metricOf(project)).toEqual([true, undefined]);
    expect((await project.run(1)).state).toBe("blocked");
    expect(await metricOf(project)).toEqual([false, "blocker"]);
    project.commit({ [CONFIG]: project.read(CONFIG).replace("perplexity", "val loss") });
    expect(await metricOf(project)).toEqual([true, undefined]);
  });
});

describe("--hosting none", () => {
  const FLAGS = ["--hosting", "none", "--run", "python3 train.py", "--metric", "val loss", "--agent-command", "true"];

  test("writes the configuration and the rules alone, and the other commands cope", async () => {
    const project = projectWith({ "CLAUDE.md": "Mine\n" });
    const before = project.git("rev-parse", "HEAD");
    expect(await setUp(project, ...FLAGS)).not.toContain("runner");
    const changed = () => project.git("diff", "--name-only", before).split("\n").filter(Boolean);
    expect([changed(), project.git("status", "--porcelain", "--ignored")]).toEqual([[CONFIG, RULES], ""]);
    expect(await project.cli("doctor")).toMatchObject({ code: 0, out: expect.not.stringContaining("--refresh") });
    expect((await project.cli("init", "--refresh")).out).toContain("Everything is up to date");

    await setUp(project, "--refresh", "--hosting", "workflow");
    expect(changed()).toContain(".github/workflows/loopwright-round.yml");
    await setUp(project, "--refresh", "--hosting", "none");
    expect(changed()).toEqual([CONFIG, RULES]);
    expect((await project.cli("uninstall")).code).toBe(0);
    expect(changed()).toEqual([]);
  });

  test("gets no workflows from a refresh in another clone", async () => {
    const project = projectWith();
    await setUp(project, ...FLAGS);
    rmSync(join(project.dir, ".git/loopwright"), { recursive: true });
    expect((await project.cli("init", "--refresh")).code).toBe(0);
    expect(await project.cli("init", "--prove")).toMatchObject({ code: 0, out: expect.stringContaining("Proved") });
    expect(project.git("status", "--porcelain")).toBe("");
  });
});
