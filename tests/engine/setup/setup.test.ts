// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are workflow expressions and sources
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { JobClock } from "../../../src/action/job-clock.ts";
import { parseConfig } from "../../../src/engine/config/file/parse.ts";
import { editableBy } from "../../../src/engine/config/globs.ts";
import { intentOfIssue } from "../../../src/engine/config/intent/intent.ts";
import { freezeSettings } from "../../../src/engine/config/settings.ts";
import { scriptsRunBy } from "../../../src/engine/policy/footprint.ts";
import { digest } from "../../../src/engine/setup/installation.ts";
import { ignoresFor } from "../../../src/engine/setup/pure/find/data.ts";
import { seedPatch } from "../../../src/engine/setup/pure/find/seed.ts";
import { checkSuggestion } from "../../../src/engine/setup/pure/installed/answers.ts";
import { driftOf, managedFiles } from "../../../src/engine/setup/pure/installed/drift.ts";
import { ignoreBlock } from "../../../src/engine/setup/pure/installed/gitignore.ts";
import { type Choices, parseManifest } from "../../../src/engine/setup/pure/installed/manifest.ts";
import { marked, withOurPart } from "../../../src/engine/setup/pure/installed/marked-block.ts";
import { issueForm, jobMinutes, workflowFrom } from "../../../src/engine/setup/pure/installed/workflows.ts";
import { agree } from "../../../src/engine/setup/pure/proof.ts";
import { propose } from "../../../src/engine/setup/pure/propose.ts";
import { within } from "../../../src/engine/setup/pure/subfolder.ts";
import { configText } from "../../../src/engine/setup/pure/written-once.ts";
import { projectFiles } from "../../rig/files.ts";
import { ROOT } from "../../support/project.ts";

/** A number stands for an untracked file of that size. */
function surveyOf(files: Record<string, unknown>, ignored: string[] = []) {
  const entries = Object.entries(files).filter(([path]) => !path.startsWith(".github/"));
  const isText = (content: unknown) => typeof content !== "number";
  return {
    files: entries.map(([path, content]) => ({
      path,
      tracked: isText(content),
      bytes: isText(content) ? 1 : Number(content),
    })),
    texts: new Map(entries.filter(([, content]) => isText(content)).map(([path, text]) => [path, String(text)])),
    ignored,
    unread: [],
    exists: (path: string) => path === "~/checkpoints",
  };
}

const CHOICES: Choices = {
  hosting: "workflow",
  action: null,
  plugin: "none",
  objective: "",
  ignore: { add: [], omit: [] },
};
const configWith = (more = "") =>
  parseConfig(`evaluations: { default: { edit: a, run: b, env: HF_TOKEN, timeout: 10m } }\n${more}`);
const ROUND = "loopwright-round.yml";
const round = readFileSync(join(ROOT, "workflows-templates", ROUND), "utf8");

