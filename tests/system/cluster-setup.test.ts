import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { type ClusterOptions, startBox, startCluster } from "../rig/cluster.ts";
import { type makeProject, toyConfig } from "../support/project.ts";
import { eventually, projectOn } from "./executor-sites.ts";
import { converse, DOWN, ENTER, folderWith, setUp } from "./init-project.ts";

const CONFIG = ".github/loopwright.yml";
const H100 = "NVIDIA H100 80GB HBM3";

describe("init", () => {
  /** The default partition has no GPU, as on many clusters. The metric is the number of the node, or 0 here. */
  async function onLoginNode(header = "# It uses torch.", options: ClusterOptions = {}) {
    const conf = ["PartitionName=cpu Nodes=node2 Default=YES", "PartitionName=old Nodes=node1 State=DOWN"];
    const cluster = await startCluster({ nodes: [{ card: H100 }, { gpus: 0 }], conf, ...options });
    onTestFinished(cluster.stop);
    const train = `${header}\nimport os\nnode = open("/etc/hosts").read()\nprint(f"val_loss: {1 if 'node1' in node else 2 if 'node2' in node else 0}")\n`;
    const project = folderWith({ "train.py": train }, { alone: true });
    Object.assign(project.env, cluster.env);
    return { ...project, cluster, config: () => parse(project.read(CONFIG)) };
  }
  const UNAIDED = ["--no-ask-agent", "--agent-command", "true"];

  test("proposes a partition that has GPUs, and proves the project in jobs there", async () => {
    const project = await onLoginNode();
    const out = await setUp(project, ...UNAIDED);
    expect(project.config()).toMatchObject({
      executor: { kind: "slurm", args: ["--partition=gpu"] },
      "runs-on": ["self-hosted"],
    });
    expect(out).toMatch(/val_loss = 1\n[\s\S]*Proved/);
    expect(out.replace(/\s+/g, " ")).toContain("the partitions gpu (gpu:h100:2), cpu (no GPU).");
    const job = { state: "COMPLETED", node: "node1", gres: "gres:gpu:1" };
    await eventually(project.cluster.allJobs).toMatchObject([job, job]);
    expect(await executorFindings(project)).toMatchObject([{ status: "ok", text: expect.stringContaining(H100) }]);
  });

  test("gives up on a full queue, leaves no job, and still writes the files", async () => {
    const project = await onLoginNode();
    await project.cluster.occupy(2, "--partition=gpu");
    const out = await setUp(project, ...UNAIDED, "--wait", "4s");
    expect(out).toMatch(/Unproved: The run had not begun after 4s.*queued as Slurm job 2 \(Resources\)/);
    expect(await project.cluster.allJobs()).toMatchObject([{ name: "other" }, { state: "CANCELLED" }]);
    expect(project.config().executor.kind).toBe("slurm");
  });

  test("asks for no GPU for a project that uses none, and runs nothing here until that is chosen", async () => {
    const project = await onLoginNode("");
    await setUp(project, ...UNAIDED, "--no-prove", "--sbatch=--mem=1G");
    expect(project.config()).toMatchObject({
      executor: { kind: "slurm", args: ["--partition=cpu", "--mem=1G"] },
      evaluations: { default: { gpus: 0 } },
    });

    const config = { evaluation: { edit: ["train.py"], run: "python3 train.py", metric: "val_loss" } };
    project.commit({ [CONFIG]: toyConfig(config) });
    expect(await project.cli("init", "--prove")).toMatchObject({ code: 3, out: expect.stringContaining("login node") });
    expect(await executorFindings(project)).toMatchObject([{ status: "warning" }]);
    project.commit({ [CONFIG]: toyConfig({ ...config, executor: { kind: "local" } }) });
    expect(await project.cli("init", "--prove")).toMatchObject({ code: 0, out: expect.stringContaining("loss = 0") });
    expect(await executorFindings(project)).toEqual([]);
    expect(await project.cluster.allJobs()).toEqual([]);
  });

  test("offers no cluster whose controller is away, and does not train here in its place", async () => {
    const project = await onLoginNode("", { conf: ["MessageTimeout=2"] });
    await project.cluster.stopController();
    expect(await setUp(project, ...UNAIDED)).toContain("nothing was run. Slurm's controller does not answer.");
    expect(project.config().executor).toBeUndefined();
  });

  test.each([
    [
      [
        ["Slurm, in gpu (gpu:h100:2)", ENTER],
        ["More options", `--wait${ENTER}`],
        ["Remove --wait", `${"\x7f".repeat(4)}account=lab${ENTER}`],
      ],
      { kind: "slurm", args: ["--partition=gpu", "--account=lab"] },
    ],
    [[["This machine", `${DOWN}${DOWN}${ENTER}`]], { kind: "local" }],
  ] as [[string, string][], object][])(
    "in a terminal, asks where runs should happen (%#)",
    async (replies, executor) => {
      const project = await onLoginNode();
      const said = "--objective x --constraint x --quirk x --rule x --policy open --gpus 1 --python system";
      const { code, shown } = await converse(project, [...replies, ["Set it up", ENTER]], `--no-prove ${said}`);
      expect(code, shown).toBe(0);
      expect(project.config().executor).toEqual(executor);
    },
  );

  test("proves a folder that is no repository yet over SSH, and the first task reuses what setup built", async () => {
    const box = await startBox();
    onTestFinished(box.stop);
    const train = 'print("val_loss:", open("built").read())\n';
    const project = folderWith({ "train.py": train }, { alone: true, bare: true });
    project.env.PATH = `${box.bin}:${project.env.PATH}`;
    const out = await setUp(project, ...UNAIDED, "--host", "box", "--hosting", "none", "--setup", "date +%N > built");
    const proved = Number(/Its line +val_loss: (\d+)/.exec(out)?.[1]);
    expect((await project.run(1)).baseline, out).toBe(proved);
    expect(await box.run("ls .cache/loopwright")).toMatch(/^bundles\nproject-\S+$/);
  });

  test("exits with 3 for a partition or a machine that is not there, and takes the corrected flag", async () => {
    const project = await onLoginNode();
    const init = (...flags: string[]) => project.cli("init", "--auto", ...UNAIDED, ...flags);
    expect(await init("--partition", "gup")).toMatchObject({
      code: 3,
      out: expect.stringContaining("invalid partition"),
    });
    expect(await init("--partition", "gpu")).toMatchObject({ code: 0, out: expect.stringContaining("Proved") });

    const box = await startBox();
    onTestFinished(box.stop);
    await box.goOffline();
    const other = folderWith({ "train.py": 'print("val_loss:", 1)\n' }, { alone: true });
    other.env.PATH = `${box.bin}:${other.env.PATH}`;
    expect(await other.cli("init", "--auto", ...UNAIDED, "--host", "box")).toMatchObject({
      code: 3,
      out: expect.stringContaining("box cannot be reached"),
    });
  });

  test("writes nothing for an option of sbatch that is Loopwright's own", async () => {
    const project = folderWith();
    const refused = await project.cli("init", "--auto", "--sbatch=--export=ALL");
    expect(refused).toMatchObject({ code: 2, out: expect.stringContaining("Remove --export") });
    expect(existsSync(join(project.dir, CONFIG))).toBe(false);
  });
});

