import { expect, test } from "vitest";
import { configSchema } from "../../../src/engine/config/schema.ts";
import { freezeSettings } from "../../../src/engine/config/settings.ts";
import { cudaNeedIn } from "../../../src/engine/setup/doctor/pure/cuda-need.ts";
import { gpuNeedOf, neededPrograms } from "../../../src/engine/setup/doctor/pure/needs.ts";
import { pythonPlanOf, pythonRepair } from "../../../src/engine/setup/doctor/pure/python.ts";

const settingsOf = (run: string, setup?: string, more = {}) =>
  freezeSettings(configSchema.parse({ setup, evaluations: { default: { edit: ["a"], run, ...more } } }), undefined);

test.each([
  ['import torch\ndevice = torch.device("cuda")\n', 2],
  ['"""Runs on\na GPU."""\ndef main():\n    for x in data:\n        x = x.cuda()\n', 5],
  ['if __name__ == "__main__":\n    model.to("cuda:0")\n', 2],
  ["def helper(\n    a,\n):\n    return a\nimport cupy\n", 5],
  ['assert torch.cuda.is_available(), "needs a GPU"\n', 1],
  ['device = "cuda" if torch.cuda.is_available() else "cpu"\n', null],
  ['device = "cuda"\nif not torch.cuda.is_available():\n    device = "cpu"\n', null],
  ['device = "cuda"\nif args.small:\n    device = "cpu"\n', null],
  ["if args.gpu:\n    model.cuda()\n", null],
  ["try:\n    import flash_attn\nexcept ImportError:\n    pass\n", null],
  ["def to_gpu(\n    x,\n):\n    return x.cuda()\n", null],
  ['# model.cuda()\n"""x.to("cuda")"""\ntorch.cuda.manual_seed(1)\n', null],
  ['parser.add_argument("--device", default="cuda")\n', null],
])("whether %j plainly needs CUDA", (source, line) => {
  expect(cudaNeedIn("python train.py", new Map([["train.py", source]]))).toBe(
    line && `train.py:${line} uses CUDA with no fallback`,
  );
});

test("a command can ask for the GPU, or for the CPU", () => {
  expect(cudaNeedIn("python t.py --device cuda", new Map())).not.toBeNull();
  expect(cudaNeedIn("python t.py --device=cpu", new Map([["t.py", 'device = "cuda"']]))).toBeNull();
});

test.each([
  ["python t.py", "import net\n", "import cupy\n", "net.py:1"],
  ["sh run.sh", "import net\n", "import cupy\n", "net.py:1"],
  ["python t.py", "import net\n", 'if __name__ == "__main__":\n    Net().cuda()\n', null],
  ["python t.py", "import net\n", "def main():\n    Net().cuda()\n", null],
  ["python t.py", "try:\n    import net\nexcept ImportError:\n    pass\n", "import cupy\n", null],
  ["python t.py", "if args.fast:\n    from net import kernel\n", "import flash_attn\n", null],
  ["python t.py config/small_cpu.py", 'device = "cuda"\n', "", null],
  ["python t.py || python net.py", "import cupy\n", "", null],
])("%j with the script %j and the module %j needs CUDA at %s", (command, script, module, place) => {
  const sources = new Map([
    ["t.py", script],
    ["net.py", module],
  ]);
  if (command.includes("run.sh")) sources.set("run.sh", "python t.py\n");
  expect(cudaNeedIn(command, sources)).toBe(place && `${place} uses CUDA with no fallback`);
});

test("gpus outranks the baseline and the code", () => {
  expect(gpuNeedOf(settingsOf("x", undefined, { gpus: 0 }), "t.py:1", ["H100"]).count).toBe(0);
  expect(gpuNeedOf(settingsOf("x"), null, ["H100", "H100"])).toEqual({
    count: 1,
    why: "its baseline was measured on H100",
  });
  expect(gpuNeedOf(settingsOf("x"), null, []).count).toBe(0);
});