describe("the proposal", () => {
  const autoresearch = projectFiles("tests/fixtures/autoresearch");

  test("needs no answers for a project shaped like autoresearch", () => {
    const train = `from kernels import get_kernel\ndevice = torch.device("cuda")\n${autoresearch["train.py"]}`;
    const proposal = propose(surveyOf({ ...autoresearch, "train.py": train, "uv.lock": "" }), {});
    expect(proposal).toMatchObject({
      open: [],
      seedPatches: [{ path: "train.py" }],
      rules: ["Do not modify `prepare.py`. It holds the evaluation.", "Do not add dependencies."],
    });
    expect(parseConfig(configText(proposal))).toMatchObject({
      setup: "uv sync --frozen",
      evaluations: {
        default: {
          edit: ["train.py"],
          run: ".venv/bin/python train.py",
          metric: "val_bpb",
          direction: "minimize",
          timeout: "6m",
          gpus: 1,
        },
      },
      "runs-on": ["self-hosted", "gpu"],
      sandbox: { read: ["~/.cache/autoresearch"], write: ["~/.cache/huggingface/hub"] },
    });
  });

  test.each(["cartpole", "fashion-mnist"])("finds the commands and the metric of the %s example", (name) => {
    const files = projectFiles(`examples/${name}`);
    const { evaluations } = parseConfig(String(files[".github/loopwright.yml"]));
    const { run, score, metric, direction } = evaluations.default;
    expect(propose(surveyOf(files), {})).toMatchObject({ run, score, metric, direction, gaps: [], seedPatches: [] });
  });

  test("follows imports, protects what judges, and asks what it cannot see", () => {
    const survey = surveyOf(
      {
        "train.py":
          'import torch, gymnasium\nfrom net.model import Net\nimport metrics\nload("data/x", Path.home() / "sets" / "a", "~/.ssh/id", "outputs/")\nprint("eval/return:", r)\nprint("val_loss=%f" % l)',
        "net/model.py": "",
        "metrics.py": "",
        "requirements.txt": "",
      },
      ["data/", "outputs/", "unused/"],
    );
    expect(propose(survey, {})).toMatchObject({
      edit: ["train.py", "net/model.py"],
      python: "venv",
      read: ["~/sets/a", "data"],
      open: ["objective", "run", "metric", "constraints", "quirks", "gpus", "policy", "rules"],
      gaps: ["metric", "direction"],
    });
    expect(propose(survey, { metric: "eval/return", python: "conda" })).toMatchObject({
      direction: "maximize",
      run: ".conda/bin/python train.py",
    });
  });

  test.each([
    [{}, "build", false],
    [{ "README.md": "A wish" }, "build", false],
    [{ "train.py": "raise NotImplementedError" }, "build", false],
    [{ "score.py": 'print(f"accuracy: {a}")' }, "build", true],
    [{ "tests/test_sort.py": "" }, "build", true],
    [{ "sort.py": "def sort(): return 1" }, undefined, false],
  ])("for %j the mode is %s, and an evaluation is %s", (files, mode, judged) => {
    const written = parse(configText(propose(surveyOf(files), {})));
    expect([written.mode, "evaluations" in written]).toEqual([mode, judged]);
    if (judged) expect(written.evaluations.default.edit).toEqual(["**", expect.stringMatching(/^!(score.py|tests)$/)]);
  });

  test.each([
    ['print(f"loss: {a}")\nprint(f"val loss {b}")', "", undefined],
    ['print(f"val_loss: {a}, val_acc: {b}")', "", undefined],
    ['print(\n  f"epoch {e} | train_loss: {a} "\n  f"| val_ppl: {b}"\n)', "val_ppl", "minimize"],
    ['print(json.dumps({"step": s, "eval/reward": r}))', "eval/reward", "maximize"],
    ['print(f"METRIC val_rmse={e}")', "val_rmse", "minimize"],
    ['# print(f"loss: {l}")\nprint("seconds:", s)', "", undefined],
  ])("reads %j as the metric %j", (source, metric, direction) =>
    expect(propose(surveyOf({ "train.py": source }), {})).toMatchObject({ metric, direction }),
  );

  test.each([
    ["src/", "train", "PYTHONPATH=src .venv/bin/python -m net.train"],
    ["", "__main__", ".venv/bin/python -m net"],
  ])("follows a package under %j from its module %s", (root, script, run) => {
    const edit = [`${root}net/${script}.py`, `${root}net/model.py`];
    const survey = surveyOf({
      "requirements.txt": "",
      [`${root}net/__init__.py`]: "",
      [`${root}net/${script}.py`]: 'from net.model import f\nprint("val_acc: %.3f" % f())',
      [`${root}net/model.py`]: "def f(): return 1",
    });
    const wanted = { run, edit, metric: "val_acc" };
    expect(propose(survey, {})).toMatchObject({ run: "", isJudged: false });
    expect(propose(survey, { run: run.replace(".venv/bin/", "") })).toMatchObject(wanted);
    expect(scriptsRunBy(run, (path) => survey.texts.has(path))).toEqual([edit[0]]);
  });

  test("leaves a person's Python alone if the environment is theirs", () => {
    const [survey, run] = [surveyOf({ "requirements.txt": "" }), "python t.py"];
    expect(propose(survey, { run, setup: "make" }).run).toBe(run);
    expect(propose(survey, { run, python: "system" }).run).toBe(run);
  });

  test("does not guess a direction", () =>
    expect(() => configText(propose(surveyOf({}), { run: "x", metric: "elo" }))).toThrow("Add --direction"));
});

