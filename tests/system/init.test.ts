import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync, readdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { Git } from "../../src/engine/base/git/git.ts";
import { LIMITS } from "../../src/engine/base/limits.ts";
import { parseConfig } from "../../src/engine/config/file/parse.ts";
import { driftAt } from "../../src/engine/setup/installation.ts";
import { listen } from "../rig/http.ts";
import { tools } from "../rig/tools.ts";
import { validators } from "../rig/validators.ts";
import { ROOT, writeFiles } from "../support/project.ts";
import {
  AUTORESEARCH,
  CTRL_C,
  committed,
  converse,
  DOWN,
  dropLimits,
  ENTER,
  type Folder,
  folderWith,
  setUp,
} from "./init-project.ts";
import { openTask } from "./task.ts";

const CONFIG = ".github/loopwright.yml";
const ROUND = ".github/workflows/loopwright-round.yml";

async function complaintsAbout(project: Folder) {
  const paths = committed(project).filter((path) =>
    /^\.github\/(workflows\/|actions\/loopwright\/action\.yml)/.test(path),
  );
  const sources = Object.fromEntries(paths.map((path) => [path, project.read(path)]));
  return (await Promise.all(Object.values(validators).map((validate) => validate(sources)))).flat();
}

test("a repository shaped like autoresearch goes from init --auto to a kept round", async () => {
  const project = folderWith();
  const agent = "sed -i 's/^CONTEXT = 0/CONTEXT = 2/' train.py; echo Look two bytes back";
  const out = await setUp(project, "--patch-seed", "--agent-command", agent);
  expect(out).toContain('Run "uv run prepare.py"');
  expect(project.git("status", "--porcelain")).toBe("");
  expect(await complaintsAbout(project)).toEqual([]);

  dropLimits(project);
  const files = Object.fromEntries(committed(project).map((path) => [path, project.read(path)]));
  const body =
    "### Goal\r\n\r\nMinimise val_bpb\r\n\r\n### Evaluation\r\n\r\nNone\r\n\r\n### Rounds\r\n\r\n1\r\n\r\n### Hours\r\n\r\n_No response_";
  const task = await openTask({ files, path: [tools.uvBin] }, { body });
  execFileSync(tools.python, ["-B", "prepare.py"], { cwd: AUTORESEARCH, env: { HOME: task.rig.home } });
  await task.label();

  const state = task.state();
  expect(state, task.rig.report()).toMatchObject({
    status: "done",
    progress: { rounds: 1, kept: [expect.anything()] },
  });
  expect(state.branch.incumbent.metric).toBeLessThan(state.branch.baseline.metric / 2);
  expect(state.search.claim).toMatchObject({ confirmed: true, oneSeed: false });
  expect(task.rig.git("diff", "--name-only", `main...${task.branch}`).trim()).toBe("train.py");
});

describe("a published action", () => {
  const SHA = "0123456789abcdef0123456789abcdef01234567";

  test.each(["workflow", "app"])("gives valid workflows in %s mode, and nothing is vendored", async (hosting) => {
    const project = folderWith();
    const server = folderWith({ "action.yml": "" }, { alone: true });
    server.git("clone", "--quiet", "--bare", ".", "../acme/loopwright.git");
    project.env.GITHUB_SERVER_URL = `file://${server.root}`;
    expect(await project.cli("init", "--auto", "--action", "acme/loopwright@v9")).toMatchObject({
      code: 2,
      out: expect.stringContaining('no tag or branch "v9"'),
    });

    const action = `acme/loopwright@${server.git("rev-parse", "HEAD")}`;
    await setUp(project, "--action", action, "--hosting", hosting);
    const templates = readdirSync(join(ROOT, "workflows-templates"));
    const names = readdirSync(join(project.dir, ".github/workflows"));
    expect(names).toEqual(templates.filter((name) => hosting === "workflow" || /round|dream/.test(name)));
    for (const name of names) {
      const text = project.read(`.github/workflows/${name}`);
      expect(new Set(text.match(/(?<=uses: )\S+/g))).toEqual(new Set([action]));
      if (hosting === "app") expect(parse(text).on).not.toHaveProperty("schedule");
    }
    expect(existsSync(join(project.dir, ".github/actions"))).toBe(false);
    expect(await complaintsAbout(project)).toEqual([]);
  });

  test("that does not exist is refused, unless it is named by a commit", async () => {
    const project = folderWith();
    const server = await listen(async () => ({ status: 404, body: {} }));
    onTestFinished(server.close);
    project.env.GITHUB_SERVER_URL = server.url;
    expect(await project.cli("init", "--auto", "--action", "acme/gone@v1")).toMatchObject({
      code: 2,
      out: expect.stringContaining("does not exist"),
    });
    expect(project.git("status", "--porcelain")).toBe("");
    expect(await setUp(project, "--action", `acme/gone@${SHA}`)).toContain("is unchecked");
  });
});