async function executorFindings(project: Pick<ReturnType<typeof makeProject>, "cli">, ...args: string[]) {
  const { out } = await project.cli("doctor", "--json", ...args);
  const { findings } = JSON.parse(out);
  // Nothing else is wrong with these projects, whatever this machine lacks.
  expect(findings.filter(({ area, status }) => area !== "executor" && status === "blocker")).toEqual([]);
  return findings.filter(({ area }) => area === "executor");
}

describe("doctor", () => {
  test("proves Slurm with one job that runs none of the project, and asks nothing of this machine", async () => {
    const project = await projectOn("slurm through a host", {
      cluster: { nodes: [{ card: H100 }] },
      setup: "poetry install; tell setup",
      evaluation: { gpus: 2, run: ".venv/bin/python train.py" },
      sandbox: { read: [".venv"] },
    });
    expect(await executorFindings(project)).toMatchObject([
      { status: "ok", text: expect.stringMatching(/^Slurm through login ran a job with .*H100.*H100.*bubblewrap/) },
    ]);
    expect(project.heard).toEqual([]);
    await eventually(project.leftBehind).toEqual([]);
    expect(await project.cluster.allJobs()).toMatchObject([{ state: "COMPLETED", gres: "gres:gpu:2" }]);
  });

  test("says why a job is still queued or was refused, and leaves none behind, also after Ctrl-C", async () => {
    const project = await projectOn("slurm through a host");
    const { cluster } = project;
    await cluster.occupy();
    const interrupted = project.start("doctor");
    await eventually(cluster.jobs).toHaveLength(2);
    interrupted.child.kill("SIGINT");
    expect((await interrupted.done).code).toBe(130);
    expect(await project.leftBehind()).toEqual([]);

    expect(await executorFindings(project, "--wait", "15s")).toMatchObject([
      { status: "warning", text: expect.stringContaining("queued as Slurm job 3 (Resources)") },
    ]);
    expect(await project.leftBehind()).toEqual([]);

    project.commit({ [CONFIG]: toyConfig({ executor: { kind: "slurm", host: "login", args: ["--partition=gup"] } }) });
    expect(await executorFindings(project)).toMatchObject([
      { status: "blocker", text: expect.stringContaining("invalid partition"), fix: expect.stringContaining("args") },
    ]);
    expect(await project.leftBehind()).toEqual([]);
  });

  test("tries each machine of a pool, and blocks only if none works", async () => {
    const project = await projectOn("ssh", { boxes: [{ cards: [H100] }, { without: ["bwrap", "git"] }, {}] });
    await project.boxes[2].goOffline();
    expect(await executorFindings(project)).toMatchObject([
      { status: "ok", text: expect.stringMatching(/^box1 ran a job with .*H100/) },
      { status: "warning", text: "box2 lacks git, bubblewrap (bwrap).", fix: expect.stringContaining("prelude") },
      { status: "warning", text: expect.stringMatching(/^box3 cannot be reached.*refused/) },
    ]);
    await project.boxes[0].goOffline();
    expect((await executorFindings(project)).map(({ status }) => status)).toEqual(Array(3).fill("blocker"));
  });
});