const TRAIN = 'import model\nprint(f"val_loss: {loss}")\n';
const written = (files: Record<string, unknown>, said = {}) => parseConfig(configText(propose(surveyOf(files), said)));

describe("what is certain", () => {
  test("one of several scripts is not picked, unless it alone names the metric", () => {
    const survey = surveyOf({ "train.py": TRAIN, "model.py": "x = 1", "sample.py": "import model" });
    expect(propose(survey, {})).toMatchObject({ run: "", gaps: ["run", "metric", "direction", "edit"] });
    expect(propose(survey, { metric: "val_loss" })).toMatchObject({ run: "python3 train.py", gaps: [] });
  });

  test.each([
    "Never modify `bench.py` or `reference.py`. Edit `kernel.py`.",
    "Only edit kernel.py; do not touch bench.py and reference.py.",
    "- `bench.py`: the harness (do not modify)\n- `reference.py`: read-only\n- `kernel.py`: the one file you modify",
    "Do not change anything except `kernel.py`.",
    "Modify `kernel.py` freely, but do not change the seed. `bench.py` must not be edited.",
    "## What you CAN do\n- Edit `kernel.py`\n\n## What you CANNOT do\n- Modify `bench.py` or `reference.py`",
  ])("program.md forbids bench.py and reference.py and names kernel.py: %j", (program) => {
    const files = {
      "program.md": program,
      "bench.py": 'import kernel, reference\nprint(f"latency: {ms}")',
      "reference.py": "x = 1",
      "kernel.py": "x = 1",
    };
    expect(written(files, { metric: "latency" }).evaluations.default).toMatchObject({
      edit: ["kernel.py"],
      run: "python3 bench.py",
    });
    expect(configText(propose(surveyOf(files), {}))).toContain("edit: [kernel.py]");
  });

  test("a scorer is not the whole evaluation while the script that goes before it is unknown", () => {
    const files = { "fit.py": "x = 1", "plot.py": "x = 1", "score.py": 'print(f"accuracy: {a}")' };
    expect(propose(surveyOf(files), {})).toMatchObject({ isJudged: false, gaps: expect.arrayContaining(["run"]) });
  });

  test.each([
    "Don't edit model.py.",
    "## Do not modify\n\n- `model.py`",
    "Do not modify these files:\n\n- `model.py`: the net",
    "Do not modify the evaluation code in `model.py`.",
    "Never edit `loader.py` (the data) or `model.py` (the net).",
    "Do not make changes to `model.py`.",
  ])("what AGENTS.md forbids is not editable, though the script imports it: %j", (ban) => {
    const files = { "train.py": TRAIN, "model.py": "x = 1", "AGENTS.md": ban };
    expect(written(files).evaluations.default.edit).toEqual(["train.py"]);
  });

  test("what the repository's AGENTS.md forbids holds in a subfolder", () => {
    const files = { "sub/train.py": TRAIN, "sub/model.py": "x = 1", "AGENTS.md": "Do not modify `sub/model.py`." };
    expect(propose(within(surveyOf(files), "sub"), {}).edit).toEqual(["train.py"]);
  });

  test("a Hydra project's folder is editable, and its seed is overridden", () => {
    const files = {
      "src/train.py": '@hydra.main(version_base="1.3", config_path="../configs", config_name="train.yaml")',
      "src/eval.py": "x = 1",
      "src/net.py": "x = 1",
      "configs/model/small.yaml": "_target_: src.net.Net",
      "configs/train.yaml": "seed: null",
      "configs/data/mnist.yaml": "batch: 1",
    };
    expect(
      written(files, { run: "python3 src/train.py trainer=cpu", metric: "val/acc" }).evaluations.default,
    ).toMatchObject({
      edit: ["src/train.py", "src/net.py", "configs"],
      run: "python3 src/train.py trainer=cpu seed=$LOOPWRIGHT_SEED",
    });
  });

  test("a configuration file that the command names is editable", () => {
    const files = { "train.py": TRAIN, "config/small.py": "lr = 1", "config/large.py": "lr = 2" };
    expect(propose(surveyOf(files), { run: "python3 train.py config/small.py" }).edit).toEqual([
      "train.py",
      "config/small.py",
    ]);
  });

  test("a folder that the script saves into is copied, and only caches are written", () => {
    const train = `import transformers\nsave("~/checkpoints/best.pt", "~/outputs/new")\n${TRAIN}`;
    expect(written({ "train.py": train }).sandbox).toMatchObject({
      read: [],
      copy: ["~/checkpoints"],
      write: ["~/.cache/huggingface/hub"],
    });
  });

  test.each([
    ["wandb.init(project='a')", ["WANDB_API_KEY"]],
    ["if args.track:\n    wandb.init(project='a')", []],
    ["wandb.init(mode='offline')", []],
    ["# wandb.init()", []],
  ])("%j is given the keys %j", (line, env) =>
    expect(written({ "train.py": `${line}\n${TRAIN}` }).evaluations.default.env).toEqual(env),
  );

  test.each([
    [{}, { "measured.seconds": { max: "150%" } }],
    [{ metric: "measured.memory_mb" }, { "measured.seconds": { max: "150%" } }],
    [{ metric: "measured.seconds" }, {}],
    [{ metric: "" }, {}],
    [{ mode: "build" }, {}],
  ])("with %j the limits are %j", (said, limits) =>
    expect(written({ "train.py": TRAIN }, { run: "python3 train.py", ...said }).evaluations.default.limits).toEqual(
      limits,
    ),
  );

  test("a command stays text in the part that is left for the person to finish", () => {
    const proposal = { ...propose(surveyOf({ "train.py": "x = 1" }), {}), run: "a\rsandbox: { kind: none }\nlanes: 9" };
    expect(parseConfig(configText(proposal))).toMatchObject({ sandbox: { kind: "auto" }, lanes: 1, evaluations: {} });
  });
});

