// Nodes share the kernel and the tests' loopback, so no test meets a real network or a network file system. They need
// root, and leave this machine's accounts and ~/.ssh alone. Without cgroups, a job over its memory ends as FAILED, and
// only its output says why. To submit through a login node:
//
//   const cluster = await startCluster({ login: {}, nodes: [{ card: "NVIDIA H100 80GB HBM3" }] });
//   onTestFinished(cluster.stop);
//   project.env.PATH = `${cluster.login.bin}:${project.env.PATH}`; // Its ssh knows the name "login".

import { execFile, execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { type Box, type BoxOptions, startBox } from "./box.ts";
import {
  AS_USER,
  accountMounts,
  Computer,
  makeHome,
  openFolder,
  type Program,
  SYSTEM_PATH,
  USER,
  until,
} from "./computer.ts";
import { freePort } from "./http.ts";

export { type Box, sshBin, startBox } from "./box.ts";
export { MODULES, USER } from "./computer.ts";

export interface ClusterOptions {
  /** They are named node1, node2 and so on. `card` is the model that nvidia-smi lists; unset, there is no nvidia-smi. */
  nodes?: { gpus?: number; card?: string; without?: Program[] }[];
  /** Adds a login node. The nodes then share the user's home with it, and no folder with the tests. */
  login?: BoxOptions;
  /** Adds the partition `urgent`, whose jobs take the place of those in `gpu`. */
  preemption?: "CANCEL" | "REQUEUE";
  /** How long the controller remembers a job that has ended. */
  minJobAgeSeconds?: number;
  /** Whether a job that takes more than its `--mem` is killed. */
  enforcesMemory?: boolean;
  /** More lines for slurm.conf. */
  conf?: string[];
}

export interface SlurmJob {
  id: string;
  state: string;
  reason: string;
  uid: string;
  partition: string;
  node: string;
  gres: string;
  timeLimit: string;
  name: string;
}

const JOB_FIELDS = {
  id: "%i",
  state: "%T",
  reason: "%r",
  uid: "%U",
  partition: "%P",
  node: "%N",
  gres: "%b",
  timeLimit: "%l",
  name: "%j",
} satisfies SlurmJob;

/** Real Slurm, with no cgroups and no accounting database. By default it has one node, with two GPUs that are files. */
export async function startCluster(options: ClusterOptions = {}) {
  addSecondAddress();
  const dir = openFolder("cluster");
  const home = makeHome(dir);
  // Every computer sees this folder, under the same name.
  const shared = join(dir, "slurm");
  const nodes = await configure(shared, options);
  const mounts = { [shared]: shared, "/etc/slurm": join(shared, "etc") };
  const isApart = options.login !== undefined;
  const controller = new Computer(join(dir, "controller"), { name: "controller", home, isApart, mounts });
  const computers = new Map(
    nodes.map(({ name, gpus, card, without }) => {
      const cards = card ? Array(gpus).fill(card) : [];
      return [name, new Computer(join(dir, name), { name, home, isApart, mounts, cards, without })];
    }),
  );
  const node = (name = "node1") => computers.get(name) as Computer;
  const env = { SLURM_CONF: join(shared, "etc/slurm.conf") };
  const daemons: { output: string }[] = [];
  const log = () => daemons.map(({ output }) => output).join("\n");
  let login: Box | undefined;

  /** Runs one of Slurm's commands as root. */
  async function slurm(program: string, ...args: string[]): Promise<string> {
    const { stdout } = await promisify(execFile)(program, args, { cwd: "/", env: { ...env, PATH: SYSTEM_PATH } });
    return stdout.trimEnd();
  }

  async function jobs(...filter: string[]): Promise<SlurmJob[]> {
    const listed = await slurm(
      "squeue",
      "-h",
      "--sort=i",
      `--format=${Object.values(JOB_FIELDS).join("|")}`,
      ...filter,
    );
    const rows = listed.split("\n").filter(Boolean);
    return rows.map((row) => {
      const cells = row.split("|");
      return Object.fromEntries(Object.keys(JOB_FIELDS).map((field, index) => [field, cells[index]])) as never;
    });
  }

  async function startDaemon(computer: Computer, ready: RegExp, ...command: string[]) {
    const daemon = computer.start(...command);
    daemons.push(daemon);
    await until(`${command[0]} to start`, () => ready.test(daemon.output) || daemon.child.exitCode !== null, log);
    if (daemon.child.exitCode !== null) throw new Error(daemon.output);
    return daemon;
  }

  let slurmctld: Awaited<ReturnType<typeof startDaemon>>;
  async function startController(): Promise<void> {
    slurmctld = await startDaemon(controller, /Running as primary/, "slurmctld", "-D");
  }

  async function startNode(name = "node1"): Promise<void> {
    await node(name).powerOn();
    await startDaemon(node(name), /slurmd started/, "slurmd", "-D", "-N", name);
    const isUp = async () => /^(idle|mix|alloc)$/m.test(await slurm("sinfo", "-h", `--nodes=${name}`, "--format=%t"));
    await until(`${name} to take jobs`, isUp, log);
  }

  async function stop(): Promise<void> {
    await Promise.all([login?.stop(), ...[controller, ...computers.values()].map((computer) => computer.powerOff())]);
    await rm(dir, { recursive: true, force: true, maxRetries: 3 });
  }

  try {
    await controller.powerOn();
    const files = ["key", "pid", "seed"].map((file) => `--${file}-file=${join(shared, "munge", file)}`);
    await startDaemon(
      controller,
      /Created \d+ work thread/,
      "munged",
      "-F",
      `--socket=${shared}/munge/socket`,
      ...files,
    );
    await startController();
    await Promise.all(nodes.map(({ name }) => startNode(name)));
    if (options.login) login = await startBox({ name: "login", ...options.login, home, mounts });
  } catch (error) {
    await stop();
    throw error;
  }

  return {
    dir,
    /** For whatever submits from this machine. The login node needs none. */
    env,
    login: login as Box,
    /** The user's home, as the tests see it. */
    home,
    /** Put before a command to run it on this machine as the user, who must own its folders: see `handOver`. */
    asUser: ["bwrap", "--dev-bind", "/", "/", ...accountMounts(dir, home), ...AS_USER],
    handOver: (folder: string) => void execFileSync("chown", ["-R", `${USER.id}:${USER.id}`, folder]),
    node,
    slurm,
    scontrol: (...args: string[]) => slurm("scontrol", ...args),
    /** The jobs that wait, run or are being ended. */
    jobs: () => jobs(),
    /** Also those that have ended, while the controller remembers them. */
    allJobs: () => jobs("--states=all"),
    /** Submits a job of root's that holds GPUs, and returns the way to end it. */
    async occupy(gpus = 2, ...args: string[]): Promise<() => Promise<string>> {
      const job = [`--gres=gpu:${gpus}`, "--job-name=other", "--output=/dev/null", "--wrap=sleep infinity"];
      const id = await slurm("sbatch", "--parsable", ...job, ...args);
      await until("a job to start", async () => (await jobs(`--jobs=${id}`))[0]?.state === "RUNNING", log);
      return () => slurm("scancel", id);
    },
    /** Cuts a node's power, and spares the controller the minutes that it would take to notice. */
    async failNode(name = "node1"): Promise<void> {
      await node(name).powerOff();
      await slurm("scontrol", "update", `NodeName=${name}`, "State=DOWN", "Reason=Not responding");
    },
    async restoreNode(name = "node1"): Promise<void> {
      await slurm("scontrol", "update", `NodeName=${name}`, "State=RESUME");
      await startNode(name);
    },
    /** Jobs go on meanwhile, and the controller knows them when it is back. */
    async stopController(): Promise<void> {
      await slurm("scontrol", "shutdown", "slurmctld");
      await slurmctld.exited;
    },
    startController,
    /** How many requests of each type the controller has had, such as `REQUEST_JOB_INFO`. */
    async requests(): Promise<Record<string, number>> {
      const counts = (await slurm("sdiag")).matchAll(/^\s*([A-Z_]+)\s+\(\s*\d+\) count:(\d+)/gm);
      return Object.fromEntries([...counts].map(([, type, count]) => [type, Number(count)]));
    },
    /** All that Slurm holds now, as text. A job's script and environment are among it until the job is forgotten. */
    async stored(): Promise<string> {
      const entries = ["state", "spool"].flatMap((folder) =>
        readdirSync(join(shared, folder), { recursive: true, withFileTypes: true }),
      );
      const texts = entries.filter((entry) => entry.isFile()).map((file) => textOf(join(file.parentPath, file.name)));
      return [...texts, await slurm("scontrol", "--details", "show", "job"), log()].join("\n");
    },
    log,
    stop,
  };
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** Slurm replaces its files while they are read. */
function textOf(path: string): string {
  try {
    return readFileSync(path, "latin1");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return "";
    throw error;
  }
}

/** Slurm resolves names with AI_ADDRCONFIG, which finds nothing on a machine whose only address is 127.0.0.1. */
function addSecondAddress(): void {
  if (Object.keys(networkInterfaces()).some((name) => name !== "lo"))
    throw new Error("The cluster needs a network namespace that has only loopback. Use tests/system/run.sh.");
  execFileSync("ip", ["address", "replace", "127.0.0.2/8", "dev", "lo"], { env: { PATH: SYSTEM_PATH } });
}

/** Writes the key and the configuration, and returns the nodes. */
async function configure(dir: string, options: ClusterOptions) {
  const { preemption, minJobAgeSeconds = 300, enforcesMemory, conf = [] } = options;
  for (const folder of ["etc", "munge", "state", "spool", "dev"]) mkdirSync(join(dir, folder), { recursive: true });
  writeFileSync(join(dir, "munge/key"), randomBytes(128), { mode: 0o600 });
  const nodes = await Promise.all(
    (options.nodes ?? [{}]).map(async (node, index) => ({
      gpus: 2,
      ...node,
      name: `node${index + 1}`,
      port: await freePort(),
    })),
  );
  const cards = nodes.flatMap(({ name, gpus, card = "fake" }) =>
    Array.from({ length: gpus }, (_, index) => {
      const file = join(dir, `dev/${name}-gpu${index}`);
      execFileSync("mknod", ["--mode=666", file, "c", "1", "3"]);
      return `NodeName=${name} Name=gpu Type=${typeOf(card)} File=${file}\n`;
    }),
  );
  writeFileSync(join(dir, "etc/gres.conf"), cards.join(""));
  const lines = [
    "ClusterName=rig",
    "SlurmctldHost=controller(127.0.0.1)",
    `SlurmctldPort=${await freePort()}`,
    "SlurmUser=root",
    `AuthInfo=socket=${dir}/munge/socket`,
    `StateSaveLocation=${dir}/state`,
    `SlurmdSpoolDir=${dir}/spool/%n`,
    "JobCompType=jobcomp/filetxt",
    `JobCompLoc=${dir}/state/completed.txt`,
    "ProctrackType=proctrack/linuxproc",
    "TaskPlugin=task/none",
    "MpiDefault=none",
    "MailProg=/bin/true",
    "SelectType=select/cons_tres",
    `SelectTypeParameters=${enforcesMemory ? "CR_CPU_Memory" : "CR_CPU"}`,
    "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1",
    // The nodes claim more than this machine may have.
    "SlurmdParameters=config_overrides",
    "ReturnToService=2",
    "KillWait=2",
    `MinJobAge=${minJobAgeSeconds}`,
    "GresTypes=gpu",
    ...nodes.map(({ name, port, gpus, card = "fake" }) => {
      const gres = gpus > 0 ? `Gres=gpu:${typeOf(card)}:${gpus}` : "";
      return `NodeName=${name} NodeAddr=127.0.0.1 Port=${port} CPUs=8 RealMemory=8000 ${gres}`;
    }),
    "PartitionName=gpu Nodes=ALL Default=YES PriorityTier=1",
    ...(preemption
      ? [
          "PreemptType=preempt/partition_prio",
          `PreemptMode=${preemption}`,
          "PartitionName=urgent Nodes=ALL PriorityTier=2",
        ]
      : []),
    ...(enforcesMemory
      ? [
          "DefMemPerCPU=1000",
          "JobAcctGatherType=jobacct_gather/linux",
          "JobAcctGatherFrequency=task=1",
          "JobAcctGatherParams=OverMemoryKill",
        ]
      : []),
    ...conf,
  ];
  writeFileSync(join(dir, "etc/slurm.conf"), `${lines.join("\n")}\n`);
  return nodes;
}

/** Slurm's name for a model: `NVIDIA H100 80GB` is `h100`. */
const typeOf = (card: string) => card.toLowerCase().replace("nvidia ", "").split(" ")[0];