test("a folder is adopted, without its data, secrets or checkpoints", async () => {
  const big = Buffer.alloc(6_000_000);
  const files = {
    ".gitignore": "dist/\n",
    ".env": "KEY=1",
    "corpus/a.bin": big,
    "best.ckpt": "",
    "data/small.csv": "1",
  };
  const project = folderWith(files, { bare: true });
  appendFileSync(join(project.dir, "train.py"), 'open("corpus/a.bin")\n');
  expect((await project.cli("init", "--auto", "--dry-run")).out).toContain("Nothing was written");
  expect(await project.cli("init")).toMatchObject({ code: 2, out: expect.stringContaining("Add --auto") });
  expect(readdirSync(project.dir).filter((name) => name.startsWith(".git"))).toEqual([".gitignore"]);

  expect(await setUp(project)).toContain("+ random.seed(int(os.environ");
  expect(project.read("train.py")).toContain("random.seed(42)");
  expect(committed(project)).toEqual(
    expect.arrayContaining([".github/actions/loopwright/dist/loopwright.mjs", "data/small.csv"]),
  );
  expect(project.git("status", "--porcelain", "--ignored").split("\n")).toEqual([
    "!! .env",
    "!! best.ckpt",
    "!! corpus/",
  ]);
  expect(parseConfig(project.read(CONFIG)).sandbox.read).toEqual(["~/.cache/autoresearch", "corpus"]);
});

test("init, refresh and uninstall touch only what is ours and unedited", async () => {
  const SWEEP = ".github/workflows/loopwright-sweep.yml";
  const theirs = {
    [SWEEP]: "# mine\n",
    "NON_NEGOTIABLE_RULES.md": "Mine\n",
    "CLAUDE.md": "Mine\r\n",
    ".gitignore": "dist/\n.claude/",
  };
  const project = folderWith(theirs);
  symlinkSync("CLAUDE.md", join(project.dir, "AGENTS.md"));
  const before = project.commit({});
  project.git("branch", "loopwright/memory");
  writeFiles(project.dir, { "notes.txt": "" });
  const out = await setUp(project, "--plugin", "both", "--rule", "No new data");
  expect(out).toMatch(/sweep.yml, which is your own[\s\S]*- No new data[\s\S]*leaves out the uncommitted notes.txt\./);
  expect(project.read("CLAUDE.md")).toMatch(/^Mine\r\n\r\n<!-- loopwright:begin -->\r\n/);
  expect(committed(project)).toContain(".claude/commands/loopwright/run.md");
  expect(project.git("status", "--porcelain")).toBe("?? notes.txt");
  expect((await project.cli("init", "--refresh")).code).toBe(0);
  expect(project.git("status", "--porcelain")).toBe("?? notes.txt");
  rmSync(join(project.dir, "notes.txt"));

  const CONTROL = ".github/workflows/loopwright-control.yml";
  project.commit({
    [CONFIG]: project.read(CONFIG).replace("timeout: 6m", "timeout: 3h"),
    [CONTROL]: `${project.read(CONTROL)}# mine\n`,
  });
  const drift = () =>
    driftAt(new Git(join(project.dir, ".git"), project.env), "HEAD", parseConfig(project.read(CONFIG)));
  expect(await drift()).toContainEqual({ path: ROUND, kind: "behind", edited: false });
  await setUp(project, "--refresh");
  expect(parse(project.read(ROUND)).jobs.round["timeout-minutes"]).toBe(570);
  expect(await drift()).not.toContainEqual(expect.objectContaining({ path: ROUND }));

  expect((await project.cli("uninstall")).out).toContain("A workflow that was kept still runs");
  project.commit({});
  expect(project.git("diff", "--name-only", before).split("\n")).toEqual([CONFIG, CONTROL]);
  expect(readlinkSync(join(project.dir, "AGENTS.md"))).toBe("CLAUDE.md");
  expect(project.git("rev-parse", "loopwright/memory")).toBe(before);
});