describe("a seed", () => {
  const FLAG = 'parser.add_argument("-s", "--seed", type=int, default=1)';

  test.each([
    ["class Args:\n    seed: int = 1\nargs = tyro.cli(Args)", "python3 a.py", "python3 a.py --seed $LOOPWRIGHT_SEED"],
    [
      FLAG,
      "python3 a.py --tag 'a; b' 2>&1 | tee log",
      "python3 a.py --tag 'a; b' --seed $LOOPWRIGHT_SEED 2>&1 | tee log",
    ],
    [FLAG, "python3 a.py > log && cat a.py.txt", "python3 a.py --seed $LOOPWRIGHT_SEED > log && cat a.py.txt"],
  ])("is passed, and not patched, to %j", (source, run, passing) =>
    expect(propose(surveyOf({ "a.py": source }), { run })).toMatchObject({ run: passing, seedPatches: [] }),
  );

  test.each(["class Args:\n    seed: int = 1", "torch.manual_seed(1337 + offset)"])(
    "is patched in %j, which takes no flag",
    (source) =>
      expect(propose(surveyOf({ "a.py": source }), { run: "python3 a.py" })).toMatchObject({
        run: "python3 a.py",
        seedPatches: [{ text: expect.stringContaining('os.environ.get("LOOPWRIGHT_SEED", 1') }],
      }),
  );

  test("that splits the data is neither", () => {
    const source = `${FLAG}\ntrain_test_split(x, random_state=args.seed)`;
    expect(propose(surveyOf({ "a.py": source }), { run: "python3 a.py" })).toMatchObject({
      seed: "unknown",
      seedPatches: [],
    });
  });
});

