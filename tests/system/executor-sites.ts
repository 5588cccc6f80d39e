import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { type Box, type Cluster, type ClusterOptions, sshBin, startBox, startCluster } from "../rig/cluster.ts";
import { makeProject, processesWith, ROOT, writeFiles } from "../support/project.ts";

export const FAR = ["slurm", "slurm through a host", "ssh"] as const;
export const EXECUTORS = ["local", ...FAR] as const;
type Kind = (typeof EXECUTORS)[number];

export const set = (value: string) => `echo ${value} > value.txt; echo "Idea: ${value}"`;

export const eventually = (read: () => unknown) => expect.poll(read, { timeout: 90_000, interval: 100 });

/**
 * Hears what commands say with `tell WORD`, wherever they run, so that no folder has to be shared with them. A word that
 * is held gets no answer, and its command waits, until the test lets it go.
 */
async function startListener() {
  const heard: string[] = [];
  const held = new Map<string, ServerResponse[]>();
  const server = createServer((request, response) => {
    const word = String(request.url).slice(1);
    heard.push(word);
    if (!held.get(word)?.push(response)) response.end();
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", () => resolve(null)));
  onTestFinished(() => void server.close().closeAllConnections());
  const address = `localhost:${(server.address() as AddressInfo).port}`;
  return {
    address,
    tell: `tell() { curl -sS "http://${address}/$1"; }`,
    heard,
    count: (word: string) => heard.filter((it) => it === word).length,
    hold: (word: string) => void held.set(word, []),
    letGo(word: string) {
      for (const response of held.get(word) ?? []) response.end();
      held.delete(word);
    },
  };
}

interface Options {
  cluster?: ClusterOptions;
  boxes?: Parameters<typeof startBox>[0][];
  executor?: object;
  /** More of eval.sh. It may use `tell` and $value. */
  script?: string;
  [key: string]: unknown;
}

/** A toy project whose runs go to one kind of executor, as an account that is not root. Each tells `run-VALUE`. */
export async function projectOn(kind: Kind, options: Options = {}) {
  const { cluster: wanted, boxes: pool = [{}], executor: more, script = "", setup, files, ...toy } = options;
  const listener = await startListener();
  let cluster: Cluster | undefined;
  const boxes: Box[] = [];
  if (kind.startsWith("slurm")) {
    cluster = await startCluster({ ...wanted, login: kind === "slurm" ? undefined : { ...wanted?.login } });
    onTestFinished(cluster.stop);
    if (cluster.login) boxes.push(cluster.login);
  }
  for (const [index, box] of kind === "ssh" ? pool.entries() : []) {
    boxes.push(await startBox({ name: `box${index + 1}`, ...box }));
    onTestFinished(boxes[index].stop);
  }
  // The rig's computers share a loopback, on which the device leases are.
  for (const box of boxes) await box.run(`echo "export LOOPWRIGHT_DEVICE_POOL=${box.dir}; echo Welcome" > .profile`);

  const names = boxes.map(({ name }) => name);
  const executor = {
    local: { kind: "local" },
    slurm: { kind: "slurm" },
    "slurm through a host": { kind: "slurm", host: names[0] },
    ssh: { kind: "ssh", hosts: names },
  }[kind];
  const agent = typeof toy.agent === "object" ? toy.agent : { command: toy.agent ?? "true" };
  const project = makeProject({
    ...toy,
    // An agent tells a word with `curl $LISTENER/WORD`.
    agent: { ...agent, command: `LISTENER=http://${listener.address}; ${agent.command}`, hosts: [listener.address] },
    executor: { ...executor, ...more },
    setup: setup && `${listener.tell}; ${setup}`,
    sandbox: { hosts: [listener.address], ...(toy.sandbox as object) },
    files: {
      "eval.sh": `set -e; ${listener.tell}\nread value rest < value.txt\ntell run-$value\n${script}\necho "loss: $value"\n`,
      ...(files as object),
    },
  });
  if (boxes.length > 0) project.env.PATH = `${sshBin(boxes)}:${project.env.PATH}`;
  // The account may not be allowed into this checkout.
  const installed = join(project.root, "loopwright");
  for (const name of ["action.yml", "dist", "skills"])
    cpSync(join(ROOT, name), join(installed, name), { recursive: true });
  if (cluster && kind === "slurm") {
    writeFiles(project.home, {
      ".gitconfig": "[safe]\ndirectory = *\n[user]\nname = writer\nemail = writer@example.invalid\n",
    });
    Object.assign(project.env, cluster.env);
    project.launcher.splice(0, 2, ...cluster.asUser, process.execPath, join(installed, "dist/loopwright.mjs"));
  }

  /** Where the runs' folders and workspaces are. */
  const farCache = (box = boxes[0]) => {
    const root = join(box?.home.here ?? project.home, ".cache/loopwright");
    return join(root, readdirSync(root).find((name) => name.startsWith("project-")) ?? "");
  };
  /** Signals the harness's own process, and nothing that it started. */
  const kill = ({ child, done }: ReturnType<typeof project.start>, signal: NodeJS.Signals = "SIGKILL") => {
    process.kill(kind === "slurm" ? childrenOf(child.pid)[0] : (child.pid as number), signal);
    return done;
  };
  const start: typeof project.start = (...args) => {
    if (kind === "slurm" && args[0] === "run") cluster?.handOver(project.root);
    const started = project.start(...args);
    onTestFinished(async () => {
      if (started.child.exitCode === null && started.child.signalCode === null) await kill(started);
    });
    return started;
  };
  return {
    ...project,
    ...listener,
    cluster: cluster as Cluster,
    boxes,
    start,
    farCache,
    begin: (rounds: number, ...args: string[]) =>
      start("run", "--goal", "Lower the loss", "--rounds", `${rounds}`, ...args),
    run(rounds: number, ...args: string[]) {
      if (kind === "slurm") cluster?.handOver(project.root);
      return project.run(rounds, ...args);
    },
    record: (round: number) => JSON.parse(project.ledger(`run-sets/run-00${round}/record.json`)),
    kill,
    /** What is left of its jobs: in the queue, as a process or as a folder. */
    async leftBehind() {
      const caches = kind === "local" ? [] : boxes.length > 0 ? boxes.map(farCache) : [farCache()];
      const folders = caches.flatMap((cache) => (existsSync(`${cache}/runs`) ? readdirSync(`${cache}/runs`) : []));
      const processes = [...processesWith(listener.address), ...folders.flatMap(processesWith)];
      return [...((await cluster?.jobs()) ?? []).filter(({ name }) => name !== "other"), ...processes, ...folders];
    },
  };
}

const childrenOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim().split(" ").map(Number);