test.each([
  ["SEED=1 timeout 60 python3 t.py && node s.js", undefined, { python3: true, node: true }],
  ['echo "a; java" | grep docker', undefined, {}],
  ["uv run t.py", "pip install uv", { pip: true, uv: false }],
  ["uv run t.py", "uv sync", { uv: true }],
  ["if [ -f pom.xml ]; then mvn test; fi", undefined, { mvn: false }],
  ["[ -d web ] && npm test", undefined, { npm: false }],
  ["python3 - <<END\nnode = 1\nEND", undefined, { python3: false, node: false }],
  ["python3 t.py # was slow (docker)", undefined, { python3: true }],
  ["python3 t.py --level \\\n  node", undefined, { python3: true }],
  ["python t.py || true", undefined, { python: false }],
  [". .venv/bin/activate && python t.py", undefined, {}],
])("the programs of %j, and whether each is sure to be needed", (run, setup, wanted) => {
  expect(
    Object.fromEntries(neededPrograms(settingsOf(run, setup), [], []).map(({ name, certain }) => [name, certain])),
  ).toEqual(wanted);
});

test.each([
  ["env/bin/python t.py", ["pyproject.toml"], [], "py -m venv env; ./env/bin/python -m pip install -e ."],
  ["uv run t.py", ["pyproject.toml", "uv.lock"], ["uv"], "uv sync --frozen --inexact"],
  [
    "uv run t.py",
    ["requirements.txt"],
    ["uv"],
    "uv venv .venv; uv pip install --python ./.venv/bin/python -r requirements.txt",
  ],
  ["python t.py", ["environment.yml"], ["conda"], "conda env create --prefix ./.conda --file environment.yml"],
  ["python t.py", ["environment.yml"], [], undefined],
])("%j with %j and %j is repaired inside the project", (run, files, programs, commands) => {
  const plan = pythonPlanOf(settingsOf(run), (path) => files.includes(path));
  const builders = {
    python: { program: "py", ensurepip: true, pip: true },
    has: (name: string) => programs.includes(name),
  };
  const repair = plan && pythonRepair(plan, "missing", builders);
  expect(repair?.commands.map((argv) => argv.join(" ")).join("; ")).toBe(commands);
  expect(repair?.action).toBe(commands && "install-packages");
});

test("a named conda environment is a global install, and an environment outside the project is not ours to make", () => {
  const plan = pythonPlanOf(settingsOf("conda run -n lab python t.py"), (path) => path === "environment.yml");
  expect(plan && pythonRepair(plan, "missing", { python: null, has: () => true })?.action).toBe("global-install");
  for (const outside of ["/opt/env", "../env", "a/../../env", "~/env", "$HOME/env"])
    expect(
      pythonPlanOf(settingsOf(`${outside}/bin/python t.py`), () => false),
      outside,
    ).toBeNull();
});

test.each([
  [".venv/bin/python t.py", true],
  [". .venv/bin/activate && python t.py", true],
  ["micromamba run -p ./env python t.py", true],
  ["python3 -m venv .venv && .venv/bin/python t.py", false],
  ["make env && .venv/bin/python t.py", false],
  [".venv/bin/python t.py || python3 t.py", false],
  ["cd sub && .venv/bin/python t.py", false],
  ["uv run t.py", false],
])("whether %j is sure to fail without its environment", (run, sure) => {
  expect(pythonPlanOf(settingsOf(run), (path) => path === "requirements.txt")?.needsFolder).toBe(sure);
});

test.each([
  [{ kind: "local" }, 2, { uv: true, python3: true }],
  [{ kind: "slurm" }, 0, { uv: true, python3: false }],
  [{ kind: "slurm", prelude: "module load uv" }, 0, { uv: false, python3: false }],
  [{ kind: "slurm", host: "login" }, 0, {}],
  [{ kind: "ssh", hosts: ["box"] }, 0, {}],
])("with the executor %j, this machine needs %i GPUs and the programs %j", (executor, count, programs) => {
  const evaluations = { default: { edit: ["a"], run: "python3 t.py", gpus: 2 } };
  const settings = freezeSettings(configSchema.parse({ executor, setup: "uv sync", evaluations }), undefined);
  expect(gpuNeedOf(settings, "t.py:1 uses CUDA", ["H100"]).count).toBe(count);
  expect(Object.fromEntries(neededPrograms(settings, [], []).map(({ name, certain }) => [name, certain]))).toEqual(
    programs,
  );
});