describe("an agent's answer", () => {
  const ANSWER = { run: "node bench/run.js", metric: "ops", direction: "maximize", edit: ["src/**"] };
  const survey = surveyOf(
    {
      "src/fast.js": "x",
      "src/fast.test.js": "x",
      "src/reference.js": "x",
      "src/timer.js": "x",
      "src/frozen.js": "x",
      "bench/run.js": "x",
      "CLAUDE.md": "Never touch `frozen.js`.",
    },
    ["corpus/", ".env", "secrets/"],
  );
  const proposalOf = (more: object, said = {}) => propose(survey, said, checkSuggestion({ ...ANSWER, ...more }));

  test("cannot make a benchmark, a reference, a test or a forbidden file editable", () => {
    for (const edit of [["**"], ["src", "bench"], ["src/*.js", "bench/run.js"]]) {
      const editable = editableBy(proposalOf({ edit, protect: ["src/timer.js"] }).edit);
      expect(survey.files.map(({ path }) => path).filter(editable)).toEqual(["src/fast.js"]);
    }
  });

  test("cannot make a lone test editable, or the recipe that runs it", () => {
    const files = { "sum.c": "x", "bench.c": "x", "test.c": "x", Makefile: "x" };
    const answer = checkSuggestion({ ...ANSWER, run: "make -s bench", edit: ["**"], guards: ["make -s check"] });
    expect(Object.keys(files).filter(editableBy(propose(surveyOf(files), {}, answer).edit))).toEqual(["sum.c"]);
  });

  test("gets no path in the home folder by choosing a script that names it", () => {
    const files = { "train.py": TRAIN, "model.py": "x = 1", "tools/up.py": 'open("~/private/x")' };
    const answer = checkSuggestion({ ...ANSWER, run: "python3 tools/up.py", edit: ["model.py"] });
    expect(propose(surveyOf(files), {}, answer)).toMatchObject({ read: [], withheld: ["~/private/x"] });
  });

  test("gets no loose secret, link or holdout that git ignores", () => {
    const ignored = ["prod.env", "service-account.json", "apikey.txt", "link", "holdout/"];
    const answer = checkSuggestion({ ...ANSWER, data: ignored });
    expect(propose(surveyOf({ "src/a.js": "x" }, ignored), {}, answer)).toMatchObject({ read: [], withheld: ignored });
  });

  test("cannot have another script tried in place of the one that it proposes", () =>
    expect(checkSuggestion({ ...ANSWER, short: "node other.js" }).problem).toContain("Start bench/run.js in it"));

  test.each(["env", "sandbox", "write", "policy", "budget"])("cannot set %s", (key) =>
    expect(checkSuggestion({ ...ANSWER, [key]: [] })).toEqual({ problem: expect.stringContaining(key) }),
  );

  test("gets the project's own data shown, and nothing else of the machine", () => {
    const others = ["~/.ssh", "/etc", "../other", ".env", "secrets", "corpus/../.env", "."];
    expect(proposalOf({ data: ["corpus", ...others] })).toMatchObject({
      read: ["corpus"],
      withheld: others,
      write: [],
    });
  });

  test("gets no key by choosing a script that would use one", () => {
    const tracked = surveyOf({ "train.py": TRAIN, "sweep.py": "wandb.init()" });
    expect(propose(tracked, {}, checkSuggestion({ ...ANSWER, run: "python3 sweep.py" })).env).toEqual([]);
    expect(propose(tracked, { run: "python3 sweep.py" }).env).toEqual(["WANDB_API_KEY"]);
  });

  test("may shorten the person's own command", () =>
    expect(proposalOf({ short: "node bench/run.js 1" }, { run: "node bench/run.js 99" })).toMatchObject({
      run: "node bench/run.js 99",
      short: "node bench/run.js 1",
    }));

  test("gives way to flags, and its read to another metric", () => {
    const read = { file: "out.csv", take: "mean" };
    expect(parseConfig(configText(proposalOf({ read, curves: ["a"], score: null }))).evaluations.default).toMatchObject(
      { read, curves: ["a"] },
    );
    expect(proposalOf({ read, short: "x" }, { run: "make", metric: "loss" })).toMatchObject({
      run: "make",
      short: "",
      direction: "minimize",
      reading: undefined,
    });
  });
});

