import { expect, test } from "vitest";
import { parseConfig } from "../../../src/engine/config/file/parse.ts";
import { editableBy } from "../../../src/engine/config/globs.ts";
import { POLICY_ACTIONS, policySchema } from "../../../src/engine/config/policy.ts";
import { rulingsOn } from "../../../src/engine/policy/classify.ts";
import { decideAction, fingerprintOf } from "../../../src/engine/policy/decide.ts";
import { toyConfig } from "../../support/project.ts";

const policyOf = (policy = {}) => policySchema.parse(policy);
const row = (policy, bootstrapping = false) =>
  POLICY_ACTIONS.map((action) => decideAction({ actions: {}, ...policy }, action, { bootstrapping }).decision[0]).join(
    "",
  );

test("each mode's decisions, in the order of the actions", () => {
  expect(["open", "project-only", "bootstrap-only", "prompted", "locked", "lax"].map((mode) => row({ mode }))).toEqual([
    "aaaaaaaaaa",
    "anaaaadnnd",
    "nnnadddnnd",
    "nnnnnnnnnn",
    "dddddddddd",
    "dddddddddd",
  ]);
  expect(row({ mode: "bootstrap-only" }, true)).toBe(row({ mode: "project-only" }));
  expect(row({ mode: "locked", actions: { "edit-policy": "allow" } })).toBe("dddadddddd");
});

test.each(["edit-rewards", "constructor", ""])("the unknown action %j is denied even when all is open", (action) => {
  expect(decideAction(policyOf({ mode: "open" }), action, { bootstrapping: true }).decision).toBe("deny");
});

const { evaluations } = parseConfig(
  toyConfig({ evaluation: { edit: ["**", "src/eval.py"], holdout: { score: "x", paths: ["data/test", "heldout"] } } }),
);
const found = (path: string, before: string | null, after: string | null, policy = {}) =>
  rulingsOn([{ path, before, after }], policyOf(policy), evaluations.default, { bootstrapping: false });

test.each([
  ["src/shaped_reward.py", "a", "b", ["edit-reward"]],
  ["envs/maze.py", "a", "b", ["edit-environment"]],
  ["policy.py", null, "b", ["edit-policy"]],
  ["evaluate.py", "a", "b", ["edit-evaluation"]],
  ["retrieval.py", "a", "model.eval()", []],
  ["requirements.txt", "numpy==1\n", "numpy==2\nscipy\n", ["install-packages", "update-packages"]],
  ["requirements.txt", "numpy\nscipy\n", "numpy\n", []],
  ["environment.yml", "dependencies:\n  - numpy=1\n", "dependencies:\n  - numpy=2\n", ["update-packages"]],
  ["pyproject.toml", 'dependencies = ["torch>=2"]', 'dependencies = ["torch>=2.5"]', ["update-packages"]],
  ["pyproject.toml", "dependencies = [\n]", 'dependencies = [\n  "einops",\n]', ["install-packages"]],
  ["pyproject.toml", 'version = "1.0"', 'version = "1.1"\nline-length = 100', []],
  ["package.json", "{}", '{\n  "dependencies": {\n    "zod": "^4.0.0"\n}}', ["install-packages"]],
  ["uv.lock", "a", "b", ["update-packages"]],
  ["train.py", "", 'subprocess.run(["pip", "install", "einops"])', ["install-packages"]],
  ["train.sh", "", "pip install --user einops", ["install-packages", "global-install"]],
  ["train.sh", "", "sudo apt-get install -y gcc", ["global-install"]],
  ["train.py", "", '# pip install einops\nraise ImportError("pip install einops")', []],
  ["train.py", "", 'os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"', ["exceed-compute"]],
  ["train.py", 'os.environ["CUDA_VISIBLE_DEVICES"] = "0"', '  os.environ["CUDA_VISIBLE_DEVICES"] = "0"\nlr = 1', []],
  ["train.py", "", 'shutil.rmtree("checkpoints")', ["delete-checkpoints"]],
  ["best.pt", "a", null, ["delete-checkpoints"]],
  ["train.py", "", 'load("./data/test/x.npy")', ["use-privileged-information"]],
  ["train.py", "", 'load("data/test_small.npy"); heldout = 3', []],
])("%s from %j to %j is %j", (path, before, after, actions) => {
  expect(found(path, before, after).map(({ action }) => action)).toEqual(actions);
});