describe("in a terminal", () => {
  test("autoresearch needs only a yes", async () => {
    const project = folderWith();
    const { code, shown } = await converse(project, [
      ["Set it up like this?", ENTER],
      ["Apply this", ENTER],
    ]);
    expect(code, shown).toBe(0);
    expect(shown).toMatch(/val_bpb, minimize[\s\S]*ANTHROPIC_API_KEY/);
    expect(project.read("train.py")).toContain("LOOPWRIGHT_SEED");
  });

  test("it asks what it cannot see, and asks again after a wrong answer", async () => {
    const project = folderWith({ "train.py": 'import torch\nprint(f"elo: {rating}")\n' }, { alone: true });
    const { code, shown } = await converse(project, [
      ["should the research achieve", `Play better${ENTER}`],
      ["Which Python", `${DOWN}${DOWN}${ENTER}`],
      ["Which command", ENTER],
      ["Which files", ENTER],
      ["to be killed", ENTER],
      ["it prints elo", `elo${ENTER}`],
      ["Which way", `${DOWN}${ENTER}`],
      ["constraints", `Under 1M weights; no search${ENTER}`],
      ["quirks", ENTER],
      ["How many GPUs", `x${ENTER}`],
      ["Write a whole number", `\x7f2${ENTER}`],
      ["do unasked", `${DOWN}${DOWN}${ENTER}`],
      ["never be broken", `No opening books${ENTER}`],
      ["Set it up like this?", ENTER],
    ]);
    expect(code, shown).toBe(0);
    expect(parseConfig(project.read(CONFIG))).toMatchObject({
      evaluations: {
        default: {
          run: ".venv/bin/python train.py",
          edit: ["train.py"],
          metric: "elo",
          direction: "maximize",
          gpus: 2,
        },
      },
      policy: { mode: "prompted" },
    });
    expect(project.read("NON_NEGOTIABLE_RULES.md")).toMatch(
      /- No opening books\n[\s\S]*- Under 1M weights\n- no search/,
    );
    expect(project.read(".github/ISSUE_TEMPLATE/loopwright.yml")).toContain("value: Play better");
  });

  test("the agent is asked after a yes, and a disproved answer can be changed", async () => {
    const answer = { run: "sh fit.sh", metric: "elo", direction: "maximize", edit: ["fit.sh"] };
    const files = { "fit.sh": "echo reward: 3", "answer.json": JSON.stringify(answer) };
    const project = folderWith(files, { alone: true });
    const { code, shown } = await converse(
      project,
      [
        ["Have the command agent read the project", ENTER],
        ["Set it up like this?", ENTER],
        ["What now?", ENTER],
        ...["should the research achieve", "Which command", "Which files", "to be killed"].map((text) => [text, ENTER]),
        ["Which number", `\x7f\x7f\x7freward${ENTER}`],
        ...["Which way", "constraints", "quirks", "How many GPUs", "do unasked"].map((text) => [text, ENTER]),
        ["never be broken", ENTER],
        ["Set it up like this?", ENTER],
      ],
      "--agent-command 'cat answer.json' --objective Win --gpus 0 --policy open --rule A --quirk B --constraint C",
    );
    expect(code, shown).toBe(0);
    expect(shown).toMatch(/Disproved[\s\S]*Proved/);
    expect(parseConfig(project.read(CONFIG)).evaluations.default).toMatchObject({ run: "sh fit.sh", metric: "reward" });
  });

  test("Ctrl-C writes nothing", async () => {
    const project = folderWith({}, { alone: true, bare: true });
    expect(await converse(project, [["should the research achieve", CTRL_C]])).toMatchObject({ code: 130 });
    expect(readdirSync(project.dir)).toEqual([]);
  });
});

test("names the sources that are past a limit, and reads those at it", async () => {
  const script = 'print(f"val_loss: {loss}")\n#';
  const others = Array.from({ length: LIMITS.sources }, (_, at) => [`lib/${1000 + at}.py`, "x = 1\n"]);
  const files = {
    "train.py": script.padEnd(LIMITS.sourceBytes),
    "main.py": script.padEnd(LIMITS.sourceBytes + 1),
    ...Object.fromEntries(others),
  };
  const project = folderWith(files, { alone: true });
  const { out } = await project.cli("init", "--auto");
  expect(out.replace(/\s+/g, " ")).toContain(`left out main.py, ${others.at(-1)[0]}. If a run`);
  expect(project.read(".github/loopwright.yml")).toContain("metric: val_loss");
});