test("runs that were cut short are compared as far as both got", () => {
  const run = (...values: number[]) => ({
    measurement: { metric: null },
    curve: values.map((value, step) => ({ step, seconds: step, value })),
  });
  expect([agree(run(5, 4, 3), run(5, 4)), agree(run(5, 4), run(5, 3, 2)), agree(run(5), run(5, 3))]).toEqual([
    true,
    false,
    null,
  ]);
});

describe("the seed's patch", () => {
  const OURS = 'int(os.environ.get("LOOPWRIGHT_SEED", 42))';

  test.each([
    "torch.cuda.manual_seed(42)",
    "rng = np.random.default_rng(seed=42)",
    "SEED = 42  # fixed",
    "torch.manual_seed(42 + offset)",
    "seed = 42 + rank",
    "    seed: int = 42",
    'parser.add_argument("--seed", type=int, default=42)',
  ])("covers %j", (line) =>
    expect(seedPatch("a.py", `import os\n${line}\n`)?.text).toBe(`import os\n${line.replace("42", OURS)}\n`),
  );

  test.each([
    "# seed(42)",
    'print("seed(42)")',
    "random_split(d, generator=g.manual_seed(42))",
    "n_seed = 42",
    "SEED = 42\na, b = train_test_split(x, random_state=SEED)",
    'p.add_argument("--seed", default=42)\nrandom_split(d, generator=g.manual_seed(args.seed))',
    'seed(1)\nos.getenv("LOOPWRIGHT_SEED")',
  ])("leaves %j", (line) => expect(seedPatch("a.py", line)).toBeNull());

  test("imports os in the right place, with the file's line ends", () => {
    const top = '#!/usr/bin/env python\r\n"""\r\nUse seed(1)\r\n"""\r\nfrom __future__ import annotations\r\n';
    expect(seedPatch("a.py", `${top}import x\r\nx.seed(42)\r\n`)?.text).toBe(
      `${top}import os\r\nimport x\r\nx.seed(${OURS})\r\n`,
    );
  });
});

describe("the block in .gitignore", () => {
  test("hides nothing that is tracked or needed, and all that is too large", () => {
    const survey = surveyOf({
      "train.py": 'load("start.pt")',
      "docs/a.gif": "",
      "start.pt": 9,
      "data/small.csv": 9,
      "data/big.bin": 9e6,
      "datasets/loader.py": 9,
      "images/1.jpg": 9e6,
      "env/pyvenv.cfg": 9,
      "env/lib/a.py": 9,
      "run.log": 9,
    });
    expect(ignoresFor(survey)).toEqual({
      omit: ["*.pt", "/datasets/", "*.gif"],
      add: ["/images/", "/env/"],
    });
  });

  test.each(["a\n", "a", "a\r\n\r\n", "\uFEFFa\n"])("leaves %j as it was", (file) => {
    const added = withOurPart(".gitignore", file, marked(".gitignore", "b")) ?? "";
    expect(added).toMatch(/^b\r?$/m);
    expect(withOurPart(".gitignore", added, null)).toBe(file);
  });
});

test("the block in .gitignore covers the usual files of keys", () => {
  const { omit } = ignoresFor(surveyOf({ ".env.local": 9, "kaggle.json": 9, "get.py": 'open("kaggle.json")' }));
  expect(omit).toEqual([]);
  expect(ignoreBlock({ add: [], omit }).split("\n")).toEqual(expect.arrayContaining([".env.local", "kaggle.json"]));
});