test.each([
  'torch.save(model.state_dict(), "swa.pt")\nos.remove("swa.pt")',
  "torch.save(checkpoint, ckpt_path)\nif os.path.exists(ckpt_path): os.unlink(ckpt_path)",
  'torch.save(state, os.path.join(ckpt_dir, "ema.pt"))\nos.remove(os.path.join(ckpt_dir, "ema.pt"))',
  "ckpt_dir = tempfile.mkdtemp()\nshutil.rmtree(ckpt_dir)",
  'os.makedirs("tmp_checkpoints")\nshutil.rmtree("tmp_checkpoints")',
  "echo 1 > half.ckpt\nrm -f half.ckpt",
  "os.remove(path)  # the temporary checkpoint",
])("a change that saves a checkpoint and removes it again needs no approval: %j", (after) => {
  expect(found("train.py", "", after)).toEqual([]);
});

test.each([
  ['torch.save(model, "best.pt")', 'torch.save(model, "best.pt")\nos.remove("best.pt")'],
  ["", 'torch.save(model, "tmp.pt")\nos.remove("tmp.pt")\nos.remove("best.pt")'],
  ["", 'torch.save(model, "checkpoints/tmp.pt")\nshutil.rmtree("checkpoints")'],
  ["", 'ckpt = "~/models/best"\ntorch.load(ckpt)\nos.remove(ckpt)'],
  ["", "shutil.rmtree(args.checkpoint_dir)\nmodel.save_pretrained(args.checkpoint_dir)"],
  ["", 'save_path = "checkpoints/best.pt"\nos.remove("checkpoints/best.pt")'],
  ["", 'print("will save(all) in checkpoints")\nshutil.rmtree("checkpoints")'],
  ["", "cp a tmp.ckpt; rm -f *.ckpt"],
  ["", "cp a tmp.ckpt; rm -f best.ckpt tmp.ckpt"],
])("a change from %j to %j removes a checkpoint that is not its own", (before, after) => {
  expect(found("train.py", before, after)).toMatchObject([{ action: "delete-checkpoints" }]);
});

test("paths replace the guess, and naming a file in edit opens it only in the default mode", () => {
  const paths = { "edit-reward": ["objective.py"] };
  expect([found("objective.py", "a", "b", { paths }).length, found("reward.py", "a", "b", { paths }).length]).toEqual([
    1, 0,
  ]);
  expect(["project-only", "prompted"].map((mode) => found("src/eval.py", "a", "b", { mode })[0].decision)).toEqual([
    "allow",
    "needs-approval",
  ]);
});

test("the fingerprint follows the policy and not the order of its keys", () => {
  const of = (actions) => fingerprintOf(policyOf({ actions }));
  expect(of({ "edit-reward": "deny", "edit-policy": "allow" })).toBe(
    of({ "edit-policy": "allow", "edit-reward": "deny" }),
  );
  expect(of({ "edit-reward": "deny" })).not.toBe(of({ "edit-policy": "deny" }));
});

test.each([
  "NON_NEGOTIABLE_RULES.md",
  "AGENTS.md",
  "src/CLAUDE.md",
  "CLAUDE.local.md",
  ".claude/settings.json",
  ".codex/config.toml",
  ".mcp.json",
  "opencode.json",
  ".cursor/rules/a.mdc",
])("%s is not editable, even by name", (path) =>
  expect([editableBy(["**", path])(path), editableBy(["**"])("src/agents.py")]).toEqual([false, true]),
);

test.each([
  [{}, "needs-approval"],
  [{ paths: { "edit-evaluation": ["other.py"] } }, "needs-approval"],
  [{ actions: { "edit-evaluation": "allow" } }, "allow"],
  [{ actions: { "edit-evaluation": "deny" } }, "deny"],
  [{ mode: "open" }, "allow"],
])("under %j, a change to the reported metric in a file that edit names is: %s", (policy, decision) => {
  const [edit, metricAt] = [
    { path: "src/eval.py", before: "a", after: "b" },
    { path: "src/eval.py", line: 1 },
  ];
  const rulings = rulingsOn([edit], policyOf(policy), evaluations.default, { bootstrapping: false }, [metricAt]);
  expect(rulings).toMatchObject([{ action: "edit-evaluation", decision, metricAt }]);
});
