// Starts and ends bubblewrap itself.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Host } from "../base/system/host.ts";
import { kill, probe, start, statOf } from "../base/system/process.ts";
import { ProcessTree } from "../base/system/process-tree.ts";
import { watchConnections } from "./loopback.ts";
import { OWN_ROOT } from "./mounts.ts";
import { behindPorts, OpenPorts } from "./ports.ts";
import type { Launch, Launched, Started } from "./sandbox.ts";

const ISOLATION = ["--unshare-pid", "--unshare-ipc", "--new-session", "--die-with-parent", "--cap-drop", "ALL"];
const DEATH_WAIT_MS = 60_000;

/** Null if bubblewrap works here, and otherwise why not. Containers and AppArmor may forbid it though it is installed. */
export async function probeBubblewrap({ env }: Host, hasOwnNetwork: boolean): Promise<string | null> {
  const isolation = [...ISOLATION, ...(hasOwnNetwork ? ["--unshare-net"] : [])];
  const args = [...isolation, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", ":"];
  const answer = await probe(["bwrap", ...args], { PATH: env.PATH });
  if (!answer) return "bwrap is not installed";
  return answer.ok ? null : answer.output;
}

export function startBubblewrap(
  args: string[],
  { argv, env, ports }: Pick<Launch, "argv" | "env" | "ports">,
): Launched {
  const hasPorts = ports.length > 0;
  const command = hasPorts ? behindPorts(argv, ports) : argv;
  const child = start(["bwrap", ...ISOLATION, ...args, "--info-fd", "3", "--", ...command], {
    cwd: "/",
    env,
    stdio: ["pipe", "pipe", "pipe", "pipe", hasPorts ? "ipc" : "ignore"],
    detached: true,
  });
  let info = "";
  const told = new Promise((resolve) => {
    child.stdio[3]?.on("data", (chunk: Buffer) => {
      info += chunk;
      if (info.includes("}")) resolve(null);
    });
  });
  const initOf = () => /"child-pid": *(\d+)/.exec(info)?.[1];
  const open = hasPorts ? new OpenPorts(child, ports) : null;

  let missedPort = () => false;
  let isKilled = false;

  async function begin(): Promise<Started | null> {
    await Promise.race([Promise.all([told, open?.opened]), once(child, "exit").catch(() => {})]);
    const init = initOf();
    const helpers = init && hasPorts ? new ProcessTree(Number(init)).members().filter((pid) => pid !== init) : [];
    if (init && hasPorts && !isKilled) missedPort = watchConnections(init);
    if (child.connected) child.disconnect();
    // A folder that is named again has another mounted over it.
    const inMemory = args.filter(
      (arg, index) => ["--tmpfs", "--dev"].includes(args[index - 1] ?? "") && args.lastIndexOf(arg) === index,
    );
    const memoryFolders = inMemory.map((folder) => `/proc/${init}/root${folder}`);
    // Until bubblewrap has built its tree, these paths lead to the machine's own folders.
    const isBuilt = () => existsSync(`/proc/${init}/root${OWN_ROOT}/objects`) && !existsSync(`${OWN_ROOT}/objects`);
    return init && child.pid
      ? { pid: child.pid, helpers, memoryFolders: () => (isBuilt() ? memoryFolders : []) }
      : null;
  }

  async function killAll(): Promise<void> {
    isKilled = true;
    if (child.pid) kill(-child.pid);
    open?.close();
    // Process 1 dies with its parent, and is gone only after everything in its namespace is.
    const init = initOf();
    for (let waitedMs = 0; init && isAlive(init) && waitedMs < DEATH_WAIT_MS; waitedMs += 2) await sleep(2);
  }

  return { child, started: begin(), missedPort: () => missedPort(), killAll };
}

/** A zombie has ended, though /proc still lists it. */
const isAlive = (pid: string): boolean => !["Z", "X"].includes(statOf(pid)[0] ?? "X");