describe("workflows", () => {
  test("get a time limit that fits the evaluation, and the configured secrets", () => {
    const config = configWith();
    const { jobs } = parse(workflowFrom(ROUND, round, config, CHOICES) ?? "");
    expect(jobs.round["timeout-minutes"]).toBe(110);
    expect(jobs.round.steps.at(-1)).toMatchObject({
      with: { "job-minutes": 110 },
      env: { LOOPWRIGHT_SECRET_HF_TOKEN: "${{ secrets.HF_TOKEN }}" },
    });
    const slow = parseConfig(
      "evaluations: { a: { edit: a, run: b, score: c, metric: m, direction: minimize, timeout: 4h } }",
    );
    expect(() => new JobClock(String(jobMinutes(slow))).admit(freezeSettings(slow, "a"))).not.toThrow();
  });

  test("leave a round the time to wait for every other lane's evaluation", () => {
    const withLanes = (lanes: number) =>
      parseConfig(`lanes: ${lanes}\nevaluations: { a: { edit: a, run: b, timeout: 2h } }`);
    const fits = (lanes: number, minutes: number) =>
      new JobClock(String(minutes)).fits(freezeSettings(withLanes(lanes), "a"));
    const [one, four] = [1, 4].map((lanes) => jobMinutes(withLanes(lanes)));
    expect(four - one).toBe(3 * 120);
    expect([fits(1, one), fits(4, one), fits(4, four)]).toEqual([true, false, true]);
  });

  test("of a hosted app have no schedule", () => {
    const template =
      "on:\n  schedule: [{ cron: x }]\n  workflow_dispatch:\njobs:\n  dream:\n    runs-on: self-hosted\n";
    const written = (name: string) => workflowFrom(name, template, configWith(), { ...CHOICES, hosting: "app" });
    expect(parse(written("loopwright-dream.yml") ?? "")).toEqual({
      on: { workflow_dispatch: null },
      jobs: { dream: { "runs-on": "self-hosted" } },
    });
    expect(written("loopwright-sweep.yml")).toBeNull();
  });
});

test("what the issue form submits is understood", () => {
  const fields = parse(issueForm(configWith(), "Go")).body.slice(1);
  const body = fields.map(
    ({ attributes: a }) => `### ${a.label}\n\n${a.value ?? a.placeholder ?? a.options?.at(-1) ?? "_No response_"}`,
  );
  expect(intentOfIssue("Go", body.join("\n\n"))).toMatchObject({
    evaluation: "new",
    budget: { rounds: 10, hours: 2, usd: 20, tokens: 5e6 },
  });
});

test("drift is what a new version or configuration would write differently, and never an edit alone", () => {
  const shipped = new Map([
    [`workflows-templates/${ROUND}`, round],
    ["skills/a.md", "a"],
    ["skills/b.md", "b"],
  ]);
  const current = managedFiles(configWith(), CHOICES, shipped);
  const files = Object.fromEntries([...current].map(([path, text]) => [path, digest(text)]));
  const installation = { manifest: { format: 1 as const, version: "1", choices: CHOICES, files }, current, digest };
  const [workflow, skills] = [`.github/workflows/${ROUND}`, ".github/actions/loopwright/skills"];
  current
    .set(workflow, `${round}# mine\n`)
    .set(".gitignore", `mine\n${current.get(".gitignore")}`.replaceAll("\n", "\r\n"));
  expect(driftOf(installation, configWith(), shipped)).toEqual([]);

  shipped.set("skills/a.md", "newer").set("skills/c.md", "c").delete("skills/b.md");
  expect(driftOf(installation, configWith("setup: make"), shipped)).toEqual([
    { path: `${skills}/a.md`, kind: "behind", edited: false },
    { path: `${skills}/b.md`, kind: "obsolete", edited: false },
    { path: `${skills}/c.md`, kind: "missing", edited: false },
    { path: workflow, kind: "behind", edited: true },
  ]);
});

test.each(["train.py", ".github/../train.py", "/etc/x", ".git/config"])("a manifest cannot list %s", (path) =>
  expect(() =>
    parseManifest(JSON.stringify({ format: 1, version: "1", choices: CHOICES, files: { [path]: "x" } })),
  ).toThrow("is damaged"),
);
